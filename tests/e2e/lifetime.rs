//! Signals, exit codes and the server's process tree.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use libc::{SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSEGV, SIGTERM, SIGUSR1};

use crate::harness::*;

pub fn is_alive(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(pid: i32, signal: i32) {
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

fn spawn(command: &mut Command) -> Running {
    // Under nohup, or in the background of a script, these would stay ignored. SAFETY: `signal` may follow a fork.
    unsafe {
        command.pre_exec(|| {
            libc::signal(SIGHUP, libc::SIG_DFL);
            libc::signal(SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    Running(command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
}

fn wrap_script(laptop: &Laptop, script: &str) -> Running {
    spawn(laptop.command("wrap -- sh -c").arg(script))
}

fn pid_in(laptop: &Laptop, file: &str) -> i32 {
    wait_for(file, || laptop.read(file).trim().parse().ok())
}

#[test]
fn sigterm_ends_the_whole_tree_and_spares_the_monitor() {
    for closes_stdin in [true, false] {
        let laptop = Laptop::new().with_autostart();
        let mut wrap = wrap_script(&laptop, "sleep 600 & echo $! >pid; wait");
        let sleeper = pid_in(&laptop, "pid");
        laptop.metrics();
        let monitor =
            std::fs::read_to_string(format!("/proc/{}/status", laptop.monitor_state().unwrap()["pid"])).unwrap();
        assert!(
            !monitor.contains(&format!("PPid:\t{}\n", wrap.pid())),
            "a host that kills by tree would reach the monitor"
        );
        let _stdin = wrap.0.stdin.take().filter(|_| !closes_stdin);
        signal(wrap.pid(), SIGTERM);
        assert_eq!(wrap.exit().signal(), Some(SIGTERM));
        assert!(!is_alive(sleeper));
        assert_eq!(laptop.metrics().sum("connected_servers", ""), Some(0.0));
    }
}

#[test]
fn sigterm_ends_children_that_ignore_it_are_orphaned_or_have_their_own_session() {
    let laptop = Laptop::new();
    let script = r#"(sleep 600 & echo $! >orphan); setsid sleep 600 & echo $! >apart
        sh -c 'trap "" TERM; echo $$ >stubborn; exec sleep 600' & wait"#;
    let mut wrap = wrap_script(&laptop, script);
    let pids = ["orphan", "apart", "stubborn"].map(|file| pid_in(&laptop, file));
    signal(wrap.pid(), SIGTERM);
    wrap.exit();
    assert_eq!(pids.map(is_alive), [false; 3]);
}

#[test]
fn a_server_that_ignores_sigterm_is_killed_in_the_end() {
    let laptop = Laptop::new();
    let mut wrap = wrap_script(&laptop, "trap '' TERM; echo $$ >pid; exec sleep 600");
    let server = pid_in(&laptop, "pid");
    signal(wrap.pid(), SIGTERM);
    assert_eq!(wrap.exit().signal(), Some(SIGKILL));
    assert!(!is_alive(server));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn sigterm_leaves_nothing_under_npx() {
    let laptop = Laptop::new();
    laptop.write(
        "node_modules/.bin/lingerer",
        "#!/usr/bin/env node\nrequire('fs').writeFileSync('pid', `${process.pid}`); setInterval(() => {}, 1000)",
    );
    succeed(laptop.program("chmod").args(["+x", "node_modules/.bin/lingerer"]), b"");
    let mut wrap = spawn(&mut laptop.command("wrap -- npx --offline lingerer"));
    let server = pid_in(&laptop, "pid");
    signal(wrap.pid(), SIGTERM);
    wrap.exit();
    assert!(!is_alive(server));
}

#[test]
fn sigkill_takes_the_server_and_a_group_kill_takes_its_tree() {
    for kills_group in [false, true] {
        let laptop = Laptop::new().with_autostart();
        let wrap = wrap_script(&laptop, "echo $$ >server; sleep 600 & echo $! >pid; wait");
        let (sleeper, server) = (pid_in(&laptop, "pid"), pid_in(&laptop, "server"));
        laptop.metrics();
        signal(if kills_group { -wrap.pid() } else { wrap.pid() }, SIGKILL);
        wait_until("the server to die", || !is_alive(server));
        if !kills_group {
            signal(sleeper, SIGKILL);
        }
        wait_until("its child to die", || !is_alive(sleeper));
        wait_until("the monitor to notice", || laptop.metrics().sum("connected_servers", "") == Some(0.0));
    }
}

#[test]
fn signals_reach_the_server_which_decides_what_they_mean() {
    let laptop = Laptop::new();
    let script = "for s in HUP INT USR1; do trap \"echo $s\" $s; done; trap 'echo bye; exit 9' TERM
        echo ready; while :; do sleep 0.02; done";
    let mut wrap = wrap_script(&laptop, script);
    let mut lines = BufReader::new(wrap.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    for (sent, heard) in [(SIGHUP, "HUP"), (SIGINT, "INT"), (SIGUSR1, "USR1"), (SIGTERM, "bye")] {
        signal(wrap.pid(), sent);
        assert_eq!(lines.next().unwrap(), heard);
    }
    assert_eq!(wrap.exit().code(), Some(9));
}

#[test]
fn a_signal_that_the_host_ignores_stays_ignored() {
    let laptop = Laptop::new();
    let mut nohup = laptop.program("nohup");
    assert_eq!(succeed(nohup.args([ROUTEWATCH, "wrap", "--", "sh", "-c", "kill -HUP $$; echo alive"]), b""), "alive\n");
}

#[test]
fn a_server_that_crashes_ends_wrap_by_the_same_signal_while_stdin_is_open() {
    assert_eq!(wrap_script(&Laptop::new(), "ulimit -c 0; kill -SEGV $$").exit().signal(), Some(SIGSEGV));
}

#[test]
fn a_server_may_answer_after_stdin_closes() {
    assert_eq!(Laptop::new().run("wrap -- sh -c 'cat; sleep 0.5; echo late'"), "late\n");
}

#[test]
fn a_child_that_holds_stdout_neither_delays_the_exit_nor_is_killed() {
    let laptop = Laptop::new();
    let mut wrap = wrap_script(&laptop, "sleep 600 & echo $! >pid; exit 3");
    assert_eq!(wrap.exit().code(), Some(3));
    assert!(is_alive(pid_in(&laptop, "pid")));
    signal(pid_in(&laptop, "pid"), SIGKILL);
}

#[test]
fn a_child_that_keeps_writing_does_not_hide_the_servers_end() {
    assert_eq!(wrap_script(&Laptop::new(), "while echo x; do sleep 0.05; done & exit 3").exit().code(), Some(3));
}

#[test]
fn a_launcher_may_hand_its_pipes_to_the_server_and_leave() {
    let laptop = Laptop::new();
    let mut wrap =
        wrap_script(&laptop, "exec 3<&0; (sleep 0.6; echo up; read -r line; sleep 0.3; echo $line) <&3 & exit 0");
    let mut lines = BufReader::new(wrap.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "up");
    wrap.0.stdin.take().unwrap().write_all(b"hello\n").unwrap();
    assert_eq!(lines.next().unwrap(), "hello");
    assert!(wrap.exit().success());
}

#[test]
fn a_closed_pipe_is_passed_on_in_both_directions() {
    let laptop = Laptop::new();
    let mut unheard = spawn(&mut laptop.command("wrap -- yes"));
    drop(unheard.0.stdout.take());
    assert_eq!(unheard.exit().signal(), Some(SIGPIPE));

    let mut mute = wrap_script(&laptop, "exec sleep 600 <&- >&-");
    assert_eq!(mute.0.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap(), 0);
    wait_until("the host's writes to fail", || mute.0.stdin.as_mut().unwrap().write_all(b"x").is_err());
    assert!(is_alive(mute.pid()));
}

#[test]
fn the_end_of_eval_ends_a_server_that_ignores_the_end_of_its_input() {
    for ending in [libc::SIGTERM, libc::SIGKILL] {
        let laptop = Laptop::new();
        laptop.write("server.sh", "echo $$ > server.pid; exec sleep 600");
        laptop.write("suite.yaml", "server: sh server.sh\nintents:\n  - {id: a, query: rename it, expect: move_file}");
        let eval = spawn(&mut laptop.command("eval suite.yaml"));
        let server = pid_in(&laptop, "server.pid");
        signal(eval.pid(), ending);
        wait_until("the server's end", || !is_alive(server));
    }
}
