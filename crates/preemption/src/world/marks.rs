//! Which pools borrow, so that searches look only where a victim could be.
//!
//! A lot's tier may say too much and never too little. So a pool that stops borrowing disturbs no node: only those
//! where a search then wastes its time are drawn up again, and most are too dear ever to be looked into.

use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use respool_common::{
    PoolIx,
    ledger::{Kind, NodeIx, PartitionIx, Vector},
};

use super::{Aspect, Lot, World, books::Accounts};

/// A task beyond its pool's entitlement evicts only from pools that end as full, and these steps keep its search
/// away from most of the others. Each costs a set of columns.
const LOADS: [f64; 3] = [1.0, 1.25, 2.0];

/// A superset of the tasks that some rule could evict. Each holds those before it: first come the pools above their
/// entitlement, from the fullest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tier(u8);

impl Tier {
    pub const ABOVE_GUARANTEE: Self = Self(LOADS.len() as u8 + 1);
    pub const ANY: Self = Self(LOADS.len() as u8 + 2);
    pub const COUNT: usize = Self::ANY.index() + 1;

    /// Holds every victim whose pool is above its entitlement, and ends with this load or more.
    pub fn as_full_as(load: f64) -> Self {
        Self::above_entitlement(steps(load))
    }

    pub const fn index(self) -> usize {
        self.0 as usize
    }

    fn above_entitlement(steps: u8) -> Self {
        Self(LOADS.len() as u8 - steps)
    }
}

/// How many of the [`LOADS`] a load reaches.
fn steps(load: f64) -> u8 {
    LOADS.partition_point(|&step| step <= load) as u8
}

/// Sets of resources, a bit for each, and the [`steps`] of the highest load that an eviction could leave.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Kinds {
    guaranteed: u64,
    above_entitlement: u64,
    above_guarantee: u64,
    steps: u8,
}

impl Kinds {
    const NONE: Self = Self { guaranteed: 0, above_entitlement: 0, above_guarantee: 0, steps: 0 };

    fn tier(self, lot: &Lot) -> Tier {
        let requested = kinds_of(lot.request());
        let governed = Some(requested & self.guaranteed).filter(|&kinds| kinds != 0).unwrap_or(requested);
        if lot.rank.is_production() {
            Tier::ANY
        } else if governed & self.above_entitlement != 0 {
            Tier::above_entitlement(self.steps)
        } else if governed & self.above_guarantee != 0 {
            Tier::ABOVE_GUARANTEE
        } else {
            Tier::ANY
        }
    }

    /// The least that says as much as both.
    fn widened_to(self, other: Self) -> Self {
        Self {
            guaranteed: other.guaranteed,
            above_entitlement: self.above_entitlement | other.above_entitlement,
            above_guarantee: self.above_guarantee | other.above_guarantee,
            steps: self.steps.max(other.steps),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Marks {
    exact: Kinds,
    /// Every lot's tier says at least this much, but for those in the slots that are `narrowed`. So a pool that
    /// hovers about its entitlement disturbs only those.
    wide: Kinds,
    narrowed: Vec<usize>,
    /// If it is above its entitlement, the bits of the highest load that it could have after an eviction.
    load: Option<u64>,
}

impl Marks {
    pub const NONE: Self = Self { exact: Kinds::NONE, wide: Kinds::NONE, narrowed: Vec::new(), load: None };
}

fn bit(kind: Kind) -> u64 {
    1 << kind.min(63)
}

fn kinds_of(request: &Vector) -> u64 {
    request.iter().fold(0, |kinds, (kind, _)| kinds | bit(kind))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Survey {
    /// False when every leaf is to be looked at again.
    current: bool,
    moved: IndexSet<PoolIx, RandomState>,
    /// The leaves above their entitlement, by [`Marks::load`].
    borrowers: BTreeSet<(u64, PoolIx)>,
}

impl Survey {
    /// `None` stands for all leaves.
    pub fn quotas_moved(&mut self, leaves: Option<&[PoolIx]>) {
        self.current &= leaves.is_some();
        leaves.into_iter().flatten().for_each(|&leaf| self.note(leaf));
    }

    /// Forgets every pool's number.
    pub fn start_again(&mut self, accounts: &mut Accounts) {
        *self = Self::default();
        Vec::from_iter(accounts.pools()).into_iter().for_each(|pool| accounts.open(pool).marks.load = None);
    }

    pub fn note(&mut self, leaf: PoolIx) {
        if self.current {
            self.moved.insert(leaf);
        }
    }
}

impl World {
    /// Brings a partition's marks and lots up to date, before a search for victims.
    pub fn survey(&mut self, partition: PartitionIx) {
        let zone = &mut self.zones[partition];
        if !std::mem::replace(&mut zone.survey.current, true) {
            let leaves = zone.accounts.pools().filter(|&pool| self.ledger.tree()[pool].is_leaf());
            Vec::from_iter(leaves).into_iter().for_each(|leaf| self.mark(partition, leaf));
        }
        while let Some(leaf) = self.zones[partition].survey.moved.pop() {
            self.mark(partition, leaf);
        }
        self.draw_up_lots(partition);
    }

    /// The narrowest tier that a lot could have, as of the last survey.
    pub fn exact_tier(&self, partition: PartitionIx, lot: &Lot) -> Tier {
        self.account(partition, lot.pool).marks.exact.tier(lot)
    }

    /// Has the next survey draw up a node whose tiers say too much.
    pub fn narrow(&mut self, node: NodeIx) {
        self.touch(node, Aspect::Lots);
    }

    /// The leaves above their entitlement, fullest first, each with the highest load that an eviction could leave.
    pub fn borrowers(&self, partition: PartitionIx) -> impl Iterator<Item = (PoolIx, f64)> + Clone + '_ {
        self.zones[partition].survey.borrowers.iter().rev().map(|&(load, leaf)| (leaf, f64::from_bits(load)))
    }

    /// Gives its tier to a lot that is being drawn up on a node.
    pub(super) fn grade(&mut self, node: NodeIx, lot: &mut Lot) {
        let site = &self.sites[node.0 as usize];
        let account = self.zones[site.partition].accounts.open(lot.pool);
        let marks = &mut account.marks;
        lot.tier = marks.exact.tier(lot);
        if marks.wide != marks.exact && marks.wide.tier(lot) != lot.tier {
            marks.narrowed.push(site.slot);
            if marks.narrowed.len() > account.running.len() {
                (marks.wide, marks.narrowed) = (marks.exact, Vec::new());
            }
        }
    }

    fn mark(&mut self, partition: PartitionIx, leaf: PoolIx) {
        let (zone, quotas) = (&mut self.zones[partition], self.calculator.partition(partition));
        let (borrowers, account) = (&mut zone.survey.borrowers, zone.accounts.open(leaf));
        account.running.remeasure(&self.ledger);
        let (mut exact, mut load) = (Kinds::default(), None);
        for (kind, _) in self.ledger.kinds() {
            let (usage, guarantee) = (account.usage.get(kind), quotas.guarantee(leaf, kind));
            exact.guaranteed |= if guarantee > 0 { bit(kind) } else { 0 };
            exact.above_guarantee |= if usage > guarantee { bit(kind) } else { 0 };
            let entitlement = quotas.entitlement(leaf, kind);
            if usage > entitlement {
                exact.above_entitlement |= bit(kind);
                let left = (usage - account.running.least(kind)).max(0);
                load = load.max(Some(if left == 0 { 0 } else { (left as f64 / entitlement as f64).to_bits() }));
            }
        }
        exact.steps = load.map_or(0, |load| steps(f64::from_bits(load)));
        let marks = &mut account.marks;
        if load != marks.load {
            marks.load.inspect(|&load| _ = borrowers.remove(&(load, leaf)));
            borrowers.extend(load.map(|load| (load, leaf)));
            marks.load = load;
        }
        let before = std::mem::replace(&mut marks.exact, exact);
        if before.widened_to(exact) == before {
            return;
        }
        let (narrowed, wide) = (std::mem::take(&mut marks.narrowed), marks.wide.widened_to(exact));
        let nodes = if std::mem::replace(&mut marks.wide, wide) == wide {
            Vec::from_iter(narrowed.into_iter().filter_map(|slot| zone.node(slot)))
        } else {
            Vec::from_iter(account.running.all().filter_map(|task| self.seats[task.0 as usize].at))
        };
        nodes.into_iter().for_each(|node| self.touch(node, Aspect::Lots));
    }
}
