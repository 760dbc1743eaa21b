//! A store that an earlier release wrote.

use serde_json::json;

use crate::harness::provider::Provider;
use crate::harness::*;

const RELEASED: [&str; 4] = ["missed", "follow_up", "disagree", "bypassed"];

fn with_store_of_format_7(laptop: Laptop) -> Laptop {
    laptop.write(".routewatch/config.toml", "[store]\nretention = 'forever'\n[monitor]\nwindow = '20000d'");
    let load = "import sqlite3, sys; sqlite3.connect('.routewatch/store.db').executescript(sys.stdin.read())";
    let dump = std::fs::read(project_file("tests/fixtures/store.v7.sql")).unwrap();
    succeed(laptop.program("python3").args(["-c", load]), &dump);
    laptop
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn old_verdicts_stand_outside_the_rates_until_a_local_shadow_has_judged_the_turns_again() {
    let laptop = with_store_of_format_7(Laptop::new());
    assert_eq!(laptop.turn_fields(&["verdict"]), RELEASED);
    let report = laptop.report();
    assert_eq!(json!([report["servers"][0]["series"], report["servers"][0]["legacy_turns"]]), json!([[], 4]));

    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["waited", "agree", "disagree", "bypassed"]);
    let metrics = laptop.scrape_once();
    assert_eq!(RELEASED.map(|verdict| metrics.sum("replays_total", &format!("verdict={verdict}"))), [Some(1.0); 4]);
    assert_eq!(
        ["replays_total", "turns_total", "disagreement_ratio"].map(|name| metrics.sum(name, "")),
        [4.0, 4.0, 0.5].map(Some)
    );
    assert!(laptop.run("harvest --output -").contains("\"rename the budget\"\n    expect: move_file"));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_paid_shadow_is_not_asked_about_old_turns_until_replay() {
    let provider = Provider::start();
    let laptop =
        with_store_of_format_7(provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5"));
    laptop.run("serve --once");
    assert!(
        provider.take_requests().is_empty() && laptop.run("report").contains("`routewatch replay` judges them again")
    );
    assert!(laptop.run("replay --model claude-haiku-4-5").starts_with("Replayed 4 turns"));
    assert_eq!(laptop.report()["servers"][0]["legacy_turns"], 0);
}
