//! Applies a whole file: matches its pools to those that exist, and spares the children of dynamic pools.

use foldhash::{HashMap, HashSet};
use respool_common::{Config, PoolId, PoolIx, PoolPath, PoolSpec, Problem, Tree};

use super::edit::new_id;

/// The new tree, and the file's pools that say something else than the dynamic children that stay.
pub(super) fn replace(before: &Tree, mut config: Config) -> Result<(Tree, Vec<PoolPath>), Problem> {
    let by_id = before.iter().filter_map(|(ix, pool)| Some((pool.spec.id.as_ref()?, ix))).collect();
    let mut matcher = Matcher { before, by_id, taken: HashSet::default(), left_alone: Vec::new() };
    matcher.reserve(&config.pools, false);
    for pool in &mut config.pools {
        matcher.identify(pool, &PoolPath::ROOT, Some(PoolIx::ROOT));
    }
    Ok((Tree::new(config)?, matcher.left_alone))
}

struct Matcher<'a> {
    before: &'a Tree,
    by_id: HashMap<&'a PoolId, PoolIx>,
    /// Existing pools that a pool of the file has been matched to.
    taken: HashSet<PoolIx>,
    left_alone: Vec<PoolPath>,
}

impl Matcher<'_> {
    /// Ids that the file gives come first, so that no other pool takes one by its path.
    fn reserve(&mut self, pools: &[PoolSpec], below_dynamic: bool) {
        for pool in pools {
            let named = self.named(pool).filter(|&ix| !(below_dynamic && self.is_below_dynamic(ix)));
            self.taken.extend(named);
            self.reserve(&pool.pools, below_dynamic || pool.dynamic);
        }
    }

    /// Gives the pool and its descendants their ids. `origin` is the existing pool that its parent continues.
    fn identify(&mut self, pool: &mut PoolSpec, parent: &PoolPath, origin: Option<PoolIx>) {
        let (before, path) = (self.before, parent.join(&pool.name));
        let existing = match pool.id {
            Some(_) => self.named(pool),
            None => {
                let beside_origin = origin.map(|origin| before[origin].path.join(&pool.name));
                let mut candidates = beside_origin.iter().chain([&path]).filter_map(|path| before.find(path));
                candidates.find(|&ix| self.taken.insert(ix))
            }
        };
        pool.id.get_or_insert_with(|| existing.and_then(|ix| before[ix].spec.id.clone()).unwrap_or_else(new_id));

        // A file from another server has other ids, and still must not sweep the children away.
        let continued = existing.or(before.find(&path).filter(|ix| !self.taken.contains(ix)));
        let spared = continued.filter(|_| pool.dynamic);
        if let Some(spared) = spared.filter(|&ix| before[ix].spec.dynamic) {
            pool.pools.retain(|child| {
                let moves_in = self.named(child).is_some_and(|ix| self.taken.contains(&ix));
                let current = before.find(&before[spared].path.join(&child.name)).map(|ix| before.nested(ix));
                if !moves_in && current.is_none_or(|current| !same_settings(child, &current)) {
                    self.left_alone.push(path.join(&child.name));
                }
                moves_in
            });
        }
        for child in &mut pool.pools {
            self.identify(child, &path, continued);
        }
        if let Some(spared) = spared {
            let listed: HashSet<_> = pool.pools.iter().map(|child| child.name.clone()).collect();
            let kept = before[spared].children.iter().filter(|&&child| !listed.contains(&before[child].spec.name));
            pool.pools.extend(kept.filter_map(|&child| self.untaken(child)));
        }
    }

    /// An existing subtree, less what the file has moved out of it.
    fn untaken(&self, ix: PoolIx) -> Option<PoolSpec> {
        let pool = &self.before[ix];
        let pools = || pool.children.iter().filter_map(|&child| self.untaken(child)).collect();
        (!self.taken.contains(&ix)).then(|| PoolSpec { pools: pools(), ..pool.spec.clone() })
    }

    fn named(&self, pool: &PoolSpec) -> Option<PoolIx> {
        self.by_id.get(pool.id.as_ref()?).copied()
    }

    fn is_below_dynamic(&self, ix: PoolIx) -> bool {
        self.before.lineage(ix).skip(1).any(|ancestor| self.before[ancestor].spec.dynamic)
    }
}

/// `other` comes from a tree, so its children are in order of name.
fn same_settings(one: &PoolSpec, other: &PoolSpec) -> bool {
    let own = |pool: &PoolSpec| PoolSpec { id: None, pools: Vec::new(), ..pool.clone() };
    let has_twin = |child: &PoolSpec| {
        let twin = other.pools.binary_search_by(|twin| twin.name.cmp(&child.name));
        twin.is_ok_and(|index| same_settings(child, &other.pools[index]))
    };
    one.pools.iter().all(has_twin) && own(one) == own(other)
}
