//! Keeps the database's size level. The configuration's history is the one thing kept for good.

use std::time::Duration;

use respool_bus::subjects::{CONFIG_STREAM, EVENTS_STREAM};

use crate::{
    Result, Store,
    clusters::Cluster,
    decisions::OPEN_STATES,
    rows::{self, Value},
};

const INTERVAL: Duration = Duration::from_secs(30);
/// Rows in one transaction, so that other writers never wait long.
const SLICE: i64 = 2_000;

/// Rows go when they are older than `hours`, or not among the `newest`.
#[derive(Clone, Copy)]
struct Kept {
    hours: f64,
    newest: i64,
}

/// A follower that is further behind loads a snapshot.
const CLUSTER_LOG: Kept = Kept { hours: 0.1, newest: 10_000 };
/// How far back a reader of `/v1/events` can resume.
const EVENTS: Kept = Kept { hours: 24.0, newest: 100_000 };
/// Long enough to ask on Monday who evicted Friday's job.
const EVICTIONS: Kept = Kept { hours: 7.0 * 24.0, newest: 1_000_000 };
const ADMISSIONS: Kept = Kept { hours: 24.0, newest: 20_000 };

impl Kept {
    fn since(self, now: i64) -> Value<'static> {
        Value::Number(now - (self.hours * 3.6e9) as i64)
    }
}

impl Store {
    pub(crate) async fn prune_forever(self) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Err(fault) = self.prune().await {
                tracing::warn!(%fault, "old logs and decisions were not removed this time");
            }
        }
    }

    async fn prune(&self) -> Result<()> {
        let relayed = self.relay_cursor().await?.revision as i64;
        let mut read = self.database.begin_read().await?;
        let now = self.database.time(&mut read).await?;
        let streams: Vec<(String, i64)> =
            sqlx::query_as("SELECT name, revision FROM streams").fetch_all(&mut *read).await?;
        let clusters = sqlx::query_as("SELECT name, id, record FROM clusters").fetch_all(&mut *read).await?;
        drop(read);
        for (stream, head) in &streams {
            match stream.as_str() {
                CONFIG_STREAM => {}
                EVENTS_STREAM => self.prune_log(stream, *head, relayed, EVENTS, now).await?,
                _ => self.prune_log(stream, *head, *head, CLUSTER_LOG, now).await?,
            }
        }
        for row in clusters {
            let cluster = Cluster::from_row(row)?;
            self.prune_decisions(&cluster, 0, ADMISSIONS, now).await?;
            self.prune_decisions(&cluster, 1, EVICTIONS, now).await?;
        }
        Ok(())
    }

    /// Removes entries from the start of a log, and none after `last`.
    async fn prune_log(&self, stream: &str, head: i64, last: i64, kept: Kept, now: i64) -> Result<()> {
        let select = "SELECT COALESCE(MAX(revision), 0) FROM (
                SELECT revision, written_at FROM log WHERE stream = $1 AND revision <= $2 ORDER BY revision LIMIT $3
            ) AS oldest WHERE revision <= $4 OR written_at < $5";
        let [last, slice, outnumbered] = [last, SLICE, head - kept.newest].map(Value::Number);
        loop {
            let select = rows::query(select.into(), [Value::Text(stream), last, slice, outnumbered, kept.since(now)]);
            let through: i64 = sqlx::Row::try_get(&select.fetch_one(&self.database.reader).await?, 0)?;
            if through == 0 {
                return Ok(());
            }
            let mut transaction = self.database.begin_write().await?;
            let delete = sqlx::query("DELETE FROM log WHERE stream = $1 AND revision <= $2").bind(stream).bind(through);
            delete.execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
    }

    async fn prune_decisions(&self, cluster: &Cluster, evicts: i64, kept: Kept, now: i64) -> Result<()> {
        let select = format!(
            "SELECT number FROM (
                SELECT number, written_at FROM decisions
                WHERE cluster = $1 AND evicts = $2 AND state NOT IN {OPEN_STATES} ORDER BY number LIMIT $3
            ) AS oldest WHERE number <= $4 OR written_at < $5"
        );
        let values = [cluster.id, evicts, SLICE, cluster.record.decisions_made as i64 - kept.newest].map(Value::Number);
        loop {
            let select = rows::query(select.clone(), values.into_iter().chain([kept.since(now)]));
            let found = select.fetch_all(&self.database.reader).await?;
            let numbers =
                found.iter().map(|row| sqlx::Row::try_get(row, 0).map(Value::Number)).collect::<Result<Vec<_>, _>>()?;
            if numbers.is_empty() {
                return Ok(());
            }
            let mut transaction = self.database.begin_write().await?;
            for table in ["decision_tasks", "decisions"] {
                let delete = format!("DELETE FROM {table} WHERE cluster = $1 AND number IN");
                rows::for_keys::<()>(&mut transaction, &delete, &values[..1], &numbers).await?;
            }
            transaction.commit().await?;
        }
    }
}
