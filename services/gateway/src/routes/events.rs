//! Server-sent events. Each reader follows the store's log at its own pace, so a slow one slows nobody.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Extension,
    extract::{Query, State},
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{self, KeepAlive, Sse},
    },
};
use bytes::Bytes;
use futures::{Stream, StreamExt, future::ready, stream};
use respool_bus::{
    Bus, Follower, Update, from_json,
    proto::{LogEntry, Position, ReadHeads, ReadLog},
    subjects::{CAPACITY_EVENTS, EVENTS_STREAM},
};
use respool_common::{ClusterName, Event, Problem, ProblemKind, Role, api::EventQuery};
use respool_runtime::Supervisor;
use serde::Deserialize;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{Gateway, access::Caller, reply::Reply};

/// A reader that is further behind catches up from the store.
const SHARED_ENTRIES: usize = 2_048;
/// Each can be a megabyte, and the next one of its cluster outdates it.
const SHARED_CAPACITIES: usize = 256;

/// Three of its heartbeats. A gateway that hears no store for this long is not ready.
const STORE_SILENCE: Duration = Duration::from_secs(6);

/// One subscription for all of a gateway's readers.
#[derive(Clone)]
pub(crate) struct Hub {
    /// Each with its heading, unless it has no body.
    entries: broadcast::Sender<Arc<(Option<Heading>, LogEntry)>>,
    capacities: broadcast::Sender<Arc<(Heading, Bytes)>>,
}

/// As much of an event as filters need.
#[derive(Deserialize)]
struct Heading {
    #[serde(rename = "type")]
    kind: String,
    cluster: Option<ClusterName>,
}

impl Hub {
    pub(crate) async fn start(bus: &Bus, supervisor: &Supervisor) -> Result<Self, Problem> {
        let hub = Self {
            entries: broadcast::Sender::new(SHARED_ENTRIES),
            capacities: broadcast::Sender::new(SHARED_CAPACITIES),
        };
        let (Self { entries, capacities }, hints) = (hub.clone(), bus.hints(EVENTS_STREAM).await?);
        let heard = Arc::new(Mutex::new(Instant::now()));
        let probed = heard.clone();
        supervisor.probe("store", move || probed.lock().expect("it is only assigned").elapsed() < STORE_SILENCE);
        let share_entries = hints.for_each(move |entry| {
            *heard.lock().expect("it is only assigned") = Instant::now();
            if entries.receiver_count() > 0 {
                let heading = entry.body.as_ref().and_then(|body| from_json(body).ok());
                let _readers_may_have_left = entries.send(Arc::new((heading, entry)));
            }
            ready(())
        });
        let share_capacities = bus.subscribe(CAPACITY_EVENTS.into()).await?.for_each(move |message| {
            if capacities.receiver_count() > 0
                && let Ok(heading) = from_json(&message.payload)
            {
                let _readers_may_have_left = capacities.send(Arc::new((heading, message.payload)));
            }
            ready(())
        });
        supervisor.spawn("the event hub", async {
            tokio::join!(share_entries, share_capacities);
            Ok(())
        });
        Ok(hub)
    }
}

/// Follow events
///
/// The first message is named `start`; each later one is a CloudEvent. Send the last `id` that you saw as
/// `Last-Event-ID` to resume. 410 says that it is too late for that. Capacity events are not replayed.
#[utoipa::path(get, path = "/v1/events", tag = "events", params(EventQuery),
    responses((status = OK, description = "A stream that stays open", body = Event, content_type = "text/event-stream")),
)]
pub(super) async fn stream_events(
    State(gateway): State<Gateway>,
    Extension(caller): Extension<Caller>,
    Query(mut query): Query<EventQuery>,
    headers: HeaderMap,
) -> Reply<impl IntoResponse> {
    if let Role::Reporter(own) = &caller.grant.role
        && query.cluster.get_or_insert_with(|| own.clone()) != own
    {
        return Err(Problem::new(ProblemKind::Forbidden, format!("this token follows only {own}")).into());
    }
    let (hints, capacities) = (receive(&gateway.events.entries), receive(&gateway.events.capacities));
    let start = starting_point(&gateway.bus, &headers).await?;
    let sees_routing = !matches!(caller.grant.role, Role::Reporter(_));
    let is_wanted = Arc::new(move |heading: &Heading| {
        (sees_routing || heading.kind != Event::ROUTING_CHANGED)
            && query.kind.as_ref().is_none_or(|prefix| heading.kind.starts_with(prefix))
            && query.cluster.as_ref().zip(heading.cluster.as_ref()).is_none_or(|(wanted, cluster)| wanted == cluster)
    });

    // Every cluster has readers, and each must count every event. It gets the others' empty, and so never parses them.
    let wanted = is_wanted.clone();
    let hints = hints.map(move |shared| match &*shared {
        (Some(heading), entry) if !wanted(heading) => {
            LogEntry { position: entry.position, body: Some(Bytes::new()), ..LogEntry::default() }
        }
        (_, entry) => entry.clone(),
    });
    // `None` ends the stream: the log has moved on without this reader, which learns so when it resumes.
    let follower = Follower::resume(&gateway.bus, EVENTS_STREAM, hints.boxed(), Some(start));
    let updates = stream::unfold(follower, async |mut follower| Some((follower.next().await, follower)));
    let wanted = is_wanted.clone();
    let logged = updates.flat_map(move |update| {
        stream::iter(match update {
            Update::Snapshot(_) => vec![None],
            Update::Entries(entries) => entries
                .iter()
                .filter(|entry| {
                    !entry.body().is_empty() && from_json(entry.body()).is_ok_and(|heading| wanted(&heading))
                })
                .map(|entry| Some(message(entry.body()).id(entry.position.unwrap_or_default().to_string())))
                .collect(),
        })
    });
    let capacities = capacities.filter_map(move |event| ready(is_wanted(&event.0).then(|| Some(message(&event.1)))));
    let first = sse::Event::default().event("start").id(start.to_string()).data("{}");
    let events = stream::once(ready(first))
        .chain(stream::select(logged, capacities).scan((), |(), event| ready(event)))
        .take_until(caller.lapse(gateway.tokens))
        .take_until(gateway.supervisor.stopping());
    // nginx would otherwise hold events back until it has a buffer of them.
    let unbuffered = [("x-accel-buffering", "no")];
    Ok((
        unbuffered,
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(Duration::from_secs(15))),
    ))
}

async fn starting_point(bus: &Bus, headers: &HeaderMap) -> Result<Position, Problem> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else {
        let heads = bus.call(ReadHeads { streams: vec![EVENTS_STREAM.into()] }).await?;
        return Ok(heads.positions.first().copied().unwrap_or_default());
    };
    let after = id.to_str().map_err(Problem::invalid)?.parse()?;
    if bus.call(ReadLog { stream: EVENTS_STREAM.into(), after: Some(after) }).await?.broken {
        let detail =
            "the events after that one are no longer kept; read the present state, and start without Last-Event-ID";
        return Err(Problem::new(ProblemKind::Gone, detail));
    }
    Ok(after)
}

fn message(json: &[u8]) -> sse::Event {
    sse::Event::default().data(String::from_utf8_lossy(json))
}

/// What is sent from now on, less what a slow reader misses.
fn receive<T: Clone + Send + 'static>(sender: &broadcast::Sender<T>) -> impl Stream<Item = T> + use<T> {
    stream::unfold(sender.subscribe(), async |mut receiver| {
        loop {
            match receiver.recv().await {
                Ok(item) => return Some((item, receiver)),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
    })
}
