//! Nodes and tasks to and from their messages.

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message as _;
use respool_common::{Changes, Constraint, Name, Node, Problem, Resources, SmolStr, Task};

use crate::{decode, from_json, proto, to_json};

/// A value with a compact form. Equal values have equal bytes.
pub trait Encoded: Sized {
    fn encode(&self) -> Bytes;
    fn decode(bytes: Bytes) -> Result<Self, Problem>;
}

impl Encoded for Node {
    fn encode(&self) -> Bytes {
        let Self { name, partition, capacity, labels, taints, unschedulable } = self;
        let label = |(key, value): (&Name, &SmolStr)| proto::Label { key: key.to_string(), value: value.to_string() };
        let node = proto::Node {
            name: name.to_string(),
            partition: partition_text(partition),
            capacity: amounts(capacity),
            labels: labels.iter().map(label).collect(),
            taints: texts(taints),
            unschedulable: *unschedulable,
        };
        node.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Problem> {
        let node: proto::Node = decode(bytes)?;
        let label = |label: proto::Label| Ok((label.key.parse()?, label.value.into()));
        Ok(Self {
            name: node.name.parse()?,
            partition: optional(&node.partition)?.unwrap_or(Name::DEFAULT_PARTITION),
            capacity: resources(&node.capacity)?,
            labels: node.labels.into_iter().map(label).collect::<Result<_, Problem>>()?,
            taints: names(&node.taints)?,
            unschedulable: node.unschedulable,
        })
    }
}

impl Encoded for Task {
    fn encode(&self) -> Bytes {
        // Taken apart, so that a new field cannot be forgotten here.
        let Self {
            id,
            pool,
            job,
            request,
            priority,
            production,
            evictable,
            gang,
            gang_size,
            leader,
            partition,
            tolerations,
            constraints,
            any_of,
            submitted_at,
            node,
            started_at,
            checkpointed_at,
        } = self;
        let text = |name: Option<&str>| name.unwrap_or_default().to_owned();
        let task = proto::Task {
            id: id.as_str().to_owned(),
            pool: text(pool.as_deref()),
            job: text(job.as_deref()),
            request: amounts(request),
            priority: *priority,
            production: *production,
            unevictable: !evictable,
            gang: text(gang.as_deref()),
            gang_size: *gang_size,
            leader: *leader,
            partition: partition_text(partition),
            tolerations: texts(tolerations),
            constraints: constraint_messages(constraints),
            any_of: any_of.iter().map(|all| proto::Constraints { all: constraint_messages(all) }).collect(),
            submitted_at: submitted_at.map(Timestamp::as_microsecond),
            node: text(node.as_deref()),
            started_at: started_at.map(Timestamp::as_microsecond),
            checkpointed_at: checkpointed_at.map(Timestamp::as_microsecond),
        };
        task.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Problem> {
        let task: proto::Task = decode(bytes)?;
        Ok(Self {
            id: task.id.parse()?,
            pool: optional(&task.pool)?,
            job: optional(&task.job)?,
            request: resources(&task.request)?,
            priority: task.priority,
            production: task.production,
            evictable: !task.unevictable,
            gang: optional(&task.gang)?,
            gang_size: task.gang_size,
            leader: task.leader,
            partition: optional(&task.partition)?.unwrap_or(Name::DEFAULT_PARTITION),
            tolerations: names(&task.tolerations)?,
            constraints: constraints(task.constraints)?,
            any_of: task.any_of.into_iter().map(|term| constraints(term.all)).collect::<Result<_, _>>()?,
            submitted_at: task.submitted_at.map(timestamp).transpose()?,
            node: optional(&task.node)?,
            started_at: task.started_at.map(timestamp).transpose()?,
            checkpointed_at: task.checkpointed_at.map(timestamp).transpose()?,
        })
    }
}

/// `generation` and `sequence` travel beside it, as a [`proto::Order`].
impl From<Changes> for proto::Changes {
    fn from(changes: Changes) -> Self {
        Self {
            nodes: changes.nodes.into_iter().map(|node| node.encode()).collect(),
            tasks: changes.tasks.into_iter().map(|task| task.encode()).collect(),
            removed_nodes: texts(&changes.removed_nodes),
            removed_tasks: texts(&changes.removed_tasks),
            totals: changes.totals.as_ref().map(to_json),
        }
    }
}

impl TryFrom<proto::Changes> for Changes {
    type Error = Problem;

    fn try_from(changes: proto::Changes) -> Result<Self, Problem> {
        Ok(Self {
            nodes: changes.nodes.into_iter().map(Node::decode).collect::<Result<_, _>>()?,
            tasks: changes.tasks.into_iter().map(Task::decode).collect::<Result<_, _>>()?,
            removed_nodes: names(&changes.removed_nodes)?,
            removed_tasks: names(&changes.removed_tasks)?,
            totals: changes.totals.map(|json| from_json(&json)).transpose()?,
            ..Self::default()
        })
    }
}

/// The time of so many microseconds since 1970.
pub fn timestamp(microseconds: i64) -> Result<Timestamp, Problem> {
    // The last second that can be parsed has fractions that this constructor refuses.
    Timestamp::from_microsecond(microseconds.min(Timestamp::MAX.as_second() * 1_000_000)).map_err(Problem::internal)
}

fn amounts(resources: &Resources) -> Vec<proto::Amount> {
    let amount =
        |(name, amount): (&Name, i128)| proto::Amount { resource: name.as_str().to_owned(), amount: amount as u64 };
    resources.iter().map(amount).collect()
}

fn resources(amounts: &[proto::Amount]) -> Result<Resources, Problem> {
    amounts.iter().map(|entry| Ok((entry.resource.parse()?, entry.amount.into()))).collect()
}

fn constraint_messages(constraints: &[Constraint]) -> Vec<proto::Constraint> {
    let message = |constraint: &Constraint| proto::Constraint {
        label: constraint.label.to_string(),
        one_of: constraint.one_of.as_ref().map(|values| proto::Values { values: texts(values) }),
        not_in: texts(&constraint.not_in),
        exists: constraint.exists,
        above: constraint.above,
        below: constraint.below,
        at_most: constraint.at_most,
    };
    constraints.iter().map(message).collect()
}

fn constraints(messages: Vec<proto::Constraint>) -> Result<Vec<Constraint>, Problem> {
    let values = |values: Vec<String>| values.into_iter().map(SmolStr::from).collect();
    let mut constraints = Vec::with_capacity(messages.len());
    for proto::Constraint { label, one_of, not_in, exists, above, below, at_most } in messages {
        let (one_of, not_in) = (one_of.map(|listed| values(listed.values)), values(not_in));
        constraints.push(Constraint { label: label.parse()?, one_of, not_in, exists, above, below, at_most });
    }
    Ok(constraints)
}

fn partition_text(partition: &Name) -> String {
    if *partition == Name::DEFAULT_PARTITION { String::new() } else { partition.to_string() }
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn names(texts: &[String]) -> Result<Vec<Name>, Problem> {
    texts.iter().map(|text| text.parse()).collect()
}

fn optional<T: std::str::FromStr<Err = Problem>>(text: &str) -> Result<Option<T>, Problem> {
    (!text.is_empty()).then(|| text.parse()).transpose()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn every_field_survives_the_wire() {
        let changes: Changes = from_value(json!({
            "nodes": [
                {"name": "n", "partition": "p", "capacity": {"memory": "1Pi"}, "labels": {"a": "", "b": "c"},
                 "taints": ["t"], "unschedulable": true},
                {"name": "bare", "capacity": {}},
            ],
            "tasks": [
                {"id": "t", "pool": "/a", "job": "j", "request": {"cpu": "1m"}, "priority": -3, "production": true,
                 "evictable": false, "gang": "g", "gang_size": 2, "leader": true, "partition": "p", "tolerations": ["t"],
                 "constraints": [{"label": "a", "in": []}, {"label": "b", "not_in": ["x"], "at_most": 0}],
                 "any_of": [[{"label": "c", "exists": false}], [{"label": "d", "above": -1, "below": 0}]],
                 "submitted_at": "0001-01-01T00:00:00Z", "node": "n", "started_at": "1970-01-01T00:00:00Z",
                 "checkpointed_at": "2026-01-01T00:00:00.000001Z"},
                {"id": "bare", "request": {}},
            ],
            "removed_nodes": ["m"], "removed_tasks": ["u"], "totals": [{"pool": "/a", "usage": {"cpu": 1}}],
        }))
        .unwrap();
        assert_eq!(Changes::try_from(proto::Changes::from(changes.clone())), Ok(changes));
    }
}
