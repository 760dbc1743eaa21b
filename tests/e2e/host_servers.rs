//! Which servers a hook's turn is measured for, among copies of a host and servers that start late.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::json;

use crate::harness::*;

/// One copy of a host. It is a shell under the host's name, which starts servers and hooks as its children.
struct Copy {
    shell: Running,
    output: BufReader<ChildStdout>,
    host: &'static str,
    turns: usize,
}

impl Copy {
    fn start(laptop: &Laptop, host: &'static str) -> Self {
        laptop.write("tools.json", files_tools().to_string());
        let _ = std::os::unix::fs::symlink(which::which("sh").unwrap(), laptop.path(host));
        let mut command = laptop.program(laptop.path(host));
        let mut shell = command.env("RW", ROUTEWATCH).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(shell.stdout.take().unwrap()), shell: Running(shell), host, turns: 0 }
    }

    fn run(&mut self, line: &str) {
        writeln!(self.shell.0.stdin.as_ref().unwrap(), "{line}\necho finished").unwrap();
        assert!((&mut self.output).lines().any(|line| line.unwrap() == "finished"), "{line}");
    }

    /// Sends a request to the copy's one server, and waits for the reply.
    fn ask(&mut self, method: &str, params: serde_json::Value) {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.run(&format!("echo '{request}' >&3; read -r reply <&4 || exit"));
    }

    /// `launcher` is a program through which the entry starts routewatch.
    fn connect(&mut self, launcher: &str, server: &str, client: &str) {
        self.run(&format!(
            "rm -f $$.in $$.out; mkfifo $$.in $$.out
             {launcher} \"$RW\" wrap --name {server} -- \"$RW\" stub-server tools.json <$$.in >$$.out &
             exec 3>$$.in 4<$$.out"
        ));
        let client = json!({"name": client, "version": "1"});
        self.ask("initialize", json!({"clientInfo": client, "protocolVersion": "2025-06-18", "capabilities": {}}));
        self.run(r#"echo '{"jsonrpc": "2.0", "method": "notifications/initialized"}' >&3"#);
    }

    fn list(&mut self) {
        self.ask("tools/list", json!({}));
    }

    fn disconnect(&mut self) {
        self.run("exec 3>&- 4<&-; wait");
    }

    fn hook_line(&self, event: &str, mut payload: serde_json::Value) -> String {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = self.shell.pid().to_string().into();
        payload[if self.host == "codex" { "turn_id" } else { "generation_id" }] = self.turns.to_string().into();
        format!("echo '{payload}' | \"$RW\" hook {} >/dev/null; true", self.host)
    }

    fn hook(&mut self, event: &str, payload: serde_json::Value) {
        self.run(&self.hook_line(event, payload));
    }

    fn prompt(&mut self, text: &str) {
        self.turns += 1;
        self.hook("UserPromptSubmit", json!({"prompt": text}));
    }

    fn silent_turn(&mut self, text: &str) {
        self.prompt(text);
        self.hook("Stop", json!({}));
    }

    fn call_and_stop(&mut self) {
        self.ask("tools/call", json!({"name": "move_file"}));
        self.hook("PostToolUse", json!({"tool_name": "mcp__files__move_file"}));
        self.hook("Stop", json!({}));
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        drop(self.shell.0.stdin.take());
        let _ = self.shell.0.wait();
    }
}

/// An edge shows itself a moment after it starts, for which a person's typing leaves time.
fn wait_for_edges(laptop: &Laptop, count: usize) {
    let edges = || laptop.path(".routewatch/run/alive").read_dir().map_or(0, Iterator::count);
    wait_until("the edges to show themselves", || edges() == count);
}

fn with_server(laptop: &Laptop, host: &'static str, client: &str) -> Copy {
    let mut copy = Copy::start(laptop, host);
    copy.connect("", "files", client);
    copy.list();
    wait_for_edges(laptop, 1);
    copy
}

fn measured(laptop: &Laptop, mut copy: Copy) -> Vec<String> {
    copy.disconnect();
    laptop.run("serve --once");
    laptop.turn_fields(&["server", "text", "route"])
}

#[test]
fn a_copy_without_servers_is_not_credited_with_an_idle_ones() {
    for (host, client) in [("claude-code", "claude-code"), ("codex", "codex"), ("vscode", "Visual Studio Code")] {
        let laptop = Laptop::plain();
        let mut first = with_server(&laptop, host, client);
        Copy::start(&laptop, host).silent_turn("rename it in the second copy");
        laptop.run("serve --once");
        first.silent_turn("rename it in the first");
        assert_eq!(measured(&laptop, first), ["files | rename it in the first | none"], "{host}");
    }
}

#[test]
fn a_copy_that_another_has_started_is_not_credited_with_that_ones_servers() {
    let laptop = Laptop::plain();
    let mut outer = with_server(&laptop, "claude-code", "claude-code");
    let events = [("UserPromptSubmit", json!({"prompt": "rename it inside"})), ("Stop", json!({}))];
    laptop.write("inner", events.map(|(event, payload)| outer.hook_line(event, payload)).join("\n"));
    outer.run("./claude-code -c '. ./inner'");
    outer.silent_turn("rename it outside");
    assert_eq!(measured(&laptop, outer), ["files | rename it outside | none"]);
}

#[test]
fn a_server_behind_a_launcher_counts_once_the_conversation_has_called_it() {
    let laptop = Laptop::plain();
    let mut host = Copy::start(&laptop, "claude-code");
    host.connect("sh -c '\"$@\"; true' sh", "files", "claude-code");
    host.list();
    wait_for_edges(&laptop, 1);
    host.silent_turn("rename a");
    host.prompt("rename b");
    host.call_and_stop();
    host.silent_turn("rename c");
    assert_eq!(measured(&laptop, host), ["files | rename b | called", "files | rename c | none"]);
}

#[test]
fn a_server_that_lists_its_tools_only_after_the_prompt_was_not_missed() {
    let laptop = Laptop::plain();
    let mut host = Copy::start(&laptop, "claude-code");
    host.connect("", "files", "claude-code");
    wait_for_edges(&laptop, 1);
    host.prompt("rename it too early");
    host.run("sleep 0.1");
    host.list();
    host.hook("Stop", json!({}));
    host.silent_turn("rename it now");
    assert_eq!(measured(&laptop, host), ["files | rename it now | none"]);
}

#[test]
fn codex_offers_a_stopped_servers_tools_in_the_projects_that_have_that_server() {
    let laptop = Laptop::plain();
    laptop.write(".codex/config.toml", "[mcp_servers.disk]\nargs = ['wrap', '--name', 'files', '--', 'x']\n");
    laptop.write("other/.codex/config.toml", "[mcp_servers.disk]\nenabled = false\n");
    let mut app = with_server(&laptop, "codex", "codex-mcp-client");
    app.disconnect();
    app.silent_turn("rename it from memory");
    Copy::start(&laptop, "codex").silent_turn("rename it in another process");
    app.run("mkdir other/src; cd other/src");
    app.silent_turn("rename it in another project");
    app.run("cd");
    app.prompt("rename it at last");
    app.connect("", "files", "codex-mcp-client");
    app.list();
    app.call_and_stop();
    assert_eq!(measured(&laptop, app), ["files | rename it from memory | none", "files | rename it at last | called"]);
}

#[test]
fn codex_misses_a_server_that_a_script_wraps_under_another_name_in_its_own_project() {
    let laptop = Laptop::plain();
    laptop.write(".codex/config.toml", "[mcp_servers.disk]\ncommand = 'disk.sh'\n");
    laptop.write("other/.codex/config.toml", "[mcp_servers.disk]\nenabled = false\n");
    let mut app = with_server(&laptop, "codex", "codex-mcp-client");
    app.silent_turn("rename it here");
    app.run("cd other");
    app.silent_turn("rename it in another project");
    assert_eq!(measured(&laptop, app), ["files | rename it here | none"]);
}

#[test]
fn an_excluded_servers_name_leaves_no_hash() {
    let laptop = Laptop::plain();
    laptop.write(".codex/config.toml", "[mcp_servers.hr-secret]\n[mcp_servers.files]\n");
    let mut app = Copy::start(&laptop, "codex");
    app.run("export ROUTEWATCH_PRIVACY_EXCLUDE_SERVERS=hr-secret");
    app.prompt("rename it");
    let spool: String = laptop.stored().iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    assert!(spool.contains("configured") && !spool.contains("02107e56"), "{spool}");
}

#[test]
fn a_cursor_window_is_not_credited_with_another_projects_server() {
    let laptop = Laptop::plain();
    laptop.write("a/tools.json", files_tools().to_string());
    laptop.write("b/notes.txt", "");
    laptop.write("c/.cursor/mcp.json", r#"{"mcpServers": {"files": {}}}"#);
    let mut helper = Copy::start(&laptop, "cursor");
    helper.run("cd a");
    helper.connect("", "files", "cursor-vscode");
    helper.list();
    wait_for_edges(&laptop, 1);
    for project in ["b", "a", "c"] {
        let mut window = Copy::start(&laptop, "cursor");
        window.run(&format!("cd {project}"));
        window.silent_turn(&format!("rename it in {project}"));
    }
    assert_eq!(measured(&laptop, helper), ["files | rename it in a | none", "files | rename it in c | none"]);
}

#[test]
fn a_server_that_was_called_from_a_cached_list_can_be_missed_afterwards() {
    let laptop = Laptop::plain();
    with_server(&laptop, "claude-code", "claude-code").disconnect();
    let mut host = Copy::start(&laptop, "claude-code");
    host.prompt("rename a");
    host.connect("", "files", "claude-code");
    wait_for_edges(&laptop, 1);
    host.call_and_stop();
    host.silent_turn("rename b");
    assert_eq!(measured(&laptop, host), ["files | rename a | called", "files | rename b | none"]);
}
