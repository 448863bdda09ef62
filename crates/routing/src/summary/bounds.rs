//! Finds what holds work back in one partition.

use foldhash::HashMap;
use respool_capacity::Calculator;
use respool_common::{Ledger, PoolIx, PoolPath, ledger::PartitionIx, load::Bound};

/// Every job asks for these, so a limit of zero in either shuts a pool out. A limit of no GPUs does not.
const ESSENTIAL: [&str; 2] = ["cpu", "memory"];

pub fn of(ledger: &Ledger, calculator: &Calculator, ix: PartitionIx) -> HashMap<PoolPath, Bound> {
    let (tree, partition, shares) = (ledger.tree(), &ledger.partitions()[ix], calculator.partition(ix));
    let kinds = 0..ledger.kinds().len();
    let essential = ESSENTIAL.map(|name| ledger.find_kind(name).filter(|&kind| partition.largest().get(kind) > 0));
    // For each pool and kind, what its subtree uses, keeps idle, and waits for within its limits.
    let mut claims = vec![0.0; tree.pools().len() * kinds.len()];
    let row = |pool: PoolIx| pool.index() * kinds.len();
    let strays = ledger.totals().iter().filter(|total| total.partition == *partition.name());
    for total in strays.filter(|total| tree.leaf(&total.pool).is_none()) {
        ledger.kinds().for_each(|(kind, name)| claims[kind] += total.waiting.get(name) as f64);
    }

    let mut bounds = HashMap::default();
    for (pool, entry) in tree.iter().rev() {
        let account = partition.account(pool);
        if entry.is_leaf() {
            kinds.clone().for_each(|kind| claims[row(pool) + kind] = account.demand(kind) as f64);
        }
        let quota = entry.quota(ledger.name(), partition.name());
        let limit = |kind| shares.limit(pool, kind);
        let kept = |kind| if quota.lend { 0.0 } else { shares.guarantee(pool, kind) as f64 };
        let (above, claim) = claims.split_at_mut(row(pool));
        let stopped = quota.draining || entry.spec.max_jobs == Some(0);
        let narrower = |parent| kinds.clone().any(|kind| limit(kind) < shares.limit(parent, kind));
        if stopped || !quota.lend || entry.parent.is_none_or(narrower) {
            let reserved = kinds.clone().filter(|_| !quota.lend);
            let is_zero = |kind| limit(kind) == 0;
            let bound = Bound {
                limit: kinds.clone().map(|kind| limit(kind) as f64).collect(),
                excess: kinds.clone().map(|kind| claim[kind] - limit(kind) as f64).collect(),
                reserve: reserved.map(|kind| (kept(kind) - claim[kind]).max(0.0)).collect(),
                closed: stopped || kinds.clone().all(is_zero) || essential.into_iter().flatten().any(is_zero),
            };
            bounds.insert(entry.path.clone(), bound);
        }
        if let Some(parent) = entry.parent {
            let usage = |kind| account.usage.get(kind);
            // A limit of zero holds back only work that could never run, which says nothing of the rest.
            let own_limits = kinds.clone().filter(|&kind| (1..shares.limit(parent, kind)).contains(&limit(kind)));
            let fitting_parts = own_limits.filter_map(|kind| {
                let waiting = claim[kind] - usage(kind) as f64;
                (waiting > 0.0).then(|| (limit(kind) - usage(kind)).max(0) as f64 / waiting)
            });
            // Work that one resource holds back asks for no other.
            let admitted = if stopped { 0.0 } else { fitting_parts.fold(1.0, f64::min) };
            for kind in kinds.clone() {
                let used = usage(kind) as f64;
                let waiting = if limit(kind) == 0 { 0.0 } else { (claim[kind] - used) * admitted };
                above[row(parent) + kind] += (used + waiting).max(kept(kind));
            }
        }
    }
    bounds
}
