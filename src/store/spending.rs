//! What language models have answered, and what that has cost.

use std::collections::HashMap;

use anyhow::Result;

use super::Store;
use super::totals::Counter;
use crate::routing::budget::Usage;
use crate::routing::budget::{Demand, Spend};
use crate::routing::question::Answer;
use crate::routing::{DAY, Millis};
use crate::system;

impl Store {
    pub async fn answers(&self, questions: &[String]) -> Result<HashMap<String, Answer>> {
        let mut answers = HashMap::new();
        for question in questions {
            let answer = sqlx::query_scalar("SELECT answer FROM answers WHERE question = $1").bind(question);
            if let Some(answer) = answer.fetch_optional(&self.pool).await? as Option<String> {
                answers.insert(question.clone(), serde_json::from_str(&answer)?);
            }
        }
        Ok(answers)
    }

    pub async fn note_spending(&self, shadow: &str, usage: Usage, answers: &HashMap<String, Answer>) -> Result<()> {
        let (mut change, now) = (self.change().await?, system::now());
        for (question, answer) in answers {
            let insert =
                sqlx::query("INSERT INTO answers VALUES ($1, $2, $3) ON CONFLICT DO NOTHING").bind(question).bind(now);
            insert.bind(serde_json::to_string(answer)?).execute(&mut *change.db).await?;
        }
        let [requests, tokens_in, tokens_out] =
            [usage.requests, usage.tokens_in, usage.tokens_out].map(|count| count.min(1 << 40).cast_signed());
        sqlx::query(
            "INSERT INTO budgets VALUES ($1, $4, $2, $3)
             ON CONFLICT (day, shadow) DO UPDATE SET requests = budgets.requests + $2, tokens = budgets.tokens + $3",
        )
        .bind(now / DAY)
        .bind(requests)
        .bind(tokens_in + tokens_out)
        .bind(shadow)
        .execute(&mut *change.db)
        .await?;
        change.totals.add(Counter::ShadowRequests, &[shadow], requests);
        change.totals.add(Counter::ShadowTokens, &[shadow, "input"], tokens_in);
        change.totals.add(Counter::ShadowTokens, &[shadow, "output"], tokens_out);
        change.commit().await
    }

    /// Counts requests against the budget before they are made; a negative number gives them back.
    pub async fn hold_requests(&self, shadow: &str, now: Millis, requests: i64) -> Result<()> {
        let hold = "INSERT INTO budgets VALUES ($1, $2, $3, 0)
                    ON CONFLICT (day, shadow) DO UPDATE SET requests = budgets.requests + $3";
        sqlx::query(hold).bind(now / DAY).bind(shadow).bind(requests).execute(&self.pool).await?;
        Ok(())
    }

    /// On the day of `now`, by UTC.
    pub async fn spent(&self, shadow: &str, now: Millis) -> Result<Spend> {
        let day = sqlx::query_as("SELECT requests, tokens FROM budgets WHERE day = $1 AND shadow = $2")
            .bind(now / DAY)
            .bind(shadow);
        let (requests, tokens): (i64, i64) = day.fetch_optional(&self.pool).await?.unwrap_or_default();
        Ok(Spend { requests: requests.unsigned_abs(), tokens: tokens.unsigned_abs() })
    }

    /// The demand from turns that called a measured server, and from the others. With `servers`, only theirs counts.
    pub async fn demand(&self, servers: &[String], now: Millis) -> Result<[Demand; 2]> {
        let names: Vec<String> = (2..servers.len() + 2).map(|number| format!("${number}")).collect();
        let is_wanted = if servers.is_empty() { "1 = 1".into() } else { format!("server IN ({})", names.join(", ")) };
        let counts = |which: &str| {
            format!(
                "SELECT COUNT(DISTINCT CASE WHEN route = 'called' THEN turn END), COUNT(DISTINCT turn) FROM pairs WHERE {which} AND {is_wanted}"
            )
        };
        let both = format!(
            "SELECT * FROM ({}) AS waiting, ({}) AS last_day",
            counts("state = 'waiting'"),
            counts("at >= $1 AND skipped IS NULL")
        );
        let both = servers
            .iter()
            .fold(sqlx::query_as(sqlx::AssertSqlSafe(both)).bind(now - DAY), |query, server| query.bind(server));
        let (called_waiting, waiting, called, all): (i64, i64, i64, i64) = both.fetch_one(&self.pool).await?;
        let demand =
            |waiting: i64, last_day: i64| Demand { waiting: waiting.unsigned_abs(), last_day: last_day.unsigned_abs() };
        Ok([demand(called_waiting, called), demand(waiting - called_waiting, all - called)])
    }
}
