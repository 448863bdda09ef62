//! Guarantees and limits of one resource, from the root down.

use std::ops::Index;

use respool_common::{Amount, Name, PoolIx, Quota, Ratio, Tree, quantity};

use crate::division::{Claim, Division};

/// One resource in one partition of one cluster.
pub struct Scope<'a> {
    pub tree: &'a Tree,
    pub cluster: &'a str,
    pub partition: &'a Name,
    pub resource: &'a Name,
    /// The cluster's primary resource, if it is another, with its quotas if the partition has any of it.
    pub primary: Option<(&'a Name, Option<&'a Quotas>)>,
}

impl<'a> Scope<'a> {
    pub fn settings(&self, pool: PoolIx) -> Quota<'a> {
        self.tree[pool].quota(self.cluster, self.partition)
    }

    /// The primary resource, if the pool is guaranteed none of it and therefore nothing.
    pub fn lacking_primary(&self, pool: PoolIx) -> Option<&'a Name> {
        let (primary, quotas) = self.primary?;
        quotas.is_none_or(|quotas| quotas[pool].guarantee == 0).then_some(primary)
    }

    /// A pool in a sentence.
    pub fn name(&self, pool: PoolIx) -> &'a str {
        if pool == PoolIx::ROOT { "the partition" } else { &self.tree[pool].path }
    }

    /// An amount in a sentence.
    pub fn amount(&self, amount: Amount) -> String {
        quantity::Quantity::of(self.resource, amount).rounded()
    }

    /// Divides a parent's guarantee. The claims are in the order of its children.
    pub fn divide(&self, parent: PoolIx, of: &PoolQuota) -> Division {
        let claims = self.tree[parent].children.iter().map(|&child| {
            let settings = self.settings(child);
            let (guarantee, limit) = (settings.guarantee_of(self.resource), settings.limit_of(self.resource));
            Claim::new(guarantee, limit, of.limit, self.lacking_primary(child).is_some())
        });
        Division::new(of.guarantee, quantity::step(self.resource), claims.collect())
    }
}

/// With the two settings that entitlements need, so that those never go back to the tree's maps.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolQuota {
    pub guarantee: Amount,
    pub limit: Amount,
    pub share: Ratio,
    pub lend: bool,
}

#[derive(Clone, Debug)]
pub struct Quotas(Vec<PoolQuota>);

impl Quotas {
    pub fn new(scope: &Scope<'_>, capacity: Amount) -> Self {
        let mut quotas = vec![PoolQuota::default(); scope.tree.pools().len()];
        quotas[0] = PoolQuota { guarantee: capacity, limit: capacity, share: Ratio::ONE, lend: true };
        for (parent, pool) in scope.tree.iter().filter(|(_, pool)| !pool.children.is_empty()) {
            let division = scope.divide(parent, &quotas[parent.index()]);
            for (&child, claim) in pool.children.iter().zip(&division.claims) {
                let settings = scope.settings(child);
                quotas[child.index()] = PoolQuota {
                    guarantee: claim.guarantee(),
                    limit: claim.limit,
                    share: settings.share_of(scope.resource),
                    lend: settings.lend,
                };
            }
        }
        Self(quotas)
    }
}

impl Index<PoolIx> for Quotas {
    type Output = PoolQuota;

    fn index(&self, pool: PoolIx) -> &PoolQuota {
        &self.0[pool.index()]
    }
}
