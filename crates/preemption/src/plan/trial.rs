//! One try at a plan, made on the view itself and undone when it is dropped.

use foldhash::HashMap;
use respool_common::{
    Rule,
    ledger::{Kind, NodeIx, PartitionIx, TaskIx},
};
use smallvec::SmallVec;

use super::{Batch, Plan, Planner};
use crate::{
    chooser::{Choice, Eviction},
    cost::{Cost, Rank},
    search::{Hunt, Query, Shape, Spread, Taken, Toll},
    world::{Lot, World},
};

pub(super) struct Trial<'t, 'a> {
    pub planner: &'t mut Planner<'a>,
    pub toll: Toll,
    spread: Spread,
    placed: Vec<(TaskIx, NodeIx)>,
    /// Whether one exact search settles it: a single task that no limit blocks.
    is_simple: bool,
}

impl<'t, 'a> Trial<'t, 'a> {
    pub fn new(planner: &'t mut Planner<'a>) -> Self {
        let (world, claim) = (&*planner.world, planner.claim);
        let is_simple = claim.tasks.len() == 1 && claim.shut_gate(world).is_none();
        Self { spread: Spread::of(world, &claim.tasks), planner, toll: Toll::default(), placed: Vec::new(), is_simple }
    }

    pub fn victims(&self) -> usize {
        self.toll.taken.len()
    }

    /// Gives each member a node. The error is the batch of the first that found none.
    pub fn place(&mut self, batches: &[Batch], may_evict: bool) -> Result<(), usize> {
        for (number, Batch { shape, tasks }) in batches.iter().enumerate() {
            // A round that failed for one member would fail for the next.
            let mut rounds = if may_evict { &Rule::ALL[..] } else { &[] };
            for &task in tasks {
                let node = self.find_node(task, shape, &mut rounds).ok_or(number)?;
                self.planner.world.reserve(task, node, 1);
                self.spread.count(self.planner.world, task, node, 1);
                self.placed.push((task, node));
            }
        }
        Ok(())
    }

    fn find_node(&mut self, task: TaskIx, shape: &Shape, rounds: &mut &[Rule]) -> Option<NodeIx> {
        let Planner { world, index, claim, is_barred, chooser, effort } = &mut *self.planner;
        let (partition, spread) = (world.ledger.task(task).partition, &self.spread);
        let query = Query { task, partition, shape, spread, is_barred: &|node| is_barred(world, task, node) };
        let room = index.find_room(world, &query);
        if room.is_some() || rounds.is_empty() {
            return room.map(|node| {
                chooser.and_then(|chooser| chooser.node(&Choice { world, query: &query })).unwrap_or(node)
            });
        }
        world.survey(partition);
        let query = Query { task, partition, shape, spread, is_barred: &|node| is_barred(world, task, node) };
        let mut found = None;
        while let Some(&round) = rounds.first() {
            let hunt = Hunt { query: &query, claim, toll: &self.toll, round, is_final: self.is_simple };
            found = index.find_victims(world, hunt, effort);
            if found.is_some() {
                let (choice, eviction) = (Choice { world, query: &query }, Eviction { world, hunt });
                if let Some((node, victims)) = chooser.and_then(|chooser| chooser.victims(&choice, &eviction)) {
                    found = Some((node, victims.into_iter().map(|victim| victim.0.clone()).collect()));
                }
                break;
            }
            *rounds = &rounds[1..];
        }
        effort.misleading.drain(..).for_each(|node| world.narrow(node));
        let (node, lots) = found?;
        lots.into_iter().for_each(|lot| self.evict(lot, partition, rounds[0]));
        Some(node)
    }

    pub fn evict(&mut self, lot: Lot, partition: PartitionIx, round: Rule) {
        let world = &*self.planner.world;
        let members = world.members(&lot).into_iter().filter_map(|task| Some((task, world.seat(task).at?))).collect();
        let taken = Taken { lot, partition, round, members };
        self.lift(&taken);
        self.toll.add(self.planner.claim, taken);
    }

    fn lift(&mut self, taken: &Taken) {
        for &(task, node) in &taken.members {
            self.planner.world.lift(task);
            self.spread.count(self.planner.world, task, node, -1);
        }
    }

    fn restore(&mut self, taken: &Taken) {
        for &(task, node) in &taken.members {
            self.planner.world.put(task, node);
            self.spread.count(self.planner.world, task, node, 1);
        }
    }

    /// Spares every victim that is not needed, and names the rule for each of the rest.
    pub fn finish(&mut self) -> Plan {
        if self.victims() > 0 && self.planner.chooser.is_none() {
            self.reprieve();
        }
        let Planner { world, claim, effort, .. } = &*self.planner;
        let (mut victims, mut top, mut work) = (Vec::new(), Rank::LOWEST, 0.0);
        for Taken { lot, partition, round, members } in &self.toll.taken {
            let rule = claim.rule_for(world, (claim.stake(*partition), *round), lot, |_, _| 0).unwrap_or(*round);
            victims.extend(members.iter().map(|&(task, _)| (task, rule)));
            (top, work) = (top.max(lot.top), work + lot.work(world.clock()));
        }
        Plan {
            placements: self.placed.clone(),
            is_approximate: !victims.is_empty() && (effort.was_cut || !self.is_simple),
            cost: (victims.iter().map(|&(_, rule)| rule).max(), Cost::new(top, work)),
            victims,
        }
    }

    fn reprieve(&mut self) {
        let world = &*self.planner.world;
        let mut wanted = HashMap::<NodeIx, SmallVec<[Kind; 4]>>::default();
        for &(task, node) in &self.placed {
            let kinds = wanted.entry(node).or_default();
            kinds.extend(world.ledger.task(task).request.iter().map(|(kind, _)| kind));
            kinds.sort_unstable();
            kinds.dedup();
        }
        // Whether a node is short of what is placed there, or would be with one more task.
        let is_short = |world: &World, node, task: Option<TaskIx>| {
            let more = |kind| task.map_or(0, |task| world.ledger.task(task).request.get(kind));
            wanted
                .get(&node)
                .is_some_and(|kinds| kinds.iter().any(|&kind| world.site(node).free.get(kind) < more(kind)))
        };
        let clock = world.clock();
        self.toll.taken.sort_by_key(|taken| (taken.round, Cost::new(taken.lot.top, taken.lot.work(clock))));
        // Sparing the last victim in its own pool lifts a condition, so one sweep may not do.
        let mut before = usize::MAX;
        while self.victims() < before {
            before = self.victims();
            for at in (0..before).rev() {
                if self.toll.taken[at]
                    .members
                    .iter()
                    .any(|&(task, node)| is_short(self.planner.world, node, Some(task)))
                {
                    continue;
                }
                let taken = self.toll.taken.remove(at);
                self.restore(&taken);
                let is_needed = taken.members.iter().any(|&(_, node)| is_short(self.planner.world, node, None))
                    || self.next_excess().is_some()
                    || !self.spreads_with(&taken);
                if is_needed {
                    self.lift(&taken);
                    self.toll.taken.insert(at, taken);
                }
            }
        }
    }

    /// Whether every `at_most` is met now that these tasks are back.
    fn spreads_with(&mut self, taken: &Taken) -> bool {
        let world = &*self.planner.world;
        if !taken.members.iter().any(|&(task, _)| self.spread.counts(world, task)) {
            return true;
        }
        self.placed.iter().for_each(|&(task, node)| self.spread.count(world, task, node, -1));
        let mut is_met = true;
        for &(task, node) in &self.placed {
            is_met &= self.spread.allows(world, task, node, &[]);
            self.spread.count(world, task, node, 1);
        }
        is_met
    }
}

impl Drop for Trial<'_, '_> {
    fn drop(&mut self) {
        let world = &mut *self.planner.world;
        self.placed.iter().for_each(|&(task, node)| world.reserve(task, node, -1));
        self.toll.taken.iter().flat_map(|taken| &taken.members).for_each(|&(task, node)| world.put(task, node));
    }
}
