//! The time to choose a node and its victims, on 1,000 full nodes.
//!
//! kube-scheduler's time is its own PostFilter metric, at its default of a tenth of the nodes. Ours is a whole
//! pass over the same waiting tasks. Neither includes loading the cluster or calling the API server.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use respool_common::{ClusterState, Ledger, Task, Tree};
use respool_preemption::Preemptor;
use respool_tests::kubernetes::ControlPlane;
use serde_json::{Value, from_value, json};

use crate::testbed::{NODES, node, pod, pods_in};

const NODE_COUNT: usize = 1_000;
const WAITING: usize = 200;
const HIGH: i32 = 1_000;

pub struct Work {
    pub pools: Value,
    pub state: ClusterState,
}

pub async fn run() {
    let now = Timestamp::now();
    for (name, work) in [("equal pods", plain(now)), ("mixed requests, constraints and 100 pools", mixed(now))] {
        let theirs = ("kube-scheduler", kube_scheduler(&work.state).await);
        compare(&format!("one preemption, {name}"), theirs, respool(&work, now), 50);
    }
}

pub fn compare(work: &str, (peer, theirs): (&str, Duration), ours: Duration, goal: u32) {
    println!("{work}: {peer} {theirs:.1?}, respool {ours:.1?}, {:.0}x (goal {goal}x)", theirs.div_duration_f64(ours));
}

fn running(number: usize, pool: &str, request: &Value, node: &str, now: Timestamp) -> Value {
    let started = now - SignedDuration::from_secs(60 + (number * 7_919 % 9_973) as i64);
    json!({"id": format!("low{number}"), "pool": pool, "request": request, "node": node, "started_at": started})
}

fn waiting(number: usize, pool: &str, request: &Value, now: Timestamp) -> Value {
    let submitted = now - SignedDuration::from_mins(10);
    json!({"id": format!("high{number}"), "pool": pool, "request": request, "priority": HIGH, "submitted_at": submitted})
}

/// Eight pods of one CPU on each node. Each waiting pod needs two of them gone.
fn plain(now: Timestamp) -> Work {
    let nodes =
        (0..NODE_COUNT).map(|number| json!({"name": format!("n{number}"), "capacity": {"cpu": 8, "memory": "64Gi"}}));
    let low =
        (0..NODE_COUNT * 8).map(|number| running(number, "/a", &json!({"cpu": 1}), &format!("n{}", number / 8), now));
    let high = (0..WAITING).map(|number| waiting(number, "/a", &json!({"cpu": 2}), now));
    let state = json!({"name": "c", "nodes": Value::from_iter(nodes), "tasks": Value::from_iter(low.chain(high))});
    Work { pools: json!([{"name": "a", "guarantee": "100%"}]), state: from_value(state).unwrap() }
}

/// Eighty pools fill nodes in four zones, half of them with GPUs. Twenty others want their share.
fn mixed(now: Timestamp) -> Work {
    let mut random = StdRng::seed_from_u64(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let pool = |number: usize| format!("/d{}/t{}", number % 10, number / 10);
    let request = |cpus: u32, gibibytes: u32, gpus: u32| json!({"cpu": cpus, "memory": format!("{gibibytes}Gi"), "nvidia.com/gpu": gpus});
    let (mut nodes, mut tasks) = (Vec::new(), Vec::new());
    for number in 0..NODE_COUNT {
        let (name, mut cpus, mut gpus) = (format!("n{number}"), 32, if number % 8 < 4 { 8 } else { 0 });
        nodes.push(
            json!({"name": name, "capacity": request(cpus, 256, gpus), "labels": {"zone": format!("z{}", number % 4)}}),
        );
        while cpus > 0 {
            let taken = (cpus.min(*[1, 2, 4, 8].choose(&mut random).unwrap()), gpus.min(random.random_range(0..3)));
            let asked = request(taken.0, taken.0 * random.random_range(1..=8), taken.1);
            tasks.push(running(tasks.len(), &pool(random.random_range(0..80)), &asked, &name, now));
            (cpus, gpus) = (cpus - taken.0, gpus - taken.1);
        }
    }
    for number in 0..WAITING {
        let cpus = *[2, 4, 8, 16].choose(&mut random).unwrap();
        let asked = request(cpus, cpus * random.random_range(1..=8), *[0, 0, 1, 2, 4].choose(&mut random).unwrap());
        let mut task = waiting(number, &pool(80 + number % 20), &asked, now);
        if random.random() {
            task["constraints"] = json!([{"label": "zone", "in": [format!("z{}", random.random_range(0..4))]}]);
        }
        tasks.push(task);
    }
    let teams = Value::from_iter((0..10).map(|team| json!({"name": format!("t{team}"), "guarantee": "1w"})));
    let pools = (0..10).map(|department| json!({"name": format!("d{department}"), "guarantee": "1w", "pools": teams}));
    Work { pools: pools.collect(), state: from_value(json!({"name": "c", "nodes": nodes, "tasks": tasks})).unwrap() }
}

/// The median of five passes, for each decision that evicts.
pub fn respool(work: &Work, now: Timestamp) -> Duration {
    let tree = Arc::new(Tree::new(from_value(json!({"pools": work.pools})).unwrap()).unwrap());
    let mut times = [(); 5].map(|()| {
        let preemptor = Preemptor::new(Ledger::load(tree.clone(), work.state.clone(), now).unwrap(), Vec::new());
        let began = Instant::now();
        let outcome = preemptor.into_outcome(now);
        let time = began.elapsed();
        assert_eq!(outcome.waiting, []);
        time / outcome.decisions.iter().filter(|decision| !decision.victims.is_empty()).count() as u32
    });
    times.sort();
    times[2]
}

/// The mean of its preemptions.
async fn kube_scheduler(state: &ClusterState) -> Duration {
    let mut plane = ControlPlane::start().await;
    let (api, pods) = (plane.api.clone(), pods_in("default"));
    api.create("/apis/scheduling.k8s.io/v1/priorityclasses", [json!({"metadata": {"name": "high"}, "value": HIGH})])
        .await;
    api.create(NODES, state.nodes.iter().map(|ours| node(&ours.name, json!(ours.capacity), json!(ours.labels)))).await;
    let (low, high): (Vec<_>, Vec<_>) = state.tasks.iter().partition(|task| task.node.is_some());
    api.create(&pods, low.into_iter().map(as_pod)).await;
    let scheduler = plane.start_scheduler().await;
    // Far enough apart that the scheduler does not share the cores with its own evictions.
    for task in high {
        api.create(&pods, [as_pod(task)]).await;
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    let metrics = scheduler.get("/metrics").await;
    let [seconds, count] = ["sum", "count"].map(|part| {
        let name = format!("extension_point_duration_seconds_{part}{{extension_point=\"PostFilter\"");
        let mut lines = metrics.as_str().unwrap().lines();
        let line = lines.find(|line| line.contains(&name) && line.contains("status=\"Success\"")).unwrap();
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    });
    Duration::from_secs_f64(seconds / count)
}

fn as_pod(task: &Task) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"limits": task.request}});
    let zone = task.constraints.iter().map(|test| (test.label.as_str(), test.one_of.as_ref().unwrap()[0].as_str()));
    let spec = json!({
        "containers": [container], "nodeName": task.node, "nodeSelector": Value::from_iter(zone),
        "priorityClassName": (task.priority == HIGH).then_some("high"), "terminationGracePeriodSeconds": 0,
    });
    pod(&task.id, 0, json!({"spec": spec}))
}
