//! What the server has been told, and so what it has yet to hear.

use std::collections::{BTreeMap, btree_map::Entry};

use respool_common::{Changes, ClusterState, Name, Node, Task};

use super::cluster::{Cluster, Partitions};

/// Far more shapes of pod than wait at once. Past it, their partitions are found again.
const MOST_SHAPES: usize = 4_096;

#[derive(Default)]
pub struct Told {
    nodes: BTreeMap<Name, Node>,
    tasks: BTreeMap<Name, Task>,
    /// Kept from one report to the next, because finding one takes a look at every node.
    partitions: Partitions,
}

impl Told {
    /// Catches up with the cluster, and returns the difference. Most pod updates make none.
    pub fn catch_up(&mut self, cluster: &mut Cluster) -> Changes {
        let touched = cluster.take_touched();
        if !touched.nodes.is_empty() || self.partitions.len() > MOST_SHAPES {
            self.partitions.clear();
        }
        let mut changes = Changes::default();
        for name in touched.nodes {
            let node = cluster.node(&name);
            record(self.nodes.entry(name), node, &mut changes.nodes, &mut changes.removed_nodes);
        }
        for id in touched.pods {
            let task = cluster.task(&id, &mut self.partitions);
            record(self.tasks.entry(id), task, &mut changes.tasks, &mut changes.removed_tasks);
        }
        changes
    }

    pub fn everything(&self) -> ClusterState {
        let (nodes, tasks) = (self.nodes.values().cloned().collect(), self.tasks.values().cloned().collect());
        ClusterState { nodes, tasks, ..ClusterState::default() }
    }
}

fn record<T: Clone + PartialEq>(told: Entry<Name, T>, now: Option<T>, changed: &mut Vec<T>, removed: &mut Vec<Name>) {
    match (told, now) {
        (Entry::Vacant(_), None) => {}
        (Entry::Occupied(told), None) => removed.push(told.remove_entry().0),
        (Entry::Occupied(told), Some(now)) if *told.get() == now => {}
        (told, Some(now)) => changed.push(told.insert_entry(now).get().clone()),
    }
}
