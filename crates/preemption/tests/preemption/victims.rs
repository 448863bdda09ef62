use respool_common::{Rule, WaitReason};

use crate::*;

fn reasons(outcome: &Outcome) -> Vec<(&str, WaitReason)> {
    outcome.waiting.iter().map(|waiting| (waiting.task.as_str(), waiting.reason)).collect()
}

#[test]
fn rank_outweighs_work_which_outweighs_number() {
    let nodes = json!([node("n1", 4), node("n2", 4)]);
    let choice = |priority: i32, age| {
        let whole = with(runs("whole", "/b", 4, "n1", age), json!({"priority": priority}));
        let tasks = json!([runs("x", "/b", 2, "n2", 100), runs("y", "/b", 2, "n2", 100), whole, waits("w", "/a", 4)]);
        gist(&decide(halves(), nodes.clone(), tasks).decisions[0])
    };
    assert_eq!(choice(1, 1), "evicting w@n2 -x -y");
    assert_eq!(choice(0, 101), "evicting w@n2 -x -y");
    assert_eq!(choice(0, 100), "evicting w@n1 -whole");
}

#[test]
fn a_leader_costs_its_whole_job_and_is_protected_with_it() {
    let nodes = json!([node("n1", 1), node("n2", 1), node("n3", 6)]);
    let outcome = |worker: Value, solo: Value| {
        let driver = with(runs("driver", "/b", 1, "n1", 10), json!({"job": "j", "leader": true}));
        let worker = with(with(runs("worker", "/b", 6, "n3", 100), json!({"job": "j"})), worker);
        let waiting = with(waits("w", "/a", 1), json!({"constraints": [{"label": "host", "not_in": ["n3"]}]}));
        decide(halves(), nodes.clone(), json!([driver, worker, with(runs("solo", "/b", 1, "n2", 500), solo), waiting]))
    };
    let fixed = || json!({"evictable": false});
    assert_eq!(gists(&outcome(json!({}), json!({})).decisions), ["evicting w@n2 -solo"]);
    assert_eq!(outcome(json!({}), fixed()).decisions[0].victims[0].lost_work, (10.0 + 600.0) / 8.0);
    assert_eq!(reasons(&outcome(fixed(), fixed())), [("w", WaitReason::NoRoom)]);
}

#[test]
fn max_jobs_counts_jobs_and_not_tasks() {
    let pools = json!([{"name": "d", "max_jobs": 2, "pools": [{"name": "a"}, {"name": "b"}]}]);
    let of = |task, job| with(task, json!({"job": job}));
    let tasks = json!([
        of(runs("r", "/d/a", 1, "n1", 9), "one"),
        of(waits("two-0", "/d/b", 1), "two"),
        of(waits("three-0", "/d/b", 1), "three"),
        of(waits("two-1", "/d/b", 1), "two"),
        of(waits("one-1", "/d/a", 1), "one"),
    ]);
    assert_eq!(reasons(&decide(pools, json!([node("n1", 8)]), tasks)), [("three-0", WaitReason::MaxJobs)]);
}

#[test]
fn a_gang_across_partitions_is_placed_whole_or_not_at_all() {
    let nodes = json!([node("n1", 4), node("n2", 4), with(node("h1", 8), json!({"partition": "h"}))]);
    let member =
        |id, gpus, partition| with(waits(id, "/a", gpus), json!({"gang": "g", "gang_size": 2, "partition": partition}));
    let outcome = |evictable: bool| {
        let busy = with(runs("v", "/b", 8, "h1", 10), json!({"evictable": evictable}));
        decide(halves(), nodes.clone(), json!([member("g0", 4, "default"), member("g1", 3, "h"), busy]))
    };
    assert_eq!(gists(&outcome(true).decisions), ["evicting g1@h1 g0@n1 -v"]);
    assert_eq!(reasons(&outcome(false)), [("g0", WaitReason::NoRoom), ("g1", WaitReason::NoRoom)]);
}

#[test]
fn a_gang_whose_small_member_has_one_node_is_not_blocked_by_its_large_one() {
    let member = |id, gpus| with(waits(id, "/a", gpus), json!({"gang": "g"}));
    let large = with(member("large", 4), json!({"tolerations": ["ml"]}));
    let nodes = json!([node("n1", 4), with(node("n2", 8), json!({"taints": ["ml"]}))]);
    let outcome = decide(halves(), nodes, json!([large, member("small", 2)]));
    assert_eq!(gists(&outcome.decisions), ["ready small@n1 large@n2"]);
}

#[test]
fn a_task_at_a_limit_evicts_for_quota_where_it_needs_no_room() {
    let pools = json!([{"name": "a", "limit": {"gpu": 4}}]);
    let urgent = with(waits("w", "/a", 2), json!({"priority": 1}));
    let tasks = json!([runs("old", "/a", 2, "n1", 99), runs("young", "/a", 2, "n1", 9), urgent]);
    let outcome = decide(pools, json!([node("n1", 4), node("n2", 4)]), tasks);
    assert_eq!(gists(&outcome.decisions), ["evicting w@n2 -young"]);
    assert_eq!((outcome.decisions[0].victims[0].rule, outcome.decisions[0].approximate), (Rule::Priority, true));
}

#[test]
fn a_victim_whose_room_would_not_be_lent_is_passed_over() {
    let pools = json!([{"name": "a", "guarantee": {"gpu": 5}}, {"name": "b"}, {"name": "keeper", "guarantee": {"gpu": 3}, "lend": false}]);
    let tasks = json!([runs("young", "/keeper", 4, "n1", 1), runs("old", "/b", 4, "n2", 99), waits("w", "/a", 4)]);
    assert_eq!(gists(&decide(pools, json!([node("n1", 4), node("n2", 4)]), tasks).decisions), ["evicting w@n2 -old"]);
}

#[test]
fn each_obstacle_has_its_reason() {
    let pools = json!([{"name": "a"}, {"name": "shut", "draining": true}, {"name": "none", "limit": {"gpu": 0}}]);
    let tasks = json!([
        runs("r", "/a", 3, "n1", 9),
        waits("lost", "/nowhere", 1),
        waits("drained", "/shut", 1),
        waits("huge", "/a", 5),
        waits("limited", "/none", 1),
        with(waits("lonely", "/a", 1), json!({"gang": "g", "gang_size": 2})),
        with(waits("prod", "/a", 1), json!({"production": true})),
        with(waits("new", "/a", 2), json!({"submitted_at": at(-1), "priority": 1})),
    ]);
    use WaitReason::*;
    let outcome = decide(pools, json!([node("n1", 4)]), tasks);
    let found = Vec::from_iter(outcome.waiting.iter().map(|waiting| waiting.reason));
    assert_eq!(found, [UnknownPool, Draining, NoSuitableNode, Limit, GangIncomplete, ProductionGuarantee, Delay]);
}

#[test]
fn tasks_keep_off_the_nodes_that_others_need_and_leave_large_slots_open() {
    let rare = |name| with(node(name, 2), json!({"labels": {"model": "rare"}}));
    let needs_rare =
        with(runs("picky", "/b", 2, "r1", 9), json!({"constraints": [{"label": "model", "in": ["rare"]}]}));
    let tasks = json!([needs_rare, runs("r", "/b", 4, "used", 9), waits("w", "/a", 1)]);
    let outcome = decide(halves(), json!([rare("r1"), rare("r2"), node("empty", 8), node("used", 8)]), tasks);
    assert_eq!(gists(&outcome.decisions), ["ready w@used"]);
}

#[test]
fn a_node_of_250_unlike_tasks_gets_a_minimal_answer_that_says_it_is_approximate() {
    let request = |n: i64| (10 + n * 37 % 23, 10 + n * 53 % 29);
    let running = (0..250).map(|n| {
        let (cpu, gpu) = request(n);
        json!({"id": format!("{n}"), "pool": "/a", "request": {"cpu": cpu, "gpu": gpu}, "node": "n1", "started_at": at(-100)})
    });
    let (cpu, gpu) = (0..250).map(request).fold((0, 0), |sum, (cpu, gpu)| (sum.0 + cpu, sum.1 + gpu));
    let waiting = with(waits("w", "/a", 0), json!({"priority": 1, "request": {"cpu": cpu / 2, "gpu": gpu / 2}}));
    let nodes = json!([{"name": "n1", "capacity": {"cpu": cpu, "gpu": gpu}}]);
    let decision = &decide(halves(), nodes, json!(Vec::from_iter(running.chain([waiting])))).decisions[0];
    let victims = Vec::from_iter(decision.victims.iter().map(|victim| request(victim.task.parse().unwrap())));
    let spare = victims.iter().fold((-(cpu / 2), -(gpu / 2)), |sum, (cpu, gpu)| (sum.0 + cpu, sum.1 + gpu));
    assert!(decision.approximate && spare.0 >= 0 && spare.1 >= 0);
    assert!(victims.iter().all(|&(cpu, gpu)| cpu > spare.0 || gpu > spare.1));
}

#[test]
fn a_gang_of_1000_evicts_just_what_it_needs() {
    let nodes = Vec::from_iter((0..300).map(|n| node(&format!("n{n}"), 8)));
    let running = (0..2_400).map(|n| runs(&format!("r{n}"), "/b", 1, &format!("n{}", n / 8), 10 + n * 7_919 % 9_973));
    let gang = (0..1_000).map(|n| with(waits(&format!("g{n}"), "/a", 1), json!({"gang": "g", "gang_size": 1_000})));
    let decisions = decide(halves(), json!(nodes), json!(Vec::from_iter(running.chain(gang)))).decisions;
    assert_eq!((decisions.len(), decisions[0].placements.len(), decisions[0].victims.len()), (1, 1_000, 1_000));
}

#[test]
fn a_gang_has_the_rank_of_its_lowest_member_on_every_node_that_it_runs_on() {
    let member = |id, node, priority| with(runs(id, "/a", 4, node, 60), json!({"gang": "g", "priority": priority}));
    let tasks = [member("low", "n1", 0), member("high", "n2", 1), with(waits("w", "/a", 8), json!({"priority": 1}))];
    let outcome = decide(json!([{"name": "a"}]), json!([node("n1", 4), node("n2", 8)]), json!(tasks));
    assert_eq!(gists(&outcome.decisions), ["evicting w@n2 -high -low"]);
}
