//! Nodes that have room as things are.

use respool_common::ledger::{NodeIx, TaskIx};

use super::{Index, Query, Shape, frontier::Visitor, index::Goal};
use crate::{
    cost::{Cost, Rank},
    world::{Site, World},
};

/// First come the nodes that constrained work wants least, and of those the fullest, so that large slots stay open.
/// Last come those where victims still run.
pub(super) fn order(world: &World, site: &Site) -> Cost {
    let zone = world.zone(site.partition);
    let room = site.free.iter().map(|(kind, amount)| amount.max(0) as i64 as f64 * zone.price(kind)).sum();
    Cost::new(Rank::nth(if site.leaving > 0 { u8::MAX } else { site.pressure }), room)
}

/// Shows each node with room, in [`order`], until told to stop.
struct Rooms<'a, F> {
    world: &'a World,
    shape: &'a Shape,
    wants_more: F,
    horizon: Cost,
}

impl<F: FnMut(NodeIx) -> bool> Visitor for Rooms<'_, F> {
    fn refine(&mut self, node: NodeIx) -> Cost {
        let site = self.world.site(node);
        if self.shape.fits_in(&site.free) { order(self.world, site) } else { Cost::NEVER }
    }

    fn visit(&mut self, node: NodeIx) {
        if self.shape.fits_in(&self.world.site(node).free) && !(self.wants_more)(node) {
            self.horizon = Cost::ZERO;
        }
    }

    fn horizon(&self) -> Cost {
        self.horizon
    }
}

impl Index {
    pub fn find_room(&mut self, world: &World, query: &Query) -> Option<NodeIx> {
        let mut found = None;
        self.each_room(world, query.task, query.shape, |node| {
            found = query.may_use(world, node).then_some(node);
            found.is_none()
        });
        found
    }

    /// How many tasks like this one there is room for, counting no further than `enough`.
    pub fn count_room(&mut self, world: &World, task: TaskIx, shape: &Shape, enough: usize) -> usize {
        let mut count = 0;
        self.each_room(world, task, shape, |node| {
            count += shape.times_in(|kind| world.site(node).free.get(kind)).min(enough);
            count < enough
        });
        count
    }

    fn each_room(&mut self, world: &World, task: TaskIx, shape: &Shape, wants_more: impl FnMut(NodeIx) -> bool) {
        let entry = world.ledger.task(task);
        let mut rooms = Rooms { world, shape, wants_more, horizon: Cost::NEVER };
        self.walk(world, (entry.partition, Goal::Room), (shape, &entry.task), None::<std::iter::Empty<_>>, &mut rooms);
    }
}
