//! What VS Code and its forks remember of their windows, such as the tools that are switched off there.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

/// The user's prompt waits while the editor writes.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// The inner query reads only the index of keys. The table itself may take hundreds of megabytes.
const SELECT: &str =
    "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = (SELECT key FROM ItemTable WHERE key LIKE $1)";

/// The JSON that a profile keeps under a key, which is a pattern for SQL's `LIKE`. What cannot be read is null.
pub fn read(profile: &Path, key: &str) -> Value {
    let file = profile.join("globalStorage/state.vscdb");
    let query = async {
        let options = SqliteConnectOptions::new().filename(&file).read_only(true).busy_timeout(LONGEST_WAIT);
        let mut connection = options.connect().await.ok()?;
        let select = sqlx::query_scalar(SELECT).bind(key);
        let text: Option<String> = select.fetch_one(&mut connection).await.ok();
        let _ = connection.close().await;
        serde_json::from_str(&text?).ok()
    };
    if !file.is_file() {
        return Value::Null;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.ok().and_then(|runtime| runtime.block_on(query)).unwrap_or_default()
}
