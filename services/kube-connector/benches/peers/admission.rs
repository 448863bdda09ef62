//! Pods ungated a second, by the connector and by Kueue, each held to 50 calls a second with a burst of 50.
//!
//! Kueue runs on the queues that the connector writes for it. Its pods are created as its webhook would leave them.

use std::{
    fs,
    time::{Duration, Instant},
};

use respool_tests::{eventually, free_port};
use serde_json::{Value, json};

use crate::testbed::{Testbed, pod, pods::Kubelets, pods_in};

const PODS: usize = 500;
const RATE: u32 = 50;

pub async fn run() {
    let mut bed = Testbed::start(Kubelets::Absent).await;
    bed.install_kueues_resources();
    bed.gate(&["ours"]).await;
    bed.plane.kubectl("create namespace theirs");
    bed.add_nodes(0..100, 16).await;
    let pools = ["ours", "theirs"].map(|name| json!({"name": name, "guarantee": "1w", "namespaces": [name]}));
    bed.configure("enforce", &json!(pools)).await;

    let connector = bed.connector(&format!("--kueue --kube-qps {RATE}")).await;
    let ours = pods_a_second(&bed, "ours", json!({})).await;
    drop(connector);

    start_kueue(&mut bed).await;
    let (gate, managed) = ("kueue.x-k8s.io/admission", "kueue.x-k8s.io/managed");
    let metadata = json!({"labels": {"kueue.x-k8s.io/queue-name": "theirs", managed: "true"}, "finalizers": [managed]});
    let theirs =
        pods_a_second(&bed, "theirs", json!({"metadata": metadata, "spec": {"schedulingGates": [{"name": gate}]}}))
            .await;
    println!(
        "pods admitted a second at {RATE} calls a second: Kueue {theirs:.1}, respool {ours:.1}, {:.1}x (goal 2x)",
        ours / theirs
    );
}

async fn pods_a_second(bed: &Testbed, namespace: &str, changes: Value) -> f64 {
    // Start-up has used calls, and each side is to begin with its whole burst.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let began = Instant::now();
    bed.api
        .create(&pods_in(namespace), (0..PODS).map(|number| pod(&format!("{namespace}{number}"), 1, changes.clone())))
        .await;
    bed.pods.expect(PODS, namespace, "ungated", |pod| pod.was_gated && !pod.is_gated()).await;
    PODS as f64 / began.elapsed().as_secs_f64()
}

async fn start_kueue(bed: &mut Testbed) {
    let webhook = free_port();
    // Kueue starts only once it has put its certificate into these CRDs. With one version, they never call it.
    let conversion = json!({"strategy": "Webhook", "webhook": {
        "clientConfig": {"url": format!("https://127.0.0.1:{webhook}/convert")}, "conversionReviewVersions": ["v1"],
    }});
    for plural in ["localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters"] {
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.kueue.x-k8s.io");
        let definition = bed.api.get(&path).await;
        let stored =
            definition["spec"]["versions"].as_array().unwrap().iter().find(|version| version["storage"] == true);
        bed.api.ok("PATCH", &path, json!({"spec": {"versions": [stored], "conversion": conversion}})).await;
    }
    bed.plane.kubectl("create namespace kueue-system");
    bed.plane.kubectl("create secret generic kueue-webhook-server-cert -n kueue-system");
    let config = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "namespace": "kueue-system",
        "health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook, "certDir": bed.plane.file("")},
        "leaderElection": {"leaderElect": false},
        "featureGates": {"VisibilityOnDemand": false},
        "controller": {"groupKindConcurrency": {"Pod": 5, "Workload.kueue.x-k8s.io": 5}},
        "clientConnection": {"qps": RATE, "burst": RATE},
        "integrations": {"frameworks": ["pod"]},
    });
    fs::write(bed.plane.file("kueue.json"), config.to_string()).unwrap();
    bed.plane.start_client("kueue", "--kubeconfig=admin --config=kueue.json");
    eventually("Kueue finds its queue active", async || {
        let queue = bed.api.get("/apis/kueue.x-k8s.io/v1beta2/clusterqueues/theirs").await;
        queue["status"]["conditions"][0]["status"] == "True"
    })
    .await;
}
