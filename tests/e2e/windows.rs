//! Batch files, spaces and process lifetime on Windows.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

/// `wrap -- echoargs`, where `echoargs.cmd` holds `script` and lies on PATH in a folder with a space.
fn wrap_batch(folder: &Path, script: &str) -> Command {
    let tools = folder.join("Test Tools");
    std::fs::create_dir_all(&tools).unwrap();
    std::fs::write(tools.join("echoargs.cmd"), format!("@echo off\r\n{script}\r\n")).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let mut wrap = Command::new(env!("CARGO_BIN_EXE_routewatch"));
    wrap.env("PATH", std::env::join_paths(std::iter::once(tools).chain(std::env::split_paths(&path))).unwrap());
    wrap.env("ROUTEWATCH_HOME", folder.join("home")).env("ROUTEWATCH_MONITOR_AUTOSTART", "false");
    wrap.args(["wrap", "--", "echoargs"]);
    wrap
}

/// A batch line that, like `npx.cmd`, hands its arguments to a real program: this one, as [`helper`].
fn run_helper() -> String {
    let program = std::env::current_exe().unwrap();
    format!("\"{}\" --ignored --nocapture --exact windows::helper -- %*", program.display())
}

#[test]
#[ignore = "the server that the other tests start"]
fn helper() {
    let arguments: Vec<String> = std::env::args().skip_while(|argument| argument != "--").skip(1).collect();
    println!("\narguments: {arguments:?}");
    if arguments == ["linger"] {
        std::thread::sleep(std::time::Duration::from_secs(600));
    }
}

#[test]
fn a_batch_file_is_found_and_gets_its_arguments_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = [r"C:\My Notes", "a&b", "100%"];
    let output =
        wrap_batch(folder.path(), &format!("{}\r\nexit /b 300", run_helper())).args(arguments).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains(&format!("arguments: {arguments:?}")), "{output:?}");
    assert_eq!(output.status.code(), Some(300));
}

#[test]
fn terminating_wrap_ends_the_servers_tree() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = wrap_batch(folder.path(), &run_helper());
    let mut wrap =
        command.arg("linger").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(wrap.stdout.take().unwrap()).lines().any(|line| line.unwrap().contains("linger")));
    wrap.kill().unwrap();
    wrap.wait().unwrap();
    // The helper holds stderr open for as long as it lives.
    assert_eq!(wrap.stderr.take().unwrap().read_to_end(&mut Vec::new()).unwrap(), 0);
}

#[test]
fn the_monitor_outlives_wrap_and_holds_none_of_its_pipes() {
    let folder = tempfile::tempdir().unwrap();
    let mut wrap = wrap_batch(folder.path(), "echo hello");
    wrap.env("ROUTEWATCH_MONITOR_AUTOSTART", "true").env("ROUTEWATCH_MONITOR_LISTEN", "127.0.0.1:0");
    assert_eq!(wrap.output().unwrap().stdout, b"hello\r\n");
    let home = folder.path().join("home");
    (0..600)
        .take_while(|_| !home.join("run/monitor.json").exists())
        .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(100)));
    let stop =
        Command::new(env!("CARGO_BIN_EXE_routewatch")).arg("stop").env("ROUTEWATCH_HOME", &home).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&stop.stdout), "The monitor has stopped.\n");
}
