//! What language models have answered, and what that has cost.

use std::collections::HashMap;

use anyhow::Result;
use sqlx::Row;

use super::backend::Role;
use super::rows::{row, select_in};
use super::{Filter, Store};
use crate::routing::judge::budget::{Demand, Spend, Usage};
use crate::routing::model::question::Answer;
use crate::routing::model::records::Key;
use crate::routing::stats::rollup::Rollup;
use crate::routing::stats::totals::{Counter, Total, Totals};
use crate::routing::{DAY, Millis};
use crate::system;

const SPEND: &str = "INSERT INTO budgets VALUES {rows} ON CONFLICT (day, shadow) DO UPDATE
    SET requests = budgets.requests + excluded.requests, tokens = budgets.tokens + excluded.tokens";

impl Store {
    pub async fn answers(&self, questions: &[String]) -> Result<HashMap<String, Answer>> {
        let select = "SELECT question, answer FROM answers WHERE question";
        let rows = select_in(&mut *self.pool.acquire().await?, select, questions).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, serde_json::from_str(row.try_get(1)?)?))).collect()
    }

    pub async fn note_spending(&self, shadow: &str, usage: Usage, answers: &HashMap<String, Answer>) -> Result<()> {
        let (mut change, now) = (self.change(Role::Upkeep).await?, system::now());
        let rows = answers.iter().map(|(question, answer)| Ok(row![question, now, serde_json::to_string(answer)?]));
        let rows = rows.collect::<Result<_>>()?;
        change.write("INSERT INTO answers VALUES {rows} ON CONFLICT DO NOTHING", rows).await?;
        let [requests, tokens_in, tokens_out] =
            [usage.requests, usage.tokens_in, usage.tokens_out].map(|count| count.min(1 << 40).cast_signed());
        change.write(SPEND, vec![row![now / DAY, shadow, requests, tokens_in + tokens_out]]).await?;
        let mut totals = Totals::default();
        totals.add(Counter::ShadowRequests, &[shadow], requests);
        totals.add(Counter::ShadowTokens, &[shadow, "input"], tokens_in);
        totals.add(Counter::ShadowTokens, &[shadow, "output"], tokens_out);
        change.add_totals(&totals).await?;
        change.commit().await
    }

    /// Counts requests against the budget before they are made; a negative number gives them back.
    pub async fn hold_requests(&self, shadow: &str, now: Millis, requests: i64) -> Result<()> {
        let mut change = self.change(Role::Upkeep).await?;
        change.write(SPEND, vec![row![now / DAY, shadow, requests, 0_i64]]).await?;
        change.commit().await
    }

    /// On the day of `now`, by UTC.
    pub async fn spent(&self, shadow: &str, now: Millis) -> Result<Spend> {
        let day = sqlx::query_as("SELECT requests, tokens FROM budgets WHERE day = $1 AND shadow = $2")
            .bind(now / DAY)
            .bind(shadow);
        let (requests, tokens): (i64, i64) = day.fetch_optional(&self.pool).await?.unwrap_or_default();
        Ok(Spend { requests: requests.unsigned_abs(), tokens: tokens.unsigned_abs() })
    }

    /// The turns of the last day that could be judged. With `servers`, only theirs count.
    pub async fn demand(&self, servers: &[String], now: Millis) -> Result<Demand> {
        let mut demand = Demand::default();
        let add = |rollup: &Rollup| {
            let mut has_call = HashMap::<Key, bool>::new();
            rollup.each_group(&Filter { since: now - DAY, ..Filter::default() }, |pair, members| {
                if pair.is_judgeable() && (servers.is_empty() || servers.contains(&pair.server)) {
                    members.iter().for_each(|turn| *has_call.entry(turn.key).or_default() |= !pair.calls.is_empty());
                }
            });
            let called = has_call.values().filter(|has_call| **has_call).count() as u64;
            demand.called += called;
            demand.silent += has_call.len() as u64 - called;
        };
        self.each_rollup(now - DAY, add).await?;
        Ok(demand)
    }

    /// How many requests a shadow has ever answered.
    pub async fn requests_of(&self, shadow: &str) -> Result<i64> {
        let is_own = |total: &Total| total.counter == Counter::ShadowRequests && total.labels == [shadow];
        Ok(self.totals().await?.into_iter().find(is_own).map_or(0, |total| total.value))
    }
}
