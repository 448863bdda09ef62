//! Loading a large state through the gateway, beside the database's own rate for the same rows.

use respool_tests::{Answer, Layout, Respool};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::{
    fleet::{Fleet, TASKS_ON_A_NODE},
    timed,
};

const TASKS: usize = 300_000;

pub async fn beside_the_bare_database() {
    sqlx::any::install_default_drivers();
    for layout in [Layout::OnNats, Layout::Separate] {
        let (mut respool, mut fleet) = (Respool::start(layout).await, Fleet::new(500));
        respool.ok("PUT", "/v1/config", fleet.config(1)).await;
        let body = serde_json::to_vec(&fleet.state(TASKS / TASKS_ON_A_NODE, 0)).unwrap();
        let megabytes = body.len() >> 20;
        let (answer, ours) = timed(Answer::to(respool.request("PUT", "/v1/clusters/c0/state").body(body))).await;
        assert_eq!(answer.status, 200, "{answer:?}");
        let ((), served) = timed(async { _ = respool.get("/v1/clusters/c0/capacity").await }).await;
        respool.processes.clear();

        let sqlite = format!("sqlite://{}/data/respool.db", respool.folder().display());
        let mut database =
            AnyConnection::connect(&respool.postgres.as_ref().map_or(sqlite, |postgres| postgres.url())).await.unwrap();
        let bare = upsert_again(&mut database).await;
        let rate = |time: std::time::Duration| TASKS as f64 / time.as_secs_f64();
        println!(
            "  {layout:?}: {megabytes} MiB in {ours:.1?}, {:.0} tasks a second; bare {:.0}: {:.2} of its rate; capacity {served:.1?} later",
            rate(ours),
            rate(bare),
            bare.div_duration_f64(ours),
        );
    }
}

/// Empties the table of tasks, and times putting its rows back from memory: in key order, 100 to a statement.
async fn upsert_again(database: &mut AnyConnection) -> std::time::Duration {
    let select = sqlx::query_as("SELECT cluster, name, revision, pool, node, body FROM tasks ORDER BY name");
    let rows: Vec<(i64, String, i64, String, String, Vec<u8>)> = select.fetch_all(&mut *database).await.unwrap();
    let is_sqlite = database.backend_name() == "SQLite";
    let empty = if is_sqlite {
        "DELETE FROM tasks; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA synchronous = FULL; PRAGMA cache_size = -32768"
    } else {
        "TRUNCATE tasks"
    };
    sqlx::raw_sql(empty).execute(&mut *database).await.unwrap();
    let value = |number: usize| if is_sqlite { "?".to_owned() } else { format!("${number}") };
    let tuple = |row: usize| format!("({})", Vec::from_iter((1..=6).map(|column| value(row * 6 + column))).join(","));
    let sql: std::sync::Arc<str> = format!(
        "INSERT INTO tasks (cluster, name, revision, pool, node, body) VALUES {} ON CONFLICT (cluster, name) DO UPDATE
         SET revision = excluded.revision, pool = excluded.pool, node = excluded.node, body = excluded.body",
        Vec::from_iter((0..100).map(tuple)).join(",")
    )
    .into();
    let upsert = async {
        let mut transaction = database.begin().await.unwrap();
        for chunk in rows.chunks(100) {
            let statement = chunk.iter().fold(sqlx::query(AssertSqlSafe(sql.clone())), |statement, row| {
                statement.bind(row.0).bind(&row.1).bind(row.2).bind(&row.3).bind(&row.4).bind(&row.5)
            });
            statement.execute(&mut *transaction).await.unwrap();
        }
        transaction.commit().await.unwrap();
    };
    timed(upsert).await.1
}
