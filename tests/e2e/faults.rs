//! Kills, full and read-only disks, locked, damaged and newer stores, and a clock that steps back.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::postgres::Postgres;
use crate::harness::*;

fn turn(id: impl ToString) -> Value {
    json!({"id": id.to_string(), "text": format!("rename file {}", id.to_string()), "servers": ["files"], "calls": [{"server": "files", "tool": "move_file"}]})
}

/// Each call must come through unchanged, whatever is wrong with the store.
fn calls(host: &mut Session, ids: impl IntoIterator<Item = impl ToString>) {
    for id in ids.into_iter().map(|id| id.to_string()) {
        let call =
            json!({"name": "move_file", "_meta": {"routewatch/turn": {"id": id, "text": format!("rename file {id}")}}});
        assert_eq!((host.ask("tools/call", call.clone()), host.answer(json!({"id": id}))), (call, json!({"id": id})));
    }
}

/// Returns the turns' ids, having checked that each is stored once, judged, and counted once.
fn counted_once(laptop: &Laptop) -> BTreeSet<String> {
    laptop.run("serve --once");
    let (ids, metrics) = (laptop.turn_fields(&["id"]), laptop.scrape_once());
    assert_eq!(laptop.turn_fields(&["verdict"]), vec!["agree"; ids.len()]);
    let unique: BTreeSet<String> = ids.iter().cloned().collect();
    assert_eq!(
        ["turns_total", "replays_total", "scored_turns"].map(|name| metrics.sum(name, "")),
        [Some(unique.len() as f64); 3]
    );
    unique
}

pub fn sqlite(laptop: &Laptop, script: &str) -> Command {
    let mut python = laptop.program("python3");
    python.args([
        "-c",
        &format!("import sqlite3\ndb = sqlite3.connect('.routewatch/store.db', isolation_level=None)\n{script}"),
    ]);
    python
}

fn survives_kills(laptop: &Laptop, worker: &Laptop) {
    laptop.connect("").close();
    // The killing ends when this is dropped, which a failed round does too.
    let rounds = Arc::new(());
    let rounds_left = Arc::downgrade(&rounds);
    let kill_again_and_again = |home: &Laptop, line: &str, mut seed: u64| {
        while rounds_left.strong_count() > 0 {
            let _doomed = Running(home.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            std::thread::sleep(Duration::from_millis((seed >> 33) % if line == "serve" { 1500 } else { 300 }));
        }
    };
    let mut expected = BTreeSet::new();
    std::thread::scope(|scope| {
        scope.spawn(|| kill_again_and_again(laptop, "serve", 1));
        scope.spawn(|| kill_again_and_again(worker, "serve --once", 2));
        for round in 0..25 {
            let mut host = laptop.connect("");
            let ids: Vec<String> = (0..5).map(|n| format!("wire-{round}-{n}")).collect();
            calls(&mut host, &ids);
            // Every other edge is killed, and may take its last few milliseconds' events with it.
            if round % 2 == 0 {
                host.close();
                expected.extend(ids);
            } else {
                std::thread::sleep(Duration::from_millis(round / 2));
            }
            let told: Vec<String> = (0..20).map(|n| format!("api-{round}-{n}")).collect();
            let post = || {
                laptop.request("POST", "/v1/turns").body(told.iter().map(turn).collect::<Value>().to_string()).send()
            };
            wait_until("an acknowledgement", || post().is_ok_and(|reply| reply.status() == 200));
            expected.extend(told);
        }
        drop(rounds);
    });
    assert!(counted_once(laptop).is_superset(&expected));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn edges_monitors_and_workers_may_be_killed_at_any_moment() {
    let laptop = Laptop::new();
    survives_kills(&laptop, &laptop);
    assert_eq!(succeed(&mut sqlite(&laptop, "print(*db.execute('PRAGMA integrity_check').fetchone())"), b""), "ok\n");
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn so_may_a_teams() {
    let database = Postgres::start();
    survives_kills(&crate::team::member(&database), &crate::team::member(&database));
}

/// Runs the test again in a namespace of its own, where it may mount. True in that second run.
fn is_apart() -> bool {
    if std::env::var_os("APART").is_some() {
        return true;
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap()).env("APART", "1");
    assert!(
        succeed(again.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]), b"")
            .contains("1 passed")
    );
    false
}

fn mount(laptop: &Laptop, arguments: &str) {
    succeed(laptop.program("mount").args(arguments.split(' ')), b"");
}

/// A laptop whose routewatch home is a disk of its own.
fn with_small_disk(mebibytes: u32) -> Laptop {
    let laptop = Laptop::new();
    fs::create_dir(laptop.path(".routewatch")).unwrap();
    mount(&laptop, &format!("-t tmpfs -o size={mebibytes}m tmpfs .routewatch"));
    laptop
}

#[test]
#[ignore = "needs namespaces; scripts/test runs it"]
fn a_full_disk_costs_only_counted_events() {
    if !is_apart() {
        return;
    }
    let laptop = with_small_disk(4);
    let (monitor, mut host) = (laptop.serve(), laptop.connect(""));
    assert_eq!(laptop.post_turns(turn("early")).0, 200);
    assert!(fs::write(laptop.path(".routewatch/filler"), vec![1; 8 << 20]).is_err());
    calls(&mut host, 0..50);
    let batch: Value = (100..3000).map(turn).collect();
    let (status, reply) = laptop.post_turns(&batch);
    assert!(status == 507 && reply["error"].as_str().unwrap().contains("disk is full"), "{reply}");
    laptop.conversation("claude-code", "s").stops();
    assert!(laptop.run("turns").contains("rename file early"));

    fs::remove_file(laptop.path(".routewatch/filler")).unwrap();
    calls(&mut host, ["late"]);
    assert!(host.close().contains("No space left"));
    assert_eq!(laptop.post_turns(turn("told late")).0, 200);
    assert!(laptop.metrics().sum("events_dropped_total", "") > Some(0.0));
    drop(monitor);
    let ids = counted_once(&laptop);
    assert!(["early", "late", "told late"].iter().all(|id| ids.contains(*id)) && !ids.contains("100"));
    succeed(laptop.program("umount").arg(".routewatch"), b"");
}

#[test]
#[ignore = "needs namespaces; scripts/test runs it"]
fn a_closed_store_can_be_read_on_a_full_or_read_only_disk_and_what_an_edge_lost_there_is_counted() {
    if !is_apart() {
        return;
    }
    let laptop = with_small_disk(4);
    let mut host = laptop.connect("");
    calls(&mut host, ["early"]);
    host.close();
    laptop.run("serve --once");
    succeed(&mut sqlite(&laptop, "db.execute('SELECT * FROM turns').fetchall()\ndb.close()"), b"");
    assert!(!laptop.path(".routewatch/store.db-shm").exists());

    mount(&laptop, "-o remount,ro,bind .routewatch");
    assert!(laptop.run("turns").contains("rename file early"));
    mount(&laptop, "-o remount,rw,bind .routewatch");
    assert!(fs::write(laptop.path(".routewatch/filler"), vec![1; 8 << 20]).is_err());
    let mut host = laptop.connect("");
    calls(&mut host, 0..50);
    host.close();
    assert!(laptop.run("turns").contains("rename file early") && laptop.run("report --all").contains("1 turn"));
    assert!(laptop.exit_with("doctor", 1).0.contains("nothing can be recorded"));

    fs::remove_file(laptop.path(".routewatch/filler")).unwrap();
    assert!(laptop.report()["events_dropped"].as_i64() >= Some(100));
    succeed(laptop.program("umount").arg(".routewatch"), b"");
}

#[test]
#[ignore = "needs namespaces; scripts/test runs it"]
fn a_read_only_store_can_be_read_and_its_events_wait() {
    if !is_apart() {
        return;
    }
    let laptop = Laptop::new();
    for id in ["early", "during"] {
        let mut host = laptop.connect("");
        calls(&mut host, [id]);
        assert_eq!(host.close(), "");
        if id == "early" {
            laptop.run("serve --once");
            mount(&laptop, "--bind -o ro .routewatch/store.db .routewatch/store.db");
        }
    }
    let (turns, warning) = laptop.exit_with("turns", 0);
    assert!(
        turns.contains("early") && warning.contains("wait in the spool") && warning.contains("Check its permissions"),
        "{warning}"
    );
    assert!(laptop.fail("serve --once", 2).contains("cannot be written"));
    succeed(laptop.program("umount").arg(".routewatch/store.db"), b"");
    assert_eq!(counted_once(&laptop).len(), 2);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_locked_store_holds_up_neither_calls_nor_scrapes() {
    let laptop = Laptop::new();
    let (monitor, mut host) = (laptop.serve(), laptop.connect(""));
    laptop.post_turns(turn("early"));
    let mut lock = sqlite(&laptop, "db.execute('BEGIN IMMEDIATE')\nprint(flush=True)\ninput()");
    let mut lock = Running(lock.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(lock.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    calls(&mut host, 0..20);
    assert_eq!(host.close(), "");
    assert_eq!(laptop.metrics().sum("turns_total", ""), Some(1.0));
    wait_until("the monitor to say why", || {
        laptop.read("serve.log").contains("Another program holds the store's lock")
    });
    drop(lock);
    assert_eq!(laptop.post_turns(turn("late")).0, 200);
    drop(monitor);
    assert_eq!(counted_once(&laptop).len(), 22);
}

fn kept_aside(laptop: &Laptop) -> Vec<Vec<u8>> {
    let aside = laptop
        .stored()
        .into_iter()
        .filter(|path| path.to_string_lossy().contains("store.damaged-") && path.extension().unwrap() == "db");
    aside.map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn a_store_that_has_lost_its_end_keeps_its_turns_and_an_emptied_one_is_named() {
    let laptop = Laptop::new();
    let mut host = laptop.connect("");
    calls(&mut host, 0..300);
    host.close();
    laptop.run("serve --once");
    let store = fs::File::options().write(true).open(laptop.path(".routewatch/store.db")).unwrap();
    store.set_len(store.metadata().unwrap().len() - 4096).unwrap();
    assert!(laptop.fail("turns", 0).contains("the store was damaged"));
    assert!(laptop.turns().len() > 200);
    laptop.write(".routewatch/store.db", "");
    assert!(laptop.fail("turns", 0).contains("was empty"));
}

#[test]
fn spool_files_that_cannot_be_read_stop_nothing_and_their_events_are_counted() {
    let laptop = Laptop::new();
    let mut host = laptop.connect("");
    calls(&mut host, 0..20);
    host.close();
    let files = || fs::read_dir(laptop.path(".routewatch/spool")).unwrap().map(|entry| entry.unwrap().path());
    files().for_each(|file| fs::write(file, "").unwrap());
    fs::create_dir(laptop.path(".routewatch/spool/0000000000001-abc-000000000001.v1.jsonl")).unwrap();
    let mut host = laptop.connect("");
    calls(&mut host, ["late"]);
    host.close();
    assert_eq!(counted_once(&laptop).len(), 1);
    // Each call is two events, and the edge writes a few more of its own.
    assert!((42..70).contains(&laptop.report()["events_dropped"].as_i64().unwrap()));
    assert!(laptop.exit_with("doctor", 1).0.contains("could not be read"));
}

#[test]
fn a_body_of_tiny_values_is_refused_before_it_is_built() {
    let laptop = Laptop::new();
    let monitor = laptop.serve();
    let tiny = r#"{"a":0},"#.repeat(900_000);
    for (body, limit) in [(format!("[{tiny}0]"), "10000 turns"), (format!(r#"{{"calls":[{tiny}0]}}"#), "200000 values")]
    {
        let (status, reply) = laptop.post_turns(body);
        assert!(status == 400 && reply["error"].to_string().contains(limit), "{reply}");
    }
    let wordy = json!({"id": "1", "text": "a \\\" b,".repeat(300_000), "servers": ["files"]});
    assert_eq!(laptop.post_turns(wordy).0, 200);
    drop(monitor);
}

#[test]
fn a_file_that_is_no_store_is_kept_aside() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/store.db", "not a database ".repeat(999));
    let mut host = laptop.connect("");
    calls(&mut host, 0..3);
    host.close();
    assert!(laptop.exit_with("report", 0).1.contains("was damaged, and is kept as"));
    assert!(counted_once(&laptop).len() == 3 && kept_aside(&laptop) == ["not a database ".repeat(999).into_bytes()]);
    assert!(laptop.exit_with("purge --yes --text x", 0).1.contains("delete it yourself"));
    assert_eq!(kept_aside(&laptop).len(), 1);
    laptop.run("purge --yes");
    assert!(kept_aside(&laptop).is_empty());
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_damaged_page_costs_only_its_neighbours_even_under_a_running_monitor() {
    let laptop = Laptop::new();
    laptop.connect("").close();
    let monitor = laptop.serve();
    laptop.post_turns((0..1000).map(turn).collect::<Value>());
    laptop.run("serve --once");
    drop(monitor);
    laptop.write("examples.json", r#"{"read_file": ["cat the diary"]}"#);
    laptop.run("catalog files --examples examples.json");
    succeed(&mut sqlite(&laptop, "db.execute('VACUUM')\ndb.close()"), b"");
    let mut bytes = fs::read(laptop.path(".routewatch/store.db")).unwrap();
    let page = memchr::memmem::find(&bytes, b"rename file 500").unwrap() / 4096 * 4096;
    bytes[page..page + 4096].fill(0xff);
    fs::write(laptop.path(".routewatch/store.db"), &bytes).unwrap();

    let _monitor = laptop.serve();
    wait_until("the store to be mended", || feed(&mut laptop.command("report"), b"").status.success());
    let (saved, aside) = (laptop.turns().len(), kept_aside(&laptop));
    assert!((750..1000).contains(&saved) && aside.len() == 1 && aside[0][page..page + 4096] == [0xff; 4096], "{saved}");
    let post = || laptop.request("POST", "/v1/turns").body(turn("late").to_string()).send();
    wait_until("the monitor to go on", || post().is_ok_and(|reply| reply.status() == 200));
    laptop.run("serve --once");
    assert_eq!(
        ["turns_total", "scored_turns"].map(|name| laptop.metrics().sum(name, "")),
        [Some(1001.0), Some(saved as f64 + 1.0)]
    );
    let gap = succeed(&mut sqlite(&laptop, "print(db.execute('SELECT MAX(key) > 1e6 FROM turns').fetchone())"), b"");
    assert_eq!(gap.trim(), "(1,)", "a new turn may have a lost one's key");
    laptop.run("catalog files --save-examples saved.json");
    assert!(laptop.read("saved.json").contains("cat the diary"));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_older_binary_leaves_a_newer_store_and_its_spool_alone() {
    let laptop = Laptop::new();
    let (monitor, mut host) = (laptop.serve(), laptop.connect(""));
    laptop.post_turns(turn("early"));
    succeed(&mut sqlite(&laptop, "db.execute('INSERT INTO format VALUES (99)')"), b"");
    calls(&mut host, 0..3);
    host.close();
    assert_eq!(laptop.post_turns(turn("refused")).0, 503);
    drop(monitor);
    for command in ["report", "serve --once", "purge --yes"] {
        assert!(laptop.fail(command, 2).contains("has format 99"));
    }
    succeed(&mut sqlite(&laptop, "db.execute('DELETE FROM format WHERE version = 99')"), b"");
    assert!(counted_once(&laptop).len() == 4 && kept_aside(&laptop).is_empty());
}

#[test]
#[ignore = "needs faketime; scripts/test runs it"]
fn the_clock_may_step_back_in_the_middle_of_a_turn() {
    let library = succeed(Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]), b"");
    let laptop = Laptop::plain();
    let clock = laptop.path("clock");
    let faked = [
        ("LD_PRELOAD", library.trim()),
        ("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
        ("DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
    ];
    let laptop = faked.iter().fold(laptop, |laptop, (name, value)| laptop.with(name, value));
    let set_clock = |offset| {
        laptop.write("draft", offset);
        fs::rename(laptop.path("draft"), &clock).unwrap();
    };
    set_clock("+0");
    let (monitor, mut host) = (laptop.serve(), laptop.connect_from("gemini", "--name files --capture"));
    let mut chat = laptop.conversation("gemini", "s");
    chat.user_says("rename the first file").uses("mcp_files_move_file", json!({"denied": true})).stops();
    let upstream = http::Upstream::start();
    let proxy = http::Proxy::start(&laptop, &upstream.url(), "--capture");
    let ask = |tool| {
        proxy.ask(&upstream, "mcp-session-id: a", &http::call(1, tool, "rename over HTTP"), &http::result(1, json!({})))
    };
    host.quote("rename on stdio", "move_file");
    ask("move_file");
    wait_until("the calls", || laptop.metrics().sum("tool_calls_total", "") == Some(2.0));

    set_clock("-2h");
    host.quote("rename on stdio", "read_file");
    ask("read_file");
    chat.user_says("rename the second file").uses("mcp_files_move_file", json!({"denied": true})).stops();
    assert_eq!(laptop.post_turns(turn("told")).0, 200);
    host.close();
    proxy.stop();
    drop(monitor);
    assert_eq!(counted_once(&laptop).len(), 5);
    let turns = laptop.turn_fields(&["text", "calls"]);
    assert_eq!(turns[..2], ["rename the second file | [move_file]", "rename file told | [move_file]"]);
    assert_eq!(turns.iter().filter(|turn| turn.ends_with("[move_file,read_file]")).count(), 2);
}

#[test]
#[ignore = "needs namespaces; scripts/test runs it"]
fn a_purge_makes_room_on_a_full_disk() {
    if !is_apart() {
        return;
    }
    let laptop = with_small_disk(24);
    laptop.connect("").close();
    let monitor = laptop.serve();
    assert_eq!(laptop.post_turns((0..5000).map(turn).collect::<Value>()).0, 200);
    drop(monitor);
    laptop.run("serve --once");
    let mut host = laptop.connect("");
    calls(&mut host, 5000..6000);
    host.close();
    let fill = |name| assert!(fs::write(laptop.path(".routewatch").join(name), vec![1; 32 << 20]).is_err());

    for (line, said) in
        [("pause --for 1h", "UTC"), ("resume", "Recording"), ("purge --yes --text 7", "Deleted 1626 turns")]
    {
        fill(line);
        assert!(laptop.run(line).contains(said), "{line}");
    }
    let stored = fs::read(laptop.path(".routewatch/store.db")).unwrap();
    assert!(!regex::bytes::Regex::new(r"rename file (7\d\d|\d7\d\d)").unwrap().is_match(&stored));
    assert_eq!(fs::read_dir(laptop.path(".routewatch/spool")).unwrap().count(), 0);

    fill("filler again");
    assert!(laptop.run("purge --yes").starts_with("Deleted 4374 turns"));
    assert!(fs::metadata(laptop.path(".routewatch/store.db")).unwrap().len() < 500_000);

    fs::remove_file(laptop.path(".routewatch/run/reserve")).unwrap();
    fill("the reserve's room");
    assert!(laptop.run("pause --for 1h").contains("until you run `routewatch resume`"));
    assert_eq!(fs::read_dir(laptop.path(".routewatch/spool")).unwrap().count(), 0);
    succeed(laptop.program("umount").arg(".routewatch"), b"");
}

#[test]
#[ignore = "needs namespaces; scripts/test runs it"]
fn a_purge_works_on_a_full_disk_before_there_is_a_store() {
    if !is_apart() {
        return;
    }
    let laptop = with_small_disk(6);
    let mut host = laptop.connect("");
    calls(&mut host, ["harp", "oboe"]);
    host.close();
    for line in ["pause", "resume", "purge --yes --text harp", "pause", "resume", "purge --yes"] {
        let filler = fs::File::options().append(true).create(true).open(laptop.path(".routewatch/filler"));
        assert!(std::io::Write::write_all(&mut filler.unwrap(), &vec![1; 8 << 20]).is_err());
        laptop.run(line);
    }
    assert!(!crate::privacy::holds(&laptop, "rename file"));
    succeed(laptop.program("umount").arg(".routewatch"), b"");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_row_that_wrongly_says_that_it_waits_is_put_right() {
    let laptop = Laptop::new();
    let mut host = laptop.connect("");
    calls(&mut host, ["early"]);
    host.close();
    laptop.run("serve --once");
    let judged = laptop.turns();
    succeed(&mut sqlite(&laptop, "db.execute('INSERT INTO tags SELECT 5, 0, key FROM turns')"), b"");
    assert!(Running(laptop.command("serve --once").spawn().unwrap()).exit().success());
    assert_eq!(laptop.turns(), judged);
}

#[test]
fn a_post_waits_for_a_large_one_before_it() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let servers: Vec<String> = (0..20).map(|number| format!("server{number}")).collect();
    let large: Value = (0..2000).map(|id| json!({"id": id, "text": "rename it", "servers": servers})).collect();
    std::thread::scope(|scope| {
        let large = scope.spawn(|| laptop.post_turns(large));
        for id in (0..).take_while(|_| !large.is_finished()) {
            assert_eq!(laptop.post_turns(turn(format!("small {id}"))).0, 200);
        }
        assert_eq!(large.join().unwrap().1["stored"], 2000);
    });
}

#[test]
fn an_export_with_a_huge_value_is_refused_with_the_limit() {
    use std::io::{Read, Write};
    let laptop = Laptop::new();
    let mut archive = zip::ZipWriter::new(fs::File::create(laptop.path("export.zip")).unwrap());
    let unpacked = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file("conversations.json", unpacked).unwrap();
    archive.write_all(b"[{\"chat_messages\": \"").unwrap();
    std::io::copy(&mut std::io::repeat(b'a').take(129 << 20), &mut archive).unwrap();
    archive.finish().unwrap();
    let output = laptop.command("import export.zip").output().unwrap();
    assert!(text(&output.stderr).contains("over the limit of 128 MiB"), "{output:?}");
}
