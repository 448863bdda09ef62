//! How one pool's numbers came about, in words. It reads the calculation and never repeats it.

use respool_common::{
    Amount, Ledger, Limit, Override, PartitionExplanation, PoolExplanation, PoolIx, PoolPath, Problem, Ratio,
    ResourceExplanation, Setting,
    ledger::{Kind, PartitionIx, Vector},
};

use crate::{
    Calculator,
    allocation::Column,
    division::{Claim, Phase, Pot},
    partitions_with_nodes,
    quotas::{PoolQuota, Scope},
    warnings::ratio_sum,
};

impl Calculator {
    /// The ledger must not have changed since the last update.
    pub fn explain(&self, ledger: &Ledger, path: &PoolPath) -> Result<PoolExplanation, Problem> {
        let pool = ledger.tree().require(path)?;
        let mut installed = vec![Vector::ZERO; ledger.partitions().len()];
        ledger.nodes().for_each(|(_, node)| installed[node.partition].add(&node.capacity, 1));
        let partitions = partitions_with_nodes(ledger).into_iter().map(|partition| {
            let (allocation, sums) = (self.partition(partition), &ledger.partitions()[partition]);
            let mut resources = Vec::from_iter(ledger.kinds().filter_map(|(kind, name)| {
                let scope = allocation.scope(ledger, sums, name);
                let story = Story { ledger, partition, kind, scope, column: allocation.column(kind)?, pool };
                Some(ResourceExplanation {
                    name: name.clone(),
                    guarantee: story.guarantee(installed[partition].get(kind)),
                    limit: story.limit(),
                    entitlement: story.entitlement(),
                })
            }));
            resources.sort_by(|a, b| a.name.cmp(&b.name));
            PartitionExplanation { name: sums.name().clone(), numbers: self.pool(ledger, partition, pool), resources }
        });
        let mut warnings = self.warnings(ledger);
        warnings.retain(|warning| warning.pool.covers(path));
        Ok(PoolExplanation {
            cluster: ledger.name().clone(),
            pool: path.clone(),
            partitions: partitions.collect(),
            warnings,
        })
    }
}

/// One pool, and one resource of one partition.
struct Story<'a> {
    ledger: &'a Ledger,
    partition: PartitionIx,
    kind: Kind,
    scope: Scope<'a>,
    column: &'a Column,
    pool: PoolIx,
}

impl Story<'_> {
    /// `installed` is what the partition's nodes have in all.
    fn guarantee(&self, installed: Amount) -> Vec<String> {
        let mut lines = vec![self.capacity(installed)];
        for (parent, pool) in self.steps() {
            let division = self.scope.divide(parent, &self.column.quotas[parent]);
            let position = self.scope.tree[parent].children.binary_search(&pool).expect("a parent lists its children");
            let (claim, name) = (&division.claims[position], self.scope.name(pool));
            let source = self.source(pool, |entry| entry.guarantee.is_some());
            let mut line = match claim.phase {
                None => format!("{name} asks for no guarantee{source}, so all that it uses is borrowed."),
                Some(_) if self.column.quotas[parent].guarantee == 0 => {
                    format!("{name} asks for a guarantee{source}, but {} has none to give.", self.scope.name(parent))
                }
                Some(phase) => format!("{name} {}", self.phase(parent, claim, phase, division.pot(phase), source)),
            };
            match self.scope.lacking_primary(pool) {
                _ if claim.guarantee() == claim.part => {}
                Some(primary) => {
                    line += &format!(" It has no guarantee of {primary}, the primary resource, so it gets none.")
                }
                None => line += &format!(" Its limit cuts that to {}.", self.scope.amount(claim.limit)),
            }
            lines.push(line);
        }
        lines
    }

    fn capacity(&self, installed: Amount) -> String {
        let capacity = self.column.quotas[PoolIx::ROOT].guarantee;
        if installed <= capacity {
            return format!("The nodes have {} in all.", self.scope.amount(capacity));
        }
        let [installed, lost, capacity] =
            [installed, installed - capacity, capacity].map(|amount| self.scope.amount(amount));
        format!(
            "The nodes have {installed}. Unmanaged tasks and unschedulable nodes take {lost}, which leaves {capacity}."
        )
    }

    /// What a pool asked of its parent, and what came of it.
    fn phase(&self, parent: PoolIx, claim: &Claim, phase: Phase, pot: Pot, source: &str) -> String {
        let (above, available, part) =
            (self.scope.name(parent), self.scope.amount(pot.available), self.scope.amount(claim.part));
        let pot_in_words = |earlier: &str| match self.column.quotas[parent].guarantee - pot.available {
            0 => format!("the {available} that {above} has"),
            taken => {
                format!("the {available} that {above} has left after {} went to {earlier}", self.scope.amount(taken))
            }
        };
        let result = |whole: Amount| {
            let is_exact = claim.part.checked_mul(whole) == Some(pot.available * claim.asked);
            if is_exact || self.scope.amount(pot.available * claim.asked / whole) == part {
                part.clone()
            } else {
                format!("{part}, rounded")
            }
        };
        let (asked, total) = (ratio_sum(claim.asked), ratio_sum(pot.asked));
        match phase {
            Phase::Absolute if pot.asked <= pot.available => {
                format!("asks for {part}{source}. Fixed amounts are served first, and {above} has enough for them.")
            }
            Phase::Absolute => format!(
                "asks for {}{source}. With its siblings' that makes {}, and {above} has {available}, so it is scaled down to {}.",
                self.scope.amount(claim.asked),
                self.scope.amount(pot.asked),
                result(pot.asked),
            ),
            Phase::Percent if pot.asked <= Ratio::HUNDRED.billionths() => {
                format!(
                    "asks for {asked}%{source} of {}: {}.",
                    pot_in_words("fixed amounts"),
                    result(Ratio::HUNDRED.billionths())
                )
            }
            Phase::Percent => format!(
                "asks for {asked}%{source} of {}. With its siblings' that makes {total}%, so it is scaled down to {}.",
                pot_in_words("fixed amounts"),
                result(pot.asked),
            ),
            Phase::Weight if claim.asked == pot.asked => format!(
                "has the only weight among its siblings{source}, so it gets all of {}: {}.",
                pot_in_words("fixed amounts and percentages"),
                result(pot.asked),
            ),
            Phase::Weight => format!(
                "has weight {asked}{source}, of {total} in all. The weights split {}, which gives it {}.",
                pot_in_words("fixed amounts and percentages"),
                result(pot.asked),
            ),
        }
    }

    fn limit(&self) -> Vec<String> {
        let quotas = &self.column.quotas;
        let mut lines = Vec::from_iter(self.steps().into_iter().filter_map(|(parent, pool)| {
            let own = self.scope.settings(pool).limit_of(self.scope.resource)?;
            let (name, source) = (self.scope.name(pool), self.source(pool, |entry| entry.limit.is_some()));
            let (limit, most) = (self.scope.amount(quotas[pool].limit), self.scope.amount(quotas[parent].limit));
            let above = format!("the {most} that {} allows", self.scope.name(parent));
            Some(match own {
                Limit::Absolute(amount) if amount == quotas[pool].limit => {
                    format!("{name} is limited to {limit}{source}.")
                }
                Limit::Absolute(amount) => {
                    format!("{name} sets a limit of {}{source}, but cannot pass {above}.", self.scope.amount(amount))
                }
                Limit::Percent(_) => {
                    format!("{name} is limited to {}{source} of {above}: {limit}.", own.text(self.scope.resource))
                }
            })
        }));
        if self.scope.settings(self.pool).limit_of(self.scope.resource).is_none() {
            let (name, limit) = (&self.scope.tree[self.pool].path, self.scope.amount(quotas[self.pool].limit));
            lines.push(format!(
                "{name} sets no limit of its own, so it may use up to {limit} while others leave it idle."
            ));
        }
        lines
    }

    fn entitlement(&self) -> Vec<String> {
        let mut lines = vec![self.demand()];
        lines.extend(self.steps().into_iter().map(|(parent, pool)| self.fair_part(parent, pool)));
        let account = self.ledger.partitions()[self.partition].account(self.pool);
        let (usage, entitlement) = (account.usage.get(self.kind), self.column.entitlements[self.pool].entitlement);
        if self.pool != PoolIx::ROOT && usage > entitlement {
            let excess = self.scope.amount(usage - entitlement);
            lines.push(format!(
                "It uses {excess} more than that, so its tasks may be evicted for pools that are short."
            ));
        } else if self.pool != PoolIx::ROOT && usage < entitlement.min(account.demand(self.kind)) {
            let lack = self.scope.amount(entitlement.min(account.demand(self.kind)) - usage);
            lines.push(format!(
                "It uses {lack} less than that, so its waiting tasks go before those of pools that have theirs."
            ));
        }
        lines
    }

    fn demand(&self) -> String {
        let account = self.ledger.partitions()[self.partition].account(self.pool);
        let (standing, quota) = (self.column.entitlements[self.pool], self.column.quotas[self.pool]);
        let [usage, waiting, want] = [account.usage.get(self.kind), account.waiting.get(self.kind), standing.want]
            .map(|amount| self.scope.amount(amount));
        let load = format!("{} uses {usage} and waits for {waiting}.", self.scope.tree[self.pool].path);
        if standing.want == account.demand(self.kind) {
            load
        } else if standing.want > standing.asked {
            format!("{load} It does not lend, so it counts as wanting its guarantee of {want}.")
        } else if standing.asked > quota.limit {
            format!("{load} It counts as wanting only its limit of {want}.")
        } else {
            format!("{load} With their limits, and what they do not lend, the pools below it want {want}.")
        }
    }

    fn fair_part(&self, parent: PoolIx, pool: PoolIx) -> String {
        let (standing, PoolQuota { guarantee, share, .. }) = (self.column.entitlements[pool], self.column.quotas[pool]);
        let (name, above) = (self.scope.name(pool), self.scope.name(parent));
        let [want, entitlement, extra] = [standing.want, standing.entitlement, standing.entitlement - guarantee]
            .map(|amount| self.scope.amount(amount));
        let first = match guarantee {
            0 => format!("{name} wants {want}, and has no guarantee."),
            _ => format!("{name} wants {want}, and gets its guarantee of {} first.", self.scope.amount(guarantee)),
        };
        if standing.want == 0 {
            format!("{name} wants none, so it is entitled to none for now.")
        } else if standing.want <= guarantee {
            format!("{name} wants {want}, which its guarantee covers, so it is entitled to all of that.")
        } else if share == Ratio::ZERO {
            format!("{first} Its share is 0, so it is entitled to nothing more.")
        } else if standing.entitlement == standing.want {
            format!("{first} There is enough spare in {above} for the rest, so it is entitled to all {want}.")
        } else {
            let level = self.column.entitlements.level(self.scope.tree, &self.column.quotas, parent);
            if level.room == 0 {
                return format!("{first} Guarantees take all that {above} has, so it is entitled to {entitlement}.");
            }
            let (room, shares) = (self.scope.amount(level.room), ratio_sum(level.shares));
            if level.shares == share.billionths() {
                return format!(
                    "{first} With the {room} that the other pools in {above} leave, it is entitled to {entitlement}."
                );
            }
            format!(
                "{first} The pools in {above} that want more divide {room} by share, and its share of {share} out of \
                 {shares} brings {extra}, so it is entitled to {entitlement}."
            )
        }
    }

    /// Each parent and child on the way from the root to the pool.
    fn steps(&self) -> Vec<(PoolIx, PoolIx)> {
        let tree = self.scope.tree;
        let mut steps = Vec::from_iter(tree.lineage(self.pool).filter_map(|pool| Some((tree[pool].parent?, pool))));
        steps.reverse();
        steps
    }

    /// Says so if an override that `sets` a field applies here.
    fn source(&self, pool: PoolIx, sets: impl Fn(&Override) -> bool) -> &'static str {
        let mut applied = self.scope.tree[pool].overrides_in(self.scope.cluster, self.scope.partition);
        if applied.any(sets) { " (by an override)" } else { "" }
    }
}
