//! One write transaction, and how pure code is run within one.

use std::sync::Arc;

use anyhow::Result;
use sqlx::{Any, AssertSqlSafe, Transaction};

use super::backend::{Backend, Role};
use super::load::{Loader, on_blocking_thread};
use super::{Store, fault, migrate};
use crate::routing::Millis;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key};

/// PostgreSQL ends one of two changes that wait for each other. That one is begun again, up to this many times.
const RETRIES: usize = 5;
const TURNS_AT_ONCE: usize = 1024;

/// Pure code that works on a draft. It runs on another thread, and a second time only after a conflict on PostgreSQL.
pub(super) trait Rule<T>: Fn(&mut Draft) -> T + Send + Sync + 'static {}

impl<T, F: Fn(&mut Draft) -> T + Send + Sync + 'static> Rule<T> for F {}

pub(super) struct Change {
    pub db: Transaction<'static, Any>,
    pub backend: Backend,
}

impl Change {
    /// Runs statements that take no values. Only numbers may be written into them.
    pub async fn run(&mut self, statements: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut *self.db).await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.db.commit().await?)
    }
}

impl Store {
    /// A newer routewatch may have migrated the store since this one opened it.
    pub(super) async fn change(&self, role: Role) -> Result<Change> {
        let mut change = Change { db: self.backend.begin(&self.pool, role).await?, backend: self.backend.clone() };
        migrate::missing_steps(&mut change.db, migrate::STEPS).await?;
        Ok(change)
    }

    /// Runs a rule on a draft, and writes what it has changed in one transaction.
    pub(super) async fn amend<T: Send + 'static>(&self, role: Role, rule: impl Rule<T>) -> Result<T> {
        let rule = Arc::new(rule);
        for _ in 0..RETRIES {
            match self.amend_once(role, rule.clone()).await {
                Err(error) if fault::is_deadlock(&error) => {}
                amended => return amended,
            }
        }
        self.amend_once(role, rule).await
    }

    /// Runs a rule on some turns, in as many changes as they take. Each change begins with its turns loaded.
    pub(super) async fn amend_turns<T: Send + 'static>(
        &self,
        keys: &[Key],
        rule: impl Fn(&mut Draft, &[Key]) -> T + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (rule, mut outcomes) = (Arc::new(rule), Vec::new());
        for keys in keys.chunks(TURNS_AT_ONCE) {
            let (keys, rule) = (keys.to_vec(), rule.clone());
            let on_these = move |draft: &mut Draft| {
                draft.load_turns(keys.iter().copied());
                rule(draft, &keys)
            };
            outcomes.push(self.amend(Role::Upkeep, on_these).await?);
        }
        Ok(outcomes)
    }

    /// The rule's thread only reads, so a change that is given up meanwhile is never committed.
    async fn amend_once<T: Send + 'static>(&self, role: Role, rule: Arc<impl Rule<T>>) -> Result<T> {
        let (store, mut change) = (self.clone(), self.change(role).await?);
        let decided = on_blocking_thread(move || {
            loop {
                let mut loader = Loader::new(&store, &mut change.db);
                let (outcome, changes) = loader.run(&*rule);
                if !loader.has_conflict(&changes) {
                    return (outcome, changes, change);
                }
            }
        });
        let (outcome, changes, mut change) = decided.await?;
        change.save(&changes).await?;
        change.commit().await.map(|()| outcome)
    }

    /// Runs a rule that changes nothing, and so takes no lock.
    pub(super) async fn read<T: Send + 'static>(&self, rule: impl Rule<T>) -> Result<T> {
        let (store, mut db) = (self.clone(), self.pool.acquire().await?);
        on_blocking_thread(move || Loader::new(&store, &mut db).run(rule).0).await
    }

    /// The earliest time under a tag.
    pub(super) async fn first_time(&self, tag: Tag<'_>) -> Result<Option<Millis>> {
        let first = sqlx::query_scalar("SELECT at FROM tags WHERE tag = $1 ORDER BY at LIMIT 1");
        Ok(first.bind(tag.number()).fetch_optional(&self.pool).await?)
    }

    /// Repeats a rule while a tag has turns up to a time. It looks before it writes, so it costs little while none is due.
    /// It returns whether it has changed anything.
    pub(super) async fn work_off(&self, tag: Tag<'_>, time: Millis, rule: fn(&mut Draft, Millis)) -> Result<bool> {
        let mut has_changed = false;
        let makes_progress = move |draft: &mut Draft| {
            rule(draft, time);
            draft.has_edits()
        };
        while self.first_time(tag).await?.is_some_and(|first| first <= time)
            && self.amend(Role::Upkeep, makes_progress).await?
        {
            has_changed = true;
        }
        Ok(has_changed)
    }
}
