//! Victims that free quota, on whichever nodes they run.

use respool_common::{
    Amount, PoolIx, Rule,
    ledger::{Kind, PartitionIx, TaskIx},
};

use super::trial::Trial;
use crate::{
    cost::{Cost, Rank},
    world::{Bound, Gate, Lot},
};

/// How many victims are compared at a time.
const CANDIDATES: usize = 1_024;

/// Why more must go from a subtree.
#[derive(Clone, Copy)]
pub(super) struct Excess {
    pool: PoolIx,
    partition: PartitionIx,
    kind: Kind,
    amount: Amount,
    /// Only production work counts.
    of_production: bool,
}

impl Trial<'_, '_> {
    /// Takes victims until no limit is broken and the pool does not overreach. False if it cannot.
    pub fn relieve(&mut self) -> bool {
        let mut rounds = &Rule::ALL[..];
        while let Some(excess) = self.next_excess() {
            let Some(&round) = rounds.first() else { return false };
            if !self.shed(excess, round) {
                rounds = &rounds[1..];
            }
        }
        true
    }

    /// A quick test that any victim at all could help.
    pub fn could_relieve(&self, gate: Gate) -> bool {
        let claim = self.planner.claim;
        self.leaves(gate.partition, gate.pool).any(|(leaf, _)| {
            leaf == claim.pool || claim.rank.is_production() || self.has_claim_on(gate.partition, leaf)
        })
    }

    fn has_claim_on(&self, partition: PartitionIx, leaf: PoolIx) -> bool {
        let (world, stake) = (&*self.planner.world, self.planner.claim.stake(partition));
        let load = stake.least_victim_load();
        let mut usage = world.account(partition, leaf).usage.iter();
        stake.is_entitled()
            || usage.any(|(kind, used)| used as f64 >= load * world.quotas(partition).entitlement(leaf, kind) as f64)
    }

    pub fn next_excess(&self) -> Option<Excess> {
        let (world, claim) = (&*self.planner.world, self.planner.claim);
        if let Some(gate @ Gate { pool, partition, bound: Bound::Limit(kind) | Bound::Production(kind) }) =
            claim.shut_gate(world)
        {
            let amount = world.excess(gate, claim.pool, claim.stake(partition).need.get(kind));
            return Some(Excess { pool, partition, kind, amount, of_production: gate.bound != Bound::Limit(kind) });
        }
        claim.stakes.iter().find_map(|stake| {
            let displaced = self.toll.displaced(claim, stake.partition);
            let (kind, amount) = claim.overreach(world, stake, &displaced, &displaced)?;
            Some(Excess { pool: claim.pool, partition: stake.partition, kind, amount, of_production: false })
        })
    }

    /// The leaves of a subtree that could give victims, each with the rank that they must be below.
    fn leaves(&self, partition: PartitionIx, pool: PoolIx) -> impl Iterator<Item = (PoolIx, Rank)> + '_ {
        let (world, claim) = (&*self.planner.world, self.planner.claim);
        world.ledger.tree().subtree(pool).map(|index| PoolIx(index as u32)).filter_map(move |leaf| {
            let (account, quotas) = (world.account(partition, leaf), world.quotas(partition));
            let borrows = || account.usage.iter().any(|(kind, used)| used > quotas.guarantee(leaf, kind));
            let below = if leaf == claim.pool { claim.rank } else { Rank::LOWEST_PRODUCTION };
            (account.running.has_below(below) && (leaf == claim.pool || borrows())).then_some((leaf, below))
        })
    }

    /// Takes the cheapest lawful victims until one excess is gone. Returns whether it took any.
    fn shed(&mut self, mut excess: Excess, round: Rule) -> bool {
        let (partition, before) = (excess.partition, self.victims());
        self.planner.world.survey(partition);
        for (_, task) in self.candidates(excess, round) {
            let Some(lot) = self.planner.world.lot_of(task).filter(|lot| self.may_take(lot, partition, round)) else {
                continue;
            };
            excess.amount -= lot.request().get(excess.kind);
            self.evict(lot.clone(), partition, round);
            if excess.amount <= 0 {
                break;
            }
        }
        self.victims() > before
    }

    /// In order of the work lost for each unit of the excess.
    fn candidates(&self, excess: Excess, round: Rule) -> Vec<(Cost, TaskIx)> {
        let Excess { pool, partition, kind, amount, of_production } = excess;
        let (world, leaves) = (&*self.planner.world, Vec::from_iter(self.leaves(partition, pool)));
        let from = if of_production { Rank::LOWEST_PRODUCTION } else { Rank::LOWEST };
        let (each, mut found) = ((CANDIDATES / leaves.len().max(1)).max(4), Vec::new());
        for (leaf, below) in leaves.into_iter().filter(|&(_, below)| from < below) {
            let tasks = world.account(partition, leaf).running.ranks(from..below).flatten();
            let lots = tasks.filter_map(|&task| world.lot_of(task)).filter(|lot| lot.request().get(kind) > 0);
            let lawful = lots.take(16 * each).filter(|lot| self.may_take(lot, partition, round)).take(each);
            found.extend(lawful.map(|lot| {
                let work = lot.work(world.clock()) + world.collateral(std::iter::once(lot));
                (Cost::new(lot.top, work / lot.request().get(kind).min(amount) as f64), lot.task)
            }));
        }
        found.sort_unstable();
        found
    }

    fn may_take(&self, lot: &Lot, partition: PartitionIx, round: Rule) -> bool {
        let (world, claim) = (&*self.planner.world, self.planner.claim);
        let (stake, tree) = (claim.stake(partition), world.ledger.tree());
        let gone =
            |pool, kind| if tree.subtree(pool).contains(&lot.pool.index()) { lot.request().get(kind) } else { 0 };
        claim.rule_for(world, (stake, round), lot, gone).is_some()
            && self.toll.survives((world, claim, stake), lot.pool, gone)
    }
}
