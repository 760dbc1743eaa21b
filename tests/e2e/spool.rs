//! What is written, and what happens when it cannot be.

use std::fs;

use serde_json::json;

use crate::harness::*;

fn spool_files(laptop: &Laptop) -> Vec<std::path::PathBuf> {
    laptop.stored().into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).collect()
}

#[test]
fn no_secret_argument_or_result_is_ever_written_and_every_file_is_private() {
    let laptop = Laptop::new().with("SERVER_SETTING", "hush-environment");
    let key = format!("sk-ant-api03-hush{}", "x".repeat(30));
    let launcher = if cfg!(windows) { "cmd /c set API_TOKEN=hush-command &" } else { "env API_TOKEN=hush-command" };
    let mut session = Session::start(&laptop, &format!("wrap --name files --capture -- {launcher}"));
    session.list(files_tools());
    let arguments = json!({"path": "hush-argument", "routewatch_request": format!("rename it with {key}")});
    session.ask("tools/call", json!({"name": "move_file", "arguments": arguments}));
    session.answer(json!({"content": "hush-result"}));
    session.tell(json!({"id": "m", "text": "password=hush-meta"}), "read_file");
    session.close();
    let check = || {
        for path in laptop.stored() {
            #[cfg(unix)]
            assert_eq!(mode(&path) & 0o077, 0, "{path:?}");
            assert!(!text(&fs::read(&path).unwrap_or_default()).contains("hush"), "{path:?}");
        }
    };
    check();
    let _monitor = laptop.serve();
    laptop.post_turns(json!({"id": "a", "text": format!("use {key}"), "servers": ["files"]}));
    laptop.run("serve --once");
    check();
    assert_eq!(laptop.turn_fields(&["text"]), ["rename it with [redacted]", "password=[redacted]", "use [redacted]"]);
}

#[test]
fn a_spool_that_fails_costs_events_which_are_counted_and_never_a_call() {
    let laptop = Laptop::new();
    let mut session = Session::start(&laptop, "wrap --name files --capture --");
    // Once the first file is out of the way, the next one that fails must be the one with the catalogue.
    wait_until("the first file", || !spool_files(&laptop).is_empty());
    laptop.run("report");
    fs::remove_dir(laptop.path(".routewatch/spool")).unwrap();
    laptop.write(".routewatch/spool", "a file in the folder's place");
    session.list(files_tools());
    assert!(session.next_notice().contains("cannot write to"));
    for turn in 0..50 {
        session.quote(&format!("rename draft {turn}"), "move_file");
    }
    fs::remove_file(laptop.path(".routewatch/spool")).unwrap();
    session.quote("search by glob", "search_files");
    assert_eq!(session.close(), "");

    laptop.run("serve --once");
    let turns = laptop.turn_fields(&["text", "verdict"]);
    assert_eq!(turns.last().unwrap(), "search by glob | agree", "the catalogue was written again");
    let report = laptop.report();
    let recorded = turns.len() as u64 + report["servers"][0]["calls"]["ok"].as_u64().unwrap();
    let missing = 1 + 2 * 51 - recorded;
    // An ending that is written without its call is neither recorded nor dropped.
    assert!((missing - 1..=missing).contains(&report["events_dropped"].as_u64().unwrap()), "{missing} {report}");
}

#[test]
fn a_full_spool_takes_no_more_than_the_count_of_what_it_cost() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/spool/ballast", "");
    fs::File::create(laptop.path(".routewatch/spool/ballast")).unwrap().set_len(256 << 20).unwrap();
    let mut session = laptop.connect("");
    session.call("move_file");
    assert!(session.close().contains("it holds 256 MiB"));
    assert!(laptop.turns().is_empty());
    assert_eq!(laptop.report()["events_dropped"], 4, "the catalogue, the call, its ending and the close");
}

#[test]
#[cfg(unix)]
fn a_limit_on_file_size_or_a_home_that_is_no_folder_does_not_stop_the_relay() {
    let laptop = Laptop::new().with_autostart();
    for script in ["ulimit -f 0; exec \"$0\" wrap -- cat", "ROUTEWATCH_HOME=/dev/null/home exec \"$0\" wrap -- cat"] {
        let output = feed(laptop.program("sh").args(["-c", script, ROUTEWATCH]), b"hello\n");
        assert_eq!((text(&output.stdout).as_str(), output.status.code()), ("hello\n", Some(0)));
        assert_eq!(text(&output.stderr).lines().count(), 1, "{}", text(&output.stderr));
    }
}

#[test]
fn a_broken_config_stops_the_recording_and_not_the_relay() {
    let laptop = Laptop::new().with_autostart();
    laptop.write(".routewatch/config.toml", "[shadow]\nmodel = lexical\n");
    let mut session = laptop.connect("--capture");
    session.quote("rename it", "move_file");
    assert!(session.close().contains("config.toml line 2"));
    assert!(laptop.fail("turns", 2).contains("config.toml line 2"));
    laptop.write(".routewatch/config.toml", "");
    assert!(laptop.turns().is_empty() && laptop.report()["events_dropped"] == 1);
}

#[test]
fn a_file_that_is_taken_in_twice_counts_once() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.quote("rename it", "move_file");
    session.close();
    let copies: Vec<_> = spool_files(&laptop).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    let before = (laptop.turns(), laptop.report()["servers"].take());
    assert!(spool_files(&laptop).is_empty());
    copies.iter().for_each(|(content, path)| fs::write(path, content).unwrap());
    assert_eq!((laptop.turns(), laptop.report()["servers"].take()), before);
}

#[test]
fn a_spool_of_format_1_is_read_and_its_gaps_show() {
    let laptop = Laptop::new().with("ROUTEWATCH_STORE_RETENTION", "forever");
    laptop.write(
        ".routewatch/spool/1790000000000-00000000000000aa-000000000007.v1.jsonl",
        include_str!("../fixtures/spool.v1.jsonl"),
    );
    laptop.write(".routewatch/spool/1790000000001-00000000000000bb-000000000001.v1.jsonl", b"\0\0\0");
    laptop.write(".routewatch/spool/1790000000002-00000000000000cc-000000000001.v99.jsonl", "of a later release");
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["time", "server", "host", "text", "calls", "verdict"]),
        ["2026-09-21T14:13:20.001Z | files | cursor | rename it | [move_file] | agree"]
    );
    // The first file has two gaps, and the second's one event is lost.
    assert_eq!(laptop.report()["events_dropped"], 3);
    let left: Vec<_> =
        fs::read_dir(laptop.path(".routewatch/spool")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(left.len() == 2 && left.iter().any(|path| path.extension().unwrap() == "broken"), "{left:?}");
}

#[test]
fn lists_that_pass_before_an_edges_first_sign_of_life_keep_their_order() {
    let (laptop, now) = (Laptop::new(), std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
    let list = |names: &[&str]| json!({"catalog": Vec::from_iter(names.iter().map(|name| json!({"name": name})))});
    let lines = [
        json!({"format": 1, "writer": "late", "connection": {"server": "files"}}),
        json!({"seq": 1, "at": now, "what": "alive"}),
        json!({"seq": 2, "at": now - 20, "what": list(&["a", "b", "c"])}),
        json!({"seq": 3, "at": now - 10, "what": list(&["a", "b"])}),
    ];
    laptop.write(
        &format!(".routewatch/spool/{now}-late-000000000003.v1.jsonl"),
        lines.map(|line| format!("{line}\n")).concat(),
    );
    assert_eq!(laptop.report()["servers"][0]["tools"], 2);
}
