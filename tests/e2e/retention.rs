//! Who may let words expire, by which settings and which clock, and what else is not kept without a reason.

use serde_json::{Value, json};

#[cfg(target_os = "linux")]
use crate::faults::sqlite;
#[cfg(unix)]
use crate::harness::postgres::Postgres;
use crate::harness::*;
use crate::privacy::{configured, holds, transcript};

const RETENTION: &str = "ROUTEWATCH_STORE_RETENTION";

/// Leaves a turn with a call in the spool, and one that concerns no server.
fn talk(laptop: &Laptop, session: &str) {
    let mut host = laptop.connect_from("claude-code", "--name files --capture");
    host.quote(&format!("rename the {session} file"), "move_file");
    laptop.conversation("claude-code", session).user_says(&format!("how is the {session} doing")).stops();
    host.close();
}

fn texts(laptop: &Laptop) -> Vec<String> {
    let mut texts = laptop.turn_fields(&["text"]);
    texts.sort();
    texts
}

/// A machine whose clock is as far off as its file `clock` says.
#[cfg(target_os = "linux")]
fn with_faked_clock() -> Laptop {
    let library = succeed(std::process::Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]), b"");
    let laptop = Laptop::plain();
    set_clock(&laptop, "+0");
    let clock = laptop.path("clock");
    laptop
        .with("LD_PRELOAD", library.trim())
        .with("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap())
        .with("FAKETIME_NO_CACHE", "1")
        .with("NO_FAKE_STAT", "1")
        .with("DONT_FAKE_MONOTONIC", "1")
        .with("FAKETIME_FORCE_MONOTONIC_FIX", "0")
}

#[cfg(target_os = "linux")]
fn set_clock(laptop: &Laptop, offset: &str) {
    laptop.write("draft", offset);
    std::fs::rename(laptop.path("draft"), laptop.path("clock")).unwrap();
}

/// Has the store note a longer uptime than the machine's, as it would after a restart.
#[cfg(target_os = "linux")]
fn restart(laptop: &Laptop) {
    let update = r#"UPDATE notes SET body = json_replace(body, '$.uptimes.""[1]', 1 << 50) WHERE name = 'retention'"#;
    succeed(&mut crate::faults::sqlite(laptop, &format!("db.execute({update:?})")), b"");
}

#[test]
fn no_command_that_reads_deletes_anything() {
    let laptop = Laptop::new();
    talk(&laptop, "harp");
    laptop.run("serve --once");
    transcript(&laptop, "t", "/", "rename the oboe file", "mcp__files__move_file");
    let laptop = laptop.with(RETENTION, "1ms").with("ROUTEWATCH_STORE_KEEP_TEXT", "false");
    for line in ["import history", "report", "turns", "harvest", "review", "doctor", "replay", "serve --once"] {
        feed(&mut laptop.command(line), b"");
        assert_eq!(texts(&laptop), ["how is the harp doing", "rename the harp file", "rename the oboe file"], "{line}");
    }
}

#[test]
fn a_monitor_that_a_server_starts_with_other_variables_shortens_nothing() {
    let laptop = Laptop::new();
    talk(&laptop, "harp");
    laptop.run("serve --once");
    let laptop = laptop.with(RETENTION, "1ms").with_autostart();
    talk(&laptop, "oboe");
    wait_until("the monitor's note", || laptop.run("report").contains("different retention settings"));
    laptop.run("stop");
    assert_eq!(texts(&laptop).len(), 4);

    let _monitor = laptop.serve();
    wait_until("the turns to go", || texts(&laptop).is_empty() && !holds(&laptop, "harp"));
    assert!(!laptop.run("report").contains("different retention settings"));
}

#[test]
fn a_monitor_wipes_what_the_last_one_deleted_and_left_in_the_file() {
    let laptop = Laptop::new();
    let leave_trace = || {
        let mut store = std::fs::read(laptop.path(".routewatch/store.db")).unwrap();
        // The second page holds the few rows of the table `format`, so its middle is unused.
        store[6000..6004].copy_from_slice(b"harp");
        laptop.write(".routewatch/store.db", store);
    };
    laptop.run("serve --once");
    leave_trace();
    laptop.run("serve --once");
    assert!(!holds(&laptop, "harp"));
    leave_trace();
    let _monitor = laptop.serve();
    wait_until("the wipe", || !holds(&laptop, "harp"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs faketime; scripts/test runs it"]
fn a_leap_of_the_clock_for_one_command_costs_nothing() {
    let laptop = with_faked_clock();
    talk(&laptop, "harp");
    laptop.conversation("claude-code", "alone").user_says("a prompt that no server saw").stops();
    for offset in ["+40d", "+0", "-40d", "+40y", "+40d"] {
        set_clock(&laptop, offset);
        laptop.conversation("claude-code", offset).user_says("hello").stops();
        ["serve --once", "report", "serve --once"].iter().for_each(|line| _ = laptop.run(line));
        set_clock(&laptop, "+0");
        assert_eq!(texts(&laptop), ["how is the harp doing", "rename the harp file"], "{offset}");
        assert!(holds(&laptop, "no server saw"), "{offset}");
        laptop.run("serve --once");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs faketime; scripts/test runs it"]
fn turns_outlast_a_running_monitors_leaps_and_go_at_their_time_whatever_their_stamps() {
    let laptop = with_faked_clock();
    laptop.run("serve --once");
    let monitor = laptop.serve();
    let noted_clock = || succeed(&mut sqlite(&laptop, "print(db.execute('SELECT body FROM notes').fetchall())"), b"");
    talk(&laptop, "harp");
    // The monitor notes a leap, and then deletes what is due. So it is done with one when it has noted the next.
    for (offset, session) in [("-40d", Some("oboe")), ("+0", Some("viola")), ("+40d", Some("tuba")), ("-40d", None)] {
        let before = noted_clock();
        set_clock(&laptop, offset);
        match session {
            Some(session) => talk(&laptop, session),
            None => laptop.conversation("claude-code", "last").stops(),
        }
        wait_until("the monitor to note the leap", || noted_clock() != before);
    }
    drop(monitor);
    set_clock(&laptop, "+400d");
    talk(&laptop, "flute");
    laptop.run("report");
    set_clock(&laptop, "+0");
    laptop.run("serve --once");
    let texts = texts(&laptop);
    assert!(texts.len() == 10 && !texts.contains(&"null".into()), "{texts:?}");

    laptop.write(".routewatch/store.damaged-1.db", "harp");
    laptop.write(".routewatch/spool/1-a-1.v1.broken", "harp");
    laptop.run("serve --once");
    assert!(laptop.path(".routewatch/store.damaged-1.db").exists());
    for offset in ["+35d", "+36d"] {
        restart(&laptop);
        set_clock(&laptop, offset);
        laptop.run("serve --once");
    }
    assert!(["harp", "oboe", "viola", "flute"].iter().all(|word| !holds(&laptop, word)));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs faketime; scripts/test runs it"]
fn a_laptop_that_was_off_forgets_within_half_a_day() {
    let laptop = with_faked_clock();
    talk(&laptop, "harp");
    let host = laptop.connect_from("claude-code", "--name files");
    laptop.conversation("claude-code", "cut").user_says("a prompt that was cut short");
    host.close();
    laptop.run("serve --once");
    let texts_at = |offset| {
        set_clock(&laptop, offset);
        laptop.run("serve --once");
        texts(&laptop)
    };
    assert_eq!(texts_at("+25h"), ["null", "null", "rename the harp file"]);
    assert_eq!(texts_at("+960h").len(), 3);
    for second_wrong_date in ["+42d", "+400d", "+401d", "+960h"] {
        assert_eq!(texts_at(second_wrong_date).len(), 3, "{second_wrong_date}");
    }
    restart(&laptop);
    assert!(texts_at("+973h").is_empty() && !holds(&laptop, "harp"));
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_teammates_monitor_deletes_nothing_that_another_keeps() {
    let database = Postgres::start();
    let (own, hasty) = (crate::team::member(&database), crate::team::member(&database).with(RETENTION, "1ms"));
    talk(&own, "harp");
    own.run("serve --once");
    hasty.run("serve --once");
    assert!(texts(&own).len() == 2 && own.run("report").contains("different retention settings"));
    own.write(".routewatch/config.toml", "[store]\nretention = '1ms'");
    own.run("serve --once");
    assert!(texts(&own).is_empty());
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_teammates_import_brings_back_nothing_that_was_purged() {
    let database = Postgres::start();
    let (own, other) = (crate::team::member(&database), crate::team::member(&database));
    other.connect("").close();
    for (session, text) in [("a", "rename the harp"), ("b", "rename the oboe"), ("c", "rename the tuba")] {
        transcript(&other, session, "/", text, "mcp__files__move_file");
    }
    other.run("import history");
    own.run("purge --yes --text harp");
    own.run("purge --yes --session b");
    other.run("import history");
    assert_eq!(texts(&own), ["rename the tuba"]);
    other.run("import history --include-purged");
    assert_eq!(texts(&own).len(), 3);
}

#[test]
fn a_server_that_was_started_elsewhere_keeps_no_words_of_an_excluded_folder() {
    let laptop = configured("[privacy]\nexclude_folders = ['~/secret']");
    let inside = laptop.path("secret/deep");
    let mut host = laptop.connect_from("claude-code", "--name files --capture");
    let mut other = laptop.connect_from("gemini", "--name files --capture");
    let chat = laptop.conversation("claude-code", "s");
    chat.send("UserPromptSubmit", json!({"prompt": "rename the harp", "cwd": inside}));
    host.quote("rename the harp", "move_file").tell(json!({"id": "1", "text": "rename the harp"}), "move_file");
    other.quote("rename one", "move_file");
    chat.send("Stop", json!({"cwd": inside}));
    host.quote("rename two", "move_file");

    for (folder, text) in [(inside.clone(), "rename the harp"), (laptop.path("open"), "rename three")] {
        other.server_sends(format!("{}\n", json!({"jsonrpc": "2.0", "id": 0, "method": "roots/list"})));
        let roots = json!([{"uri": reqwest::Url::from_file_path(folder).unwrap().as_str()}]);
        other.host_sends(format!("{}\n", json!({"jsonrpc": "2.0", "id": 0, "result": {"roots": roots}})));
        other.quote(text, "move_file");
    }
    assert_eq!(host.close() + &other.close(), "");
    let laptop = laptop.with("CLAUDE_PROJECT_DIR", inside.to_str().unwrap());
    let mut host = laptop.connect("--capture");
    host.quote("rename the harp", "move_file");
    host.close();
    assert!(!holds(&laptop, "harp"));
    assert_eq!(texts(&laptop), ["null", "null", "null", "rename one", "rename three", "rename two"]);
}

#[test]
fn init_keeps_no_secret_of_a_config_and_its_undo_gives_the_same_bytes() {
    let remote = json!({"url": "http://127.0.0.1:9/mcp?key=s3cret-a", "headers": {"Authorization": "Bearer s3cret-b"}});
    let local = json!({"command": "serve", "args": ["--token=s3cret-c"], "env": {"KEY": "s3cret-d"}});
    let config: Value = json!({"mcpServers": {"far": remote, "near": local}, "session": "s3cret-e"});
    for text in [config.to_string(), format!("{config:#}\n")] {
        let laptop = Laptop::new();
        laptop.write(".cursor/mcp.json", &text);
        laptop.run("init --yes");
        assert_eq!(laptop.read(".cursor/mcp.json").matches("\"wrap\"").count(), 2);
        assert!(!holds(&laptop, "s3cret"));
        laptop.run("init --undo --yes");
        assert_eq!(laptop.read(".cursor/mcp.json"), text);
        assert_eq!(laptop.path(".routewatch/setup").read_dir().map_or(0, Iterator::count), 0);
    }
}

#[test]
fn init_leaves_comments_in_the_hosts_file_and_copies_none() {
    let toml = "[mcp_servers.b]\nurl = 'http://127.0.0.1:9/#a' # s3cret-a\n# s3cret-b\n[mcp_servers.b.http_headers] # s3cret-c\n\
        # Authorization = \"Bearer s3cret-d\"\nAuthorization = \"Bearer x\" # s3cret-e\n\n[other]\n";
    let json = "{\"mcpServers\": {\"b\": {\r\n  \"url\": /* s3cret-a */ \"http://127.0.0.1:9/\", // s3cret-b\r\n  \"headers\": { // s3cret-c\r\n    \
        /* \"Authorization\":\r\n \"s3cret-d\", */\r\n    \"Authorization\": \"Bearer x\" // s3cret-e\r\n  }}}}\r\n";
    for (file, text) in [(".codex/config.toml", toml), (".cursor/mcp.json", json)] {
        let laptop = Laptop::new();
        laptop.write(file, text);
        laptop.run("init --yes");
        let written = laptop.read(file);
        assert!(written.contains("--url") && written.matches("s3cret").count() == 5, "{written}");
        assert!(!holds(&laptop, "s3cret"), "{file}");
        laptop.run("init --undo --yes");
        assert_eq!(laptop.read(file), text);
    }
}

#[cfg(unix)]
#[test]
fn a_root_that_links_to_an_excluded_folder_keeps_words_out() {
    let laptop = configured("[privacy]\nexclude_folders = ['~/secret']");
    laptop.write("secret/deep/file", "");
    std::os::unix::fs::symlink("secret/deep", laptop.path("link")).unwrap();
    let mut host = laptop.connect("--capture");
    let roots = json!([{"uri": reqwest::Url::from_file_path(laptop.path("link")).unwrap().as_str()}]);
    host.host_sends(format!("{}\n", json!({"jsonrpc": "2.0", "id": 0, "result": {"roots": roots}})));
    host.quote("rename the harp", "move_file");
    host.close();
    assert_eq!(texts(&laptop), ["null"]);
}
