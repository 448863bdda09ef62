//! What a partition cannot honour as written.
//!
//! A cause is reported once, at the highest pool that shows it, and not again as each of its
//! effects. What the configuration plainly intends, such as a limit of zero, is no warning.

use std::{
    collections::{BTreeMap, BTreeSet},
    ptr,
};

use respool_common::{
    Amount, Guarantee, Ledger, Limit, Name, PerResource, PoolIx, Ratio, Warning, WarningCode,
    ledger::{Kind, PartitionIx},
    quantity::{self, Quantity},
};

use crate::{
    Allocation, Calculator,
    division::{Claim, Division, Phase, asked},
    partitions_with_nodes,
    quotas::{Quotas, Scope},
};

impl Calculator {
    /// By partition, pool, code and resource.
    pub fn warnings(&self, ledger: &Ledger) -> Vec<Warning> {
        let partitions = partitions_with_nodes(ledger);
        let mut warnings = Vec::new();
        for &ix in &partitions {
            let (allocation, partition) = (self.partition(ix), &ledger.partitions()[ix]);
            for (kind, resource) in ledger.kinds() {
                let Some(column) = allocation.column(kind) else { continue };
                let scope = allocation.scope(ledger, partition, resource);
                let mut review = Review { ledger, allocation, scope, quotas: &column.quotas, warnings: &mut warnings };
                ledger
                    .tree()
                    .iter()
                    .filter(|(_, pool)| !pool.children.is_empty())
                    .for_each(|(ix, _)| review.family(ix));
            }
        }
        missing_resources(ledger, &partitions, &mut warnings);
        for (kind, _) in ledger.kinds() {
            repeated_absolutes(ledger, &partitions, kind, &mut warnings);
        }
        warnings.sort_by(|a, b| a.subject().cmp(&b.subject()));
        warnings.dedup_by(|a, b| a.subject() == b.subject());
        warnings
    }
}

/// Looks over one resource in one partition.
struct Review<'a> {
    ledger: &'a Ledger,
    allocation: &'a Allocation,
    scope: Scope<'a>,
    quotas: &'a Quotas,
    warnings: &'a mut Vec<Warning>,
}

impl Review<'_> {
    fn family(&mut self, parent: PoolIx) {
        let (tree, quota) = (self.scope.tree, self.quotas[parent]);
        let division = self.scope.divide(parent, &quota);
        let family = || tree[parent].children.iter().copied().zip(&division.claims);
        if quota.guarantee > 0 {
            self.parent(parent, &division);
        }
        let owed = family().find(|(_, claim)| claim.guarantee() > 0).map(|(sibling, _)| sibling);
        for (child, claim) in family() {
            if claim.limit_lowered && quota.limit > 0 {
                let (above, most) = (self.scope.name(parent), self.scope.amount(quota.limit));
                let message = format!("its limit is above that of {above}, so it can use only {most}");
                self.warn(WarningCode::LimitAboveParent, child, message);
            }
            match (claim.phase, owed) {
                (Some(phase), _) => self.shortfall(child, parent, claim, division.pot(phase).available),
                (None, Some(sibling)) if claim.limit > 0 && self.has_any_guarantee(child) => {
                    let (sibling, resource) = (&tree[sibling].path, self.scope.resource);
                    let message = format!(
                        "it is guaranteed other resources but no {resource}, so its tasks can hold {resource} that \
                         {sibling} is owed; give it a guarantee or a limit of {resource}"
                    );
                    self.warn(WarningCode::UnlikeGuarantees, child, message);
                }
                (None, _) => {}
            }
        }
    }

    fn parent(&mut self, parent: PoolIx, division: &Division) {
        let (absolute, percent) = (division.pot(Phase::Absolute), division.pot(Phase::Percent));
        if absolute.asked > absolute.available {
            let (asked, available) = (self.scope.amount(absolute.asked), self.scope.amount(absolute.available));
            let message = format!("its children ask for {asked} and it has {available}, so each is scaled down");
            self.warn(WarningCode::ScaledDown, parent, message);
        }
        if percent.asked > Ratio::HUNDRED.billionths() {
            let message =
                format!("its children's percentages add up to {}%, so each is scaled down", ratio_sum(percent.asked));
            self.warn(WarningCode::Overcommitted, parent, message);
        }
        // A dynamic pool keeps room for children to come, and 3 × 33.3% is meant as the whole.
        let is_notable = division.unassigned >= quantity::step(self.scope.resource).max(absolute.available / 200);
        let is_divided = division.claims.iter().any(|claim| claim.phase.is_some());
        if is_notable && is_divided && !self.scope.tree[parent].spec.dynamic {
            let (left, whole) = (self.scope.amount(division.unassigned), self.scope.amount(absolute.available));
            let message = format!("{left} of its {whole} is guaranteed to no child; it can still be borrowed");
            self.warn(WarningCode::Unassigned, parent, message);
        }
    }

    /// A pool asked for a guarantee, and its phase had `available` to give.
    fn shortfall(&mut self, pool: PoolIx, parent: PoolIx, claim: &Claim, available: Amount) {
        let resource = self.scope.resource;
        let is_named = self.scope.settings(pool).guarantee.is_some_and(|asked| asked.named.contains_key(resource));
        let above = &self.scope.tree[parent].path;
        let cause = if claim.limit == 0 && !is_named {
            return;
        } else if self.quotas[parent].guarantee == 0 {
            let settings = self.scope.settings(parent);
            let is_meant = settings.guarantee.is_some() && !is_named;
            if is_meant || asked(settings.guarantee_of(resource)).is_some() {
                return;
            }
            format!("its parent {above} is guaranteed none; give {above} a guarantee")
        } else if let Some(primary) = self.scope.lacking_primary(pool) {
            if asked(self.scope.settings(pool).guarantee_of(primary)).is_some() && self.has(primary) {
                return;
            }
            format!("it is guaranteed no {primary}, the cluster's primary resource")
        } else if claim.part > claim.limit {
            // Rounding up alone can pass a limit that equals the guarantee, by less than a step.
            if claim.phase == Some(Phase::Absolute) || claim.part - claim.limit >= quantity::step(resource) {
                let (part, limit) = (self.scope.amount(claim.part), self.scope.amount(claim.limit));
                self.warn(WarningCode::GuaranteeAboveLimit, pool, format!("its {part} is cut to its limit of {limit}"));
            }
            return;
        } else if claim.part > 0 {
            return;
        } else if available == 0 {
            format!("its siblings' amounts and percentages take all that {} has", self.scope.name(parent))
        } else {
            "its part rounds down to zero".to_owned()
        };
        self.warn(WarningCode::ZeroGuarantee, pool, format!("it asks for a guarantee and gets none: {cause}"));
    }

    fn has(&self, resource: &str) -> bool {
        self.ledger.find_kind(resource).is_some_and(|kind| self.allocation.column(kind).is_some())
    }

    fn has_any_guarantee(&self, pool: PoolIx) -> bool {
        self.ledger.kinds().any(|(kind, _)| self.allocation.guarantee(pool, kind) > 0)
    }

    fn warn(&mut self, code: WarningCode, pool: PoolIx, message: String) {
        let Scope { tree, partition, resource, .. } = self.scope;
        let (pool, partition, resource) = (tree[pool].path.clone(), partition.clone(), resource.clone());
        self.warnings.push(Warning { code, pool, partition, resource, message });
    }
}

/// A sum of ratios, which may be more than one ratio can hold.
pub(crate) fn ratio_sum(billionths: Amount) -> f64 {
    billionths as f64 / Ratio::ONE.billionths() as f64
}

/// Guarantees that name a resource which the whole cluster lacks: lost nodes, or a misspelling.
fn missing_resources(ledger: &Ledger, partitions: &[PartitionIx], warnings: &mut Vec<Warning>) {
    let tree = ledger.tree();
    let exists = |kind| partitions.iter().any(|&ix| ledger.partitions()[ix].capacity(kind) > 0);
    let present = BTreeSet::from_iter(ledger.kinds().filter_map(|(kind, name)| exists(kind).then_some(name)));
    let mut reported = BTreeSet::new();
    for partition in partitions.iter().map(|&ix| ledger.partitions()[ix].name()) {
        for (ix, pool) in tree.iter() {
            let named = pool.quota(ledger.name(), partition).guarantee.into_iter().flat_map(|asked| &asked.named);
            for (resource, &guarantee) in named {
                if asked(Some(guarantee)).is_some()
                    && !present.contains(resource)
                    && !tree.lineage(ix).any(|above| reported.contains(&(above, resource)))
                {
                    reported.insert((ix, resource));
                    warnings.push(Warning {
                        code: WarningCode::ZeroGuarantee,
                        pool: pool.path.clone(),
                        partition: partition.clone(),
                        resource: resource.clone(),
                        message: format!("it asks for a guarantee and gets none: the cluster has no {resource}"),
                    });
                }
            }
        }
    }
}

/// Amounts that a pool gets once in each of several partitions, and so several times over.
fn repeated_absolutes(ledger: &Ledger, partitions: &[PartitionIx], kind: Kind, warnings: &mut Vec<Warning>) {
    let partitions = partitions.iter().map(|&ix| &ledger.partitions()[ix]);
    let names = Vec::from_iter(partitions.filter(|found| found.capacity(kind) > 0).map(|found| found.name()));
    if names.len() < 2 {
        return;
    }
    let resource = ledger.kind_name(kind);
    for pool in ledger.tree().pools() {
        let settings = || names.iter().map(|&name| (name, pool.quota(ledger.name(), name)));
        let guarantee = repeated(settings().filter_map(|(name, quota)| match quota.guarantee_of(resource)? {
            Guarantee::Absolute(amount @ 1..) => Some((name, quota.guarantee?, amount)),
            Guarantee::Absolute(_) | Guarantee::Percent(_) | Guarantee::Weight(_) => None,
        }));
        let limit = repeated(settings().filter_map(|(name, quota)| match quota.limit_of(resource)? {
            Limit::Absolute(amount @ 1..) => Some((name, quota.limit?, amount)),
            Limit::Absolute(_) | Limit::Percent(_) => None,
        }));
        let found = guarantee.map(|found| ("guarantee", found)).or(limit.map(|found| ("limit", found)));
        if let Some((field, (partition, amount, count))) = found {
            let amount = Quantity::of(resource, amount).rounded();
            warnings.push(Warning {
                code: WarningCode::RepeatedAbsolute,
                pool: pool.path.clone(),
                partition: partition.clone(),
                resource: resource.clone(),
                message: format!(
                    "its {field} of {amount} applies in each of {count} partitions; \
                     if it is meant for one, move it to an override"
                ),
            });
        }
    }
}

/// The first partition, the amount and the count, where one and the same setting serves several partitions.
fn repeated<'a, T: 'a>(
    uses: impl Iterator<Item = (&'a Name, &'a PerResource<T>, Amount)>,
) -> Option<(&'a Name, Amount, usize)> {
    let uses = Vec::from_iter(uses);
    let mut counts = BTreeMap::<_, usize>::new();
    uses.iter().for_each(|&(_, setting, _)| *counts.entry(ptr::from_ref(setting)).or_default() += 1);
    uses.iter().find_map(|&(partition, setting, amount)| {
        let count = counts[&ptr::from_ref(setting)];
        (count > 1).then_some((partition, amount, count))
    })
}
