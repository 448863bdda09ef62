//! One cluster under a virtual clock: a scheduler that does just what the real preemptor decides.

mod meter;
mod report;

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc, time::Duration};

use foldhash::HashMap;
use jiff::Timestamp;
use respool_common::{
    Changes, ClusterSettings, Decision, DecisionState, Ledger, Mode, Name, PoolPath, Problem, Task, Tree,
};
use respool_preemption::{Preemptor, chooser::Chooser, numbered_ids};

use self::meter::Meter;
pub use self::report::*;
use crate::trace::Arrival;

/// A step of the warm-up is this part of what is left of it.
const WARM_UP_STRIDES: u32 = 100;

#[derive(Clone, Debug)]
pub struct Options {
    /// The clock moves in these steps, and what happens within one is seen at its end.
    pub step: Duration,
    /// How long a victim takes to leave.
    pub grace: Duration,
    /// Nothing before this is measured, and the clock takes longer steps.
    pub warm_up: Duration,
    /// By default the run ends when nothing more can happen.
    pub until: Option<Duration>,
    pub chooser: Option<Arc<dyn Chooser>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            step: Duration::from_secs(1),
            grace: Duration::from_secs(30),
            warm_up: Duration::ZERO,
            until: None,
            chooser: None,
        }
    }
}

/// Replays a trace on a cluster as it is at `start`, in enforce mode. Victims queue again.
///
/// A task of the cluster runs to the end, unless the trace has a task with its id, which then gives only its
/// duration and checkpoints. `progress` is told how many tasks have arrived plus how many have finished.
pub fn replay(
    cluster: &Ledger,
    start: Timestamp,
    trace: &[Arrival],
    options: &Options,
    progress: &dyn Fn(u64),
) -> Result<Report, Problem> {
    let mut run = Run::new(cluster, start, trace, options)?;
    let (settings, mut next_id) = (cluster.tree().cluster(cluster.name()).preemption, numbered_ids());
    // With no event to come, only these waits can still lead to a decision.
    let patience = settings.delay.0 + settings.min_runtime.0 + 2 * settings.hold_after.0 + Duration::from_secs(3_600);
    let (end, mut changed_at) = (options.until.unwrap_or(Duration::MAX), Duration::ZERO);
    while run.now <= end {
        run.take_events();
        let wake_at = loop {
            if !run.changes.is_empty() {
                run.meter.advance(run.now, run.preemptor.ledger());
                run.preemptor.apply(std::mem::take(&mut run.changes));
                changed_at = run.now;
            }
            let now = run.timestamp(run.now);
            let pass = run.preemptor.pass(now, now, &mut next_id);
            pass.decisions.into_iter().for_each(|decision| run.carry_out(decision));
            if run.changes.is_empty() && pass.wake_at != Some(now) {
                break pass.wake_at.map(|time| time.duration_since(start).unsigned_abs());
            }
        };
        progress(run.done);
        let is_over = |time: &Duration| run.ahead == 0 && *time > changed_at + patience;
        let event = run.events.peek().map(|Reverse((time, ..))| *time).filter(|_| run.ahead > 0);
        let Some(next) = event.into_iter().chain(wake_at).min().filter(|time| !is_over(time)) else { break };
        let stride = options.step.max(options.warm_up.saturating_sub(run.now) / WARM_UP_STRIDES);
        let steps = next.max(run.now + stride).as_nanos().div_ceil(options.step.as_nanos());
        run.now = Duration::from_nanos_u128(steps * options.step.as_nanos());
    }
    let end = options.until.unwrap_or(changed_at);
    run.meter.advance(end, run.preemptor.ledger());
    Ok(run.meter.report(end, &run.jobs, run.preemptor.ledger()))
}

/// One task of the trace or the cluster, through all its incarnations.
struct Job {
    /// The present incarnation, whose id is the job's number and its own.
    task: Task,
    incarnation: u32,
    phase: Phase,
    /// What is left to run since its last checkpoint. `None` if it never finishes.
    remaining: Option<Duration>,
    checkpoint: Option<Duration>,
    /// `None` for one that was running at the start.
    submit: Option<Duration>,
    /// In the queue, over all its incarnations that have started.
    waited: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Expected,
    Waiting { since: Duration },
    Running,
    Leaving,
    Finished,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Finish,
    Exit,
    Arrive,
    Checkpoint,
}

struct Run<'a> {
    options: &'a Options,
    start: Timestamp,
    now: Duration,
    preemptor: Preemptor,
    jobs: Vec<Job>,
    /// The tasks of each job that has a leader.
    led: HashMap<(Option<PoolPath>, Name), Vec<usize>>,
    /// With the job, and the incarnation that it is for.
    events: BinaryHeap<Reverse<(Duration, Event, usize, u32)>>,
    /// How many events are still to come, checkpoints and those of evicted incarnations aside.
    ahead: usize,
    done: u64,
    changes: Changes,
    meter: Meter,
}

impl<'a> Run<'a> {
    fn new(cluster: &Ledger, start: Timestamp, trace: &[Arrival], options: &'a Options) -> Result<Self, Problem> {
        if options.step.is_zero() {
            return Err(Problem::invalid("the step cannot be zero; give one such as 1s"));
        }
        let by_id = HashMap::from_iter(trace.iter().map(|arrival| (&arrival.task.id, arrival)));
        let present =
            cluster.tasks().map(|(_, entry)| Job::present(&entry.task, by_id.get(&entry.task.id).copied(), start));
        let coming = trace.iter().filter(|arrival| cluster.find_task(&arrival.task.id).is_none()).map(Job::expected);
        let (mut jobs, mut led) = (Vec::from_iter(present.chain(coming)), HashMap::<_, Vec<usize>>::default());
        let key = |task: &Task| (task.pool.clone(), task.job().clone());
        led.extend(jobs.iter().filter(|job| job.task.leader).map(|job| (key(&job.task), Vec::new())));
        for (number, job) in jobs.iter_mut().enumerate() {
            if let Some(tasks) = led.get_mut(&key(&job.task)) {
                tasks.push(number);
                job.task.job = Some(job.task.job().clone());
            }
            job.task.id = job.id(number);
        }
        let mut ledger = Ledger::new(cluster.name().clone(), enforced(cluster)?);
        let nodes = cluster.nodes().map(|(_, entry)| entry.node.clone()).collect();
        let tasks = jobs.iter().filter(|job| job.phase != Phase::Expected).map(|job| job.task.clone()).collect();
        ledger.apply(Changes { nodes, tasks, ..Changes::default() });
        let (meter, mut preemptor) = (Meter::new(&ledger, options.warm_up), Preemptor::new(ledger, Vec::new()));
        options.chooser.iter().for_each(|chooser| preemptor.set_chooser(chooser.clone()));
        let (now, events, changes) = Default::default();
        let mut run = Self { options, start, now, preemptor, jobs, led, events, ahead: 0, done: 0, changes, meter };
        for number in 0..run.jobs.len() {
            match run.jobs[number] {
                Job { phase: Phase::Expected, submit: Some(submit), .. } => run.schedule(submit, Event::Arrive, number),
                Job { phase: Phase::Running, .. } => run.schedule_run(number, run.jobs[number].unsaved(start)),
                _ => {}
            }
        }
        Ok(run)
    }

    fn timestamp(&self, time: Duration) -> Timestamp {
        self.start.checked_add(time).unwrap_or(Timestamp::MAX)
    }

    fn schedule(&mut self, time: Duration, event: Event, number: usize) {
        self.ahead += usize::from(event != Event::Checkpoint);
        self.events.push(Reverse((time, event, number, self.jobs[number].incarnation)));
    }

    /// `unsaved` is how long it has run already, since its last checkpoint.
    fn schedule_run(&mut self, number: usize, unsaved: Duration) {
        let Job { remaining, checkpoint, .. } = self.jobs[number];
        remaining.inspect(|left| self.schedule(self.now + left.saturating_sub(unsaved), Event::Finish, number));
        checkpoint.inspect(|every| self.schedule(self.now + every.saturating_sub(unsaved), Event::Checkpoint, number));
    }

    fn take_events(&mut self) {
        let (mut saved, now) = (Vec::new(), self.timestamp(self.now));
        while let Some(&Reverse((time, event, number, incarnation))) =
            self.events.peek().filter(|next| next.0.0 <= self.now)
        {
            self.events.pop();
            let job = &mut self.jobs[number];
            if job.incarnation != incarnation || job.phase == Phase::Finished {
                continue;
            }
            self.ahead -= usize::from(event != Event::Checkpoint);
            self.meter.note(&job.task);
            match event {
                Event::Arrive => {
                    self.done += 1;
                    self.enqueue(number, time);
                }
                Event::Finish => {
                    (job.phase, self.done) = (Phase::Finished, self.done + 1);
                    self.changes.removed_tasks.push(job.task.id.clone());
                }
                Event::Exit => {
                    let id = job.id(number);
                    self.changes.removed_tasks.push(std::mem::replace(&mut job.task.id, id));
                    self.enqueue(number, time);
                }
                Event::Checkpoint => saved.push(number),
            }
        }
        for number in saved {
            let job = &mut self.jobs[number];
            if let (Phase::Running, Some(every)) = (job.phase, job.checkpoint) {
                job.remaining = job.remaining.map(|left| left.saturating_sub(job.unsaved(now)));
                job.task.checkpointed_at = Some(now);
                self.changes.tasks.push(job.task.clone());
                self.schedule(self.now + every, Event::Checkpoint, number);
            }
        }
    }

    fn enqueue(&mut self, number: usize, since: Duration) {
        let submitted_at = Some(self.timestamp(since));
        let job = &mut self.jobs[number];
        job.phase = Phase::Waiting { since };
        job.task = Task { submitted_at, node: None, started_at: None, checkpointed_at: None, ..job.task.clone() };
        self.changes.tasks.push(job.task.clone());
    }

    fn carry_out(&mut self, decision: Decision) {
        if decision.state == DecisionState::Evicting {
            self.evict(&decision);
        }
        for placement in decision.placements.iter().filter(|_| decision.state == DecisionState::Ready) {
            let (number, started_at) = (number_of(&placement.task), Some(self.timestamp(self.now)));
            let job = &mut self.jobs[number];
            if let Phase::Waiting { since } = std::mem::replace(&mut job.phase, Phase::Running) {
                job.waited += self.now - since;
            }
            (job.task.node, job.task.started_at) = (Some(placement.node.clone()), started_at);
            self.meter.note(&job.task);
            self.changes.tasks.push(job.task.clone());
            self.schedule_run(number, Duration::ZERO);
        }
        self.preemptor.record(decision);
    }

    fn evict(&mut self, decision: &Decision) {
        let mut dying = Vec::from_iter(decision.victims.iter().map(|victim| (number_of(&victim.task), victim.rule)));
        for at in 0..dying.len() {
            let (task, rule) = (&self.jobs[dying[at].0].task, dying[at].1);
            let led = self.led.get(&(task.pool.clone(), task.job().clone())).filter(|_| task.leader);
            dying.extend(led.into_iter().flatten().map(|&other| (other, rule)));
        }
        dying.sort_by_key(|&(number, _)| number);
        dying.dedup_by_key(|&mut (number, _)| number);
        dying.retain(|&(number, _)| matches!(self.jobs[number].phase, Phase::Running));
        let mut gangs = HashMap::<_, u32>::default();
        let gang = |task: &Task| (task.pool.clone(), task.gang.clone());
        dying.iter().for_each(|&(number, _)| *gangs.entry(gang(&self.jobs[number].task)).or_default() += 1);
        let (now, ledger) = (self.timestamp(self.now), self.preemptor.ledger());
        for &(number, rule) in &dying {
            let job = &mut self.jobs[number];
            self.meter.count_eviction(self.now, ledger, &job.task.id, rule, job.unsaved(now));
            // Members that have finished do not run again, so the gang must not wait for them.
            job.task.gang_size = job.task.gang_size.map(|size| size.min(gangs[&gang(&job.task)]));
            (job.phase, job.incarnation) = (Phase::Leaving, job.incarnation + 1);
            self.ahead -= usize::from(job.remaining.is_some());
        }
        dying.iter().for_each(|&(number, _)| self.schedule(self.now + self.options.grace, Event::Exit, number));
    }
}

impl Job {
    fn expected(arrival: &Arrival) -> Self {
        Self {
            task: arrival.task.clone(),
            incarnation: 0,
            phase: Phase::Expected,
            remaining: Some(arrival.duration),
            checkpoint: arrival.checkpoint,
            submit: Some(arrival.submit),
            waited: Duration::ZERO,
        }
    }

    fn present(task: &Task, arrival: Option<&Arrival>, start: Timestamp) -> Self {
        let saved =
            task.checkpointed_at.zip(task.started_at).map(|(saved, started)| saved.min(start).duration_since(started));
        let saved = saved.and_then(|saved| saved.try_into().ok()).unwrap_or_default();
        Self {
            task: task.clone(),
            incarnation: 0,
            phase: if task.node.is_some() { Phase::Running } else { Phase::Waiting { since: Duration::ZERO } },
            remaining: arrival.map(|arrival| arrival.duration.saturating_sub(saved)),
            checkpoint: arrival.and_then(|arrival| arrival.checkpoint),
            submit: task.node.is_none().then_some(Duration::ZERO),
            waited: Duration::ZERO,
        }
    }

    fn id(&self, number: usize) -> Name {
        format!("{number}.{}", self.incarnation).parse().expect("numbers make a name")
    }

    fn unsaved(&self, now: Timestamp) -> Duration {
        now.duration_since(self.task.checkpointed_at.max(self.task.started_at).unwrap_or(now))
            .try_into()
            .unwrap_or_default()
    }
}

fn number_of(id: &Name) -> usize {
    id.split('.').next().and_then(|number| number.parse().ok()).expect("a simulated task's id starts with its number")
}

/// The cluster's tree, with the cluster in enforce mode.
fn enforced(cluster: &Ledger) -> Result<Arc<Tree>, Problem> {
    let mut config = cluster.tree().to_config();
    config.clusters = vec![ClusterSettings { mode: Mode::Enforce, ..cluster.tree().cluster(cluster.name()) }];
    Tree::new(config).map(Arc::new)
}
