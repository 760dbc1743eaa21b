//! What `apply` has done, and whether it helped. The unit is the conversation, since its turns go much alike.

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;

use super::Report;
use super::trials::{Effect, TrialReport};
use crate::config::applied::{Action, Application, Share};
use crate::hosts;
use crate::routing::model::text::{counted, printable, series};
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::interval::wilson;
use crate::routing::{DAY, Millis, named};
use crate::store::{Filter, Store};
use crate::system::{self, timestamp};

/// An action is listed for this long, and in any report whose period has it.
const LISTED_FOR: Millis = 30 * DAY;
const FEWEST_CONVERSATIONS: u64 = 3;
/// With this many conversations on each side, the lack of a clear change is worth saying.
const ENOUGH_CONVERSATIONS: u64 = 20;

named! {
    /// `Unknown` is for a team's store, whose figures do not tell one person's turns from the others'.
    Benefit { Helped, Worse, Mixed, NoClearChange, TooEarly, NotSeen, Unknown }
}

#[derive(Debug, Serialize)]
pub struct Applied {
    pub finding: String,
    pub server: String,
    pub action: Action,
    pub hosts: Vec<String>,
    pub at: String,
    /// A trial has neither, since it compares its two arms.
    pub before: Option<Share>,
    pub after: Option<Share>,
    pub result: Benefit,
    pub summary: String,
}

/// What one conversation did about the server.
#[derive(Clone, Copy, Default)]
struct Conversation {
    began: Millis,
    /// Whether the host's servers are known in it, whichever they were.
    shows_servers: bool,
    had_server: bool,
    has_words: bool,
    called: bool,
    named: bool,
    /// Whether a turn named the server, and the host went on without it.
    ignored: bool,
    ran_twin: bool,
}

impl Conversation {
    /// Whether it went as the action wants, if it can show that.
    fn is_as_wanted(&self, action: Action) -> Option<bool> {
        match action {
            Action::UseUnasked => self.has_words.then_some(self.called && !self.named),
            Action::UseWhenNamed => (self.named && self.shows_servers).then_some(!self.ignored),
            Action::Prefer => (self.called || self.ran_twin).then_some(!self.ran_twin),
            Action::SwitchOff => (self.shows_servers || self.had_server).then_some(!self.had_server),
            Action::Trial => None,
        }
    }
}

impl Application {
    /// Whether a turn is from one of the hosts that were changed.
    pub(super) fn covers(&self, pair: &CountedPair) -> bool {
        !pair.source.traits().serves_many && pair.host.as_ref().is_some_and(|host| self.hosts.contains(host))
    }
}

/// The conversations of an action's hosts.
struct Conversations<'a> {
    application: &'a Application,
    seen: HashMap<i64, Conversation>,
}

impl Conversations<'_> {
    fn add(&mut self, pair: &CountedPair, turns: &[Member]) {
        let is_own = pair.server == self.application.server;
        let is_of_use = is_own || self.application.action == Action::SwitchOff;
        if !pair.is_first || !is_of_use || !self.application.covers(pair) {
            return;
        }
        for run in turns.chunk_by(|one, next| one.conversation == next.conversation) {
            let began = run.iter().map(|turn| turn.at).fold(Millis::MAX, Millis::min);
            let own = self.seen.entry(run[0].conversation).or_insert(Conversation { began, ..Conversation::default() });
            own.began = own.began.min(began);
            own.shows_servers |= pair.is_watched;
            if is_own {
                own.had_server = true;
                own.has_words |= pair.had_text();
                own.called |= !pair.calls.is_empty();
                own.named |= pair.is_named;
                own.ignored |= pair.is_ignored;
                own.ran_twin |= !pair.commands.is_empty();
            }
        }
    }

    fn share(&self, began_after: Millis) -> Share {
        let mut share = Share::default();
        for conversation in self.seen.values().filter(|conversation| conversation.began >= began_after) {
            if let Some(is_as_wanted) = conversation.is_as_wanted(self.application.action) {
                share.conversations += 1;
                share.as_wanted += u64::from(is_as_wanted);
            }
        }
        share
    }
}

/// How the conversations went since a time, for an action that is about to be taken.
pub async fn before(store: &Store, application: &Application, since: Millis) -> Result<Share> {
    let mut all = Conversations { application, seen: HashMap::default() };
    store.each_group(&Filter { since, ..Filter::default() }, |pair, turns| all.add(&pair, turns)).await?;
    let with_server = all.seen.values().filter(|conversation| conversation.had_server);
    Ok(all.share(with_server.map(|conversation| conversation.began).min().unwrap_or(since)))
}

/// The latest action comes first.
pub async fn gather(
    store: &Store,
    filter: &Filter,
    all: &[Application],
    trials: &[TrialReport],
) -> Result<Vec<Applied>> {
    let oldest = filter.since.min(system::before(LISTED_FOR));
    let listed = all.iter().rev().filter(|one| one.at >= oldest && filter.admits(&one.server));
    let mut listed = Vec::from_iter(listed.map(|application| Conversations { application, seen: HashMap::default() }));
    // A conversation that was under way has not had the change, and its earlier turns show which those are.
    if let Some(since) = listed.iter().map(|one| one.application.at - DAY).min() {
        let add = |pair: CountedPair, turns: &[Member]| listed.iter_mut().for_each(|one| one.add(&pair, turns));
        store.each_group(&Filter { since, ..Filter::default() }, add).await?;
    }
    let applied =
        |one: &Conversations| Applied::of(one.application, one.share(one.application.at), trials, store.is_shared());
    Ok(listed.iter().map(applied).collect())
}

/// A change is clear only if the two intervals do not meet. That leaves room for the report being read again and again.
fn compare(before: &Share, after: &Share) -> Benefit {
    if before.conversations == 0 || after.conversations < FEWEST_CONVERSATIONS {
        return Benefit::TooEarly;
    }
    let interval =
        |share: &Share| wilson(share.as_wanted as f64 / share.conversations as f64, share.conversations as f64);
    let ((old_low, old_high), (new_low, new_high)) = (interval(before), interval(after));
    if new_low > old_high {
        Benefit::Helped
    } else if new_high < old_low {
        Benefit::Worse
    } else if after.conversations >= ENOUGH_CONVERSATIONS {
        Benefit::NoClearChange
    } else {
        Benefit::TooEarly
    }
}

impl Applied {
    fn of(application: &Application, after: Share, trials: &[TrialReport], is_shared: bool) -> Self {
        let Application { finding, server, action, hosts, before, .. } = application;
        let at = timestamp(application.at);
        let result = match action {
            Action::Trial => {
                let trial = trials.iter().find(|trial| trial.server == *server && trial.began >= at);
                match trial.map(|trial| trial.result) {
                    Some(Effect::Better) => Benefit::Helped,
                    Some(Effect::Worse) => Benefit::Worse,
                    Some(Effect::Mixed) => Benefit::Mixed,
                    Some(Effect::Undecided) | None => Benefit::TooEarly,
                }
            }
            _ if is_shared => Benefit::Unknown,
            _ => match compare(before, &after) {
                // A turn without any server is not stored, so a host that had only this one gives nothing to count.
                Benefit::TooEarly if *action == Action::SwitchOff && after.as_wanted == after.conversations => {
                    Benefit::NotSeen
                }
                result => result,
            },
        };
        let has_figures = *action != Action::Trial && !is_shared;
        let mut applied = Self {
            finding: finding.clone(),
            server: server.clone(),
            action: *action,
            hosts: hosts.clone(),
            at,
            before: has_figures.then_some(*before),
            after: has_figures.then_some(after),
            result,
            summary: String::new(),
        };
        applied.summary = applied.in_words();
        applied
    }

    fn in_words(&self) -> String {
        let (done, wanted) = match self.action {
            Action::UseUnasked => ("a rule to use it unasked", "used unasked"),
            Action::UseWhenNamed => ("a rule to use it when named", "used whenever named"),
            Action::Prefer => ("a rule to prefer it", "used in the command's place"),
            Action::SwitchOff => ("switched off", "absent"),
            Action::Trial => ("a trial of new descriptions", ""),
        };
        let result = match self.result {
            Benefit::Helped => "it helped",
            Benefit::Worse => "it got worse",
            Benefit::Mixed => "better in one rate and worse in another",
            Benefit::NoClearChange => "no clear change",
            Benefit::TooEarly => "too early to say",
            Benefit::NotSeen => "it has not been seen in a new conversation since",
            Benefit::Unknown => "a team's store cannot show whether it helped",
        };
        let mut figures = String::new();
        if let (Some(before), Some(after)) = (&self.before, &self.after)
            && self.result != Benefit::NotSeen
        {
            let since = match after.conversations {
                0 => "none to count since".into(),
                all => format!("{} of {all} since", after.as_wanted),
            };
            let conversations = counted(before.conversations, "conversation");
            figures = format!(" ({wanted} in {} of {conversations} before, {since})", before.as_wanted);
        }
        let titles = Vec::from_iter(self.hosts.iter().filter_map(|id| Some(hosts::find(id)?.title)));
        let (server, hosts) = (printable(&self.server, 100), series(&titles, "and"));
        format!("{server}: {done} in {hosts} on {}; {result}{figures}.", &self.at[..10])
    }
}

impl Report {
    /// One line for each action.
    pub fn applied_lines(&self) -> Vec<String> {
        self.applied.iter().map(|applied| applied.summary.clone()).collect()
    }
}
