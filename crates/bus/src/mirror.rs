//! Keeps an engine's memory in step with one cluster's stream and the configuration.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;
use respool_common::{Changes, ClusterName, Decision, Ledger, Node, Problem, Task, Tree};
use tokio::sync::{Mutex, watch};

use crate::{
    Bus, Encoded, Followed, Follower, Update, decode, from_json, off_thread,
    proto::{ClusterUpdate, Position, ReadHeads},
    subjects, timestamp,
};

/// Longer than a heartbeat, so a lost entry is found in time. Only loading a large cluster takes more.
const CATCH_UP_TIME: Duration = Duration::from_secs(30);

/// What a service knows about one cluster.
pub trait Engine: Send + 'static {
    /// `decisions` are the open and the recent ones, oldest first.
    fn load(ledger: Ledger, decisions: Vec<Decision>) -> Self;
    fn set_tree(&mut self, tree: Arc<Tree>);
    fn apply(&mut self, changes: Changes);
    fn record(&mut self, decision: Decision);
}

/// An engine, and how far it has read.
pub struct Mirrored<E> {
    pub engine: E,
    pub cluster: Position,
    pub config: Position,
    pub reported_at: Timestamp,
    /// The trace of the last report, for the work that it causes to join.
    pub traceparent: String,
}

/// A handle on a cluster's engine. Clones share the engine.
pub struct Mirror<E> {
    bus: Bus,
    name: ClusterName,
    config: Followed<Tree>,
    state: Arc<Mutex<Option<Mirrored<E>>>>,
    /// `None` until the first snapshot is in.
    position: watch::Receiver<Option<Position>>,
}

impl<E> Clone for Mirror<E> {
    fn clone(&self) -> Self {
        let Self { bus, name, config, state, position } = self;
        Self {
            bus: bus.clone(),
            name: name.clone(),
            config: config.clone(),
            state: state.clone(),
            position: position.clone(),
        }
    }
}

impl<E: Engine> Mirror<E> {
    /// The handle, and the work that keeps it in step.
    pub fn new(
        bus: &Bus,
        config: &Followed<Tree>,
        name: &ClusterName,
    ) -> (Self, impl Future<Output = anyhow::Result<()>> + use<E>) {
        let (sender, position) = watch::channel(None);
        let mirror =
            Self { bus: bus.clone(), name: name.clone(), config: config.clone(), state: Arc::default(), position };
        (mirror.clone(), mirror.follow(sender))
    }

    /// Runs `work` off the async threads, on the engine as it is now.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Mirrored<E>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        self.position.clone().wait_for(Option::is_some).await.map_err(Problem::unavailable)?;
        let mut state = self.state.clone().lock_owned().await;
        let (config, tree) = self.config.latest().await;
        off_thread(move || {
            // Taken out meanwhile, so that an engine that panicked is never asked again.
            let mut mirrored = state.take().ok_or_else(|| Problem::unavailable("the cluster is being loaded again"))?;
            if mirrored.config != config {
                mirrored.engine.set_tree(tree);
                mirrored.config = config;
            }
            let outcome = work(&mut mirrored);
            *state = Some(mirrored);
            outcome
        })
        .await
    }

    /// Like [`Self::with`], once the engine has seen every write acknowledged so far.
    pub async fn with_latest<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Mirrored<E>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let streams = vec![subjects::cluster_stream(&self.name), subjects::CONFIG_STREAM.into()];
        let [cluster, config] = self.bus.call(ReadHeads { streams }).await?.positions[..] else {
            return Err(Problem::internal("the store gave the wrong number of heads"));
        };
        self.reach(cluster, config).await?;
        self.with(work).await
    }

    /// Waits until the engine has read both streams this far.
    pub async fn reach(&self, cluster: Position, config: Position) -> Result<(), Problem> {
        let mut position = self.position.clone();
        let both = async {
            self.config.when(|seen| seen.has_reached(config)).await;
            position.wait_for(|seen| seen.is_some_and(|seen| seen.has_reached(cluster))).await.is_ok()
        };
        match tokio::time::timeout(CATCH_UP_TIME, both).await {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => Err(Problem::unavailable(format!("cluster {} is still being loaded", self.name))),
        }
    }

    /// Completes when the cluster or the configuration has changed since this clone last asked.
    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.position.changed() => {}
            () = self.config.changed() => {}
        }
    }

    async fn follow(self, position: watch::Sender<Option<Position>>) -> anyhow::Result<()> {
        let mut follower = Follower::new(&self.bus, &subjects::cluster_stream(&self.name)).await?;
        loop {
            let update = follower.next().await;
            let (cluster, (config, tree), name) = (follower.position(), self.config.latest().await, self.name.clone());
            let mut state = self.state.clone().lock_owned().await;
            off_thread(move || {
                let last = state.take();
                *state = Some(match update {
                    Update::Snapshot(body) => {
                        drop(last);
                        let (engine, reported_at) = load(Ledger::new(name, tree), body)?;
                        Mirrored { engine, cluster, config, reported_at, traceparent: String::new() }
                    }
                    Update::Entries(entries) => {
                        let mut mirrored = last.ok_or_else(|| Problem::internal("the engine panicked"))?;
                        entries.into_iter().try_for_each(|entry| mirrored.apply(entry))?;
                        Mirrored { cluster, ..mirrored }
                    }
                });
                Ok(())
            })
            .await?;
            position.send_replace(Some(cluster));
        }
    }
}

impl<E: Engine> Mirrored<E> {
    fn apply(&mut self, entry: crate::proto::LogEntry) -> Result<(), Problem> {
        let update: ClusterUpdate = decode(entry.body.unwrap_or_default())?;
        if let Some(changes) = update.changes {
            self.engine.apply(changes.try_into()?);
            self.traceparent = entry.traceparent;
        }
        for json in update.decisions {
            self.engine.record(from_json(&json)?);
        }
        self.reported_at = timestamp(update.reported_at)?;
        Ok(())
    }
}

/// Enters tasks one at a time, so that a large cluster is never in memory twice.
fn load<E: Engine>(mut ledger: Ledger, body: Bytes) -> Result<(E, Timestamp), Problem> {
    let snapshot: ClusterUpdate = decode(body)?;
    let state = snapshot.changes.unwrap_or_default();
    for node in state.nodes {
        ledger.put_node(Node::decode(node)?);
    }
    ledger.reserve(state.tasks.len());
    for task in state.tasks {
        ledger.put_task(Task::decode(task)?);
    }
    if let Some(json) = state.totals {
        ledger.set_totals(from_json(&json)?);
    }
    let decisions = snapshot.decisions.iter().map(|json| from_json(json)).collect::<Result<_, _>>()?;
    Ok((E::load(ledger, decisions), timestamp(snapshot.reported_at)?))
}
