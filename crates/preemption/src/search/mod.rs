//! Finds one task a node: one with room, or the one whose victims cost least.
//!
//! [`columns`] bound what each node could offer, the [`Index`] walks the nodes in order of those bounds, and
//! [`subset`] solves exactly the few that could beat the best so far.

mod columns;
mod directory;
mod frontier;
mod index;
mod minima;
mod room;
mod shape;
mod spread;
mod subset;
mod toll;
mod victims;

use respool_common::ledger::{NodeIx, PartitionIx, TaskIx};

pub(crate) use self::{
    index::Index,
    shape::{Filter, Shape, lacked_label, suits},
    spread::Spread,
    subset::Terms,
    toll::{Taken, Toll},
    victims::{Effort, Hunt, Lawful},
};
use crate::world::World;

/// One task's search.
pub(crate) struct Query<'a> {
    pub task: TaskIx,
    pub partition: PartitionIx,
    pub shape: &'a Shape,
    pub spread: &'a Spread,
    /// Nodes that are held for others, or that this task is to leave alone.
    pub is_barred: &'a dyn Fn(NodeIx) -> bool,
}

impl Query<'_> {
    /// Whether the task may go on a node that suits it and has room.
    pub fn may_use(&self, world: &World, node: NodeIx) -> bool {
        !(self.is_barred)(node) && self.spread.allows(world, self.task, node, &[])
    }
}
