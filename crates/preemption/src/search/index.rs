//! Walks a partition's nodes in order of a lower bound, and remembers what it learns for the next task of that shape.

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use respool_common::{
    Constraint, Name, PoolIx, Task,
    ledger::{NodeIx, PartitionIx},
};
use smallvec::SmallVec;

use super::{
    columns::{Column, Subject, level},
    directory::Directory,
    frontier::{Frontier, Visitor, bound_of},
    minima::Minima,
    shape::{Shape, lacked_label, suits},
};
use crate::{
    cost::{Cost, Rank},
    world::{Aspect, Tier, World},
};

/// Past this many cells for each node, the columns or the frontiers start afresh. It bounds memory whatever the queue holds.
const CELLS_PER_NODE: usize = 512;
/// Constraints that name less than this part of a partition's nodes get no column.
const SHORTLIST_DIVISOR: usize = 48;

/// What a walk looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    Room,
    Victims(Tier),
    /// Victims of which one is in this pool and below this rank.
    Juniors(PoolIx, Rank),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    columns: IndexMap<(PartitionIx, Subject), Column, RandomState>,
    directories: HashMap<(PartitionIx, Name), Directory>,
    frontiers: HashMap<(PartitionIx, Goal, Shape), Frontier>,
    column_cells: usize,
    frontier_cells: usize,
    unlabelled: u64,
}

impl Index {
    /// Whether any node suits a task, leaving room aside.
    pub fn suits_any(&mut self, world: &World, partition: PartitionIx, shape: &Shape, task: &Task) -> bool {
        self.trim(world);
        if let Some(nodes) = self.shortlist(world, partition, task) {
            return !nodes.is_empty();
        }
        let column = self.column(world, partition, Subject::Suits(shape.filter.clone()), task);
        self.columns[column].cells.least() == 0
    }

    /// Drops what it knows by pools' numbers.
    pub fn forget_pools(&mut self) {
        self.frontiers.retain(|(_, goal, _), _| !matches!(goal, Goal::Juniors(..)));
        self.frontier_cells = self.frontiers.values().map(Frontier::size).sum();
    }

    /// How many nodes have been ruled out for lack of a label since the last call.
    pub fn take_unlabelled(&mut self) -> u64 {
        std::mem::take(&mut self.unlabelled)
    }

    /// `among` narrows the walk to a few nodes.
    pub(super) fn walk(
        &mut self,
        world: &World,
        (partition, goal): (PartitionIx, Goal),
        (shape, task): (&Shape, &Task),
        among: Option<impl Iterator<Item = NodeIx>>,
        visitor: &mut impl Visitor,
    ) {
        self.trim(world);
        let subjects = shape.wants.iter().map(|&(kind, amount)| {
            let level = level(world.ledger.kind_name(kind), amount);
            match goal {
                Goal::Room => Subject::Free(kind, level),
                Goal::Victims(tier) => Subject::Freeing(tier, kind, level),
                Goal::Juniors(..) => Subject::Freeing(Tier::ANY, kind, level),
            }
        });
        let shortlist = self.shortlist(world, partition, task);
        let subjects = subjects.chain(shortlist.is_none().then(|| Subject::Suits(shape.filter.clone())));
        let found: SmallVec<[usize; 5]> =
            subjects.map(|subject| self.column(world, partition, subject, task)).collect();
        let columns: SmallVec<[&Minima; 5]> = found.iter().map(|&column| &self.columns[column].cells).collect();
        if Cost::from_coarse(columns.iter().map(|column| column.least()).fold(0, u64::max)) >= visitor.horizon() {
            return;
        }
        match (shortlist, among) {
            (Some(nodes), _) => return sift(world, &columns, nodes.into_iter(), visitor),
            (None, Some(nodes)) => return sift(world, &columns, nodes, visitor),
            (None, None) => {}
        }
        let zone = world.zone(partition);
        let log = zone.log(if goal == Goal::Room { Aspect::Room } else { Aspect::Lots });
        let frontier = self.frontiers.entry((partition, goal, shape.clone())).or_default();
        self.frontier_cells -= frontier.size();
        frontier.catch_up(log, &columns);
        if goal != Goal::Room {
            frontier.advance(world.now);
        }
        frontier.walk((zone, log), &columns, visitor);
        self.frontier_cells += frontier.size();
    }

    /// The nodes that suit a task, if its constraints name only a few.
    fn shortlist(&mut self, world: &World, partition: PartitionIx, task: &Task) -> Option<Vec<NodeIx>> {
        let mut named = |all: &[Constraint]| all.iter().find_map(|one| self.slots_named(world, partition, one));
        let slots = named(&task.constraints).or_else(|| {
            let lists = Some(&task.any_of).filter(|lists| !lists.is_empty())?;
            Some(lists.iter().map(|all| named(all)).collect::<Option<Vec<_>>>()?.concat())
        })?;
        let nodes = slots.into_iter().filter_map(|slot| world.zone(partition).node(slot));
        Some(nodes.filter(|&node| suits(task, &world.ledger.node(node).node)).collect())
    }

    fn slots_named(&mut self, world: &World, partition: PartitionIx, constraint: &Constraint) -> Option<Vec<usize>> {
        let zone = world.zone(partition);
        let (values, most) =
            (constraint.one_of.as_ref()?, Some(zone.nodes().len() / SHORTLIST_DIVISOR).filter(|&most| most > 0)?);
        let directory = self.directories.entry((partition, constraint.label.clone())).or_default();
        self.column_cells -= directory.size();
        self.unlabelled += directory.catch_up(world, zone, &constraint.label);
        self.column_cells += directory.size();
        let lists = values.iter().map(|value| directory.slots_with(value));
        (lists.clone().map(|slots| slots.len()).sum::<usize>() <= most).then(|| lists.flatten().collect())
    }

    fn column(&mut self, world: &World, partition: PartitionIx, subject: Subject, task: &Task) -> usize {
        let entry = self.columns.entry((partition, subject.clone()));
        let (index, column) = (entry.index(), entry.or_default());
        if column.size() == 0 && matches!(subject, Subject::Suits(_)) && !task.constraints.is_empty() {
            let nodes = world.zone(partition).nodes().map(|node| &world.ledger.node(node).node);
            self.unlabelled += nodes.filter(|node| lacked_label(task, node).is_some()).count() as u64;
        }
        self.column_cells -= column.size();
        column.catch_up(world, world.zone(partition), &subject, task);
        self.column_cells += column.size();
        index
    }

    fn trim(&mut self, world: &World) {
        let nodes = world.ledger.nodes().len().max(4_096);
        if self.column_cells + 16 * self.columns.len() > CELLS_PER_NODE * nodes {
            (self.columns, self.directories, self.column_cells) = Default::default();
        }
        if self.frontier_cells + 64 * self.frontiers.len() > CELLS_PER_NODE * nodes {
            (self.frontiers, self.frontier_cells) = Default::default();
        }
    }
}

/// Visits some nodes, which may repeat, in order of their first bounds.
fn sift(world: &World, columns: &[&Minima], nodes: impl Iterator<Item = NodeIx>, visitor: &mut impl Visitor) {
    let bounds = nodes.map(|node| (bound_of(columns, world.site(node).slot), node));
    let mut bounds = SmallVec::<[_; 32]>::from_iter(bounds.filter(|&(bound, _)| bound < u64::MAX));
    bounds.sort_unstable();
    bounds.dedup();
    for (bound, node) in bounds {
        if Cost::from_coarse(bound) < visitor.horizon() {
            visitor.visit(node);
        }
    }
}
