use respool_formats::{Imported, yarn};

use crate::{assert_imports, assert_notes, assert_refused, calculated, cluster, config, docs};

/// `name=value` pairs, split by `;`. Names get the scheduler's prefix.
fn xml(properties: &str) -> String {
    let pairs = properties.split(';').map(|pair| pair.trim_start().split_once('=').unwrap());
    yarn::to_xml(&pairs.map(|(name, value)| (format!("{}{name}", yarn::PREFIX), value.to_owned())).collect())
}

fn legacy(properties: &str) -> Imported {
    let calculator = "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    yarn::import(&[xml(&format!("{calculator}; {properties}"))], cluster())
}

fn mixed(properties: &str) -> Imported {
    legacy(&format!("legacy-queue-mode.enabled=false; {properties}"))
}

#[test]
fn the_example_imports() {
    let imported = yarn::import(&[docs("examples/import/capacity-scheduler.xml")], cluster());
    assert_eq!(imported.as_ref().unwrap().value.clusters[0].primary_resource.as_deref(), Some("memory"));
    let closed = "overrides: [{partition: gpu, guarantee: 0, limit: 0}]";
    let pools = format!(
        "[{{name: prod, guarantee: 60%, {closed}, pools: [
            {{name: serving, guarantee: 3w, {closed}}}, {{name: etl, guarantee: 1w, max_jobs: 50, {closed}}}]}},
          {{name: research, guarantee: 30%, limit: 80%, overrides: [{{partition: gpu, guarantee: 100%, limit: 100%}}]}},
          {{name: sandbox, guarantee: 10%, dynamic: true, {closed}}}]"
    );
    assert_imports(imported, &pools, &["`user-limit-factor` is not carried over (root.research)"]);
}

#[test]
fn units_mean_what_yarn_makes_of_them() {
    for (written, read, note) in [
        ("[memory=4Gi, vcores=2, yarn.io/gpu=1]", "{memory: 4Gi, cpu: 2, yarn.io/gpu: 1}", None),
        ("[memory-mb=1G]", "{memory: 953Mi}", None),
        ("[memory=50%,vcores=2.5w]", "{memory: 50%, cpu: 2.5w}", None),
        ("[memory=2048.0,vcores=2.0]", "{memory: 2Gi, cpu: 2}", None),
        ("[memory=2000mb]", "{memory: 2000Mi}", Some("reads 2000mb as 2000Mi memory")),
        ("[memory=2GB]", "{memory: 2Mi}", Some("reads 2GB as 2Mi memory")),
        ("[memory=1.5Gi,vcores=5%]", "{memory: 1Gi, cpu: 5%}", Some("reads 1.5Gi as 1Gi memory")),
        ("[memory=1,vcores=4k]", "{memory: 1Mi, cpu: 0}", Some("reads 4k as 0 cpu")),
    ] {
        let imported = mixed(&format!("root.queues=a; root.a.capacity={written}"));
        assert_imports(imported, &format!("[{{name: a, guarantee: {read}}}]"), note.as_slice());
    }
}

#[test]
fn a_zero_maximum_is_none_in_legacy_mode_and_the_parent_s_in_mixed_mode() {
    let queues = "root.queues=a,b; root.a.capacity=100; root.a.maximum-capacity=-1; root.b.capacity=0; \
                  root.b.maximum-capacity=0";
    assert_imports(legacy(queues), "[{name: a, guarantee: 100%}, {name: b, limit: 0}]", &[]);
    assert_imports(mixed(queues), "[{name: a, guarantee: 100%}, {name: b}]", &["as the parent's (root.b)"]);
}

#[test]
fn in_mixed_mode_late_percentages_starve_and_no_capacity_means_no_room() {
    let imported =
        mixed("root.queues=c,b,a,d; root.c.capacity=[memory=30%,vcores=70%]; root.b.capacity=50; root.a.capacity=60");
    let pools = r#"[{name: c, guarantee: {memory: 30%, cpu: 70%}}, {name: b, guarantee: {"*": 50%, cpu: 30%}},
                    {name: a, guarantee: {"*": 50%, cpu: 0%, memory: 20%}}, {name: d, limit: 0}]"#;
    assert_imports(imported, pools, &["pass 100", "a maximum of zero (root.d)"]);
}

#[test]
fn a_vector_means_what_it_leaves_out_too() {
    let queues = "root.queues=a; root.a.capacity=[memory=1024]; root.a.maximum-capacity=[memory=4096,vcores=8]";
    let pool = |limit| format!("[{{name: a, guarantee: {{memory: 1Gi}}, limit: {{{limit} memory: 4Gi, cpu: 8}}}}]");
    assert_imports(legacy(queues), &pool("'*': 0,"), &["its maximum leaves out"]);
    assert_imports(mixed(queues), &pool(""), &[]);
    assert_imports(yarn::import(&[xml(queues)], cluster()), &pool(""), &["counted memory alone"]);
    assert_imports(
        mixed("root.queues=a; root.a.capacity=[vcores=4]"),
        "[{name: a}]",
        &["without memory guarantees nothing"],
    );
}

#[test]
fn legacy_mode_closes_labels_that_a_queue_has_not_joined_and_overlooks_an_early_percentage() {
    let imported =
        legacy("root.queues=a,b; root.a.capacity=50; root.b.capacity=50; root.b.accessible-node-labels.x.capacity=100");
    let pools = "[{name: a, guarantee: 50%, overrides: [{partition: x, guarantee: 0, limit: 0}]},
                  {name: b, guarantee: 50%, overrides: [{partition: x, guarantee: 100%}]}]";
    assert_imports(imported, pools, &[]);
    let imported = legacy("root.queues=a,b; root.a.capacity=100; root.b.capacity=[memory=1024]");
    assert_imports(imported, "[{name: a, guarantee: 100%}, {name: b, guarantee: {memory: 1Gi}}]", &["amounts leave"]);
}

#[test]
fn what_yarn_ignores_is_ignored_and_listed() {
    let imported = legacy(
        "root.queues=a; root.a.capacity=100; root.a.max-capacity=50; root.a.maximum-capacity=[memory=10]; \
         root.a.state=stopped; root.gone.capacity=5; root.a.auto-queue-creation-v2.template.capacity=2w",
    );
    let notes = ["was `maximum-capacity` meant", "another kind", "no `queues` lists", "template.capacity` is not"];
    assert_imports(imported, "[{name: a, guarantee: 100%, draining: true}]", &notes);
}

#[test]
fn what_yarn_refuses_is_refused_for_its_reason() {
    for (properties, cause) in [
        ("root.a.capacity=50; root.b.capacity=49", "add up to 99"),
        ("root.a.capacity=0", "add up to 0"),
        ("root.a.capacity=50%; root.b.capacity=50", "line 7: root.a.capacity: YARN cannot read \"50%\"; leave out"),
        ("root.a.capacity=[memory=1.5Gi]", "cannot read the fraction"),
        ("root.a.capacity=[memory=1]; root.b.capacity=100", "must all have"),
        ("root.a.capacity=101", "from 0 to 100"),
        ("root.a.capacity=10001w", "0 to 10000"),
        ("root.a.capacity=100; root.b.capacity=1w", "must all have"),
        ("root.a.capacity=100; root.a.queues=x; root.a.x.capacity=[memory=1]", "together or not at all"),
        ("root.a.capacity=[memory=1]; root.a.queues=x; root.a.x.capacity=[memory=2]", "more memory than its own"),
        ("root.a.capacity=100; root.b.queues=x; root.b.x.capacity=100", "its capacity is 0"),
        ("root.a.capacity=[memory=2]; root.a.maximum-capacity=[memory=1]", "above the queue's maximum"),
        ("root.a.capacity=[memory=50%]", "only outside legacy mode"),
        ("root.a.capacity=100; root.a.maximum-capacity=2w", "cannot be a weight"),
        ("root.a.capacity=100; root.state=STOPPED; root.a.state=RUNNING", "below a stopped parent"),
        ("root.a.capacity=100; root.a.state=PAUSED", "RUNNING or STOPPED"),
        ("root.a.capacity=100; root.a.accessible-node-labels.x.capacity=40", "in label x, its children"),
        (
            "root.a.capacity=1w; root.a.accessible-node-labels=x; root.a.queues=c; root.a.c.accessible-node-labels=*",
            "only the labels that its parent may",
        ),
    ] {
        assert_refused(legacy(&format!("root.queues=a,b; {properties}")), cause);
    }
    assert!(legacy("root.queues=a,b,c; root.a.capacity=33.33; root.b.capacity=33.33; root.c.capacity=33.33").is_ok());
    assert_refused(legacy("maximum-applications=5"), "there are no queues");
}

#[test]
fn files_are_read_as_hadoop_reads_them() {
    let first = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="more.xml"/>
        <property name="part" value="4"/>
        <property><name>yarn.scheduler.capacity.root.queues
          </name><!-- <value>old</value> --><value> a,<!-- x, -->b, </value><final>true</final></property>
        <property><name>yarn.scheduler.capacity.root.a.capacity</name><value><![CDATA[${part}0]]></value></property>
        <property><name>yarn.scheduler.capacity.root.b.capacity</name><value>1</value></property>
        <property><name>yarn.scheduler.capacity.root.b.maximum-capacity</name><value/></property></configuration>"#;
    let imported = yarn::import(&[first.to_owned(), xml("root.queues=z; root.b.capacity=60")], cluster());
    let notes = ["later value counts (root.b.capacity)", "not opened; give it as another argument (more.xml)"];
    assert_imports(imported, "[{name: a, guarantee: 40%}, {name: b, guarantee: 60%}]", &notes);
}

#[test]
fn entities_deep_nesting_and_growing_variables_are_refused() {
    let doubling = (1..60).map(|n| format!("v{n}=${{{0}v{1}}}${{{0}v{1}}}", yarn::PREFIX, n - 1));
    let names = |count| Vec::from_iter((0..count).map(|n| format!("q{n}"))).join(",");
    let deep = (0..40).map(|level| format!("root{0}.queues=a; root{0}.a.capacity=100", ".a".repeat(level)));
    for (text, cause) in [
        ("\n<!DOCTYPE c [<!ENTITY e 'x'>]><configuration>&e;</configuration>".to_owned(), "line 2: a DOCTYPE"),
        (format!("<configuration>{}", "<a>".repeat(100_000)), "levels of nesting"),
        (xml(&format!("v0={}; {}", "x".repeat(1_000), Vec::from_iter(doubling).join(";"))), "with variables"),
        (xml(&Vec::from_iter(deep).join(";")), "32 levels"),
        ("<configuration><property>".to_owned(), "cut short"),
        (xml(&format!("root.queues={0}; root.q1.accessible-node-labels={1}", names(2_000), names(900))), "overrides"),
        (format!("<configuration {}/>", "a='' ".repeat(1_000)), "bytes in an XML tag"),
        ("<allocations/>".to_owned(), "Fair Scheduler"),
    ] {
        assert_refused(yarn::import(&[text], cluster()), cause);
    }
}

#[test]
fn an_export_keeps_kinds_and_never_writes_a_maximum_that_yarn_reads_as_none() {
    let pools = r#"pools:
      - {name: a, guarantee: 150%, limit: {gpu: 0}, lend: false}
      - {name: b, guarantee: {"*": 50%, gpu: 2}, limit: 0.001%, draining: true, max_jobs: 3}
      - {name: c.d, guarantee: {gpu: 1}, limit: 50%, dynamic: true}
      - {name: e, guarantee: 20000w, overrides: [{partition: x, limit: 0}]}"#;
    let (tree, capacity) = calculated(config(pools), "[{name: n, capacity: {cpu: 10, memory: 10Gi, gpu: 8}}]");
    let export = yarn::export(&tree, &cluster(), Some(&capacity)).unwrap();
    let odd = yarn::queues(&tree, &capacity).unwrap().value[3].path.clone();
    assert!(odd.starts_with("root.c-d-"), "{odd}");
    for (name, value) in [
        ("legacy-queue-mode.enabled", "false"),
        ("root.a.capacity", "[vcores=75%,gpu=100%,memory=75%]"),
        ("root.a.maximum-capacity", "[vcores=100%,gpu=1,memory=100%]"),
        ("root.b.maximum-capacity", "[vcores=1,gpu=1,memory=1]"),
        ("root.b.state", "STOPPED"),
        ("root.b.max-parallel-apps", "3"),
        (&format!("{odd}.capacity"), "[vcores=0,gpu=1,memory=1]"),
        (&format!("{odd}.maximum-capacity"), "50"),
        (&format!("{odd}.auto-queue-creation-v2.enabled"), "true"),
        ("root.e.capacity", "10000w"),
        ("root.e.accessible-node-labels.x.maximum-capacity", "[vcores=1,memory=1]"),
    ] {
        assert_eq!(export.value[&format!("{}{name}", yarn::PREFIX)], value, "{name}");
    }
    assert_notes(&export, &["a maximum of 0 as none", "`lend: false` (/a)", "given 1Mi (/c.d)", "/c.d as c-d-"]);
}

#[test]
fn a_resource_s_name_cannot_change_a_vector() {
    let (tree, _) = calculated(config("pools: [{name: a, limit: {cpu: 2, 'x=1,memory': 5, vcores: 9}}]"), "[]");
    let export = yarn::export(&tree, &cluster(), None).unwrap();
    assert_eq!(export.value[&format!("{}root.a.maximum-capacity", yarn::PREFIX)], "[vcores=2,memory=100%]");
    assert_notes(&export, &["left out (vcores, x=1,memory)"]);
}

#[test]
fn siblings_that_name_too_many_resources_between_them_are_refused_at_once() {
    let names = Vec::from_iter((0..20_000).map(|number| format!("q{number}")));
    let capacities = String::from_iter(names.iter().map(|name| format!("; root.{name}.capacity=[memory=1,{name}=1]")));
    assert_refused(mixed(&format!("root.queues={}{capacities}", names.join(","))), "64 resource kinds");
}
