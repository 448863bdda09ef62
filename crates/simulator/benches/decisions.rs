//! The time of a capacity calculation, of a decision and of one change, on small and large clusters.
//!
//! A group's throughput is in decisions, so its inverse is the time of one. Indexes are built within that time.

use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, Instant},
};

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use jiff::Timestamp;
use respool_capacity::Calculator;
use respool_common::{
    Changes, ClusterSettings, ClusterState, Config, Constraint, DecisionState, Ledger, Mode, Name, Node, PoolSpec,
    PreemptionSettings, Task, Tree,
};
use respool_preemption::{Preemptor, numbered_ids};
use respool_simulator::synthetic::{self, Catalog, Spec, numbered};

/// As in the services.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const SIZES: [usize; 2] = [1_500, 15_000];

fn load((mut config, state): (Config, ClusterState)) -> Ledger {
    let name = state.name.clone().expect("the cluster has a name");
    let preemption = PreemptionSettings { max_evictions_per_minute: Some(u32::MAX), ..Default::default() };
    config.clusters = vec![ClusterSettings { mode: Mode::Enforce, preemption, ..ClusterSettings::named(name) }];
    Ledger::load(Arc::new(Tree::new(config).expect("the tree is valid")), state, NOW).expect("the state is valid")
}

/// Nodes, tasks, queue and pools all grow together.
fn spec(seed: u64, nodes: usize) -> Spec {
    Spec { seed, nodes, teams: nodes / 10, waiting: nodes / 2 }
}

fn mixed(seed: u64, nodes: usize) -> Ledger {
    load(Catalog::default().cluster(spec(seed, nodes), NOW))
}

/// As [`mixed`], with each waiting task bound to one rack.
fn pinned(nodes: usize) -> Ledger {
    let (config, mut state) = Catalog::default().cluster(spec(4, nodes), NOW);
    for (number, task) in state.tasks.iter_mut().filter(|task| task.node.is_none()).enumerate() {
        let (label, node) = (Name::fixed("rack"), &state.nodes[number * 7_919 % nodes]);
        task.constraints =
            vec![Constraint { one_of: Some(vec![node.labels[&label].clone()]), ..Constraint::on(label) }];
    }
    load((config, state))
}

/// Nodes full of 8 small tasks, and a queue of tasks of higher priority that must each evict two.
fn uniform(nodes: usize, waiting: usize, gang: Option<Name>) -> Ledger {
    let (config, teams) = synthetic::tree(0, 1);
    let task = |id, cores: i128| Task::new(id, Some(teams[0].clone()), synthetic::resources(cores * 1_000, 0, 0));
    let running = (0..8 * nodes).map(|n| Task {
        node: Some(numbered("node", n / 8)),
        started_at: Some(NOW - Duration::from_secs(60 + n as u64 * 7_919 % 9_973)),
        ..task(numbered("low", n), 1)
    });
    let submitted_at = Some(NOW - Duration::from_secs(600));
    let waiting = (0..waiting).map(|n| Task {
        priority: 1_000,
        submitted_at,
        gang: gang.clone(),
        ..task(numbered("high", n), 2)
    });
    let nodes = (0..nodes).map(|n| Node::new(numbered("node", n), synthetic::resources(8_000, 65_536, 0))).collect();
    load((
        config,
        ClusterState {
            name: "uniform".parse().ok(),
            nodes,
            tasks: running.chain(waiting).collect(),
            ..Default::default()
        },
    ))
}

fn capacity(criterion: &mut Criterion) {
    for nodes in SIZES {
        let ledger = mixed(1, nodes);
        criterion.bench_function(&format!("capacity/{nodes}"), |bencher| {
            bencher.iter(|| Calculator::of(black_box(&ledger)))
        });
    }
}

/// Passes and commits until the queue has been served. Returns the number of decisions.
fn serve(engine: &mut Preemptor) -> u64 {
    let (mut next_id, mut count) = (numbered_ids(), 0);
    loop {
        let pass = engine.pass(NOW, NOW, &mut next_id);
        count += pass.decisions.len() as u64;
        pass.decisions.into_iter().for_each(|decision| engine.record(decision));
        if pass.wake_at != Some(NOW) {
            return count;
        }
    }
}

fn passes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("pass");
    group.sampling_mode(SamplingMode::Flat);
    let mut bench = |name: &str, nodes: usize, ledger: &dyn Fn() -> Ledger| {
        let engine = Preemptor::new(ledger(), Vec::new());
        group.throughput(Throughput::Elements(serve(&mut engine.clone())));
        group.bench_function(BenchmarkId::new(name, nodes), |bencher| {
            bencher.iter_batched_ref(|| engine.clone(), serve, BatchSize::PerIteration);
        });
    };
    bench("uniform", 1_000, &|| uniform(1_000, 2_000, None));
    bench("gang-of-200", 1_000, &|| uniform(1_000, 200, Some(Name::fixed("gang"))));
    (1..=3).for_each(|seed| bench(&format!("mixed-seed-{seed}"), 1_000, &|| mixed(seed, 1_000)));
    SIZES.into_iter().for_each(|nodes| bench("mixed", nodes, &|| mixed(4, nodes)));
    SIZES.into_iter().for_each(|nodes| bench("pinned", nodes, &|| pinned(nodes)));
}

/// A pool comes or goes, which renumbers all the others. The time of the next pass is not in it.
fn new_trees(criterion: &mut Criterion) {
    for nodes in SIZES {
        let mut engine = Preemptor::new(mixed(4, nodes), Vec::new());
        serve(&mut engine);
        let mut config = engine.ledger().tree().to_config();
        config.pools.push(PoolSpec::named("a".parse().expect("it is a name")));
        let trees = [Arc::new(Tree::new(config).expect("the tree is valid")), engine.ledger().tree().clone()];
        let mut trees = trees.iter().cycle().cloned();
        criterion.bench_function(&format!("new-tree/{nodes}"), |bencher| {
            bencher.iter(|| engine.set_tree(trees.next().expect("a cycle has no end")))
        });
    }
}

/// A task arrives, is placed, starts and finishes, beside a backlog that cannot run. With a millisecond between the
/// steps, each also bears that much of the backlog's rotation.
fn changes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("change");
    group.throughput(Throughput::Elements(3));
    let sizes = [(1_500, 0), (15_000, 0), (1_500, 10_000), (15_000, 100_000)];
    for (nodes, backlog, pause) in sizes.into_iter().flat_map(|(nodes, backlog)| [0, 1].map(|ms| (nodes, backlog, ms)))
    {
        let (mut config, mut state) = Catalog::default().cluster(Spec { waiting: backlog, ..spec(5, nodes) }, NOW);
        // Nothing may be evicted, and the backlog asks for whole nodes, of which none is free.
        for task in &mut state.tasks {
            task.evictable = false;
            if task.node.is_none() {
                task.request.add(&synthetic::GPU, 8_000 - task.request.get(&synthetic::GPU));
            }
        }
        config.pools.push(PoolSpec::named("probe".parse().expect("it is a name")));
        let (mut engine, mut now, mut next_id) =
            (Preemptor::new(load((config, state)), Vec::new()), NOW, numbered_ids());
        let mut step = move |changes| {
            engine.apply(changes);
            now += Duration::from_millis(pause);
            let pass = engine.pass(now, now, &mut next_id);
            pass.decisions.iter().for_each(|decision| engine.record(decision.clone()));
            (pass.decisions, pass.wake_at == Some(now))
        };
        while step(Changes::default()).1 {}
        let task = Task {
            submitted_at: Some(NOW),
            ..Task::new(Name::fixed("probe"), "/probe".parse().ok(), synthetic::resources(100, 64, 0))
        };
        group.bench_function(format!("{nodes}-nodes-{backlog}-waiting-{pause}-ms-apart"), |bencher| {
            bencher.iter_custom(|rounds| {
                let began = Instant::now();
                for _ in 0..rounds {
                    let (decisions, _) = step(Changes { tasks: vec![task.clone()], ..Changes::default() });
                    let is_ours = |decision: &&respool_common::Decision| decision.placements[0].task == task.id;
                    let ready =
                        decisions.iter().find(is_ours).filter(|decision| decision.state == DecisionState::Ready);
                    let node = Some(ready.expect("the task is placed at once").placements[0].node.clone());
                    step(Changes {
                        tasks: vec![Task { node, started_at: Some(NOW), ..task.clone() }],
                        ..Changes::default()
                    });
                    step(Changes { removed_tasks: vec![task.id.clone()], ..Changes::default() });
                }
                began.elapsed()
            });
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    targets = capacity, passes, new_trees, changes
}
criterion_main!(benches);
