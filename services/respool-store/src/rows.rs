//! Statements over many rows. Only the source code's own text enters the SQL; every value is bound.

use std::fmt::Write;

use sqlx::{
    Any, AssertSqlSafe, FromRow,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::{Result, database::Transaction};

/// SQLite looks each `$N` up in a list, so a statement with numbered values is slower for each row as it grows.
const ROWS_IN_A_STATEMENT: usize = 100;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Number(i64),
    Text(&'a str),
    Blob(&'a [u8]),
}

pub(crate) fn query<'a>(sql: String, values: impl IntoIterator<Item = Value<'a>>) -> Query<'static, Any, AnyArguments> {
    values.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| match value {
        Value::Number(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Blob(blob) => query.bind(blob),
    })
}

/// Runs `INSERT INTO <target> VALUES ... <ending>`. No key may come twice.
pub(crate) async fn insert<'a, R: AsRef<[Value<'a>]> + Sync>(
    transaction: &mut Transaction,
    target: &str,
    ending: &str,
    rows: &[R],
) -> Result<()> {
    // `?` spares SQLite that look-up. PostgreSQL has only `$N`.
    let is_numbered = transaction.backend_name() != "SQLite";
    for chunk in rows.chunks(ROWS_IN_A_STATEMENT) {
        let width = chunk[0].as_ref().len();
        let tuples = match is_numbered {
            true => Vec::from_iter((0..chunk.len()).map(|row| placeholders(row * width, width))),
            false => vec![format!("(?{})", ",?".repeat(width - 1)); chunk.len()],
        };
        let sql = format!("INSERT INTO {target} VALUES {} {ending}", tuples.join(","));
        let statement = query(sql, chunk.iter().flat_map(|row| row.as_ref().iter().copied()));
        statement.execute(&mut **transaction).await?;
    }
    Ok(())
}

/// Runs a statement that ends in `IN` for each of `keys`, and gathers its rows. `fixed` are `$1` onward.
pub(crate) async fn for_keys<T: for<'r> FromRow<'r, AnyRow> + Send>(
    transaction: &mut Transaction,
    statement: &str,
    fixed: &[Value<'_>],
    keys: &[Value<'_>],
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    for chunk in keys.chunks(ROWS_IN_A_STATEMENT) {
        let sql = format!("{statement} {}", placeholders(fixed.len(), chunk.len()));
        let statement = query(sql, fixed.iter().chain(chunk).copied());
        for row in statement.fetch_all(&mut **transaction).await? {
            found.push(T::from_row(&row)?);
        }
    }
    Ok(found)
}

pub(crate) fn texts<'a>(keys: impl IntoIterator<Item = &'a str>) -> Vec<Value<'a>> {
    keys.into_iter().map(Value::Text).collect()
}

/// `($3,$4)` for two values after two others.
fn placeholders(after: usize, count: usize) -> String {
    let mut text = String::new();
    for index in 0..count {
        write!(text, "{}${}", if index == 0 { '(' } else { ',' }, after + index + 1).expect("a string takes any text");
    }
    text + ")"
}
