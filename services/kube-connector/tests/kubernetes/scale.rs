//! 1,000 nodes and 10,000 pods, or as many as `NODES` says and ten times the pods. It prints its figures, and asserts
//! no time.

use std::time::{Duration, Instant};

use respool_tests::eventually;
use serde_json::{Value, json};

use crate::testbed::{
    Testbed, pod,
    pods::{Kubelets, Life},
    pods_in,
};

const TEAMS: usize = 10;
const SINGLES: usize = 200;

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_up_with_a_thousand_nodes_and_ten_thousand_pods() {
    let nodes: usize = std::env::var("NODES").map_or(1_000, |count| count.parse().expect("NODES is a number"));
    let mut bed = Testbed::start(Kubelets::Absent).await;
    let names = Vec::from_iter((0..TEAMS).map(|team| format!("team{team}")));
    bed.gate(&Vec::from_iter(names.iter().map(String::as_str))).await;
    bed.add_nodes(0..nodes, 16).await;
    bed.plane.start_scheduler().await;
    let pools =
        Value::from_iter(names.iter().map(|name| json!({"name": name, "guarantee": "1w", "namespaces": [name]})));
    bed.configure("enforce", &pools).await;
    let connector = bed.connector("").await;
    let is_bound = |pod: &Life| pod.node.is_some();

    let began = Instant::now();
    for name in &names {
        bed.api.create(&pods_in(name), (0..nodes).map(|number| pod(&format!("burst{number}"), 1, json!({})))).await;
    }
    println!("created {} pods in {:.0?}", TEAMS * nodes, began.elapsed());
    bed.pods.expect(TEAMS * nodes, "burst", "bound", is_bound).await;
    println!("all bound after {:.0?}; creation to ungating: {}", began.elapsed(), waits(&bed, "burst"));

    for number in 0..SINGLES {
        bed.api.create(&pods_in(&names[0]), [pod(&format!("single{number}"), 1, json!({}))]).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bed.pods.expect(SINGLES, "single", "bound", is_bound).await;
    println!("then ten pods a second; creation to ungating: {}", waits(&bed, "single"));

    let bound = bed.pods.all(|_| true).into_iter().map(|pod| (format!("{}/{}", pod.namespace, pod.name), pod.node));
    let bound = std::collections::BTreeMap::from_iter(bound);
    eventually("the server has every pod on its node", async || {
        let tasks = bed.reported().await.tasks;
        let is_right =
            |task: &respool_common::Task| bound[task.id.split('@').next().unwrap()].as_deref() == task.node.as_deref();
        tasks.len() == bound.len() && tasks.iter().all(is_right)
    })
    .await;
    let (memory, cpu) = (connector.memory("VmHWM"), connector.cpu_seconds());
    println!(
        "connector: {memory:.0} MiB at its peak, {cpu:.1} s of CPU; API server: {:.0} s",
        bed.plane.api_server.cpu_seconds()
    );

    drop(connector);
    let began = Instant::now();
    let connector = bed.connector("").await;
    println!("a restart takes {:.1?} and {:.0} MiB", began.elapsed(), connector.memory("VmHWM"));
}

fn waits(bed: &Testbed, prefix: &str) -> String {
    let pods = bed.pods.all(|pod| pod.name.starts_with(prefix));
    assert!(pods.iter().all(|pod| pod.was_gated));
    let mut waits = Vec::from_iter(pods.iter().map(|pod| pod.ungated_at.unwrap() - pod.first_seen));
    waits.sort();
    format!("p50 {:.1?}, p99 {:.1?}", waits[waits.len() / 2], waits[waits.len() * 99 / 100])
}
