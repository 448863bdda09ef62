//! What could be evicted from each node, priced. A lot is a task alone, or a gang's running members.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use respool_common::{
    PoolIx,
    ledger::{NodeIx, PartitionIx, TaskIx, Vector},
};
use smallvec::{SmallVec, smallvec};

use super::{Aspect, GroupIx, Role, Tier, World};
use crate::cost::{Cost, PER_VICTIM, Rank};

#[derive(Clone, Debug)]
pub(crate) struct Lot {
    /// A member on this node.
    pub task: TaskIx,
    pub pool: PoolIx,
    pub tier: Tier,
    /// The rank by which the rules judge it.
    pub rank: Rank,
    /// The highest rank that dies with it.
    pub top: Rank,
    /// What its going frees on this node.
    pub frees: Arc<Vector>,
    loss: Loss,
    /// For a gang, what it frees in this node's partition.
    whole: Option<Box<Vector>>,
    /// Whether it holds a leader, so that other tasks die with it.
    pub leads: bool,
}

impl Lot {
    /// What its pool is rid of.
    pub fn request(&self) -> &Vector {
        self.whole.as_deref().unwrap_or(&self.frees)
    }

    /// Its members' lost work at [`World::clock`], with the tie-break by number.
    pub fn work(&self, clock: f64) -> f64 {
        self.loss.at(clock) + PER_VICTIM * f64::from(self.loss.tasks)
    }

    /// Whether it is one task, which takes no other with it.
    pub fn is_plain(&self) -> bool {
        self.whole.is_none() && !self.leads
    }
}

/// Lost work as a function of time.
#[derive(Clone, Copy, Debug, Default)]
struct Loss {
    /// The sum of the dominant shares.
    rate: f64,
    /// When the unsaved work began, averaged by share.
    since: f64,
    tasks: u32,
}

impl Loss {
    fn at(self, clock: f64) -> f64 {
        self.rate * (clock - self.since).max(0.0)
    }

    fn add(&mut self, other: Self) {
        let rate = self.rate + other.rate;
        let since = if rate > 0.0 { self.since + (other.since - self.since) * (other.rate / rate) } else { 0.0 };
        *self = Self { rate, since, tasks: self.tasks + other.tasks };
    }
}

/// The members of a job or gang that are on nodes.
#[derive(Clone, Debug)]
pub(super) struct Summary {
    lowest: Rank,
    highest: Rank,
    /// `MAX` if one of them cannot be evicted.
    evictable_at: Timestamp,
    loss: Loss,
    requests: SmallVec<[(PartitionIx, Vector); 1]>,
}

impl World {
    /// Now, in the seconds of [`Lot::work`].
    pub fn clock(&self) -> f64 {
        self.seconds(self.now)
    }

    /// The tasks that go when a lot is evicted.
    pub fn members(&self, lot: &Lot) -> SmallVec<[TaskIx; 4]> {
        match self.seat(lot.task).gang() {
            Some(gang) => {
                self.gangs[gang].members.iter().copied().filter(|&task| self.seat(task).at.is_some()).collect()
            }
            None => smallvec![lot.task],
        }
    }

    /// The lot that a task is the first member of on its node.
    pub fn lot_of(&self, task: TaskIx) -> Option<&Lot> {
        self.site(self.seat(task).at?).lots.iter().find(|lot| lot.task == task)
    }

    /// The jobs that die with a lot.
    pub fn jobs_led_by(&self, lot: &Lot) -> impl Iterator<Item = GroupIx> + use<'_> {
        let leaders = match self.seat(lot.task).gang() {
            _ if !lot.leads => SmallVec::new(),
            Some(gang) => self.gangs[gang].leaders.clone(),
            None => smallvec![lot.task],
        };
        leaders.into_iter().filter(|&leader| self.seat(leader).at.is_some()).filter_map(|task| self.seat(task).job())
    }

    /// The work lost by the tasks that would die with these lots' leaders, beyond the lots' own.
    pub fn collateral<'a>(&self, lots: impl Iterator<Item = &'a Lot> + Clone) -> f64 {
        let mut jobs = SmallVec::<[GroupIx; 4]>::from_iter(lots.clone().flat_map(|lot| self.jobs_led_by(lot)));
        if jobs.is_empty() {
            return 0.0;
        }
        jobs.sort_unstable();
        jobs.dedup();
        let whole = |&job: &GroupIx| self.jobs[job].summary.as_ref().map_or(0.0, |job| job.loss.at(self.clock()));
        let in_jobs = |&task: &TaskIx| self.seat(task).job().is_some_and(|job| jobs.contains(&job));
        let counted =
            lots.flat_map(|lot| self.members(lot)).filter(in_jobs).map(|task| self.loss(task).at(self.clock()));
        (jobs.iter().map(whole).sum::<f64>() - counted.sum::<f64>()).max(0.0)
    }

    /// What evicting a running task now would lose, by the partition's exact capacity.
    pub fn lost_work(&self, task: TaskIx) -> f64 {
        let entry = self.ledger.task(task);
        let sums = &self.ledger.partitions()[entry.partition];
        let shares = entry.request.iter().filter(|&(kind, _)| sums.capacity(kind) > 0);
        let rate = shares.map(|(kind, amount)| amount as f64 / sums.capacity(kind) as f64).fold(0.0, f64::max);
        Loss { rate, ..self.loss(task) }.at(self.clock())
    }

    /// The largest part of its partition that a request is.
    pub fn dominant_share(&self, partition: PartitionIx, request: &Vector) -> f64 {
        request
            .iter()
            .map(|(kind, amount)| amount as i64 as f64 * self.zones[partition].price(kind))
            .fold(0.0, f64::max)
    }

    /// From when a task on a node may be evicted. `MAX` if not at all.
    pub fn evictable_at(&self, task: TaskIx) -> Timestamp {
        let spec = self.task(task);
        if !spec.evictable || self.seat(task).role != Role::Free {
            return Timestamp::MAX;
        }
        let ripe = later(spec.started_at.unwrap_or(self.now), self.settings.preemption.min_runtime.0);
        if self.spared.is_empty() { ripe } else { self.spared.get(&spec.id).map_or(ripe, |&until| ripe.max(until)) }
    }

    pub(super) fn draw_up_lots(&mut self, partition: PartitionIx) {
        while let Some(job) = self.jobs.next_disturbed() {
            for leader in self.jobs[job].leaders.clone() {
                self.seat(leader).gang().inspect(|&gang| self.gangs.disturb(gang));
                self.seats[leader.0 as usize].at.inspect(|&node| self.touch(node, Aspect::Lots));
            }
        }
        while let Some(gang) = self.gangs.next_disturbed() {
            for member in self.gangs[gang].members.clone() {
                self.seats[member.0 as usize].at.inspect(|&node| self.touch(node, Aspect::Lots));
            }
        }
        for slot in std::mem::take(&mut self.zones[partition].outdated) {
            self.zones[partition].node(slot).inspect(|&node| self.draw_up(node));
        }
    }

    fn draw_up(&mut self, node: NodeIx) {
        let site = &mut self.sites[node.0 as usize];
        site.lots_outdated = false;
        let (mut lots, partition) = (std::mem::take(&mut site.lots), site.partition);
        lots.clear();
        lots.reserve_exact(site.tasks.len());
        let mut next_ripe = Timestamp::MAX;
        for index in 0..self.site(node).tasks.len() {
            let task = self.site(node).tasks[index];
            let gang = self.seat(task).gang();
            if let Some(lot) = gang.and_then(|_| lots.iter_mut().find(|lot| self.seat(lot.task).gang() == gang)) {
                Arc::make_mut(&mut lot.frees).add(&self.ledger.task(task).request, 1);
                continue;
            }
            match self.lot(partition, task) {
                Ok(mut lot) => {
                    self.grade(node, &mut lot);
                    lots.push(lot);
                }
                Err(ripe) => next_ripe = next_ripe.min(ripe),
            }
        }
        if next_ripe < Timestamp::MAX {
            self.ripening.insert((next_ripe, node));
        }
        let clock = self.clock();
        lots.sort_unstable_by(|a, b| a.top.cmp(&b.top).then(a.work(clock).total_cmp(&b.work(clock))));
        let mut cheapest = [Cost::NEVER.coarse(); Tier::COUNT];
        for lot in lots.iter().rev() {
            cheapest[lot.tier.index()..].fill(Cost::new(lot.top, lot.work(clock)).coarse());
        }
        let site = &mut self.sites[node.0 as usize];
        (site.lots, site.cheapest) = (lots, cheapest);
    }

    /// The lot of a task, or the time from which it has one.
    fn lot(&mut self, partition: PartitionIx, task: TaskIx) -> Result<Lot, Timestamp> {
        let (entry, seat) = (self.ledger.task(task), *self.seat(task));
        let (pool, frees, leads) = (entry.pool.ok_or(Timestamp::MAX)?, entry.request.clone(), entry.task.leader);
        let (rank, loss) = (seat.rank, self.loss(task));
        let mut lot = Lot { task, pool, tier: Tier::ANY, rank, top: rank, frees, loss, whole: None, leads };
        let mut evictable_at = self.evictable_at(task);
        if let Some(gang) = seat.gang() {
            let summary = self.gangs[gang].summary.take().unwrap_or_else(|| self.summarise(&self.gangs[gang].members));
            let here = summary.requests.iter().find(|(other, _)| *other == partition);
            lot.whole = here.map(|(_, request)| Box::new(request.clone()));
            (lot.rank, lot.top, lot.loss) = (summary.lowest, summary.highest, summary.loss);
            lot.leads = !self.gangs[gang].leaders.is_empty();
            evictable_at = summary.evictable_at;
            self.gangs[gang].summary = Some(summary);
        }
        if lot.leads {
            for job in Vec::from_iter(self.jobs_led_by(&lot)) {
                let summary = self.jobs[job].summary.take().unwrap_or_else(|| self.summarise(&self.jobs[job].members));
                // Whatever protects one task of the job protects its leader.
                (lot.rank, lot.top) = (lot.rank.max(summary.highest), lot.top.max(summary.highest));
                evictable_at = evictable_at.max(summary.evictable_at);
                self.jobs[job].summary = Some(summary);
            }
        }
        if evictable_at <= self.now { Ok(lot) } else { Err(evictable_at) }
    }

    fn summarise(&self, members: &[TaskIx]) -> Box<Summary> {
        let (lowest, highest, evictable_at) = (Rank::HIGHEST, Rank::LOWEST, Timestamp::MIN);
        let mut summary = Summary { lowest, highest, evictable_at, loss: Loss::default(), requests: SmallVec::new() };
        for &task in members {
            let seat = self.seat(task);
            let Some(node) = seat.at else { continue };
            (summary.lowest, summary.highest) = (summary.lowest.min(seat.rank), summary.highest.max(seat.rank));
            summary.evictable_at = summary.evictable_at.max(self.evictable_at(task));
            summary.loss.add(self.loss(task));
            let (partition, request) = (self.site(node).partition, &self.ledger.task(task).request);
            match summary.requests.iter_mut().find(|(other, _)| *other == partition) {
                Some((_, sum)) => sum.add(request, 1),
                None => summary.requests.push((partition, Vector::clone(request))),
            }
        }
        Box::new(summary)
    }

    fn loss(&self, task: TaskIx) -> Loss {
        let entry = self.ledger.task(task);
        // A checkpoint from an earlier run saves nothing of this one.
        let since = entry.task.checkpointed_at.max(entry.task.started_at).unwrap_or(self.now);
        Loss { rate: self.dominant_share(entry.partition, &entry.request), since: self.seconds(since), tasks: 1 }
    }

    fn seconds(&self, time: Timestamp) -> f64 {
        time.duration_since(self.origin.unwrap_or(time)).as_secs_f64()
    }
}

/// A time plus a length, or the end of time.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    if by.is_zero() { time } else { time.checked_add(by).unwrap_or(Timestamp::MAX) }
}
