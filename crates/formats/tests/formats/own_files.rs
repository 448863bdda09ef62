//! Our configuration and state files, as people type them and get them wrong.

use respool_common::{Config, PoolSpec, Problem, ProblemKind};
use respool_formats::{read, read_changes, read_config, read_state, to_yaml};
use serde_json::json;

use crate::config;

fn mistakes<T: std::fmt::Debug>(result: Result<T, Problem>) -> Vec<String> {
    result.unwrap_err().errors.iter().map(ToString::to_string).collect()
}

const CLEAN: &str = "pools:\n  - name: a\n    guarantee: 25%\n    limit: {memory: 16Gi}\n    lend: false\n";

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_config(&utf16).unwrap(), config(CLEAN));
    for text in [
        &format!("\u{feff}{CLEAN}"),
        &CLEAN.replace('\n', "\r\n"),
        &CLEAN.replace('\n', "\r"),
        &format!("# ours\n---\n{CLEAN}...\n---\n"),
        &CLEAN.replace("25%", "25 %").replace("16Gi", "16 GiB").replace("false", "No"),
        &format!("{CLEAN}    pools:\n    owners:\n    share:\n    description:\nclusters:\nrouting:\n"),
        "{pools: [{name: a, guarantee: 25%, limit: {memory: 17179869184}, lend: false}]}",
        "\u{feff}{\"pools\":[{\"name\":\"a\",\"guarantee\":\"25%\",\"limit\":{\"memory\":\"16Gi\"},\"lend\":false}]}",
        r#"{"$schema": "x", "pools": [
            {"name": "a", "guarantee": "25%", "limit": {"memory": "16Gi"}, "lend": false, "pools": null}]}"#,
        "x-sizes: [&big {memory: 16Gi}]\nbase: &base {guarantee: 25%, lend: true, limit: *big}\n\
         pools: [{lend: false, <<: [*base, {guarantee: 1w}], name: a}]",
    ] {
        assert_eq!(config(text), config(CLEAN), "{text}");
    }
}

#[test]
fn names_that_look_like_other_things_stay_as_typed_and_are_written_back_so() {
    let names = ["007", "1e3", "1.10", "no", "true", "2026-01-01", "0x1F", "12:30"];
    let read = config(&format!("pools:\n{}", names.map(|name| format!("  - name: {name}\n")).concat()));
    assert_eq!(read.pools.iter().map(|pool| pool.name.as_str()).collect::<Vec<_>>(), names);
    let mut odd = read.clone();
    odd.pools.extend(["null", "~", "a: b", "#x", "*", "<<", "- x", "é"].map(|name| PoolSpec {
        description: format!(" {name}\n\t\"'\\\u{85}\u{2028}\u{0} "),
        ..PoolSpec::named(name.parse().unwrap())
    }));
    assert_eq!(config(&to_yaml(&odd)), odd);
}

#[test]
fn only_an_empty_list_means_no_pools() {
    for text in ["", "\n", "# nothing\n", "---\n", "null", "{}", "{ }", "pools:", r#"{"pools": null}"#, "clusters: []"]
    {
        assert!(read_config(text.as_bytes()).unwrap_err().detail.contains("`pools: []`"), "{text:?}");
    }
    assert!(read_config(b"[]").is_err());
    assert_eq!(config("pools: []"), Config::default());
    assert_eq!(config(r#"{"pools": []}"#), Config::default());
}

#[test]
fn only_an_empty_list_means_no_nodes() {
    for text in ["", "{}", "null", "[]", "nodes:", r#"{"nodes": null}"#, "tasks: []"] {
        assert!(read_state(text.as_bytes()).is_err(), "{text:?}");
    }
    assert!(read_state(br#"{"nodes": [], "tasks": null}"#).is_ok());
    assert!(read_changes(b"{}").unwrap().is_empty());
}

#[test]
fn every_mistake_is_reported_at_once_with_its_line_and_remedy() {
    let text = "\
clusters:
  - {name: east, mode: enforced}
pools:
  - nmae: lost
  - name: prod
    guarantee: 50
    pools:
      - name: etl
        limit: {memory: 512m, cpu: -1}
        maxJobs: 5
        owners: ann
      - name: etl
        lend: maybe
        lend: true
  - description: no name
  - name: prod
";
    assert_eq!(
        mistakes(read_config(text.as_bytes())),
        [
            "line 2: clusters[0].mode: unknown value `enforced`; did you mean `enforce`? (in cluster east)",
            "line 4: pools[0].nmae: unknown key `nmae`; did you mean `name`?",
            "line 6: pools[1].guarantee: 50 of what? Write 50% for a percentage, or name the resource: {cpu: 50} \
             (in pool /prod)",
            "line 9: pools[1].pools[0].limit.memory: 512m means thousandths of a byte; write 512Mi (in pool /prod/etl)",
            "line 9: pools[1].pools[0].limit.cpu: -1 is negative; an amount is zero or more (in pool /prod/etl)",
            "line 10: pools[1].pools[0].maxJobs: unknown key `maxJobs`; did you mean `max_jobs`? (in pool /prod/etl)",
            "line 11: pools[1].pools[0].owners: found \"ann\", but this takes a list; put it in [ ], or start each \
             item's line with `- ` (in pool /prod/etl)",
            "line 12: pools[1].pools[1].name: there are two pools at /prod/etl; rename or merge them",
            "line 13: pools[1].pools[1].lend: found \"maybe\", but this takes true or false (in pool /prod/etl)",
            "line 14: pools[1].pools[1].lend: lend is given twice; keep one, or start a new item with `- ` \
             (in pool /prod/etl)",
            "line 15: pools[2]: the key `name` is missing; add it",
            "line 16: pools[3].name: there are two pools at /prod; rename or merge them",
        ]
    );
}

#[test]
fn mistakes_in_json_have_lines_too() {
    let text = "{\"nodes\": [],\n\"tasks\": [\n{\"id\": \"t\", \"request\": {\"cpu\": -1},\n\"priorty\": 1}]}";
    assert_eq!(
        mistakes(read_state(text.as_bytes())),
        [
            "line 3: tasks[0].request.cpu: -1 is negative; an amount is zero or more (in task t)",
            "line 4: tasks[0].priorty: unknown key `priorty`; did you mean `priority`? (in task t)",
        ]
    );
    let lost = read_state(b"{\"nodes\": [],\n\"tasks\": [{\"id\": \"t\", \"request\": {},\n\"node\": \"n\"}]}");
    assert!(lost.unwrap_err().detail.starts_with("line 3: tasks[0].node: task t runs on the unknown node n"));
}

#[test]
fn json_that_is_cut_anywhere_is_refused_as_such() {
    let text = json!({"nodes": [{"name": "n", "capacity": {"cpu": 1.5}, "unschedulable": true}], "tasks": []});
    let text = text.to_string();
    for end in 2..text.len() {
        let problem = read_state(&text.as_bytes()[..end]).unwrap_err();
        assert!(problem.detail.contains("cut short"), "{}: {problem}", &text[..end]);
    }
    assert!(read_state(br#"{"nodes": [], "tasks": }"#).unwrap_err().detail.contains("broken at column"));
}

#[test]
fn broken_yaml_gets_a_line_and_a_remedy() {
    for (text, expected) in [
        (&b"pools:\n\t- name: a\n"[..], ["line 2", "spaces, not tabs"]),
        (b"pools:\r\t- name: a\r", ["line 2", "spaces, not tabs"]),
        (b"{\r\"pools\": [],\r}", ["line 3", "trailing commas"]),
        (b"pools:\n- name: a\n  guarantee: {*: 40%}\n", ["line 3", "in quotes"]),
        (b"```yaml\npools: []\n```\n", ["line 1", "Markdown fence"]),
        (b"pools:\n- name:\xc2\xa0a\n  share: 2\n", ["line 3", "no-break spaces"]),
        (b"pools:\n\xc2\xa0\xc2\xa0- name: a\n", ["line 2", "no-break spaces"]),
        (b"{\n// ours\n\"pools\": []}", ["line 2", "JSON has no comments"]),
        (b"pools: []\n---\npools: []\n", ["line 3", "second document"]),
        (b"pools: !include more.yaml\n", ["line 1", "!include is not supported"]),
        (b"pools:\n- {name:a}\n", ["line 2", "space after the colon"]),
        (b"pools: &p\n- name: a\n  pools: *p\n", ["line 3", "inside the value"]),
        (b"pools:\n- name: caf\xe9\n", ["line 2", "save it as UTF-8"]),
        (b"pools: []\nclustres: &c []\n", ["line 2", "did you mean `clusters`"]),
    ] {
        let problem = read_config(text).unwrap_err().to_string();
        assert!(expected.iter().all(|part| problem.contains(part)), "{problem}");
    }
}

#[test]
fn bombs_and_deep_nesting_are_refused_by_the_limit_s_name() {
    let bomb: String = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (1..500).map(|n| format!("x-{n}: &a{n} [{{name: p, pools: *a{}}}]\n", n - 1)).collect();
    for (text, limit) in [
        (format!("x-0: &a0 []\n{bomb}pools: []"), "aliases"),
        (format!("x-0: &a0 []\n{chain}pools: *a499"), "nesting"),
        (format!("pools: {}", "[".repeat(100_000)), "nesting"),
        (format!("pools:\n{}", "- ".repeat(100_000)), "nesting"),
        (format!("{}[]{}", r#"{"name":"p","pools":["#.repeat(1_000), "]}".repeat(1_000)), "nesting"),
        (format!(r#"{{"pools":[{}{}]}}"#, r#"{"name":"p","pools":["#.repeat(1_000), "]}".repeat(1_000)), "nesting"),
        (format!("pools: [{}{}]", "{name: p, pools: [".repeat(33), "]}".repeat(33)), "32 levels of pools"),
    ] {
        let problem = read_config(text.as_bytes()).unwrap_err();
        assert!(problem.kind == ProblemKind::TooLarge && problem.detail.contains(limit), "{problem}");
    }
}

#[test]
fn a_flood_of_mistakes_is_cut_off_and_a_long_value_is_not_echoed() {
    let text = format!("pools:\n{}", format!("- {{name: a, share: {}}}\n", "x".repeat(2_000)).repeat(300));
    let problem = read_config(text.as_bytes()).unwrap_err();
    assert_eq!(problem.errors.len(), 100);
    assert!(problem.errors.iter().all(|mistake| mistake.message.len() < 500));
}

#[test]
fn an_untyped_document_keeps_numbers_that_a_float_would_change() {
    let value: serde_json::Value =
        read(b"{a: 1, b: 0.1, c: 007, d: 1.00000000000000001, e: true, f: , g: '2'}").unwrap();
    assert_eq!(
        value,
        json!({"a": 1, "b": 0.1, "c": "007", "d": "1.00000000000000001", "e": true, "f": null, "g": "2"})
    );
}

#[test]
fn an_untyped_document_may_not_repeat_a_key() {
    for text in [r#"{"a": [{"weights": {"east": 1, "east": 2}}]}"#, "a: [{weights: {east: 1, east: 2}}]"] {
        let problem = read::<serde_json::Value>(text.as_bytes()).unwrap_err();
        assert!(problem.detail.contains("east is given twice"), "{problem}");
    }
}

#[test]
fn json_may_not_repeat_a_label_or_a_weight() {
    let state = br#"{"nodes": [{"name": "n", "capacity": {}, "labels": {"east": "a", "east": "b"}}]}"#;
    let config = br#"{"routing": {"policy": "manual", "weights": {"east": 1, "east": 2}}, "pools": [{"name": "a"}]}"#;
    for problem in [read_state(state).unwrap_err(), read_config(config).unwrap_err()] {
        assert!(problem.detail.contains("east is given twice"), "{problem}");
    }
}

#[test]
fn long_lists_are_refused_before_their_items_are_read() {
    // No item is valid, so any other refusal means that they were read.
    let list = |count: usize| format!("[{}{{}}]", "{},".repeat(count));
    let padded = |text: String| text + &" ".repeat(4 << 20);
    for (problem, limit) in [
        (read_state(padded(format!(r#"{{"nodes": {}}}"#, list(100_000))).as_bytes()).map(drop), "100000 nodes"),
        (read_changes(format!(r#"{{"tasks": {}}}"#, list(2_000_000)).as_bytes()).map(drop), "2000000 tasks"),
        // It never ends, so it is not read past the limit.
        (read_state(format!(r#"{{"tasks": [{}"#, "{},".repeat(2_000_002)).as_bytes()).map(drop), "2000000 tasks"),
        (read_config(format!(r#"{{"pools": [{{"pools": {}}}]}}"#, list(100_000)).as_bytes()).map(drop), "100000 pools"),
        (read_config(format!("clusters: {}", list(1_000)).as_bytes()).map(drop), "1000 clusters"),
    ] {
        let problem = problem.unwrap_err();
        assert!(problem.kind == ProblemKind::TooLarge && problem.detail.contains(limit), "{problem}");
    }
    let cut = padded(format!(r#"{{"nodes": {}"#, list(10)));
    assert!(read_state(cut.as_bytes()).unwrap_err().detail.contains("cut short"));
}
