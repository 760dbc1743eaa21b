//! Turns that wait for a shadow. A worker leases them, so that each is asked about once.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashSet;
use sqlx::AssertSqlSafe;

use super::backend::Role;
use super::blocks::{BLOCK, turns_between};
use super::rows::{listed, numbers, row};
use super::{Store, derived};
use crate::config::ShadowSettings;
use crate::routing::judge::assessment::Reading;
use crate::routing::judge::jobs::{self, Job, Ticket};
use crate::routing::judge::{Assignment, Scope, judging};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::{Millis, SECOND};

/// A worker renews its leases while it works. One that has died loses them after this long, and to its own home at once.
pub const LEASE: Millis = 20 * SECOND;

impl Store {
    /// How many turns wait for a shadow.
    pub async fn backlog(&self) -> Result<i64> {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM tags WHERE tag = $1").bind(Tag::Waiting.number());
        Ok(count.fetch_one(&self.pool).await?)
    }

    /// The first `most` turns after a key that the assignment wants.
    pub async fn wanted(&self, work: &Assignment, after: Key, most: usize) -> Result<Vec<Key>> {
        match work.scope {
            Scope::Waiting => self.waiting_for(&work.shadow, after, most).await,
            Scope::Stored(_) => self.keys_where(work.since(), after + 1..Key::MAX, most, |turn| work.wants(turn)).await,
        }
    }

    async fn waiting_for(&self, shadow: &str, after: Key, most: usize) -> Result<Vec<Key>> {
        let select = "SELECT turn FROM tags AS own WHERE tag = $1 AND at = 0 AND turn > $3
            AND NOT EXISTS (SELECT 1 FROM tags WHERE tag = $2 AND at = 0 AND turn = own.turn) ORDER BY turn LIMIT $4";
        let most = i64::try_from(most).unwrap_or(i64::MAX);
        let values = row![Tag::Waiting.number(), Tag::ReadBy(shadow).number(), after, most];
        numbers(&mut *self.pool.acquire().await?, "turn", select, values).await
    }

    /// The first `most` wanted turns in a range of keys. Every turn on the way is read, in the blocks that have any since a time.
    pub(super) async fn keys_where(
        &self,
        since: Millis,
        range: Range<Key>,
        most: usize,
        mut is_wanted: impl FnMut(&TurnRecord) -> bool,
    ) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for block in self.blocks("last_at >= $1", since).await? {
            let (from, until) = (range.start.max(block * BLOCK), range.end.min((block + 1) * BLOCK));
            if from < until && keys.len() < most {
                let turns = turns_between(&mut *self.pool.acquire().await?, from, until).await?;
                keys.extend(turns.iter().filter(|turn| is_wanted(turn)).map(|turn| turn.key));
            }
        }
        keys.truncate(most);
        Ok(keys)
    }

    /// Leases up to `most` of the assignment's oldest turns, of those that came `after` a given one.
    pub async fn lease_next(&self, work: &Assignment, mut after: Key, most: usize) -> Result<Vec<Job>> {
        loop {
            let wanted = self.wanted(work, after, most).await?;
            let Some(&last) = wanted.iter().max() else { return Ok(Vec::new()) };
            let jobs = self.lease(work, &wanted).await?;
            if !jobs.is_empty() {
                return Ok(jobs);
            }
            after = last;
        }
    }

    /// Leases those of some turns that the assignment still wants and no other living worker holds.
    pub async fn lease(&self, work: &Assignment, keys: &[Key]) -> Result<Vec<Job>> {
        let owners = sqlx::query_scalar("SELECT DISTINCT owner FROM leases WHERE home = $1").bind(self.home_id());
        for dead in self.gone(owners.fetch_all(&self.pool).await?) {
            self.release(&dead).await?;
        }
        // A lease that ends too far ahead was taken before the clock stepped back.
        let take = format!(
            "INSERT INTO leases SELECT key, $4, $1, $2 + $3, $5 FROM turns WHERE key IN ({}) ORDER BY key
             ON CONFLICT (turn, shadow) DO UPDATE SET owner = $1, until = $2 + $3, home = $5
             WHERE leases.owner = $1 OR leases.until NOT BETWEEN $2 AND $2 + 4 * $3",
            listed(keys)
        );
        let (now, mut change) = (self.clock().await?, self.change(Role::Upkeep).await?);
        let take = sqlx::query(AssertSqlSafe(take)).persistent(false).bind(&work.owner).bind(now).bind(LEASE);
        take.bind(&work.shadow).bind(self.home_id()).execute(&mut *change.db).await?;
        change.commit().await?;
        let held = self.held_by(work).await?;
        let mut leased: Vec<Key> = keys.iter().copied().filter(|key| held.contains(key)).collect();
        leased.sort_unstable();
        let jobs = self.peek(work, &leased).await?;
        // Another worker may have finished the turns just before they were leased.
        if jobs.is_empty() && !leased.is_empty() {
            self.release(&work.owner).await?;
        }
        Ok(jobs)
    }

    /// The jobs for some turns, which this does not lease.
    pub async fn peek(&self, work: &Assignment, keys: &[Key]) -> Result<Vec<Job>> {
        let (assignment, wanted) = (work.clone(), keys.to_vec());
        let jobs = self.read(move |draft| jobs::jobs(draft, &assignment, &wanted)).await?;
        if jobs.len() < keys.len() && matches!(work.scope, Scope::Waiting) {
            let given: HashSet<Key> = jobs.iter().map(|job| job.ticket.key).collect();
            let still_wanted = self.wanted(work, keys.iter().min().map_or(0, |first| first - 1), keys.len()).await?;
            for key in still_wanted.into_iter().filter(|key| keys.contains(key) && !given.contains(key)) {
                self.mend_waiting_tag(key).await?;
            }
        }
        Ok(jobs)
    }

    /// A turn that is tagged as waiting, and does not wait, would be waited for without end.
    async fn mend_waiting_tag(&self, key: Key) -> Result<()> {
        let mut change = self.change(Role::Alone).await?;
        change
            .run(format!("DELETE FROM tags WHERE tag = {} AND at = 0 AND turn = {key}", Tag::Waiting.number()))
            .await?;
        let turns = turns_between(&mut change.db, key, key + 1).await?;
        change.save_tags(&derived::as_new(&turns)).await?;
        change.commit().await
    }

    pub async fn call_back(&self, shadow: &str, keys: &[Key]) -> Result<()> {
        let shadow = shadow.to_owned();
        self.amend_turns(keys, move |draft, keys| judging::call_back(draft, keys, &shadow)).await.map(drop)
    }

    async fn held_by(&self, work: &Assignment) -> Result<HashSet<Key>> {
        let held = "SELECT turn FROM leases WHERE owner = $1";
        Ok(numbers(&mut *self.pool.acquire().await?, "turn", held, row![&work.owner]).await?.into_iter().collect())
    }

    pub async fn renew(&self, owner: &str) -> Result<()> {
        let renew = sqlx::query("UPDATE leases SET until = $2 WHERE owner = $1").bind(owner);
        renew.bind(self.clock().await? + LEASE).execute(&self.pool).await?;
        Ok(())
    }

    async fn release(&self, owner: &str) -> Result<()> {
        sqlx::query("DELETE FROM leases WHERE owner = $1").bind(owner).execute(&self.pool).await?;
        Ok(())
    }

    /// Stores the readings of the turns that the worker still holds, and ends all of its leases.
    pub async fn finish(&self, work: &Assignment, done: &[(Ticket, Reading)]) -> Result<()> {
        let held = self.held_by(work).await?;
        let done: Vec<_> = done.iter().filter(|(ticket, _)| held.contains(&ticket.key)).cloned().collect();
        let assignment = work.clone();
        self.amend(Role::Upkeep, move |draft| judging::record(draft, &assignment, &done)).await?;
        self.release(&work.owner).await
    }

    /// Ends the wait of the turns that each of `shadows` has replayed, as after a shadow was taken off the list.
    pub async fn end_waits(&self, shadows: &[String]) -> Result<()> {
        let (waiting, tag) = ("SELECT turn FROM tags WHERE tag = $1", row![Tag::Waiting.number()]);
        let mut read_by_all = numbers(&mut *self.pool.acquire().await?, "turn", waiting, tag).await?;
        for shadow in shadows {
            let unread: HashSet<Key> = self.waiting_for(shadow, 0, usize::MAX).await?.into_iter().collect();
            read_by_all.retain(|key| !unread.contains(key));
        }
        let shadows = shadows.to_vec();
        self.amend_turns(&read_by_all, move |draft, keys| judging::end_waits(draft, keys, &shadows)).await.map(drop)
    }

    /// For a range of turns that the shadow has now read every one of, so that none of them stands for others any more.
    /// Later turns keep their weights, which leaves the rates true if the work is stopped.
    pub async fn end_sampling(&self, work: &Assignment, turns: Range<Key>, sample_kept: Millis) -> Result<()> {
        let weighted =
            self.keys_where(work.since(), turns, usize::MAX, |turn| work.is_weighted(turn, sample_kept)).await?;
        let shadow = work.shadow.clone();
        self.amend_turns(&weighted, move |draft, keys| judging::end_sampling(draft, keys, &shadow)).await.map(drop)
    }

    /// Counts the verdicts that have waited until `time` for a later turn that might change them.
    pub async fn settle_verdicts(&self, time: Millis) -> Result<()> {
        self.work_off(Tag::Unsettled, time, judging::settle).await.map(drop)
    }

    /// Notes whether a shadow answered when it was last asked.
    pub async fn note_shadow(&self, name: &str, problem: Option<&str>) -> Result<()> {
        let note = sqlx::query(
            "INSERT INTO shadows VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET problem = $2 WHERE shadows.problem IS DISTINCT FROM $2",
        );
        note.bind(name).bind(problem).execute(&self.pool).await?;
        Ok(())
    }

    /// The first problem that one of these shadows has.
    pub async fn any_shadow_problem(&self, shadows: &ShadowSettings) -> Result<Option<String>> {
        for model in shadows.models() {
            if let Some(problem) = self.shadow_problem(&model.to_string()).await?.flatten() {
                return Ok(Some(problem));
            }
        }
        Ok(None)
    }

    /// A shadow's problem, if it has one. The outer `None` is for a shadow that has never been asked.
    pub async fn shadow_problem(&self, name: &str) -> Result<Option<Option<String>>> {
        Ok(sqlx::query_scalar("SELECT problem FROM shadows WHERE name = $1")
            .bind(name)
            .fetch_optional(&self.pool)
            .await?)
    }
}
