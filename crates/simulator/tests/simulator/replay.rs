use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use respool_common::{Ledger, Tree};
use respool_simulator::{
    replay::{Options, Report, Size, replay},
    synthetic::{Catalog, Spec},
    trace,
};
use serde_json::{Value, from_value, json};

const START: Timestamp = Timestamp::constant(1_000_000, 0);

/// Two pools with half each of one node of 8 GPUs, in observe mode.
fn cluster(tasks: Value) -> Ledger {
    let config = json!({"pools": [{"name": "a", "guarantee": "50%"}, {"name": "b", "guarantee": "50%"}]});
    let state = json!({"name": "c", "nodes": [{"name": "n", "capacity": {"gpu": 8}}], "tasks": tasks});
    Ledger::load(Arc::new(Tree::new(from_value(config).unwrap()).unwrap()), from_value(state).unwrap(), START).unwrap()
}

fn run(tasks: Value, csv: &str) -> Report {
    let cluster = cluster(tasks);
    replay(&cluster, START, &trace::read(csv.as_bytes(), &cluster).unwrap(), &Options::default(), &|_| {}).unwrap()
}

#[test]
fn a_victim_loses_its_work_and_runs_again() {
    // b is evicted at 130 and gone at 160; a runs until 260; b starts again, and ends at 1,260.
    let report = run(json!([]), "pool,submit,duration,gpu\nb,0,1000,8\na,100,100,4\n");
    assert_eq!(
        (report.seconds, report.all.finished, report.all.evictions, report.all.lost_work),
        (1_260.0, 2, 1, 130.0)
    );
    let pools = Vec::from_iter(report.pools.iter().map(|pool| (pool.outcome.wait.max, pool.seconds_below_guarantee)));
    assert_eq!(pools, [(60.0, 60.0), (100.0, 100.0)]);
    assert_eq!(report.resources[0].utilisation, (160.0 * 8.0 + 100.0 * 4.0 + 1_000.0 * 8.0) / (1_260.0 * 8.0));
    assert_eq!(Vec::from_iter(report.sizes.iter().map(|size| size.size)), [Size::HalfANode, Size::OneNode]);
}

#[test]
fn a_checkpoint_keeps_what_was_done_before_it() {
    let report = run(json!([]), "pool,submit,duration,gpu,checkpoint\nb,0,1000,8,1m\na,100,100,4,\n");
    assert_eq!((report.seconds, report.all.lost_work), (1_140.0, 10.0));
}

#[test]
fn a_leader_takes_its_job_with_it_and_a_gang_does_not_wait_for_members_that_have_finished() {
    let job = run(json!([]), "pool,submit,duration,gpu,job,leader\nb,0,500,7,j,true\nb,0,500,1,j,\na,9,9,4,,\n");
    assert_eq!((job.all.evictions, job.all.finished), (2, 3));
    let gang = run(json!([]), "pool,submit,duration,gpu,gang,gang_size\nb,0,5,1,g,2\nb,0,500,7,g,2\na,9,9,4,,\n");
    assert_eq!((gang.all.evictions, gang.all.finished), (1, 3));
}

#[test]
fn a_task_of_the_cluster_runs_for_ever_unless_the_trace_names_it() {
    let tasks = || json!([{"id": "r", "pool": "/a", "request": {"gpu": 8}, "node": "n", "started_at": START - Duration::from_secs(40)}]);
    let blocked = run(tasks(), "id,pool,submit,duration,gpu\nw,a,0,10,1\n");
    assert_eq!((blocked.all.finished, blocked.all.still_waiting), (0, 1));
    let freed = run(tasks(), "id,pool,submit,duration,gpu\nw,a,0,10,1\nr,a,0,100,\n");
    assert_eq!((freed.all.wait.max, freed.seconds), (60.0, 70.0));
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let read = |text: &str| trace::read(text.as_bytes(), &cluster(json!([])));
    let clean = read("id,pool,submit,duration,gpu\nx,/a,0,90,1\ny,/b,60,7200,0.5\n").unwrap();
    for variant in [
        "\u{feff}id,pool,submit,duration,gpu\r\nx,/a,0,90,1\r\n\r\ny,/b,60,7200,0.5\r\n,,,,\r\n",
        "id,pool,submit,duration,GPU,# note,Gang Size,priority,\nx,/a,0,90,1,first,,0.0,\ny,/b,60,7200,0.5,,,,\n",
        "ID, Pool, Submit, Duration, gpu\n\"x\", a, 0s, 1m 30s, 1\ny, b/, 1m, 2h, 500m",
        "id,pool,submit,duration,gpu\nx,/a,2026-01-01T12:00:00Z,90,1\ny,/b,2026-01-01 12:01:00,7200,0.5\n",
    ] {
        assert_eq!(read(variant).unwrap(), clean, "{variant}");
    }
    for (text, expected) in [
        ("", "line 1: there is no column pool"),
        ("pool;submit;duration\n", "with commas between them"),
        ("pool,submit,duration,priorty\n", "\"priorty\" is neither a resource of this cluster (gpu)"),
        ("pool,submit,duration\r\na,0,1\r\n\r\na,0,-1\r\n", "line 4: duration: -1 is not between"),
        ("\u{feff}pool,submit,duration\ra,0,1\ra,0,1\r\ra,0,-1\r", "line 5: duration: -1 is not between"),
        ("pool,submit,duration\na,0,NaN\n", "line 2: duration"),
        ("pool,submit,duration\na,0\n", "line 2: there are 2 values under 3 headings"),
        ("id,pool,submit,duration\nx,a,0,1\nx,a,0,1\n", "line 3: id: task x is listed twice"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text:?} gave {message}");
    }
}

#[test]
fn a_seed_gives_the_same_cluster_and_the_same_decisions() {
    let decide = || {
        let (config, state) = Catalog::default().cluster(Spec { seed: 3, nodes: 60, teams: 9, waiting: 60 }, START);
        respool_preemption::decide(Ledger::load(Arc::new(Tree::new(config).unwrap()), state, START).unwrap(), START)
    };
    assert!(decide().decisions.iter().any(|decision| !decision.victims.is_empty()));
    assert_eq!(decide(), decide());
}
