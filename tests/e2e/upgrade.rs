//! A store that an earlier release wrote.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::postgres::Postgres;
use crate::harness::provider::Provider;
use crate::harness::*;

const RELEASED: [&str; 4] = ["missed", "follow_up", "disagree", "bypassed"];

fn run_sql(laptop: &Laptop, database: Option<&Postgres>, sql: &str) {
    laptop.write(
        ".routewatch/config.toml",
        "[store]\nretention = 'forever'\nagree_none_retention = 'forever'\n[monitor]\nwindow = '20000d'",
    );
    let load =
        "import sqlite3, sys; sqlite3.connect('.routewatch/store.db').executescript(sys.stdin.buffer.read().decode())";
    match database {
        Some(database) => database.sql(sql),
        None => succeed(laptop.program("python3").args(["-c", load]), sql.as_bytes()),
    };
}

fn with_store_of_format_7(laptop: Laptop) -> Laptop {
    run_sql(&laptop, None, &fs::read_to_string(project_file("tests/fixtures/store.v7.sql")).unwrap());
    laptop
}

/// A home that the last release wrote, with `wrap`, hooks, the API and a label. Its store was dumped while two turns were
/// under way, and the spool has the rest of them. Beside it is what that release went on to make of it.
struct Released {
    laptop: Laptop,
    database: Option<Postgres>,
    kind: &'static str,
}

impl Released {
    fn on(database: Option<Postgres>) -> Self {
        let laptop = database.as_ref().map_or_else(Laptop::new, crate::team::member);
        let released = Self { laptop, kind: if database.is_some() { "postgres" } else { "sqlite" }, database };
        released.sql(&released.read("store.sql"));
        let home = project_file(&format!("tests/fixtures/released/{}/home", released.kind)).join(".");
        succeed(released.laptop.program("cp").arg("-R").arg(home).arg(".routewatch"), b"");
        released
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(project_file(&format!("tests/fixtures/released/{}/{name}", self.kind))).unwrap()
    }

    fn sql(&self, sql: &str) {
        run_sql(&self.laptop, self.database.as_ref(), sql);
    }

    /// Checks the turns, verdicts, labels and counters, and returns how many more turns there are.
    fn is_whole(&self) -> usize {
        let (expected, turns) = (self.read("turns.jsonl"), self.laptop.turns());
        let (own, added): (Vec<&Value>, Vec<&Value>) = turns.iter().partition(|turn| turn["id"] != "added");
        assert_eq!(own.len(), expected.lines().count());
        for (line, turn) in expected.lines().zip(own) {
            let fields: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
            fields.iter().for_each(|(name, value)| assert_eq!(&turn[name], value, "{name} in {turn}"));
        }
        for server in self.laptop.report()["servers"].as_array().unwrap() {
            let its_turns = turns.iter().filter(|turn| turn["server"] == server["server"]);
            let calls: usize = its_turns.map(|turn| turn["calls"].as_array().unwrap().len()).sum();
            assert_eq!(server["use"]["calls"], calls);
        }
        let harvest = self.laptop.run("harvest --server files --output -");
        assert!(harvest.contains("\"rename the map\"\n    expect: move_file\n    note: \"labelled"), "{harvest}");
        added.len()
    }
}

#[test]
#[ignore = "needs Python and PostgreSQL; scripts/test runs it"]
fn a_released_store_and_its_spool_open_whole_and_their_open_turns_go_on() {
    for released in [None, Some(Postgres::start())].map(Released::on) {
        assert_eq!(released.is_whole(), 0);
        released.laptop.run("serve --once");
        let metrics = released.laptop.scrape_once();
        released
            .read("counters.txt")
            .lines()
            .for_each(|line| assert!(metrics.0.contains(&format!("{line}\n")), "{line}"));
        assert_eq!(metrics.sum("replays_total", ""), Some(9.0));
    }
}

#[test]
#[ignore = "needs Python and PostgreSQL; scripts/test runs it"]
fn a_migration_that_is_killed_half_way_loses_nothing() {
    const ADDED: usize = 6000;
    for released in [None, Some(Postgres::start())].map(Released::on) {
        released.sql(&format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ADDED})
             INSERT INTO turns (id, source, text, at, last_at) SELECT 'added', 'api', 'hello', n, n FROM numbers;
             INSERT INTO pairs (turn, server, at, route, calls, state, due_at, skipped)
             SELECT key, 'mail', at, 'none', '[]', 'done', 0, 'no_catalog' FROM turns WHERE id = 'added'"
        ));
        // Each try lives half as long again as the one before, so some are sure to end in the middle of the migration.
        let lives = (0..).map(|tries| Duration::from_millis(20).mul_f64(1.5_f64.powi(tries)));
        let is_killed = |life: &Duration| {
            let mut reader =
                Running(released.laptop.command("turns --since 1s").stderr(Stdio::null()).spawn().unwrap());
            std::thread::sleep(*life);
            reader.0.try_wait().unwrap().is_none()
        };
        assert!(lives.take_while(is_killed).count() > 0);
        assert_eq!(released.is_whole(), ADDED);
    }
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn old_turns_that_still_have_words_show_which_servers_they_named() {
    let laptop = with_store_of_format_7(Laptop::new());
    run_sql(&laptop, None, "UPDATE turns SET text = 'use the files server to list the folder' WHERE key = 4");
    assert_eq!(laptop.turn_fields(&["named"]), ["false", "false", "false", "true"]);
    assert_eq!(laptop.report()["servers"][0]["use"]["named"], 1);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn old_verdicts_stand_outside_the_rates_until_a_local_shadow_has_judged_the_turns_again() {
    let laptop = with_store_of_format_7(Laptop::new());
    assert_eq!(laptop.turn_fields(&["verdict"]), RELEASED);
    let report = laptop.report();
    let server = &report["servers"][0];
    assert_eq!(json!([server["judged"], server["skipped"]]), json!([0, {"earlier_release": 4}]));
    assert_eq!(server["series"], json!([]));

    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["waited", "unsure", "disagree", "bypassed"]);
    let metrics = laptop.scrape_once();
    assert_eq!(RELEASED.map(|verdict| metrics.sum("replays_total", &format!("verdict={verdict}"))), [Some(1.0); 4]);
    assert_eq!(
        ["replays_total", "turns_total", "disagreement_ratio"].map(|name| metrics.sum(name, "")),
        [4.0, 4.0, 1.0].map(Some)
    );
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_newly_named_model_judges_the_old_turns() {
    let provider = Provider::start();
    let laptop =
        with_store_of_format_7(provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5"));
    assert!(laptop.run("report").contains("`routewatch replay` judges again"));
    laptop.run("serve --once");
    assert_eq!(laptop.report()["servers"][0]["skipped"], json!({}));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_models_old_verdicts_are_not_bought_again_unasked_and_outlast_its_failure() {
    const MODEL: &str = "claude-haiku-4-5";
    let provider = Provider::start();
    let laptop = provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", MODEL);
    let dump = fs::read_to_string(project_file("tests/fixtures/store.v7.sql")).unwrap();
    run_sql(&laptop, None, &dump.replace("lexical", MODEL));
    let given = laptop.turn_fields(&["verdict", "shadow_pick", "skipped"]);
    laptop.run("serve --once");
    assert!(provider.take_requests().is_empty());

    for _ in 0..20 {
        provider.will_reply(200, json!({"content": [{"type": "text", "text": "?"}], "stop_reason": "end_turn"}));
    }
    laptop.run("replay");
    assert_eq!(laptop.report()["servers"][0]["skipped"], json!({"earlier_release": 4}));
    assert_eq!(laptop.turn_fields(&["verdict"]), RELEASED);
    assert_eq!(laptop.turn_fields(&["verdict", "shadow_pick", "skipped"]), given);
}

#[test]
fn what_the_released_init_did_is_undone_and_a_later_edit_stays() {
    undo_released_init(|_| {});
}

#[test]
fn a_monitor_drops_the_released_inits_copies_and_the_undo_is_the_same() {
    undo_released_init(|laptop| {
        drop(laptop.serve());
        assert_eq!(laptop.path(".routewatch/setup").read_dir().unwrap().count(), 2);
    });
}

#[test]
fn a_dry_run_leaves_the_released_inits_copies() {
    undo_released_init(|laptop| {
        for line in ["init --dry-run", "init --undo --dry-run"] {
            assert!(laptop.run(line).contains("nothing was changed"));
            assert_eq!(laptop.path(".routewatch/setup").read_dir().unwrap().count(), 6);
        }
    });
}

#[test]
fn several_programs_may_drop_the_released_inits_copies_at_once() {
    undo_released_init(|laptop| {
        laptop.run("serve --once");
        let start = || laptop.command("doctor").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        for doctor in [(); 4].map(|()| start()) {
            let output = doctor.wait_with_output().unwrap();
            assert!(text(&output.stdout).contains("Cursor\n"), "{}", text(&output.stderr));
        }
        assert_eq!(laptop.path(".routewatch/setup").read_dir().unwrap().count(), 2);
    });
}

#[test]
fn a_consent_that_the_released_init_stored_for_a_remote_server_holds() {
    let laptop = Laptop::plain();
    let url = format!("http://127.0.0.1:{}/mcp", ports::lasting_port());
    let entry = json!({"type": "http", "url": url, "headers": {"X-Team": "billing"}, "timeout": 5});
    laptop.write(".claude.json", "{}");
    laptop.write(".mcp.json", json!({"mcpServers": {"web": entry}}).to_string());
    let wrapped = json!({
        "type": "stdio", "timeout": 5, "command": "routewatch", "env": {"MCP_HEADER_1": "billing"},
        "args": ["wrap", "--name", "web", "--url", url, "--header-env", "X-Team=MCP_HEADER_1"],
    });
    let consent = json!([laptop.path(".mcp.json"), wrapped]).to_string();
    let hash = hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(consent)[..8]);
    laptop.write(&format!(".routewatch/consents/{hash}"), laptop.path("").to_str().unwrap());
    let (shown, _) = laptop.exit_with("doctor", 1);
    assert!(shown.contains("web: measured by hooks"), "{shown}");
}

fn undo_released_init(meanwhile: impl Fn(&Laptop)) {
    let laptop = Laptop::new();
    let fixture = |name: &str| fs::read_to_string(project_file("tests/fixtures/released/setup").join(name)).unwrap();
    for name in ["mcp.json", "hooks.json"] {
        let path = laptop.path(".cursor").join(name);
        let hash = hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(path.to_str().unwrap())[..4]);
        for ending in ["v1.json", "backup", "written"] {
            let content =
                fixture(&format!("{name}.{ending}")).replace("HOME/.cursor", path.parent().unwrap().to_str().unwrap());
            laptop.write(&format!(".routewatch/setup/{hash}-{name}.{ending}"), content);
        }
        laptop.write(
            &format!(".cursor/{name}"),
            fixture(&format!("{name}.written")).replacen("{\n  //", "// later\n{\n  //", 1),
        );
    }
    meanwhile(&laptop);
    laptop.run("init --undo --yes");
    assert_eq!(laptop.read(".cursor/mcp.json"), format!("// later\n{}", fixture("mcp.json.backup")));
    assert!(!laptop.path(".cursor/hooks.json").exists());
    assert_eq!(laptop.path(".routewatch/setup").read_dir().unwrap().count(), 0);
}
