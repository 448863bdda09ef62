//! Nodes by the value of a label, so that a task that asks for one host or rack costs no look at the others.

use std::collections::BTreeSet;

use foldhash::HashMap;
use respool_common::{Name, SmolStr};

use crate::world::{Aspect, World, Zone};

#[derive(Clone, Debug, Default)]
pub(super) struct Directory {
    slots: HashMap<SmolStr, BTreeSet<usize>>,
    /// By slot.
    values: Vec<Option<SmolStr>>,
    version: u64,
}

impl Directory {
    /// In cells.
    pub fn size(&self) -> usize {
        16 * self.values.len()
    }

    pub fn slots_with(&self, value: &str) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.slots.get(value).map(BTreeSet::iter).unwrap_or_default().copied()
    }

    /// Returns how many of the nodes that it read lack the label.
    pub fn catch_up(&mut self, world: &World, zone: &Zone, label: &Name) -> u64 {
        let (log, mut lacking) = (zone.log(Aspect::Node), 0);
        let changed =
            log.since(self.version, usize::MAX).map_or_else(|| Vec::from_iter(0..zone.width()), Vec::from_iter);
        self.values.resize(zone.width(), None);
        for slot in changed {
            let value = zone.node(slot).map(|node| world.ledger.node(node).node.label(label));
            lacking += u64::from(value == Some(None));
            if let Some(old) = std::mem::replace(&mut self.values[slot], value.flatten().map(SmolStr::from))
                && self.slots.get_mut(&old).is_some_and(|slots| slots.remove(&slot) && slots.is_empty())
            {
                self.slots.remove(&old);
            }
            self.values[slot].iter().for_each(|value| _ = self.slots.entry(value.clone()).or_default().insert(slot));
        }
        self.version = log.version();
        lacking
    }
}
