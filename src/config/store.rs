//! The settings under `[store]`.

use anyhow::Result;
use reqwest::Url;

use super::{Layers, parse};
use crate::routing::{DAY, Millis};
use crate::system;

#[derive(Debug, Clone, PartialEq)]
pub struct StoreSettings {
    /// A team's PostgreSQL, in place of the home's SQLite file. It may hold a password.
    pub url: Option<Url>,
    pub retention: Millis,
    /// For the text of a turn that concerned no wrapped server.
    pub agree_none_retention: Millis,
    /// Whether a turn's text outlasts its verdict.
    pub keep_text: bool,
    /// Whether the end of the host's reply is kept, and shown to the shadow with the next turn.
    pub keep_replies: bool,
    pub max_size: u64,
}

impl StoreSettings {
    /// What this process's variables say of retention. Two monitors of one home can differ in nothing else.
    pub fn retention_variables() -> String {
        let value = |name| system::variable(&format!("ROUTEWATCH_STORE_{name}")).unwrap_or_default();
        ["RETENTION", "AGREE_NONE_RETENTION", "KEEP_TEXT"].map(value).join(",")
    }

    pub(super) fn read(layers: &mut Layers) -> Result<Self> {
        Ok(Self {
            url: layers.get("store.url", database)?,
            retention: layers.get("store.retention", retention)?.unwrap_or(30 * DAY),
            agree_none_retention: layers.get("store.agree_none_retention", retention)?.unwrap_or(DAY),
            keep_text: layers.get("store.keep_text", parse::switch)?.unwrap_or(true),
            keep_replies: layers.get("store.keep_replies", parse::switch)?.unwrap_or(false),
            max_size: layers.get("store.max_size", parse::size)?.unwrap_or(10_000_000_000),
        })
    }
}

/// The driver passes over any other, so a misspelt `sslmode` would mean no TLS.
const PARAMETERS: &str =
    "sslmode, sslrootcert, sslcert, sslkey, options, application_name, host, hostaddr, port, dbname, user, password";

fn database(value: &str) -> Result<Url, String> {
    // A password with a bare `/` or `#` ends up in the parts that messages show.
    let is_whole = |url: &Url| url.fragment().is_none() && !url.path().contains(['@', '&', '=']);
    let url = Url::parse(value).ok().filter(|url| ["postgres", "postgresql"].contains(&url.scheme()) && is_whole(url));
    let url = url.ok_or(
        "use postgres://USER:PASSWORD@HOST/DATABASE, with signs in the password as %XX, or leave it out for SQLite",
    )?;
    let is_known = url.query_pairs().all(|(name, _)| PARAMETERS.split(", ").any(|known| known == name));
    is_known.then_some(url).ok_or_else(|| format!("after the `?` it may have only {PARAMETERS}"))
}

fn retention(value: &str) -> Result<Millis, String> {
    if value.eq_ignore_ascii_case("forever") {
        return Ok(Millis::MAX);
    }
    parse::no_bare_m(value).and_then(parse::span).map_err(|cure| cure + ", or forever")
}
