//! The joining rules, with no store: first one by one, and then on whole histories in every order.

use proptest::prelude::*;

use super::reported::MAX_CALLS;
use super::*;
use crate::routing::judge::conversation::Step as Taken;
use crate::routing::model::catalog::{Listing, Tool};
use crate::routing::model::event::{Call, Caller, Ending, What};
use crate::routing::model::hook::{HookAction, HookEvent, HostCall, WholeTurn};
use crate::routing::model::records::memory::Memory;
use crate::routing::model::source::Source;
use crate::routing::model::turn::{Outcome, Words};
use crate::routing::stats::totals::Counter;
use crate::routing::{HOUR, SECOND};

const TOOLS: [&str; 3] = ["a", "b", "c"];

/// Writes an edge's events, each in a file of its own. Its server has the edge's name.
struct Edge {
    name: &'static str,
    host: &'static str,
    caller: Option<Caller>,
    files: Vec<Delivery>,
}

impl Edge {
    fn new(name: &'static str, host: &'static str) -> Self {
        let mut edge = Self { name, host, caller: None, files: Vec::new() };
        edge.write(
            0,
            What::Catalog(Listing::Tools(TOOLS.map(|name| Tool { name: name.into(), ..Tool::default() }).into())),
        );
        edge
    }

    fn write(&mut self, at: Millis, what: What) {
        let server = self.name.trim_end_matches(char::is_numeric).into();
        let connection = Connection { server, host: Some(self.host.into()), ..Connection::default() };
        let events = vec![Event { seq: self.files.len() as i64 + 1, at, caller: self.caller.clone(), what }];
        self.files.push(Delivery::Edge { writer: self.name.into(), connection, events });
    }

    /// The call's id and arguments follow from its time.
    fn call(&mut self, at: Millis, tool: &str, quote: Option<&str>, outcome: Option<Outcome>) {
        let words =
            quote.map(|text| Words { source: Source::Argument, text: Some(text.into()), id: None, session: None });
        let (host_id, fingerprint) = ((self.host == "terminal").then(|| at.to_string()), Some(at.to_string()));
        self.write(
            at,
            What::Call(Call { number: at, tool: tool.into(), words, host_id, fingerprint, ..Call::default() }),
        );
        if let Some(outcome) = outcome {
            self.write(at + 1, What::Ended(Ending { number: at, outcome, micros: Some(1000), is_refused: false }));
        }
    }
}

/// Only the host `terminal` gives ids to its turns.
fn hook(host: &str, session: &str, turn: &str, at: Millis, step: HookAction) -> Delivery {
    let event = HookEvent {
        host: host.into(),
        session: session.into(),
        turn: (host == "terminal").then(|| turn.into()),
        agent: None,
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

impl Memory {
    fn take(&mut self, files: &[Delivery]) {
        self.amend(0, |draft| take_in(draft, files, 0));
    }

    fn add(&mut self, now: Millis, turns: &[WholeTurn]) -> Receipt {
        self.amend(now, |draft| take_in(draft, &[Delivery::Turns(turns.into())], now))
    }

    /// Ends every turn, and gives each as "source text: steps [servers]". A step that went wrong has a `!`.
    fn story(&mut self) -> Vec<String> {
        self.amend(0, |draft| ending::end_due_turns(draft, Millis::MAX));
        let step = |step: &Taken| {
            format!("{}.{}{}", step.server.as_deref().unwrap_or_default(), step.tool, step.failure.map_or("", |_| "!"))
        };
        let line = |turn: &&TurnRecord| {
            let steps: Vec<String> = turn.steps.iter().map(step).collect();
            let servers: Vec<&str> = turn.pairs.iter().map(|pair| pair.server.as_str()).collect();
            format!(
                "{} {}: {} [{}]",
                turn.identity.source,
                turn.text().unwrap_or("-"),
                steps.join(" "),
                servers.join(" ")
            )
        };
        self.turns().iter().map(line).collect()
    }
}

fn story_of(files: &[Delivery]) -> Vec<String> {
    let mut memory = Memory::default();
    memory.take(files);
    memory.story()
}

#[test]
fn calls_with_the_same_quote_are_one_turn_until_it_changes_or_idles() {
    let mut edge = Edge::new("files", "own");
    for (at, tool, quote) in [
        (10, "a", Some("move it")),
        (20, "b", None),
        (30, "b", Some("Move it.")),
        (40, "c", Some("read it")),
        (HOUR, "c", Some("read it")),
    ] {
        edge.call(at, tool, quote, Some(Outcome::Ok));
    }
    let read = "argument read it: files.c [files]";
    assert_eq!(
        story_of(&edge.files),
        ["argument move it: files.a files.b [files]", "wire -: files.b [files]", read, read]
    );
}

#[test]
fn a_turn_that_is_full_still_has_all_of_its_calls_counted() {
    let (mut edge, mut memory) = (Edge::new("files", "own"), Memory::default());
    (1..=MAX_CALLS as i64 + 2).for_each(|call| edge.call(2 * call, "a", Some("again"), Some(Outcome::Ok)));
    memory.take(&edge.files);
    let steps: Vec<usize> = memory.turns().iter().map(|turn| turn.steps.len()).collect();
    assert_eq!((steps, memory.total(Counter::ToolCalls)), (vec![MAX_CALLS], MAX_CALLS as i64 + 2));
}

#[test]
fn a_killed_edges_running_call_is_lost_unless_its_ending_may_have_been_dropped() {
    for (dropped, story) in [(0, "wire -: files.a! [files]"), (3, "wire -: files.a [files]")] {
        let mut edge = Edge::new("files", "own");
        edge.call(10, "a", None, None);
        let ends = [
            Delivery::Lost { writer: "files".into(), last_seq: 2 + dropped },
            Delivery::Killed { writer: "files".into() },
        ];
        let mut memory = Memory::default();
        memory.take(&[edge.files, ends.into()].concat());
        assert_eq!((memory.story(), memory.total(Counter::EventsDropped)), (vec![story.into()], dropped));
    }
}

#[test]
fn a_posted_turn_and_its_call_count_once_whichever_ends_first() {
    for is_posted_first in [false, true] {
        let (mut edge, mut memory) = (Edge::new("files", "own"), Memory::default());
        edge.call(10, "a", None, Some(Outcome::ToolError));
        let calls = vec![(20, HostCall { name: "a".into(), ..reported("files", "a", 0) })];
        let posted = [WholeTurn { offered: vec!["files".into()], calls, ..whole(Source::Api, "move it", 20) }];
        let post = |memory: &mut Memory| memory.add(20, &posted).added;
        assert!(!is_posted_first || post(&mut memory) == 1);
        memory.take(&edge.files);
        memory.story();
        assert_eq!(post(&mut memory), usize::from(!is_posted_first));
        assert_eq!((memory.story(), memory.total(Counter::Turns)), (vec!["api move it: files.a! [files]".into()], 1));
    }
}

#[test]
fn a_call_whose_hook_comes_after_the_next_prompt_goes_back_to_its_own_turn() {
    let mut edge = Edge::new("files", "lossy");
    edge.call(20, "a", None, Some(Outcome::Ok));
    let prompt = |text: &str| HookAction::Prompt(Some(text.into()));
    let steps = [
        (10, prompt("one")),
        (30, prompt("two")),
        (40, HookAction::Call(reported("files", "a", 20))),
        (50, HookAction::Stop(None)),
    ];
    edge.files.extend(steps.map(|(at, step)| hook("lossy", "s", "", at, step)));
    assert_eq!(story_of(&edge.files), ["hook one: files.a [files]", "hook two:  [files]"]);
}

#[test]
fn history_takes_the_wires_calls_and_leaves_what_hooks_have_heard() {
    let (mut edge, mut memory) = (Edge::new("files", "terminal"), Memory::default());
    edge.call(20, "a", None, Some(Outcome::Ok));
    edge.files.push(hook("terminal", "s", "live", HOUR, HookAction::Prompt(Some("live".into()))));
    memory.take(&edge.files);
    let (host, session) = (Some("terminal".into()), Some("s".into()));
    let past = |text, at| WholeTurn { host: host.clone(), session: session.clone(), ..whole(Source::Import, text, at) };
    let tallies = [0, 1].map(|_| memory.add(HOUR, &[past("old", 10), past("live", HOUR)]));
    assert_eq!(tallies.map(|tally| (tally.added, tally.repeated)), [(1, 1), (0, 2)]);
    assert_eq!(memory.story(), ["import old: files.a [files]", "hook live:  [files]"]);
}

/// A turn's calls, each as its server, its tool and whether it fails.
type Calls = Vec<(usize, usize, bool)>;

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
                edge.call(
                    at,
                    tool,
                    is_quoted.then_some(&text),
                    Some(if fails { Outcome::ToolError } else { Outcome::Ok }),
                );
                steps.push((at + 2, HookAction::Call(reported(edge.name, tool, at))));
                taken.push(format!("{}.{tool}{}", edge.name, if fails { "!" } else { "" }));
            }
            steps.push((start + 500, HookAction::Stop(None)));
            hooks.extend(steps.into_iter().map(|(at, step)| hook(host, &session, &text, at, step)));
            history.story.push(format!("hook {text}: {} [files mail]", taken.join(" ")));
            (history.pairs, history.calls) = (history.pairs + 2, history.calls + calls.len() as i64);
        }
        history.streams.extend(edges.map(|edge| edge.files));
        history.streams.extend(hooks.chunks(if host == "terminal" { 1 } else { usize::MAX }).map(<[_]>::to_vec));
        history
    }

    /// Two callers take turns, and each of their calls lands on either of two replicas.
    fn proxied(turns: &[Calls]) -> Self {
        let (mut history, mut replicas) = (Self::default(), ["files1", "files2"].map(|name| Edge::new(name, "own")));
        for (number, calls) in (1..).zip(turns).filter(|(_, calls)| !calls.is_empty()) {
            let (text, tag, mut taken) = (format!("turn {number}"), (number % 2) as u32, Vec::new());
            for (at, &(replica, tool, fails)) in (number * SECOND..).step_by(10).zip(calls) {
                replicas[replica].caller =
                    Some(Caller { number: tag.into(), host: None, is_anonymous: false, tag: Some(tag), arm: None });
                replicas[replica].call(
                    at,
                    TOOLS[tool],
                    Some(&text),
                    Some(if fails { Outcome::ToolError } else { Outcome::Ok }),
                );
                taken.push(format!("files.{}{}", TOOLS[tool], if fails { "!" } else { "" }));
            }
            history.story.push(format!("argument {text}: {} [files]", taken.join(" ")));
            (history.pairs, history.calls) = (history.pairs + 1, history.calls + calls.len() as i64);
        }
        history.streams.extend(replicas.map(|replica| replica.files));
        history
    }

    /// Each choice says whose file comes next, whether an earlier one comes again, and whether a batch ends there.
    fn check(mut self, choices: &[(usize, Option<usize>, bool)]) -> Result<(), TestCaseError> {
        let (mut memory, mut sent, mut batch) = (Memory::default(), Vec::new(), Vec::new());
        for &(whose, repeat, ends_batch) in choices.iter().cycle() {
            self.streams.retain(|stream| !stream.is_empty());
            let Some(whose) = whose.checked_rem(self.streams.len()) else { break };
            sent.push(self.streams[whose].remove(0));
            batch.extend(sent.last().into_iter().chain(repeat.map(|earlier| &sent[earlier % sent.len()])).cloned());
            if ends_batch {
                memory.take(&std::mem::take(&mut batch));
            }
        }
        memory.take(&batch);
        prop_assert_eq!(memory.story(), self.story);
        let counted = [Counter::Turns, Counter::ToolCalls, Counter::EventsDropped].map(|counter| memory.total(counter));
        prop_assert_eq!(counted, [self.pairs, self.calls, 0]);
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
        host in prop::sample::select(vec!["terminal", "lossy"]), turns in turns(), is_quoted: bool, choices in choices(),
    ) {
        History::hooked(host, &turns, is_quoted).check(&choices)?;
    }

    #[test]
    fn replicas_give_the_same_turns_shuffled_repeated_or_late(turns in turns(), choices in choices()) {
        History::proxied(&turns).check(&choices)?;
    }
}

#[test]
fn of_many_callers_that_close_together_only_some_end_their_turns_at_once_and_none_is_lost() {
    let (mut proxy, mut memory, callers) =
        (Edge::new("files", "other"), Memory::default(), 3 * edges::MOST_CALLERS_ENDED);
    for number in 1..=callers as u64 {
        proxy.caller = Some(Caller { number, host: None, is_anonymous: false, tag: Some(number as u32), arm: None });
        proxy.call(10, "a", Some("do it"), Some(Outcome::Ok));
        proxy.write(20, What::Closed);
    }
    memory.amend(SECOND, |draft| take_in(draft, &proxy.files, 0));
    let ending_soon = memory.turns().iter().filter(|turn| turn.ends_at < 10 * SECOND).count();
    assert_eq!((ending_soon, memory.story().len()), (edges::MOST_CALLERS_ENDED, callers));
}
