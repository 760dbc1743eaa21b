//! The example requests that were written for tools, by each tool's wording, and the turns that count as examples.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::backend::Role;
use super::rows::{numbers, row};
use super::{Store, fault};
use crate::config::{Home, StoreSettings};
use crate::routing::judge::teachers;
use crate::routing::model::catalog::Tool;
use crate::routing::model::examples::{Example, Examples};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key};
use crate::routing::{DAY, Millis};
use crate::system::notice;

/// Only the latest of the labelled and corrected turns are examples.
const TEACHERS: &str = "SELECT at, turn FROM tags WHERE tag = $1 ORDER BY at DESC, turn DESC LIMIT 500";
/// New turns wait behind those that are judged again, so only this many of the latest are.
const MOST_JUDGED_AGAIN: usize = 20_000;
/// `check` stores examples for a server that may be wrapped only later.
const WAIT_FOR_CATALOG: Millis = 30 * DAY;

/// It differs whenever the examples do.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    /// When the written examples last changed. It is 0 if there are none.
    pub written_at: Millis,
    tools: i64,
    teachers: i64,
}

impl Store {
    /// The written examples of every server. None of them holds a user's words.
    pub async fn examples(&self) -> Result<Examples> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT wording, body FROM examples").fetch_all(&self.pool).await?;
        let mut examples = Examples::default();
        for (wording, body) in rows {
            examples.add(wording, serde_json::from_str::<Vec<Example>>(&body)?);
        }
        Ok(examples)
    }

    /// Adds the examples that users' labels and corrections give. They hold users' words, so they are for a local shadow alone.
    pub async fn with_users_examples(&self, written: Examples, stands_alone: fn(&str) -> bool) -> Result<Examples> {
        let mut keys = numbers(&mut *self.pool.acquire().await?, "turn", TEACHERS, row![Tag::Teacher.number()]).await?;
        keys.sort_unstable();
        let add = move |draft: &mut Draft| {
            let mut examples = written.clone();
            teachers::add_examples(draft, &keys, stands_alone, &mut examples);
            examples
        };
        self.read(add).await
    }

    pub async fn examples_stamp(&self) -> Result<Stamp> {
        let select = format!(
            "SELECT COALESCE(MAX(at), 0), COUNT(*), (SELECT CAST(COALESCE(SUM(at + turn), 0) AS BIGINT) FROM ({TEACHERS}) AS latest)
             FROM examples"
        );
        let select = sqlx::query_as(AssertSqlSafe(select)).bind(Tag::Teacher.number());
        let (written_at, tools, teachers) = select.fetch_one(&self.pool).await?;
        Ok(Stamp { written_at, tools, teachers })
    }

    /// Has the turns that a shadow was unsure of wait for it again, if their server has got examples since this was last done.
    pub async fn call_back_unsure(&self, shadow: &str, since: Millis) -> Result<()> {
        let name = format!("taught {shadow}");
        let noted = sqlx::query_scalar("SELECT body FROM notes WHERE name = $1").bind(&name);
        let noted: Option<String> = noted.fetch_optional(&self.pool).await?;
        let new = sqlx::query_as("SELECT wording, at FROM examples WHERE at > $1");
        let new = new.bind(noted.map_or(Ok(0), |at| at.parse::<Millis>())?).fetch_all(&self.pool).await?;
        let new: HashMap<String, Millis> = new.into_iter().collect();
        let Some(latest) = new.values().max() else { return Ok(()) };

        let mut unsure = HashMap::<(String, Option<String>), Vec<Key>>::new();
        self.each_rollup(since, |rollup| {
            for (pair, keys) in rollup.unsure(shadow, since) {
                unsure.entry((pair.server.clone(), pair.catalog.clone())).or_default().extend(keys);
            }
        })
        .await?;
        let mut keys = Vec::new();
        for ((server, hash), own) in unsure {
            let catalog = self.read(move |draft: &mut Draft| draft.catalog_for(&server, hash.as_deref(), None)).await?;
            let is_new = |tool: &Tool| new.contains_key(&Examples::key_of(tool));
            if catalog.is_some_and(|catalog| catalog.tools().iter().any(is_new)) {
                keys.extend(own);
            }
        }
        keys.sort_unstable();
        keys.dedup();
        self.call_back(shadow, &keys[keys.len().saturating_sub(MOST_JUDGED_AGAIN)..]).await?;
        let note = sqlx::query("INSERT INTO notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = $2");
        note.bind(name).bind(latest.to_string()).execute(&self.pool).await?;
        Ok(())
    }

    /// For a command that needs nothing of the store but examples, and can do without. It makes no store, and takes no spool in.
    pub async fn examples_if_any(
        home: &Home,
        settings: &StoreSettings,
        read: impl AsyncFnOnce(&Self) -> Result<Examples>,
    ) -> Examples {
        if settings.url.is_none() && !home.store().exists() {
            return Examples::default();
        }
        let open_and_read = async {
            let store = match Self::open_as_it_is(home, settings).await {
                Err(error) if settings.url.is_none() => Self::frozen(home, settings).await.or(Err(error))?,
                opened => opened?,
            };
            let examples = read(&store).await;
            store.close().await;
            examples
        };
        open_and_read.await.unwrap_or_else(|error| {
            notice(format!("warning: no stored examples are used: {}", fault::explain(&error)));
            Examples::default()
        })
    }

    /// Each tool that has examples here gets them in place of those that it had. Other tools keep theirs.
    pub async fn replace_examples(&self, examples: &Examples) -> Result<()> {
        let (now, mut change) = (self.clock().await?, self.change(Role::Alone).await?);
        // Monitors go by these times, so they grow whatever the clock does.
        let last: Option<Millis> =
            sqlx::query_scalar("SELECT MAX(at) FROM examples").fetch_one(&mut *change.db).await?;
        let (at, mut rows) = (now.max(last.unwrap_or(0) + 1), Vec::new());
        for (wording, own) in examples.by_key() {
            let written: Vec<&Example> = own.iter().filter(|example| example.turn.is_none()).collect();
            rows.push(row![wording, at, serde_json::to_string(&written)?]);
        }
        let upsert = "INSERT INTO examples VALUES {rows} ON CONFLICT (wording)
                      DO UPDATE SET at = excluded.at, body = excluded.body WHERE examples.body <> excluded.body";
        change.write(upsert, rows).await?;
        change.commit().await
    }

    /// Deletes the examples that only the catalogues in `going` have a use for, and the old ones that none has. The servers'
    /// latest catalogues are read first, and seldom leave any in doubt.
    pub(super) async fn forget_unused_examples(&self, going: &HashSet<String>) -> Result<()> {
        let all = sqlx::query_as("SELECT wording, at FROM examples").fetch_all(&self.pool).await?;
        let all: HashMap<String, Millis> = all.into_iter().collect();
        if all.is_empty() {
            return Ok(());
        }
        let old = self.clock().await? - WAIT_FOR_CATALOG;
        let mut unused: HashSet<String> =
            all.iter().filter(|(_, at)| **at < old).map(|(wording, _)| wording.clone()).collect();
        for hash in going {
            let Some(catalog) = self.catalog(hash).await? else { continue };
            unused.extend(catalog.tools().iter().map(Examples::key_of).filter(|wording| all.contains_key(wording)));
        }
        let latest_last = "SELECT hash FROM catalogs ORDER BY EXISTS (SELECT 1 FROM servers WHERE catalog = hash)";
        let mut hashes: Vec<String> = sqlx::query_scalar(latest_last).fetch_all(&self.pool).await?;
        hashes.retain(|hash| !going.contains(hash));
        while !unused.is_empty()
            && let Some(hash) = hashes.pop()
        {
            for tool in self.catalog(&hash).await?.iter().flat_map(|catalog| catalog.tools()) {
                unused.remove(&Examples::key_of(tool));
            }
        }
        if unused.is_empty() {
            return Ok(());
        }
        let mut change = self.change(Role::Upkeep).await?;
        let rows = unused.iter().map(|wording| row![wording]).collect();
        change.write("DELETE FROM examples WHERE wording IN (VALUES {rows})", rows).await?;
        change.commit().await
    }
}
