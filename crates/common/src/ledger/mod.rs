//! One cluster's nodes and tasks under one tree, with the sums that follow from them.
//!
//! Names and requests are interned, and a change costs in proportion to the depth of its pool. Only a new tree,
//! or a new largest node, walks the tasks.

mod journal;
mod partition;
mod renumbering;
#[cfg(test)]
mod tests;
mod vector;

use std::sync::Arc;

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use jiff::Timestamp;
use slab::Slab;

pub use self::{
    journal::Mark,
    partition::{Account, Partition},
    renumbering::Renumbering,
    vector::{Kind, Vector},
};
use crate::{
    Amount, Changes, ClusterName, ClusterState, Name, Node, PoolIx, PoolTotals, Problem, Resources, Task, Tree,
};

/// So many requests are remembered, for later tasks to share. Most clusters have far fewer that differ.
const REQUESTS_KEPT: usize = 16_384;

/// A node's number. It is used again once the node is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIx(pub u32);

/// A task's number. It is kept across updates, and used again once the task is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskIx(pub u32);

/// A position in [`Ledger::partitions`], never used again.
pub type PartitionIx = usize;

#[derive(Clone, Debug)]
pub struct NodeEntry {
    pub node: Node,
    pub partition: PartitionIx,
    pub capacity: Vector,
    pub managed: Vector,
    pub unmanaged: Vector,
    pub tasks: Vec<TaskIx>,
}

impl NodeEntry {
    /// Negative where the node is overcommitted.
    pub fn free(&self, kind: Kind) -> Amount {
        self.capacity.get(kind) - self.managed.get(kind) - self.unmanaged.get(kind)
    }

    /// Adds what this node offers to the tree to its partition (`sign` 1), or takes it away (-1).
    fn offer(&self, partitions: &mut [Partition], sign: Amount) {
        for (kind, size) in self.capacity.iter() {
            let offered =
                if self.node.unschedulable { self.managed.get(kind) } else { size - self.unmanaged.get(kind) };
            partitions[self.partition].offered.add_to(kind, sign * offered.max(0));
        }
    }
}

#[derive(Clone, Debug)]
pub struct TaskEntry {
    pub task: Task,
    pub request: Arc<Vector>,
    /// Its leaf pool. `None` if it is unmanaged.
    pub pool: Option<PoolIx>,
    /// `None` while it waits.
    pub node: Option<NodeIx>,
    pub partition: PartitionIx,
}

#[derive(Clone, Debug)]
pub struct Ledger {
    name: ClusterName,
    tree: Arc<Tree>,
    kinds: IndexSet<Name, RandomState>,
    requests: HashMap<Resources, Arc<Vector>>,
    partitions: Vec<Partition>,
    partition_names: IndexSet<Name, RandomState>,
    nodes: Slab<NodeEntry>,
    node_names: HashMap<Name, NodeIx>,
    tasks: Slab<TaskEntry>,
    task_ids: HashMap<Name, TaskIx>,
    totals: Vec<PoolTotals>,
}

impl Ledger {
    pub fn new(name: ClusterName, tree: Arc<Tree>) -> Self {
        Self {
            name,
            tree,
            kinds: IndexSet::default(),
            requests: HashMap::default(),
            partitions: Vec::new(),
            partition_names: IndexSet::default(),
            nodes: Slab::new(),
            node_names: HashMap::default(),
            tasks: Slab::new(),
            task_ids: HashMap::default(),
            totals: Vec::new(),
        }
    }

    /// Checks a state from a file and enters it. Missing times become `now`.
    pub fn load(tree: Arc<Tree>, state: ClusterState, now: Timestamp) -> Result<Self, Problem> {
        state.check()?;
        let ClusterState { name, nodes, mut tasks, totals, .. } = state;
        let name = name.ok_or_else(|| Problem::invalid("the state names no cluster; add `name` at its top"))?;
        tasks.iter_mut().for_each(|task| task.stamp(None, now));
        let mut ledger = Self::new(name, tree);
        ledger.apply(Changes { nodes, tasks, totals: Some(totals), ..Changes::default() });
        Ok(ledger)
    }

    /// Enters changes that have been checked against this cluster.
    pub fn apply(&mut self, changes: Changes) {
        changes.removed_tasks.iter().for_each(|id| drop(self.remove_task(id)));
        for node in changes.nodes {
            self.put_node(node);
        }
        if self.tasks.is_empty() {
            self.reserve(changes.tasks.len());
        }
        for task in changes.tasks {
            self.put_task(task);
        }
        changes.removed_nodes.iter().for_each(|name| drop(self.remove_node(name)));
        if let Some(totals) = changes.totals {
            self.set_totals(totals);
        }
    }

    /// Makes room for so many tasks and some growth, since moving them all to a larger place stalls the engine.
    pub fn reserve(&mut self, tasks: usize) {
        self.tasks.reserve(tasks + tasks / 4);
        self.task_ids.reserve(tasks);
    }

    /// Adds a node, or replaces the one of that name and keeps its tasks.
    pub fn put_node(&mut self, node: Node) -> NodeIx {
        let (capacity, partition) = (self.intern(&node.capacity), self.intern_partition(&node.partition));
        self.partitions[partition].count_node(&capacity, 1);
        let mut entry =
            NodeEntry { node, partition, capacity, managed: Vector::ZERO, unmanaged: Vector::ZERO, tasks: Vec::new() };
        entry.offer(&mut self.partitions, 1);
        let ix = match self.find_node(&entry.node.name) {
            None => {
                let ix = NodeIx(self.nodes.vacant_key() as u32);
                self.node_names.insert(entry.node.name.clone(), ix);
                self.nodes.insert(entry);
                ix
            }
            Some(ix) => {
                let tasks = self.node(ix).tasks.clone();
                tasks.iter().for_each(|&task| self.post_task(task, -1));
                entry.tasks.clone_from(&tasks);
                let old = std::mem::replace(&mut self.nodes[ix.0 as usize], entry);
                self.retire(&old);
                for task in tasks {
                    self.tasks[task.0 as usize].partition = partition;
                    self.post_task(task, 1);
                }
                ix
            }
        };
        self.judge_queue(partition);
        ix
    }

    /// Removes a node and the tasks on it.
    pub fn remove_node(&mut self, name: &str) -> Option<Node> {
        let ix = self.node_names.remove(name)?;
        while let Some(&task) = self.node(ix).tasks.first() {
            self.remove_task(&self.task(task).task.id.clone());
        }
        let entry = self.nodes.remove(ix.0 as usize);
        self.retire(&entry);
        Some(entry.node)
    }

    /// Adds a task, or replaces the one with that id. Its node, if it has one, must be here.
    pub fn put_task(&mut self, mut task: Task) -> TaskIx {
        let node = task.node.as_ref().map(|name| self.find_node(name).expect("a checked task's node is known"));
        let partition = match node {
            Some(node) => self.node(node).partition,
            None => self.intern_partition(&task.partition),
        };
        let request = self.share(&mut task.request);
        let entry = TaskEntry { request, pool: leaf_of(&self.tree, &task), node, partition, task };
        let ix = match self.find_task(&entry.task.id) {
            Some(ix) => {
                self.detach(ix);
                self.tasks[ix.0 as usize] = entry;
                ix
            }
            None => {
                let ix = TaskIx(self.tasks.vacant_key() as u32);
                self.task_ids.insert(entry.task.id.clone(), ix);
                self.tasks.insert(entry);
                ix
            }
        };
        match node {
            Some(node) => self.nodes[node.0 as usize].tasks.push(ix),
            None => drop(self.partitions[partition].queue.insert(ix)),
        }
        self.post_task(ix, 1);
        ix
    }

    pub fn remove_task(&mut self, id: &str) -> Option<Task> {
        let ix = self.task_ids.remove(id)?;
        self.detach(ix);
        Some(self.tasks.remove(ix.0 as usize).task)
    }

    pub fn set_totals(&mut self, totals: Vec<PoolTotals>) {
        self.post_totals(-1);
        self.totals = totals;
        self.post_totals(1);
    }

    pub fn name(&self) -> &ClusterName {
        &self.name
    }

    pub fn tree(&self) -> &Arc<Tree> {
        &self.tree
    }

    /// Every resource seen so far, in order of [`Kind`].
    pub fn kinds(&self) -> impl ExactSizeIterator<Item = (Kind, &Name)> {
        self.kinds.iter().enumerate()
    }

    pub fn kind_name(&self, kind: Kind) -> &Name {
        &self.kinds[kind]
    }

    pub fn find_kind(&self, resource: &str) -> Option<Kind> {
        self.kinds.get_index_of(resource)
    }

    /// Gives names back to amounts.
    pub fn resources(&self, amount: impl Fn(Kind) -> Amount) -> Resources {
        self.kinds().map(|(kind, name)| (name.clone(), amount(kind))).collect()
    }

    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    pub fn find_partition(&self, name: &str) -> Option<PartitionIx> {
        self.partition_names.get_index_of(name)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (NodeIx, &NodeEntry)> {
        self.nodes.iter().map(|(key, entry)| (NodeIx(key as u32), entry))
    }

    #[inline]
    pub fn node(&self, ix: NodeIx) -> &NodeEntry {
        &self.nodes[ix.0 as usize]
    }

    pub fn find_node(&self, name: &str) -> Option<NodeIx> {
        self.node_names.get(name).copied()
    }

    pub fn tasks(&self) -> impl ExactSizeIterator<Item = (TaskIx, &TaskEntry)> {
        self.tasks.iter().map(|(key, entry)| (TaskIx(key as u32), entry))
    }

    #[inline]
    pub fn task(&self, ix: TaskIx) -> &TaskEntry {
        &self.tasks[ix.0 as usize]
    }

    pub fn find_task(&self, id: &str) -> Option<TaskIx> {
        self.task_ids.get(id).copied()
    }

    pub fn totals(&self) -> &[PoolTotals] {
        &self.totals
    }

    fn intern(&mut self, resources: &Resources) -> Vector {
        resources.iter().map(|(name, amount)| (self.kinds.insert_full(name.clone()).0, amount)).collect()
    }

    /// Has equal requests kept once, in both of their forms.
    fn share(&mut self, request: &mut Resources) -> Arc<Vector> {
        if let Some((known, vector)) = self.requests.get_key_value(request) {
            *request = known.clone();
            return vector.clone();
        }
        if self.requests.len() == REQUESTS_KEPT {
            self.requests.clear();
        }
        let vector = Arc::new(self.intern(request));
        self.requests.insert(request.clone(), vector.clone());
        vector
    }

    fn intern_partition(&mut self, name: &Name) -> PartitionIx {
        let (ix, is_new) = self.partition_names.insert_full(name.clone());
        if is_new {
            self.partitions.push(Partition::new(name.clone()));
        }
        ix
    }

    /// Takes a node that has no tasks posted out of its partition's sums.
    fn retire(&mut self, node: &NodeEntry) {
        node.offer(&mut self.partitions, -1);
        self.partitions[node.partition].count_node(&node.capacity, -1);
        self.judge_queue(node.partition);
    }

    /// Takes a task out of every sum and list, and leaves its entry.
    fn detach(&mut self, ix: TaskIx) {
        self.post_task(ix, -1);
        let TaskEntry { node, partition, .. } = *self.task(ix);
        match node {
            Some(node) => {
                let tasks = &mut self.nodes[node.0 as usize].tasks;
                tasks.swap_remove(tasks.iter().position(|&task| task == ix).expect("a node lists its tasks"));
            }
            None => drop(self.partitions[partition].queue.remove(&ix)),
        }
    }

    /// Adds a task to the sums (`sign` 1), or takes it out (-1).
    fn post_task(&mut self, ix: TaskIx, sign: i64) {
        let TaskEntry { ref request, pool, node, partition, .. } = self.tasks[ix.0 as usize];
        if let Some(node) = node {
            let node = &mut self.nodes[node.0 as usize];
            node.offer(&mut self.partitions, -1);
            if pool.is_some() { &mut node.managed } else { &mut node.unmanaged }.add(request, sign.into());
            node.offer(&mut self.partitions, 1);
        }
        let (Some(pool), partition) = (pool, &mut self.partitions[partition]) else { return };
        if node.is_some() {
            partition.post(&self.tree, pool, |account| {
                account.usage.add(request, sign.into());
                account.running_count += sign;
            });
        } else if request.fits_in(partition.largest()) {
            partition.post(&self.tree, pool, |account| post_waiting(account, request, sign));
        }
    }

    /// Which waiting tasks count as demand depends on the largest node.
    fn judge_queue(&mut self, partition: PartitionIx) {
        let partition = &mut self.partitions[partition];
        let Some(before) = partition.refresh_largest() else { return };
        for ix in Vec::from_iter(partition.waiting()) {
            let TaskEntry { ref request, pool, .. } = self.tasks[ix.0 as usize];
            let sign = i64::from(request.fits_in(partition.largest())) - i64::from(request.fits_in(&before));
            if let Some(pool) = pool.filter(|_| sign != 0) {
                partition.post(&self.tree, pool, |account| post_waiting(account, request, sign));
            }
        }
    }

    fn post_totals(&mut self, sign: i64) {
        let totals = std::mem::take(&mut self.totals);
        for total in &totals {
            let (usage, waiting) = (self.intern(&total.usage), self.intern(&total.waiting));
            let partition = self.intern_partition(&total.partition);
            let partition = &mut self.partitions[partition];
            match self.tree.leaf(&total.pool) {
                None => partition.stray.add(&usage, sign.into()),
                Some(pool) => partition.post(&self.tree, pool, |account| {
                    account.usage.add(&usage, sign.into());
                    account.waiting.add(&waiting, sign.into());
                    account.running_count += sign * i64::from(total.running_jobs);
                    account.waiting_count += sign * i64::from(total.waiting_jobs);
                }),
            }
        }
        self.totals = totals;
    }
}

fn leaf_of(tree: &Tree, task: &Task) -> Option<PoolIx> {
    tree.leaf(task.pool.as_ref()?)
}

fn post_waiting(account: &mut Account, request: &Vector, sign: i64) {
    account.waiting.add(request, sign.into());
    account.waiting_count += sign;
}
