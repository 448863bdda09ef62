//! Who may evict whom: a waiting task's standing, and the four rules.

use jiff::Timestamp;
use respool_common::{
    Amount, PoolIx, Rule,
    ledger::{Kind, PartitionIx, TaskIx, Vector},
};
use smallvec::SmallVec;

use crate::{
    cost::Rank,
    world::{Gate, GroupIx, Lot, World},
};

/// A waiting task, or a gang's waiting members, as things stand before any eviction.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub tasks: SmallVec<[TaskIx; 4]>,
    pub pool: PoolIx,
    pub rank: Rank,
    /// When its last member was submitted.
    pub since: Timestamp,
    pub stakes: SmallVec<[Stake; 1]>,
    gang: Option<GroupIx>,
    jobs: SmallVec<[GroupIx; 4]>,
}

/// The part of a claim in one partition.
#[derive(Clone, Debug)]
pub(crate) struct Stake {
    pub partition: PartitionIx,
    pub need: Vector,
    /// The pool's load with the need added.
    pub load: Load,
    /// A bit for each depth at which the pool on its path stays within its guarantee.
    within_guarantee: u64,
}

/// Usage over entitlement, exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    used: Amount,
    entitled: Amount,
}

impl Load {
    const NONE: Self = Self { used: 0, entitled: 1 };

    fn new(used: Amount, entitled: Amount) -> Self {
        if used == 0 { Self::NONE } else { Self { used, entitled } }
    }

    fn at_most(self, other: Self) -> bool {
        match self.used.checked_mul(other.entitled).zip(other.used.checked_mul(self.entitled)) {
            Some((ours, theirs)) => ours <= theirs,
            None => self.approximately() <= other.approximately(),
        }
    }

    pub fn approximately(self) -> f64 {
        self.used as f64 / self.entitled as f64
    }
}

impl Stake {
    /// Whether the pool stays within its entitlement.
    pub fn is_entitled(&self) -> bool {
        self.load.used <= self.load.entitled
    }

    /// No more than the load with which a pool must end, to give it a victim by fair share.
    pub fn least_victim_load(&self) -> f64 {
        if self.is_entitled() { 0.0 } else { self.load.approximately() * (1.0 - 1e-9) }
    }

    /// Whether the pool at this depth on its path stays within its guarantee.
    pub fn is_guaranteed_at(&self, depth: usize) -> bool {
        self.within_guarantee & (1 << depth) != 0
    }

    /// Whether some pool on its path stays within its guarantee.
    pub fn has_guarantee(&self) -> bool {
        self.within_guarantee != 0
    }
}

impl Claim {
    /// The claim of a queued task in a leaf pool, with the queued members of its gang.
    pub fn of(world: &World, task: TaskIx) -> Self {
        let gang = world.seat(task).gang();
        let members = gang.map_or(std::slice::from_ref(&task), |gang| &world.gangs[gang].members);
        let tasks = SmallVec::from_iter(members.iter().copied().filter(|&member| world.is_queued(member)));
        let mut claim = Self {
            pool: world.ledger.task(task).pool.expect("a queued task has a pool"),
            rank: members.iter().map(|&member| world.seat(member).rank).min().unwrap_or_default(),
            since: Timestamp::MIN,
            stakes: SmallVec::new(),
            jobs: tasks.iter().filter_map(|&member| world.seat(member).job()).collect(),
            gang,
            tasks,
        };
        claim.jobs.sort_unstable();
        claim.jobs.dedup();
        for entry in claim.tasks.iter().map(|&member| world.ledger.task(member)) {
            claim.since = claim.since.max(entry.task.submitted_at.unwrap_or(world.now));
            let (partition, need) = (entry.partition, Vector::clone(&entry.request));
            match claim.stakes.iter_mut().find(|stake| stake.partition == partition) {
                Some(stake) => stake.need.add(&need, 1),
                None => claim.stakes.push(Stake { partition, need, load: Load::NONE, within_guarantee: 0 }),
            }
        }
        claim.stakes.iter_mut().for_each(|stake| weigh(world, claim.pool, stake));
        claim
    }

    pub fn stake(&self, partition: PartitionIx) -> &Stake {
        self.stakes.iter().find(|stake| stake.partition == partition).expect("a claim has a stake wherever it waits")
    }

    /// Whether it comes before a waiting task whatever the pools' loads: as production work, or in its own pool.
    pub fn outranks(&self, pool: PoolIx, rank: Rank) -> bool {
        self.rank > rank && (pool == self.pool || self.rank.is_production() != rank.is_production())
    }

    /// How many jobs would start with it.
    pub fn new_jobs(&self, world: &World) -> Amount {
        self.jobs.iter().filter(|&&job| world.jobs[job].present == 0).count() as Amount
    }

    /// The first limit, or bound on production work, that it would break.
    pub fn shut_gate(&self, world: &World) -> Option<Gate> {
        let production = self.rank.is_production();
        self.stakes.iter().find_map(|stake| world.shut_gate(stake.partition, self.pool, &stake.need, production))
    }

    /// The first rule up to `round` by which it may evict a lot, once `gone` has left each pool, the lot included.
    pub fn rule_for(
        &self,
        world: &World,
        (stake, round): (&Stake, Rule),
        lot: &Lot,
        gone: impl Fn(PoolIx, Kind) -> Amount,
    ) -> Option<Rule> {
        let (partition, quotas, tree) = (stake.partition, world.quotas(stake.partition), world.ledger.tree());
        let allows = |rule| rule <= round && world.settings.preemption.rules.contains(&rule);
        let governed = |pool| world.governed(partition, pool, lot.request());
        if lot.pool == self.pool {
            let is_rival = |(kind, _)| world.governed(partition, self.pool, &stake.need).any(|(ours, _)| ours == kind);
            let may = allows(Rule::Priority) && lot.rank < self.rank && governed(self.pool).any(is_rival);
            return (may && !self.dies_with(world, lot)).then_some(Rule::Priority);
        }
        if lot.rank.is_production() {
            return None;
        }
        // Each pool's governed resources, as (kind, usage with the victim, usage without it).
        let levels = |pool| {
            let (usage, gone) = (&world.account(partition, pool).usage, &gone);
            governed(pool).map(move |(kind, amount)| {
                let left = usage.get(kind) - gone(pool, kind);
                (kind, left + amount, left)
            })
        };
        if allows(Rule::FairShare) && stake.load.entitled > 0 {
            let (mut is_above, mut ends_fuller) = (false, stake.is_entitled());
            for (kind, with, without) in levels(lot.pool) {
                let entitlement = quotas.entitlement(lot.pool, kind);
                is_above |= with > entitlement;
                ends_fuller = ends_fuller || stake.load.at_most(Load::new(without, entitlement));
            }
            if is_above && ends_fuller {
                return Some(Rule::FairShare);
            }
        }
        if round == Rule::FairShare {
            return None;
        }
        let mut side = 0;
        for pool in tree.lineage(lot.pool).take_while(|&pool| !tree.subtree(pool).contains(&self.pool.index())) {
            side = tree[pool].depth;
            if !levels(pool).any(|(kind, with, _)| with > quotas.guarantee(pool, kind)) {
                return None;
            }
        }
        if allows(Rule::Guarantee) && stake.is_entitled() && stake.is_guaranteed_at(side) {
            return Some(Rule::Guarantee);
        }
        (allows(Rule::Production) && self.rank.is_production()).then_some(Rule::Production)
    }

    /// A resource in which displacing its own pool's work would grow the pool past its entitlement, and by how much.
    /// Such a swap would only be undone by another pool. `lifted` is the part of `displaced` that is out of the view.
    pub fn overreach(
        &self,
        world: &World,
        stake: &Stake,
        displaced: &Vector,
        lifted: &Vector,
    ) -> Option<(Kind, Amount)> {
        if self.rank.is_production() || displaced.iter().next().is_none() {
            return None;
        }
        let (usage, quotas) = (&world.account(stake.partition, self.pool).usage, world.quotas(stake.partition));
        world.governed(stake.partition, self.pool, &stake.need).find_map(|(kind, need)| {
            let growth = need - displaced.get(kind);
            let excess = growth.min(usage.get(kind) + lifted.get(kind) + growth - quotas.entitlement(self.pool, kind));
            (excess > 0).then_some((kind, excess))
        })
    }

    /// Whether the lot is its own gang, or leads its own job.
    fn dies_with(&self, world: &World, lot: &Lot) -> bool {
        (self.gang.is_some() && world.seat(lot.task).gang() == self.gang)
            || (lot.leads && world.jobs_led_by(lot).any(|job| self.jobs.contains(&job)))
    }
}

fn weigh(world: &World, leaf: PoolIx, stake: &mut Stake) {
    let (partition, quotas, tree) = (stake.partition, world.quotas(stake.partition), world.ledger.tree());
    for pool in tree.lineage(leaf).filter(|&pool| pool != PoolIx::ROOT) {
        let (usage, mut is_within) = (&world.account(partition, pool).usage, true);
        for (kind, amount) in world.governed(partition, pool, &stake.need) {
            let used = usage.get(kind) + amount;
            is_within &= used <= quotas.guarantee(pool, kind);
            let load = Load::new(used, quotas.entitlement(pool, kind));
            if pool == leaf && stake.load.at_most(load) {
                stake.load = load;
            }
        }
        stake.within_guarantee |= u64::from(is_within) << tree[pool].depth;
    }
}
