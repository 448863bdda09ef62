//! One cluster's engine, and how changes and decisions enter it.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashSet;
use jiff::Timestamp;
use respool_common::{
    Changes, Decision, DecisionState, Ledger, Name, Node, Task, Tree,
    ledger::{NodeIx, TaskIx},
};

use crate::{
    chooser::Chooser,
    holds::Holds,
    life::{BackOffs, Cap, Docket, Open},
    queue::{Openings, Queue, Restraint},
    search::Index,
    world::{Role, World},
};

/// Follows one cluster and its decisions. [`Self::pass`] says what to decide next.
#[derive(Clone, Debug)]
pub struct Preemptor {
    pub(crate) world: World,
    pub(crate) index: Index,
    pub(crate) queue: Queue,
    pub(crate) openings: Openings,
    pub(crate) holds: Holds,
    pub(crate) docket: Docket,
    pub(crate) back_offs: BackOffs,
    pub(crate) cap: Cap,
    pub(crate) chooser: Option<Arc<dyn Chooser>>,
    /// What the last pass proposed and has not come back, in order. It is in the view until the next pass undoes it.
    unconfirmed: VecDeque<Unconfirmed>,
    /// The waiting tasks that have had their chance to displace proposals.
    pub(crate) displacers: HashSet<TaskIx>,
    pub(crate) nodes_changed: bool,
    pub(crate) is_stale: bool,
    /// When a long rota next has a turn.
    pub(crate) rotates_at: Timestamp,
}

#[derive(Clone, Debug)]
struct Unconfirmed {
    id: Name,
    state: DecisionState,
    before: Option<Open>,
}

impl Preemptor {
    /// `decisions` are the open ones and those that closed lately, oldest first.
    pub fn new(ledger: Ledger, decisions: Vec<Decision>) -> Self {
        let mut preemptor = Self {
            world: World::new(ledger),
            index: Index::default(),
            queue: Queue::default(),
            openings: Openings::default(),
            holds: Holds::default(),
            docket: Docket::default(),
            back_offs: BackOffs::default(),
            cap: Cap::default(),
            chooser: None,
            unconfirmed: VecDeque::new(),
            displacers: HashSet::default(),
            nodes_changed: false,
            is_stale: false,
            rotates_at: Timestamp::MIN,
        };
        for task in Vec::from_iter(preemptor.ledger().tasks().map(|(task, _)| task)) {
            preemptor.world.enrol(task);
            preemptor.seat(task);
        }
        decisions.into_iter().for_each(|decision| preemptor.record(decision));
        preemptor
    }

    /// Leaves the choice of nodes and victims to another.
    pub fn set_chooser(&mut self, chooser: Arc<dyn Chooser>) {
        self.chooser = Some(chooser);
    }

    pub fn ledger(&self) -> &Ledger {
        &self.world.ledger
    }

    /// Moves to another configuration. Every waiting task is tried again, and holds are made afresh.
    pub fn set_tree(&mut self, tree: Arc<Tree>) {
        if tree == *self.ledger().tree() {
            return;
        }
        self.undo_unconfirmed();
        let renumbering = self.ledger().renumbering(tree);
        renumbering.crossing.iter().for_each(|&task| self.world.withdraw(task));
        self.world.renumber(&renumbering);
        self.index.forget_pools();
        self.docket.reconsider();
        self.cap.reopen();
        (self.queue, self.openings, self.holds, self.displacers) = Default::default();
        for &task in &renumbering.crossing {
            self.world.enrol(task);
            self.seat(task);
        }
        let waiting = self.ledger().partitions().iter().flat_map(|partition| partition.waiting());
        Vec::from_iter(waiting).into_iter().for_each(|task| self.enqueue(task));
    }

    /// Enters changes that have been checked against this cluster.
    pub fn apply(&mut self, mut changes: Changes) {
        // A full state always brings its totals, and is no news for that.
        changes.totals.take_if(|totals| totals == self.ledger().totals());
        if changes.is_empty() {
            return;
        }
        self.queue.stir();
        changes.removed_tasks.iter().for_each(|id| self.remove_task(id));
        let nodes = self.ledger().nodes().len();
        changes.nodes.into_iter().for_each(|node| self.put_node(node));
        if self.ledger().nodes().len() > nodes {
            self.reseat_stranded();
        }
        changes.tasks.into_iter().for_each(|task| _ = self.put_task(task));
        changes.removed_nodes.iter().for_each(|name| self.remove_node(name));
        if let Some(totals) = changes.totals {
            self.world.ledger.set_totals(totals);
        }
    }

    /// Enters a decision as the store has committed it. A record that is already known changes nothing.
    pub fn record(&mut self, decision: Decision) {
        let is_this = |entry: &Unconfirmed| entry.id == decision.id && entry.state == decision.state;
        if self.unconfirmed.pop_front_if(|entry| is_this(entry)).is_some() {
            if !decision.state.is_open() {
                self.docket.note_closed(&decision.id);
            }
            return;
        }
        let committed = match self.unconfirmed.iter().find(|entry| entry.id == decision.id) {
            Some(entry) => entry.before.as_ref(),
            None => self.docket.get(&decision.id),
        };
        if self.docket.was_closed(&decision.id) || committed.is_some_and(|open| open.decision.state >= decision.state) {
            return;
        }
        self.undo_unconfirmed();
        if !decision.state.is_open() {
            self.docket.note_closed(&decision.id);
        }
        self.enter(decision);
    }

    /// Enters a decision of this pass, for as long as the store may yet commit it.
    pub(crate) fn propose(&mut self, decision: Decision) {
        let (id, state) = (decision.id.clone(), decision.state);
        let before = self.enter(decision);
        self.unconfirmed.push_back(Unconfirmed { id, state, before });
    }

    pub(crate) fn undo_unconfirmed(&mut self) {
        if self.unconfirmed.is_empty() {
            return;
        }
        while let Some(Unconfirmed { id, before, .. }) = self.unconfirmed.pop_back() {
            let is_new = before.is_none();
            if let Some(undone) = self.replace(&id, before).filter(|_| is_new) {
                self.cap.uncount(&undone.decision);
            }
        }
        self.queue.wake_if(|_, restraint| matches!(restraint, Restraint::Cap(_)));
    }

    /// Returns the decision as it was, if it was open.
    fn enter(&mut self, decision: Decision) -> Option<Open> {
        match decision.state {
            // A cancelled decision may have been only a proposal. One that evicted was counted while it did.
            DecisionState::Proposed | DecisionState::Cancelled => {}
            DecisionState::Evicting | DecisionState::Ready | DecisionState::Done => self.cap.count(&decision),
            DecisionState::Refused | DecisionState::Expired => {
                self.cap.count(&decision);
                self.back_offs.note(&mut self.world, &decision);
                // A task that is to leave a node alone needs a class of its own.
                self.reseat_all(&decision);
            }
        }
        let id = decision.id.clone();
        let open = decision.state.is_open().then(|| self.docket.successor(decision));
        self.replace(&id, open)
    }

    fn replace(&mut self, id: &Name, open: Option<Open>) -> Option<Open> {
        self.queue.stir();
        let before = self.docket.remove(id);
        let named = open.as_ref().or(before.as_ref()).into_iter().flat_map(|open| open.decision.tasks());
        let tasks = Vec::from_iter(named.filter_map(|task| self.world.ledger.find_task(task)));
        open.into_iter().for_each(|open| self.docket.insert(open));
        self.reseat(&tasks);
        before
    }

    fn reseat_all(&mut self, decision: &Decision) {
        self.reseat(&Vec::from_iter(decision.tasks().filter_map(|task| self.world.ledger.find_task(task))));
    }

    /// A node may come back before the decisions that placed tasks on it are cancelled. They hold its room again.
    fn reseat_stranded(&mut self) {
        let placements = self.docket.up_to(self.docket.newest()).flat_map(|decision| &decision.placements);
        let tasks = placements.filter_map(|placement| self.world.ledger.find_task(&placement.task));
        self.reseat(&Vec::from_iter(tasks.filter(|&task| self.world.seat(task).at.is_none())));
    }

    /// All leave before any sits, so that no node looks too full on the way.
    fn reseat(&mut self, tasks: &[TaskIx]) {
        for &task in tasks {
            self.unseat(task);
            self.world.lift(task);
        }
        tasks.iter().for_each(|&task| self.seat(task));
    }

    pub(crate) fn put_task(&mut self, task: Task) -> TaskIx {
        if let Some(known) = self.world.ledger.find_task(&task.id) {
            self.unseat(known);
            self.world.withdraw(known);
        }
        let task = self.world.ledger.put_task(task);
        self.world.enrol(task);
        self.seat(task);
        task
    }

    pub(crate) fn remove_task(&mut self, id: &Name) {
        let Some(task) = self.world.ledger.find_task(id) else { return };
        self.unseat(task);
        self.world.withdraw(task);
        self.world.ledger.remove_task(id);
        self.displacers.remove(&task);
        self.docket.note(id, false);
        self.back_offs.forget(&mut self.world, id);
    }

    fn put_node(&mut self, node: Node) {
        let tasks = self.world.ledger.find_node(&node.name).map(|known| self.clear_node(known)).unwrap_or_default();
        let node = self.world.ledger.put_node(node);
        self.world.open_site(node);
        for task in tasks {
            self.world.enrol(task);
            self.seat(task);
        }
        self.openings.free_node(node);
        self.nodes_changed = true;
    }

    fn remove_node(&mut self, name: &Name) {
        let Some(node) = self.world.ledger.find_node(name) else { return };
        let running = self.world.ledger.node(node).tasks.iter().map(|&task| self.world.task(task).id.clone());
        Vec::from_iter(running).iter().for_each(|id| self.remove_task(id));
        let placed = self.clear_node(node);
        self.world.ledger.remove_node(name);
        self.openings.forget_node(node);
        for task in placed {
            self.world.enrol(task);
            self.seat(task);
        }
    }

    /// Takes a node out of the view. Returns the tasks that were on it, to be entered again.
    fn clear_node(&mut self, node: NodeIx) -> Vec<TaskIx> {
        let world = &self.world;
        let leaving = world.ledger.node(node).tasks.iter().filter(|&&task| world.seat(task).role == Role::Leaving);
        let tasks = Vec::from_iter(world.site(node).tasks.iter().chain(leaving).copied());
        for &task in &tasks {
            self.unseat(task);
            self.world.withdraw(task);
        }
        if let Some(holder) = self.holds.holder(node) {
            self.release_hold(holder);
            self.wake(holder);
        }
        self.world.close_site(node);
        tasks
    }

    /// Gives a task the role and node that the ledger and the open decisions say.
    fn seat(&mut self, task: TaskIx) {
        let (role, at) = self.docket.role_of(&self.world, task);
        self.world.assign(task, role, at);
        let (world, id) = (&self.world, &self.world.task(task).id);
        if role != Role::Free {
            self.docket.note(id, world.ledger.task(task).node.is_some());
        }
        if let Some(site) = at.map(|node| world.site(node)).filter(|site| site.free.iter().any(|(_, free)| free < 0)) {
            let placed = site.tasks.iter().filter(|&&other| world.seat(other).role != Role::Free);
            placed.for_each(|&other| self.docket.note(&world.task(other).id, false));
        }
        self.enqueue(task);
    }

    fn enqueue(&mut self, task: TaskIx) {
        self.queue.enter(&self.world, task, self.back_offs.has_failed_to_start(&self.world.task(task).id));
    }

    /// Tells the queue that a task is about to leave its place, in the queue or on a node.
    fn unseat(&mut self, task: TaskIx) {
        self.queue.leave(&self.world, task);
        if self.world.is_queued(task) {
            self.release_hold(task);
            self.holds.forget(task);
        }
        let Some(node) = self.world.seat(task).at else { return };
        match self.holds.holder(node) {
            Some(holder) => self.wake(holder),
            None => self.openings.free_node(node),
        }
        self.world.ledger.task(task).pool.inspect(|&leaf| self.openings.free_quota(leaf));
    }

    pub(crate) fn release_hold(&mut self, task: TaskIx) {
        let Some(pool) = self.world.ledger.task(task).pool else { return };
        self.holds.release(pool, task).into_iter().for_each(|node| self.openings.free_node(node));
    }

    fn wake(&mut self, task: TaskIx) {
        self.queue.class_of(&self.world, task).inspect(|&class| self.queue.wake(class));
    }
}
