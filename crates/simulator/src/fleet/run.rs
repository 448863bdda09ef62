//! One workload under one strategy.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use rand::{Rng, SeedableRng, distr::weighted::WeightedIndex, rngs::StdRng};
use respool_capacity::Calculator;
use respool_common::{Changes, Ledger, Name, PoolIx, PoolTotals, RouteRequest, load::ClusterLoad, load::Needs};
use respool_routing::{Fleet, Summarizer};

use super::{
    Simulation, Strategy,
    site::times,
    workload::{Job, Workload},
};

/// The part of a run whose jobs are not counted, while queues reach their usual length.
const WARM_UP: f64 = 0.1;

/// The wait of each job that arrived after the warm-up. Every job runs in the end.
pub fn waits(simulation: &Simulation, strategy: Strategy, workload: &Workload) -> Vec<f64> {
    let mut clusters = Clusters::new(simulation, strategy == Strategy::Pooled);
    for (site, jobs) in workload.present.iter().enumerate() {
        jobs.iter().for_each(|&job| clusters.submit(site, job));
    }
    let mut router = Router::new(simulation, strategy, workload.seed, &clusters);
    for &job in &workload.arriving {
        let site = if strategy == Strategy::Pooled {
            clusters.advance(job.arrival);
            clusters.roomiest(job.pool)
        } else {
            router.advance(job.arrival, &mut clusters);
            router.choose(job)
        };
        clusters.submit(site, job);
    }
    clusters.advance(f64::INFINITY);
    clusters.waits
}

/// What really happens. Its lists are by cluster, then by pool.
struct Clusters<'a> {
    simulation: &'a Simulation,
    /// All clusters take from the first one's queues.
    pooled: bool,
    leaves: Vec<PoolIx>,
    queues: Vec<Vec<VecDeque<Job>>>,
    /// The first job of each queue that has one, oldest first, so that a start need not look at every pool.
    heads: Vec<BTreeSet<(u64, PoolIx)>>,
    running: Vec<Vec<u64>>,
    submitted: Vec<Vec<u64>>,
    /// Times that are not negative sort as their bits do.
    endings: BinaryHeap<Reverse<(u64, usize, PoolIx)>>,
    waits: Vec<f64>,
}

impl<'a> Clusters<'a> {
    fn new(simulation: &'a Simulation, pooled: bool) -> Self {
        let (sites, pools) = (simulation.sites.len(), simulation.tree.pools().len());
        Self {
            simulation,
            pooled,
            leaves: simulation.tree.iter().filter(|(_, pool)| pool.is_leaf()).map(|(pool, _)| pool).collect(),
            queues: vec![vec![VecDeque::new(); pools]; sites],
            heads: vec![BTreeSet::new(); sites],
            running: vec![vec![0; pools]; sites],
            submitted: vec![vec![0; pools]; sites],
            endings: BinaryHeap::new(),
            waits: Vec::new(),
        }
    }

    fn submit(&mut self, site: usize, job: Job) {
        self.submitted[site][job.pool.index()] += 1;
        if self.has_room(site, job.pool) {
            self.start(site, job, job.arrival);
        } else {
            let queues = if self.pooled { 0 } else { site };
            let queue = &mut self.queues[queues][job.pool.index()];
            self.heads[queues].extend(queue.is_empty().then(|| head(&job)));
            queue.push_back(job);
        }
    }

    fn advance(&mut self, until: f64) {
        while let Some(&Reverse((time, site, pool))) = self.endings.peek().filter(|next| next.0.0 <= until.to_bits()) {
            self.endings.pop();
            self.simulation.tree.lineage(pool).for_each(|pool| self.running[site][pool.index()] -= 1);
            let queues = if self.pooled { 0 } else { site };
            while self.has_room(site, PoolIx::ROOT)
                && let Some(&(_, pool)) = self.heads[queues].iter().find(|(_, pool)| self.has_room(site, *pool))
            {
                let queue = &mut self.queues[queues][pool.index()];
                let job = queue.pop_front().expect("a head is in its queue");
                self.heads[queues].remove(&head(&job));
                self.heads[queues].extend(queue.front().map(head));
                self.start(site, job, f64::from_bits(time));
            }
        }
    }

    fn start(&mut self, site: usize, job: Job, now: f64) {
        self.simulation.tree.lineage(job.pool).for_each(|pool| self.running[site][pool.index()] += 1);
        self.endings.push(Reverse(((now + job.run_time).to_bits(), site, job.pool)));
        if job.arrival > WARM_UP * self.simulation.scenario.duration.as_secs_f64() {
            self.waits.push(now - job.arrival);
        }
    }

    fn has_room(&self, site: usize, pool: PoolIx) -> bool {
        let slots = &self.simulation.sites[site].slots;
        self.simulation.tree.lineage(pool).all(|pool| self.running[site][pool.index()] < slots[pool.index()])
    }

    fn roomiest(&self, pool: PoolIx) -> usize {
        let fullness = |site: usize| self.running[site][0] as f64 / self.simulation.sites[site].slots[0] as f64;
        let open = (0..self.running.len()).filter(|&site| self.has_room(site, pool));
        open.min_by(|&a, &b| fullness(a).total_cmp(&fullness(b))).unwrap_or(0)
    }

    fn totals(&self, site: usize) -> Vec<PoolTotals> {
        let request = &self.simulation.scenario.request;
        let totals = self.leaves.iter().map(|&pool| {
            let (running, waiting) = (self.running[site][pool.index()], self.queues[site][pool.index()].len() as u64);
            PoolTotals {
                pool: self.simulation.tree[pool].path.clone(),
                partition: Name::DEFAULT_PARTITION,
                usage: times(request, running),
                waiting: times(request, waiting),
                running_jobs: running as u32,
                waiting_jobs: waiting as u32,
                submitted_jobs: self.submitted[site][pool.index()],
            }
        });
        totals.collect()
    }
}

/// What respool sees, and does about it. Clusters report at each interval, and each delivery brings new weights.
struct Router<'a> {
    simulation: &'a Simulation,
    strategy: Strategy,
    rng: StdRng,
    fleet: Fleet,
    followers: Vec<(Ledger, Calculator, Summarizer)>,
    next_report: f64,
    /// Each with the time of its delivery.
    in_flight: VecDeque<(f64, Vec<ClusterLoad>)>,
    /// By pool, made when first needed from the present weights.
    draws: Vec<Option<WeightedIndex<f64>>>,
}

impl<'a> Router<'a> {
    fn new(simulation: &'a Simulation, strategy: Strategy, seed: u64, clusters: &Clusters) -> Self {
        let tree = simulation.tree_for(strategy);
        let followers = simulation.sites.iter().map(|site| {
            (site.ledger.clone(), Calculator::of(&site.ledger), Summarizer::new(&site.ledger, Timestamp::UNIX_EPOCH))
        });
        let mut router = Self {
            simulation,
            strategy,
            rng: StdRng::seed_from_u64(!seed),
            draws: vec![None; tree.pools().len()],
            fleet: Fleet::new(tree, Vec::new()),
            followers: followers.collect(),
            next_report: 0.0,
            in_flight: VecDeque::new(),
        };
        let first = router.observe(clusters, 0.0);
        router.in_flight.push_back((0.0, first));
        router
    }

    fn advance(&mut self, until: f64, clusters: &mut Clusters) {
        while self.next_report <= until {
            clusters.advance(self.next_report);
            let delivery = self.next_report + self.simulation.scenario.delay.as_secs_f64();
            let loads = self.observe(clusters, delivery);
            self.in_flight.push_back((delivery, loads));
            self.next_report += self.fleet.tree().routing().interval().0.as_secs_f64();
        }
        clusters.advance(until);
        while let Some((time, loads)) = self.in_flight.pop_front_if(|(time, _)| *time <= until) {
            loads.into_iter().for_each(|load| self.fleet.report(load));
            self.fleet.weigh(stamp(time));
            self.draws.fill(None);
        }
    }

    /// As a server does, it knows a report only by when it arrived.
    fn observe(&mut self, clusters: &Clusters, delivery: f64) -> Vec<ClusterLoad> {
        let (now, needs) = (stamp(delivery), Needs { shapes: self.strategy == Strategy::Route, ..self.fleet.needs() });
        let loads = self.followers.iter_mut().enumerate().map(|(site, (ledger, calculator, summarizer))| {
            let changes = Changes { totals: Some(clusters.totals(site)), ..Changes::default() };
            summarizer.observe(ledger, &changes, now);
            ledger.apply(changes);
            calculator.update(ledger);
            summarizer.summarize(ledger, calculator, now, now, needs)
        });
        loads.collect()
    }

    fn choose(&mut self, job: Job) -> usize {
        let (sites, path) = (&self.simulation.sites, &self.simulation.tree[job.pool].path);
        if self.strategy == Strategy::Route {
            let asked = RouteRequest::new(path.clone(), self.simulation.scenario.request.clone());
            let route = self.fleet.route(&asked, stamp(job.arrival)).expect("its pool has a cluster that is not stale");
            return sites.partition_point(|site| *site.ledger.name() < route.cluster);
        }
        let draw = self.draws[job.pool.index()].get_or_insert_with(|| {
            // A limit below one job is not zero, but a job sent there would wait for ever.
            let weights = self.fleet.weights()[path].weights.values().zip(sites);
            let usable =
                weights.map(|(weight, site)| if site.slots[job.pool.index()] > 0 { weight + 1e-12 } else { 0.0 });
            WeightedIndex::new(usable).expect("a pool with jobs has a cluster")
        });
        self.rng.sample(&*draw)
    }
}

fn head(job: &Job) -> (u64, PoolIx) {
    (job.arrival.to_bits(), job.pool)
}

fn stamp(seconds: f64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs_f64(seconds)
}
