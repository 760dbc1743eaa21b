//! What language models have answered, and what that has cost.

use std::collections::HashMap;

use anyhow::Result;

use super::Store;
use super::totals::Counter;
use crate::routing::budget::{Demand, Spend};
use crate::routing::{DAY, Millis};
use crate::shadow::{Answer, Usage};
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

    /// The demand from turns with a call to their server, or from those without.
    pub async fn demand(&self, called: bool, now: Millis) -> Result<Demand> {
        let (waiting, last_day): (i64, i64) = sqlx::query_as(
            "SELECT (SELECT COUNT(*) FROM pairs WHERE state = 'waiting' AND (route = 'called') = ($1 = 1)),
                    (SELECT COUNT(*) FROM pairs WHERE at >= $2 AND skipped IS NULL AND (route = 'called') = ($1 = 1))",
        )
        .bind(i64::from(called))
        .bind(now - DAY)
        .fetch_one(&self.pool)
        .await?;
        Ok(Demand { waiting: waiting.unsigned_abs(), last_day: last_day.unsigned_abs() })
    }
}
