//! The numbers that exporters write, for targets that have no percentages or weights.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use respool_common::{
    Amount, ClusterCapacity, ClusterName, Guarantee, Ledger, Limit, Name, Node, PerResource, PoolCapacity, PoolIx,
    Problem, Quota, Ratio, Tree, limits,
};

pub(crate) const CPU: Name = Name::fixed("cpu");
pub(crate) const MEMORY: Name = Name::fixed("memory");

/// Amounts in which, unlike in `Resources`, zero differs from absent.
pub(crate) type Amounts = BTreeMap<Name, Amount>;

/// A tree in one partition of one cluster.
pub(crate) struct Resolved<'a> {
    pub tree: &'a Tree,
    pub partition: &'a Name,
    cluster: &'a ClusterName,
    /// By pool. Empty if the partition has no nodes.
    rows: &'a [PoolCapacity],
    /// What `*` stands for: the partition's resources, and always CPU and memory.
    pub resources: BTreeSet<Name>,
}

impl<'a> Resolved<'a> {
    pub(crate) fn new(tree: &'a Tree, capacity: &'a ClusterCapacity, partition: &'a Name) -> Result<Self, Problem> {
        let found = capacity.partitions.iter().find(|candidate| candidate.name == *partition);
        let rows = found.map_or(&[][..], |partition| &partition.pools);
        if found.is_some() && !rows.iter().map(|row| &row.path).eq(tree.pools().iter().map(|pool| &pool.path)) {
            return Err(Problem::unavailable("the pools have changed since the capacity was worked out; try again"));
        }
        let present = rows.first().into_iter().flat_map(|root| root.limit.iter().map(|(name, _)| name.clone()));
        Ok(Self { tree, partition, cluster: &capacity.name, rows, resources: present.chain([CPU, MEMORY]).collect() })
    }

    pub(crate) fn quota(&self, pool: PoolIx) -> Quota<'a> {
        self.tree[pool].quota(self.cluster, self.partition)
    }

    pub(crate) fn primary_resource(&self) -> Option<Name> {
        self.tree.cluster(self.cluster).primary_resource
    }

    pub(crate) fn is_draining(&self, pool: PoolIx) -> bool {
        self.tree.lineage(pool).any(|pool| self.quota(pool).draining)
    }

    pub(crate) fn has_nodes(&self) -> bool {
        !self.rows.is_empty()
    }

    pub(crate) fn guarantee(&self, pool: PoolIx, resource: &str) -> Amount {
        self.rows.get(pool.index()).map_or(0, |row| row.guarantee.get(resource))
    }

    /// The resources that the partition has, or that the pool's guarantee or limit names.
    pub(crate) fn resources_of(&self, pool: PoolIx) -> BTreeSet<&Name> {
        let quota = self.quota(pool);
        let guaranteed = quota.guarantee.into_iter().flat_map(|setting| setting.named.keys());
        let limited = quota.limit.into_iter().flat_map(|setting| setting.named.keys());
        self.resources.iter().chain(guaranteed).chain(limited).collect()
    }

    /// The limits that the pool itself sets. An amount is not cut to the present capacity, so that it
    /// still lets an autoscaler add nodes.
    pub(crate) fn own_limits(&self, pool: PoolIx) -> Amounts {
        let Some(limit) = self.quota(pool).limit else { return Amounts::new() };
        let amount = |resource: &Name| match limit.get(resource)? {
            Limit::Absolute(amount) => Some(amount),
            Limit::Percent(percent) if percent >= Ratio::HUNDRED => None,
            Limit::Percent(_) => Some(self.rows.get(pool.index()).map_or(0, |row| row.limit.get(resource))),
        };
        let resources = self.resources.iter().chain(limit.named.keys());
        resources.filter_map(|resource| Some((resource.clone(), amount(resource)?))).collect()
    }
}

/// Cuts `own` limits to the `inherited` ones, and returns what the children inherit.
pub(crate) fn narrow(own: &mut Amounts, inherited: &Amounts) -> Amounts {
    let mut ceiling = inherited.clone();
    for (resource, amount) in own {
        *amount = *ceiling.entry(resource.clone()).and_modify(|most| *most = (*amount).min(*most)).or_insert(*amount);
    }
    ceiling
}

/// The default partition, then the others that the cluster has or that an override for it names.
pub(crate) fn partitions(tree: &Tree, capacity: &ClusterCapacity) -> Vec<Name> {
    let overrides = tree.pools().iter().flat_map(|pool| &pool.spec.overrides);
    let applying = overrides.filter(|entry| entry.cluster.as_ref().is_none_or(|name| *name == capacity.name));
    let named = applying.filter_map(|entry| entry.partition.as_ref());
    let mut others: BTreeSet<&Name> = named.chain(capacity.partitions.iter().map(|found| &found.name)).collect();
    others.remove(&Name::DEFAULT_PARTITION);
    [Name::DEFAULT_PARTITION].into_iter().chain(others.into_iter().cloned()).collect()
}

/// For an export without a cluster's state: the capacity of a cluster that is just large enough for
/// the guarantees. Refused if the tree has a percentage or a weight, which depends on the real size.
pub fn implied_capacity(tree: &Arc<Tree>, cluster: &ClusterName) -> Result<ClusterCapacity, Problem> {
    let mut ledger = Ledger::new(cluster.clone(), tree.clone());
    let partitions = partitions(tree, &no_capacity(cluster));
    limits::PARTITIONS.check(partitions.len())?;
    for partition in partitions {
        let mut amounts = Amounts::new();
        for pool in tree.pools() {
            let quota = pool.quota(cluster, &partition);
            if !is_absolute(quota) {
                let message =
                    "has a percentage or a weight, which depends on the cluster's size; give a state file too";
                return Err(Problem::invalid(format!("{} {message}", pool.path)));
            }
            for (resource, guarantee) in quota.guarantee.iter().flat_map(|setting| &setting.named) {
                if let (1, Guarantee::Absolute(amount)) = (pool.depth, guarantee) {
                    *amounts.entry(resource.clone()).or_default() += amount;
                }
            }
        }
        if let Some((resource, _)) = amounts.iter().find(|(_, total)| **total > limits::MOST_CONFIGURED) {
            return Err(Problem::invalid(format!("the guarantees of {resource} add up to more than any cluster has")));
        }
        let node = Node::new(partition.clone(), amounts.into_iter().collect());
        ledger.put_node(Node { partition, ..node });
    }
    Ok(respool_capacity::report(&ledger))
}

/// That of a cluster which has not reported.
pub(crate) fn no_capacity(cluster: &ClusterName) -> ClusterCapacity {
    ClusterCapacity { name: cluster.clone(), partitions: Vec::new(), warnings: Vec::new() }
}

fn is_absolute(quota: Quota<'_>) -> bool {
    fn values<T>(setting: Option<&PerResource<T>>) -> impl Iterator<Item = &T> {
        setting.into_iter().flat_map(|setting| setting.every.iter().chain(setting.named.values()))
    }
    values(quota.guarantee).all(|guarantee| match *guarantee {
        Guarantee::Absolute(_) => true,
        Guarantee::Percent(ratio) | Guarantee::Weight(ratio) => ratio == Ratio::ZERO,
    }) && values(quota.limit).all(|limit| match *limit {
        Limit::Absolute(_) => true,
        Limit::Percent(ratio) => ratio == Ratio::ZERO || ratio >= Ratio::HUNDRED,
    })
}
