//! A change to a tree of 5,000 pools, until the new capacities can be read: respool on NATS, and a real
//! ResourceManager. respool stores the change durably; the ResourceManager keeps it in memory.

use std::time::{Duration, Instant};

use reqwest::Method;
use respool_common::Tree;
use respool_formats::yarn::{PREFIX, export};
use respool_tests::{Answer, Layout, Process, Respool, TOKEN, Yarn, eventually};
use serde_json::{Value, from_value, json};

/// The first rounds warm the JVM up, and are not counted.
const WARM_UP: u32 = 3;
const ROUNDS: u32 = 5;

#[tokio::main]
async fn main() {
    let level = |count: u32, below: Value| -> Value {
        (0..count).map(|index| json!({"name": format!("p{index}"), "guarantee": format!("{}w", 1 + index % 3), "pools": below})).collect()
    };
    // Each has 100 pools.
    let departments = std::env::var("DEPARTMENTS").map_or(50, |count| count.parse().expect("DEPARTMENTS is a number"));
    let others: u32 = (1..departments).map(|index| 1 + index % 3).sum();
    let config = json!({"pools": level(departments, level(9, level(10, json!([]))))});
    let tree = Tree::new(from_value(config.clone()).unwrap()).unwrap();
    let (gibibytes, cores) = (100_000, 25_000);
    let yarn = Yarn::start(gibibytes, cores, export(&tree, &"yarn".parse().unwrap(), None).unwrap().value).await;
    let respool = Respool::start(Layout::OnNats).await;
    respool.ok("PUT", "/v1/config", config).await;
    let node = json!({"name": "n", "capacity": {"memory": format!("{gibibytes}Gi"), "cpu": cores}});
    respool.ok("PUT", "/v1/clusters/yarn/state", json!({"nodes": [node]})).await;

    let mut times: [Vec<Duration>; 3] = Default::default();
    for round in 0..WARM_UP + ROUNDS {
        // A weight at the top moves every pool's capacity.
        let weight = format!("{}w", 10 + round);
        let began = Instant::now();
        respool.ok("PATCH", "/v1/pools/p0", json!({"guarantee": weight})).await;
        let ours = respool.request("GET", "/v1/clusters/yarn/capacity").send().await.unwrap().bytes().await.unwrap();
        let our_time = began.elapsed();

        let entry = format!("<entry><key>{PREFIX}root.p0.capacity</key><value>{weight}</value></entry>");
        let update = yarn.request(Method::PUT, "scheduler-conf").header("content-type", "application/xml");
        let began = Instant::now();
        let answer =
            Answer::to(update.body(format!("<sched-conf><global-updates>{entry}</global-updates></sched-conf>"))).await;
        let update_time = began.elapsed();
        let theirs = yarn.request(Method::GET, "scheduler").send().await.unwrap().bytes().await.unwrap();
        let their_time = began.elapsed();

        assert_eq!(answer.status, 200, "{}", answer.body);
        assert_both_changed(
            &ours,
            &theirs,
            i128::from(gibibytes) * 1024 * i128::from(10 + round) / i128::from(others + 10 + round),
        );
        if round >= WARM_UP {
            times.iter_mut().zip([our_time, update_time, their_time]).for_each(|(times, time)| times.push(time));
        }
    }
    let [ours, update, theirs] = times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    println!("A change to a tree of {} pools, median of {ROUNDS}:", tree.pools().len() - 1);
    println!("  respool, to change it and read every capacity: {ours:.1?}");
    println!("  YARN, the same: {theirs:.1?} ({:.0} times as long)", theirs.div_duration_f64(ours));
    println!("  YARN, the change alone: {update:.1?} ({:.0} times as long)", update.div_duration_f64(ours));
    time_the_connector(&respool, &yarn).await;
}

async fn time_the_connector(respool: &Respool, yarn: &Yarn) {
    let (mut command, began) = (respool.command("yarn-connector"), Instant::now());
    command.args(["--cluster", &format!("read={}", yarn.url), "--yarn-user", "respool"]);
    command.args(["--url", &respool.url(), "--token", TOKEN]);
    let connector = Process::start(command, respool.folder().join("yarn-connector.log"));
    let has_reported = async || respool.call("GET", "/v1/clusters/read/state", Value::Null).await.status == 200;
    eventually("the connector reports", has_reported).await;
    let (time, cpu, memory) = (began.elapsed(), connector.cpu_seconds(), connector.memory("VmHWM"));
    println!("  yarn-connector, from its start to its first report: {time:.1?}, {cpu:.2} s of CPU, {memory:.0} MiB");
}

fn assert_both_changed(ours: &[u8], theirs: &[u8], mebibytes: i128) {
    let ours: respool_common::ClusterCapacity = serde_json::from_slice(ours).unwrap();
    assert!((ours.partitions[0].pools[1].guarantee.get("memory") / (1 << 20) - mebibytes).abs() <= 1);
    let theirs: Value = serde_json::from_slice(theirs).unwrap();
    let queues = theirs["scheduler"]["schedulerInfo"]["queues"]["queue"].as_array().unwrap();
    let changed = queues.iter().find(|queue| queue["queueName"] == "p0").unwrap();
    let found = &changed["capacities"]["queueCapacitiesByPartition"][0]["effectiveMinResource"]["memory"];
    // Whichever sibling is last in YARN pays for the rounding of the others.
    assert!((i128::from(found.as_i64().unwrap()) - mebibytes).abs() <= 50, "{found}");
}
