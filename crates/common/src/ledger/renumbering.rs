//! The move to another tree. Sums follow their pools' paths, so only tasks that gain or lose a pool are posted again.

use std::sync::Arc;

use super::{Ledger, TaskEntry, TaskIx, journal::Journal, leaf_of};
use crate::{PoolIx, Tree};

#[derive(Debug)]
pub struct Renumbering {
    tree: Arc<Tree>,
    pools: Vec<Option<PoolIx>>,
    /// The tasks that become managed, or stop being so.
    pub crossing: Vec<TaskIx>,
}

impl Renumbering {
    /// The new number of the pool with the same path.
    pub fn pool(&self, old: PoolIx) -> Option<PoolIx> {
        self.pools[old.index()]
    }

    /// Whether every pool keeps its number.
    pub fn is_identity(&self) -> bool {
        self.pools.iter().zip(0..).all(|(&new, old)| new == Some(PoolIx(old)))
    }
}

impl Ledger {
    /// Moves to another tree. Every [`PoolIx`] from before is void.
    pub fn set_tree(&mut self, tree: Arc<Tree>) {
        let renumbering = self.renumbering(tree);
        self.renumber(&renumbering);
    }

    /// What moving to another tree would do to the pools and tasks here.
    pub fn renumbering(&self, tree: Arc<Tree>) -> Renumbering {
        let pools = Vec::from_iter(self.tree.iter().map(|(_, pool)| tree.find(&pool.path)));
        let leaves = Vec::from_iter(pools.iter().map(|pool| pool.is_some_and(|pool| tree[pool].is_leaf())));
        let crosses = |entry: &TaskEntry| match entry.pool {
            Some(pool) => !leaves[pool.index()],
            None => leaf_of(&tree, &entry.task).is_some(),
        };
        let crossing = self.tasks().filter(|(_, entry)| crosses(entry)).map(|(task, _)| task).collect();
        Renumbering { tree, pools, crossing }
    }

    /// As [`Self::set_tree`]. The ledger must not have changed since it gave the renumbering.
    pub fn renumber(&mut self, renumbering: &Renumbering) {
        self.post_totals(-1);
        renumbering.crossing.iter().for_each(|&task| self.post_task(task, -1));
        self.tree = renumbering.tree.clone();
        for partition in &mut self.partitions {
            let accounts = std::mem::take(&mut partition.accounts).into_iter();
            partition.accounts =
                accounts.filter_map(|(pool, account)| Some((renumbering.pool(pool)?, account))).collect();
            partition.journal = Journal::new();
        }
        if !renumbering.is_identity() {
            for (_, entry) in &mut self.tasks {
                entry.pool = entry.pool.and_then(|pool| renumbering.pool(pool));
            }
        }
        for &task in &renumbering.crossing {
            self.tasks[task.0 as usize].pool = leaf_of(&self.tree, &self.task(task).task);
            self.post_task(task, 1);
        }
        self.post_totals(1);
    }
}
