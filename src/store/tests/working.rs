//! Migrations, leases, replicas and the readers' queries.

use futures_util::future::join_all;

use super::*;
use crate::routing::budget::Usage;
use crate::routing::event::{Call, Caller, Ending};
use crate::routing::turn::{Outcome, Words};
use crate::routing::{DAY, HOUR};
use crate::store::backend::TABLES;
use crate::store::migrate::STEPS;
use crate::store::totals::Counter;

const FIRST_ROWS: &str = "INSERT INTO turns (id, source, text, at, last_at) VALUES ('a', 'api', 'rename it', 3600005, 5);
    INSERT INTO pairs (turn, server, at, route, calls, state, due_at) VALUES (1, 'files', 3600005, 'none', '[]', 'done', 0);
    INSERT INTO replays VALUES (1, 'files', 'lexical', 6, 1.0, 'move_file', 'missed', NULL)";

async fn total(store: &Store, counter: Counter) -> i64 {
    store.totals().await.unwrap().iter().filter(|total| total.counter == counter).map(|total| total.value).sum()
}

#[test]
fn a_store_of_each_earlier_format_opens_whole() {
    for format in 1..STEPS.len() {
        on_both(async |site| {
            let old = Store::unmigrated(&site.home("a"), &site.settings).await.unwrap();
            old.migrate_to(&STEPS[..1]).await.unwrap();
            sqlx::raw_sql(FIRST_ROWS).execute(&old.pool).await.unwrap();
            old.migrate_to(&STEPS[..format]).await.unwrap();
            old.close().await;

            let store = site.open("a").await;
            store.expire().await.unwrap();
            assert_eq!(shown(&store).await, ["files rename it missed"]);
            assert!(pairs(&store).await[0].is_legacy && store.tallies(0).await.unwrap().is_empty());
        });
    }
}

#[test]
fn the_dump_of_a_released_store_opens_with_its_turns_verdicts_labels_and_counters() {
    on_both(async |site| {
        let old = Store::unmigrated(&site.home("a"), &site.settings).await.unwrap();
        old.migrate_to(&STEPS[..7]).await.unwrap();
        let is_own = |line: &&str| {
            ["format", "origin", "sqlite_sequence"].iter().all(|table| !line.contains(&format!("\"{table}\"")))
        };
        let rows = include_str!("../../../tests/fixtures/store.v7.sql")
            .lines()
            .filter(|line| line.starts_with("INSERT"))
            .filter(is_own);
        sqlx::raw_sql(sqlx::AssertSqlSafe(rows.collect::<String>())).execute(&old.pool).await.unwrap();
        // A migration that ends half way, as a killed one does, leaves the store as it was.
        let broken =
            [&STEPS[..7], &[&*format!("{}; SELECT * FROM nowhere;", STEPS[7].trim().trim_end_matches(';')).leak()]]
                .concat();
        assert!(old.migrate_to(&broken).await.unwrap_err().to_string().contains("nowhere"));
        old.close().await;

        let store = site.open("a").await;
        let verdicts = [
            "rename the lease missed",
            "the signed one follow_up",
            "rename the budget disagree",
            "list the folder bypassed",
        ];
        assert_eq!(shown(&store).await, verdicts.map(|turn| format!("files {turn}")));
        assert_eq!(pairs(&store).await[2].label, Some(Some("move_file".into())));
        assert_eq!([total(&store, Counter::Turns).await, total(&store, Counter::Replays).await], [4, 4]);
    });
}

#[test]
fn a_long_conversation_gives_each_turn_its_own_neighbours_in_batches_of_any_size() {
    on_both(async |site| {
        let (store, start) = (site.with_servers().await, now());
        let turns: Vec<_> = (0..60).map(|n| told(&format!("t{n}"), start + n / 7, Some("files"))).collect();
        store.add_turns(&turns).await.unwrap();
        let (work, _alive) = worker(&store);
        for (after, most) in [(0, 60), (0, 1), (19, 1), (23, 14), (57, 9)] {
            for job in store.claim(&work, after, most).await.unwrap() {
                let keys = |turns: &[crate::routing::conversation::Turn]| {
                    turns.iter().map(|turn| turn.key).collect::<Vec<_>>()
                };
                assert_eq!(keys(&job.thread.earlier), ((job.key() - 3).max(1)..job.key()).collect::<Vec<_>>());
                assert_eq!(keys(&job.thread.later), (job.key() + 1..=(job.key() + 3).min(60)).collect::<Vec<_>>());
            }
        }
    });
}

#[test]
fn several_may_migrate_together_and_a_newer_format_is_left_alone() {
    on_both(async |site| {
        let open = |home| run(async { site.open(home).await.origin().await.unwrap() });
        let origins = std::thread::scope(|scope| {
            ["a", "b", "c", "d"].map(|home| scope.spawn(move || open(home))).map(|one| one.join().unwrap())
        });
        assert!(origins.iter().all(|origin| *origin == origins[0]));

        let store = site.open("a").await;
        let created = STEPS.concat().matches("CREATE TABLE").count() - STEPS.concat().matches("DROP TABLE").count();
        assert!(created == TABLES.len() && store.size().await.unwrap().0 > 0);
        sqlx::raw_sql("INSERT INTO format VALUES (99)").execute(&store.pool).await.unwrap();
        let refusals = [
            Store::open(&site.home("b"), &site.settings).await.map(drop),
            store.add_turns(&[told("x", now(), None)]).await.map(drop),
        ];
        assert!(
            refusals.iter().all(|refused| format!("{:#}", refused.as_ref().unwrap_err()).contains("has format 99"))
        );
    });
}

#[test]
fn each_verdict_is_stored_once_whoever_works_on_it() {
    on_both(async |site| {
        let (one, other) = (site.with_servers().await, site.open("b").await);
        let turns: Vec<_> = (0..20).map(|n| told(&format!("turn {n}"), now() - n * HOUR, Some("files"))).collect();
        assert_eq!(
            join_all([one.add_turns(&turns), other.add_turns(&turns)]).await.into_iter().flatten().sum::<usize>(),
            20
        );

        let ((slow, _slow), (fast, _fast)) = (worker(&one), worker(&other));
        let (held, rest) = tokio::join!(one.claim(&slow, 0, 8), other.claim(&fast, 0, 8));
        let (held, mut rest) = (held.unwrap(), rest.unwrap());
        assert_eq!(other.claim(&fast, 0, 99).await.unwrap().len(), 12, "all but the other's");
        for until in [now() - 1, now() + DAY] {
            sqlx::query("UPDATE leases SET until = $1, owner = $2")
                .bind(until)
                .bind(&slow.owner)
                .execute(&one.pool)
                .await
                .unwrap();
            rest = other.claim(&fast, 0, 99).await.unwrap();
            assert_eq!(rest.len(), 20, "a lease has run out, or is from before the clock stepped back");
        }
        for (store, work, jobs) in [(&one, &slow, held), (&other, &fast, rest)] {
            store
                .finish(
                    work,
                    &jobs
                        .into_iter()
                        .map(|job| (job.key(), Reading::new(0.5, Ok(Answer::example("files.a")))))
                        .collect::<Vec<_>>(),
                )
                .await
                .unwrap();
        }
        assert_eq!(
            (pairs(&one).await.len(), total(&one, Counter::Replays).await, total(&one, Counter::Turns).await),
            (40, 40, 40)
        );
    });
}

#[test]
fn one_callers_calls_make_one_turn_across_replicas_in_either_order() {
    for (order, is_anonymous) in [(["a", "b"], false), (["b", "a"], false), (["b", "a"], true)] {
        on_both(async |site| {
            let (mut edges, start) = ([site.edge("a", "files"), site.edge("b", "files")], now());
            let calls = [
                (0, 7, "move it", "a"),
                (1, 7, "move it", "b"),
                (1, 8, "move it", "b"),
                (0, 7, "move it", "a"),
                (1, 7, "read it", "b"),
                (0, 7, "read it", "a"),
            ];
            for (number, (replica, tag, text, tool)) in (1..).zip(calls) {
                let caller =
                    Caller { number: u64::from(tag) + replica as u64, host: None, is_anonymous, tag: Some(tag) };
                let words = Some(Words { source: Source::Argument, text: Some(text.into()), id: None, session: None });
                let call = Call { number, tool: tool.into(), catalog: None, words, host_id: None, fingerprint: None };
                edges[replica].append_for(Some(&caller), start + number, What::Call(call));
                edges[replica].flush(None).unwrap();
            }
            for home in order {
                site.open(home).await.take_in().await.unwrap();
            }
            let store = site.open("c").await;
            judge_all(&store).await;
            let mut turns: Vec<String> = pairs(&store)
                .await
                .into_iter()
                .map(|pair| format!("{} {}", pair.text.unwrap(), pair.calls.concat()))
                .collect();
            turns.sort();
            assert_eq!(turns, ["move it aba", "move it b", "read it ba"]);
        });
    }
}

#[test]
fn another_homes_call_is_never_taken_for_lost() {
    on_both(async |site| {
        let (mut edge, own, other) = (site.edge("a", "files"), site.open("a").await, site.open("b").await);
        let call = Call { number: 1, tool: "a".into(), catalog: None, words: None, host_id: None, fingerprint: None };
        for what in [
            What::Call(call),
            What::Ended(Ending { number: 1, outcome: Outcome::ToolError, micros: Some(5), is_refused: false }),
        ] {
            edge.append(now(), what);
            edge.flush(None).unwrap();
            own.take_in().await.unwrap();
            own.show_presence().await.unwrap();
            other.take_in().await.unwrap();
        }
        assert_eq!(other.call_counts(&Filter::default()).await.unwrap()[0].outcome, Outcome::ToolError);
        assert_eq!(other.failed_calls("files", 0).await.unwrap()[0].failed, 1);
        assert_eq!(other.servers().await.unwrap()[0].connections, 1);
    });
}

#[test]
fn the_readers_queries_and_the_sums_hold_through_every_change() {
    on_both(async |site| {
        let store = site.with_servers().await;
        store.add_turns(&[told("one", now() - DAY, Some("files")), told("other", now(), None)]).await.unwrap();
        judge_all(&store).await;
        assert!(store.label(1, "files", Some(Some("b"))).await.unwrap());
        assert_eq!(pairs(&store).await[0].label, Some(Some("b".into())));
        store.end_sampling(&worker(&store).0, 0..2).await.unwrap();
        assert_eq!(pairs(&store).await.iter().filter_map(|pair| pair.chance).collect::<Vec<_>>(), [1.0, 1.0, 0.5, 0.5]);
        let stored = Assignment { shadow: "t".into(), scope: Scope::Stored(Filter::default()), ..worker(&store).0 };
        assert_eq!(store.backlog_of(&stored).await.unwrap(), 2);

        store
            .note_spending("s", Usage { requests: 2, tokens_in: 3, tokens_out: 4 }, &Default::default())
            .await
            .unwrap();
        store.hold_requests("s", now(), 5).await.unwrap();
        assert_eq!(
            (store.spent("s", now()).await.unwrap().requests, store.demand(&[], now()).await.unwrap()[1].last_day),
            (7, 1)
        );
        for problem in [Some("down"), None] {
            store.note_shadow("s", problem).await.unwrap();
            assert_eq!(store.shadow_problem("s").await.unwrap(), Some(problem.map(Into::into)));
        }
        assert_eq!(store.activity().await.unwrap().traffic[&(None, "files".into())].with_text, 2);
        assert_eq!(store.catalogs_in_use(&Filter::default()).await.unwrap().len(), 2);
        assert!(store.hiding_rules(0).await.unwrap().is_empty() && store.next_due().await.unwrap() == Millis::MAX);
    });
}

#[test]
fn an_import_is_kept_from_its_day_and_is_not_added_twice() {
    use crate::routing::hook::{HostCall, PastTurn};
    on_both(async |site| {
        let (store, mut tally) = (site.with_servers().await, crate::store::Imported::default());
        let call = HostCall {
            name: "mcp__files__a".into(),
            is_mcp: true,
            server: Some("files".into()),
            ..HostCall::default()
        };
        let turn = PastTurn {
            id: "1".into(),
            at: 5,
            text: Some("long ago".into()),
            calls: vec![(6, call)],
            ..PastTurn::default()
        };
        for _ in 0..2 {
            store.import(vec![(crate::hosts::find("claude-code").unwrap(), turn.clone())], &mut tally).await.unwrap();
            store.expire().await.unwrap();
        }
        assert_eq!((shown(&store).await, tally.added, tally.known), (vec!["files long ago waiting".to_owned()], 1, 1));
    });
}

#[test]
fn a_damaged_store_is_saved_if_it_is_older_and_left_alone_if_it_is_newer() {
    for is_newer in [false, true] {
        run(async {
            let site = Site::new(Kind::Sqlite);
            let home = site.home("a");
            let old = Store::unmigrated(&home, &site.settings).await.unwrap();
            old.migrate_to(&STEPS[..1]).await.unwrap();
            sqlx::raw_sql(FIRST_ROWS).execute(&old.pool).await.unwrap();
            if is_newer {
                sqlx::raw_sql("INSERT INTO format VALUES (99)").execute(&old.pool).await.unwrap();
            }
            let page = sqlx::query_scalar::<_, i64>("SELECT rootpage FROM sqlite_master WHERE name = 'shadows'");
            let page = usize::try_from(page.fetch_one(&old.pool).await.unwrap()).unwrap();
            assert!(old.empty_log(10_000).await.unwrap());
            old.close().await;
            let mut bytes = std::fs::read(home.store()).unwrap();
            bytes[(page - 1) * 4096..page * 4096].fill(0xff);
            std::fs::write(home.store(), &bytes).unwrap();
            std::fs::write(home.run(crate::store::fault::SUSPECT), "").unwrap();

            let opened = Store::open(&home, &site.settings).await;
            assert_eq!(crate::store::purge::kept_aside(&home).len(), usize::from(!is_newer));
            if is_newer {
                assert!(format!("{:#}", opened.unwrap_err()).contains("has format 99"));
                assert_eq!(std::fs::read(home.store()).unwrap(), bytes);
            } else {
                assert_eq!(shown(&opened.unwrap()).await, ["files rename it missed"]);
            }
        });
    }
}
