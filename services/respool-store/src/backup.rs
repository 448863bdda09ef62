//! Copies a whole database to a file and back, between SQLite and PostgreSQL alike.
//!
//! The file is gzipped JSON lines: a header, one `[table, values...]` for each row, and the count of rows.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use futures::TryStreamExt;
use prost::Message;
use respool_bus::{proto::ClusterRecord, subjects::CONFIG_STREAM, timestamp, to_json};
use respool_common::{api::Revision, limits};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, any::AnyRow};

use crate::{
    Database,
    clusters::Cluster,
    database::Transaction,
    log::{self, random_id},
    rows::{self, Value},
};

/// Every table with its columns, but for the leases, which belong to running processes.
const TABLES: [(&str, &str); 12] = [
    ("streams", "name, epoch, revision"),
    ("log", "stream, revision, written_at, body"),
    ("settings", "name, body"),
    ("pools", "path, body"),
    ("clusters", "name, id, record"),
    ("totals", "cluster, body"),
    ("nodes", "cluster, name, revision, body"),
    ("tasks", "cluster, name, revision, pool, node, body"),
    ("decisions", "cluster, id, number, state, evicts, written_at, body"),
    ("decision_tasks", "cluster, number, task, claimed"),
    ("weights", "pool, body"),
    ("tokens", "name, sha256, body"),
];

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Row(Vec<Cell>),
    Header { respool_backup: usize },
    End { rows: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Cell {
    Number(i64),
    Text(String),
    Blob {
        #[serde(with = "hex")]
        hex: Vec<u8>,
    },
}

impl Cell {
    fn read(row: &AnyRow, column: usize) -> sqlx::Result<Self> {
        let blob = |_| row.try_get(column).map(|hex| Self::Blob { hex });
        row.try_get(column).map(Self::Number).or_else(|_| row.try_get(column).map(Self::Text)).or_else(blob)
    }

    fn value(&self) -> Value<'_> {
        match self {
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(text),
            Self::Blob { hex } => Value::Blob(hex),
        }
    }
}

impl Database {
    /// Writes everything as it was at one moment, while services go on. Returns the number of rows.
    pub async fn back_up(&self, file: impl Write) -> anyhow::Result<u64> {
        let mut file = BufWriter::new(GzEncoder::new(file, Compression::fast()));
        let mut put = |line: &Line| anyhow::Ok(writeln!(file, "{}", serde_json::to_string(line)?)?);
        let (mut read, mut count) = (self.begin_read().await?, 0);
        self.allow_pauses_for(&mut read, limits::REPORT_BYTES.most).await?;
        put(&Line::Header { respool_backup: Self::SCHEMA })?;
        for (table, columns) in TABLES {
            let mut found = sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {table}"))).fetch(&mut *read);
            while let Some(row) = found.try_next().await? {
                let cells = (0..row.len()).map(|column| Cell::read(&row, column));
                put(&Line::Row([Ok(Cell::Text(table.into()))].into_iter().chain(cells).collect::<Result<_, _>>()?))?;
                count += 1;
            }
        }
        put(&Line::End { rows: count })?;
        file.into_inner().map_err(|error| error.into_error())?.finish()?.flush()?;
        Ok(count)
    }

    /// Loads a backup, all of it or none. Returns the number of rows.
    ///
    /// A database in use needs `replace`, and keeps its own tokens, so that no revoked one comes back.
    pub async fn restore(&self, file: impl Read, replace: bool) -> anyhow::Result<u64> {
        let lines = BufReader::new(GzDecoder::new(file)).lines();
        let mut lines = lines.map(|line| anyhow::Ok(serde_json::from_str::<Line>(&line?)?));
        let Some(Ok(Line::Header { respool_backup: schema })) = lines.next() else {
            bail!("this is not a respool backup")
        };
        ensure!(schema == Self::SCHEMA, "the backup has schema {schema}, and this respool knows {}", Self::SCHEMA);

        let mut transaction = self.begin_write().await?;
        self.allow_pauses_for(&mut transaction, limits::REPORT_BYTES.most).await?;
        let written = sqlx::query("SELECT 1 FROM streams WHERE revision > 0 AND name <> 'tokens' LIMIT 1");
        let in_use = written.fetch_optional(&mut *transaction).await?.is_some();
        ensure!(replace || !in_use, "the database is in use; pass --replace to lose what it holds");
        let replaced = if in_use { log::head(&mut *transaction, CONFIG_STREAM).await?.revision } else { 0 };
        let is_kept = |(table, _): &(&str, &str)| in_use && *table == "tokens";
        for (table, _) in TABLES.iter().filter(|table| !is_kept(table)) {
            sqlx::query(AssertSqlSafe(format!("DELETE FROM {table}"))).execute(&mut *transaction).await?;
        }
        let (mut pending, mut count) = (Vec::<Vec<Cell>>::new(), 0);
        loop {
            match lines.next().context("the backup is cut short")?.context("the backup is damaged")? {
                Line::Row(cells) if table_of(&cells).as_ref().is_some_and(is_kept) => count += 1,
                Line::Row(cells) => {
                    if pending.len() == 1_000 || pending.last().is_some_and(|last| table_of(last) != table_of(&cells)) {
                        insert(&mut transaction, &std::mem::take(&mut pending)).await?;
                    }
                    pending.push(cells);
                    count += 1;
                }
                // Reading past the end makes gzip check its sum.
                Line::End { rows } if rows == count && lines.next().is_none() => break,
                Line::End { .. } | Line::Header { .. } => bail!("the backup is damaged"),
            }
        }
        insert(&mut transaction, &pending).await?;
        self.skip_used_revisions(&mut transaction, replaced).await?;
        await_full_states(&mut transaction).await?;
        // A new epoch makes every follower drop what it knew.
        sqlx::query("UPDATE streams SET epoch = $1").bind(random_id()).execute(&mut *transaction).await?;
        sqlx::query("UPDATE leases SET fence = fence + 1").execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(count)
    }

    /// Someone may hold the ETag of a revision that the restore has undone, so its number is never used again.
    async fn skip_used_revisions(&self, transaction: &mut Transaction, used: u64) -> anyhow::Result<()> {
        if log::head(&mut **transaction, CONFIG_STREAM).await?.revision >= used {
            return Ok(());
        }
        let now = self.time(transaction).await?;
        let (revision, time, author, message) =
            (used + 1, timestamp(now)?, "restore".into(), "Restore a backup".into());
        let entry =
            to_json(&Revision { revision, time, author, message, diff: Default::default(), left_alone: Vec::new() });
        let row = [Value::Text(CONFIG_STREAM), Value::Number(revision as i64), Value::Number(now), Value::Blob(&entry)];
        rows::insert(transaction, "log (stream, revision, written_at, body)", "", &[row]).await?;
        let advance = rows::query("UPDATE streams SET revision = $2 WHERE name = $1".into(), row.into_iter().take(2));
        Ok(advance.execute(&mut **transaction).await.map(drop)?)
    }
}

/// The clusters have moved on since the backup, and their next changes would build on what is not here.
async fn await_full_states(transaction: &mut Transaction) -> anyhow::Result<()> {
    for row in sqlx::query_as("SELECT name, id, record FROM clusters").fetch_all(&mut **transaction).await? {
        let Cluster { id, record, .. } = Cluster::from_row(row)?;
        let record = ClusterRecord { is_restored: true, is_interrupted: true, ..record }.encode_to_vec();
        sqlx::query("UPDATE clusters SET record = $2 WHERE id = $1")
            .bind(id)
            .bind(record)
            .execute(&mut **transaction)
            .await?;
    }
    Ok(())
}

fn table_of(cells: &[Cell]) -> Option<(&'static str, &'static str)> {
    let is_named = |table: &str| matches!(cells.first(), Some(Cell::Text(name)) if name == table);
    TABLES.into_iter().find(|(table, columns)| is_named(table) && cells.len() == 1 + columns.split(',').count())
}

/// The rows all belong to one table.
async fn insert(transaction: &mut Transaction, rows: &[Vec<Cell>]) -> anyhow::Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    let (table, columns) = table_of(first).context("the backup is damaged")?;
    let values: Vec<Vec<_>> = rows.iter().map(|cells| cells[1..].iter().map(Cell::value).collect()).collect();
    Ok(rows::insert(transaction, &format!("{table} ({columns})"), "", &values).await?)
}
