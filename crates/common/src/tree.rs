//! A configuration that has been checked, laid out for the engines.

use std::{collections::BTreeSet, mem, ops::Index, ops::Range};

use foldhash::{HashMap, HashSet};

use crate::{
    ClusterName, ClusterSettings, Config, Mistake, Name, Override, PoolPath, PoolSpec, Problem, Quota, RoutingSettings,
    limits,
};

/// A pool's position in one [`Tree`]. It means nothing in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolIx(pub u32);

impl PoolIx {
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Pools in preorder, the root first and siblings by name, so that the order in a file never matters.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pools: Vec<Pool>,
    by_path: HashMap<PoolPath, PoolIx>,
    clusters: Vec<ClusterSettings>,
    routing: RoutingSettings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub path: PoolPath,
    pub parent: Option<PoolIx>,
    pub children: Vec<PoolIx>,
    /// 0 for the root.
    pub depth: usize,
    /// Its own settings. `pools` is empty; the root has the defaults.
    pub spec: PoolSpec,
    /// One past its last descendant.
    end: u32,
    /// The positions in `spec.overrides` in order of scope. The list itself stays as it was written.
    by_scope: Box<[usize]>,
}

impl Pool {
    /// Tasks run in leaves only.
    pub fn is_leaf(&self) -> bool {
        self.parent.is_some() && self.children.is_empty() && !self.spec.dynamic
    }

    /// Its settings in one partition of one cluster.
    #[inline]
    pub fn quota(&self, cluster: &str, partition: &str) -> Quota<'_> {
        self.spec.overridden(self.overrides_in(cluster, partition))
    }

    /// The overrides that apply there, weakest first: the partition's, the cluster's, then the one for both.
    pub fn overrides_in(&self, cluster: &str, partition: &str) -> impl Iterator<Item = &Override> {
        let overrides = &self.spec.overrides;
        let find = move |scope| {
            let found = self.by_scope.binary_search_by(|&index| overrides[index].scope().cmp(&scope)).ok()?;
            Some(&overrides[self.by_scope[found]])
        };
        let scopes = [(None, Some(partition)), (Some(cluster), None), (Some(cluster), Some(partition))];
        scopes.into_iter().take_while(|_| !overrides.is_empty()).filter_map(find)
    }
}

impl Tree {
    /// Checks the configuration as a whole, and reports every mistake in it.
    pub fn new(config: Config) -> Result<Self, Problem> {
        Checker::check(&config)?;
        let Config { mut clusters, routing, pools } = config;
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        let mut tree = Self { pools: Vec::new(), by_path: HashMap::default(), clusters, routing };
        let root = PoolSpec { pools, ..PoolSpec::named("root".parse()?) };
        tree.graft(root, PoolPath::ROOT, None);
        Ok(tree)
    }

    /// What [`Self::new`] would say of a configuration, without building its tree.
    pub fn check(config: &Config) -> Result<(), Problem> {
        Checker::check(config)
    }

    fn graft(&mut self, mut spec: PoolSpec, path: PoolPath, parent: Option<PoolIx>) -> PoolIx {
        let ix = PoolIx(self.pools.len() as u32);
        let mut children = mem::take(&mut spec.pools);
        children.sort_by(|a, b| a.name.cmp(&b.name));
        let depth = parent.map_or(0, |parent| self[parent].depth + 1);
        self.by_path.insert(path.clone(), ix);
        let mut by_scope = Box::from_iter(0..spec.overrides.len());
        by_scope.sort_unstable_by_key(|&index| spec.overrides[index].scope());
        self.pools.push(Pool { path: path.clone(), parent, children: Vec::new(), depth, spec, end: 0, by_scope });
        for child in children {
            let child_path = path.join(&child.name);
            let child = self.graft(child, child_path, Some(ix));
            self.pools[ix.index()].children.push(child);
        }
        self.pools[ix.index()].end = self.pools.len() as u32;
        ix
    }

    /// The configuration that gives this tree.
    pub fn to_config(&self) -> Config {
        Config {
            clusters: self.clusters.clone(),
            routing: self.routing.clone(),
            pools: self.nested(PoolIx::ROOT).pools,
        }
    }

    /// A pool's settings with its descendants inside.
    pub fn nested(&self, ix: PoolIx) -> PoolSpec {
        let pool = &self[ix];
        PoolSpec { pools: pool.children.iter().map(|&child| self.nested(child)).collect(), ..pool.spec.clone() }
    }

    /// Indexed by [`PoolIx::index`]. A parent comes before its children.
    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (PoolIx, &Pool)> + ExactSizeIterator {
        self.pools.iter().enumerate().map(|(index, pool)| (PoolIx(index as u32), pool))
    }

    pub fn find(&self, path: &PoolPath) -> Option<PoolIx> {
        self.by_path.get(path).copied()
    }

    /// Like [`Self::find`], for a path that a user asked about.
    pub fn require(&self, path: &PoolPath) -> Result<PoolIx, Problem> {
        self.find(path).ok_or_else(|| Problem::not_found(format!("there is no pool {path}")))
    }

    /// The pool at `path`, if tasks may run in it.
    pub fn leaf(&self, path: &PoolPath) -> Option<PoolIx> {
        self.find(path).filter(|&ix| self[ix].is_leaf())
    }

    /// The pool, then its ancestors up to the root.
    pub fn lineage(&self, ix: PoolIx) -> impl Iterator<Item = PoolIx> + '_ {
        std::iter::successors(Some(ix), |&ix| self[ix].parent)
    }

    /// The positions of a pool and its descendants.
    #[inline]
    pub fn subtree(&self, ix: PoolIx) -> Range<usize> {
        ix.index()..self[ix].end as usize
    }

    /// The clusters that the configuration lists, by name.
    pub fn clusters(&self) -> &[ClusterSettings] {
        &self.clusters
    }

    /// The cluster's settings, or the defaults if it is not listed.
    pub fn cluster(&self, name: &ClusterName) -> ClusterSettings {
        match self.clusters.binary_search_by(|cluster| cluster.name.cmp(name)) {
            Ok(index) => self.clusters[index].clone(),
            Err(_) => ClusterSettings::named(name.clone()),
        }
    }

    pub fn routing(&self) -> &RoutingSettings {
        &self.routing
    }
}

/// The root alone.
impl Default for Tree {
    fn default() -> Self {
        Self::new(Config::default()).expect("an empty configuration is valid")
    }
}

impl Index<PoolIx> for Tree {
    type Output = Pool;

    #[inline]
    fn index(&self, ix: PoolIx) -> &Pool {
        &self.pools[ix.index()]
    }
}

/// Finds what no single field shows: twins, and limits exceeded.
#[derive(Default)]
struct Checker<'a> {
    mistakes: Vec<Mistake>,
    /// The position of each ancestor among its siblings.
    trail: Vec<usize>,
    ids: HashMap<&'a str, PoolPath>,
    kinds: BTreeSet<&'a Name>,
    pools: usize,
}

impl<'a> Checker<'a> {
    fn check(config: &'a Config) -> Result<(), Problem> {
        let mut checker = Self::default();
        limits::CLUSTERS.check(config.clusters.len())?;
        let mut names = HashSet::default();
        for (index, cluster) in config.clusters.iter().enumerate() {
            if !names.insert(&cluster.name) {
                let message = format!("cluster {} is listed twice; merge the two entries", cluster.name);
                checker.mistakes.push(Mistake::new(format!("clusters[{index}].name"), message));
            }
            if cluster.stale_after.0.is_zero() {
                let message = "the cluster would always be stale; give a time such as 60s";
                checker.mistakes.push(Mistake::new(format!("clusters[{index}].stale_after"), message));
            }
        }
        checker.mistakes.extend(config.routing.mistakes(true));
        checker.check_children(&PoolPath::ROOT, &config.pools)?;
        Problem::unless_empty(checker.mistakes)
    }

    fn check_children(&mut self, parent: &PoolPath, children: &'a [PoolSpec]) -> Result<(), Problem> {
        self.pools += children.len();
        limits::POOLS.check(self.pools)?;
        let mut names = HashSet::default();
        for (index, pool) in children.iter().enumerate() {
            self.trail.push(index);
            limits::LEVELS.check(self.trail.len())?;
            let path = parent.join(&pool.name);
            if !names.insert(&pool.name) {
                self.wrong("name", format!("there are two pools at {path}; rename or merge them"));
            }
            self.check_pool(&path, pool)?;
            self.check_children(&path, &pool.pools)?;
            self.trail.pop();
        }
        Ok(())
    }

    fn check_pool(&mut self, path: &PoolPath, pool: &'a PoolSpec) -> Result<(), Problem> {
        if path.len() > limits::NAME_BYTES.most {
            self.wrong("name", format!("the pool's path is {}", limits::NAME_BYTES.exceeded()));
        }
        if let Some(other) = pool.id.as_ref().and_then(|id| self.ids.insert(id, path.clone())) {
            self.wrong("id", format!("{path} has the same id as {other}; remove it from the copy"));
        }
        for mistake in pool.routing.iter().flat_map(|routing| routing.mistakes(false)) {
            self.wrong(&mistake.place, mistake.message);
        }
        let mut scopes = HashSet::default();
        for (index, entry) in pool.overrides.iter().enumerate() {
            if entry.scope() == (None, None) {
                self.wrong(
                    &format!("overrides[{index}]"),
                    format!("an override of {path} needs a cluster or a partition"),
                );
            } else if !scopes.insert(entry.scope()) {
                let message = format!("{path} has two overrides for the same cluster and partition; merge them");
                self.wrong(&format!("overrides[{index}]"), message);
            }
        }
        let overrides = pool.overrides.iter().map(|entry| (&entry.guarantee, &entry.limit, &entry.share));
        for (guarantee, limit, share) in overrides.chain([(&pool.guarantee, &pool.limit, &pool.share)]) {
            self.kinds.extend(guarantee.iter().flat_map(|setting| setting.named.keys()));
            self.kinds.extend(limit.iter().flat_map(|setting| setting.named.keys()));
            self.kinds.extend(share.iter().flat_map(|setting| setting.named.keys()));
        }
        limits::RESOURCE_KINDS.check(self.kinds.len())
    }

    fn wrong(&mut self, field: &str, message: String) {
        let pools: String = self.trail.iter().map(|index| format!("pools[{index}].")).collect();
        self.mistakes.push(Mistake::new(pools + field, message));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Guarantee, ProblemKind, Ratio};

    fn tree(config: Value) -> Result<Tree, Problem> {
        Tree::new(serde_json::from_value(config).unwrap())
    }

    #[test]
    fn the_order_in_the_file_never_matters() {
        let one = tree(json!({"pools": [{"name": "b"}, {"name": "a", "pools": [{"name": "x"}]}]})).unwrap();
        let other = tree(json!({"pools": [{"name": "a", "pools": [{"name": "x"}]}, {"name": "b"}]})).unwrap();
        assert_eq!(one, other);
        let paths: Vec<_> = one.pools().iter().map(|pool| pool.path.as_str()).collect();
        assert_eq!(paths, ["/", "/a", "/a/x", "/b"]);
        assert_eq!(one.subtree(PoolIx(1)), 1..3);
    }

    #[test]
    fn every_twin_is_reported_with_its_place() {
        let twins = json!([{"name": "x", "id": "1"}, {"name": "x"}]);
        let problem = tree(json!({"pools": [{"name": "a", "pools": twins}, {"name": "b", "id": "1"}]})).unwrap_err();
        let places: Vec<_> = problem.errors.iter().map(|mistake| mistake.place.as_str()).collect();
        assert_eq!(places, ["pools[0].pools[1].name", "pools[1].id"]);
    }

    #[test]
    fn a_tree_may_have_32_levels_and_no_more() {
        let nest = |levels| (0..levels).fold(json!([]), |pools, _| json!([{"name": "p", "pools": pools}]));
        assert!(tree(json!({"pools": nest(32)})).is_ok());
        assert_eq!(tree(json!({"pools": nest(33)})).unwrap_err().kind, ProblemKind::TooLarge);
    }

    #[test]
    fn the_narrowest_override_wins() {
        let tree = tree(json!({"pools": [{"name": "a", "guarantee": "1w", "overrides": [
            {"cluster": "c", "partition": "p", "guarantee": "4w"},
            {"cluster": "c", "guarantee": "3w"},
            {"partition": "p", "guarantee": "2w"},
            {"partition": "q", "guarantee": "2w"},
        ]}]}))
        .unwrap();
        for (cluster, partition, weight) in [("x", "x", 1), ("x", "p", 2), ("c", "q", 3), ("c", "p", 4)] {
            let guarantee = tree[PoolIx(1)].quota(cluster, partition).guarantee_of("cpu");
            assert_eq!(guarantee, Some(Guarantee::Weight(Ratio::whole(weight))));
        }
    }
}
