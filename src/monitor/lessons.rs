//! The examples from which `embedded` learns in live use, and which of them may judge a given turn.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use crate::eval::writing::takes_examples;
use crate::routing::judge::jobs::Job;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::examples::Examples;
use crate::routing::model::gist::is_pasted;
use crate::routing::model::question::Server;
use crate::routing::model::records::Key;
use crate::shadow::local::clauses;
use crate::store::Store;

/// What a turn is judged without: the users' examples, and those of the catalogues with these hashes.
type Withheld = (bool, Vec<String>);

#[derive(Default)]
pub struct Lessons {
    written: Arc<Examples>,
    /// The written examples, and those that users' labels and corrections give.
    pub all: Arc<Examples>,
    /// The turns from which the users' examples come.
    teachers: HashSet<Key>,
    reduced: HashMap<Withheld, Arc<Examples>>,
}

fn stands_alone(text: &str) -> bool {
    let parts = clauses::split(text);
    clauses::is_short(text, &parts) && parts[0].is_plain_request && !clauses::may_follow_up(text) && !is_pasted(text)
}

impl Lessons {
    pub async fn read(store: &Store) -> Result<Self> {
        let written = store.examples().await?;
        let all = store.with_users_examples(written.clone(), stands_alone).await?;
        let teachers = all.by_key().flat_map(|(_, own)| own).filter_map(|example| example.turn).collect();
        Ok(Self { written: written.into(), all: all.into(), teachers, reduced: HashMap::new() })
    }

    /// A turn that is an example itself is judged by the written ones alone.
    pub fn for_turn(&mut self, job: &Job) -> Arc<Examples> {
        let is_teacher = self.teachers.contains(&job.turn.key);
        let is_on_trial = |server: &&Server| job.turn.pair(&server.name).is_some_and(|pair| pair.arm.is_some());
        let on_trial: Vec<&Catalog> =
            job.question.servers.iter().filter(is_on_trial).map(|own| &*own.catalog).collect();
        let whole = if is_teacher { &self.written } else { &self.all };
        if on_trial.is_empty() || whole.is_empty() {
            return whole.clone();
        }
        let withheld = (is_teacher, on_trial.iter().map(|catalog| catalog.hash().into()).collect());
        let reduce = || {
            let mut examples = Examples::clone(whole);
            // A tool that the overlay rewords has no examples at first, and must not lose to its neighbours for that.
            for catalog in on_trial {
                if catalog.tools().iter().any(|tool| takes_examples(tool) && self.written.of(tool).is_empty()) {
                    catalog.tools().iter().for_each(|tool| examples.remove(tool));
                }
            }
            Arc::new(examples)
        };
        self.reduced.entry(withheld).or_insert_with(reduce).clone()
    }
}
