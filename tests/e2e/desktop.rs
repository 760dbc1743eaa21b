//! The main job as Claude Desktop starts it: the official SDK with its few variables, and a server behind `npx`.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

/// Installs the reference filesystem server as npm would, and routewatch in a folder with a space.
fn install(laptop: &Laptop) -> PathBuf {
    let server = node_file("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    let launcher = laptop.path("node_modules/.bin/files-server");
    laptop.write("node_modules/.bin/files-server.cmd", format!("@node \"{}\" %*\r\n", server.display()));
    #[cfg(unix)]
    std::os::unix::fs::symlink(server, launcher).unwrap();
    #[cfg(windows)]
    std::fs::write(launcher, "#!/bin/sh\n").unwrap();

    // No variable of the test's reaches the monitor.
    laptop.write(".routewatch/config.toml", "[shadow]\nmodel = 'lexical'\n[monitor]\nlisten = '127.0.0.1:0'\n");
    laptop.install("My Tools")
}

/// Makes two calls, is killed, and returns their results once all that it started has let go of its pipes.
fn use_and_kill_desktop(laptop: &Laptop, config: &str) -> Value {
    let note = laptop.path("My Notes/a.txt");
    let calls = json!([
        {"request": "show a recursive tree view", "tool": "directory_tree", "arguments": {"path": laptop.path("My Notes")}},
        {"request": "move or rename a.txt", "tool": "read_text_file", "arguments": {"path": note}},
    ]);
    let mut host = laptop.program("node");
    host.arg(node_file("sdk-host.js")).arg("--desktop").arg(laptop.path(config));
    let mut host = Running(host.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    host.0.stdin.take().unwrap().write_all(calls.to_string().as_bytes()).unwrap();
    let (mut printed, errors) = (String::new(), host.0.stderr.take().unwrap());
    BufReader::new(host.0.stdout.take().unwrap()).read_line(&mut printed).unwrap();
    if !printed.is_empty() && laptop.read(config).contains("\"wrap\"") {
        wait_until("the calls to be taken in", || laptop.metrics().sum("tool_calls_total", "outcome=ok") == Some(2.0));
    }
    drop(host);
    let errors = std::io::read_to_string(errors).unwrap();
    serde_json::from_str::<Value>(&printed).unwrap_or_else(|_| panic!("the host failed: {errors}"))["results"].take()
}

fn is_watched_and_undone(command: &str, first_arguments: &[&str]) {
    let laptop = Laptop::personal();
    let program = install(&laptop);
    laptop.write("My Notes/a.txt", "milk");
    let arguments = [first_arguments, &["--offline", "--no", "files-server", "My Notes"]].concat();
    let original = json!({"mcpServers": {"files": {"command": command, "args": arguments}}}).to_string();
    let config = format!("{APP_DATA}/Claude/claude_desktop_config.json");
    laptop.write(&config, &original);
    let unwrapped = use_and_kill_desktop(&laptop, &config);
    assert_eq!(unwrapped[1]["content"][0]["text"], "milk");

    succeed(laptop.program(&program).args(["init", "--yes"]), b"");
    assert_eq!(use_and_kill_desktop(&laptop, &config), unwrapped);
    wait_until("the verdicts", || laptop.metrics().sum("replays_total", "server=files") == Some(2.0));
    assert_eq!(laptop.turn_fields(&["host", "verdict"]), ["claude-desktop | agree", "claude-desktop | disagree"]);
    assert_eq!(laptop.metrics().sum("disagreement_ratio", "server=files"), Some(0.5));
    wait_until("the server to be gone", || laptop.metrics().sum("connected_servers", "") != Some(1.0));
    assert_eq!(laptop.report()["servers"][0]["calls"], json!({"ok": 2}));

    assert_eq!(laptop.run("stop"), "The monitor has stopped.\n");
    succeed(laptop.program(&program).args(["init", "--undo", "--yes"]), b"");
    assert_eq!(laptop.read(&config), original);
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn an_npx_server_is_watched_from_init_to_its_undo() {
    is_watched_and_undone("npx", &[]);
}

#[test]
#[cfg(windows)]
#[ignore = "needs Node.js; scripts/test runs it"]
fn so_is_one_that_is_started_through_cmd() {
    is_watched_and_undone("cmd", &["/c", "npx"]);
}
