//! Statements over many rows at once.

use anyhow::Result;
use sqlx::any::AnyArguments;
use sqlx::query::QueryScalar;
use sqlx::{Any, AnyConnection, AssertSqlSafe};

use super::backend::Backend;

/// A statement is prepared once for each of these sizes, and no others.
const SIZES: [usize; 3] = [64, 8, 1];

pub enum Cell {
    Number(Option<i64>),
    Fraction(f64),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

macro_rules! cells {
    ($($kind:ty => $make:expr),* $(,)?) => {
        $(impl From<$kind> for Cell {
            fn from(value: $kind) -> Self {
                ($make)(value)
            }
        })*
    };
}

cells! {
    i64 => |number| Self::Number(Some(number)),
    Option<i64> => Self::Number,
    bool => |flag| Self::Number(Some(i64::from(flag))),
    f64 => Self::Fraction,
    &str => |text: &str| Self::Text(Some(text.into())),
    &String => |text: &String| Self::Text(Some(text.clone())),
    String => |text| Self::Text(Some(text)),
    Option<String> => Self::Text,
    Vec<u8> => Self::Bytes,
}

/// One row for [`Backend::write`], from values of any of the kinds above.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::store::rows::Cell::from($value)),*] };
}
pub(super) use row;

impl Backend {
    /// Runs a statement for some rows, which take the place of `{rows}` in it.
    pub async fn write<const N: usize>(
        &self,
        db: &mut AnyConnection,
        statement: &str,
        rows: Vec<[Cell; N]>,
    ) -> Result<()> {
        let mut rows = rows.into_iter();
        for size in SIZES {
            let times = rows.len() / size;
            let sql: std::sync::Arc<str> =
                if times > 0 { statement.replace("{rows}", &self.places(size, N)).into() } else { continue };
            for _ in 0..times {
                let cells = rows.by_ref().take(size).flatten();
                let query = cells.fold(sqlx::query(AssertSqlSafe(sql.clone())), |query, cell| match cell {
                    Cell::Number(number) => query.bind(number),
                    Cell::Fraction(fraction) => query.bind(fraction),
                    Cell::Text(text) => query.bind(text),
                    Cell::Bytes(bytes) => query.bind(bytes),
                });
                query.execute(&mut *db).await?;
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
/// row is several times the database's. `rows` is a query, which may take values from `$1` on.
pub fn numbers(expression: &str, rows: &str) -> QueryScalar<'static, Any, Option<String>, AnyArguments> {
    sqlx::query_scalar(AssertSqlSafe(format!(
        "SELECT string_agg(CAST({expression} AS TEXT), ' ') FROM ({rows}) AS found"
    )))
}

/// Reads what [`numbers`] has given.
pub fn parse_numbers(text: Option<String>) -> Result<Vec<i64>> {
    Ok(text.unwrap_or_default().split_ascii_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}
