//! A finding that has been acted on is weighed again, without the turns from before the change.

use super::{Finding, Findings, Server};
use crate::config::applied::Application;
use crate::routing::model::lists::Lists;
use crate::routing::stats::counted::{CountedPair, Member};

pub(super) struct Afresh {
    /// They are all about one finding.
    applications: Vec<Application>,
    evidence: Findings,
}

impl Findings {
    /// This must come before any turn is added.
    pub fn note_applied(&mut self, application: &Application) {
        match self.afresh.iter_mut().find(|one| one.applications[0].finding == application.finding) {
            Some(known) => known.applications.push(application.clone()),
            None => {
                let evidence = Self { offered: self.offered.clone(), ..Self::default() };
                self.afresh.push(Afresh { applications: vec![application.clone()], evidence });
            }
        }
    }
}

impl Afresh {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], lists: &Lists) {
        let Some(changed_at) = self.applications.iter().find(|one| one.covers(pair)).map(|one| one.at) else {
            return self.evidence.add(pair, turns, lists);
        };
        let later = Vec::from_iter(turns.iter().copied().filter(|turn| turn.at >= changed_at));
        if !later.is_empty() {
            self.evidence.add(pair, &later, lists);
        }
    }

    /// Marks the finding as all turns give it, and adds the one that the remaining turns give, if they give one.
    pub fn revise(&mut self, findings: &mut Vec<Finding>, server: &Server) {
        let id = &self.applications[0].finding;
        for finding in findings.iter_mut().filter(|finding| finding.id == *id) {
            finding.is_acted_on = true;
        }
        let remaining = self.evidence.finders.iter_mut().flat_map(|finder| finder.findings(server));
        findings.extend(remaining.filter(|finding| finding.id == *id));
    }
}
