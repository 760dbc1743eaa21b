//! Stores of earlier formats.

use super::*;
use crate::store::migrate::STEPS;
use crate::store::rows::row;

const FIRST_ROWS: &str = "INSERT INTO turns (id, source, text, at, last_at, kept_from) VALUES ('a', 'api', 'rename it', 3600005, 5, 3600005);
    INSERT INTO pairs (turn, server, at, route, calls, state, due_at) VALUES (1, 'files', 3600005, 'none', '[]', 'done', 0);
    INSERT INTO replays VALUES (1, 'files', 'lexical', 6, 1.0, 'move_file', 'missed', NULL, 0, NULL)";

#[test]
fn a_store_of_each_released_format_opens_whole() {
    for steps in 1..STEPS.len() {
        on_both(async |site| {
            let old = site.of_old(1).await;
            sql(&old, FIRST_ROWS).await;
            old.migrate_to(&STEPS[..steps]).await.unwrap();
            // A migration that fails half way leaves the store as it was.
            let broken = [STEPS[0], STEPS[1], (10, "SELECT * FROM nowhere;")];
            assert!(old.migrate_to(&broken).await.unwrap_err().to_string().contains("nowhere"));
            old.close().await;

            let store = site.open("a").await;
            assert_eq!(shown(&store).await, ["files rename it missed"]);
            assert!(store.tallies(0).await.unwrap().values().all(|tally| tally.counts().is_empty()));
        });
    }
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
        let names = match store.is_shared() {
            true => "SELECT tablename::TEXT FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1",
            false => "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'sqlite_sequence' ORDER BY 1",
        };
        let mut tables: Vec<String> = sqlx::query_scalar(names).fetch_all(&store.pool).await.unwrap();
        tables.retain(|name| name != "format");
        assert!(tables.join(",") == migrate::tables() && store.size().await.unwrap().0 > 0, "{tables:?}");
        sql(&store, "INSERT INTO format VALUES (99)").await;
        let refusals = [
            Store::open(&site.home("b"), &site.settings).await.map(drop),
            store.add_turns(&[told("x", now(), None)]).await.map(drop),
        ];
        assert!(
            refusals.iter().all(|refused| format!("{:#}", refused.as_ref().unwrap_err()).contains("has format 99"))
        );
        sql(&store, "DELETE FROM format; INSERT INTO format VALUES (8)").await;
        let refused = Store::open(&site.home("b"), &site.settings).await.unwrap_err();
        assert!(format!("{refused:#}").contains("format 8, which no release has had"));
    });
}

#[test]
fn a_damaged_store_is_saved_if_it_is_older_and_left_alone_if_it_is_newer() {
    for is_newer in [false, true] {
        run(async {
            let site = Site::new(Kind::Sqlite);
            let home = site.home("a");
            let old = site.of_old(1).await;
            sql(&old, FIRST_ROWS).await;
            if is_newer {
                sql(&old, "INSERT INTO format VALUES (99)").await;
            }
            let page = number(&old, "SELECT rootpage FROM sqlite_master WHERE name = 'shadows'").await as usize;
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

#[test]
fn a_turn_of_a_newer_shape_is_refused_and_not_taken_for_damage() {
    on_both(async |site| {
        let store = site.with_servers().await;
        store.add_turns(&[told("a", now(), Some("files"))]).await.unwrap();
        let newer = zstd::bulk::compress(br#"{"known":{"source":"telepathy"}}"#, 3).unwrap();
        sqlx::query("UPDATE turns SET body = $1").bind(newer).execute(&store.pool).await.unwrap();
        let refused = store.turns_in(0).await.unwrap_err();
        assert!(
            refused.to_string().contains("upgrade routewatch") && !crate::store::fault::note(&store.home, &refused)
        );
    });
}

#[test]
fn the_commands_of_format_9_lose_what_is_not_known_to_be_harmless() {
    on_both(async |site| {
        let old = site.of_old(2).await;
        let insert =
            "INSERT INTO servers (name, command) VALUES ('db', 'npx -y db /srv -phush scott/hush@db:1521/orcl')";
        sql(&old, insert).await;
        old.close().await;

        let servers = site.open("a").await.servers().await.unwrap();
        assert_eq!(servers[0].command.as_deref(), Some("npx -y db /srv '-p[redacted]' '[redacted]'"));
    });
}

/// Every row of the derived tables, and every counter.
async fn derived_rows(store: &Store) -> Vec<String> {
    let rows = "SELECT tag || ' ' || at || ' ' || turn FROM tags
        UNION ALL SELECT hour || kind || turns || ' ' || weight || ' ' || correction_weight FROM tallies
        UNION ALL SELECT number || ' ' || first_at || ' ' || last_at || ' ' || kept_from FROM blocks
        UNION ALL SELECT id || open_until || lister_of || traffic_at FROM writers
        UNION ALL SELECT counter || labels || value FROM totals ORDER BY 1";
    sqlx::query_scalar(rows).fetch_all(&store.pool).await.unwrap()
}

#[test]
fn what_another_format_derived_is_made_afresh_and_the_counters_stay() {
    on_both(async |site| {
        let old = site.with_servers().await;
        let turn = |n: i64| told(&format!("{} turn {n}", n % 7), now() - n * 9000, (n % 3 > 0).then_some("files"));
        old.add_turns(&Vec::from_iter((0..1100).map(turn))).await.unwrap();
        judge_all(&old).await;
        old.add_turns(&[told("waits", now(), Some("mail"))]).await.unwrap();
        // The counters go on holding these turns.
        old.purge(&with_text("turn 77")).await.unwrap();
        let before = (derived_rows(&old).await, pairs(&old).await, old.backlog().await.unwrap());
        let back = "UPDATE tags SET tag = -tag; UPDATE tallies SET turns = 7; UPDATE blocks SET last_at = -1;
            ALTER TABLE turns ADD COLUMN waiting TEXT; CREATE INDEX turns_waiting ON turns (waiting);
            DROP INDEX writers_by_end; DROP INDEX writers_showing; DROP INDEX writers_listing;
            ALTER TABLE writers DROP open_until; ALTER TABLE writers DROP showing;
            ALTER TABLE writers DROP lister_of; ALTER TABLE writers DROP traffic_at;
            DROP TABLE notes; DROP TABLE examples; DROP TABLE spans; DROP TABLE tool_lists;
            DELETE FROM format WHERE version = 10";
        sql(&old, back).await;
        let empty = crate::store::codec::pack(&Default::default()).unwrap();
        sqlx::query("UPDATE rollups SET body = $1").bind(empty).execute(&old.pool).await.unwrap();
        old.close().await;

        let store = Store::current(&site.home("a"), &site.settings).await.unwrap();
        assert!((derived_rows(&store).await, pairs(&store).await, store.backlog().await.unwrap()) == before);
        assert_eq!((before.2, total(&store, Counter::Turns).await), (1, 2202));
    });
}

#[test]
fn only_the_old_verdicts_of_format_9_leave_the_rates_and_they_keep_their_words() {
    on_both(async |site| {
        let old = site.of_old(2).await;
        let mut turns = Vec::new();
        let shadows = [("lexical", false), ("embedded:own", false), ("command:x", true), ("command:x", false)];
        for (key, (shadow, is_legacy)) in (1_i64..).zip(shadows) {
            let assessment = serde_json::json!({"result": {"Ok": "missed"}, "pick": "a", "correction_weight": 1.0});
            let turn = serde_json::json!({
                "at": now() - 2 * crate::routing::DAY + key,
                "pairs": [{"server": "files", "replays": [{"shadow": shadow, "assessment": assessment, "is_legacy": is_legacy}]}],
                "readings": [{"shadow": shadow, "at": 1, "reading": Reading::new(1.0, Ok(Answer::example("files.a")))}],
            });
            turns.push(row![key, 1_i64, "words", zstd::bulk::compress(turn.to_string().as_bytes(), 3).unwrap()]);
        }
        let insert = "INSERT INTO turns (key, version, text, body) VALUES {rows}";
        let mut change = old.change(Role::Alone).await.unwrap();
        change.write(insert, turns).await.unwrap();
        change.commit().await.unwrap();
        old.close().await;

        let store = site.open("a").await;
        expire(&store).await;
        assert_eq!(shown(&store).await, ["files words missed"; 4]);
        let counted = pairs(&store).await.into_iter().map(|pair| (pair.verdict.is_some(), pair.correction_weight));
        assert_eq!(Vec::from_iter(counted), [(false, 0.0), (false, 0.0), (false, 0.0), (true, 1.0)]);
        assert!(store.turns_in(0).await.unwrap()[0].readings.is_empty());
    });
}
