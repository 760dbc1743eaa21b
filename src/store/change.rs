//! One write transaction, and how pure code is run within one.

use anyhow::Result;
use sqlx::{Any, AssertSqlSafe, Transaction};

use super::backend::{Backend, Role};
use super::load::{Loaded, Loader};
use super::{Store, fault, migrate};
use crate::routing::Millis;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Changes, Context, Draft};
use crate::{hosts, system};

/// PostgreSQL ends one of two changes that wait for each other. That one is begun again, up to this many times.
const RETRIES: usize = 5;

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

    /// Runs `work` on a draft that has all that it asks for, and writes what it has changed in one transaction.
    pub(super) async fn amend<T>(&self, role: Role, work: impl Fn(&mut Draft) -> T) -> Result<T> {
        self.amend_with(&Loaded::default(), role, work).await
    }

    /// The same, for work that is likely to need some turns that were read earlier.
    pub(super) async fn amend_with<T>(&self, loaded: &Loaded, role: Role, work: impl Fn(&mut Draft) -> T) -> Result<T> {
        for _ in 0..RETRIES {
            match self.amend_once(loaded, role, &work).await {
                Err(error) if fault::is_deadlock(&error) => {}
                amended => return amended,
            }
        }
        self.amend_once(loaded, role, &work).await
    }

    async fn amend_once<T>(&self, loaded: &Loaded, role: Role, work: &impl Fn(&mut Draft) -> T) -> Result<T> {
        let mut change = self.change(role).await?;
        let (outcome, changes) = loop {
            let mut loader = Loader::new(self, &mut change.db);
            loader.reuse(loaded).await?;
            let (outcome, changes) = self.run_until_complete(&mut loader, work).await?;
            if changes.turns.is_empty() || loader.lock_unchanged().await? {
                break (outcome, changes);
            }
        };
        change.save(&changes).await?;
        change.commit().await.map(|()| outcome)
    }

    /// Runs work that changes nothing, and so takes no lock. It also returns the turns that were read.
    pub(super) async fn read<T>(&self, work: impl Fn(&mut Draft) -> T) -> Result<(T, Loaded)> {
        let mut db = self.pool.acquire().await?;
        let mut loader = Loader::new(self, &mut db);
        let (outcome, _) = self.run_until_complete(&mut loader, &work).await?;
        Ok((outcome, loader.into_turns()))
    }

    async fn run_until_complete<T>(
        &self,
        loader: &mut Loader<'_>,
        work: &impl Fn(&mut Draft) -> T,
    ) -> Result<(T, Changes)> {
        let key = self.home.argument_key().ok();
        let context = Context { now: system::now(), home: self.home_id(), key: key.as_ref(), hosts: hosts::traits };
        loop {
            let mut draft = Draft::new(&loader.snapshot, context);
            let outcome = work(&mut draft);
            let (changes, lacking) = draft.finish();
            let is_unfinished = lacking.is_unfinished;
            if !loader.load(lacking).await? && !is_unfinished {
                return Ok((outcome, changes));
            }
        }
    }

    /// The earliest time under a tag, of those from `since` on.
    pub(super) async fn first_time(&self, tag: Tag<'_>, since: Millis) -> Result<Option<Millis>> {
        let first = sqlx::query_scalar("SELECT at FROM tags WHERE tag = $1 AND at >= $2 ORDER BY at LIMIT 1");
        Ok(first.bind(tag.number()).bind(since).fetch_optional(&self.pool).await?)
    }

    /// Repeats `work` while a tag has turns up to a time. It looks before it writes, so it costs little while none is due.
    /// It returns whether it has changed anything.
    pub(super) async fn work_off(&self, tag: Tag<'_>, time: Millis, work: impl Fn(&mut Draft)) -> Result<bool> {
        let mut has_changed = false;
        let makes_progress = |draft: &mut Draft| {
            work(draft);
            draft.has_edits()
        };
        while self.first_time(tag, Millis::MIN).await?.is_some_and(|first| first <= time)
            && self.amend(Role::Upkeep, makes_progress).await?
        {
            has_changed = true;
        }
        Ok(has_changed)
    }
}
