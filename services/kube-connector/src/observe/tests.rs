//! A cluster built from JSON as the API server sends it, and what is reported of it.

use jiff::Timestamp;
use proptest::prelude::*;
use respool_common::{Changes, ClusterState, Mode, Name, Task, Tree};
use serde_json::{Value, from_str, from_value, json, to_string};

use super::{budget::Budget, cluster::Cluster, difference::Told, placement, pod::Pod};
use crate::marks;

pub struct World {
    pub cluster: Cluster,
    told: Told,
}

pub fn id(name: &str) -> Name {
    format!("team/{name}@uid").parse().unwrap()
}

/// A gated pod of one CPU in the namespace `team`, with `changes` merged in.
pub fn gated(name: &str, changes: Value) -> Value {
    let mut pod = json!({
        "metadata": {"namespace": "team", "name": name, "uid": "uid", "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"schedulingGates": [{"name": marks::GATE}], "containers": [{"resources": {"requests": {"cpu": "1"}}}]},
        "status": {"phase": "Pending"},
    });
    json_patch::merge(&mut pod, &changes);
    pod
}

pub fn running(name: &str, node: &str, changes: Value) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let mut pod = gated(name, json!({"spec": {"schedulingGates": null, "nodeName": node}, "status": status}));
    json_patch::merge(&mut pod, &changes);
    pod
}

pub fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn admitted(name: &str, node: &str, unschedulable: bool) -> Value {
    let conditions = json!([
        {"type": marks::ADMITTED, "message": super::pod::admission_message("/a", node)},
        {"type": "PodScheduled", "reason": if unschedulable { "Unschedulable" } else { "" }},
    ]);
    gated(name, json!({"spec": {"schedulingGates": null}, "status": {"conditions": conditions}}))
}

impl World {
    /// Two nodes of four CPUs, and two pools for the namespace `team`.
    pub fn new(mode: Mode) -> Self {
        let mut world = Self::restarted(mode, Vec::new());
        world.cluster.forget_the_servers_view();
        world
    }

    fn restarted(mode: Mode, remembered: Vec<Task>) -> Self {
        let pools = json!([{"name": "a", "namespaces": ["team"]}, {"name": "b", "namespaces": ["team"]}]);
        let mut cluster = Cluster::new(vec![Name::fixed("example.com/share")], remembered);
        cluster.configure(&Tree::new(from_value(json!({"pools": pools})).unwrap()).unwrap(), mode);
        let mut world = Self { cluster, told: Told::default() };
        world.node("n1", json!({}));
        world.node("n2", json!({}));
        world
    }

    fn node(&mut self, name: &str, changes: Value) {
        let mut node = json!({"metadata": {}, "status": {"allocatable": {"cpu": "4", "pods": "110"}}});
        json_patch::merge(&mut node, &changes);
        self.cluster.put_node(placement::node(name.parse().unwrap(), from_value(node).unwrap(), Some("class")));
    }

    pub fn pod(&mut self, pod: Value) {
        self.cluster.put_pod(Pod::of(from_value(pod).unwrap(), Timestamp::MAX).unwrap());
    }

    /// Covers the pods labelled `app: web`.
    pub fn budget(&mut self, name: &str, allowed: u32) {
        self.budget_for("web", name, allowed);
    }

    fn budget_for(&mut self, app: &str, name: &str, allowed: u32) {
        self.cluster.put_budget(Budget::of(
            from_value(json!({
                "metadata": {"namespace": "team", "name": name, "generation": 1},
                "spec": {"selector": {"matchLabels": {"app": app}}},
                "status": {"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 3, "desiredHealthy": 1},
            }))
            .unwrap(),
        ));
    }

    fn changes(&mut self) -> Changes {
        self.told.catch_up(&mut self.cluster)
    }

    /// As the gateway would read it.
    fn report(&mut self) -> ClusterState {
        self.changes().check().unwrap();
        let state: ClusterState = from_str(&to_string(&self.told.everything()).unwrap()).unwrap();
        state.check().unwrap();
        state
    }

    fn task(&mut self, name: &str) -> Option<Task> {
        self.report().tasks.into_iter().find(|task| task.id == id(name))
    }

    fn node_of(&mut self, name: &str) -> Option<String> {
        self.task(name).unwrap().node.map(|node| node.to_string())
    }

    fn evictable(&mut self) -> Vec<Name> {
        self.report().tasks.into_iter().filter(|task| task.evictable).map(|task| task.id).collect()
    }
}

#[test]
fn editing_a_running_pod_changes_nothing_even_across_a_restart() {
    let mut world = World::new(Mode::Enforce);
    world.pod(running("p", "n1", json!({})));
    let before = world.report();
    let edited = json!({"metadata": {
        "labels": {marks::POOL: "b", marks::PRODUCTION: "true", marks::GANG: "g", marks::LEADER: "true"},
        "ownerReferences": [{"kind": "DaemonSet", "name": "d", "controller": true}],
    }});
    world.pod(running("p", "n1", edited.clone()));
    assert!(world.changes().is_empty());

    let mut world = World::restarted(Mode::Enforce, before.tasks.clone());
    world.pod(running("p", "n1", edited));
    assert_eq!(world.report(), before);
}

#[test]
fn only_admission_makes_a_pod_production_in_enforce_mode() {
    let production = || labelled(json!({marks::PRODUCTION: "true"}));
    let mut world = World::new(Mode::Enforce);
    world.pod(running("pinned", "n1", production()));
    world.pod(gated("slipped", production()));
    world.pod(running("slipped", "n1", production()));
    world.pod(gated("admitted", production()));
    world.pod(admitted("admitted", "n1", false));
    for (name, is_production) in [("pinned", false), ("slipped", false), ("admitted", true)] {
        let task = world.task(name).unwrap();
        assert_eq!(
            (task.pool.as_deref(), task.evictable, task.production),
            (Some("/a"), true, is_production),
            "{name}"
        );
    }
    for mut world in [World::new(Mode::Observe), World::restarted(Mode::Enforce, Vec::new())] {
        world.pod(running("earlier", "n1", production()));
        assert!(world.task("earlier").unwrap().production);
    }
}

#[test]
fn daemons_static_pods_and_strangers_only_take_room() {
    let mut world = World::new(Mode::Enforce);
    for (name, metadata) in [
        ("daemon", json!({"ownerReferences": [{"kind": "DaemonSet", "name": "d", "controller": true}]})),
        ("static", json!({"annotations": {"kubernetes.io/config.mirror": "1"}})),
        ("stranger", json!({"namespace": "other", "labels": {marks::POOL: "a"}})),
    ] {
        world.pod(running(name, "n1", json!({"metadata": metadata})));
        world.pod(gated(&format!("{name}-2"), json!({"metadata": metadata})));
    }
    let tasks = world.report().tasks;
    assert_eq!(Vec::from_iter(tasks.iter().map(|task| (&task.pool, task.node.is_some()))), [(&None, true); 3]);
}

#[test]
fn an_admitted_pod_is_charged_until_its_room_is_lost() {
    let mut world = World::new(Mode::Enforce);
    world.pod(admitted("p", "n1", true));
    assert_eq!(world.node_of("p").unwrap(), "n1");
    world.pod(running("thief", "n1", json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "4"}}}]}})));
    assert_eq!(world.node_of("p"), None);
    world.cluster.remove_pod(&id("thief"));
    assert_eq!(world.node_of("p").unwrap(), "n1");
    world.cluster.remove_node("n1");
    assert_eq!(world.node_of("p"), None);
    world.pod(running("p", "n2", json!({})));
    assert_eq!(world.node_of("p").unwrap(), "n2");
}

#[test]
fn a_budget_leaves_its_youngest_pods_on_each_node_evictable() {
    let mut world = World::new(Mode::Enforce);
    for (name, node, hour) in [("old", "n1", 1), ("young", "n1", 2), ("alone", "n2", 1)] {
        let start = format!("2026-01-01T0{hour}:00:00Z");
        world.pod(running(name, node, json!({"metadata": {"labels": {"app": "web"}}, "status": {"startTime": start}})));
    }
    world.pod(running(
        "starting",
        "n1",
        json!({"metadata": {"labels": {"app": "web"}}, "status": {"phase": "Pending"}}),
    ));
    world.budget("web", 1);
    assert_eq!(world.evictable(), ["alone", "starting", "young"].map(id));
    world.cluster.remove_pod(&id("young"));
    assert_eq!(world.evictable(), ["alone", "old", "starting"].map(id));
    world.budget("web", 0);
    assert_eq!(world.evictable(), [id("starting")]);
    world.budget("web", 5);
    world.budget("twin", 5);
    assert_eq!(world.evictable(), [id("starting")]);
    world.cluster.remove_budget("team", "twin");
    assert_eq!(world.evictable().len(), 3);
}

#[test]
fn a_budget_follows_its_selector_and_its_pods_labels() {
    let mut world = World::new(Mode::Enforce);
    world.budget_for("web", "only", 0);
    for app in ["web", "db"] {
        world.pod(running(app, "n1", labelled(json!({"app": app}))));
    }
    assert_eq!(world.evictable(), [id("db")]);
    world.budget_for("db", "only", 0);
    assert_eq!(world.evictable(), [id("web")]);
    world.pod(running("web", "n1", labelled(json!({"app": "db"}))));
    world.pod(running("db", "n1", json!({})));
    assert_eq!(world.evictable(), [id("db")]);
}

#[test]
fn a_resource_goes_with_its_last_node() {
    let mut world = World::new(Mode::Enforce);
    for node in ["g1", "g2"] {
        world.node(node, json!({"status": {"allocatable": {"nvidia.com/gpu": "8"}}}));
    }
    world.pod(gated("p", json!({"spec": {"containers": [{"resources": {"requests": {"nvidia.com/gpu": "1"}}}]}})));
    world.cluster.remove_node("g1");
    assert!(world.task("p").is_some());
    world.node("g2", json!({}));
    assert_eq!(world.task("p"), None);
}

#[test]
fn a_pod_that_is_leaving_holds_its_room_and_no_longer_counts_for_its_gang() {
    let mut world = World::new(Mode::Enforce);
    let mut metadata = json!({"labels": {marks::GANG: "g", marks::GANG_SIZE: "2"}});
    world.pod(running("p", "n1", json!({"metadata": metadata})));
    metadata["deletionTimestamp"] = json!("2026-01-01T01:00:30Z");
    metadata["deletionGracePeriodSeconds"] = json!(30);
    world.pod(running("p", "n1", json!({"metadata": metadata})));
    let task = world.task("p").unwrap();
    assert_eq!((task.node.as_deref(), task.gang), (Some("n1"), None));
    assert_eq!(task.checkpointed_at, "2026-01-01T01:00:00Z".parse().ok());
}

#[test]
fn a_checkpoint_is_a_date_or_seconds_within_the_pods_life() {
    let mut world = World::new(Mode::Enforce);
    let noon = "2026-01-01T12:00:00Z".parse().ok();
    for (text, time) in [("2026-01-01T13:00:00+01:00", noon), ("1767268800", noon), ("5", None), ("soon", None)] {
        world.pod(running("p", "n1", json!({"metadata": {"annotations": {marks::CHECKPOINTED_AT: text}}})));
        assert_eq!(world.task("p").unwrap().checkpointed_at, time, "{text}");
    }
}

#[test]
fn a_pod_waits_in_a_partition_where_it_could_run() {
    let mut world = World::new(Mode::Enforce);
    let gpus = json!({"allocatable": {"nvidia.com/gpu": "8"}});
    world.node("g1", json!({"metadata": {"labels": {"class": "h100"}}, "status": gpus}));
    let containers = json!([{"resources": {"requests": {"nvidia.com/gpu": "1"}}}]);
    world.pod(gated("plain", json!({})));
    world.pod(gated("needs", json!({"spec": {"containers": containers}})));
    world.pod(gated("selects", json!({"spec": {"nodeSelector": {"class": "a100"}}})));
    assert_eq!(world.task("selects").unwrap().partition.as_str(), "default");
    world.node("g2", json!({"metadata": {"labels": {"class": "a100"}}}));
    for (name, partition) in [("plain", "default"), ("needs", "h100"), ("selects", "a100")] {
        assert_eq!(world.task(name).unwrap().partition.as_str(), partition);
    }
}

#[test]
fn replicas_that_repel_each_other_get_one_node_each() {
    let mut world = World::new(Mode::Enforce);
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    for (name, most) in [("web", Some(1)), ("other", None)] {
        world.pod(gated(name, json!({
            "metadata": {"labels": {"app": name}, "ownerReferences": [{"kind": "Job", "name": name, "controller": true}]},
            "spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
        })));
        assert_eq!(world.task(name).unwrap().constraints.first().and_then(|constraint| constraint.at_most), most);
    }
}

#[test]
fn no_pod_or_node_can_spoil_the_report() {
    let mut world = World::new(Mode::Enforce);
    let many = |count| Value::from_iter((0..count).map(|kind| (format!("example.com/r{kind}"), "1")));
    let asking = |requests| json!({"spec": {"containers": [{"resources": {"requests": requests}}]}});
    world.pod(gated("kinds", asking(many(100))));
    world.pod(running("huge", "n1", asking(json!({"cpu": "1e30", "memory": "100m", "example.com/r1": "1"}))));
    world.pod(running("lost", "no-such-node", json!({})));
    world.pod(gated("fussy", json!({"spec": {"nodeSelector": many(5_000)}})));
    world.pod(gated("typo", labelled(json!({marks::GANG_SIZE: "0"}))));
    world.pod(gated("not-ours", json!({"spec": {"schedulingGates": [{"name": "example.com/other"}]}})));
    world.pod(gated("extended", asking(json!({"example.com/share": "1"}))));
    world.pod(gated("dated", json!({"metadata": {"managedFields": [{"time": "9999-12-31T23:59:59Z"}]}})));
    let reported = Vec::from_iter(world.report().tasks.into_iter().map(|task| (task.id, task.request.to_string())));
    assert_eq!(
        reported,
        [("dated", "cpu 1, pods 1"), ("extended", "pods 1"), ("huge", "cpu 4, pods 1")]
            .map(|(name, request)| (id(name), request.into()))
    );

    world.node("odd", json!({"status": {"allocatable": many(100)}}));
    assert_eq!(world.task("kinds").unwrap().request.iter().len(), 63);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// Whatever is left out of the sets of touched objects shows up here.
    #[test]
    fn changes_add_up_to_a_report_made_at_the_end(steps in prop::collection::vec((0..9, 0..6, 1..4u32), 1..40)) {
        let (mut stepwise, mut at_once) = (World::new(Mode::Enforce), World::new(Mode::Enforce));
        for (kind, pod, number) in steps {
            let (pod, node) = (format!("p{pod}"), format!("n{number}"));
            for world in [&mut stepwise, &mut at_once] {
                match kind {
                    0 => world.pod(gated(&pod, json!({"spec": {"nodeSelector": {"class": "x"}}}))),
                    1 => world.pod(admitted(&pod, &node, true)),
                    2 | 3 => world.pod(running(&pod, &node, labelled(json!({"app": "web"})))),
                    4 => _ = world.cluster.remove_pod(&id(&pod)),
                    5 => world.node(&node, json!({"metadata": {"labels": {"class": "x"}}, "status": {"allocatable": {"cpu": "1"}}})),
                    6 => world.cluster.remove_node(&node),
                    7 => world.budget("web", number - 1),
                    _ => world.cluster.remove_budget("team", "web"),
                }
            }
            stepwise.report();
        }
        prop_assert_eq!(stepwise.report(), at_once.report());
    }
}
