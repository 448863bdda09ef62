//! Jobs and gangs: the tasks of one pool that share a name.

use std::{
    hash::BuildHasher,
    ops::{Index, IndexMut},
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::IndexSet;
use respool_common::{Ledger, Name, Task, ledger::TaskIx};
use slab::Slab;
use smallvec::SmallVec;

use super::lots::Summary;

/// Used again once the group's last member has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupIx(u32);

#[derive(Clone, Copy, Debug)]
pub(super) struct Membership {
    pub group: GroupIx,
    position: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Group {
    hash: u32,
    /// Running or waiting.
    pub members: SmallVec<[TaskIx; 4]>,
    pub leaders: SmallVec<[TaskIx; 4]>,
    /// For a job, how many members are on a node in the view.
    pub present: u32,
    pub(super) summary: Option<Box<Summary>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Groups {
    /// The name of a task's group, if it has one.
    name_of: fn(&Task) -> Option<&Name>,
    /// Most jobs are one task, so a group's pool and name are read from a member and not kept again.
    by_name: HashTable<(u32, GroupIx)>,
    hasher: RandomState,
    groups: Slab<Group>,
    /// Those whose summaries have been dropped since the last survey.
    disturbed: IndexSet<GroupIx, RandomState>,
}

/// A table takes bits from both ends.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Groups {
    pub(super) fn new(name_of: fn(&Task) -> Option<&Name>, capacity: usize) -> Self {
        let (by_name, groups) = (HashTable::with_capacity(capacity), Slab::with_capacity(capacity));
        Self { name_of, by_name, hasher: RandomState::default(), groups, disturbed: IndexSet::default() }
    }

    pub fn get(&self, group: GroupIx) -> Option<&Group> {
        self.groups.get(group.0 as usize)
    }

    /// `None` for a task that is unmanaged, or in no such group.
    pub(super) fn join(&mut self, ledger: &Ledger, task: TaskIx) -> Option<Membership> {
        let key = |task| Some(ledger.task(task)).and_then(|entry| entry.pool.zip((self.name_of)(&entry.task)));
        let (pool, name) = key(task)?;
        // By path, which outlasts a pool's number.
        let hash = self.hasher.hash_one((&ledger.tree()[pool].path, name)) as u32;
        let is_ours = |&(other, group): &(u32, GroupIx)| {
            other == hash && key(self.groups[group.0 as usize].members[0]) == Some((pool, name))
        };
        let found = self.by_name.entry(spread(hash), is_ours, |&(hash, _)| spread(hash)).or_insert_with(|| {
            let (members, leaders) = Default::default();
            (hash, GroupIx(self.groups.insert(Group { hash, members, leaders, present: 0, summary: None }) as u32))
        });
        let (_, group) = *found.get();
        self[group].members.push(task);
        self[group].leaders.extend(ledger.task(task).task.leader.then_some(task));
        Some(Membership { group, position: self[group].members.len() as u32 - 1 })
    }

    /// Returns the member that has moved into the place left.
    pub(super) fn leave(&mut self, Membership { group, position }: Membership) -> Option<TaskIx> {
        let task = self[group].members.swap_remove(position as usize);
        self[group].leaders.retain(|leader| *leader != task);
        if self[group].members.is_empty() {
            let hash = self.groups.remove(group.0 as usize).hash;
            self.by_name.find_entry(spread(hash), |&(_, other)| other == group).expect("a group is listed").remove();
            self.disturbed.swap_remove(&group);
            return None;
        }
        self[group].members.get(position as usize).copied()
    }

    pub(super) fn disturb(&mut self, group: GroupIx) {
        self[group].summary = None;
        self.disturbed.insert(group);
    }

    pub(super) fn next_disturbed(&mut self) -> Option<GroupIx> {
        self.disturbed.pop()
    }

    pub(super) fn forget_summaries(&mut self) {
        self.groups.iter_mut().for_each(|(_, group)| group.summary = None);
    }
}

impl Index<GroupIx> for Groups {
    type Output = Group;

    fn index(&self, group: GroupIx) -> &Group {
        &self.groups[group.0 as usize]
    }
}

impl IndexMut<GroupIx> for Groups {
    fn index_mut(&mut self, group: GroupIx) -> &mut Group {
        &mut self.groups[group.0 as usize]
    }
}
