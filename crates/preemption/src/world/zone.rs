//! One partition of the view: its nodes, each in a numbered slot, and its pools' accounts.

use std::collections::BTreeSet;

use foldhash::HashMap;
use respool_common::{
    Ledger, Name, PoolIx,
    ledger::{NodeIx, PartitionIx, Renumbering, Vector},
};
use slab::Slab;

use super::{
    World,
    books::{Accounts, Kept},
    log::{Aspect, Log},
    marks::Survey,
    pressure::Demand,
};

/// Capacity moves a little with every unmanaged task. Lost work is priced anew only when it has moved this much.
const PRICE_DRIFT: f64 = 0.01;

#[derive(Clone, Debug, Default)]
pub(crate) struct Zone {
    nodes: Slab<NodeIx>,
    logs: [Log; 3],
    /// Slots whose lots are to be drawn up again.
    pub(super) outdated: Vec<usize>,
    pub(super) accounts: Accounts,
    /// The pools that do not lend, and their ancestors.
    pub(super) kept: HashMap<PoolIx, Kept>,
    keepers: Vec<PoolIx>,
    draining: BTreeSet<PoolIx>,
    pub(super) survey: Survey,
    pub(super) demand: Demand,
    /// What the guarantees in `kept` and the prices were last checked against.
    capacity: Option<Vector>,
    /// By kind, the share of the partition that one base unit is.
    prices: Vec<f64>,
}

impl Zone {
    pub(super) fn new(ledger: &Ledger, name: &Name) -> Self {
        let mut zone = Self::default();
        zone.read_tree(ledger, name);
        zone
    }

    /// Follows a ledger that has moved to another tree.
    pub(super) fn renumber(&mut self, renumbering: &Renumbering, ledger: &Ledger, name: &Name) {
        self.accounts.renumber(renumbering);
        self.survey.start_again(&mut self.accounts);
        self.read_tree(ledger, name);
    }

    fn read_tree(&mut self, ledger: &Ledger, name: &Name) {
        (self.keepers, self.draining, self.kept, self.capacity) = Default::default();
        for (pool, quota) in ledger.tree().iter().map(|(ix, pool)| (ix, pool.quota(ledger.name(), name))) {
            self.keepers.extend((!quota.lend).then_some(pool));
            self.draining.extend(quota.draining.then_some(pool));
        }
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeIx> + '_ {
        self.nodes.iter().map(|(_, &node)| node)
    }

    pub fn node(&self, slot: usize) -> Option<NodeIx> {
        self.nodes.get(slot).copied()
    }

    pub fn has(&self, slot: usize, node: NodeIx) -> bool {
        self.node(slot) == Some(node)
    }

    /// Above every slot. It seldom changes.
    pub fn width(&self) -> usize {
        self.nodes.capacity()
    }

    pub fn log(&self, aspect: Aspect) -> &Log {
        &self.logs[aspect as usize]
    }

    pub fn is_draining(&self, pool: PoolIx) -> bool {
        self.draining.contains(&pool)
    }

    /// The share of the partition that one base unit of a resource is.
    pub fn price(&self, kind: usize) -> f64 {
        self.prices.get(kind).copied().unwrap_or(0.0)
    }

    pub(super) fn add(&mut self, node: NodeIx) -> usize {
        self.demand.note_node();
        self.nodes.insert(node)
    }

    pub(super) fn remove(&mut self, slot: usize) {
        self.nodes.remove(slot);
        if self.outdated.len() > 2 * self.width() {
            self.outdated.sort_unstable();
            self.outdated.dedup();
        }
        self.note(slot, Aspect::Node);
    }

    pub(super) fn note(&mut self, slot: usize, aspect: Aspect) {
        self.logs[aspect as usize..].iter_mut().for_each(|log| log.note(slot));
    }
}

impl World {
    /// Follows an update of the quotas. A change of capacity moves the price of lost work too.
    pub(super) fn reprice(&mut self, partition: PartitionIx) {
        let (zone, sums) = (&mut self.zones[partition], &self.ledger.partitions()[partition]);
        zone.survey.quotas_moved(self.calculator.partition(partition).moved());
        let capacity: Vector = self.ledger.kinds().map(|(kind, _)| (kind, sums.capacity(kind))).collect();
        if zone.capacity.as_ref() == Some(&capacity) {
            return;
        }
        let price = |kind| Some(capacity.get(kind) as f64).filter(|&size| size > 0.0).map_or(0.0, f64::recip);
        let prices = Vec::from_iter(self.ledger.kinds().map(|(kind, _)| price(kind)));
        let drifted = |(kind, price): (usize, &f64)| (price - zone.price(kind)).abs() > price * PRICE_DRIFT;
        let repriced = prices.iter().enumerate().any(drifted);
        zone.capacity = Some(capacity);
        let keepers = zone.keepers.clone();
        self.recount_kept(partition, &keepers);
        if repriced {
            self.zones[partition].prices = prices;
            // A gang's price in one partition counts its members in the others.
            self.touch_all();
        }
    }
}
