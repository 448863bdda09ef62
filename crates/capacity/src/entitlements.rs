//! Entitlements to one resource: wants go up the tree, and fair parts come down.

use std::{collections::BTreeMap, ops::Index};

use respool_common::{Amount, PoolIx, Ratio, Tree};

use crate::quotas::{PoolQuota, Quotas};

#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// A leaf's demand, or what a parent's children want.
    pub asked: Amount,
    pub want: Amount,
    pub entitlement: Amount,
}

/// How far a parent's spare room rises among the children that want more than their guarantees.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// What is left for those that cannot have all they want.
    pub room: Amount,
    /// The sum of their shares, in billionths. Zero if everyone with a share has enough.
    pub shares: Amount,
}

#[derive(Clone, Debug)]
pub struct Entitlements(Vec<Standing>);

impl Entitlements {
    pub fn new(tree: &Tree, quotas: &Quotas, demand: impl Fn(PoolIx) -> Amount) -> Self {
        let mut this = Self(vec![Standing::default(); tree.pools().len()]);
        for (ix, pool) in tree.iter().rev() {
            let standing = &mut this.0[ix.index()];
            if pool.children.is_empty() {
                standing.asked = demand(ix);
            }
            let want = want(&quotas[ix], standing.asked);
            standing.want = want;
            if let Some(parent) = pool.parent {
                this.0[parent.index()].asked += want;
            }
        }
        this.0[0].entitlement = quotas[PoolIx::ROOT].limit;
        for (parent, pool) in tree.iter().filter(|(_, pool)| !pool.children.is_empty()) {
            let level = this.level(tree, quotas, parent);
            this.fill(quotas, &pool.children, level, |_| {});
        }
        this
    }

    /// Follows a change in the demand of `leaves`, as far as it reaches. Tells `moved` of each leaf whose entitlement
    /// changes.
    pub fn update(
        &mut self,
        tree: &Tree,
        quotas: &Quotas,
        leaves: &[PoolIx],
        demand: impl Fn(PoolIx) -> Amount,
        mut moved: impl FnMut(PoolIx),
    ) {
        // In the tree's order, so a parent is settled before its children.
        let mut unsettled = BTreeMap::<PoolIx, Unsettled>::new();
        for &leaf in leaves {
            let (mut pool, mut change) = (leaf, demand(leaf) - self[leaf].asked);
            while change != 0 {
                let before = self[pool];
                let (asked, want) = (before.asked + change, want(&quotas[pool], before.asked + change));
                self.0[pool.index()] = Standing { asked, want, ..before };
                let Some(parent) = tree[pool].parent else { break };
                if want != before.want {
                    let noted = unsettled.entry(parent).or_insert_with(|| Unsettled::new(&self[parent]));
                    // One that was short and stays short, as with a growing backlog, moves nobody.
                    if want.min(before.want) <= before.entitlement {
                        noted.children.push(pool);
                    }
                }
                (pool, change) = (parent, want - before.want);
            }
        }
        while let Some((parent, noted)) = unsettled.pop_first() {
            let standing = self[parent];
            let children = if noted.had_enough && standing.asked <= standing.entitlement {
                &noted.children
            } else if noted.children.is_empty() && noted.entitlement == standing.entitlement && !noted.had_enough {
                continue;
            } else {
                &tree[parent].children
            };
            self.fill(quotas, children, self.level(tree, quotas, parent), |(child, before)| {
                if tree.subtree(child).len() == 1 {
                    moved(child);
                } else {
                    unsettled.entry(child).or_insert_with(|| Unsettled::new(&before));
                }
            });
        }
    }

    pub fn level(&self, tree: &Tree, quotas: &Quotas, parent: PoolIx) -> Level {
        let mut level = Level { room: self[parent].entitlement, shares: 0 };
        if self[parent].asked <= level.room {
            return level;
        }
        let mut hungry = Vec::new();
        for &child in &tree[parent].children {
            let (want, PoolQuota { guarantee, share, .. }) = (self[child].want, quotas[child]);
            level.room -= want.min(guarantee);
            if want > guarantee && share != Ratio::ZERO {
                level.shares += share.billionths();
                hungry.push((want - guarantee, share));
            }
        }
        // Satisfying the modest raises the level for the rest. A few rounds settle it, which beats sorting.
        loop {
            let before = hungry.len();
            hungry.retain(|&(more, share)| {
                let is_covered = level.covers(more, share);
                if is_covered {
                    level = Level { room: level.room - more, shares: level.shares - share.billionths() };
                }
                !is_covered
            });
            if hungry.len() == before {
                return level;
            }
        }
    }

    /// Sets entitlements at a level, and tells `moved` of each that changes, with its earlier standing.
    fn fill(&mut self, quotas: &Quotas, pools: &[PoolIx], level: Level, mut moved: impl FnMut((PoolIx, Standing))) {
        // Siblings mostly have the same share, and a division is the dearest step here.
        let mut last = (Ratio::ZERO, 0);
        for &pool in pools {
            let (standing, PoolQuota { guarantee, share, .. }) = (&mut self.0[pool.index()], quotas[pool]);
            if standing.want > guarantee && share != last.0 {
                last = (share, level.most_for(share));
            }
            let entitlement = standing.want.min(guarantee.saturating_add(last.1));
            if entitlement != standing.entitlement {
                moved((pool, *standing));
                standing.entitlement = entitlement;
            }
        }
    }
}

impl Level {
    /// The most spare room that a share gets. It rounds down, so equal pools get equal amounts.
    pub fn most_for(self, share: Ratio) -> Amount {
        match (share.billionths(), self.shares) {
            (0, _) => 0,
            (_, 0) => Amount::MAX,
            (share, shares) => self.room * share / shares,
        }
    }

    fn covers(self, more: Amount, share: Ratio) -> bool {
        more.saturating_mul(self.shares) <= self.room * share.billionths()
    }
}

/// A parent whose children's entitlements may be out of date, and how it stood when they were right.
struct Unsettled {
    entitlement: Amount,
    had_enough: bool,
    /// Those whose change of want can move an entitlement.
    children: Vec<PoolIx>,
}

impl Unsettled {
    fn new(before: &Standing) -> Self {
        Self { entitlement: before.entitlement, had_enough: before.asked <= before.entitlement, children: Vec::new() }
    }
}

fn want(quota: &PoolQuota, asked: Amount) -> Amount {
    if quota.lend { asked } else { asked.max(quota.guarantee) }.min(quota.limit)
}

impl Index<PoolIx> for Entitlements {
    type Output = Standing;

    fn index(&self, pool: PoolIx) -> &Standing {
        &self.0[pool.index()]
    }
}
