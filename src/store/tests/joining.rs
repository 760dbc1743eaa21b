//! Several conversations on one server, their events interleaved and some of them lost.

use proptest::prelude::*;

use super::assembling::{Edge, hook, take};
use super::*;
#[cfg(unix)]
use crate::routing::assemble::Delivery;
use crate::routing::model::hook::HookAction;
use crate::routing::model::turn::Route;

/// Each turn calls tools of its own, named after its words, so a call shows whose it is.
fn words(conversation: usize, turn: usize) -> String {
    format!("c{conversation}t{turn}")
}

/// What a host or an edge tells of a turn.
enum Told {
    Hook(HookAction),
    Wire(Call),
}

/// Each event comes with its turn's words.
fn conversation(host: &str, number: usize, calls_by_turn: &[usize], captures: bool) -> Vec<(String, Told)> {
    let (has_ids, mut events) = (host == "claude-code", Vec::new());
    for (turn, &calls) in calls_by_turn.iter().enumerate() {
        let text = words(number, turn);
        let mut own = vec![Told::Hook(HookAction::Prompt(Some(text.clone())))];
        for call in 0..calls {
            let (tool, fingerprint) = (format!("{text}_{call}"), Some("the same arguments".to_owned()));
            let id = has_ids.then(|| tool.clone());
            let name = format!("mcp_{}{tool}", if has_ids { "_files__" } else { "files_" });
            let seen = Call {
                host_id: id.clone(),
                fingerprint: fingerprint.clone(),
                ..quoting(0, &tool, captures.then_some(&text))
            };
            let told = HostCall { name, is_mcp: true, id, fingerprint, channels: 1, ..HostCall::default() };
            let (told, seen) = (Told::Hook(HookAction::Call(told)), Told::Wire(seen));
            own.extend(if (number + turn + call).is_multiple_of(2) { [told, seen] } else { [seen, told] });
        }
        own.push(Told::Hook(HookAction::Stop((!has_ids).then(|| text.clone()))));
        events.extend(own.into_iter().map(|event| (text.clone(), event)));
    }
    events
}

/// `choices` says, for each event, whose it is, whether it is lost and whether the store then takes the files in.
async fn play(
    kind: Kind,
    host: &'static str,
    shape: &[Vec<usize>],
    captures: bool,
    choices: &[(usize, bool, bool)],
) -> Vec<(TurnRecord, CountedPair)> {
    let site = Site::new(kind);
    let names =
        (0..3).flat_map(|c| (0..3).flat_map(move |t| (0..3).map(move |call| format!("{}_{call}", words(c, t)))));
    let (mut edge, store) = (Edge::listing("files", host, names.collect()), site.open("a").await);
    let mut files = edge.files.clone();
    let queue =
        |(number, turns): (usize, &Vec<_>)| (number, conversation(host, number, turns, captures).into_iter(), false);
    let mut queues: Vec<_> = shape.iter().enumerate().map(queue).collect();
    for (at, &(whose, is_lost, takes_in)) in (1..).zip(choices.iter().cycle()) {
        queues.retain(|queue| queue.1.len() > 0);
        let count = queues.len();
        let Some((session, queue, lost_stop)) = queues.get_mut(whose % count.max(1)) else { break };
        match queue.next().unwrap() {
            (turn, Told::Hook(step)) => {
                // Without turn ids, a stop and the next prompt that are both lost leave no trace of the boundary.
                let must_stay = host != "claude-code" && *lost_stop && !matches!(step, HookAction::Call(_));
                *lost_stop = is_lost && !must_stay && matches!(step, HookAction::Stop(_));
                if !is_lost || must_stay {
                    files.push(hook(host, &session.to_string(), &turn, at, step));
                }
            }
            (_, Told::Wire(call)) => {
                edge.write(at, What::Call(Call { number: at, ..call }));
                if !is_lost {
                    files.extend(edge.files.last().cloned());
                }
            }
        }
        if takes_in {
            take(&store, 0, std::mem::take(&mut files)).await;
        }
    }
    take(&store, 0, files).await;
    listed(&store).await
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

/// Gives the hooks' files of a turn with one call, and has an edge write that call.
#[cfg(unix)]
fn one_turn(host: &str, edge: &mut Edge) -> Vec<Delivery> {
    let mut hooks = Vec::new();
    for (at, (turn, event)) in (1..).step_by(2).zip(conversation(host, 0, &[1], false)) {
        match event {
            Told::Hook(step) => hooks.push(hook(host, "0", &turn, at, step)),
            Told::Wire(call) => edge.write(at, What::Call(call)),
        }
    }
    hooks
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_hook_takes_another_homes_call_only_by_its_id() {
    for (host, turns) in [("gemini", 2), ("claude-code", 1)] {
        run(async {
            let (site, mut edge) = (Site::new(Kind::Postgres), Edge::new("files1", "own"));
            take(&site.open("mine").await, 0, one_turn(host, &mut edge)).await;
            let store = site.open("theirs").await;
            take(&store, 0, edge.files).await;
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
        let site = Site::new(Kind::Postgres);
        let [mut theirs, mut mine] = ["files1", "files"].map(|name| Edge::new(name, "own"));
        (0..6000).for_each(|number| theirs.write(2, What::Call(quoting(number, "c0t0_0", None))));
        take(&site.open("theirs").await, 0, theirs.files).await;
        let (hooks, store) = (one_turn("gemini", &mut mine), site.open("mine").await);
        take(&store, 0, [hooks, mine.files].concat()).await;
        assert_eq!(pairs(&store).await.len(), 6001);
    });
}
