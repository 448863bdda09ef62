use proptest::prelude::*;
use respool_common::{Name, PoolPath, Tree};
use serde_json::{from_value, json};

use super::*;

const SHARED: &str = "\
# Kept by the platform team.
partitions:
  - name: Default   # the only one
    futurefield: {a: 1}
    queues:
    - name: root
      submitacl: '*'
      queues:
      # Hands off.
      - name: system
        resources: {max: {memory: 1Gi}}
      - name: Services
        queues:
        - name: resize   # ask Ops first
          adminacl: ' ops'
          resources:
            guaranteed: {vcore: 1}
            max:
              memory: 1Gi  # was 512Mi
        - name: stray
          properties: {a: b}

      # Also not ours.
      - name: last
# The end.
";

fn wanted(pools: Value) -> Queue {
    let config = json!({"pools": [{"name": "services", "dynamic": true, "pools": pools}]});
    let tree = Tree::new(from_value(config).unwrap()).unwrap().into();
    let capacity = respool_formats::implied_capacity(&tree, &"c".parse().unwrap()).unwrap();
    let pool: PoolPath = "/services".parse().unwrap();
    yunikorn::queue(&tree, &capacity, &pool, &Name::DEFAULT_PARTITION).unwrap().value
}

fn merged(text: &str, path: &str, pools: Value) -> Result<String, Problem> {
    let (path, wanted) = (path.parse().unwrap(), wanted(pools));
    let text = merge(text, &path, &wanted, false)?.unwrap_or_else(|| text.into());
    assert_eq!(merge(&text, &path, &wanted, false), Ok(None), "a second round writes nothing");
    Ok(text)
}

fn service(name: &str, memory: &str) -> Value {
    json!({"name": name, "limit": {"cpu": 0.5, "memory": memory}})
}

#[test]
fn only_the_owned_fields_of_the_owned_queues_change() {
    let text = merged(SHARED, "root.services", json!([service("resize", "2Gi"), service("Thumbs.v2", "1Gi")])).unwrap();
    let expected = SHARED
        .replace("            guaranteed: {vcore: 1}\n", "")
        .replace("memory: 1Gi  # was 512Mi\n", "memory: 2Gi  # was 512Mi\n              vcore: 500m\n")
        .replace(
            "        - name: stray\n          properties: {a: b}\n",
            "        - name: thumbs_dot_v2
          resources:
            max:
              memory: 1Gi
              vcore: 500m
        parent: true\n",
        );
    assert_eq!(text, expected);
}

#[test]
fn deleting_the_last_child_leaves_a_parent() {
    let file: Value = respool_formats::read(merged(SHARED, "root.services", json!([])).unwrap().as_bytes()).unwrap();
    assert_eq!(file["partitions"][0]["queues"][0]["queues"][1], json!({"name": "Services", "parent": true}));
}

#[test]
fn missing_parents_are_created() {
    let owned =
        json!([{"name": "a", "parent": true, "queues": [{"name": "b", "parent": true, "queues": [{"name": "s"}]}]}]);
    for (text, place) in [
        ("", "/partitions/0/queues/0/queues"),
        ("partitions:\n", "/partitions/0/queues/0/queues"),
        ("partitions: [{name: gpu, queues: [{name: root}]}]", "/partitions/1/queues/0/queues"),
        ("partitions:\n- queues:\n  - name: root\n    queues: []\n", "/partitions/0/queues/0/queues"),
        ("partitions:\n- name: default\n  queues:\n  - name: a\n    parent: true", "/partitions/0/queues"),
    ] {
        let text = merged(text, "Root.A.b", json!([{"name": "s"}])).unwrap();
        assert_eq!(respool_formats::read::<Value>(text.as_bytes()).unwrap().pointer(place), Some(&owned), "{text}");
    }
}

#[test]
fn a_parents_cap_on_applications_is_passed_down() {
    let text = "partitions: [{name: default, queues: [{name: root, maxapplications: 9}]}]";
    let text =
        merged(text, "root.a.b", json!([{"name": "few", "max_jobs": 2}, {"name": "many", "max_jobs": 20}])).unwrap();
    let file: Value = respool_formats::read(text.as_bytes()).unwrap();
    let leaves = &file["partitions"][0]["queues"][0]["queues"][0]["queues"][0]["queues"];
    assert_eq!(*leaves, json!([{"name": "few", "maxapplications": 2}, {"name": "many", "maxapplications": 9}]));
}

#[test]
fn what_would_break_the_file_is_not_written() {
    let anchored = SHARED
        .replace("max:\n", "max: &size\n")
        .replace("- name: last", "- name: last\n        resources: {max: *size}");
    for (text, path, cause) in [
        (SHARED, "root.system.services", "YuniKorn would reject"),
        ("partitions: [", "root.services", "cannot read"),
        ("partitions: 3", "root.services", "must be lists"),
        (&anchored, "root.services", "anchors"),
    ] {
        let problem = merged(text, path, json!([service("resize", "2Gi")])).unwrap_err();
        assert!(problem.detail.contains(cause), "{problem}");
    }
}

fn layouts() -> Vec<String> {
    let value: Value = respool_formats::read(SHARED.as_bytes()).unwrap();
    vec![
        SHARED.into(),
        SHARED.replace('\n', "\r\n"),
        SHARED.replace('\n', "\r"),
        format!("---\n{}", SHARED.replace("\n", "  \n").trim_end()),
        SHARED.lines().map(|line| format!("    {line}\n")).collect(),
        SHARED.split("\n\n").next().unwrap().into(),
        format!("\u{feff}{}", SHARED.replace("- name: resize", "- # a-b\n          parent:\n          name: resize")),
        SHARED
            .replace("- name: stray", "- parent: true\n          name: stray")
            .replace("{a: b}", "\n            note: |\n              é\n"),
        SHARED
            .replace("{max: {memory: 1Gi}}", "&small {max: {memory: 1Gi}}")
            .replace("properties: {a: b}", "resources: *small"),
        SHARED
            .replace("- name: stray", "- {name: stray, parent: , queues: [ {name: x}, ], }")
            .replace("properties: {a: b}", ""),
        respool_formats::to_yaml(&value),
        value.to_string(),
        format!("{value:#}"),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn pools_come_and_go_in_any_layout_and_the_rest_stays(
        layout in prop::sample::select(layouts()),
        rounds in prop::collection::vec(prop::collection::btree_map(0..6usize, 0..4u32, 0..4), 1..5),
    ) {
        let mut text = layout.clone();
        for round in rounds {
            let pools = round.into_iter().map(|(pool, kind)| {
                let name = ["resize", "007", "null", "a:b#c", "stray", "Ünï cödé"][pool];
                match kind {
                    0 => json!({"name": name}),
                    1 => json!({"name": name, "max_jobs": 3, "pools": [service("inner", "1Gi")]}),
                    _ => service(name, &format!("{kind}Gi")),
                }
            });
            text = merged(&text, "root.services", pools.collect()).map_err(|problem| TestCaseError::fail(format!("{problem}\n{text}")))?;
            for kept in ["# Kept by", "# the only one", "futurefield", "# Hands off.", "# Also not ours.", "# The end."] {
                prop_assert_eq!(text.contains(kept), layout.contains(kept), "{} in {}", kept, text);
            }
        }
    }
}
