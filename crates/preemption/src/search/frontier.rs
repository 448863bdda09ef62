//! What the walks for one shape and goal have learnt: how good each part of a partition could still be.

use std::{cmp::Reverse, collections::BinaryHeap};

use jiff::Timestamp;
use respool_common::ledger::NodeIx;
use smallvec::SmallVec;

use super::minima::{FAN, Minima, greatest, least, position_of};
use crate::{
    cost::Cost,
    world::{Log, Zone},
};

/// The search that a walk serves.
pub(super) trait Visitor {
    /// A bound for the node that holds for every task of this shape and goal, until the node changes.
    fn refine(&mut self, node: NodeIx) -> Cost;
    /// Looks into a node.
    fn visit(&mut self, node: NodeIx);
    /// The walk ends at this bound.
    fn horizon(&self) -> Cost;
}

/// A node whose bound has been refined. The lowest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    bound: Reverse<Cost>,
    /// The [`Frontier::age`] at which it was refined.
    age: u32,
    slot: Reverse<u32>,
    /// Its node's, at that time.
    version: u64,
}

/// A node's first bound: the greatest of its cells in a shape's columns.
pub(super) fn bound_of(columns: &[&Minima], slot: usize) -> u64 {
    columns.iter().map(|column| column.get(slot)).fold(0, u64::max)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Frontier {
    /// For each row of slots, no more than the least bound of those that are not `taken`.
    rows: Minima,
    /// For each row, a bit for each slot that has been refined since it last changed.
    taken: Vec<u16>,
    refined: BinaryHeap<Entry>,
    version: u64,
    /// About how many changes could be followed in the time that starting again would take.
    worth: usize,
    /// Counts the different times at which it has been used.
    age: u32,
    used_at: Timestamp,
}

impl Frontier {
    /// In cells.
    pub fn size(&self) -> usize {
        FAN * self.rows.level(0).len() + 4 * self.refined.len()
    }

    /// Follows the log, or starts again if that is quicker.
    pub fn catch_up(&mut self, log: &Log, columns: &[&Minima]) {
        let rows = columns[0].level(0).len();
        let is_sound = self.taken.len() == rows && self.refined.len() <= 2 * FAN * rows;
        match log.since(self.version, self.worth).filter(|_| is_sound) {
            Some(slots) => slots.for_each(|slot| {
                self.taken[slot / FAN] &= !(1 << (slot % FAN));
                self.rows.lower(slot / FAN, bound_of(columns, slot));
            }),
            None => {
                // The minima of different columns come from different nodes, so these rule out only so much.
                let bounds = (0..rows.div_ceil(FAN)).map(|at| greatest(columns.iter().map(|all| &all.level(1)[at])));
                let (rows, taken) = (Minima::new(bounds.collect()), vec![0; rows]);
                *self = Self { rows, worth: taken.len() / 4, taken, ..Self::default() };
            }
        }
        self.version = log.version();
    }

    /// Notes the time, with which costs grow.
    pub fn advance(&mut self, now: Timestamp) {
        self.age += u32::from(std::mem::replace(&mut self.used_at, now) != now);
    }

    /// Visits nodes in order of their bounds, up to the visitor's horizon.
    pub fn walk(&mut self, (zone, log): (&Zone, &Log), columns: &[&Minima], visitor: &mut impl Visitor) {
        let mut visited = SmallVec::<[Entry; 16]>::new();
        loop {
            let (row, bound) = self.rows.first_least();
            let (bound, next) = (Cost::from_coarse(bound), self.refined.peek().copied());
            let next = next.filter(|entry| entry.bound.0 <= bound);
            if next.map_or(bound, |entry| entry.bound.0) >= visitor.horizon() {
                break;
            }
            let (slot, bound) = match next {
                Some(entry) => {
                    self.refined.pop();
                    let slot = entry.slot.0 as usize;
                    let Some(node) = zone.node(slot).filter(|_| log.version_of(slot) == entry.version) else {
                        continue;
                    };
                    if entry.age == self.age {
                        visitor.visit(node);
                        visited.push(entry);
                        continue;
                    }
                    (slot, entry.bound.0)
                }
                None => match self.open(row, columns) {
                    Some(slot) => (slot, bound),
                    None => continue,
                },
            };
            self.worth = (self.worth + 16).min(zone.width());
            let bound = visitor.refine(zone.node(slot).expect("an empty slot has no bound")).max(bound);
            if bound < Cost::NEVER {
                let (slot, version) = (Reverse(slot as u32), log.version_of(slot));
                self.refined.push(Entry { bound: Reverse(bound), age: self.age, slot, version });
            }
        }
        self.refined.extend(visited);
    }

    /// Makes a row's bound exact. If it was so already, takes the slot that has it.
    fn open(&mut self, row: usize, columns: &[&Minima]) -> Option<usize> {
        let (bounds, taken) = (greatest(columns.iter().map(|column| &column.level(0)[row])), &mut self.taken[row]);
        let mut bounds = std::array::from_fn(|at| if *taken >> at & 1 == 1 { u64::MAX } else { bounds[at] });
        let found = Some(self.rows.get(row)).filter(|&bound| least(&bounds) == bound).map(|bound| {
            let at = position_of(&bounds, bound);
            (*taken, bounds[at]) = (*taken | 1 << at, u64::MAX);
            FAN * row + at
        });
        self.rows.set(row, least(&bounds));
        self.worth += 4;
        found
    }
}
