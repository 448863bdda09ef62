//! A gang of 200 that must evict other gangs, beside Kueue's own `BenchmarkSchedulerTAS`.
//!
//! Our cluster is laid out as that benchmark's is. Both times are one round of scheduling, without loading.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use respool_tests::kubernetes::{output_of, peer};
use serde_json::{Value, from_value, json};

use crate::preemption::{Work, compare, respool};

const NODES: usize = 1_000;
const NODES_IN_A_BLOCK: usize = 31;
const GROUPS: usize = 8;
const MEMBERS: usize = 200;

pub fn run() {
    let now = Timestamp::now();
    compare("a gang of 200 that must evict, with 30 resources", ("Kueue", kueue()), respool(&work(now), now), 20);
}

fn kueue() -> Duration {
    let flags = ["-test.run=^$", "-test.bench=^BenchmarkSchedulerTAS$", "-test.benchtime=10x"];
    let output = output_of(peer("kueue-scheduler.test").args(flags));
    let words = Vec::from_iter(output.split_whitespace());
    let unit = words.iter().position(|&word| word == "ns/op").expect("the benchmark prints its time");
    Duration::from_nanos(words[unit - 1].parse().unwrap())
}

/// Each of 28 further resources is as scarce as CPU.
fn resources(cpus: usize, gibibytes: usize) -> Value {
    let further = (2..30).map(|number| (format!("example.com/res-{number}"), json!(cpus)));
    further.chain([("cpu".into(), json!(cpus)), ("memory".into(), json!(format!("{gibibytes}Gi")))]).collect()
}

/// Gangs of rising priority take the first nodes with room, until one does not fit. The last wants half a node for
/// each member, all in one group.
fn work(now: Timestamp) -> Work {
    let nodes = (0..NODES).map(|number| {
        let group = ((number + 1) / NODES_IN_A_BLOCK % GROUPS).to_string();
        json!({"name": format!("n{number}"), "capacity": resources(10, 100), "labels": {"group": group}})
    });
    let (mut free, mut tasks, since) = ([(10, 100); NODES], Vec::new(), now - SignedDuration::from_mins(10));
    let member = |gang: usize, number: usize, request: Value| {
        json!({
            "id": format!("g{gang}-{number}"), "pool": "/a", "gang": format!("g{gang}"), "priority": gang,
            "request": request, "submitted_at": since,
        })
    };
    let mut gang = 1;
    loop {
        let (cpus, gibibytes, size) = (gang % 10 + 1, gang % 100 + 1, gang * 10 % NODES_IN_A_BLOCK + 1);
        let members = (0..size).map(|number| {
            let node = free.iter().position(|room| room.0 >= cpus && room.1 >= gibibytes)?;
            free[node] = (free[node].0 - cpus, free[node].1 - gibibytes);
            let mut task = member(gang, number, resources(cpus, gibibytes));
            (task["node"], task["started_at"]) = (json!(format!("n{node}")), json!(since));
            Some(task)
        });
        let Some(members) = members.collect::<Option<Vec<_>>>() else { break };
        tasks.extend(members);
        gang += 1;
    }
    tasks.extend((0..MEMBERS).map(|number| {
        let mut task = member(gang, number, resources(5, 50));
        task["constraints"] = json!([{"label": "group", "in": ["0"]}]);
        task
    }));
    let state = from_value(json!({"name": "c", "nodes": Value::from_iter(nodes), "tasks": tasks})).unwrap();
    Work { pools: json!([{"name": "a", "guarantee": "100%"}]), state }
}
