//! The clusters' loads joined to the tree, by number, for one round of weighing.

use std::iter::successors;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use respool_common::{
    Name, PoolIx, Tree,
    load::{Bound, ClusterLoad},
};

use crate::{
    level::{Strain, strains},
    rules::Rules,
};

/// A position in [`Survey::gates`].
pub type GateIx = usize;
/// A resource's number across the fleet.
pub type Resource = usize;

/// A bound in one partition of one cluster, which the work of its pool's subtree must pass.
pub struct Gate<'a> {
    pub pool: PoolIx,
    cluster: usize,
    bound: &'a Bound,
    parent: Option<GateIx>,
}

pub struct Survey<'a> {
    pub tree: &'a Tree,
    /// Those that are not stale.
    pub clusters: Vec<&'a ClusterLoad>,
    pub gates: Vec<Gate<'a>>,
    pub resource_count: usize,
    /// By pool.
    pub rules: Vec<Rules<'a>>,
    /// By pool and cluster, the nearest gate above the pool's work. `None` where it may not go.
    pub entries: Vec<Vec<Option<GateIx>>>,
    /// By pool and resource, what arrives in its subtree in a second. `None` for what it does not ask for.
    pub rates: Vec<Vec<Option<f64>>>,
    /// By cluster and resource, the position in that cluster's amounts.
    positions: Vec<Vec<Option<usize>>>,
}

impl<'a> Survey<'a> {
    pub fn new(tree: &'a Tree, clusters: Vec<&'a ClusterLoad>) -> Self {
        let names: IndexSet<&Name, RandomState> = clusters.iter().flat_map(|load| &load.resources).collect();
        let mut survey = Self {
            tree,
            gates: Vec::new(),
            resource_count: names.len(),
            rules: tree.iter().map(|(pool, _)| Rules::of(tree, pool)).collect(),
            entries: vec![vec![None; clusters.len()]; tree.pools().len()],
            rates: vec![vec![None; names.len()]; tree.pools().len()],
            positions: clusters.iter().map(|load| names.iter().map(|name| load.position(name)).collect()).collect(),
            clusters: clusters.clone(),
        };
        for (cluster, load) in clusters.into_iter().enumerate() {
            let resources = Vec::from_iter(load.resources.iter().filter_map(|name| names.get_index_of(name)));
            let mut preferred = vec![0; tree.pools().len()];
            for (pool, work) in load.work.iter().filter_map(|(path, work)| Some((tree.leaf(path)?, work))) {
                preferred[pool.index()] = work.partition;
                for (&position, rate) in &work.rates {
                    *survey.rates[pool.index()][resources[position]].get_or_insert(0.0) += rate;
                }
            }
            survey.enter(cluster, &preferred);
        }
        for (pool, entry) in tree.iter().rev() {
            let Some(parent) = entry.parent else { continue };
            for resource in 0..names.len() {
                if let Some(rate) = survey.rates[pool.index()][resource] {
                    *survey.rates[parent.index()][resource].get_or_insert(0.0) += rate;
                }
            }
        }
        survey
    }

    /// Each pool enters a cluster by the partition that has most of its work, or else the first that is open to it.
    fn enter(&mut self, cluster: usize, preferred: &[usize]) {
        let (tree, load) = (self.tree, self.clusters[cluster]);
        // Handed down, so that a long blacklist is searched once, and not again for each pool below it.
        let mut barred = Vec::with_capacity(tree.pools().len());
        for entry in tree.pools() {
            barred.push(match entry.parent {
                Some(parent) => {
                    barred[parent.index()]
                        || entry.spec.routing.as_ref().is_some_and(|own| own.blacklist.contains(&load.name))
                }
                None => tree.routing().blacklist.contains(&load.name),
            });
        }
        for (position, partition) in load.partitions.iter().enumerate() {
            let mut bounds = vec![None; tree.pools().len()];
            for (path, bound) in &partition.bounds {
                if let Some(pool) = tree.find(path) {
                    bounds[pool.index()] = Some(bound);
                }
            }
            let mut nearest: Vec<Option<GateIx>> = Vec::with_capacity(bounds.len());
            for ((pool, entry), bound) in tree.iter().zip(bounds) {
                let parent = entry.parent.and_then(|parent| nearest[parent.index()]);
                let gate = match bound {
                    Some(bound) if bound.closed || (entry.parent.is_some() && parent.is_none()) => None,
                    Some(bound) => {
                        self.gates.push(Gate { pool, cluster, bound, parent });
                        Some(self.gates.len() - 1)
                    }
                    None => parent,
                };
                nearest.push(gate);
                let chosen = &mut self.entries[pool.index()][cluster];
                let is_better = gate.is_some() && (chosen.is_none() || preferred[pool.index()] == position);
                if is_better && !barred[pool.index()] {
                    *chosen = gate;
                }
            }
        }
    }

    /// The gate, then those above it.
    pub fn chain(&self, gate: GateIx) -> impl Iterator<Item = GateIx> + '_ {
        successors(Some(gate), |&gate| self.gates[gate].parent)
    }

    pub fn limit(&self, gate: GateIx, resource: Resource) -> f64 {
        let Gate { cluster, bound, .. } = self.gates[gate];
        self.positions[cluster][resource].map_or(0.0, |position| bound.limit[position])
    }

    /// The strain at each gate of the chain. The limit at `gate` must not be zero.
    pub fn strains(&self, gate: GateIx, resource: Resource) -> impl Iterator<Item = (GateIx, Strain)> + '_ {
        let position = self.positions[self.gates[gate].cluster][resource].expect("the cluster has the resource");
        self.chain(gate).zip(strains(self.chain(gate).map(|gate| self.gates[gate].bound), position))
    }
}
