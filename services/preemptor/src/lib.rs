//! Admits waiting tasks, and chooses whom to evict for them.
//!
//! Replicas split the clusters by lease. For each, a mirror keeps the engine in step. A pass runs when
//! anything changes or a timer is due, and its decisions count only once the store has committed them.

mod explain;
mod metrics;
mod questions;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use respool_bus::{
    Bus, Engine, Followed, Mirror, Mirrored, Server, hold_leases,
    proto::{CommitDecisions, Lease, Role},
    to_json, unique_name,
};
use respool_common::{Changes, Decision, Ledger, Problem, Tree};
use respool_preemption::Preemptor;
use respool_runtime::{Starting, Supervisor};
use tracing::{Instrument, Span};

use crate::metrics::Metrics;

/// After a commit that failed, or that the store refused with nothing new to tell.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub fn start<'a>(bus: &'a Bus, supervisor: &'a Supervisor, config: Followed<Tree>) -> Starting<'a> {
    Box::pin(async move {
        let shared = bus.clone();
        hold_leases(bus, supervisor, Role::Preemptor, move |lease| serve(shared.clone(), config.clone(), lease)).await
    })
}

async fn serve(bus: Bus, config: Followed<Tree>, lease: Lease) -> anyhow::Result<()> {
    let cluster = lease.resource.parse()?;
    let (mirror, following) = Mirror::<Decider>::new(&bus, &config, &cluster);
    let mut server = Server::for_cluster(&bus, &cluster, mirror.clone());
    server.answer(explain::explain_task).await?;
    server.answer(explain::imagine_task).await?;
    server.answer(questions::plan).await?;
    server.answer(questions::list_waiting).await?;
    tokio::try_join!(following, server.run(), decide(&bus, mirror, &lease)).map(drop)
}

async fn decide(bus: &Bus, mut mirror: Mirror<Decider>, lease: &Lease) -> anyhow::Result<()> {
    loop {
        let Proposal { commit, wake_at, span } = mirror.with(|mirrored| Ok(propose(mirrored))).await?;
        if commit.decisions.is_empty() {
            drop(span);
            respool_runtime::wait_until(wake_at, mirror.changed()).await;
            continue;
        }
        let commit = CommitDecisions { lease: Some(lease.clone()), ..commit };
        match store(bus, &mirror, commit).instrument(span).await {
            Ok(true) => continue,
            Ok(false) => {}
            // The next pass cannot decide twice: the store takes nothing from one that has not seen its last commit.
            Err(problem) => tracing::warn!(cluster = lease.resource, %problem, "decisions may not have been stored"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

struct Proposal {
    commit: CommitDecisions,
    wake_at: Option<Timestamp>,
    /// The pass, as part of the trace of the report that caused it.
    span: Span,
}

fn propose(mirrored: &mut Mirrored<Decider>) -> Proposal {
    let cluster = mirrored.engine.0.ledger().name().as_str();
    let span =
        respool_runtime::adopt_trace(tracing::info_span!("pass", cluster), &std::mem::take(&mut mirrored.traceparent));
    let mut next_id = || unique_name().parse().expect("a UUID is a valid name");
    let began = Instant::now();
    let pass = span.in_scope(|| mirrored.engine.0.pass(Timestamp::now(), mirrored.reported_at, &mut next_id));
    mirrored.engine.1.count_pass(pass.stats, began.elapsed());
    let commit = CommitDecisions {
        lease: None,
        cluster: Some(mirrored.cluster),
        config: Some(mirrored.config),
        decisions: pass.decisions.iter().map(to_json).collect(),
    };
    Proposal { commit, wake_at: pass.wake_at, span }
}

/// Commits, and waits until the engine has seen the outcome. False if that leaves it where it was.
async fn store(bus: &Bus, mirror: &Mirror<Decider>, commit: CommitDecisions) -> Result<bool, Problem> {
    let seen = (commit.cluster, commit.config);
    let committed = bus.call(commit).await?;
    mirror.reach(committed.cluster.unwrap_or_default(), committed.config.unwrap_or_default()).await?;
    Ok((committed.cluster, committed.config) != seen)
}

struct Decider(Preemptor, Metrics);

impl Engine for Decider {
    fn load(ledger: Ledger, decisions: Vec<Decision>) -> Self {
        let metrics = Metrics::new(ledger.name());
        Self(Preemptor::new(ledger, decisions), metrics)
    }

    fn set_tree(&mut self, tree: Arc<Tree>) {
        self.0.set_tree(tree);
    }

    fn apply(&mut self, changes: Changes) {
        self.0.apply(changes);
    }

    fn record(&mut self, decision: Decision) {
        self.1.count_decision(&decision);
        self.0.record(decision);
    }
}
