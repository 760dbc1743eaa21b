//! What only Windows has: batch files, its ways to find a program, and jobs.

use std::io::{BufRead, BufReader, Read};
use std::os::windows::process::CommandExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

/// A launcher in a folder with a space, which hands its arguments to a real program as `npx.cmd` does.
fn with_launcher() -> Laptop {
    let laptop = Laptop::new();
    let server = stand_in::path("scripted-server");
    laptop.write("Test Tools/launcher.cmd", format!("@\"{}\" %*\r\n", server.display()));
    let path = std::env::join_paths([laptop.path("Test Tools"), stand_in::FOLDER.clone()]).unwrap();
    laptop.with("PATH", path.to_str().unwrap())
}

#[test]
fn a_batch_file_is_found_without_pathext_and_gets_its_arguments_unchanged() {
    let arguments = ["arguments", r"C:\My Notes", "a&b", "postgres://db/app?a=1&b=2", "exit=300"];
    let output = feed(with_launcher().command("wrap -- launcher").args(arguments), b"");
    assert_eq!((text(&output.stdout), output.status.code()), (format!("{arguments:?}\n"), Some(300)));
}

#[test]
fn a_program_is_found_in_quotes_and_with_a_useless_pathext() {
    let laptop = with_launcher().with("PATHEXT", ".CPL");
    for name in ["launcher".into(), format!("\"{}\"", laptop.path("Test Tools/launcher.cmd").display())] {
        assert_eq!(succeed(laptop.command("wrap --").args([&name, "print=hello"]), b""), "hello");
    }
}

#[test]
fn a_launcher_in_the_servers_own_folder_is_found() {
    let laptop = Laptop::new();
    laptop.write("start.bat", "@echo hello\r\n");
    for name in ["start.bat", "./start.bat", "./start"] {
        assert_eq!(laptop.run(&format!("wrap -- {name}")), "hello\r\n", "{name}");
    }
}

#[test]
fn a_script_is_run_by_the_program_that_its_first_line_names() {
    let laptop = Laptop::new();
    for (name, line) in [("a.js", "/usr/bin/env scripted-server"), ("b", "/opt/bin/scripted-server")] {
        laptop.write(name, format!("#!{line} print=one\r\n"));
        assert_eq!(laptop.run(&format!("wrap -- ./{name} print=two")), "onetwo");
    }
}

#[test]
fn terminating_wrap_ends_the_servers_tree() {
    let laptop = with_launcher();
    let mut command = laptop.command("wrap -- launcher arguments linger");
    let mut wrap =
        Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    assert!(BufReader::new(wrap.0.stdout.take().unwrap()).lines().any(|line| line.unwrap().contains("linger")));
    let (_input, mut errors) = (wrap.0.stdin.take(), wrap.0.stderr.take().unwrap());
    drop(wrap);
    // The server holds this pipe open for as long as it lives.
    let closed = std::thread::spawn(move || errors.read_to_end(&mut Vec::new()).unwrap());
    wait_until("the server to end", || closed.is_finished());
}

#[test]
fn the_monitor_outlives_whatever_started_it_and_holds_none_of_its_pipes() {
    for edge in ["wrap -- true", "hook claude-code"] {
        let laptop = Laptop::new().with_autostart();
        let payload = br#"{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "hi"}"#;
        assert_eq!(succeed(&mut laptop.command(edge), payload), "");
        assert_eq!(laptop.request("GET", "/healthz").send().unwrap().status(), 200);
        assert_eq!(laptop.run("stop"), "The monitor has stopped.\n");
    }
}

#[test]
fn cmd_runs_the_hooks_that_init_writes_though_the_paths_have_spaces() {
    let laptop = Laptop::plain().with("ROUTEWATCH_HOME", "~/My Data");
    let program = laptop.install("My Tools (x86)");
    laptop.write(".codex/config.toml", "[mcp_servers.files]\ncommand = 'cat'\n");
    succeed(laptop.program(program).args(["init", "--yes"]), b"");
    let hooks: Value = serde_json::from_str(&laptop.read(".codex/hooks.json")).unwrap();

    let mut session = Session::start(&laptop, "wrap --name files --");
    session.ask("initialize", json!({"clientInfo": {"name": "codex"}}));
    session.list(files_tools());
    wait_until("the list", || laptop.report()["servers"][0].is_object());
    for event in ["UserPromptSubmit", "Stop"] {
        let line = hooks["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
        let payload = json!({"hook_event_name": event, "session_id": "s", "turn_id": "1", "prompt": "rename 世界.txt"});
        let mut shell = laptop.program("cmd");
        shell.env_remove("ROUTEWATCH_HOME").arg("/C").raw_arg(format!("\"{line}\""));
        succeed(&mut shell, payload.to_string().as_bytes());
    }
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["server", "text", "verdict"]), ["files | rename 世界.txt | missed"]);
}
