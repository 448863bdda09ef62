//! What the search costs and finds. The store counts decisions and victims, as it commits them.

use std::time::Duration;

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram},
};
use respool_common::{ClusterName, Decision, DecisionState};
use respool_preemption::Stats;

pub(crate) struct Metrics {
    cluster: [KeyValue; 1],
    pass_seconds: Histogram<f64>,
    attempts: Counter<u64>,
    no_slot: Counter<u64>,
    nodes_searched: Counter<u64>,
    nodes_lacking_label: Counter<u64>,
    approximate: Counter<u64>,
    lost_work: Counter<f64>,
}

impl Metrics {
    pub fn new(cluster: &ClusterName) -> Self {
        let meter = respool_runtime::meter();
        let counter = |name, description: &'static str| meter.u64_counter(name).with_description(description).build();
        let metrics = Self {
            cluster: [KeyValue::new("cluster", cluster.to_string())],
            pass_seconds: respool_runtime::seconds_histogram(
                "respool_search_seconds",
                "Time of a pass that tried any task",
            ),
            attempts: counter("respool_attempts", "Waiting tasks and gangs tried"),
            no_slot: counter("respool_no_slot", "Tries that were allowed to evict and found no slot"),
            nodes_searched: counter("respool_nodes_searched", "Nodes whose victims were compared"),
            nodes_lacking_label: counter(
                "respool_nodes_lacking_label",
                "Nodes found to lack a label that a new set of constraints needs",
            ),
            approximate: counter("respool_approximate_decisions", "Decisions to evict whose search was bounded"),
            lost_work: meter
                .f64_counter("respool_lost_work_seconds")
                .with_description("Victims' dominant shares of their partition, times the seconds that they lost")
                .build(),
        };
        // A series that appears with its first value hides that rise from a query.
        metrics.lost_work.add(0.0, &metrics.cluster);
        metrics.approximate.add(0, &metrics.cluster);
        metrics
    }

    pub fn count_pass(&self, stats: Stats, time: Duration) {
        if stats.attempts > 0 {
            self.pass_seconds.record(time.as_secs_f64(), &self.cluster);
            self.attempts.add(stats.attempts, &self.cluster);
            self.no_slot.add(stats.no_slot, &self.cluster);
            self.nodes_searched.add(stats.nodes_searched, &self.cluster);
            self.nodes_lacking_label.add(stats.nodes_lacking_label, &self.cluster);
        }
    }

    /// Takes each committed change to a decision.
    pub fn count_decision(&self, decision: &Decision) {
        if decision.state == DecisionState::Evicting && !decision.victims.is_empty() {
            self.lost_work.add(decision.victims.iter().map(|victim| victim.lost_work).sum(), &self.cluster);
            self.approximate.add(decision.approximate.into(), &self.cluster);
        }
    }
}
