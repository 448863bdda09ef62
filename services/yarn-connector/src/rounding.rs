//! Keeps YARN's rounding from changing what a pool is guaranteed.
//!
//! YARN rounds percentages down, and gives what that leaves to the weighted siblings. One MiB of it is
//! enough to turn a queue that should have nothing into one that has cores.

use respool_common::{
    ClusterCapacity, ClusterName, Guarantee, Name, Override, PartitionCapacity, PerResource, PoolIx, PoolSpec, Problem,
    Tree, quantity::Unit,
};

/// The tree with amounts in place of the guarantees of siblings that YARN would round apart.
pub fn pinned(tree: &Tree, capacity: &ClusterCapacity) -> Result<Tree, Problem> {
    let mut config = tree.to_config();
    // One that has other pools belongs to a newer tree.
    for partition in capacity.partitions.iter().filter(|partition| partition.pools.len() == tree.pools().len()) {
        pin_below(tree, PoolIx::ROOT, &mut config.pools, &capacity.name, partition);
    }
    Tree::new(config)
}

fn pin_below(
    tree: &Tree,
    parent: PoolIx,
    specs: &mut [PoolSpec],
    cluster: &ClusterName,
    partition: &PartitionCapacity,
) {
    let children = &tree[parent].children;
    let is_at_risk = partition.pools[parent.index()].guarantee.iter().any(|(resource, _)| {
        let (mut percentages, mut weights, mut starved) = (0, 0, false);
        for &child in children {
            match tree[child].quota(cluster, &partition.name).guarantee_of(resource) {
                Some(Guarantee::Percent(_)) => percentages += 1,
                Some(Guarantee::Weight(_)) => {
                    weights += 1;
                    starved |= partition.pools[child.index()].guarantee.get(resource) == 0;
                }
                Some(Guarantee::Absolute(_)) | None => {}
            }
        }
        starved || (weights > 0 && percentages > 1)
    });
    for (&child, spec) in children.iter().zip(specs) {
        if is_at_risk {
            let whole = |resource: &Name, amount| match Unit::of(resource) {
                Unit::Bytes => Guarantee::Absolute(amount),
                Unit::Thousandths => Guarantee::Absolute(amount - amount % 1000),
            };
            let amounts = partition.pools[child.index()].guarantee.iter();
            let named = amounts.map(|(resource, amount)| (resource.clone(), whole(resource, amount))).collect();
            let here = Override {
                cluster: Some(cluster.clone()),
                partition: Some(partition.name.clone()),
                ..Override::default()
            };
            let index = spec.overrides.iter().position(|entry| entry.scope() == here.scope());
            let entry = index.map_or(here, |index| spec.overrides.remove(index));
            spec.overrides.push(Override { guarantee: Some(PerResource { every: None, named }), ..entry });
        }
        pin_below(tree, child, &mut spec.pools, cluster, partition);
    }
}
