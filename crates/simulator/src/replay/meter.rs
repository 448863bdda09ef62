//! Measures a replay as it goes.

use std::{collections::BTreeMap, time::Duration};

use foldhash::{HashMap, HashSet};
use respool_capacity::Calculator;
use respool_common::{Amount, Ledger, Name, PoolIx, PoolPath, Rule, Task, ledger::Kind};

use super::{Job, Phase, number_of, report::*};

/// The timeline is thinned by half whenever it grows to this.
const MOST_SAMPLES: usize = 400;

/// Sums over time.
#[derive(Clone, Default)]
struct Totals {
    time: Duration,
    /// By kind.
    used: Vec<f64>,
    offered: Vec<f64>,
    waiting: f64,
    evictions: u64,
    lost_work: f64,
}

pub(super) struct Meter {
    from: Duration,
    totals: Totals,
    samples: Vec<Totals>,
    spacing: Duration,
    /// By kind.
    lost: Vec<f64>,
    by_rule: BTreeMap<Rule, u64>,
    /// By job, its evictions and the work that they lost.
    by_job: HashMap<usize, (u64, f64)>,
    calculator: Calculator,
    /// The pools of the changes that are on their way to the ledger, and of those that have just reached it.
    moving: HashSet<PoolPath>,
    moved: HashSet<PoolPath>,
    /// For how long each pool has been below its guarantee, and since when if it is now.
    below: HashMap<PoolPath, (Duration, Option<Duration>)>,
}

impl Meter {
    pub fn new(ledger: &Ledger, from: Duration) -> Self {
        let zeros = vec![0.0; ledger.kinds().len()];
        let totals = Totals { time: from, used: zeros.clone(), offered: zeros.clone(), ..Totals::default() };
        Self {
            from,
            samples: vec![totals.clone()],
            totals,
            spacing: Duration::from_millis(1),
            lost: zeros,
            by_rule: BTreeMap::new(),
            by_job: HashMap::default(),
            calculator: Calculator::default(),
            moving: HashSet::default(),
            moved: ledger.tasks().filter_map(|(_, entry)| entry.task.pool.clone()).collect(),
            below: HashMap::default(),
        }
    }

    /// Notes a task that the next changes name.
    pub fn note(&mut self, task: &Task) {
        self.moving.extend(task.pool.clone());
    }

    /// Counts the time up to `now`, for all of which the ledger has been as it is.
    pub fn advance(&mut self, now: Duration, ledger: &Ledger) {
        self.calculator.update(ledger);
        for path in std::mem::replace(&mut self.moved, std::mem::take(&mut self.moving)) {
            let is_below = ledger.tree().leaf(&path).is_some_and(|pool| self.is_below(ledger, pool));
            let (total, since) = self.below.entry(path).or_default();
            *total += since.map_or(Duration::ZERO, |since| self.totals.time - since);
            *since = is_below.then_some(self.totals.time);
        }
        while self.totals.time < now {
            let next_sample = self.samples.last().map_or(now, |last| last.time + self.spacing);
            self.add(now.min(next_sample), ledger);
            if self.totals.time == next_sample {
                self.samples.push(self.totals.clone());
            }
            if self.samples.len() > MOST_SAMPLES {
                self.samples = std::mem::take(&mut self.samples).into_iter().step_by(2).collect();
                self.spacing *= 2;
            }
        }
    }

    fn add(&mut self, now: Duration, ledger: &Ledger) {
        let seconds = (now - std::mem::replace(&mut self.totals.time, now)).as_secs_f64();
        for partition in ledger.partitions() {
            self.totals.waiting += seconds * partition.waiting().len() as f64;
            for kind in 0..self.lost.len() {
                self.totals.used[kind] += seconds * partition.account(PoolIx::ROOT).usage.get(kind) as f64;
                self.totals.offered[kind] += seconds * partition.capacity(kind) as f64;
            }
        }
    }

    fn is_below(&self, ledger: &Ledger, pool: PoolIx) -> bool {
        ledger.partitions().iter().enumerate().any(|(partition, sums)| {
            let (account, quotas) = (sums.account(pool), self.calculator.partition(partition));
            let mut owed = account.waiting.iter().filter(|&(kind, _)| quotas.guarantee(pool, kind) > 0).peekable();
            owed.peek().is_some() && owed.all(|(kind, _)| account.usage.get(kind) < quotas.guarantee(pool, kind))
        })
    }

    pub fn count_eviction(&mut self, now: Duration, ledger: &Ledger, id: &Name, rule: Rule, unsaved: Duration) {
        let Some(entry) = ledger.find_task(id).map(|task| ledger.task(task)).filter(|_| now >= self.from) else {
            return;
        };
        let (sums, mut share) = (&ledger.partitions()[entry.partition], 0.0);
        for (kind, amount) in entry.request.iter().filter(|&(kind, _)| sums.capacity(kind) > 0) {
            self.lost[kind] += amount as f64 * unsaved.as_secs_f64();
            share = f64::max(share, amount as f64 / sums.capacity(kind) as f64);
        }
        let (work, job) = (share * unsaved.as_secs_f64(), self.by_job.entry(number_of(id)).or_default());
        *job = (job.0 + 1, job.1 + work);
        *self.by_rule.entry(rule).or_default() += 1;
        self.totals.evictions += 1;
        self.totals.lost_work += work;
    }

    pub fn report(mut self, end: Duration, jobs: &[Job], ledger: &Ledger) -> Report {
        if self.samples.last().is_some_and(|last| last.time < self.totals.time) {
            self.samples.push(self.totals.clone());
        }
        let mut kinds = Vec::from_iter((0..self.lost.len()).filter(|&kind| self.totals.offered[kind] > 0.0));
        kinds.sort_by_key(|&kind| ledger.kind_name(kind));
        let (mut by_pool, mut by_size) = (BTreeMap::<_, Vec<usize>>::new(), BTreeMap::<_, Vec<usize>>::new());
        let counted = |&number: &usize| jobs[number].phase != Phase::Expected && jobs[number].task.pool.is_some();
        let counted = Vec::from_iter((0..jobs.len()).filter(counted));
        let largest = |kind| ledger.partitions().iter().map(|partition| partition.largest().get(kind)).max();
        let largest = Vec::from_iter(ledger.kinds().map(|(kind, _)| largest(kind).unwrap_or(0)));
        for &number in &counted {
            let task = &jobs[number].task;
            task.pool.iter().for_each(|pool| by_pool.entry(pool).or_default().push(number));
            by_size.entry(size(task, ledger, &largest)).or_default().push(number);
        }
        let outcome = |numbers: &[usize]| self.outcome(end, jobs, numbers);
        let pools = by_pool.into_iter().map(|(path, numbers)| {
            let (total, since) = self.below.get(path).copied().unwrap_or_default();
            let below = total + since.map_or(Duration::ZERO, |since| self.totals.time - since);
            let is_known = ledger.tree().leaf(path).is_some();
            PoolReport {
                path: path.clone(),
                is_known,
                seconds_below_guarantee: below.as_secs_f64(),
                outcome: outcome(&numbers),
            }
        });
        let resources = kinds.iter().map(|&kind| ResourceReport {
            name: ledger.kind_name(kind).clone(),
            utilisation: self.totals.used[kind] / self.totals.offered[kind],
            lost: self.lost[kind] / self.totals.offered[kind],
        });
        Report {
            seconds: end.saturating_sub(self.from).as_secs_f64(),
            resources: resources.collect(),
            all: outcome(&counted),
            evictions_by_rule: self.by_rule.clone(),
            pools: pools.collect(),
            sizes: by_size.into_iter().map(|(size, numbers)| SizeReport { size, outcome: outcome(&numbers) }).collect(),
            timeline: self.samples.windows(2).map(|pair| sample(&pair[0], &pair[1], &kinds)).collect(),
        }
    }

    fn outcome(&self, end: Duration, jobs: &[Job], numbers: &[usize]) -> Outcome {
        let (mut outcome, mut waits) = (Outcome::default(), Vec::new());
        for &number in numbers {
            let (job, (evictions, work)) = (&jobs[number], self.by_job.get(&number).copied().unwrap_or_default());
            outcome.evictions += evictions;
            outcome.lost_work += work;
            if job.submit.is_some_and(|submit| submit >= self.from) {
                let since = if let Phase::Waiting { since } = job.phase { Some(since) } else { None };
                outcome.finished += u64::from(job.phase == Phase::Finished);
                outcome.still_waiting += u64::from(since.is_some());
                waits.push((job.waited + end.saturating_sub(since.unwrap_or(end))).as_secs_f64());
            }
        }
        Outcome { tasks: waits.len() as u64, wait: Waits::of(waits), ..outcome }
    }
}

/// `largest` is the most that any node has, by kind.
fn size(task: &Task, ledger: &Ledger, largest: &[Amount]) -> Size {
    let parts = task
        .request
        .iter()
        .map(|(name, amount)| amount as f64 / ledger.find_kind(name).map_or(0, |kind| largest[kind]) as f64);
    Size::of(parts.fold(0.0, f64::max) * f64::from(task.gang_size.unwrap_or(1)))
}

fn sample(before: &Totals, now: &Totals, kinds: &[Kind]) -> Sample {
    let part = |&kind: &Kind| {
        (now.used[kind] - before.used[kind]) / (now.offered[kind] - before.offered[kind]).max(f64::MIN_POSITIVE)
    };
    Sample {
        time: now.time.as_secs_f64(),
        utilisation: kinds.iter().map(part).collect(),
        waiting: (now.waiting - before.waiting) / (now.time - before.time).as_secs_f64(),
        evictions: now.evictions,
        lost_work: now.lost_work,
    }
}
