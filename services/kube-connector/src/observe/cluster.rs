//! The cluster as the watches show it, and each pod as respool's task.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    mem,
};

use foldhash::{HashMap, HashSet};
use respool_common::{Mode, Name, Node, PoolPath, Resources, Task, Tree, limits};

use super::{
    budget::{Budget, Budgets, Toll},
    placement::Wishes,
    pod::Pod,
    pools::Pools,
    request::{PODS, select},
    terms::Terms,
};

/// Every node is tested against a waiting pod's wishes, so their size is the user's lever on the engine's
/// time. Real pods stay far below this, even with long lists of hosts to avoid.
const MOST_WISHES: usize = 4_096;

#[derive(Default)]
pub struct Cluster {
    pub mode: Mode,
    pools: Pools,
    /// Resources that only a scheduler extender knows.
    ignored: Vec<Name>,
    nodes: BTreeMap<Name, Node>,
    /// How many nodes have each resource.
    kinds: HashMap<Name, usize>,
    /// How many nodes are outside the default partition.
    set_apart: usize,
    /// The resources that reports name. See [`Self::survey_nodes`].
    offered: BTreeSet<Name>,
    is_partitioned: bool,
    /// By id, which keeps a namespace's pods together.
    pods: BTreeMap<Name, Member>,
    /// By [`Pod::node`], whether or not that node is known.
    on_node: HashMap<Name, HashSet<Name>>,
    unbound: HashSet<Name>,
    budgets: Budgets,
    /// What the server knew at start-up. `None` once the pods have been listed.
    remembered: Option<HashMap<Name, Task>>,
    touched: Touched,
}

/// A pod and its pool, which is `None` if the pod is unmanaged.
pub struct Member {
    pub pod: Pod,
    pub pool: Option<PoolPath>,
}

/// What may have to be reported again.
#[derive(Default)]
pub struct Touched {
    pub nodes: BTreeSet<Name>,
    pub pods: BTreeSet<Name>,
    /// Nodes whose pods have changed.
    neighbourhoods: HashSet<Name>,
}

/// The partition found for each shape of pod. It holds while the nodes do not change.
pub type Partitions = HashMap<(Wishes, Resources), Name>;

impl Cluster {
    pub fn new(ignored: Vec<Name>, remembered: Vec<Task>) -> Self {
        let remembered = Some(remembered.into_iter().map(|task| (task.id.clone(), task)).collect());
        Self { ignored, remembered, ..Self::default() }
    }

    pub fn configure(&mut self, tree: &Tree, mode: Mode) {
        self.mode = mode;
        let pools = Pools::of(tree);
        if pools == self.pools {
            return;
        }
        self.pools = pools;
        for (id, member) in &mut self.pods {
            let pool = pool_of(&self.pools, &member.pod, member.pool.as_ref());
            if mem::replace(&mut member.pool, pool) != member.pool {
                self.touched.pods.insert(id.clone());
            }
        }
    }

    pub fn put_node(&mut self, node: Node) {
        if self.nodes.get(&node.name) != Some(&node) {
            self.remove_node(&node.name);
            node.capacity.iter().for_each(|(kind, _)| *self.kinds.entry(kind.clone()).or_default() += 1);
            self.set_apart += usize::from(node.partition != Name::DEFAULT_PARTITION);
            self.touched.nodes.insert(node.name.clone());
            self.nodes.insert(node.name.clone(), node);
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        let Some(node) = self.nodes.remove(name) else { return };
        for (kind, _) in node.capacity.iter() {
            let count = self.kinds.get_mut(kind).expect("the node was counted");
            *count -= 1;
            if *count == 0 {
                self.kinds.remove(kind);
            }
        }
        self.set_apart -= usize::from(node.partition != Name::DEFAULT_PARTITION);
        self.touched.nodes.insert(node.name);
    }

    pub fn put_pod(&mut self, mut pod: Pod) {
        let id = pod.reference.id.clone();
        let (has, was_waiting) = match self.remove_pod(&id) {
            Some(earlier) => {
                // A forged owner is dropped by the garbage collector, and its exemption goes with it.
                pod.terms =
                    Terms { of_the_node: pod.terms.of_the_node && earlier.pod.terms.of_the_node, ..earlier.pod.terms };
                (earlier.pool, earlier.pod.gated)
            }
            None => self.recall(&mut pod),
        };
        let pool = pool_of(&self.pools, &pod, has.as_ref());
        // Production work is never evicted for another pool, because admission keeps it within its
        // guarantee. A pod that goes round admission does not get that promise.
        let went_round = was_waiting && !pod.gated && pod.admitted_to.is_none();
        if went_round && self.mode == Mode::Enforce && pool.is_some() {
            pod.terms.production = false;
        }
        if let Some(node) = pod.node() {
            self.on_node.entry(node.clone()).or_default().insert(id.clone());
            self.touched.neighbourhoods.insert(node.clone());
        }
        if pod.bound_to.is_none() {
            self.unbound.insert(id.clone());
        }
        self.budgets.add_pod(&pod);
        self.touched.pods.insert(id.clone());
        self.pods.insert(id, Member { pod, pool });
    }

    /// Gives a pod that is new to this process the terms that it had. Returns its pool, and whether
    /// it had yet to be admitted.
    fn recall(&self, pod: &mut Pod) -> (Option<PoolPath>, bool) {
        let Some(remembered) = &self.remembered else { return (None, true) };
        // What runs when respool first meets a cluster could not have been admitted.
        let Some(task) = remembered.get(&pod.reference.id) else { return (None, !remembered.is_empty()) };
        if task.pool.is_some() {
            pod.terms = Terms::remembered(task);
        }
        (task.pool.clone(), task.node.is_none())
    }

    pub fn forget_the_servers_view(&mut self) {
        self.remembered = None;
    }

    pub fn remove_pod(&mut self, id: &str) -> Option<Member> {
        let (id, member) = self.pods.remove_entry(id)?;
        if let Some(node) = member.pod.node() {
            if self.on_node.get_mut(node).is_some_and(|pods| pods.remove(&id) && pods.is_empty()) {
                self.on_node.remove(node);
            }
            self.touched.neighbourhoods.insert(node.clone());
        }
        self.unbound.remove(&id);
        self.budgets.remove_pod(&member.pod);
        self.touched.pods.insert(id);
        Some(member)
    }

    pub fn put_budget(&mut self, budget: Budget) {
        // `0` is the character after `/`.
        let (first, last) = (format!("{}/", budget.namespace), format!("{}0", budget.namespace));
        let range = (std::ops::Bound::Included(first.as_str()), std::ops::Bound::Excluded(last.as_str()));
        let pods = self.pods.range::<str, _>(range).map(|(_, member)| &member.pod);
        self.touched.pods.extend(self.budgets.put(budget, pods));
    }

    pub fn remove_budget(&mut self, namespace: &str, name: &str) {
        self.touched.pods.extend(self.budgets.remove(namespace, name));
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.pods.get(id)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.pods.values()
    }

    /// Whether the pod has our gate, and must keep it until a decision is ready.
    pub fn holds(&self, member: &Member) -> bool {
        member.pod.gated && member.pool.is_some() && self.mode == Mode::Enforce
    }

    /// Whether the pod asks for a pool that its namespace may not use.
    pub fn is_denied_its_label(&self, Member { pod, pool }: &Member) -> bool {
        let label = pod.terms.pool_label.as_deref();
        pool.is_some() && label.is_some_and(|label| self.pools.named(&pod.reference.namespace, label).is_none())
    }

    /// Everything whose [`Self::node`] or [`Self::task`] may differ since the last call.
    pub fn take_touched(&mut self) -> Touched {
        let mut touched = mem::take(&mut self.touched);
        if !touched.nodes.is_empty() {
            if self.survey_nodes() {
                touched.nodes.extend(self.nodes.keys().cloned());
                touched.pods.extend(self.pods.keys().cloned());
            } else if self.is_partitioned {
                touched.pods.extend(self.unbound.iter().cloned());
            }
        }
        let residents = touched.nodes.iter().flat_map(|node| self.pods_on(node));
        let neighbours = touched.neighbourhoods.iter().flat_map(|node| self.pods_on(node));
        let neighbours = neighbours.filter(|pod| pod.unschedulable || self.budgets.cover(pod));
        touched.pods.extend(residents.chain(neighbours).map(|pod| pod.reference.id.clone()));
        touched
    }

    /// Finds the resources to report, and whether there are partitions. True if either has changed.
    ///
    /// Only resources that nodes offer are reported, so that no pod can use up the limit on kinds.
    /// Past that limit the rarest are left to kube-scheduler.
    fn survey_nodes(&mut self) -> bool {
        let mut kinds = Vec::from_iter(self.kinds.iter().filter(|(name, _)| !self.ignored.contains(name)));
        kinds.sort_by_key(|&(name, count)| (!["cpu", "memory", &PODS].contains(&name.as_str()), Reverse(count), name));
        let offered = kinds.iter().take(limits::RESOURCE_KINDS.most).map(|&(name, _)| name.clone()).collect();
        let is_partitioned = self.set_apart > 0;
        let changed = (&offered, is_partitioned) != (&self.offered, self.is_partitioned);
        (self.offered, self.is_partitioned) = (offered, is_partitioned);
        changed
    }

    fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.on_node.get(node).into_iter().flatten().map(|id| &self.pods[id].pod)
    }

    /// A node as it is reported.
    pub fn node(&self, name: &str) -> Option<Node> {
        let node = self.nodes.get(name)?;
        Some(Node { capacity: select(&node.capacity, |name| self.offered.contains(name)), ..node.clone() })
    }

    /// A pod as it is reported. `None` if it is gone, or is not respool's to place.
    pub fn task(&self, id: &str, partitions: &mut Partitions) -> Option<Task> {
        let Member { pod, pool } = self.pods.get(id)?;
        let request = select(&pod.request, |name| self.offered.contains(name));
        let mut task = Task::new(pod.reference.id.clone(), pool.clone(), request);
        (task.priority, task.submitted_at) = (pod.priority, pod.created_at);
        if pool.is_some() {
            let Terms { job, production, gang, gang_size, leader, .. } = pod.terms.clone();
            task = Task { job, production, gang, gang_size, leader, ..task };
        }
        if let Some(node) = self.charged_node(pod) {
            // The kubelet rejects a pod that is larger than its node. Until then it must not eat into other nodes.
            let held = task.request.iter().map(|(name, amount)| (name.clone(), amount.min(node.capacity.get(name))));
            task.request = held.collect();
            task.node = Some(node.name.clone());
            (task.started_at, task.checkpointed_at) = (pod.started_at, pod.checkpointed_at);
            task.evictable = self.is_evictable(pod, &node.name);
            if pod.leaving_since.is_some() {
                // It is the cheapest victim there is, and must not be counted towards its gang's next start.
                task = Task { checkpointed_at: pod.leaving_since, gang: None, gang_size: None, leader: false, ..task };
            }
            return Some(task);
        }
        if pod.bound_to.is_some() || pool.is_none() || pod.gated_by_others || self.obstacle(pod).is_some() {
            return None;
        }
        let Wishes { constraints, any_of, tolerations } = pod.wishes.clone();
        task = Task { constraints, any_of, tolerations, ..task };
        if self.is_partitioned {
            let shape = (pod.wishes.clone(), task.request.clone());
            task.partition = partitions.entry(shape).or_insert_with(|| self.partition_for(&task)).clone();
        }
        Some(task)
    }

    /// An admitted pod may be bound at any moment, so it counts as running on the node that it was given.
    /// It waits again only if that room is lost and kube-scheduler finds no other.
    fn charged_node(&self, pod: &Pod) -> Option<&Node> {
        let node = self.nodes.get(pod.node()?)?;
        let is_taken = |(name, amount): (&Name, _)| {
            let bound = self.pods_on(&node.name).filter(|other| other.bound_to.is_some());
            self.offered.contains(name)
                && bound.map(|other| other.request.get(name)).sum::<i128>() + amount > node.capacity.get(name)
        };
        let is_lost =
            pod.bound_to.is_none() && pod.unschedulable && (node.unschedulable || pod.request.iter().any(is_taken));
        (!is_lost).then_some(node)
    }

    /// Why a waiting pod is not put to the server at all.
    pub fn obstacle(&self, pod: &Pod) -> Option<String> {
        if let Some(mistake) = &pod.terms.mistake {
            return Some(format!("{mistake}; correct it and create the pod again"));
        }
        if pod.wishes.size() > MOST_WISHES {
            return Some(format!("its selector, node affinity and tolerations have over {MOST_WISHES} entries"));
        }
        let is_missing = |name: &&Name| !self.kinds.contains_key(*name) && !self.ignored.contains(name);
        pod.request.iter().map(|(name, _)| name).find(is_missing).map(|name| format!("no node offers {name}"))
    }

    /// `default` if the task could ever run there, or else the first partition by name in which it could.
    fn partition_for(&self, task: &Task) -> Name {
        let suitable = self.nodes.values().filter(|node| task.accepts(node));
        let best = suitable.min_by_key(|node| {
            let fits =
                task.tolerates(node) && task.request.iter().all(|(name, amount)| amount <= node.capacity.get(name));
            (!fits, node.unschedulable, node.partition != Name::DEFAULT_PARTITION, &node.partition)
        });
        best.map_or(Name::DEFAULT_PARTITION, |node| node.partition.clone())
    }

    pub fn toll(&self, pod: &Pod) -> Toll<'_> {
        self.budgets.toll(pod)
    }

    /// A budget that allows two disruptions leaves its two youngest pods on each node evictable. So the
    /// engine may choose any node, and what it chooses on one node keeps the budget.
    fn is_evictable(&self, pod: &Pod, node: &str) -> bool {
        match self.toll(pod) {
            Toll::Free => true,
            Toll::Barred => false,
            Toll::Counted(budget) => {
                let age = |pod: &Pod| (Reverse(pod.checkpointed_at.max(pod.started_at)), pod.reference.id.clone());
                let younger = self.pods_on(node).filter(|other| age(other) < age(pod) && budget.counts(other));
                younger.take(budget.allowed).count() < budget.allowed
            }
        }
    }
}

fn pool_of(pools: &Pools, pod: &Pod, has: Option<&PoolPath>) -> Option<PoolPath> {
    pools.choose(&pod.reference.namespace, pod.terms.pool_label.as_deref(), has).filter(|_| !pod.terms.of_the_node)
}
