//! Lower bounds for every node of a partition, each kept as a tree of minima.
//!
//! Lost work only grows with time, so a bound stays true until its node changes. A column is built when a search
//! first needs it, and catches up from a log each time that it is used.

use respool_common::{
    Task,
    ledger::{Kind, NodeIx},
    quantity::Unit,
};
use smallvec::SmallVec;

use super::{
    minima::{FAN, Minima},
    room,
    shape::{Filter, suits},
};
use crate::{
    cost::{Cost, Rank},
    world::{Aspect, Site, Tier, World, Zone},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    /// Zero where the node suits.
    Suits(Filter),
    /// The order in which to fill the nodes that have so much free.
    Free(Kind, i64),
    /// The least that it costs to have so much free, by evicting at least one lot of the tier.
    Freeing(Tier, Kind, i64),
}

impl Subject {
    fn aspect(&self) -> Aspect {
        match self {
            Self::Suits(_) => Aspect::Node,
            Self::Free(..) => Aspect::Room,
            Self::Freeing(..) => Aspect::Lots,
        }
    }
}

/// Rounds an amount down to 1, 2, 4... of its unit, so that many requests share a column. Finer steps cost more to
/// keep up than they rule out.
pub(super) fn level(resource: &str, amount: i64) -> i64 {
    let unit = if Unit::of(resource) == Unit::Bytes { 1.0 } else { 1000.0 };
    let rounded = f64::from_bits((amount as f64 / unit).to_bits() & (u64::MAX << 52));
    ((rounded * unit) as i64).min(amount)
}

/// A cell for each slot.
#[derive(Clone, Debug, Default)]
pub(super) struct Column {
    pub cells: Minima,
    version: u64,
}

impl Column {
    /// In cells.
    pub fn size(&self) -> usize {
        FAN * self.cells.level(0).len()
    }

    /// `task` is any that has the subject's filter.
    pub fn catch_up(&mut self, world: &World, zone: &Zone, subject: &Subject, task: &Task) {
        let (log, rows) = (zone.log(subject.aspect()), zone.width().div_ceil(FAN).max(1));
        let is_built = self.size() == FAN * rows;
        if is_built && self.version == log.version() {
            return;
        }
        let clock = world.clock();
        let cell = |slot| zone.node(slot).map_or(Cost::NEVER, |node| bound(world, node, subject, task, clock)).coarse();
        match log.since(self.version, usize::MAX).filter(|_| is_built) {
            Some(slots) => {
                // Read in one go, so that the waits for memory overlap.
                let known = SmallVec::<[_; 32]>::from_iter(slots.map(|slot| (slot, self.cells.get(slot))));
                for (slot, known) in known {
                    Some(cell(slot)).filter(|&cell| cell != known).inspect(|&cell| self.cells.set(slot, cell));
                }
            }
            None => {
                let cells = (0..rows).map(|row| std::array::from_fn(|at| cell(FAN * row + at)));
                self.cells = Minima::new(cells.collect());
            }
        }
        self.version = log.version();
    }
}

fn bound(world: &World, node: NodeIx, subject: &Subject, task: &Task, clock: f64) -> Cost {
    let site = world.site(node);
    match *subject {
        Subject::Suits(_) if suits(task, &world.ledger.node(node).node) => Cost::ZERO,
        Subject::Free(kind, amount) if site.free.get(kind) >= amount.into() => room::order(world, site),
        Subject::Freeing(tier, kind, amount) => freeing(site, tier, kind, amount, clock),
        Subject::Suits(_) | Subject::Free(..) => Cost::NEVER,
    }
}

/// The lowest rank that frees enough, and the work lost if parts of tasks could be evicted.
fn freeing(site: &Site, tier: Tier, kind: Kind, amount: i64, clock: f64) -> Cost {
    let (short, cheapest) = (i128::from(amount) - site.free.get(kind), Cost::from_coarse(site.cheapest[tier.index()]));
    if short <= 0 || cheapest == Cost::NEVER {
        return cheapest;
    }
    let (mut lots, mut freed, mut rank) = (SmallVec::<[(f64, f64); 16]>::new(), 0, Rank::LOWEST);
    let mut least = f64::INFINITY;
    for lot in site.lots.iter().filter(|lot| lot.tier <= tier) {
        if freed >= short && lot.top > rank {
            break;
        }
        let (frees, work) = (lot.frees.get(kind), lot.work(clock));
        if frees > 0 {
            (freed, rank, least) = (freed + frees, lot.top, least.min(work));
            lots.push((work / frees as i64 as f64, frees as i64 as f64));
        }
    }
    if freed < short {
        return Cost::NEVER;
    }
    let (mut work, mut short) = (0.0, short as i64 as f64);
    lots.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    for (price, frees) in lots {
        work += price * frees.min(short.max(0.0));
        short -= frees;
    }
    Cost::new(rank, work.max(least))
}
