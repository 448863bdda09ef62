use std::process::Stdio;

use crate::{respool, run};

#[test]
fn calc_draws_the_tree_without_colour_in_a_pipe() {
    let expected = "\
gpu-east · nvidia.com/gpu
POOL         GUARANTEE  ENTITLEMENT  LIMIT  USAGE  BORROWED  WAITING
/research            8           12     16     14         6        8  ██████████▒▒▒▒▒▒▒▒
├─ language          4            6     16      0         0        8  ·····
└─ vision            4            6     16     14        10        0  █████▒▒▒▒▒▒▒▒▒▒▒▒▒
";
    assert_eq!(run(&mut respool("calc pools.yaml cluster.yaml -r gpu --pool research/"), "").ok(), expected);
}

#[test]
fn json_has_exact_amounts_and_the_examples_give_no_warnings() {
    let answer = run(&mut respool("calc pools.yaml cluster.yaml -o json"), "").json();
    let cluster = &answer["clusters"][0];
    assert_eq!(cluster["partitions"][0]["pools"][0]["guarantee"]["memory"], "1536Gi");
    assert_eq!(cluster["warnings"], serde_json::json!([]));
}

#[test]
fn every_mistake_has_its_file_and_line() {
    let ran =
        run(&mut respool("calc - cluster.yaml"), "pools:\n  - name: a\n    guarantee: 50\n  - name: b\n    limt: 5%\n");
    let lines = Vec::from_iter(ran.stderr.lines());
    assert_eq!((ran.status, ran.stdout.as_str(), lines.len()), (1, "", 2), "{ran:?}");
    assert!(lines[0].starts_with("error: <stdin>:3: pools[0].guarantee: ") && lines[0].contains("50%"), "{ran:?}");
    assert!(lines[1].starts_with("error: <stdin>:5: ") && lines[1].contains("limit"), "{ran:?}");
}

#[test]
fn tasks_outside_the_tree_are_pointed_out() {
    let ran = run(
        &mut respool("calc - cluster.yaml -o json"),
        "pools: [{name: prod, pools: [{name: serving}, {name: etl}]}]",
    );
    assert!(ran.stderr.ends_with("no such leaf pool: /research/language, /research/vision\n"), "{ran:?}");
    assert_eq!(ran.json()["clusters"][0]["partitions"][0]["pools"][0]["limit"]["nvidia.com/gpu"], "2");
}

#[test]
fn a_slip_on_the_command_line_is_named() {
    for (line, cause) in [
        ("calc nowhere.yaml cluster.yaml", "nowhere.yaml: No such file"),
        ("calc pools.yaml cluster.yaml cluster.yaml", "one state for each cluster"),
        ("calc pools.yaml cluster.yaml -r gpus", "try cpu, memory, nvidia.com/gpu"),
        ("calc pools.yaml cluster.yaml --pool /prod/x", "there is no pool /prod/x"),
        ("explain /prod/x pools.yaml cluster.yaml", "there is no pool /prod/x"),
        ("pool set /a --guarantee 50", "Write 50%"),
        ("events --type decisions", "use config, capacity"),
    ] {
        let ran = run(&mut respool(line), "");
        assert!(ran.status != 0 && ran.stderr.contains(cause), "{line}: {ran:?}");
    }
}

#[test]
fn explain_follows_each_number_from_the_root() {
    let text = run(&mut respool("explain /research/vision pools.yaml cluster.yaml -r gpu"), "").ok();
    for sentence in [
        "it gets all of the 8 that the partition has left after 8 went to fixed amounts and percentages",
        "Entitlement: 6",
        "divide 4 by share, and its share of 1 out of 2 brings 2",
        "It uses 8 more than that",
    ] {
        assert!(text.contains(sentence), "{sentence}\n{text}");
    }
}

#[test]
fn decide_names_the_victims_and_why_the_rest_wait() {
    let text = run(&mut respool("decide pools.yaml cluster.yaml"), "").ok();
    for part in ["chat-1 on n1  detect-0 (/research/vision, fair-share)", "2 tasks placed, 2 evicted, 1 still waiting."]
    {
        assert!(text.contains(part), "{part}\n{text}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for line in ["calc pools.yaml cluster.yaml", "calc pools.yaml cluster.yaml -o json", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = respool(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
}

#[test]
fn a_file_above_the_size_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 36).unwrap();
    let ran = run(respool("calc pools.yaml").arg(file.path()), "");
    assert!(ran.stderr.contains("over the limit of 536870912 bytes"), "{ran:?}");
}
