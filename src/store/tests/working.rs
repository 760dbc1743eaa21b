//! Leases and the readers' queries.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::routing::judge::budget::Usage;
use crate::routing::judge::conversation::JudgedTurn;
use crate::routing::model::event::Ending;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Scan};
use crate::routing::model::turn::Outcome;
use crate::routing::{DAY, HOUR};

#[test]
fn a_long_conversation_gives_each_turn_its_own_neighbours_in_batches_of_any_size() {
    on_both(async |site| {
        let (store, start) = (site.with_servers().await, now());
        let turns: Vec<_> = (0..60).map(|n| told(&format!("t{n}"), start + n / 7, Some("files"))).collect();
        store.add_turns(&turns).await.unwrap();
        let (work, _alive) = worker(&store);
        for (after, most) in [(0, 60), (0, 1), (19, 1), (23, 14), (57, 9)] {
            for job in store.lease_next(&work, after, most).await.unwrap() {
                let (own, keys) =
                    (job.ticket.key, |turns: &[JudgedTurn]| Vec::from_iter(turns.iter().map(|turn| turn.key)));
                assert_eq!(keys(&job.thread.earlier), Vec::from_iter((own - 3).max(1)..own));
                assert_eq!(keys(&job.thread.later), Vec::from_iter(own + 1..=(own + 3).min(60)));
            }
        }
    });
}

#[test]
fn each_verdict_is_stored_once_whoever_works_on_it() {
    on_both(async |site| {
        let (one, other) = (site.with_servers().await, site.open("b").await);
        let turns: Vec<_> = (0..20).map(|n| told(&format!("turn {n}"), now() - n * HOUR, Some("files"))).collect();
        let (first, second) = tokio::join!(one.add_turns(&turns), other.add_turns(&turns));
        assert_eq!(first.unwrap().added + second.unwrap().added, 20);

        let ((slow, _slow), (fast, _fast)) = (worker(&one), worker(&other));
        let (held, rest) = tokio::join!(one.lease_next(&slow, 0, 8), other.lease_next(&fast, 0, 8));
        let (held, mut rest) = (held.unwrap(), rest.unwrap());
        assert_eq!(other.lease_next(&fast, 0, 99).await.unwrap().len(), 12, "all but the other's");
        for until in [now() - 1, now() + DAY] {
            sql(&one, &format!("UPDATE leases SET until = {until}, owner = '{}'", slow.owner)).await;
            rest = other.lease_next(&fast, 0, 99).await.unwrap();
            assert_eq!(rest.len(), 20, "a lease has run out, or is from before the clock stepped back");
        }
        for (store, work, jobs) in [(&one, &slow, held), (&other, &fast, rest)] {
            let done = jobs.into_iter().map(|job| (job.ticket, Reading::new(0.5, Ok(Answer::example("files.a")))));
            store.finish(work, &Vec::from_iter(done)).await.unwrap();
        }
        assert_eq!(
            (pairs(&one).await.len(), total(&one, Counter::Replays).await, total(&one, Counter::Turns).await),
            (40, 40, 40)
        );
    });
}

#[test]
fn another_homes_call_is_never_taken_for_lost() {
    on_both(async |site| {
        let (mut edge, own, other) = (site.edge("a", "files"), site.open("a").await, site.open("b").await);
        for what in [
            What::Call(quoting(1, "a", None)),
            What::Ended(Ending { number: 1, outcome: Outcome::ToolError, micros: Some(5), is_refused: false }),
        ] {
            edge.append(now(), what);
            edge.flush().unwrap();
            own.take_in().await.unwrap();
            own.show_presence().await.unwrap();
            other.take_in().await.unwrap();
        }
        assert_eq!(other.turns_in(0).await.unwrap()[0].calls[0].outcome, Some(Outcome::ToolError));
        assert_eq!(other.servers().await.unwrap()[0].connections, 1);
    });
}

#[test]
fn the_readers_queries_and_the_sums_hold_through_every_change() {
    on_both(async |site| {
        let store = site.with_servers().await;
        store.add_turns(&[told("one", now() - DAY, Some("files")), told("other", now(), None)]).await.unwrap();
        judge_all(&store).await;
        assert_eq!(store.label(&[1], "files", Some(Some("b"))).await.unwrap(), 1);
        assert_eq!(pairs(&store).await[0].labelled(), Some(Some("b")));
        store.end_sampling(&worker(&store).0, 0..2, 0).await.unwrap();
        assert_eq!(pairs(&store).await.iter().filter_map(|pair| pair.chance).collect::<Vec<_>>(), [1.0, 1.0, 0.5, 0.5]);
        let stored = Assignment { shadow: "t".into(), scope: Scope::Stored(Filter::default()), ..worker(&store).0 };
        assert_eq!(store.wanted(&stored, 0, 9).await.unwrap().len(), 2);

        store
            .note_spending("s", Usage { requests: 2, tokens_in: 3, tokens_out: 4 }, &Default::default())
            .await
            .unwrap();
        store.hold_requests("s", now(), 5).await.unwrap();
        assert_eq!(
            (store.spent("s", now()).await.unwrap().requests, store.demand(&[], now()).await.unwrap().silent),
            (7, 1)
        );
        for problem in [Some("down"), None] {
            store.note_shadow("s", problem).await.unwrap();
            assert_eq!(store.shadow_problem("s").await.unwrap(), Some(problem.map(Into::into)));
        }
        assert_eq!(store.activity().await.unwrap().traffic[&(None, "files".into())].with_text, 2);
        assert!(
            store.hidden_on_connections(0).await.unwrap().is_empty() && store.next_due().await.unwrap() == Millis::MAX
        );
    });
}

#[test]
fn an_import_is_kept_from_its_day_and_is_not_added_twice() {
    on_both(async |site| {
        let store = site.with_servers().await;
        let turn = WholeTurn { source: Source::Import, offered: Vec::new(), ..told("long ago", 5, Some("files")) };
        // Released versions stored Copilot CLI's turns as VS Code's.
        for (host, counts) in [("vscode", (1, 0)), ("copilot", (0, 1))] {
            let receipt = store.add_turns(&[WholeTurn { host: Some(host.into()), ..turn.clone() }]).await.unwrap();
            expire(&store).await;
            assert_eq!((receipt.added, receipt.repeated), counts);
        }
        assert_eq!(shown(&store).await, ["files long ago waiting"]);
    });
}

#[test]
fn a_rule_that_declares_nothing_runs_once_on_whole_data_and_a_failed_read_undoes_it() {
    on_both(async |site| {
        let store = site.with_servers().await;
        store.add_turns(&Vec::from_iter((0..300).map(|n| told(&format!("a {n}"), n + 1, None)))).await.unwrap();
        static RUNS: AtomicU32 = AtomicU32::new(0);
        RUNS.store(0, Relaxed);
        let rule = |draft: &mut Draft| {
            let last = draft.turn_mut(300).unwrap();
            last.revision = 7 + RUNS.fetch_add(1, Relaxed);
            let name = last.conversation.clone().unwrap();
            draft.find(Scan::all(Tag::Conversation(&name)).backwards(), |turn| turn.at == 1).unwrap().key
        };
        assert_eq!(store.amend(Role::Upkeep, rule).await.unwrap(), 1);
        sqlx::query("UPDATE turns SET body = $1 WHERE key = 9").bind(vec![0u8]).execute(&store.pool).await.unwrap();
        assert_eq!(store.amend(Role::Upkeep, rule).await.unwrap_err().to_string(), "turn 9 cannot be read");
        assert_eq!(store.turns(&[300]).await.unwrap()[&300].revision, 7);
    });
}
