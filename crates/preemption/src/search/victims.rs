//! The cheapest lawful victims for one task, over all nodes, in one round.

use std::collections::BTreeSet;

use foldhash::HashSet;
use respool_common::{
    Amount, PoolIx, Rule,
    ledger::{Kind, NodeIx, PartitionIx, TaskIx, Vector},
};
use smallvec::SmallVec;

use super::{
    Index, Query, Toll,
    frontier::Visitor,
    index::Goal,
    subset::{self, Lots, Terms},
    toll::bears_on,
};
use crate::{
    claim::{Claim, Stake},
    cost::{Cost, Rank},
    world::{Lot, Tier, World},
};

/// Effort is counted in steps of a few nanoseconds. A node of 30 unlike tasks is solved well within this.
const NODE_EFFORT: u64 = 200_000;
/// Past this, a decision takes the best that it has, and the first that it finds for each further task.
const DECISION_EFFORT: u64 = 1_000_000;
/// A bound is not worth more than this.
const BOUND_EFFORT: u64 = 2_000;

/// What the searches of one decision have cost.
#[derive(Debug, Default)]
pub(crate) struct Effort {
    steps: u64,
    pub nodes: u64,
    /// Some search stopped before it had proved its answer the cheapest.
    pub was_cut: bool,
    /// Nodes that were looked into for a victim that has stopped borrowing.
    pub misleading: Vec<NodeIx>,
}

/// Who is looking, and by which rules.
#[derive(Clone, Copy)]
pub(crate) struct Hunt<'a> {
    pub query: &'a Query<'a>,
    pub claim: &'a Claim,
    pub toll: &'a Toll,
    pub round: Rule,
    /// Whether these victims are all that the decision will have.
    pub is_final: bool,
}

impl Index {
    /// Earlier rounds must have failed, and the partition been surveyed.
    pub fn find_victims(&mut self, world: &World, hunt: Hunt, effort: &mut Effort) -> Option<(NodeIx, Vec<Lot>)> {
        let Hunt { query, claim, round, .. } = hunt;
        let (stake, rules) = (claim.stake(query.partition), &world.settings.preemption.rules);
        let mut search = Search { world, hunt, stake, goal: Goal::Room, best: None, effort };
        // Where few tasks could be victims, their nodes are quicker to list than to find.
        let few = (world.zone(query.partition).nodes().len() / 16).max(64);
        match round {
            _ if !rules.contains(&round) => return None,
            Rule::FairShare => {
                let load = stake.least_victim_load();
                let fuller =
                    world.borrowers(query.partition).take_while(|&(_, other)| other >= load && load.is_finite());
                let pools = fuller.map(|(pool, _)| pool).filter(|&pool| pool != claim.pool);
                let tasks = pools.flat_map(|pool| juniors(world, stake, pool, Rank::LOWEST_PRODUCTION));
                let few = if stake.is_entitled() { 16 } else { few };
                search.look(self, Goal::Victims(Tier::as_full_as(load)), tasks, few);
            }
            Rule::Guarantee if !stake.is_entitled() => return None,
            Rule::Production if !claim.rank.is_production() => return None,
            Rule::Guarantee | Rule::Production => {
                // A pool that only fair share reaches may give some victims, and cannot give all.
                let pools = beyond_guarantee(world, claim, stake, round, few);
                let tasks = pools.iter().flat_map(|&pool| juniors(world, stake, pool, Rank::LOWEST_PRODUCTION));
                search.look(self, Goal::Victims(Tier::ABOVE_GUARANTEE), tasks, few);
            }
            Rule::Priority => {}
        }
        if round >= Rule::Priority && rules.contains(&Rule::Priority) {
            let tasks = juniors(world, stake, claim.pool, claim.rank);
            search.look(self, Goal::Juniors(claim.pool, claim.rank), tasks, few);
        }
        search.best.map(|(_, node, lots)| (node, lots.into_iter().cloned().collect()))
    }
}

/// The leaves that the guarantee or production rule reaches, until they have more than `enough` tasks.
fn beyond_guarantee(world: &World, claim: &Claim, stake: &Stake, round: Rule, enough: usize) -> Vec<PoolIx> {
    let (tree, quotas) = (world.ledger.tree(), world.quotas(stake.partition));
    let sides =
        tree.lineage(claim.pool).filter(|&side| round == Rule::Production || stake.is_guaranteed_at(tree[side].depth));
    let siblings = |side: PoolIx| tree[side].parent.map(|parent| (side, tree[parent].children.iter()));
    let mut pending = Vec::from_iter(sides.filter_map(siblings));
    let (mut leaves, mut tasks) = (Vec::new(), 0);
    while let Some((side, pools)) = pending.last_mut().filter(|_| tasks <= enough) {
        let Some(&pool) = pools.next() else {
            pending.pop();
            continue;
        };
        let (side, account) = (*side, world.account(stake.partition, pool));
        let is_above = |(kind, used)| used > quotas.guarantee(pool, kind);
        if pool != side && account.usage.iter().any(is_above) {
            tasks += juniors(world, stake, pool, Rank::LOWEST_PRODUCTION).map(BTreeSet::len).sum::<usize>();
            leaves.extend(tree[pool].is_leaf().then_some(pool));
            pending.push((side, tree[pool].children.iter()));
        }
    }
    leaves
}

/// A pool's running tasks below a rank, in sets.
fn juniors<'w>(
    world: &'w World,
    stake: &Stake,
    pool: PoolIx,
    rank: Rank,
) -> impl Iterator<Item = &'w BTreeSet<TaskIx>> + Clone + use<'w> {
    world.account(stake.partition, pool).running.ranks(Rank::LOWEST..rank)
}

/// Where these tasks could be victims. A gang has its lowest member's rank on the other members' nodes too.
fn nodes_of_lots<'w>(
    world: &'w World,
    partition: PartitionIx,
    tasks: impl Iterator<Item = &'w TaskIx>,
) -> impl Iterator<Item = NodeIx> {
    let mut seen = HashSet::default();
    let members = tasks.flat_map(move |task| match world.seat(*task).gang() {
        Some(gang) if seen.insert(gang) => &world.gangs[gang].members[..],
        Some(_) => &[],
        None => std::slice::from_ref(task),
    });
    members.filter_map(|&task| world.seat(task).at).filter(move |&node| world.site(node).partition == partition)
}

struct Search<'w, 'a> {
    world: &'w World,
    hunt: Hunt<'a>,
    stake: &'a Stake,
    goal: Goal,
    best: Option<(Cost, NodeIx, Lots<'w>)>,
    effort: &'a mut Effort,
}

impl<'w> Search<'w, '_> {
    /// One of `tasks` must be among the victims.
    fn look(
        &mut self,
        index: &mut Index,
        goal: Goal,
        tasks: impl Iterator<Item = &'w BTreeSet<TaskIx>> + Clone,
        few: usize,
    ) {
        let (world, query) = (self.world, self.hunt.query);
        let spare = tasks.clone().try_fold(few, |left, set| left.checked_sub(set.len()));
        if spare != Some(few) {
            let among = spare.map(|_| nodes_of_lots(world, query.partition, tasks.flatten()));
            self.goal = goal;
            index.walk(world, (query.partition, goal), (query.shape, world.task(query.task)), among, self);
        }
    }
}

impl Visitor for Search<'_, '_> {
    fn refine(&mut self, node: NodeIx) -> Cost {
        let (world, shape) = (self.world, self.hunt.query.shape);
        // A node with room is barred to this task in some way, and may not be to the next.
        if shape.fits_in(&world.site(node).free) {
            return Cost::ZERO;
        }
        self.effort.nodes += 1;
        let found = subset::cheapest(world, node, shape, &mut Relaxed(self.goal), (Cost::NEVER, BOUND_EFFORT));
        if found.is_exact { found.best.map_or(Cost::NEVER, |(cost, _)| cost) } else { Cost::ZERO }
    }

    fn visit(&mut self, node: NodeIx) {
        let (world, hunt) = (self.world, self.hunt);
        if (hunt.query.is_barred)(node) {
            return;
        }
        let mut terms = Lawful::new(world, hunt, self.stake, node);
        let budget = NODE_EFFORT.min(DECISION_EFFORT.saturating_sub(self.effort.steps));
        let found = subset::cheapest(world, node, hunt.query.shape, &mut terms, (self.horizon(), budget));
        self.effort.steps += found.effort;
        self.effort.nodes += 1;
        self.effort.misleading.extend(terms.was_misled.then_some(node));
        self.effort.was_cut |= !found.is_exact || self.effort.steps > DECISION_EFFORT;
        if let Some((cost, lots)) = found.best {
            self.best = Some((cost, node, lots));
        }
    }

    fn horizon(&self) -> Cost {
        match &self.best {
            None => Cost::NEVER,
            Some(_) if self.effort.steps > DECISION_EFFORT => Cost::ZERO,
            Some((cost, ..)) => *cost,
        }
    }
}

/// Takes any lot that the marks allow, so that its answer is a bound for every task with this goal.
struct Relaxed(Goal);

impl Relaxed {
    fn is_junior(&self, lot: &Lot) -> bool {
        matches!(self.0, Goal::Juniors(pool, rank) if lot.pool == pool && lot.rank < rank)
    }
}

impl<'w> Terms<'w> for Relaxed {
    fn considers(&mut self, lot: &Lot) -> bool {
        match self.0 {
            Goal::Victims(tier) => lot.tier <= tier,
            Goal::Juniors(..) | Goal::Room => lot.tier <= Tier::ABOVE_GUARANTEE || self.is_junior(lot),
        }
    }

    fn is_useful(&self, lot: &Lot) -> bool {
        self.is_junior(lot)
    }

    fn admit(&mut self, _: &Lot) -> bool {
        true
    }

    fn retract(&mut self, _: &Lot) {}

    fn are_met(&self, chosen: &[&Lot]) -> bool {
        !matches!(self.0, Goal::Juniors(..)) || chosen.iter().any(|lot| self.is_junior(lot))
    }
}

/// Takes only what the rules allow.
pub(crate) struct Lawful<'w, 'a> {
    world: &'w World,
    hunt: Hunt<'a>,
    stake: &'a Stake,
    node: NodeIx,
    /// What the chosen lots take from each leaf.
    gone: SmallVec<[(PoolIx, Vector); 4]>,
    /// The chosen lots in other pools, one of each kind, with their number.
    kinds: SmallVec<[(&'w Lot, u32); 8]>,
    /// Holds every victim in another pool.
    tier: Tier,
    /// Some lot's tier said too much.
    was_misled: bool,
}

impl<'w, 'a> Lawful<'w, 'a> {
    pub fn new(world: &'w World, hunt: Hunt<'a>, stake: &'a Stake, node: NodeIx) -> Self {
        let tier = if hunt.round == Rule::FairShare {
            Tier::as_full_as(stake.least_victim_load())
        } else {
            Tier::ABOVE_GUARANTEE
        };
        Self { world, hunt, stake, node, tier, gone: SmallVec::new(), kinds: SmallVec::new(), was_misled: false }
    }

    /// Counts a lot as gone (`sign` 1), or back (-1).
    pub fn post(&mut self, lot: &Lot, sign: Amount) {
        match self.gone.iter_mut().find(|(leaf, _)| *leaf == lot.pool) {
            Some((_, sum)) => sum.add(lot.request(), sign),
            None => self.gone.push((lot.pool, lot.request().clone())),
        }
    }

    fn gone_from(&self, pool: PoolIx, kind: Kind) -> Amount {
        let subtree = self.world.ledger.tree().subtree(pool);
        self.gone.iter().filter(|(leaf, _)| subtree.contains(&leaf.index())).map(|(_, sum)| sum.get(kind)).sum()
    }

    fn kind_of(&self, lot: &Lot) -> Option<usize> {
        self.kinds.iter().position(|(other, _)| other.pool == lot.pool && other.request() == lot.request())
    }

    fn displaced(&self) -> Option<&Vector> {
        self.gone.iter().find(|(leaf, _)| *leaf == self.hunt.claim.pool).map(|(_, sum)| sum)
    }

    /// Whether these victims alone would leave the pool too large, or the task in room that is not lent.
    fn overreaches(&self) -> bool {
        let (world, claim, Stake { partition, need, .. }) = (self.world, self.hunt.claim, self.stake);
        let overreach = |displaced| claim.overreach(world, self.stake, displaced, &Vector::ZERO);
        self.hunt.is_final
            && (self.displaced().and_then(overreach).is_some()
                || (world.has_kept_room(*partition) && world.takes_kept_room(*partition, claim.pool, need, &self.gone)))
    }
}

impl<'w> Terms<'w> for Lawful<'w, '_> {
    fn considers(&mut self, lot: &Lot) -> bool {
        let Hunt { claim, round, .. } = self.hunt;
        let tier = self.tier;
        if lot.pool != claim.pool && (lot.tier > tier || self.world.exact_tier(self.stake.partition, lot) > tier) {
            self.was_misled |= lot.tier <= tier;
            return false;
        }
        claim.rule_for(self.world, (self.stake, round), lot, |_, kind| lot.request().get(kind)).is_some()
    }

    fn is_useful(&self, lot: &Lot) -> bool {
        // Its own pool's work may have to go to keep the pool's size, or to meet an `at_most`.
        let Hunt { claim, query, is_final, .. } = self.hunt;
        let may_overreach = !self.stake.is_entitled() || self.world.has_kept_room(query.partition);
        lot.pool == claim.pool && ((is_final && may_overreach) || query.shape.filter.spreads())
    }

    fn admit(&mut self, lot: &'w Lot) -> bool {
        let (world, Hunt { claim, toll, round, .. }) = (self.world, self.hunt);
        self.post(lot, 1);
        if lot.pool == claim.pool {
            return true;
        }
        match self.kind_of(lot) {
            Some(kind) => self.kinds[kind].1 += 1,
            None => self.kinds.push((lot, 1)),
        }
        let gone = |pool, kind| self.gone_from(pool, kind);
        let mut affected = self.kinds.iter().filter(|(other, _)| bears_on(lot.pool, other.pool, round));
        let is_lawful = affected.all(|(other, _)| claim.rule_for(world, (self.stake, round), other, gone).is_some())
            && toll.survives((world, claim, self.stake), lot.pool, gone);
        if !is_lawful {
            self.retract(lot);
        }
        is_lawful
    }

    fn retract(&mut self, lot: &Lot) {
        self.post(lot, -1);
        if let Some(kind) = self.kind_of(lot) {
            self.kinds[kind].1 -= 1;
            if self.kinds[kind].1 == 0 {
                self.kinds.remove(kind);
            }
        }
    }

    fn are_met(&self, chosen: &[&Lot]) -> bool {
        let (world, query) = (self.world, self.hunt.query);
        let gone = || Vec::from_iter(chosen.iter().flat_map(|lot| world.members(lot)));
        !self.overreaches()
            && (!query.shape.filter.spreads() || query.spread.allows(world, query.task, self.node, &gone()))
    }
}
