use serde_json::json;

use crate::{respool, run};

#[test]
fn explain_tells_a_waiting_task_a_victim_and_an_imagined_task_from_files() {
    let explain = |subject: &str| run(&mut respool(&format!("explain {subject} pools.yaml cluster.yaml -o json")), "");
    assert_eq!(explain("tune-1").json()["clusters"][0]["reason"], "no-room");
    assert_eq!(explain("detect-3").json()["clusters"][0]["status"], "evicting");
    let imagined = explain("--what-if task.yaml").json();
    assert_eq!(imagined["clusters"][0]["status"], "would-run");
    assert!(explain("nobody").stderr.contains("no cluster has a task nobody"));
}

#[test]
fn simulate_compares_two_configurations_and_keeps_names_as_text_in_its_page() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("charts.html");
    let files = "pools.yaml cluster.yaml simulation/trace.csv --against simulation/patient.yaml";
    let runs = &run(&mut respool(&format!("simulate {files} --until 8h -o json")), "").json()["runs"];
    assert_eq!(runs[1]["configuration"], json!("simulation/patient.yaml"));
    // An eighth of the cluster for ten minutes, and a quarter for thirty.
    assert_eq!(runs[0]["lost_work"], json!(525.0));
    assert!(runs[1]["lost_work"].as_f64() > Some(525.0));

    let ran =
        run(respool("simulate pools.yaml cluster.yaml - --html").arg(&page), "pool,submit,duration,cpu\n/<b>,0,1,1\n");
    assert!(ran.stderr.contains("has no leaf pool /<b>"), "{ran:?}");
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("<td>/&lt;b&gt;</td>") && page.contains("<polyline"));
}

#[test]
fn simulate_names_gangs_that_are_never_whole() {
    let simulate = |second: &str| {
        let trace =
            format!("pool,submit,duration,cpu,gang,gang_size\n/prod/etl,0,1,1,a,2\n/prod/etl,9,1,1,{second},2\n");
        run(&mut respool("simulate pools.yaml cluster.yaml -"), &trace).stderr
    };
    assert!(simulate("A").contains("A in /prod/etl (1 of 2)"));
    assert_eq!(simulate("a"), "");
}
