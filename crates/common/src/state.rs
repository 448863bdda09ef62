//! What a cluster reports: its nodes and tasks, whole or as changes.

use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_with::rust::maps_duplicate_key_is_error::deserialize as distinct_keys;
use smol_str::SmolStr;
use utoipa::ToSchema;

use crate::{ClusterName, Mistake, Name, PoolPath, Problem, Resources, is_default, is_true, limits, resources, yes};

/// Everything in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterState {
    /// Files need it. A request may leave it to the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<ClusterName>,
    /// "Now" for the offline commands. A server uses its own clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    /// Opens a run of ordered reports. It must not be lower than the last one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// This report's number in its generation; 0 if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// Required, so that an empty or wrong document cannot wipe a cluster.
    pub nodes: Vec<Node>,
    #[serde(default)]
    pub tasks: Vec<Task>,
    /// In place of `tasks`, from a scheduler that shows none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub totals: Vec<PoolTotals>,
}

/// What changed in a cluster. With nothing in it, a heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    /// The generation that the last full state opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// One more than the last report's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// New or changed, each one whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Node>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
    /// The tasks that run on a removed node go with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_nodes: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_tasks: Vec<Name>,
    /// Replaces all of the cluster's totals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals: Option<Vec<PoolTotals>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub name: Name,
    #[serde(default = "default_partition", skip_serializing_if = "is_default_partition")]
    pub partition: Name,
    #[serde(deserialize_with = "resources::reported")]
    pub capacity: Resources,
    #[serde(default, deserialize_with = "distinct_keys", skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: BTreeMap<Name, SmolStr>,
    /// A task runs here only if it tolerates all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unschedulable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Names one incarnation: a task that is queued again has a new id.
    pub id: Name,
    /// A running task without a known leaf pool is unmanaged: it takes up room and is never evicted.
    #[serde(default, deserialize_with = "unless_blank", skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolPath>,
    /// The task's id if absent. Job and gang names belong to their pool.
    #[serde(default, deserialize_with = "unless_blank", skip_serializing_if = "Option::is_none")]
    pub job: Option<Name>,
    #[serde(deserialize_with = "resources::reported")]
    pub request: Resources,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub production: bool,
    /// False while a disruption budget forbids it.
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub evictable: bool,
    #[serde(default, deserialize_with = "unless_blank", skip_serializing_if = "Option::is_none")]
    pub gang: Option<Name>,
    /// The gang starts once this many members exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang_size: Option<u32>,
    /// Whether the job dies with this task, as with a Spark driver.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leader: bool,
    /// Where it waits. A running task is in its node's partition.
    #[serde(default = "default_partition", skip_serializing_if = "is_default_partition")]
    pub partition: Name,
    /// Taints that it accepts. A final `*` stands for any ending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Name>,
    /// Its node must meet all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    /// If there are any, its node must also meet all the constraints of one of these lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any_of: Vec<Vec<Constraint>>,
    /// When it was first seen, if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitted_at: Option<Timestamp>,
    /// Absent while it waits.
    #[serde(default, deserialize_with = "unless_blank", skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    /// When it was first seen on its node, if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpointed_at: Option<Timestamp>,
}

/// Tests of one node label. A missing label passes only `not_in` and `exists: false`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Constraint {
    /// `host` is the node's name.
    pub label: Name,
    #[serde(default, rename = "in", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub one_of: Option<Vec<SmolStr>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub not_in: Vec<SmolStr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exists: Option<bool>,
    /// The value is an integer greater than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub above: Option<i64>,
    /// The value is an integer less than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub below: Option<i64>,
    /// The most tasks of the job on nodes with the same value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_most: Option<u32>,
}

/// One pool's load in one partition, from a scheduler that shows no tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolTotals {
    /// Usage of anything but a known leaf pool is unmanaged.
    pub pool: PoolPath,
    #[serde(default = "default_partition", skip_serializing_if = "is_default_partition")]
    pub partition: Name,
    #[serde(default, deserialize_with = "resources::totalled")]
    pub usage: Resources,
    /// What its waiting work asks for.
    #[serde(default, deserialize_with = "resources::totalled")]
    pub waiting: Resources,
    #[serde(default)]
    pub running_jobs: u32,
    #[serde(default)]
    pub waiting_jobs: u32,
    /// A count that grows with each new job, from which routing measures the rate of arrivals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub submitted_jobs: u64,
}

fn default_partition() -> Name {
    Name::DEFAULT_PARTITION
}

fn is_default_partition(partition: &Name) -> bool {
    *partition == Name::DEFAULT_PARTITION
}

/// Schedulers write an empty string for "none", as Kubernetes does for the node of a waiting pod.
fn unless_blank<'de, D: Deserializer<'de>, T: std::str::FromStr<Err = Problem>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<SmolStr>::deserialize(deserializer)?.filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(de::Error::custom)).transpose()
}

impl Node {
    /// A schedulable node in the default partition.
    pub fn new(name: Name, capacity: Resources) -> Self {
        Self {
            name,
            partition: default_partition(),
            capacity,
            labels: BTreeMap::new(),
            taints: Vec::new(),
            unschedulable: false,
        }
    }

    /// Whether its labels meet all of `constraints`, and all of one list in `any_of` if there is any.
    pub fn meets(&self, constraints: &[Constraint], any_of: &[Vec<Constraint>]) -> bool {
        let meets = |constraints: &[Constraint]| constraints.iter().all(|constraint| constraint.accepts(self));
        meets(constraints) && (any_of.is_empty() || any_of.iter().any(|constraints| meets(constraints)))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        if key == "host" { Some(&self.name) } else { self.labels.get(key).map(SmolStr::as_str) }
    }
}

impl Task {
    /// A waiting task with every default.
    pub fn new(id: Name, pool: Option<PoolPath>, request: Resources) -> Self {
        Self {
            id,
            pool,
            job: None,
            request,
            priority: 0,
            production: false,
            evictable: true,
            gang: None,
            gang_size: None,
            leader: false,
            partition: default_partition(),
            tolerations: Vec::new(),
            constraints: Vec::new(),
            any_of: Vec::new(),
            submitted_at: None,
            node: None,
            started_at: None,
            checkpointed_at: None,
        }
    }

    pub fn job(&self) -> &Name {
        self.job.as_ref().unwrap_or(&self.id)
    }

    /// Fills in missing times: those of the `earlier` report of this task, or else `now`.
    pub fn stamp(&mut self, earlier: Option<&Self>, now: Timestamp) {
        self.submitted_at = self.submitted_at.or(earlier.and_then(|task| task.submitted_at)).or(Some(now));
        if self.node.is_some() {
            let same_run = earlier.filter(|task| task.node == self.node);
            self.started_at = self.started_at.or(same_run.and_then(|task| task.started_at)).or(Some(now));
        }
    }

    pub fn tolerates(&self, node: &Node) -> bool {
        node.taints.iter().all(|taint| self.tolerates_taint(taint))
    }

    pub fn tolerates_taint(&self, taint: &Name) -> bool {
        self.tolerations.iter().any(|toleration| match toleration.strip_suffix('*') {
            Some(prefix) => taint.starts_with(prefix),
            None => toleration == taint,
        })
    }

    /// Whether the node's labels meet its constraints. Counting for `at_most` is the caller's part.
    pub fn accepts(&self, node: &Node) -> bool {
        node.meets(&self.constraints, &self.any_of)
    }
}

impl Constraint {
    /// A constraint that every node meets, to be narrowed.
    pub fn on(label: Name) -> Self {
        Self { label, one_of: None, not_in: Vec::new(), exists: None, above: None, below: None, at_most: None }
    }

    pub fn accepts(&self, node: &Node) -> bool {
        let Some(value) = node.label(&self.label) else {
            let compares = self.one_of.is_some() || self.above.is_some() || self.below.is_some();
            return !compares && self.at_most.is_none() && self.exists != Some(true);
        };
        let listed = |values: &Vec<SmolStr>| values.iter().any(|listed| listed == value);
        self.exists != Some(false)
            && self.one_of.as_ref().is_none_or(listed)
            && !listed(&self.not_in)
            && self.above.is_none_or(|bound| value.parse().is_ok_and(|number: i64| number > bound))
            && self.below.is_none_or(|bound| value.parse().is_ok_and(|number: i64| number < bound))
    }
}

impl ClusterState {
    /// Finds twins, tasks on unknown nodes, and limits exceeded.
    pub fn check(&self) -> Result<(), Problem> {
        let mut mistakes = Vec::new();
        let (nodes, _) = check_lists(&self.nodes, &self.tasks, &self.totals, &mut mistakes)?;
        for (index, task) in self.tasks.iter().enumerate() {
            if task.node.as_ref().is_some_and(|node| !nodes.contains(node)) {
                mistakes.push(unknown_node(index, task));
            }
        }
        if self.sequence.is_some() && self.generation.is_none() {
            mistakes.push(Mistake::new("sequence", "a sequence needs a generation"));
        }
        Problem::unless_empty(mistakes)
    }
}

impl Changes {
    /// Finds what is wrong whatever the cluster holds: twins, contradictions and limits exceeded.
    pub fn check(&self) -> Result<(), Problem> {
        let mut mistakes = Vec::new();
        let totals = self.totals.as_deref().unwrap_or_default();
        let (nodes, tasks) = check_lists(&self.nodes, &self.tasks, totals, &mut mistakes)?;
        for (list, removed, kept) in
            [("removed_nodes", &self.removed_nodes, nodes), ("removed_tasks", &self.removed_tasks, tasks)]
        {
            for (index, name) in removed.iter().enumerate().filter(|(_, name)| kept.contains(name)) {
                mistakes.push(Mistake::new(format!("{list}[{index}]"), format!("{name} is both reported and removed")));
            }
        }
        if self.sequence.is_some() != self.generation.is_some() {
            mistakes.push(Mistake::new("sequence", "send both generation and sequence, or neither"));
        }
        Problem::unless_empty(mistakes)
    }

    /// Whether this is only a heartbeat.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
            && self.tasks.is_empty()
            && self.removed_nodes.is_empty()
            && self.removed_tasks.is_empty()
            && self.totals.is_none()
    }
}

/// The mistake of `tasks[index]` running on a node that the cluster does not have.
pub fn unknown_node(index: usize, task: &Task) -> Mistake {
    let node = task.node.as_deref().unwrap_or_default();
    let message = format!("task {} runs on the unknown node {node}; report the node first, or with it", task.id);
    Mistake::new(format!("tasks[{index}].node"), message)
}

/// Every resource that these name, with repeats.
pub fn resource_kinds<'a>(
    nodes: &'a [Node],
    tasks: &'a [Task],
    totals: &'a [PoolTotals],
) -> impl Iterator<Item = &'a Name> {
    let capacities = nodes.iter().map(|node| &node.capacity);
    let requests = tasks.iter().map(|task| &task.request);
    let loads = totals.iter().flat_map(|total| [&total.usage, &total.waiting]);
    capacities.chain(requests).chain(loads).flat_map(|resources| resources.iter().map(|(name, _)| name))
}

/// Returns the names of the nodes and of the tasks.
fn check_lists<'a>(
    nodes: &'a [Node],
    tasks: &'a [Task],
    totals: &[PoolTotals],
    mistakes: &mut Vec<Mistake>,
) -> Result<(HashSet<&'a Name>, HashSet<&'a Name>), Problem> {
    limits::NODES.check(nodes.len())?;
    limits::TASKS.check(tasks.len().max(totals.len()))?;
    limits::RESOURCE_KINDS.check(HashSet::from_iter(resource_kinds(nodes, tasks, totals)).len())?;
    limits::PARTITIONS.check(HashSet::from_iter(nodes.iter().map(|node| &node.partition)).len())?;
    let (mut node_names, mut task_ids, mut totalled) = (HashSet::default(), HashSet::default(), HashSet::default());
    task_ids.reserve(tasks.len());
    for (index, node) in nodes.iter().enumerate() {
        if !node_names.insert(&node.name) {
            mistakes.push(Mistake::new(format!("nodes[{index}].name"), format!("node {} is listed twice", node.name)));
        }
    }
    for (index, task) in tasks.iter().enumerate() {
        let mut wrong = |field, message: &str| {
            mistakes.push(Mistake::new(format!("tasks[{index}].{field}"), format!("task {} {message}", task.id)));
        };
        if !task_ids.insert(&task.id) {
            wrong("id", "is listed twice");
        }
        if task.gang.is_none() && task.gang_size > Some(1) {
            wrong("gang_size", "has a gang_size but no gang; name its gang");
        }
        if task.any_of.iter().flatten().any(|constraint| constraint.at_most.is_some()) {
            wrong("any_of", "has at_most under any_of; move it to constraints");
        }
    }
    for (index, total) in totals.iter().enumerate() {
        if !totalled.insert((&total.pool, &total.partition)) {
            let message = format!("{} is listed twice for partition {}", total.pool, total.partition);
            mistakes.push(Mistake::new(format!("totals[{index}].pool"), message));
        }
    }
    Ok((node_names, task_ids))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn twins_and_unknown_nodes_are_named_with_their_place() {
        let node = json!({"name": "n", "capacity": {}});
        let state: ClusterState = from_value(json!({
            "nodes": [node, node],
            "tasks": [{"id": "t", "request": {}, "node": ""}, {"id": "t", "request": {}, "node": "gone"}],
        }))
        .unwrap();
        let places: Vec<_> = state.check().unwrap_err().errors.into_iter().map(|mistake| mistake.place).collect();
        assert_eq!(places, ["nodes[1].name", "tasks[1].id", "tasks[1].node"]);
    }

    #[test]
    fn a_missing_label_passes_only_tests_of_absence() {
        let node = Node::new(Name::fixed("n"), Resources::default());
        for (constraint, passes) in [
            (json!({"label": "zone", "not_in": ["b"]}), true),
            (json!({"label": "zone", "exists": false}), true),
            (json!({"label": "zone", "in": ["b"]}), false),
            (json!({"label": "zone", "at_most": 1}), false),
            (json!({"label": "zone", "above": 1}), false),
            (json!({"label": "host", "in": ["n"]}), true),
        ] {
            assert_eq!(from_value::<Constraint>(constraint.clone()).unwrap().accepts(&node), passes, "{constraint}");
        }
    }

    #[test]
    fn a_missing_time_is_when_the_task_was_first_seen_so() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let waiting = Task::new(Name::fixed("t"), None, Resources::default());
        let running = Task { node: Some(Name::fixed("n")), ..waiting.clone() };
        let mut last = None;
        for (second, mut report) in [(1, waiting), (2, running.clone()), (3, running)] {
            report.stamp(last.as_ref(), at(second));
            last = Some(report);
        }
        let last = last.unwrap();
        assert_eq!((last.submitted_at, last.started_at), (Some(at(1)), Some(at(2))));
    }
}
