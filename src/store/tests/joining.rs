//! Several conversations on one server, their events interleaved and some of them lost.

use proptest::prelude::*;

use super::{Kind, Site, run};
use crate::routing::model::catalog::Tool;
use crate::routing::model::event::{Call, Connection, What};
use crate::routing::model::hook::{HookAction, HookEvent, HostCall};
use crate::routing::model::records::TurnRecord;
use crate::routing::model::source::Source;
use crate::routing::model::turn::{Route, Words};
use crate::routing::stats::counted::CountedPair;
use crate::spool::SpoolWriter;
use crate::system::locks;

/// Each turn calls tools of its own, named after its words, so a call shows whose it is.
fn words(conversation: usize, turn: usize) -> String {
    format!("c{conversation}t{turn}")
}

fn conversation(host: &str, number: usize, calls_by_turn: &[usize], captures: bool) -> Vec<What> {
    let has_ids = host == "claude-code";
    let mut events = Vec::new();
    for (turn, &calls) in calls_by_turn.iter().enumerate() {
        let text = words(number, turn);
        let hook = |step| {
            let turn = has_ids.then(|| text.clone());
            What::Hook(HookEvent {
                host: host.into(),
                session: number.to_string(),
                turn,
                agent: None,
                lineage: Vec::new(),
                is_continued: false,
                configured: None,
                writers: Vec::new(),
                hidden: Vec::new(),
                reply: None,
                step,
            })
        };
        events.push(hook(HookAction::Prompt(Some(text.clone()))));
        for call in 0..calls {
            let (tool, fingerprint) = (format!("{text}_{call}"), Some("the same arguments".to_owned()));
            let id = has_ids.then(|| tool.clone());
            let name = format!("mcp_{}{tool}", if has_ids { "_files__" } else { "files_" });
            let told = hook(HookAction::Call(HostCall {
                name,
                is_mcp: true,
                id: id.clone(),
                fingerprint: fingerprint.clone(),
                channels: 1,
                ..HostCall::default()
            }));
            let words =
                captures.then(|| Words { source: Source::Argument, text: Some(text.clone()), id: None, session: None });
            let seen = What::Call(Call { number: 0, tool, words, host_id: id, fingerprint, ..Call::default() });
            events.extend(if (number + turn + call).is_multiple_of(2) { [told, seen] } else { [seen, told] });
        }
        events.push(hook(HookAction::Stop((!has_ids).then(|| text.clone()))));
    }
    events
}

/// `choices` says, for each event, whose it is, whether it is lost and whether the store then takes the spool in.
async fn play(
    kind: Kind,
    host: &str,
    shape: &[Vec<usize>],
    captures: bool,
    choices: &[(usize, bool, bool)],
) -> Vec<(TurnRecord, CountedPair)> {
    let site = Site::new(kind);
    let (home, store) = (site.home("a"), site.open("a").await);
    let mut edge = SpoolWriter::new(
        &home,
        Some(Connection { server: "files".into(), host: Some(host.into()), ..Connection::default() }),
    );
    let names =
        (0..3).flat_map(|c| (0..3).flat_map(move |t| (0..3).map(move |call| format!("{}_{call}", words(c, t)))));
    let start = crate::system::now();
    edge.append(
        start,
        What::Catalog(crate::routing::model::catalog::Listing::Tools(
            names.filter_map(|name| Tool::from_listing(serde_json::json!({"name": name}))).collect(),
        )),
    );
    edge.flush().unwrap();

    let mut queues: Vec<_> = shape
        .iter()
        .enumerate()
        .map(|(n, turns)| (conversation(host, n, turns, captures).into_iter(), false))
        .collect();
    for (at, &(whose, is_lost, takes_in)) in (start..).zip(choices.iter().cycle()) {
        queues.retain(|queue| queue.0.len() > 0);
        let count = queues.len();
        let Some((queue, lost_stop)) = queues.get_mut(whose % count.max(1)) else { break };
        match queue.next().unwrap() {
            What::Hook(mut event) => {
                // Without turn ids, a stop and the next prompt that are both lost leave no trace of the boundary.
                let must_stay = event.turn.is_none() && *lost_stop && !matches!(event.step, HookAction::Call(_));
                *lost_stop = is_lost && !must_stay && matches!(event.step, HookAction::Stop(_));
                if !is_lost || must_stay {
                    event.writers = locks::present(&home.presences()).into_iter().collect();
                    let mut hook = SpoolWriter::new(&home, None);
                    hook.append(at, What::Hook(event));
                    hook.flush().unwrap();
                }
            }
            What::Call(call) if !is_lost => {
                edge.append(at, What::Call(Call { number: at, ..call }));
                edge.flush().unwrap();
            }
            _ => edge.skip(1),
        }
        if takes_in {
            store.take_in().await.unwrap();
        }
    }
    store.take_in().await.unwrap();
    super::listed(&store).await
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, max_shrink_iters: 50, ..crate::seeded() })]

    #[test]
    fn no_call_is_ever_given_another_turns_words_or_counted_twice(
        kind in prop::sample::select(Kind::all()),
        host in prop::sample::select(vec!["claude-code", "gemini"]),
        shape in prop::collection::vec(prop::collection::vec(0..3usize, 1..4), 2..4),
        captures: bool,
        loses: bool,
        choices in prop::collection::vec((0..6usize, prop::bool::weighted(0.25), prop::bool::weighted(0.1)), 60),
    ) {
        let choices: Vec<_> = choices.into_iter().map(|(whose, is_lost, takes_in)| (whose, is_lost && loses, takes_in)).collect();
        let pairs = run(play(kind, host, &shape, captures, &choices));
        let mut calls = std::collections::HashSet::new();
        for (turn, pair) in &pairs {
            for call in &pair.calls {
                prop_assert!(turn.text().is_none_or(|text| call.starts_with(text)), "{pair:?}");
                prop_assert!(calls.insert(call), "{call} twice in {pairs:#?}");
            }
        }
        if !loses {
            let made = shape.iter().enumerate().flat_map(|(c, turns)| turns.iter().enumerate().map(move |(t, &calls)| (words(c, t), calls)));
            let mut found: Vec<_> = pairs.iter().map(|(turn, pair)| (turn.text().unwrap_or_default().to_owned(), pair.calls.len())).collect();
            found.sort();
            prop_assert_eq!(found, made.collect::<Vec<_>>());
            prop_assert!(pairs.iter().all(|(_, pair)| pair.source == Source::Hook && pair.route == Some(Route::of(pair.calls.len(), pair.calls.len()))));
        }
    }
}

/// Writes a turn with one call: its hooks in the home `mine`, and its call by an edge.
#[cfg(unix)]
fn write_turn(site: &Site, host: &str, edge: &mut SpoolWriter, times: impl Iterator<Item = i64>) {
    for (at, event) in times.zip(conversation(host, 0, &[1], false)) {
        let mut hook = SpoolWriter::new(&site.home("mine"), None);
        let writer = if matches!(event, What::Hook(_)) { &mut hook } else { &mut *edge };
        writer.append(at, event);
        writer.flush().unwrap();
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_hook_takes_another_homes_call_only_by_its_id() {
    for (host, turns) in [("gemini", 2), ("claude-code", 1)] {
        run(async {
            let site = Site::new(Kind::Postgres);
            let mut edge = site.edge("theirs", "files");
            write_turn(&site, host, &mut edge, crate::system::now()..);
            site.open("mine").await.take_in().await.unwrap();
            let store = site.open("theirs").await;
            store.take_in().await.unwrap();
            let unmerged = store.turns_in(0).await.unwrap().into_iter().filter(|turn| turn.merged_into.is_none());
            assert_eq!(unmerged.count(), turns, "{host}");
        });
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_hook_finds_its_own_homes_call_among_thousands_of_another_homes() {
    run(async {
        let (site, start) = (Site::new(Kind::Postgres), crate::system::now());
        let (mut theirs, mut mine) = (site.edge("theirs", "files"), site.edge("mine", "files"));
        let call = |number| Call { number, tool: "c0t0_0".into(), ..Call::default() };
        (0..6000).for_each(|number| theirs.append(start, What::Call(call(number))));
        theirs.flush().unwrap();
        site.open("theirs").await.take_in().await.unwrap();
        write_turn(&site, "gemini", &mut mine, (start - 1..).step_by(2));
        let store = site.open("mine").await;
        store.take_in().await.unwrap();
        assert_eq!(super::pairs(&store).await.len(), 6001);
    });
}
