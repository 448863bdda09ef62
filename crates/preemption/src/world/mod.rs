//! The cluster as it will be once every open decision is carried out: victims gone, placed tasks on their nodes.
//!
//! Every decision is made against this one view, which is why none takes the room, quota or victims of another.

mod books;
mod groups;
mod log;
mod lots;
mod marks;
mod pressure;
mod roll;
mod zone;

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::Timestamp;
use respool_capacity::{Allocation, Calculator};
use respool_common::{
    Amount, ClusterSettings, Ledger, Name, PoolIx, Task,
    ledger::{NodeIx, PartitionIx, Renumbering, TaskIx, Vector},
};

use self::groups::{Groups, Membership};
pub(crate) use self::{
    books::{Bound, Gate},
    groups::GroupIx,
    log::{Aspect, Log},
    lots::{Lot, later},
    marks::Tier,
    zone::Zone,
};
use crate::cost::Rank;

/// What an open decision has made of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Free,
    /// It waits, and has room on a node once some victims have gone.
    Placed,
    /// It waits, and may start.
    Ready,
    /// A victim that still runs.
    Leaving,
    /// Named by a decision in some other way, so neither to be placed nor evicted.
    Claimed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seat {
    /// Its node in this view.
    pub at: Option<NodeIx>,
    pub role: Role,
    pub rank: Rank,
    /// `None` if it is unmanaged.
    job: Option<Membership>,
    gang: Option<Membership>,
}

impl Seat {
    pub fn job(&self) -> Option<GroupIx> {
        self.job.map(|membership| membership.group)
    }

    pub fn gang(&self) -> Option<GroupIx> {
        self.gang.map(|membership| membership.group)
    }
}

/// A node in this view.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub partition: PartitionIx,
    /// Its position in its [`Zone`].
    pub slot: usize,
    /// Negative where it is overcommitted.
    pub free: Vector,
    pub tasks: Vec<TaskIx>,
    /// How many victims still run here.
    pub leaving: u32,
    /// How much constrained tasks seek it.
    pub pressure: u8,
    /// What could be evicted here, cheapest first. Valid after [`World::survey`].
    pub lots: Vec<Lot>,
    /// For each tier, the coarse cost of its cheapest lot when they were drawn up.
    pub cheapest: [u64; Tier::COUNT],
    lots_outdated: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct World {
    pub ledger: Ledger,
    pub settings: ClusterSettings,
    /// Never goes back, since bounds on lost work rely on that.
    pub now: Timestamp,
    pub jobs: Groups,
    pub gangs: Groups,
    /// How many victims still run.
    pub leaving: usize,
    /// Victims that are left alone, and until when.
    spared: HashMap<Name, Timestamp>,
    /// When a task on a node next becomes evictable.
    ripening: BTreeSet<(Timestamp, NodeIx)>,
    calculator: Calculator,
    /// Lost work is reckoned in seconds from here, where a float is exact enough.
    origin: Option<Timestamp>,
    seats: Vec<Seat>,
    sites: Vec<Site>,
    zones: Vec<Zone>,
    /// By pool, the jobs that are on nodes.
    job_counts: Vec<u32>,
}

impl World {
    /// With the ledger's nodes. Its tasks are to be [enrolled](Self::enrol).
    pub fn new(ledger: Ledger) -> Self {
        let tasks = ledger.tasks().len() * 5 / 4;
        let mut world = Self {
            settings: ledger.tree().cluster(ledger.name()),
            now: Timestamp::MIN,
            jobs: Groups::new(|task| Some(task.job()), tasks),
            gangs: Groups::new(|task| task.gang.as_ref(), 0),
            leaving: 0,
            spared: HashMap::default(),
            ripening: BTreeSet::new(),
            calculator: Calculator::default(),
            origin: None,
            seats: Vec::with_capacity(tasks),
            sites: Vec::new(),
            zones: Vec::new(),
            job_counts: vec![0; ledger.tree().pools().len()],
            ledger,
        };
        // With like nodes side by side, a search rules out whole rows of them.
        let mut nodes = Vec::from_iter(world.ledger.nodes().map(|(node, _)| node));
        nodes.sort_by(|&a, &b| world.ledger.node(a).capacity.iter().cmp(world.ledger.node(b).capacity.iter()));
        nodes.into_iter().for_each(|node| world.open_site(node));
        world
    }

    pub fn seat(&self, task: TaskIx) -> &Seat {
        &self.seats[task.0 as usize]
    }

    pub fn site(&self, node: NodeIx) -> &Site {
        &self.sites[node.0 as usize]
    }

    pub fn zone(&self, partition: PartitionIx) -> &Zone {
        &self.zones[partition]
    }

    pub fn task(&self, task: TaskIx) -> &Task {
        &self.ledger.task(task).task
    }

    /// Valid after [`Self::settle`].
    pub fn quotas(&self, partition: PartitionIx) -> &Allocation {
        self.calculator.partition(partition)
    }

    /// Whether a task waits for a decision.
    pub fn is_queued(&self, task: TaskIx) -> bool {
        self.seat(task).role == Role::Free && self.ledger.task(task).node.is_none()
    }

    /// Moves the clock. Returns whether some task has become evictable.
    pub fn advance(&mut self, now: Timestamp) -> bool {
        self.now = self.now.max(now);
        self.origin.get_or_insert(now);
        let mut ripened = false;
        while let Some(&(_, node)) = self.ripening.first().filter(|(time, _)| *time <= self.now) {
            self.ripening.pop_first();
            if self.zones[self.site(node).partition].has(self.site(node).slot, node) {
                self.touch(node, Aspect::Lots);
                ripened = true;
            }
        }
        ripened
    }

    pub fn next_ripening(&self) -> Option<Timestamp> {
        self.ripening.first().map(|&(time, _)| time)
    }

    /// Brings guarantees, limits and entitlements up to date with the ledger.
    pub fn settle(&mut self) {
        self.calculator.update(&self.ledger);
        self.add_zones();
        for partition in 0..self.zones.len() {
            self.reprice(partition);
            self.gauge(partition);
        }
    }

    /// Moves to another tree. The tasks that gain or lose a pool must have been withdrawn.
    pub fn renumber(&mut self, renumbering: &Renumbering) {
        self.ledger.renumber(renumbering);
        let (tree, mut counts) = (self.ledger.tree(), vec![0; self.ledger.tree().pools().len()]);
        for (old, &count) in (0..).zip(&self.job_counts) {
            renumbering.pool(PoolIx(old)).inspect(|new| counts[new.index()] = count);
        }
        self.job_counts = counts;
        let before = std::mem::replace(&mut self.settings, tree.cluster(self.ledger.name()));
        for (zone, partition) in self.zones.iter_mut().zip(self.ledger.partitions()) {
            zone.renumber(renumbering, &self.ledger, partition.name());
        }
        if !renumbering.is_identity() {
            // The lots of a pool that has gone are on nodes that are to be drawn up again.
            let lots = self.sites.iter_mut().flat_map(|site| &mut site.lots);
            lots.for_each(|lot| lot.pool = renumbering.pool(lot.pool).unwrap_or(PoolIx::ROOT));
        }
        if before.preemption.min_runtime != self.settings.preemption.min_runtime {
            self.touch_all();
        }
    }

    /// Leaves a victim alone until then, or no longer.
    pub fn spare(&mut self, id: &Name, until: Option<Timestamp>) {
        match until {
            Some(until) => self.spared.insert(id.clone(), until),
            None => self.spared.remove(id),
        };
        if let Some((task, node)) = self.ledger.find_task(id).and_then(|task| Some((task, self.seat(task).at?))) {
            self.disturb(task, node);
        }
    }

    /// Enters a node that the ledger has just been given, with no tasks on it.
    pub fn open_site(&mut self, node: NodeIx) {
        self.add_zones();
        let (entry, index) = (self.ledger.node(node), node.0 as usize);
        if self.sites.len() <= index {
            self.sites.resize_with(index + 1, Site::default);
        }
        let (partition, free) = (entry.partition, entry.capacity.clone());
        self.sites[index] = Site { partition, slot: self.zones[partition].add(node), free, ..Site::default() };
        self.touch(node, Aspect::Node);
    }

    /// Takes out a node whose tasks have been withdrawn.
    pub fn close_site(&mut self, node: NodeIx) {
        let site = &self.sites[node.0 as usize];
        self.zones[site.partition].remove(site.slot);
    }

    /// Enters a task that the ledger has just been given, on no node yet.
    pub fn enrol(&mut self, task: TaskIx) {
        self.add_zones();
        self.count_demand(task, 1);
        let (entry, index) = (self.ledger.task(task), task.0 as usize);
        if self.seats.len() <= index {
            self.seats.resize(index + 1, Seat::default());
        }
        self.seats[index] = Seat {
            rank: Rank::of(&entry.task),
            job: self.jobs.join(&self.ledger, task),
            gang: self.gangs.join(&self.ledger, task),
            ..Seat::default()
        };
    }

    /// Takes out a task before the ledger changes or drops it.
    pub fn withdraw(&mut self, task: TaskIx) {
        self.assign(task, Role::Free, None);
        self.count_demand(task, -1);
        let Seat { job, gang, .. } = *self.seat(task);
        if let Some(moved) = job.and_then(|job| self.jobs.leave(job)) {
            self.seats[moved.0 as usize].job = job;
        }
        if let Some(moved) = gang.and_then(|gang| self.gangs.leave(gang)) {
            self.seats[moved.0 as usize].gang = gang;
        }
    }

    /// Gives a task its role, and its node in this view.
    pub fn assign(&mut self, task: TaskIx, role: Role, at: Option<NodeIx>) {
        self.lift(task);
        let was_leaving = std::mem::replace(&mut self.seats[task.0 as usize].role, role) == Role::Leaving;
        if was_leaving != (role == Role::Leaving) {
            let node = self.ledger.task(task).node.expect("a leaving task runs");
            let step = if was_leaving { -1 } else { 1 };
            let site = &mut self.sites[node.0 as usize];
            site.leaving = site.leaving.wrapping_add_signed(step);
            self.leaving = self.leaving.wrapping_add_signed(step as isize);
            self.touch(node, Aspect::Room);
        }
        if let Some(node) = at {
            self.put(task, node);
        }
    }

    pub fn put(&mut self, task: TaskIx, node: NodeIx) {
        self.seats[task.0 as usize].at = Some(node);
        self.sites[node.0 as usize].tasks.push(task);
        self.post(task, node, 1);
    }

    pub fn lift(&mut self, task: TaskIx) {
        let Some(node) = self.seats[task.0 as usize].at.take() else { return };
        let tasks = &mut self.sites[node.0 as usize].tasks;
        tasks.swap_remove(tasks.iter().position(|&other| other == task).expect("a site lists its tasks"));
        self.post(task, node, -1);
    }

    /// Takes a task's room on a node (`sign` 1), or gives it back (-1), and charges no pool.
    pub fn reserve(&mut self, task: TaskIx, node: NodeIx, sign: Amount) {
        let site = &mut self.sites[node.0 as usize];
        site.free.add(&self.ledger.task(task).request, -sign);
        self.zones[site.partition].note(site.slot, Aspect::Room);
    }

    /// Notes a change to a node, and so to what could be evicted from it.
    fn touch(&mut self, node: NodeIx, aspect: Aspect) {
        let site = &mut self.sites[node.0 as usize];
        let zone = &mut self.zones[site.partition];
        if !std::mem::replace(&mut site.lots_outdated, true) {
            zone.outdated.push(site.slot);
        }
        zone.note(site.slot, aspect);
    }

    /// Notes a change to what any eviction would cost.
    fn touch_all(&mut self) {
        self.jobs.forget_summaries();
        self.gangs.forget_summaries();
        for node in Vec::from_iter(self.ledger.nodes().map(|(node, _)| node)) {
            self.touch(node, Aspect::Room);
        }
    }

    /// Notes a change to what evicting a task would cost, and so its gang and its job's leaders.
    fn disturb(&mut self, task: TaskIx, node: NodeIx) {
        self.touch(node, Aspect::Room);
        let seat = *self.seat(task);
        seat.gang().inspect(|&gang| self.gangs.disturb(gang));
        if let Some(job) = seat.job().filter(|&job| !self.jobs[job].leaders.is_empty()) {
            self.jobs.disturb(job);
        }
    }

    fn add_zones(&mut self) {
        for partition in &self.ledger.partitions()[self.zones.len()..] {
            self.zones.push(Zone::new(&self.ledger, partition.name()));
        }
    }
}
