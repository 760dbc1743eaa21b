//! The joining rules: first one by one, and then on whole histories in every order.

use proptest::prelude::*;

use super::*;
use crate::routing::assemble::edges::MOST_CALLERS_ENDED;
use crate::routing::assemble::reported::MAX_CALLS;
use crate::routing::assemble::{Delivery, Receipt, take_in};
use crate::routing::judge::conversation::Step;
use crate::routing::model::event::{Ending, Event};
use crate::routing::model::hook::{HookAction, HookEvent};
use crate::routing::model::records::{Draft, HostTraits};
use crate::routing::model::turn::Outcome;
use crate::routing::{HOUR, SECOND};

const TOOLS: [&str; 3] = ["a", "b", "c"];

/// Writes an edge's events, each in a file of its own. Its server has the edge's name.
pub struct Edge {
    name: &'static str,
    host: &'static str,
    caller: Option<Caller>,
    pub files: Vec<Delivery>,
}

impl Edge {
    pub fn new(name: &'static str, host: &'static str) -> Self {
        Self::listing(name, host, TOOLS.map(Into::into).into())
    }

    pub fn listing(name: &'static str, host: &'static str, tools: Vec<String>) -> Self {
        let mut edge = Self { name, host, caller: None, files: Vec::new() };
        let tools = tools.into_iter().map(|name| Tool { name, ..Tool::default() }).collect();
        edge.write(0, What::Catalog(Listing::Tools(tools)));
        edge
    }

    pub fn write(&mut self, at: Millis, what: What) {
        let server = self.name.trim_end_matches(char::is_numeric).into();
        let connection = Connection { server, host: Some(self.host.into()), ..Connection::default() };
        let events = vec![Event { seq: self.files.len() as i64 + 1, at, caller: self.caller.clone(), what }];
        self.files.push(Delivery::Edge { writer: self.name.into(), connection, events });
    }

    /// The call's id and arguments follow from its time.
    fn call(&mut self, at: Millis, tool: &str, quote: Option<&str>, outcome: Option<Outcome>) {
        let (host_id, fingerprint) = ((self.host == "claude-code").then(|| at.to_string()), Some(at.to_string()));
        self.write(at, What::Call(Call { host_id, fingerprint, ..quoting(at, tool, quote) }));
        if let Some(outcome) = outcome {
            self.write(at + 1, What::Ended(Ending { number: at, outcome, micros: Some(1000), is_refused: false }));
        }
    }
}

/// Only Claude Code gives ids to its turns.
pub fn hook(host: &str, session: &str, turn: &str, at: Millis, step: HookAction) -> Delivery {
    let event = HookEvent {
        skills: None,
        host: host.into(),
        session: session.into(),
        turn: (host == "claude-code").then(|| turn.into()),
        agent: None,
        agent_name: None,
        model: None,
        lineage: Vec::new(),
        is_continued: false,
        configured: None,
        writers: vec!["files".into(), "mail".into()],
        step,
        reply: None,
        hidden: Vec::new(),
    };
    Delivery::Hook {
        writer: format!("hook{at}"),
        events: vec![Event { seq: 1, at, caller: None, what: What::Hook(event) }],
    }
}

/// What a host says of the call that an edge saw at a time.
fn reported(server: &str, tool: &str, at: Millis) -> HostCall {
    let (name, id) = (format!("mcp__{server}__{tool}"), Some(at.to_string()));
    HostCall {
        name,
        is_mcp: true,
        server: Some(server.into()),
        fingerprint: id.clone(),
        id,
        channels: HostCall::AFTER,
        ..Default::default()
    }
}

/// A turn whose id is its text, with a call to `files.a` just after its start.
fn whole(source: Source, text: &str, at: Millis) -> WholeTurn {
    let calls = vec![(at + 10, reported("files", "a", at + 10))];
    WholeTurn { source, id: text.into(), at, last_at: at + 10, text: Some(text.into()), calls, ..WholeTurn::default() }
}

/// Beside the real hosts there is `lossy`, which spells tools as Claude Code does and tells of no call that fails.
fn hosts(id: &str) -> Option<HostTraits> {
    if id == "lossy" {
        Some(HostTraits { misses_failed_calls: true, ..HostTraits::COMMON })
    } else {
        crate::hosts::traits(id)
    }
}

/// Takes deliveries in as if it were `now`.
pub async fn take(store: &Store, now: Millis, deliveries: Vec<Delivery>) -> Receipt {
    let rule = move |draft: &mut Draft| {
        (draft.context.now, draft.context.hosts) = (now, hosts);
        take_in(draft, &deliveries, now)
    };
    store.amend(Role::Spool, rule).await.unwrap()
}

/// Ends every turn, and gives each as "source text: steps [servers]". A step that went wrong has a `!`.
async fn story(store: &Store) -> Vec<String> {
    store.settle(Millis::MAX).await.unwrap();
    let step = |step: &Step| {
        format!("{}.{}{}", step.server.as_deref().unwrap_or_default(), step.tool, step.failure.map_or("", |_| "!"))
    };
    let line = |(turn, _): &(TurnRecord, _)| {
        let steps = Vec::from_iter(turn.steps.iter().map(step)).join(" ");
        let servers = Vec::from_iter(turn.pairs.iter().map(|pair| pair.server.as_str())).join(" ");
        format!("{} {}: {steps} [{servers}]", turn.identity.source, turn.text().unwrap_or("-"))
    };
    let mut turns = listed(store).await;
    turns.dedup_by_key(|(turn, _)| turn.key);
    turns.iter().map(line).collect()
}

#[test]
fn one_callers_calls_make_one_turn_across_replicas_in_either_order() {
    for (order, is_anonymous) in [([0, 1], false), ([1, 0], false), ([1, 0], true)] {
        on_both(async |site| {
            let mut replicas = ["files1", "files2"].map(|name| Edge::new(name, "own"));
            let calls =
                [(0, 7, "move"), (1, 7, "move"), (1, 8, "move"), (0, 7, "move"), (1, 7, "read"), (0, 7, "read")];
            for (at, (replica, tag, text)) in (1..).zip(calls) {
                replicas[replica].caller =
                    Some(Caller { number: u64::from(tag) + replica as u64, is_anonymous, ..caller(tag) });
                replicas[replica].call(at, TOOLS[replica], Some(text), None);
            }
            for replica in order.map(|place| &replicas[place]) {
                take(&site.open(replica.name).await, 0, replica.files.clone()).await;
            }
            let turns = ["move: files.a files.b files.a", "move: files.b", "read: files.b files.a"];
            assert_eq!(story(&site.open("c").await).await, turns.map(|turn| format!("argument {turn} [files]")));
        });
    }
}

#[test]
fn a_turn_that_is_full_still_has_all_of_its_calls_counted() {
    on_both(async |site| {
        let (mut edge, store) = (Edge::new("files", "own"), site.open("a").await);
        (1..=MAX_CALLS as i64 + 2).for_each(|call| edge.call(2 * call, "a", Some("again"), Some(Outcome::Ok)));
        take(&store, 0, edge.files).await;
        let steps: Vec<usize> = listed(&store).await.iter().map(|(turn, _)| turn.steps.len()).collect();
        assert_eq!((steps, total(&store, Counter::ToolCalls).await), (vec![MAX_CALLS], MAX_CALLS as i64 + 2));
    });
}

#[test]
fn a_killed_edges_running_call_is_lost_unless_its_ending_may_have_been_dropped() {
    for (dropped, line) in [(0, "wire -: files.a! [files]"), (3, "wire -: files.a [files]")] {
        on_both(async |site| {
            let (mut edge, store) = (Edge::new("files", "own"), site.open("a").await);
            edge.call(10, "a", None, None);
            edge.files.push(Delivery::Lost { writer: "files".into(), last_seq: 2 + dropped });
            edge.files.push(Delivery::Killed { writer: "files".into() });
            take(&store, 0, edge.files).await;
            assert_eq!(
                (story(&store).await, total(&store, Counter::EventsDropped).await),
                (vec![line.into()], dropped)
            );
        });
    }
}

#[test]
fn a_posted_turn_and_its_call_count_once_whichever_ends_first() {
    for is_posted_first in [false, true] {
        on_both(async |site| {
            let (mut edge, store) = (Edge::new("files", "own"), site.open("a").await);
            edge.call(10, "a", None, Some(Outcome::ToolError));
            let calls = vec![(20, HostCall { name: "a".into(), ..reported("files", "a", 0) })];
            let posted = WholeTurn { offered: vec!["files".into()], calls, ..whole(Source::Api, "move it", 20) };
            let post = async || take(&store, 20, vec![Delivery::Turns(vec![posted.clone()])]).await.added;
            assert!(!is_posted_first || post().await == 1);
            take(&store, 0, edge.files).await;
            story(&store).await;
            assert_eq!(post().await, usize::from(!is_posted_first));
            assert_eq!(story(&store).await, ["api move it: files.a! [files]"]);
            assert_eq!(total(&store, Counter::Turns).await, 1);
        });
    }
}

#[test]
fn history_takes_the_wires_calls_and_leaves_what_hooks_have_heard() {
    on_both(async |site| {
        let (mut edge, store) = (Edge::new("files", "claude-code"), site.open("a").await);
        edge.call(20, "a", None, Some(Outcome::Ok));
        edge.files.push(hook("claude-code", "s", "live", HOUR, HookAction::Prompt(Some("live".into()))));
        take(&store, 0, edge.files).await;
        let (host, session) = (Some("claude-code".into()), Some("s".into()));
        let past =
            |text, at| WholeTurn { host: host.clone(), session: session.clone(), ..whole(Source::Import, text, at) };
        for counts in [(1, 1), (0, 2)] {
            let receipt = take(&store, HOUR, vec![Delivery::Turns(vec![past("old", 10), past("live", HOUR)])]).await;
            assert_eq!((receipt.added, receipt.repeated), counts);
        }
        assert_eq!(story(&store).await, ["import old: files.a [files]", "hook live:  [files]"]);
    });
}

/// A turn's calls, each as its server, its tool and whether it fails.
type Calls = Vec<(usize, usize, bool)>;

fn outcome(fails: bool) -> Outcome {
    if fails { Outcome::ToolError } else { Outcome::Ok }
}

/// What happened, as the streams of files that must each keep their order, and as the story that must come of them.
#[derive(Default)]
struct History {
    streams: Vec<Vec<Delivery>>,
    story: Vec<String>,
    pairs: i64,
    calls: i64,
}

impl History {
    /// Two sessions take turns in a host that has two servers. Hooks with turn ids need keep no order at all.
    fn hooked(host: &'static str, turns: &[Calls], is_quoted: bool) -> Self {
        let (mut history, mut edges, mut hooks) =
            (Self::default(), ["files", "mail"].map(|name| Edge::new(name, host)), Vec::new());
        for (number, calls) in (1..).zip(turns) {
            let (text, session, start) = (format!("turn {number}"), (number % 2).to_string(), number * SECOND);
            let (mut steps, mut taken) = (vec![(start, HookAction::Prompt(Some(text.clone())))], Vec::new());
            for (at, &(server, tool, fails)) in (start + 10..).step_by(10).zip(calls) {
                let (edge, tool) = (&mut edges[server], TOOLS[tool]);
                edge.call(at, tool, is_quoted.then_some(&text), Some(outcome(fails)));
                steps.push((at + 2, HookAction::Call(reported(edge.name, tool, at))));
                taken.push(format!("{}.{tool}{}", edge.name, if fails { "!" } else { "" }));
            }
            steps.push((start + 500, HookAction::Stop(None)));
            hooks.extend(steps.into_iter().map(|(at, step)| hook(host, &session, &text, at, step)));
            history.story.push(format!("hook {text}: {} [files mail]", taken.join(" ")));
            (history.pairs, history.calls) = (history.pairs + 2, history.calls + calls.len() as i64);
        }
        history.streams.extend(edges.map(|edge| edge.files));
        history.streams.extend(hooks.chunks(if host == "claude-code" { 1 } else { usize::MAX }).map(<[_]>::to_vec));
        history
    }

    /// Two callers take turns, and each of their calls lands on either of two replicas.
    fn proxied(turns: &[Calls]) -> Self {
        let (mut history, mut replicas) = (Self::default(), ["files1", "files2"].map(|name| Edge::new(name, "own")));
        for (number, calls) in (1..).zip(turns).filter(|(_, calls)| !calls.is_empty()) {
            let (text, tag, mut taken) = (format!("turn {number}"), (number % 2) as u32, Vec::new());
            for (at, &(replica, tool, fails)) in (number * SECOND..).step_by(10).zip(calls) {
                replicas[replica].caller = Some(caller(tag));
                replicas[replica].call(at, TOOLS[tool], Some(&text), Some(outcome(fails)));
                taken.push(format!("files.{}{}", TOOLS[tool], if fails { "!" } else { "" }));
            }
            history.story.push(format!("argument {text}: {} [files]", taken.join(" ")));
            (history.pairs, history.calls) = (history.pairs + 1, history.calls + calls.len() as i64);
        }
        history.streams.extend(replicas.map(|replica| replica.files));
        history
    }

    /// Each choice says whose file comes next, whether an earlier one comes again, and whether a batch ends there.
    async fn check(mut self, choices: &[(usize, Option<usize>, bool)]) -> Result<(), TestCaseError> {
        let site = Site::new(Kind::Sqlite);
        let (store, mut sent, mut batch) = (site.open("a").await, Vec::new(), Vec::new());
        for &(whose, repeat, ends_batch) in choices.iter().cycle() {
            self.streams.retain(|stream| !stream.is_empty());
            let Some(whose) = whose.checked_rem(self.streams.len()) else { break };
            sent.push(self.streams[whose].remove(0));
            batch.extend(sent.last().into_iter().chain(repeat.map(|earlier| &sent[earlier % sent.len()])).cloned());
            if ends_batch {
                take(&store, 0, std::mem::take(&mut batch)).await;
            }
        }
        take(&store, 0, batch).await;
        prop_assert_eq!(story(&store).await, self.story);
        for (counter, count) in
            [(Counter::Turns, self.pairs), (Counter::ToolCalls, self.calls), (Counter::EventsDropped, 0)]
        {
            prop_assert_eq!(total(&store, counter).await, count);
        }
        Ok(())
    }
}

fn turns() -> impl Strategy<Value = Vec<Calls>> {
    prop::collection::vec(prop::collection::vec((0..2usize, 0..TOOLS.len(), prop::bool::weighted(0.2)), 0..4), 1..7)
}

/// A stream that is seldom chosen comes late.
fn choices() -> impl Strategy<Value = Vec<(usize, Option<usize>, bool)>> {
    prop::collection::vec((0..64usize, prop::option::weighted(0.2, any::<usize>()), prop::bool::weighted(0.3)), 1..80)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn hooks_and_the_wire_give_the_same_turns_shuffled_repeated_or_late(
        host in prop::sample::select(vec!["claude-code", "lossy"]), turns in turns(), is_quoted: bool, choices in choices(),
    ) {
        run(History::hooked(host, &turns, is_quoted).check(&choices))?;
    }

    #[test]
    fn replicas_give_the_same_turns_shuffled_repeated_or_late(turns in turns(), choices in choices()) {
        run(History::proxied(&turns).check(&choices))?;
    }
}

#[test]
fn of_many_callers_that_close_together_only_some_end_their_turns_at_once_and_none_is_lost() {
    on_both(async |site| {
        let (mut proxy, store, callers) = (Edge::new("files", "other"), site.open("a").await, 3 * MOST_CALLERS_ENDED);
        for number in 1..=callers as u32 {
            proxy.caller = Some(caller(number));
            proxy.call(10, "a", Some("do it"), Some(Outcome::Ok));
            proxy.write(20, What::Closed);
        }
        take(&store, SECOND, proxy.files).await;
        let ended = listed(&store).await.iter().filter(|(turn, _)| !turn.is_open()).count();
        assert_eq!((ended, story(&store).await.len()), (MOST_CALLERS_ENDED, callers));
    });
}
