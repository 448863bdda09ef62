//! The loop: gather the loads that changed, weigh, publish.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::join_all};
use jiff::Timestamp;
use respool_bus::{
    Bus, off_thread,
    proto::{ListClusters, Position, ReadLoad},
    sized_work, subjects, to_json,
};
use respool_common::{
    ClusterName, Problem,
    api::{ClusterList, ClusterSummary},
    load::{ClusterLoad, Needs},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    publish::{Occasion, Publisher},
    routes::Router,
};

/// Heartbeats and silence raise no event, so the list of clusters is also read this often.
const POLL: Duration = Duration::from_secs(2);
/// The longest that one cluster holds up the others.
const LOAD_DEADLINE: Duration = Duration::from_secs(5);
/// A new leader gives the calculators this long to load their clusters, before it publishes weights without them.
const PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// The pause after a round is this many times its length, so that a large, busy fleet does not keep a core busy.
const PAUSE_FACTOR: u32 = 4;

struct Rounds<'a> {
    bus: &'a Bus,
    router: &'a Router,
    publisher: Publisher,
    started: Instant,
    /// Each cluster as it was listed when its load was last read.
    seen: HashMap<ClusterName, ClusterSummary>,
    /// The configuration and the live clusters of the last regular round, and its time.
    regular: Option<(Position, Vec<ClusterName>, Instant)>,
}

pub async fn run(bus: &Bus, router: &Router, publisher: Publisher) -> anyhow::Result<()> {
    let (mut changes, mut config) = (bus.subscribe(subjects::CAPACITY_EVENTS.into()).await?, router.config.clone());
    let epoch = config.latest().await.0.epoch;
    let mut rounds = Rounds { bus, router, publisher, started: Instant::now(), seen: HashMap::new(), regular: None };
    loop {
        let began = Instant::now();
        let (position, tree) = config.latest().await;
        anyhow::ensure!(position.epoch == epoch, "the store was restored, and its weights with it");
        let interval = tree.routing().interval().0;
        match rounds.round(position, interval).await {
            Ok(()) => router.rounds.send_modify(|last_began| *last_began = Some(began)),
            Err(problem) if problem.is_transient() => tracing::warn!(%problem, "the weights stay as they are"),
            Err(problem) => return Err(problem.into()),
        }
        sleep((began.elapsed() * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, POLL)).await;
        tokio::select! {
            Some(_) = changes.next() => while let Some(Some(_)) = changes.next().now_or_never() {},
            () = config.changed() => {}
            () = router.wanted.notified() => {}
            () = sleep(POLL.min(interval)) => {}
        }
    }
}

impl Rounds<'_> {
    async fn round(&mut self, config: Position, interval: Duration) -> Result<(), Problem> {
        let clusters = self.bus.call(ListClusters {}).await?.parse::<ClusterList>()?.clusters;
        let live = Vec::from_iter(clusters.iter().filter(|cluster| !cluster.stale).map(|cluster| cluster.name.clone()));
        let is_regular = self.regular.as_ref().is_none_or(|(last_config, last_live, time)| {
            *last_config != config || *last_live != live || time.elapsed() >= interval
        });
        let (known, listed) = (self.seen.len(), HashSet::<_>::from_iter(clusters.iter().map(|cluster| &cluster.name)));
        self.seen.retain(|name, _| listed.contains(name));
        let forgot = self.seen.len() < known;
        let outdated = Vec::from_iter(
            clusters
                .iter()
                .filter(|&cluster| self.seen.get(&cluster.name) != Some(cluster) || (is_regular && !cluster.stale)),
        );
        if outdated.is_empty() && !is_regular && !forgot {
            return Ok(());
        }

        let needs = Needs { shapes: true, ..self.router.fleet().await.needs() };
        let answers = join_all(outdated.iter().map(|cluster| read_load(self.bus, &cluster.name, needs))).await;
        let (mut loads, mut joined) = (Vec::new(), false);
        for (cluster, answer) in outdated.into_iter().zip(answers) {
            match answer {
                Ok(load) => {
                    joined |= self.seen.insert(cluster.name.clone(), cluster.clone()).is_none_or(|last| last.stale);
                    loads.push(load);
                }
                Err(problem) if self.seen.contains_key(&cluster.name) && is_regular => {
                    tracing::warn!(cluster = %cluster.name, %problem, "its last load stands until it is stale");
                }
                Err(problem) => tracing::debug!(cluster = %cluster.name, %problem, "its load cannot be read yet"),
            }
        }

        let is_complete = live.iter().all(|name| self.seen.contains_key(name));
        let mut fleet = self.router.fleet().await;
        fleet.retain_clusters(|name| self.seen.contains_key(name));
        loads.into_iter().for_each(|load| fleet.report(load));
        if self.regular.is_none() && !is_complete && self.started.elapsed() < PATIENCE {
            return Ok(());
        }
        let fleet = off_thread(move || {
            fleet.weigh(Timestamp::now());
            Ok(fleet)
        });
        let occasion = if is_regular || joined || forgot { Occasion::Regular } else { Occasion::Between };
        let update = self.publisher.update(&*fleet.await?, occasion);
        if let Err(problem) = self.publisher.publish(self.bus, update).await {
            // What was not stored is tried again in full, even if nothing else changes.
            self.regular = None;
            return Err(problem);
        }
        if is_regular {
            self.regular = Some((config, live, Instant::now()));
        }
        Ok(())
    }
}

async fn read_load(bus: &Bus, cluster: &ClusterName, needs: Needs) -> Result<ClusterLoad, Problem> {
    let call = bus.call_cluster(cluster, ReadLoad { needs: to_json(&needs) });
    let document = timeout(LOAD_DEADLINE, call).await.map_err(|_| Problem::unavailable("its calculator is busy"))??;
    sized_work(document.json.len(), move || document.parse()).await
}
