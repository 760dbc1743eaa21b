//! Statements over many rows at once.

use std::sync::Arc;

use anyhow::Result;
use sqlx::any::AnyArguments;
use sqlx::{AnyConnection, Arguments, AssertSqlSafe};

use super::change::Change;

/// A statement is prepared once for each of these sizes, and no others.
const SIZES: [usize; 3] = [64, 8, 1];

/// One row for [`Change::write`], or the values for [`numbers`]. PostgreSQL wants every whole number and every flag as an `i64`.
macro_rules! row {
    ($($value:expr),* $(,)?) => {{
        let mut row = sqlx::any::AnyArguments::default();
        $(sqlx::Arguments::add(&mut row, $value).expect("this driver only keeps a value");)*
        row
    }};
}
pub(super) use row;

impl Change {
    /// Runs a statement for some rows, which take the place of `{rows}` in it.
    pub async fn write(&mut self, statement: &str, rows: Vec<AnyArguments>) -> Result<()> {
        let (columns, mut rows) = (rows.first().map_or(0, Arguments::len), rows.into_iter());
        for size in SIZES {
            if rows.len() < size {
                continue;
            }
            let sql: Arc<str> = statement.replace("{rows}", &self.backend.places(size, columns)).into();
            while rows.len() >= size {
                let mut arguments = AnyArguments::default();
                arguments.values.0.extend(rows.by_ref().take(size).flat_map(|row| row.values.0));
                sqlx::query_with(AssertSqlSafe(sql.clone()), arguments).execute(&mut *self.db).await?;
            }
        }
        Ok(())
    }
}

/// Numbers for `IN (…)`, which must not be empty. A statement that holds them should not be kept prepared.
pub fn listed(numbers: &[i64]) -> String {
    if numbers.is_empty() { "NULL".into() } else { numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(", ") }
}

/// Runs a query that ends in a column's name, for the rows in which that column has one of some values.
pub async fn select_in(db: &mut AnyConnection, query: &str, values: &[String]) -> Result<Vec<sqlx::any::AnyRow>> {
    let mut rows = Vec::new();
    for values in values.chunks(SIZES[0]) {
        let places: Vec<String> = (1..=values.len()).map(|number| format!("${number}")).collect();
        let select =
            sqlx::query(AssertSqlSafe(format!("{query} IN ({})", places.join(", ")))).persistent(values.len() == 1);
        rows.extend(values.iter().fold(select, |select, value| select.bind(value)).fetch_all(&mut *db).await?);
    }
    Ok(rows)
}

/// The numbers that an expression gives for some rows, in no order. They come as one text, since the driver's cost for each
/// row is several times the database's. `rows` is a query, which is kept prepared only if it takes `values`.
pub async fn numbers(db: &mut AnyConnection, expression: &str, rows: &str, values: AnyArguments) -> Result<Vec<i64>> {
    let select = format!("SELECT string_agg(CAST({expression} AS TEXT), ' ') FROM ({rows}) AS found");
    let is_reused = values.len() > 0;
    let select = sqlx::query_scalar_with(AssertSqlSafe(select), values).persistent(is_reused);
    let text: Option<String> = select.fetch_one(db).await?;
    Ok(text.unwrap_or_default().split_ascii_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}
