//! A pass: open decisions move on, then waiting tasks are served in fair order.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use respool_common::{
    Decision, DecisionState, Mode, Name, Placement, Victim,
    ledger::{NodeIx, TaskIx},
};

use crate::{
    Preemptor,
    claim::Claim,
    life::Serial,
    plan::{Obstacle, Plan, Planner},
    queue::{ClassIx, Restraint, Turns},
    search::Effort,
    world::{World, later},
};

/// A pass stops here and asks for another, so that a commit stays small and changes are not kept waiting.
const MOST_DECISIONS: usize = 1_000;
const MOST_ATTEMPTS: u64 = 4_000;
/// Choosing a hold's nodes looks at every node.
const MOST_HOLDS: usize = 2;
/// A rota this short is tried whole after every change.
const SHORT_ROTA: usize = 32;
/// A longer one is tried a slice at a time, at most so often. A slice looks into about so many nodes.
const ROTA_PAUSE: Duration = Duration::from_millis(20);
/// Slices are spread so that a round takes at least this long, since a busy cluster's rota is always due.
const ROTA_ROUND: Duration = Duration::from_secs(1);
const SLICE_NODES: u64 = 4_000;
const LONGEST_SLICE: usize = 128;
const ROTA_BATCH: usize = 8;
/// A hold that must wait for another pass waits this long.
const HOLD_PAUSE: Duration = Duration::from_millis(50);

/// What to commit, in order. None of it takes effect until it comes back through [`Preemptor::record`].
#[derive(Clone, Debug, Default)]
pub struct Pass {
    /// New decisions, and open ones in a new state.
    pub decisions: Vec<Decision>,
    /// When time alone next changes anything. It is now if there is more to do.
    pub wake_at: Option<Timestamp>,
    pub stats: Stats,
}

/// The work of one pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Tasks and gangs tried.
    pub attempts: u64,
    /// Those that were allowed to evict, and found no slot.
    pub no_slot: u64,
    /// Nodes whose victims were compared.
    pub nodes_searched: u64,
    /// Nodes ruled out because they lack a label that a constraint tests.
    pub nodes_lacking_label: u64,
}

/// How a pass is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Live,
    /// One instant, to the end: no mode, holds, cap or bound on the pass.
    Offline,
}

pub(crate) struct Run<'a> {
    occasion: Occasion,
    next_id: &'a mut dyn FnMut() -> Name,
    holds_left: usize,
    /// The newest decision from before this pass.
    newest: Serial,
    pass: Pass,
}

impl Run<'_> {
    fn is_full(&self) -> bool {
        self.occasion == Occasion::Live
            && (self.pass.decisions.len() >= MOST_DECISIONS || self.pass.stats.attempts >= MOST_ATTEMPTS)
    }
}

impl Preemptor {
    /// `reported_at` is when the cluster was last heard from.
    pub fn pass(&mut self, now: Timestamp, reported_at: Timestamp, next_id: &mut dyn FnMut() -> Name) -> Pass {
        self.run(Occasion::Live, now, reported_at, next_id)
    }

    pub(crate) fn run(
        &mut self,
        occasion: Occasion,
        now: Timestamp,
        reported_at: Timestamp,
        next_id: &mut dyn FnMut() -> Name,
    ) -> Pass {
        self.catch_up(now, reported_at);
        let mut run =
            Run { occasion, next_id, holds_left: MOST_HOLDS, newest: self.docket.newest(), pass: Pass::default() };
        self.review(&mut run);
        if occasion == Occasion::Offline {
            run.pass.decisions.clear();
        }
        let (granted, length) = (self.rota_allowance(occasion), self.queue.rota_len());
        let mut allowance = granted;
        while !run.is_full() {
            // A short rota is woken whole, so that it is served in fair order.
            let is_short = occasion == Occasion::Offline || self.queue.rota_len() <= SHORT_ROTA;
            allowance -= self.queue.rotate(if is_short { allowance } else { allowance.min(ROTA_BATCH) });
            self.serve(&mut run);
            if allowance == 0 || !self.queue.is_rota_due() || (!is_short && run.pass.stats.nodes_searched > SLICE_NODES)
            {
                break;
            }
        }
        if granted > 0 && occasion == Occasion::Live {
            let part = if length > SHORT_ROTA { (granted - allowance) as f64 / length as f64 } else { 0.0 };
            self.rotates_at = later(self.world.now, ROTA_ROUND.mul_f64(part.min(1.0)).max(ROTA_PAUSE));
        }
        let (world, is_waiting) = (&self.world, !self.queue.is_empty());
        let times = [
            run.is_full().then_some(world.now),
            self.queue.next_timer(),
            self.docket.next_deadline(world),
            world.next_ripening().filter(|_| is_waiting),
            self.queue.is_rota_due().then(|| self.rotates_at.max(world.now)),
        ];
        run.pass.stats.nodes_lacking_label = self.index.take_unlabelled();
        Pass { wake_at: times.into_iter().flatten().min(), ..run.pass }
    }

    /// Drops what was not committed, and brings the view and the queue up to the present.
    pub(crate) fn catch_up(&mut self, now: Timestamp, reported_at: Timestamp) {
        self.undo_unconfirmed();
        if self.world.advance(now) {
            self.queue.stir();
        }
        self.world.settle();
        self.cap.advance(self.world.now);
        let is_stale = later(reported_at, self.world.settings.stale_after.0) <= now;
        if std::mem::replace(&mut self.is_stale, is_stale) && !is_stale {
            self.queue.wake_if(|_, restraint| restraint == Restraint::Stale);
        }
        if std::mem::take(&mut self.nodes_changed) {
            self.queue.wake_homeless();
        }
        self.queue.ring_timers(self.world.now);
        self.queue.regroup(&self.world);
    }

    fn review(&mut self, run: &mut Run) {
        self.docket.call_roll(&self.world);
        while let Some(closed) = (!run.is_full()).then(|| self.docket.next_closure(&self.world)).flatten() {
            self.emit(run, closed);
        }
        let mut after = 0;
        while let Some((serial, ready)) = self.docket.next_ready(&self.world, after).filter(|_| !run.is_full()) {
            after = serial;
            self.emit(run, ready);
        }
    }

    fn emit(&mut self, run: &mut Run, decision: Decision) {
        self.propose(decision.clone());
        run.pass.decisions.push(decision);
    }

    /// How many parked classes this pass may try again.
    fn rota_allowance(&self, occasion: Occasion) -> usize {
        match occasion {
            Occasion::Offline => usize::MAX,
            Occasion::Live if self.queue.rota_len() > SHORT_ROTA && self.world.now < self.rotates_at => 0,
            Occasion::Live => LONGEST_SLICE,
        }
    }

    /// Tries every class that is awake, or that freed room or quota favours.
    fn serve(&mut self, run: &mut Run) {
        let (mut turns, mut filled) = (Turns::default(), Vec::new());
        while !run.is_full() {
            self.queue.regroup(&self.world);
            if self.openings.review(&self.queue, &self.world, &mut self.index, &filled) | self.queue.take_woken() {
                turns = Turns::default();
            }
            let Some(class) = turns.next(&mut self.queue, &self.world, &mut self.index, &mut self.openings) else {
                return self.openings.close();
            };
            filled.clear();
            let Some(plan) = self.attempt(run, class) else { continue };
            let decision = self.decision(run, &plan);
            self.emit(run, decision);
            filled.extend(plan.placements.iter().map(|&(_, node)| node));
            for leaf in plan.victims.iter().filter_map(|&(task, _)| self.world.ledger.task(task).pool) {
                turns.promote(&self.world, leaf);
            }
        }
    }

    /// Finds a slot for the head of a class, or parks the class, or clears its way for another try.
    fn attempt(&mut self, run: &mut Run, class: ClassIx) -> Option<Plan> {
        let claim = Claim::of(&self.world, self.queue.head(class));
        self.holds.hand_over(&claim, |holder| self.queue.class_of(&self.world, holder) == Some(class));
        // A class that an opening roused has been through the search for victims already.
        let known = self.queue.restraint(class);
        let mut restraint = known.unwrap_or_else(|| self.restraint(&claim, run.occasion));
        let may_evict = known.is_none() && restraint == Restraint::None;
        let (mut found, effort) = self.plan(&claim, may_evict);
        run.pass.stats.attempts += 1;
        run.pass.stats.nodes_searched += effort.nodes;
        run.pass.stats.no_slot +=
            u64::from(may_evict && matches!(found, Err(Obstacle::Room { .. } | Obstacle::Gate(..))));
        if let Some(until) = found.as_ref().ok().and_then(|plan| self.capped(plan, run.occasion)) {
            self.cap.shut(until);
            (found, restraint) = (self.plan(&claim, false).0, Restraint::Cap(until));
        }
        let obstacle = match found {
            Ok(plan) => return Some(plan),
            Err(obstacle) => obstacle,
        };
        let is_curable = matches!(obstacle, Obstacle::Room { .. } | Obstacle::Gate(..));
        if is_curable && run.occasion == Occasion::Live && self.world.settings.mode == Mode::Observe {
            let displaced = self.displace_proposals(&claim, may_evict, run.newest);
            if !displaced.is_empty() {
                displaced.into_iter().for_each(|cancelled| self.emit(run, cancelled));
                return None;
            }
        }
        self.queue.park(&self.world, class, obstacle, restraint);
        if run.occasion == Occasion::Live {
            let hold = self.hold(run, &claim, obstacle);
            let now = self.world.now;
            let ends = claim.tasks.iter().filter(|_| self.back_offs.bars_any());
            let ends = ends.filter_map(|&task| self.back_offs.next_end(&self.world.task(task).id, now));
            let until = match restraint {
                Restraint::Delay(until) | Restraint::BackOff(until) | Restraint::Cap(until) => Some(until),
                Restraint::None | Restraint::RulesOff | Restraint::Stale => None,
            };
            self.queue.set_timer(class, ends.chain(until).chain(hold).min().filter(|_| is_curable));
        }
        None
    }

    pub(crate) fn plan(&mut self, claim: &Claim, may_evict: bool) -> (Result<Plan, Obstacle>, Effort) {
        let (holds, back_offs, is_stale) = (&self.holds, &self.back_offs, self.is_stale);
        let is_barred = |world: &World, task: TaskIx, node: NodeIx| {
            let id = || &world.task(task).id;
            // On a silent cluster each decision would only expire, so a task gets no second one.
            holds.bars(node, claim)
                || (back_offs.bars_any() && back_offs.bars(id(), &world.ledger.node(node).node.name, world.now))
                || (is_stale && back_offs.has_failed_to_start(id()))
        };
        let (world, index) = (&mut self.world, &mut self.index);
        let mut planner = Planner {
            world,
            index,
            claim,
            is_barred: &is_barred,
            chooser: self.chooser.as_deref(),
            effort: Effort::default(),
        };
        (planner.plan(may_evict), planner.effort)
    }

    pub(crate) fn restraint(&self, claim: &Claim, occasion: Occasion) -> Restraint {
        let (world, settings) = (&self.world, &self.world.settings.preemption);
        let ripe = later(claim.since, settings.delay.0);
        let failed = claim.tasks.iter().filter(|_| self.back_offs.bars_any());
        let backed_off = failed.filter_map(|&task| self.back_offs.evicts_from(&world.task(task).id)).max();
        if self.is_stale {
            Restraint::Stale
        } else if settings.rules.is_empty() || settings.max_evictions_per_minute == Some(0) {
            Restraint::RulesOff
        } else if ripe > world.now {
            Restraint::Delay(ripe)
        } else if let Some(until) = backed_off.filter(|&until| until > world.now) {
            Restraint::BackOff(until)
        } else {
            self.cap.shut_until().filter(|_| self.enforces(occasion)).map_or(Restraint::None, Restraint::Cap)
        }
    }

    /// Until when the cap on evictions keeps a plan waiting.
    pub(crate) fn capped(&self, plan: &Plan, occasion: Occasion) -> Option<Timestamp> {
        let counts = self.enforces(occasion) && !plan.victims.is_empty();
        counts.then(|| self.cap.wait_for(&self.world, plan.victims.len())).flatten()
    }

    fn enforces(&self, occasion: Occasion) -> bool {
        occasion == Occasion::Live && self.world.settings.mode == Mode::Enforce
    }

    /// Makes, reviews or ends the hold of a claim that found no slot. Returns when to look at it again.
    fn hold(&mut self, run: &mut Run, claim: &Claim, obstacle: Obstacle) -> Option<Timestamp> {
        let is_owed = matches!(obstacle, Obstacle::Room { .. }) && claim.stakes.iter().all(|stake| stake.is_entitled());
        if !is_owed || !self.enforces(run.occasion) || self.is_stale {
            self.release_hold(claim.tasks[0]);
            return None;
        }
        let due = self.holds.due(&self.world, claim)?;
        if due > self.world.now {
            return Some(due);
        } else if run.holds_left == 0 {
            return Some(later(self.world.now, HOLD_PAUSE));
        }
        run.holds_left -= 1;
        claim.stakes.iter().for_each(|stake| self.world.survey(stake.partition));
        let (world, back_offs) = (&self.world, &self.back_offs);
        let is_barred =
            |task, node| back_offs.bars(&world.task(task).id, &world.ledger.node(node).node.name, world.now);
        self.holds.pursue(world, claim, is_barred).into_iter().for_each(|node| self.openings.free_node(node));
        self.holds.due(world, claim)
    }

    fn decision(&self, run: &mut Run, plan: &Plan) -> Decision {
        let is_free =
            || run.occasion == Occasion::Offline || self.docket.is_free(&self.world, &plan.placements, Serial::MAX);
        let state = if run.occasion == Occasion::Live && self.world.settings.mode == Mode::Observe {
            DecisionState::Proposed
        } else if plan.victims.is_empty() && is_free() {
            DecisionState::Ready
        } else {
            DecisionState::Evicting
        };
        describe(&self.world, plan, (run.next_id)(), state)
    }
}

pub(crate) fn describe(world: &World, plan: &Plan, id: Name, state: DecisionState) -> Decision {
    let path =
        |task| world.ledger.tree()[world.ledger.task(task).pool.expect("a plan names managed tasks")].path.clone();
    let name = |node| world.ledger.node(node).node.name.clone();
    // A leader's loss includes the rest of its job, each task counted once.
    let has_leader = plan.victims.iter().any(|&(task, _)| world.task(task).leader);
    let mut counted = HashSet::from_iter(plan.victims.iter().filter(|_| has_leader).map(|&(task, _)| task));
    let victims = plan.victims.iter().map(|&(task, rule)| {
        let job = world.seat(task).job().filter(|_| world.task(task).leader);
        let others = job.into_iter().flat_map(|job| &world.jobs[job].members);
        let dying = others.filter(|&&other| world.seat(other).at.is_some() && counted.insert(other));
        Victim {
            task: world.task(task).id.clone(),
            rule,
            pool: path(task),
            node: name(world.ledger.task(task).node.expect("a victim runs")),
            lost_work: dying.fold(world.lost_work(task), |sum, &other| sum + world.lost_work(other)),
        }
    });
    let placement = |&(task, node)| Placement { task: world.task(task).id.clone(), node: name(node) };
    Decision {
        id,
        state,
        pool: path(plan.placements[0].0),
        placements: plan.placements.iter().map(placement).collect(),
        victims: victims.collect(),
        approximate: plan.is_approximate,
        created_at: world.now,
        updated_at: world.now,
        failure: None,
    }
}
