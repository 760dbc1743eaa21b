//! Keeps the list of skills that each turn had, and says which of its calls went to one of them.

use std::sync::Arc;

use super::Assembler;
use super::reconcile::Report;
use crate::routing::Millis;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::hook::WholeTurn;
use crate::routing::model::records::Key;
use crate::routing::model::skills::{self, SERVER, SkillNews};

impl Assembler<'_, '_> {
    pub(super) fn hear_of_skills(&mut self, key: Key, news: SkillNews) {
        let Some(mut known) = self.draft.turn(key).and_then(|turn| Some(turn.reported.as_ref()?.skills.clone())) else {
            return;
        };
        let (mut list, since) = (known.list.as_ref().and_then(|hash| self.draft.catalog(hash)), known.listed_at);
        for listing in news.listings.iter().filter(|listing| listing.at > since) {
            list = Some(listing.applied_to(list.as_deref()));
            known.listed_at = listing.at;
        }
        if let Some(list) = list.filter(|_| known.listed_at > since) {
            known.list = self.note_skills(&list, known.listed_at);
        }
        known.loaded.extend(news.typed);
        self.amend_report(key, |reported| reported.skills = known);
    }

    pub(super) fn note_past_skills(&mut self, key: Key, whole: &WholeTurn) {
        let list = whole.skills.list.as_ref().and_then(|list| self.note_skills(list, whole.at));
        self.amend_report(key, |reported| {
            reported.skills.list = list;
            reported.skills.loaded.clone_from(&whole.skills.loaded);
        });
    }

    /// Stores a list and returns its hash, unless it is empty. To come back to another project's list is no new version.
    fn note_skills(&mut self, list: &Arc<Catalog>, at: Millis) -> Option<String> {
        if list.tools().is_empty() {
            return None;
        }
        let (hash, latest) = (list.hash(), self.draft.server(SERVER));
        let is_new = self.draft.catalog(hash).is_none();
        self.draft.note_server(SERVER, None);
        self.draft.changes.catalogs.entry(hash.into()).or_insert_with(|| list.clone());
        if latest.catalog.as_deref() != Some(hash) && (is_new || at >= latest.catalog_at) {
            self.put_listing(SERVER, hash, at, is_new);
        }
        Some(hash.into())
    }

    /// Gives a report's skills their listed names. Once the turn has stopped, no other name is kept.
    pub(super) fn match_skills(&mut self, Report { reported, .. }: &mut Report) {
        let Some(list) = reported.skills.list.as_ref().and_then(|hash| self.draft.catalog(hash)) else {
            return reported.skills.loaded.retain(|_| !reported.is_stopped);
        };
        let is_stopped = reported.is_stopped;
        let listed = |name: String| match skills::find(&list, &name) {
            Some(skill) => Some(skill.name.clone()),
            None => (!is_stopped || skills::is_known(&list, &name)).then_some(name),
        };
        reported.skills.loaded = std::mem::take(&mut reported.skills.loaded).into_iter().filter_map(listed).collect();
        for own in &mut reported.calls {
            own.call.skill = own.call.skill.take().and_then(listed);
        }
    }
}
