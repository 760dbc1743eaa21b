//! Connecting to PostgreSQL through a pooler such as PgBouncer.

use anyhow::{Result, ensure};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AnyConnection, AnyPool, ConnectOptions, Row};
use sqlx_core::any::AnyConnectionBackend;

/// sqlx's `Any` driver always sends this setting, which PgBouncer refuses unless it is told to ignore it.
const REFUSED: &str = "extra_float_digits";
/// A pool makes its connections from a URL alone. So it opens this one, and [`connect`] gives what takes its place.
pub const PLACEHOLDER: &str = "sqlite::memory:";

pub fn is_refusal(error: &sqlx::Error) -> bool {
    error.as_database_error().is_some_and(|refusal| refusal.message().contains(REFUSED))
}

/// Connects without the setting, which bears only on numbers that come as text from PostgreSQL 11 or older.
pub async fn connect(url: &str) -> Result<AnyConnection, sqlx::Error> {
    let connection = url.parse::<PgConnectOptions>()?.extra_float_digits(None).connect().await?;
    let backend: Box<dyn AnyConnectionBackend> = Box::new(connection);
    // SAFETY: sqlx has no public constructor. In the version that Cargo.toml pins, this box is the struct's only field,
    // and `transmute` checks that the sizes are equal.
    Ok(unsafe { std::mem::transmute::<Box<dyn AnyConnectionBackend>, AnyConnection>(backend) })
}

/// Where clients take turns on one session, each would run the statements that another has prepared under the same name.
pub async fn check_sessions(one: &mut AnyConnection, pool: &AnyPool) -> Result<()> {
    let mut other = pool.acquire().await?;
    let own = session(one).await?;
    ensure!(
        session(&mut other).await? != own && session(one).await? == own,
        "a pooler in between shares sessions among its clients. In PgBouncer, set pool_mode=session for this database"
    );
    Ok(())
}

async fn session(db: &mut AnyConnection) -> Result<i32> {
    Ok(sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(db).await?.try_get(0)?)
}
