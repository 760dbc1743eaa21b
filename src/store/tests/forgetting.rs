//! Retention, dropped texts and purges.

use super::*;
use crate::routing::judge;
use crate::routing::model::records::Draft;
use crate::routing::{DAY, HOUR};

#[test]
fn turns_last_thirty_days_and_unrelated_words_one() {
    on_both(async |site| {
        let store = site.with_servers().await;
        let turns = [
            ("old", 31 * DAY, Some("files")),
            ("used", 29 * DAY, Some("files")),
            ("chat", 25 * HOUR, None),
            ("doubt?", 24 * HOUR + 1, None),
            ("fresh", 23 * HOUR, None),
        ];
        store.add_turns(&turns.map(|(text, age, called)| told(text, now() - age, called))).await.unwrap();
        judge_all(&store).await;
        let counters = store.totals().await.unwrap();
        expire(&store).await;
        let files: Vec<String> = shown(&store).await.into_iter().filter(|pair| pair.starts_with("files")).collect();
        assert_eq!(files, ["files used agree", "files - agree_none", "files - unsure", "files fresh agree_none"]);
        assert_eq!(store.totals().await.unwrap(), counters);
    });
}

#[test]
fn a_text_can_go_with_its_verdict_but_not_before_the_next_turn_has_used_it() {
    on_both(async |mut site| {
        site.settings.keep_text = false;
        let store = site.with_servers().await;
        store.add_turns(&[told("first", now() - 1, Some("files"))]).await.unwrap();
        expire(&store).await;
        judge_all(&store).await;
        store.add_turns(&[told("follows", now(), Some("files"))]).await.unwrap();
        expire(&store).await;
        assert_eq!(shown(&store).await[0], "files first agree");
        judge_all(&store).await;
        expire(&store).await;
        assert_eq!(shown(&store).await, ["files - agree", "mail - agree_none"].repeat(2));
        assert_eq!(store.add_turns(&[told("first", now(), Some("files"))]).await.unwrap().added, 0);
        let stored =
            Assignment { shadow: "t".into(), scope: judge::Scope::Stored(Filter::default()), ..worker(&store).0 };
        assert!(store.lease_next(&stored, 0, 9).await.unwrap().is_empty());
    });
}

#[test]
fn a_purge_takes_what_meets_its_scope_and_nothing_else() {
    let text = |text: &str| Some(text.to_owned());
    for (scope, left) in [
        (
            PurgeScope { before: Some(now() - DAY), ..PurgeScope::default() },
            "files b Zoë  agree_none, mail b Zoë  agree",
        ),
        (PurgeScope { session: text("b"), ..PurgeScope::default() }, "files a agree, mail a agree_none"),
        (with_text("ZOË"), "files a agree, mail a agree_none"),
        (PurgeScope { server: text("mail"), ..PurgeScope::default() }, "files a agree, files - agree_none"),
        (
            PurgeScope { session: text("a"), text: text("zoë"), ..PurgeScope::default() },
            "files a agree, mail a agree_none, files b Zoë  agree_none, mail b Zoë  agree",
        ),
        (PurgeScope::default(), ""),
    ] {
        on_both(async |site| {
            let store = site.with_servers().await;
            store
                .add_turns(&[told("a", now() - 2 * DAY, Some("files")), told("b Zoë ", now(), Some("mail"))])
                .await
                .unwrap();
            judge_all(&store).await;
            store.purge(&scope).await.unwrap();
            assert_eq!(shown(&store).await.join(", "), left);
            let catalogs = number(&store, "SELECT COUNT(*) FROM catalogs").await;
            let servers = ["files", "mail"].iter().filter(|server| left.contains(*server)).count();
            assert_eq!((store.servers().await.unwrap().len(), catalogs as usize), (servers, servers));
        });
    }
}

#[test]
fn a_purge_does_not_reach_what_is_posted_after_it() {
    on_both(async |site| {
        let store = site.open("a").await;
        store.purge(&PurgeScope::default()).await.unwrap();
        store.add_turns(&[told("a", now() - DAY, Some("files"))]).await.unwrap();
        // The first catalogue opens the turn again.
        let store = site.with_servers().await;
        judge_all(&store).await;
        assert_eq!(shown(&store).await.join(", "), "files a agree, mail a agree_none");
    });
}

#[test]
fn a_purge_takes_a_turn_that_was_merged_into_one_that_is_lost() {
    on_both(async |site| {
        let store = site.with_servers().await;
        store.add_turns(&[told("a", now(), Some("files"))]).await.unwrap();
        let orphan = |draft: &mut Draft| draft.turn_mut(1).into_iter().for_each(|turn| turn.merged_into = Some(77));
        store.amend(Role::Alone, orphan).await.unwrap();
        assert_eq!(store.purge(&PurgeScope::default()).await.unwrap(), 1);
        assert_eq!(store.to_purge(&PurgeScope::default()).await.unwrap().len(), 0);
    });
}

#[test]
fn wiping_takes_the_copies_that_sqlite_leaves_of_rows_that_have_moved() {
    run(async {
        let site = Site::new(Kind::Sqlite);
        let store = site.with_servers().await;
        let text = |n: usize| format!("{} {n} {}", ["harp", "oboe", "tuba"][n % 3], "la".repeat(n * 37 % 100));
        store.add_turns(&Vec::from_iter((0..1500).map(|n| told(&text(n), now(), Some("files"))))).await.unwrap();
        sql(&store, "UPDATE turns SET reply = hex(zeroblob(key * 53 % 150))").await;
        sql(&store, "DELETE FROM turns WHERE text LIKE 'oboe%'").await;
        store.empty_log(1000).await.unwrap();
        let traces = || memchr::memmem::find_iter(&std::fs::read(site.home("a").store()).unwrap(), "oboe ").count();
        assert!(traces() > 0);
        assert!(store.wipe().await.unwrap());
        assert_eq!(traces(), 0);
        let check = "SELECT integrity_check || (SELECT COUNT(*) FROM turns) FROM pragma_integrity_check";
        assert_eq!(sqlx::query_scalar::<_, String>(check).fetch_one(&store.pool).await.unwrap(), "ok1000");
    });
}
