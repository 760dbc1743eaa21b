//! What the reading commands and the metrics ask of the store.

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::{Store, parsed};
use crate::routing::Millis;
use crate::routing::conversation::{Mishap, Step};
use crate::routing::turn::{Outcome, Pair};
use crate::routing::verdict::Skip;

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub server: Option<String>,
    pub since: Millis,
    /// Whose replay of a pair comes first. The latest does otherwise.
    pub first_shadow: Option<String>,
}

/// How many calls to one server ended in one way.
#[derive(Debug, Clone)]
pub struct CallCount {
    pub server: String,
    pub outcome: Outcome,
    pub count: u64,
}

/// One tool's calls that ended in an error or in no reply.
pub struct FailedCalls {
    pub tool: String,
    pub failed: u64,
    /// With those that succeeded.
    pub all: u64,
    pub turns: u64,
    /// Of the latest of those turns.
    pub texts: Vec<String>,
}

impl Store {
    pub async fn failed_calls(&self, server: &str, since: Millis) -> Result<Vec<FailedCalls>> {
        let tools = sqlx::query_as(
            "SELECT tool, COUNT(NULLIF(outcome, 'ok')), COUNT(*), COUNT(DISTINCT CASE WHEN outcome <> 'ok' THEN turn END)
             FROM calls WHERE server = $1 AND at >= $2 AND outcome <> 'cancelled' AND mishap IS DISTINCT FROM 'refused'
             GROUP BY tool HAVING COUNT(NULLIF(outcome, 'ok')) > 0 ORDER BY 2 DESC LIMIT 20",
        );
        let mut found = Vec::new();
        for (tool, failed, all, turns) in
            tools.bind(server).bind(since).fetch_all(&self.pool).await? as Vec<(String, i64, i64, i64)>
        {
            let texts = sqlx::query_scalar(
                "SELECT told.text FROM calls JOIN turns AS seen ON seen.key = turn
                 JOIN turns AS told ON told.key = COALESCE(seen.merged_into, seen.key)
                 WHERE server = $1 AND calls.at >= $2 AND tool = $3 AND outcome NOT IN ('ok', 'cancelled') AND told.text IS NOT NULL
                   AND mishap IS DISTINCT FROM 'refused'
                 ORDER BY calls.key DESC LIMIT 50",
            );
            let texts = texts.bind(server).bind(since).bind(&tool).fetch_all(&self.pool).await?;
            let [failed, all, turns] = [failed, all, turns].map(i64::unsigned_abs);
            found.push(FailedCalls { tool, failed, all, turns, texts });
        }
        Ok(found)
    }

    /// Streams pairs, oldest first, each once for every shadow that has replayed it.
    pub async fn each_pair(&self, filter: &Filter, mut each: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        let query = sqlx::query(
            "SELECT key, id, pairs.at, pairs.server, host, source, session, text, route, calls, shadow, pick, verdict, chance,
                    watched, unfinished, text_dropped, flaky, catalog, labels.tool AS label, labels.at AS labelled_at,
                    conversation, question, corrected, correction_weight, detail, CASE WHEN steps LIKE '%mishap%' THEN steps END AS steps,
                    COALESCE(pairs.skipped, replays.skipped) AS skipped
             FROM pairs JOIN turns ON key = pairs.turn
             LEFT JOIN replays ON replays.turn = pairs.turn AND replays.server = pairs.server
             LEFT JOIN labels ON labels.turn = pairs.turn AND labels.server = pairs.server
             WHERE pairs.at >= $1 AND ($2 IS NULL OR pairs.server = $2)
             ORDER BY pairs.at, pairs.turn, pairs.server, shadow = $3 DESC, question DESC, replays.at DESC",
        );
        let mut rows = query.bind(filter.since).bind(&filter.server).bind(&filter.first_shadow).fetch(&self.pool);
        let mut last: Option<(i64, String)> = None;
        while let Some(row) = rows.try_next().await? {
            let this = (row.try_get("key")?, row.try_get("server")?);
            each(pair(&row, last.replace(this.clone()) != Some(this))?)?;
        }
        Ok(())
    }

    pub async fn call_counts(&self, filter: &Filter) -> Result<Vec<CallCount>> {
        let rows: Vec<(String, String, i64)> = sqlx::query_as(
            "SELECT server, outcome, COUNT(*) FROM calls
             WHERE outcome IS NOT NULL AND at >= $1 AND ($2 IS NULL OR server = $2) GROUP BY server, outcome",
        )
        .bind(filter.since)
        .bind(&filter.server)
        .fetch_all(&self.pool)
        .await?;
        let count = |(server, outcome, count): (String, String, i64)| {
            Ok(CallCount { server, outcome: parsed(&outcome)?, count: count.unsigned_abs() })
        };
        rows.into_iter().map(count).collect()
    }
}

fn pair(row: &AnyRow, is_first: bool) -> Result<Pair> {
    let name = |column| row.try_get::<Option<&str>, _>(column);
    let text: Option<String> = row.try_get("text")?;
    let is_text_dropped = text.is_none() && row.try_get::<i64, _>("text_dropped")? != 0;
    let (label, labelled_at): (_, Option<i64>) = (row.try_get("label")?, row.try_get("labelled_at")?);
    let (server, steps): (&str, Vec<Step>) =
        (row.try_get("server")?, serde_json::from_str(name("steps")?.unwrap_or("[]"))?);
    let failed = steps.into_iter().filter(|step| step.is_on(server) && step.mishap == Some(Mishap::Failed));
    Ok(Pair {
        is_first,
        key: row.try_get("key")?,
        catalog: row.try_get("catalog")?,
        label: labelled_at.map(|_| label),
        labelled_at: labelled_at.unwrap_or(0),
        id: row.try_get("id")?,
        at: row.try_get("at")?,
        server: server.into(),
        host: row.try_get("host")?,
        source: parsed(row.try_get("source")?)?,
        session: row.try_get("session")?,
        route: (row.try_get::<i64, _>("unfinished")? == 0).then_some(parsed(row.try_get("route")?)?),
        is_watched: row.try_get::<i64, _>("watched")? != 0,
        calls: serde_json::from_str(row.try_get("calls")?)?,
        shadow: row.try_get("shadow")?,
        shadow_pick: row.try_get("pick")?,
        conversation: row.try_get("conversation")?,
        is_legacy: row.try_get::<Option<i64>, _>("question")? == Some(1),
        is_corrected: row.try_get::<Option<i64>, _>("corrected")? == Some(1),
        correction_weight: row.try_get::<Option<f64>, _>("correction_weight")?.unwrap_or(0.0),
        detail: name("detail")?.map(serde_json::from_str).transpose()?.unwrap_or_default(),
        failed_calls: failed.map(|step| step.tool).collect(),
        verdict: name("verdict")?.map(parsed).transpose()?,
        skipped: name("skipped")?
            .map(parsed)
            .transpose()?
            .or((text.is_none() && !is_text_dropped).then_some(Skip::NoText)),
        is_text_dropped,
        chance: row.try_get("chance")?,
        is_flaky: row.try_get::<Option<i64>, _>("flaky")? == Some(1),
        text,
    })
}
