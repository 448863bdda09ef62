//! What each pool uses in the view, and the bounds that admission puts on it.

use std::collections::BTreeSet;

use respool_common::{
    Amount, PoolIx,
    ledger::{Kind, NodeIx, PartitionIx, Renumbering, TaskIx, Vector},
};

use super::{Role, Seat, World, marks::Marks, roll::Roll};

/// One pool, with the pools below it, in one partition.
#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub usage: Vector,
    /// The part of the usage that may start, and has not been reported running yet.
    promised: Vector,
    /// In a leaf, the part of the usage that is production work.
    pub production: Vector,
    /// In a leaf, the running tasks that no decision names.
    pub running: Roll,
    pub(super) marks: Marks,
}

static IDLE: Account = Account {
    usage: Vector::ZERO,
    promised: Vector::ZERO,
    production: Vector::ZERO,
    running: Roll::EMPTY,
    marks: Marks::NONE,
};

/// By pool. Most pools of a large tree are idle in most partitions, and have none.
#[derive(Clone, Debug, Default)]
pub(super) struct Accounts(Vec<Option<Box<Account>>>);

impl Accounts {
    fn get(&self, pool: PoolIx) -> &Account {
        self.0.get(pool.index()).and_then(Option::as_deref).unwrap_or(&IDLE)
    }

    pub fn open(&mut self, pool: PoolIx) -> &mut Account {
        self.place(pool).get_or_insert_default()
    }

    pub fn renumber(&mut self, renumbering: &Renumbering) {
        for (old, account) in (0..).zip(std::mem::take(&mut self.0)).filter(|(_, account)| account.is_some()) {
            if let Some(new) = renumbering.pool(PoolIx(old)) {
                *self.place(new) = account;
            }
        }
    }

    fn place(&mut self, pool: PoolIx) -> &mut Option<Box<Account>> {
        if self.0.len() <= pool.index() {
            self.0.resize(pool.index() + 1, None);
        }
        &mut self.0[pool.index()]
    }

    /// Those that have one.
    pub fn pools(&self) -> impl Iterator<Item = PoolIx> + '_ {
        (0..).zip(&self.0).filter(|(_, account)| account.is_some()).map(|(pool, _)| PoolIx(pool))
    }
}

/// The unused guarantee that `lend: false` keeps in a subtree.
#[derive(Clone, Debug, Default)]
pub(super) struct Kept {
    /// Zero if the pool itself lends.
    guarantee: Vector,
    /// What its children keep.
    below: Vector,
    idle: Vector,
}

/// One bound on one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gate {
    pub pool: PoolIx,
    pub partition: PartitionIx,
    pub bound: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Bound {
    Jobs,
    Limit(Kind),
    /// Production work stays within the guarantee.
    Production(Kind),
}

impl World {
    pub fn account(&self, partition: PartitionIx, pool: PoolIx) -> &Account {
        self.zones[partition].accounts.get(pool)
    }

    /// The amounts of `need` in which a pool has a guarantee, or else all of them.
    pub fn governed<'a>(
        &'a self,
        partition: PartitionIx,
        pool: PoolIx,
        need: &'a Vector,
    ) -> impl Iterator<Item = (Kind, Amount)> + 'a {
        let guaranteed = move |kind| self.quotas(partition).guarantee(pool, kind) > 0;
        let all = !need.iter().any(|(kind, _)| guaranteed(kind));
        need.iter().filter(move |&(kind, _)| all || guaranteed(kind))
    }

    /// The first limit, or bound on production work, that `need` more in a leaf would break.
    pub fn shut_gate(&self, partition: PartitionIx, leaf: PoolIx, need: &Vector, production: bool) -> Option<Gate> {
        let limit = need.iter().find_map(|(kind, amount)| {
            let (pool, _) = self.over_limits(partition, leaf, kind, amount).find(|&(_, excess)| excess > 0)?;
            Some(Gate { pool, partition, bound: Bound::Limit(kind) })
        });
        limit.or_else(|| {
            let mut governed = production.then(|| self.governed(partition, leaf, need))?;
            governed.find_map(|(kind, amount)| {
                let gate = Gate { pool: leaf, partition, bound: Bound::Production(kind) };
                (self.excess(gate, leaf, amount) > 0).then_some(gate)
            })
        })
    }

    /// The first `max_jobs` that so many more jobs in a leaf would break.
    pub fn shut_job_gate(&self, partition: PartitionIx, leaf: PoolIx, jobs: Amount) -> Option<Gate> {
        let mut gates = self.ledger.tree().lineage(leaf).map(|pool| Gate { pool, partition, bound: Bound::Jobs });
        gates.find(|&gate| jobs > 0 && self.excess(gate, leaf, jobs) > 0)
    }

    /// By how much `amount` more in a leaf would break a bound. Not positive if it would pass.
    pub fn excess(&self, Gate { pool, partition, bound }: Gate, leaf: PoolIx, amount: Amount) -> Amount {
        match bound {
            Bound::Jobs => self.ledger.tree()[pool]
                .spec
                .max_jobs
                .map_or(0, |most| Amount::from(self.job_counts[pool.index()]) + amount - Amount::from(most)),
            Bound::Limit(kind) => {
                let mut levels = self.over_limits(partition, leaf, kind, amount);
                levels.find(|&(level, _)| level == pool).map_or(0, |(_, excess)| excess)
            }
            Bound::Production(kind) => {
                let production = self.account(partition, pool).production.get(kind);
                production + amount - self.quotas(partition).guarantee(pool, kind)
            }
        }
    }

    /// The unused guarantee that pools which do not lend keep in a subtree.
    pub fn kept_idle(&self, partition: PartitionIx, pool: PoolIx, kind: Kind) -> Amount {
        self.zones[partition].kept.get(&pool).map_or(0, |kept| kept.idle.get(kind))
    }

    pub fn has_kept_room(&self, partition: PartitionIx) -> bool {
        !self.zones[partition].kept.is_empty()
    }

    /// Whether `need` more in a leaf would use idle room that is not lent, once each leaf in `gone` has lost so much.
    /// An eviction can cause that, by taking a pool that does not lend below its guarantee.
    pub fn takes_kept_room(
        &self,
        partition: PartitionIx,
        leaf: PoolIx,
        need: &Vector,
        gone: &[(PoolIx, Vector)],
    ) -> bool {
        need.iter().any(|(kind, amount)| {
            let changes =
                Vec::from_iter(gone.iter().map(|(pool, sum)| (*pool, -sum.get(kind))).chain([(leaf, amount)]));
            self.ledger.tree().lineage(leaf).any(|pool| {
                let (usage, idle) = self.foresee(partition, pool, kind, &changes);
                idle > 0 && usage + idle > self.quotas(partition).limit(pool, kind)
            })
        })
    }

    /// A pool's usage, and what is kept idle in it, after these changes to leaves.
    fn foresee(
        &self,
        partition: PartitionIx,
        pool: PoolIx,
        kind: Kind,
        changes: &[(PoolIx, Amount)],
    ) -> (Amount, Amount) {
        let tree = self.ledger.tree();
        let within = changes.iter().filter(|(leaf, _)| tree.subtree(pool).contains(&leaf.index()));
        let usage =
            self.account(partition, pool).usage.get(kind) + within.clone().map(|(_, change)| change).sum::<Amount>();
        let Some(kept) = self.zones[partition].kept.get(&pool) else { return (usage, 0) };
        let children =
            within.filter_map(|&(leaf, _)| tree.lineage(leaf).find(|&child| tree[child].parent == Some(pool)));
        let growth = |child| self.foresee(partition, child, kind, changes).1 - self.kept_idle(partition, child, kind);
        let below = kept.below.get(kind) + BTreeSet::from_iter(children).into_iter().map(growth).sum::<Amount>();
        (usage, below.max(kept.guarantee.get(kind) - usage))
    }

    /// Whether `need` can start in a leaf within its limits, beside what really runs, victims included.
    pub fn may_start(&self, partition: PartitionIx, leaf: PoolIx, need: &Vector) -> bool {
        let (quotas, sums) = (self.quotas(partition), &self.ledger.partitions()[partition]);
        self.ledger.tree().lineage(leaf).all(|pool| {
            need.iter().all(|(kind, amount)| {
                let (account, limit) = (self.account(partition, pool), quotas.limit(pool, kind));
                limit >= quotas.limit(PoolIx::ROOT, kind)
                    || sums.account(pool).usage.get(kind) + account.promised.get(kind) + amount <= limit
            })
        })
    }

    /// From the leaf up, how far past its limit each pool would be with `amount` more in the leaf.
    fn over_limits(
        &self,
        partition: PartitionIx,
        leaf: PoolIx,
        kind: Kind,
        amount: Amount,
    ) -> impl Iterator<Item = (PoolIx, Amount)> + '_ {
        let (zone, quotas) = (&self.zones[partition], self.quotas(partition));
        let whole = quotas.limit(PoolIx::ROOT, kind);
        // How much of the idle room below the new amount takes up.
        let mut taken = 0;
        self.ledger.tree().lineage(leaf).map(move |pool| {
            let usage = || self.account(partition, pool).usage.get(kind) + amount;
            let idle = zone.kept.get(&pool).map_or(0, |kept| {
                let idle = (kept.below.get(kind) - taken).max(kept.guarantee.get(kind) - usage());
                taken = kept.idle.get(kind) - idle;
                idle
            });
            // A limit of the whole partition says only what the nodes say better.
            let limit = quotas.limit(pool, kind);
            (pool, if idle > 0 || limit < whole { usage() + idle - limit } else { 0 })
        })
    }

    /// Adds a task on a node to every sum (`sign` 1), or takes it out (-1).
    pub(super) fn post(&mut self, task: TaskIx, node: NodeIx, sign: Amount) {
        self.disturb(task, node);
        let (entry, seat) = (self.ledger.task(task), *self.seat(task));
        let site = &mut self.sites[node.0 as usize];
        site.free.add(&entry.request, -sign);
        let (Some(leaf), Some(job), Seat { role, rank, .. }) = (entry.pool, seat.job(), seat) else { return };
        let (partition, tree) = (site.partition, self.ledger.tree());
        let zone = &mut self.zones[partition];
        zone.survey.note(leaf);
        for pool in tree.lineage(leaf) {
            let account = zone.accounts.open(pool);
            account.usage.add(&entry.request, sign);
            if role == Role::Ready {
                account.promised.add(&entry.request, sign);
            }
            if pool == leaf && rank.is_production() {
                account.production.add(&entry.request, sign);
            }
            if pool == leaf && role == Role::Free {
                if sign > 0 {
                    account.running.insert(rank, task, &entry.request)
                } else {
                    account.running.remove(rank, task)
                };
            }
        }
        let present = &mut self.jobs[job].present;
        *present = present.wrapping_add_signed(sign as i32);
        if *present == u32::from(sign > 0) {
            for pool in tree.lineage(leaf) {
                let count = &mut self.job_counts[pool.index()];
                *count = count.wrapping_add_signed(sign as i32);
            }
        }
        self.update_kept(partition, leaf);
    }

    pub(super) fn recount_kept(&mut self, partition: PartitionIx, keepers: &[PoolIx]) {
        let (kept, quotas) = (&mut self.zones[partition].kept, self.calculator.partition(partition));
        kept.clear();
        for &keeper in keepers {
            self.ledger.tree().lineage(keeper).for_each(|pool| _ = kept.entry(pool).or_default());
            let guarantee = self.ledger.kinds().map(|(kind, _)| (kind, quotas.guarantee(keeper, kind)));
            kept.entry(keeper).or_default().guarantee = guarantee.collect();
        }
        keepers.iter().for_each(|&keeper| self.update_kept(partition, keeper));
    }

    /// Works out again what is kept idle in a pool and its ancestors.
    fn update_kept(&mut self, partition: PartitionIx, from: PoolIx) {
        let zone = &mut self.zones[partition];
        if zone.kept.is_empty() {
            return;
        }
        let mut change = Vector::ZERO;
        for pool in self.ledger.tree().lineage(from) {
            let Some(kept) = zone.kept.get_mut(&pool) else { continue };
            let usage = &zone.accounts.get(pool).usage;
            kept.below.add(&change, 1);
            let idle = |kind| kept.below.get(kind).max(kept.guarantee.get(kind) - usage.get(kind));
            change = self.ledger.kinds().map(|(kind, _)| (kind, idle(kind) - kept.idle.get(kind))).collect();
            kept.idle.add(&change, 1);
        }
    }
}
