use respool_common::{Name, ProblemKind};
use respool_formats::{Imported, implied_capacity, to_yaml, yunikorn};
use serde_json::json;

use crate::{assert_imports, assert_notes, assert_refused, calculated, cluster, config, docs};

fn file(queues: &str) -> String {
    format!("partitions: [{{name: default, queues: {queues}}}]")
}

fn import(text: &str) -> Imported {
    yunikorn::import(&[text], cluster())
}

fn config_map(name: &str, text: &str) -> String {
    format!(
        "kind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  queues.yaml: |\n    {}\n",
        text.replace('\n', "\n    ")
    )
}

#[test]
fn the_example_imports_and_a_parent_holds_its_children_s_guarantees() {
    let pools = "[
        {name: teams, guarantee: {cpu: 80, memory: 384Gi, nvidia.com/gpu: 8}, limit: {cpu: 128, memory: 512Gi}, pools: [
            {name: search, guarantee: {cpu: 32, memory: 128Gi}, max_jobs: 20},
            {name: vision, guarantee: {cpu: 48, memory: 256Gi, nvidia.com/gpu: 8}, limit: {nvidia.com/gpu: 12}}]},
        {name: services, dynamic: true}]";
    let text = docs("examples/import/queues.yaml");
    assert_imports(import(&text), pools, &["`properties.priority.offset` is not carried over (root.teams.vision)"]);
    assert_imports(import(&config_map("any", &text)), pools, &["priority.offset"]);
}

#[test]
fn quirks_keep_their_meaning() {
    let queues = "[{name: A_dot_B, resources: {max: {vcore: 0, memory: 0}}},
                   {name: b, resources: {max: {cpu: 4, gpu: 0}, guaranteed: {vcore: 500m, memory: 2000}}}]";
    let pools = "[{name: a.b}, {name: b, guarantee: {cpu: 0.5, memory: 2000}, limit: {gpu: 0}}]";
    assert_imports(import(&file(queues)), pools, &["all zeros as no limit", "`cpu` limits", "before 1.0 (root.b)"]);
}

#[test]
fn a_queue_is_closed_in_the_partitions_that_lack_it() {
    let text = "partitions:
      - {name: gpu, queues: [{name: a, resources: {guaranteed: {gpu: 2}}}, {name: b}], preemption: {enabled: false}}
      - {name: DEFAULT, queues: [{name: Root, queues: [{name: a, resources: {max: {vcore: 4}}}]}]}";
    let pools = "[{name: a, limit: {cpu: 4}, overrides: [{partition: gpu, guarantee: {gpu: 2}, limit: 100%}]},
                  {name: b, limit: 0, overrides: [{partition: gpu, limit: 100%}]}]";
    assert_imports(import(text), pools, &["`preemption.enabled` is not carried over (partition gpu)"]);
}

#[test]
fn the_second_config_map_overrides_helm_s_and_mistakes_have_its_lines() {
    let maps =
        [config_map("yunikorn-configs", &file("[{name: a}]")), config_map("yunikorn-defaults", &file("[{name: b}]"))];
    assert_imports(yunikorn::import(&maps, cluster()), "[{name: a}]", &["overridden"]);
    let wrong = config_map("yunikorn-configs", "partitions:\n- queues:\n  - name: a\n    maxApplications: 3");
    assert_refused(import(&wrong), "line 8: partitions[0].queues[0].maxApplications: unknown key");
    assert_refused(import("kind: ConfigMap\nbinaryData: {queues.yaml.gz: H4sI}"), "gunzip");
    assert_refused(import("kind: ConfigMap\ndata: {}"), "no partitions");
}

#[test]
fn what_yunikorn_refuses_is_refused_for_its_reason() {
    let nested = |parent: &str, child: &str| format!("[{{name: a, {parent}, queues: [{{name: b, {child}}}]}}]");
    let ruled = |rule: &str| format!("[{{name: a}}, {{name: p, parent: true}}], placementrules: [{rule}]");
    for (queues, cause) in [
        ("null".to_owned(), "no `queues`"),
        ("[{name: root, resources: {max: {}}}]".to_owned(), "root queue takes no resources"),
        ("[{name: a.b}]".to_owned(), "1 to 64 letters"),
        ("[{name: a}, {name: A}]".to_owned(), "ignoring case"),
        ("[{name: a, submitacl: 'x y z'}]".to_owned(), "an ACL is"),
        ("[{name: a, resources: {max: {vcore: 0.5}}}]".to_owned(), "cannot read \"0.5\""),
        ("[{name: a, resources: {max: {memory: 5m}}}]".to_owned(), "cannot read \"5m\""),
        ("[{name: a, resources: {max: {memory: 8Ei}}}]".to_owned(), "64 bits"),
        ("[{name: a, resources: {max: {x: 1}, guaranteed: {x: 2}}}]".to_owned(), "above the queue's max of 1"),
        (nested("resources: {max: {x: 1}}", "resources: {max: {x: 2}}"), "ancestor's max of 1 (in queue root.a.b)"),
        (nested("resources: {guaranteed: {x: 1}}", "resources: {guaranteed: {x: 2}}"), "above its guarantee of 1"),
        (nested("resources: {max: {x: 1}}", "resources: {guaranteed: {x: 2}}"), "above its max of 1"),
        (nested("maxapplications: 2", "parent: false"), "needs one here, up to 2"),
        ("[{name: a, limits: [{maxapplications: 1}]}]".to_owned(), "needs users or groups"),
        ("[{name: a, limits: [{users: [u]}]}]".to_owned(), "above zero"),
        ("[{name: a, limits: [{groups: ['*'], maxapplications: 1}]}]".to_owned(), "a named group before it"),
        ("[{name: a, limits: [{users: ['*', u], maxapplications: 1}]}]".to_owned(), "put the wildcard last"),
        (
            nested("limits: [{users: ['*'], maxapplications: 1}]", "limits: [{users: [u], maxapplications: 2}]"),
            "user u needs maxapplications from 1 to 1",
        ),
        (ruled("{name: fixed, value: root.p}"), "is a parent"),
        (ruled("{name: fixed, value: nowhere}"), "does not exist"),
        (ruled("{name: fixed, value: root.a.b, create: true}"), "through a leaf"),
        (ruled("{name: user, parent: {name: fixed, value: a}}"), "set `parent: true`"),
        (ruled("{name: user, filter: {type: maybe}}"), "allow or deny"),
        ("[], nodesortpolicy: {type: best}".to_owned(), "`fair` or `binpacking`"),
    ] {
        assert_refused(import(&file(&queues)), cause);
        assert!(yunikorn::validate(&file(&queues)).unwrap_err().to_string().contains(cause), "{queues}");
    }
}

#[test]
fn validation_lets_through_keys_that_a_later_yunikorn_may_have() {
    assert_eq!(yunikorn::validate(&file("[{name: a, novelty: {x: 1}}], another: 2")), Ok(()));
    assert_eq!(yunikorn::validate(""), Ok(()));
}

#[test]
fn an_export_resolves_shares_and_never_writes_a_limit_that_yunikorn_reads_as_none() {
    let pools = "pools:
      - name: Prod
        guarantee: 50%
        limit: {memory: 1Ti}
        max_jobs: 5
        pools:
          - {name: a.b, guarantee: 1w, limit: {gpu: 0}}
          - {name: idle, guarantee: 1w, max_jobs: 0, limit: {memory: 2Ti}}
          - {name: later, dynamic: true, share: 2}";
    let (tree, capacity) = calculated(config(pools), "[{name: n, capacity: {cpu: 3, memory: 8Gi, gpu: 8}}]");
    let export = yunikorn::queue(&tree, &capacity, &"/Prod".parse().unwrap(), &Name::DEFAULT_PARTITION).unwrap();
    assert_eq!(
        json!(export.value),
        json!({"name": "prod", "parent": true, "maxapplications": 5,
            "resources": {"guaranteed": {"vcore": "1500m", "memory": "4Gi", "gpu": "4"}, "max": {"memory": "1Ti"}},
            "queues": [
                {"name": "a_dot_b", "maxapplications": 5, "resources": {
                    "guaranteed": {"vcore": "750m", "memory": "2Gi"}, "max": {"gpu": "0", yunikorn::KEEPS_ZEROS: "1"}}},
                {"name": "idle", "maxapplications": 1, "resources": {
                    "guaranteed": {"gpu": "2"}, "max": {"vcore": "0", "memory": "0", yunikorn::KEEPS_ZEROS: "1"}}},
                {"name": "later", "parent": true, "maxapplications": 5}]})
    );
    assert_notes(&export, &["/Prod as prod", "`share` (/Prod/later)"]);
    let (other, _) = calculated(config("pools: []"), "[]");
    assert_eq!(yunikorn::export(&other, &capacity).unwrap_err().kind, ProblemKind::Unavailable);
}

#[test]
fn any_names_become_distinct_valid_ones() {
    let long = "x".repeat(100);
    let names = ["a", "A", "a b", "a.b", "a_dot_b", "é", "ü", "root", &long, &format!("y{long}")];
    let (tree, capacity) =
        calculated(config(&json!({"pools": names.map(|name| json!({"name": name}))}).to_string()), "[]");
    let text = to_yaml(&yunikorn::export(&tree, &capacity).unwrap().value);
    assert_eq!(import(&text).unwrap().value.pools.len(), names.len());
}

#[test]
fn amounts_export_without_a_cluster_and_percentages_do_not() {
    let imported = import(&docs("examples/import/queues.yaml")).unwrap().value;
    let (tree, _) = calculated(imported.clone(), "[]");
    let text = to_yaml(&yunikorn::export(&tree, &implied_capacity(&tree, &cluster()).unwrap()).unwrap().value);
    assert_eq!(calculated(import(&text).unwrap().value, "[]").0, tree);
    let (tree, _) = calculated(config("pools: [{name: a, limit: 50%}]"), "[]");
    assert!(implied_capacity(&tree, &cluster()).unwrap_err().detail.contains("/a has a percentage"));
}

#[test]
fn a_resource_named_vcore_is_not_taken_for_cores() {
    let (tree, capacity) = calculated(config("pools: [{name: a, limit: {cpu: 2, vcore: 9}}]"), "[]");
    let export = yunikorn::queue(&tree, &capacity, &"/a".parse().unwrap(), &Name::DEFAULT_PARTITION).unwrap();
    assert_eq!(json!(export.value.resources), json!({"max": {"vcore": "2"}}));
    assert_notes(&export, &["cores are `cpu` here (vcore)"]);
}

#[test]
fn lines_that_end_in_cr_give_the_same_result() {
    let clean = docs("examples/import/queues.yaml");
    for text in [config_map("any", &clean), clean.replace("    queues:", "\tqueues:"), clean] {
        let [lf, cr] = ["\n", "\r"].map(|end| import(&text.replace('\n', end)).map_err(|refusal| refusal.problem));
        assert_eq!(cr, lf);
    }
}

#[test]
fn objects_that_run_together_are_not_taken_for_the_first() {
    let maps = ["a", "b"].map(|name| config_map(name, &file("[{name: a}]")));
    assert_refused(import(&maps.concat()), "line 6: kind is given twice");
}
