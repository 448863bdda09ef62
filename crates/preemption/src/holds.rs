//! Holds keep nodes for a task that is owed its room, so that smaller tasks cannot take each piece as it comes free.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use foldhash::HashMap;
use jiff::Timestamp;
use respool_common::{
    Amount, PoolIx,
    ledger::{Kind, NodeIx, TaskIx, Vector},
};

use crate::{
    claim::Claim,
    cost::Rank,
    plan::{Batch, batches},
    search::{Spread, suits},
    world::{Lot, Tier, World, later},
};

/// A hold's patience doubles each time that it gives up, so that it outlasts any task in the end.
const MOST_DOUBLINGS: u32 = 8;

#[derive(Clone, Debug)]
struct Hold {
    task: TaskIx,
    rank: Rank,
    /// With what is to be placed on each.
    nodes: Vec<(NodeIx, Vector)>,
    /// How much was missing at the last review.
    shortfall: f64,
    review_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Holds {
    by_pool: HashMap<PoolIx, Hold>,
    by_node: HashMap<NodeIx, PoolIx>,
    /// How often a task's hold has made no progress, and from when it may have another.
    setbacks: HashMap<TaskIx, (u32, Timestamp)>,
}

impl Holds {
    /// The task that holds a node.
    pub fn holder(&self, node: NodeIx) -> Option<TaskIx> {
        self.by_node.get(&node).map(|pool| self.by_pool[pool].task)
    }

    /// The nodes that a claim holds.
    pub fn held_by(&self, claim: &Claim) -> impl Iterator<Item = NodeIx> + '_ {
        let hold = self.by_pool.get(&claim.pool).filter(|hold| hold.task == claim.tasks[0]);
        hold.into_iter().flat_map(|hold| &hold.nodes).map(|&(node, _)| node)
    }

    /// Whether a node is held against a claim.
    pub fn bars(&self, node: NodeIx, claim: &Claim) -> bool {
        let Some((&pool, hold)) = self.by_node.get(&node).map(|pool| (pool, &self.by_pool[pool])) else { return false };
        hold.task != claim.tasks[0] && !claim.outranks(pool, hold.rank)
    }

    /// When a claim that is owed its room next needs [`Self::pursue`]. `None` while its pool has another hold.
    pub fn due(&self, world: &World, claim: &Claim) -> Option<Timestamp> {
        match self.by_pool.get(&claim.pool) {
            Some(hold) => (hold.task == claim.tasks[0]).then_some(hold.review_at),
            None => {
                let rested = self.setbacks.get(&claim.tasks[0]).map_or(Timestamp::MIN, |&(_, until)| until);
                Some(later(claim.since, world.settings.preemption.hold_after.0).max(rested))
            }
        }
    }

    /// Makes a claim's hold, or reviews it: one that has made no progress moves or lapses. Returns the nodes let go.
    pub fn pursue(&mut self, world: &World, claim: &Claim, is_barred: impl Fn(TaskIx, NodeIx) -> bool) -> Vec<NodeIx> {
        let (task, settings) = (claim.tasks[0], &world.settings.preemption);
        let period = settings.hold_after.0.max(Duration::from_secs(1));
        let mut setbacks = self.setbacks.get(&task).map_or(0, |&(count, _)| count);
        let held = self.by_pool.get(&claim.pool).map(|hold| (hold, shortfall(world, &hold.nodes)));
        let nodes = match held {
            Some((hold, now)) if now < hold.shortfall => Some(hold.nodes.clone()),
            _ => {
                let is_open = |task, node| !self.by_node.contains_key(&node) && !is_barred(task, node);
                let most = held.map_or(f64::INFINITY, |(_, now)| now);
                let nodes = choose(world, claim, is_open).filter(|nodes| shortfall(world, nodes) <= most);
                setbacks += u32::from(held.is_some());
                self.setbacks.insert(task, (setbacks, later(world.now, period)));
                nodes
            }
        };
        let mut released = self.release(claim.pool, task);
        if let Some(nodes) = nodes {
            let patience = period.max(settings.min_runtime.0) * (1 << setbacks.min(MOST_DOUBLINGS));
            self.by_node.extend(nodes.iter().map(|&(node, _)| (node, claim.pool)));
            released.retain(|node| !self.by_node.contains_key(node));
            let (shortfall, review_at) = (shortfall(world, &nodes), later(world.now, patience));
            self.by_pool.insert(claim.pool, Hold { task, rank: claim.rank, nodes, shortfall, review_at });
        }
        released
    }

    /// Gives the hold of a claim's pool to that claim, if `is_alike` says that the holder now waits behind it.
    pub fn hand_over(&mut self, claim: &Claim, is_alike: impl Fn(TaskIx) -> bool) {
        if let Some(hold) = self.by_pool.get_mut(&claim.pool).filter(|hold| is_alike(hold.task)) {
            hold.task = claim.tasks[0];
        }
    }

    /// Ends a task's hold, if it has one. Returns the nodes let go.
    pub fn release(&mut self, pool: PoolIx, task: TaskIx) -> Vec<NodeIx> {
        if self.by_pool.get(&pool).is_none_or(|hold| hold.task != task) {
            return Vec::new();
        }
        let nodes = self.by_pool.remove(&pool).into_iter().flat_map(|hold| hold.nodes);
        nodes.map(|(node, _)| node).inspect(|node| _ = self.by_node.remove(node)).collect()
    }

    /// Forgets a task that has left the queue.
    pub fn forget(&mut self, task: TaskIx) {
        self.setbacks.remove(&task);
    }
}

/// The nodes likeliest to make room for every member: those with least missing, counting borrowed room as half free.
fn choose(world: &World, claim: &Claim, is_open: impl Fn(TaskIx, NodeIx) -> bool) -> Option<Vec<(NodeIx, Vector)>> {
    let (mut chosen, mut spread) = (HashMap::<NodeIx, Vector>::default(), Spread::of(world, &claim.tasks));
    for Batch { shape, tasks } in batches(world, claim) {
        let first = world.ledger.task(tasks[0]);
        let places = |node, chosen: &HashMap<NodeIx, Vector>| {
            let (entry, taken) = (world.ledger.node(node), chosen.get(&node));
            let room =
                |kind| entry.capacity.get(kind) - entry.unmanaged.get(kind) - taken.map_or(0, |sum| sum.get(kind));
            shape.times_in(room).min(tasks.len())
        };
        // Only the nodes that come near the top are worked out in full. Until then, all that runs counts as borrowed.
        let prospect = |node, is_full: bool, places: usize| {
            let site = world.site(node);
            let need = || shape.wants.iter().map(|&(kind, amount)| (kind, Amount::from(amount) * places as Amount));
            let is_borrowed = |lot: &&Lot| world.exact_tier(site.partition, lot) < Tier::ANY;
            let borrowed = |kind| site.lots.iter().filter(is_borrowed).map(|lot| lot.frees.get(kind)).sum::<Amount>();
            let beyond_reach = if is_full { missing(need(), |kind| site.free.get(kind) + borrowed(kind)) } else { 0.0 };
            Reverse(((missing(need(), |kind| site.free.get(kind)) + beyond_reach).to_bits(), node, is_full, places))
        };
        let nodes = world.zone(first.partition).nodes().map(|node| (node, places(node, &chosen)));
        let nodes = nodes.filter(|&(_, places)| places > 0).map(|(node, places)| prospect(node, false, places));
        let mut nodes = BinaryHeap::from_iter(nodes);
        for &task in &tasks {
            let node = loop {
                let (_, node, is_full, at_first) = nodes.peek()?.0;
                if is_full && places(node, &chosen) > 0 && spread.allows(world, task, node, &[]) {
                    break node;
                }
                nodes.pop();
                if !is_full && is_open(tasks[0], node) && suits(&first.task, &world.ledger.node(node).node) {
                    nodes.push(prospect(node, true, at_first));
                }
            };
            chosen.entry(node).or_default().add(&first.request, 1);
            spread.count(world, task, node, 1);
        }
    }
    let mut chosen = Vec::from_iter(chosen);
    chosen.sort_by_key(|&(node, _)| node);
    Some(chosen)
}

fn shortfall(world: &World, nodes: &[(NodeIx, Vector)]) -> f64 {
    nodes.iter().map(|(node, need)| missing(need.iter(), |kind| world.site(*node).free.get(kind))).sum()
}

/// The parts of each resource of `need` that `room` lacks, summed.
fn missing(need: impl Iterator<Item = (Kind, Amount)>, room: impl Fn(Kind) -> Amount) -> f64 {
    let lacking =
        need.map(|(kind, amount)| (amount - room(kind)).min(i64::MAX.into()) as i64 as f64 / amount as i64 as f64);
    lacking.fold(0.0, |sum, part| sum + part.max(0.0))
}
