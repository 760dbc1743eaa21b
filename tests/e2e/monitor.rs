//! The monitor's life.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use crate::harness::*;

/// The monitors that edges have started for this home.
#[cfg(target_os = "linux")]
fn monitors(laptop: &Laptop) -> Vec<i32> {
    let home = format!("ROUTEWATCH_HOME={}\0", laptop.path(".routewatch").display());
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let read = |pid: i32, file| text(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default());
    pids.filter(|&pid| read(pid, "cmdline").contains("serve\0--detached") && read(pid, "environ").contains(&home))
        .collect()
}

#[test]
#[cfg(target_os = "linux")]
fn the_monitor_holds_no_pipe_folder_or_secret_of_the_host() {
    starts_a_harmless_monitor("wrap -- true");
    starts_a_harmless_monitor("hook claude-code");
}

#[cfg(target_os = "linux")]
fn starts_a_harmless_monitor(edge: &str) {
    let laptop = Laptop::new().with_autostart().with("SERVER_TOKEN", "s3cret").with("SystemDrive", "D:");
    let script = format!("\"$0\" {edge} 2>&1 7>&1 | cat");
    let payload = br#"{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "hi"}"#;
    assert_eq!(succeed(laptop.program("sh").args(["-c", &script, ROUTEWATCH]), payload), "");
    assert_eq!(laptop.request("GET", "/healthz").send().unwrap().status(), 200);
    let process = format!("/proc/{}", monitors(&laptop)[0]);
    let variables = text(&fs::read(format!("{process}/environ")).unwrap());
    assert!(!variables.contains("s3cret") && variables.contains("SystemDrive=D:"), "{variables}");
    assert_eq!(fs::read_link(format!("{process}/cwd")).unwrap().to_str(), Some("/"));
}

#[test]
fn ten_servers_started_at_once_share_one_monitor_and_lose_no_call() {
    let port = format!("127.0.0.1:{}", ports::lasting_port());
    let laptop = Laptop::new().with_autostart().with("ROUTEWATCH_MONITOR_LISTEN", &port);
    let gate = std::sync::Barrier::new(10);
    std::thread::scope(|scope| {
        for server in 0..10 {
            let (laptop, gate) = (&laptop, &gate);
            scope.spawn(move || {
                gate.wait();
                let mut session = Session::start(laptop, &format!("wrap --name s{server} --capture --"));
                session.list(files_tools());
                for turn in 0..20 {
                    session.quote(&format!("rename draft {turn}"), "move_file");
                }
                assert_eq!(session.close(), "");
            });
        }
    });
    wait_until("every verdict", || laptop.metrics().sum("replays_total", "verdict=agree") == Some(200.0));
    let metrics = laptop.metrics();
    assert!(
        (0..10).all(|server| metrics.sum("tool_calls_total", &format!("server=s{server} outcome=ok")) == Some(20.0))
    );
    assert_eq!(metrics.sum("events_dropped_total", ""), Some(0.0));
    #[cfg(target_os = "linux")]
    wait_until("the others to exit", || monitors(&laptop).len() == 1);
    assert_eq!(laptop.monitor_state().unwrap()["address"], port);
    assert_eq!(laptop.read(".routewatch/monitor.log").matches("serving").count(), 1);
}

#[test]
fn a_second_monitor_is_refused_until_the_first_is_stopped() {
    let laptop = Laptop::new();
    let mut first = laptop.serve();
    assert!(laptop.fail("serve", 2).contains("already running at http://127.0.0.1:"));
    assert_eq!(laptop.run("stop"), "The monitor has stopped.\n");
    assert!(first.exit().success());
    assert_eq!(laptop.run("stop"), "No monitor was running.\n");
    let mut second = laptop.serve();
    second.ask_to_stop();
    assert!(second.exit().success());
}

#[test]
fn a_monitor_whose_port_is_taken_replays_says_so_and_takes_the_port_when_it_can() {
    let squatter = TcpListener::bind(("127.0.0.1", ports::lasting_port())).unwrap();
    let laptop =
        Laptop::new().with_autostart().with("ROUTEWATCH_MONITOR_LISTEN", &squatter.local_addr().unwrap().to_string());
    assert!(laptop.fail("serve", 2).contains("another program has that port"));
    let mut session = laptop.connect("--capture");
    session.quote("rename it", "move_file");
    session.close();
    wait_until("the verdict", || laptop.turn_fields(&["verdict"]) == ["agree"]);
    assert!(laptop.run("report").contains("The monitor cannot listen on"));
    drop(squatter);
    assert_eq!(laptop.metrics().sum("scored_turns", ""), Some(1.0));
}

#[test]
#[cfg(target_os = "linux")]
fn a_monitor_ends_when_its_home_is_deleted() {
    let laptop = Laptop::new().with_autostart();
    laptop.run("wrap -- true");
    laptop.metrics();
    let monitor = monitors(&laptop)[0];
    fs::rename(laptop.path(".routewatch"), laptop.path("trash")).unwrap();
    wait_until("the monitor to end", || !crate::lifetime::is_alive(monitor));
}

#[test]
fn a_killed_workers_turns_are_taken_over_at_once() {
    let silent_hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let hub = format!("http://{}", silent_hub.local_addr().unwrap());
    let laptop = Laptop::new()
        .with("ROUTEWATCH_SHADOW_MODEL", "embedded")
        .with("HF_ENDPOINT", &hub)
        .with("NO_PROXY", "127.0.0.1");
    let mut session = laptop.connect("--capture");
    session.quote("rename it", "move_file");
    session.close();
    let monitor = laptop.serve();
    let _download = silent_hub.accept().unwrap();
    assert_eq!(laptop.metrics().sum("backlog_turns", ""), Some(1.0), "the monitor serves while it waits for its model");
    drop(monitor);
    assert_eq!(laptop.run("serve --once --model lexical"), "Worked off 1 waiting turn.\n");
    assert_eq!(laptop.turn_fields(&["shadow", "verdict"]), ["lexical | agree"]);
}

#[test]
fn workers_side_by_side_store_each_verdict_once_and_counters_survive_a_restart() {
    let laptop = Laptop::new();
    laptop.connect("").close();
    let monitor = laptop.serve();
    let turn = |id| json!({"id": id, "text": "rename it", "servers": ["files"]});
    assert_eq!(laptop.post_turns(json!((0..500).map(turn).collect::<Vec<_>>())).0, 200);
    std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(|| laptop.run("serve --once"))).len());
    drop(monitor);
    assert_eq!(laptop.turn_fields(&["verdict"]), ["missed"; 500]);
    assert_eq!(laptop.scrape_once().sum("replays_total", ""), Some(500.0));
}

#[test]
fn the_call_of_a_killed_edge_is_lost_and_its_turn_is_replayed() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.ask("tools/call", json!({"name": "move_file", "arguments": {"routewatch_request": "rename it"}}));
    let _monitor = laptop.serve();
    wait_until("the call", || !laptop.turns().is_empty());
    assert_eq!(laptop.metrics().sum("connected_servers", "server=files"), Some(1.0));
    drop(session);
    wait_until("the verdict", || laptop.turn_fields(&["verdict"]) == ["agree"]);
    assert_eq!(laptop.metrics().sum("tool_calls_total", "outcome=lost"), Some(1.0));
}
