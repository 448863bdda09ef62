//! Every route and command once, on a small fleet and on one a hundred times as large.

use std::time::Duration;

use futures::future::join_all;
use rand::Rng;
use respool_tests::{Layout, Respool};
use serde_json::{Value, json};

use crate::{fleet::Fleet, quantile, timed};

pub async fn every_route_and_command() {
    let (small, large) = (sweep(100, 150).await, sweep(10_000, 15_000).await);
    println!("  {:<72} {:>10} {:>10}", "100 pools and 150 nodes; 10,000 pools and 15,000 nodes", "small", "large");
    for ((what, small), (_, large)) in small.into_iter().zip(large) {
        println!("  {what:<72} {small:>10.1?} {large:>10.1?}");
    }
}

async fn sweep(teams: usize, nodes: usize) -> Vec<(String, Duration)> {
    let (respool, mut fleet) = (Respool::start(Layout::OnNats).await, Fleet::new(teams));
    let (config, mut state) = (fleet.config(1), fleet.state(nodes, nodes));
    state.name = Some("c0".parse().unwrap());
    let mut changed = config.clone();
    changed["pools"][0]["guarantee"] = json!("30w");
    for (file, document) in [("pools.json", &config), ("changed.json", &changed), ("state.json", &json!(state))] {
        std::fs::write(respool.folder().join(file), document.to_string()).unwrap();
    }
    // Ten tasks for each node arrive in an hour, on the same nodes with nothing running.
    let arrivals = (0..10 * nodes).map(|number| {
        let (pool, duration) = (fleet.task(1).pool.unwrap(), fleet.random.random_range(60..7_200));
        format!("{pool},{},{duration},4\n", number * 360 / nodes)
    });
    let trace = "pool,submit,duration,nvidia.com/gpu\n".to_owned() + &String::from_iter(arrivals);
    std::fs::write(respool.folder().join("trace.csv"), trace).unwrap();
    std::fs::write(respool.folder().join("nodes.json"), json!({"name": "c0", "nodes": state.nodes}).to_string())
        .unwrap();
    let (mut rows, task) = (Vec::new(), state.tasks.last().unwrap().id.to_string());
    let mut command = |line: &str| {
        let ((words, file), began) = (line.split_once(" > ").unwrap_or((line, "output")), std::time::Instant::now());
        let output =
            respool.cli(&Vec::from_iter(words.split(' ').map(|word| if word == "TASK" { &task } else { word })));
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        rows.push((format!("respool {line}"), began.elapsed()));
        std::fs::write(respool.folder().join(file), output.stdout).unwrap();
    };
    command("apply pools.json --yes");
    command("report state.json");
    respool.get("/v1/clusters/c0/waiting?limit=1").await;
    respool_tests::eventually("there are weights", async || {
        respool.call("GET", "/v1/routing/dept-0/team-1", Value::Null).await.status == 200
    })
    .await;
    for line in [
        "tree",
        "decisions",
        "history",
        "pool list",
        "weights",
        "explain /dept-0/team-1",
        "explain TASK",
        "plan changed.json",
        "validate pools.json",
        "calc pools.json state.json",
        "decide pools.json state.json",
        "route /dept-0/team-1 --request cpu=1",
        "export yarn > yarn.xml",
        "import yarn yarn.xml",
        "export yunikorn > yunikorn.yaml",
        "import yunikorn yunikorn.yaml",
        "export kueue > kueue.yaml",
        "import kueue kueue.yaml",
        "simulate pools.json nodes.json trace.csv",
        "backup backup",
    ] {
        command(line);
    }

    let job = json!({"pool": "/dept-0/team-1", "request": {"cpu": 1}});
    let reads = [
        "config",
        "config/history",
        "pools",
        "pools/dept-0/team-1",
        "clusters",
        "clusters/c0/state",
        "clusters/c0/capacity",
        "clusters/c0/decisions",
        "clusters/c0/waiting",
        "clusters/c0/explain/pools/dept-0/team-1",
        "routing",
        "routing/dept-0/team-1",
    ];
    let writes = [
        ("POST", "route", job),
        ("POST", "clusters/c0/changes", json!({})),
        ("PATCH", "pools/dept-0/team-1", json!({})),
    ];
    for (method, path, mut body) in reads.map(|path| ("GET", path, Value::Null)).into_iter().chain(writes) {
        let mut times = Vec::new();
        for round in 0..5 {
            if method == "PATCH" {
                body["share"] = json!(round + 2);
            }
            let request = respool.request(method, &format!("/v1/{path}"));
            let request = if body.is_null() { request } else { request.json(&body) };
            times
                .push(timed(async { request.send().await.unwrap().error_for_status().unwrap().bytes().await }).await.1);
        }
        rows.push((format!("{method} /v1/{path}"), quantile(&mut times, 0.5)));
    }

    let open = async |_| {
        let mut reader = respool.request("GET", "/v1/events?type=respool.config").send().await.unwrap();
        reader.chunk().await.unwrap();
        reader
    };
    let mut readers = join_all((0..1_000).map(open)).await;
    let told = async {
        respool.ok("PATCH", "/v1/pools/dept-0/team-1", json!({"share": 9})).await;
        join_all(readers.iter_mut().map(|reader| reader.chunk())).await
    };
    rows.push(("the same PATCH, until 1,000 readers of /v1/events have it".into(), timed(told).await.1));
    rows
}
