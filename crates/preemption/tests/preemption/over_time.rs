use respool_common::WaitingQuery;

use crate::*;

#[test]
fn victims_that_leave_slowly_and_queue_again_never_get_their_room_back() {
    for restarts in [false, true] {
        let running = [("quick", "n1", 10), ("slow", "n1", 20), ("x", "n2", 900), ("y", "n2", 900)];
        let tasks = Vec::from_iter(
            running.map(|(id, node, age)| runs(id, "/b", 4, node, age)).into_iter().chain([waits("w", "/a", 8)]),
        );
        let mut rig = Rig::new(halves(), json!({}), json!([node("n1", 8), node("n2", 8)]), json!(tasks));
        let mut started = Vec::new();
        for second in 0..1_500 {
            [(1, "quick"), (60, "slow")].iter().filter(|(time, _)| *time == second).for_each(|(_, id)| rig.requeue(id));
            rig.pass_at(second);
            if restarts && second < 70 {
                rig.restart();
            }
            started.extend(rig.start_ready().into_iter().map(|id| (id, second)));
        }
        assert_eq!((started, rig.evictions()), (vec![(name("w"), 60)], 2));
    }
}

/// When the large task starts, while one-GPU tasks of five minutes keep coming, from both pools.
fn start_of_a_large_task(preemption: Value) -> Option<i64> {
    let mut rig = Rig::new(halves(), preemption, json!([node("n1", 8), node("n2", 8), node("n3", 8)]), json!([]));
    let mut ends = Vec::new();
    for second in (0..7_200).step_by(10) {
        rig.now = at(second);
        let small = json!({"id": format!("s{second}"), "pool": if second % 200 == 0 { "/a" } else { "/b" }, "request": {"gpu": 1}});
        let large = (second == 600).then(|| json!({"id": "large", "pool": "/a", "request": {"gpu": 8}}));
        let victims = rig.open().flat_map(|decision| &decision.victims).map(|victim| victim.task.clone());
        let gone = Vec::from_iter(ends.extract_if(.., |(end, _)| *end <= second).map(|(_, id)| id).chain(victims));
        rig.report(json!({"tasks": Vec::from_iter(large.into_iter().chain([small])), "removed_tasks": gone}));
        rig.pass();
        for id in rig.start_ready() {
            if id == name("large") {
                return Some(second - 600);
            }
            ends.push((second + 300, id));
        }
    }
    None
}

#[test]
fn a_large_task_that_is_owed_its_room_starts_although_small_ones_keep_coming() {
    assert!(start_of_a_large_task(json!({})).is_some_and(|wait| wait <= 910));
    assert!(start_of_a_large_task(json!({"min_runtime": "10m"})).is_some_and(|wait| (600..=910).contains(&wait)));
    assert_eq!(start_of_a_large_task(json!({"min_runtime": "10m", "hold_after": "1day"})), None);
}

#[test]
fn a_hold_lets_production_in_and_lapses_if_it_gets_nowhere() {
    let stuck = with(runs("stuck", "/b", 2, "n1", 10), json!({"evictable": false}));
    let pools = json!([{"name": "a", "guarantee": "8w"}, {"name": "b", "guarantee": "1w"}]);
    let mut rig =
        Rig::new(pools, json!({}), json!([node("n1", 8), node("n2", 1)]), json!([stuck, waits("large", "/a", 8)]));
    rig.report(json!({"tasks": [with(runs("other", "/b", 1, "n2", 10), json!({"evictable": false}))]}));
    rig.pass();
    rig.report(
        json!({"tasks": [waits("small", "/b", 1), with(waits("urgent", "/b", 1), json!({"production": true}))]}),
    );
    assert_eq!(rig.pass_at(1), ["ready urgent@n1"]);
    rig.start_ready();
    rig.pass();
    assert_eq!(rig.wake_at, Some(at(600)));
    assert_eq!(rig.pass_at(600), ["ready small@n1"]);
}

#[test]
fn a_hold_serves_an_older_task_that_is_like_its_holder() {
    let tasks = json!([runs("r", "/b", 2, "n1", 10), waits("large", "/a", 8)]);
    let mut rig = Rig::new(
        json!([{"name": "a", "guarantee": "100%"}, {"name": "b"}]),
        json!({"rules": []}),
        json!([node("n1", 8)]),
        tasks,
    );
    rig.pass();
    rig.report(
        json!({"tasks": [with(waits("older", "/a", 8), json!({"submitted_at": at(-9_999)}))], "removed_tasks": ["r"]}),
    );
    assert_eq!(rig.pass(), ["ready older@n1"]);
}

#[test]
fn freed_room_goes_to_the_pool_furthest_below_its_entitlement_however_long_the_queue() {
    let pools = json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]);
    let running = [("a", 5), ("b", 2), ("c", 5)].into_iter().flat_map(|(pool, count)| {
        (0..count).map(move |n| runs(&format!("{pool}{n}"), &format!("/{pool}"), 1, "n1", 10))
    });
    let waiting = ["a", "b", "c"].into_iter().flat_map(|pool| {
        (0..50).map(move |n| with(waits(&format!("w{pool}{n}"), &format!("/{pool}"), 1), json!({"priority": n})))
    });
    let mut rig = Rig::new(
        pools,
        json!({"rules": [], "hold_after": "1day"}),
        json!([node("n1", 12)]),
        json!(Vec::from_iter(running.chain(waiting))),
    );
    assert_eq!(rig.pass(), NOTHING);
    rig.report(json!({"removed_tasks": ["a0"]}));
    let pass = rig.engine.pass(at(0), at(0), &mut rig.next_id);
    assert_eq!(gists(&pass.decisions), ["ready wb49@n1"]);
    assert!(pass.stats.attempts <= 2, "{:?}", pass.stats);
}

#[test]
fn pools_that_are_all_within_a_task_of_their_entitlement_are_not_searched_for_victims() {
    let pools = json!([{"name": "a", "share": 1}, {"name": "b", "share": 6}]);
    let running = (0..100).map(|n| runs(&format!("r{n}"), if n < 15 { "/a" } else { "/b" }, 1, "n1", 10));
    let tasks = Vec::from_iter(running.chain((0..9).map(|n| waits(&format!("w{n}"), "/b", 1))));
    let mut rig = Rig::new(pools, json!({}), json!([node("n1", 100)]), json!(tasks));
    let pass = rig.engine.pass(at(0), at(0), &mut rig.next_id);
    assert_eq!((pass.decisions.len(), pass.stats.no_slot, pass.stats.nodes_searched), (0, 1, 0));
}

#[test]
fn a_backlog_at_a_limit_costs_a_change_nothing_and_moves_when_quota_is_freed() {
    let pools = json!([{"name": "a", "limit": {"gpu": 4}}, {"name": "b"}]);
    let backlog = (0..200).map(|n| with(waits(&format!("w{n}"), "/a", 4), json!({"priority": -n})));
    let tasks = Vec::from_iter(backlog.chain([runs("r", "/a", 4, "n1", 10)]));
    let mut rig = Rig::new(pools, json!({}), json!([node("n1", 16)]), json!(tasks));
    rig.pass();
    rig.report(json!({"tasks": [waits("other", "/b", 1)]}));
    assert_eq!(rig.engine.pass(at(0), at(0), &mut rig.next_id).stats.attempts, 1);
    rig.pass();
    rig.report(json!({"removed_tasks": ["r"]}));
    assert_eq!(rig.pass(), ["ready w0@n1"]);

    let page = |after| rig.engine.waiting(&WaitingQuery { after, limit: Some(150), pool: "/a".parse().ok() });
    let (first, second) = (page(None), page(page(None).next));
    assert_eq!((first.waiting.len(), second.waiting.len(), second.next), (150, 49, None));
}

#[test]
fn in_a_busy_cluster_a_backlog_is_tried_once_a_second_and_so_finds_a_new_victim() {
    let backlog = (0..300).map(|n| with(waits(&format!("w{n}"), "/a", 4), json!({"priority": -n})));
    let borrower = |evictable: bool| with(runs("r", "/b", 4, "n1", 10), json!({"evictable": evictable}));
    let pools = json!([{"name": "a", "guarantee": "100%"}, {"name": "b"}]);
    let tasks = Vec::from_iter(backlog.chain([borrower(false)]));
    let mut rig = Rig::new(pools, json!({"hold_after": "1y"}), json!([node("n1", 4)]), json!(tasks));
    rig.pass();
    let mut attempts = 0;
    for _ in 0..300 {
        rig.now += Duration::from_millis(10);
        rig.report(json!({"tasks": [borrower(false)]}));
        attempts += rig.engine.pass(rig.now, rig.now, &mut rig.next_id).stats.attempts;
    }
    assert!((800..1_100).contains(&attempts), "{attempts}");

    let began = rig.now;
    rig.report(json!({"tasks": [borrower(true)]}));
    while rig.pass().is_empty() {
        rig.now = rig.wake_at.unwrap();
    }
    assert!(rig.now <= began + Duration::from_secs(1));
    assert_eq!(rig.evictions(), 1);
}
