use crate::*;

/// `w` is owed half of a cluster that /b fills.
fn owed() -> Rig {
    let tasks = json!([runs("young", "/b", 4, "n1", 10), runs("old", "/b", 4, "n2", 99), waits("w", "/a", 4)]);
    Rig::new(halves(), json!({}), json!([node("n1", 4), node("n2", 4)]), tasks)
}

#[test]
fn a_decision_is_ready_when_its_victims_have_gone_and_done_when_its_task_runs() {
    let mut rig = owed();
    assert_eq!(rig.pass(), ["evicting w@n1 -young"]);
    assert_eq!((rig.pass_at(5), rig.wake_at), (vec![], Some(at(300))));
    rig.report(json!({"removed_tasks": ["young"]}));
    assert_eq!(rig.pass(), ["ready w@n1 -young"]);
    rig.start_ready();
    assert_eq!((rig.pass(), rig.wake_at), (vec!["done w@n1 -young".to_owned()], None));
}

#[test]
fn what_is_not_committed_is_proposed_again_and_a_late_copy_changes_nothing() {
    let mut rig = owed();
    assert_eq!(gists(&rig.propose()), ["evicting w@n1 -young"]);
    assert_eq!(rig.pass(), ["evicting w@n1 -young"]);
    let first = rig.stored[0].clone();
    rig.report(json!({"removed_tasks": ["w"]}));
    assert_eq!(gists(&rig.propose()), ["cancelled w@n1 -young"]);
    assert_eq!(rig.pass(), ["cancelled w@n1 -young"]);
    rig.engine.record(first);
    assert_eq!(rig.pass(), NOTHING);
}

#[test]
fn a_refused_victim_is_left_alone_for_a_growing_time_even_after_a_restart() {
    let mut rig = owed();
    rig.report(json!({"tasks": [with(runs("old", "/b", 4, "n2", 99), json!({"evictable": false}))]}));
    assert_eq!(rig.pass(), ["evicting w@n1 -young"]);
    for (refused, free) in [(0, 60), (60, 180), (180, 420)] {
        rig.refuse(Some("young"));
        assert_eq!(rig.pass_at(refused), NOTHING);
        rig.restart();
        assert_eq!(rig.pass_at(free - 1), NOTHING);
        assert_eq!(rig.wake_at, Some(at(free)));
        assert_eq!(rig.pass_at(free), ["evicting w@n1 -young"]);
    }
}

#[test]
fn an_expired_decision_gives_way_to_another_victim() {
    let mut rig = owed();
    rig.pass();
    assert_eq!(rig.pass_at(299), NOTHING);
    assert_eq!(rig.pass_at(300), ["expired w@n1 -young", "evicting w@n2 -old"]);
}

#[test]
fn a_victim_that_leaves_is_progress() {
    let tasks = json!([
        runs("x", "/b", 2, "n1", 9),
        runs("y", "/b", 2, "n1", 9),
        runs("z", "/b", 4, "n2", 99),
        waits("w", "/a", 4)
    ]);
    let mut rig = Rig::new(halves(), json!({}), json!([node("n1", 4), node("n2", 4)]), tasks);
    rig.pass();
    rig.report(json!({"removed_tasks": ["x"]}));
    assert_eq!((rig.pass_at(200), rig.pass_at(499)), (vec![], vec![]));
    assert_eq!(rig.pass_at(500)[0], "expired w@n1 -x -y");
}

#[test]
fn a_task_that_keeps_failing_to_start_does_not_clear_node_after_node() {
    let nodes = Vec::from_iter((0..4).map(|n| node(&format!("n{n}"), 4)));
    let mut tasks = Vec::from_iter((0..4).map(|n| runs(&format!("v{n}"), "/b", 4, &format!("n{n}"), 10 + n)));
    tasks.push(waits("w", "/a", 4));
    let mut rig = Rig::new(halves(), json!({}), json!(nodes), json!(tasks));
    for n in 0..2 {
        assert_eq!(rig.pass(), [format!("evicting w@n{n} -v{n}")]);
        rig.report(json!({"removed_tasks": [format!("v{n}")]}));
        rig.pass();
        rig.refuse(Some("w"));
    }
    assert_eq!(rig.pass(), NOTHING);
    assert_eq!(rig.pass_at(60), ["ready w@n0"]);
}

#[test]
fn a_decision_is_cancelled_when_its_node_goes_is_cordoned_or_is_taken() {
    for change in [
        json!({"removed_nodes": ["n1"], "nodes": [node("n3", 4)]}),
        json!({"nodes": [with(node("n1", 4), json!({"unschedulable": true})), node("n3", 4)]}),
        json!({"removed_tasks": ["young"], "tasks": [{"id": "daemon", "request": {"gpu": 1}, "node": "n1"}], "nodes": [node("n3", 4)]}),
    ] {
        let mut rig = owed();
        rig.pass();
        rig.report(change);
        assert_eq!(rig.pass(), ["cancelled w@n1 -young", "ready w@n3"]);
    }
}

#[test]
fn room_that_a_victim_will_leave_over_is_not_ready_until_it_has_gone() {
    let tasks = json!([runs("big", "/b", 8, "n1", 10), waits("first", "/a", 2), waits("second", "/a", 2)]);
    let mut rig = Rig::new(halves(), json!({}), json!([node("n1", 8)]), tasks);
    assert_eq!(rig.pass(), ["evicting first@n1 -big", "evicting second@n1"]);
    rig.report(json!({"removed_tasks": ["big"]}));
    assert_eq!(rig.pass(), ["ready first@n1 -big", "ready second@n1"]);
}

#[test]
fn a_gang_may_be_reported_running_a_member_at_a_time() {
    let member = |id| with(waits(id, "/a", 4), json!({"gang": "g", "gang_size": 2}));
    let mut rig = Rig::new(halves(), json!({}), json!([node("n1", 4), node("n2", 4)]), json!([member("g0")]));
    assert_eq!(rig.pass(), NOTHING);
    rig.report(json!({"tasks": [member("g1")]}));
    assert_eq!(rig.pass(), ["ready g0@n1 g1@n2"]);
    rig.report(json!({"tasks": [with(member("g0"), json!({"node": "n2"}))]}));
    assert_eq!(rig.pass(), NOTHING);
    rig.report(json!({"removed_tasks": ["g0"], "tasks": [with(member("g1"), json!({"node": "n1"}))]}));
    assert_eq!(rig.pass(), ["done g0@n1 g1@n2"]);
}

#[test]
fn observe_mode_proposes_once_and_a_change_of_mode_starts_afresh() {
    let mut rig = owed();
    rig.engine.set_tree(tree(&halves(), "observe", &json!({})));
    assert_eq!(rig.pass(), ["proposed w@n1 -young"]);
    assert_eq!((rig.pass_at(9_999), rig.wake_at), (vec![], None));
    rig.engine.set_tree(tree(&halves(), "enforce", &json!({})));
    assert_eq!(rig.pass(), ["cancelled w@n1 -young", "evicting w@n1 -young"]);
    rig.engine.set_tree(tree(&halves(), "observe", &json!({})));
    assert_eq!(rig.pass(), ["cancelled w@n1 -young", "proposed w@n1 -young"]);
}

#[test]
fn a_proposal_holds_nothing_against_higher_rank() {
    let mut rig =
        Rig::new(halves(), json!({}), json!([node("n1", 4)]), json!([waits("low", "/a", 4), waits("next", "/a", 4)]));
    rig.engine.set_tree(tree(&halves(), "observe", &json!({})));
    assert_eq!(rig.pass(), ["proposed low@n1"]);
    rig.report(json!({"tasks": [with(waits("high", "/a", 4), json!({"priority": 1}))]}));
    assert_eq!(rig.pass(), ["cancelled low@n1", "proposed high@n1"]);
    assert_eq!(rig.pass(), NOTHING);
}

#[test]
fn turning_the_rules_off_stops_evictions_under_way() {
    let mut rig = owed();
    rig.pass();
    rig.engine.set_tree(tree(&halves(), "enforce", &json!({"rules": []})));
    assert_eq!(rig.pass(), ["cancelled w@n1 -young"]);
}

#[test]
fn nothing_is_evicted_while_the_cluster_is_silent() {
    let mut rig = owed();
    rig.reported_at = Some(at(-60));
    assert_eq!(rig.pass(), NOTHING);
    rig.reported_at = None;
    assert_eq!(rig.pass(), ["evicting w@n1 -young"]);
}

#[test]
fn the_cap_spreads_evictions_over_minutes_and_survives_a_restart() {
    let running = (0..16).map(|n| runs(&format!("v{n}"), "/b", 1, "n1", 10 + n));
    let tasks = Vec::from_iter(running.chain((0..8).map(|n| waits(&format!("w{n}"), "/a", 1))));
    let mut rig = Rig::new(halves(), json!({"max_evictions_per_minute": 3}), json!([node("n1", 16)]), json!(tasks));
    assert_eq!((rig.pass().len(), rig.wake_at), (3, Some(at(60))));
    rig.restart();
    assert_eq!([59, 60, 61, 120].map(|second| rig.pass_at(second).len()), [0, 3, 0, 2]);
}

#[test]
fn a_decision_larger_than_the_cap_goes_alone() {
    let running = (0..16).map(|n| runs(&format!("v{n}"), "/b", 1, "n1", 10 + n));
    let tasks = Vec::from_iter(running.chain([waits("large", "/a", 6), waits("small", "/a", 1)]));
    let mut rig = Rig::new(halves(), json!({"max_evictions_per_minute": 3}), json!([node("n1", 16)]), json!(tasks));
    assert_eq!((rig.pass().len(), rig.evictions()), (1, 6));
}

#[test]
fn a_pass_is_bounded_and_asks_for_the_next() {
    let tasks = Vec::from_iter((0..1_200).map(|n| waits(&format!("w{n}"), "/a", 1)));
    let mut rig = Rig::new(halves(), json!({}), json!([node("n1", 600), node("n2", 600)]), json!(tasks));
    assert_eq!((rig.pass().len(), rig.wake_at), (1_000, Some(at(0))));
    assert_eq!(rig.pass().len(), 200);
}

#[test]
fn a_decision_holds_its_room_on_a_node_that_goes_and_comes_back_between_passes() {
    let mut rig = Rig::new(halves(), json!({}), json!([node("n1", 8)]), json!([waits("w", "/a", 8)]));
    assert_eq!(rig.pass(), ["ready w@n1"]);
    rig.report(json!({"removed_nodes": ["n1"]}));
    rig.report(json!({"nodes": [node("n1", 8)], "tasks": [waits("x", "/b", 8)]}));
    assert_eq!(rig.pass(), NOTHING);
}
