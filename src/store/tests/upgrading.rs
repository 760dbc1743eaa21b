//! Stores of earlier formats.

use super::*;
use crate::store::backend::TABLES;
use crate::store::migrate::STEPS;

const FIRST_ROWS: &str = "INSERT INTO turns (id, source, text, at, last_at) VALUES ('a', 'api', 'rename it', 3600005, 5);
    INSERT INTO pairs (turn, server, at, route, calls, state, due_at) VALUES (1, 'files', 3600005, 'none', '[]', 'done', 0);
    INSERT INTO replays VALUES (1, 'files', 'lexical', 6, 1.0, 'move_file', 'missed', NULL)";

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
            expire(&store).await;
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
        // A migration that fails half way leaves the store as it was.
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
        assert_eq!(pairs(&store).await[2].labelled(), Some(Some("move_file")));
        assert_eq!([total(&store, Counter::Turns).await, total(&store, Counter::Replays).await], [4, 4]);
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
        let names = match store.is_shared() {
            true => "SELECT tablename::TEXT FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1",
            false => "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'sqlite_sequence' ORDER BY 1",
        };
        let mut tables: Vec<String> = sqlx::query_scalar(names).fetch_all(&store.pool).await.unwrap();
        tables.retain(|name| name != "format");
        assert!(tables == TABLES && store.size().await.unwrap().0 > 0, "{tables:?}");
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
        let old = Store::unmigrated(&site.home("a"), &site.settings).await.unwrap();
        old.migrate_to(&STEPS[..9]).await.unwrap();
        let insert =
            "INSERT INTO servers (name, command) VALUES ('db', 'npx -y db /srv -phush scott/hush@db:1521/orcl')";
        sqlx::query(insert).execute(&old.pool).await.unwrap();
        old.close().await;

        let servers = site.open("a").await.servers().await.unwrap();
        assert_eq!(servers[0].command.as_deref(), Some("npx -y db /srv '-p[redacted]' '[redacted]'"));
    });
}

#[test]
fn the_words_of_format_9_that_concern_no_server_go_after_a_day() {
    on_both(async |site| {
        let old = site.with_servers().await;
        let at = now() - 2 * crate::routing::DAY;
        old.add_turns(&[told("used", at, Some("files")), told("doubt?", at + 1, None)]).await.unwrap();
        judge_all(&old).await;
        let back = "DELETE FROM tags WHERE tag = 4; DROP TABLE notes; DELETE FROM format WHERE version = 10";
        sqlx::raw_sql(back).execute(&old.pool).await.unwrap();
        old.close().await;

        let store = site.open("a").await;
        expire(&store).await;
        let files: Vec<String> = shown(&store).await.into_iter().filter(|pair| pair.starts_with("files")).collect();
        assert_eq!(files, ["files used agree", "files - unsure"]);
    });
}

#[test]
fn only_the_local_verdicts_of_format_9_leave_the_rates() {
    on_both(async |site| {
        let old = Store::unmigrated(&site.home("a"), &site.settings).await.unwrap();
        old.migrate_to(&STEPS[..9]).await.unwrap();
        let rows = [
            ("lexical", "agree"),
            ("embedded", "missed"),
            ("embedded:own", "agree"),
            ("embedded", ""),
            ("command:x", "agree"),
        ];
        for (shadow, verdict) in rows {
            let insert = "INSERT INTO tallies VALUES (1, 'files', $1, 'api', $2, 1, 1, -1, 0, 1, 1.0, 0.0)";
            sqlx::query(insert).bind(shadow).bind(verdict).execute(&old.pool).await.unwrap();
        }
        old.close().await;

        let store = site.open("a").await;
        let left = sqlx::query_scalar::<_, String>("SELECT shadow || ' ' || verdict FROM tallies ORDER BY shadow");
        assert_eq!(left.fetch_all(&store.pool).await.unwrap(), ["command:x agree", "embedded "]);
    });
}
