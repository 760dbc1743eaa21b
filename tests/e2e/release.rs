//! What a release is made of, as far as it can be tried without publishing.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::harness::*;

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn the_npm_launcher_is_as_transparent_as_the_binary() {
    let laptop = Laptop::plain().with("npm_config_offline", "true").with("npm_config_update_notifier", "false");
    let platform = succeed(laptop.program("node").args(["-p", "`${process.platform}-${process.arch}`"]), b"");
    succeed(
        laptop
            .program("node")
            .arg(project_file("npm/pack.js"))
            .arg("packed")
            .arg(format!("{}={ROUTEWATCH}", platform.trim())),
        b"",
    );
    laptop.write("package.json", "{}");
    let packages = fs::read_dir(laptop.path("packed")).unwrap().map(|package| package.unwrap().path());
    succeed(laptop.program("npm").args(["install", "--no-audit"]).args(packages), b"");

    let sent = b"{\"a\": 1.50}\r\n\xff no newline";
    let output = feed(laptop.program("npx").args(["-y", "routewatch", "wrap", "--", "sh", "-c", "cat; exit 7"]), sent);
    assert_eq!((output.stdout.as_slice(), output.status.code()), (&sent[..], Some(7)));

    let launcher = || laptop.program(laptop.path("node_modules/.bin/routewatch"));
    let mut waiting = launcher();
    let waiting =
        waiting.args(["wrap", "--", "sh", "-c", "echo; exec sleep 600"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut waiting = Running(waiting.spawn().unwrap());
    let mut lines = BufReader::new(waiting.0.stdout.take().unwrap()).lines();
    lines.next();
    // SAFETY: it signals a child of this test.
    unsafe { libc::kill(waiting.pid(), libc::SIGTERM) };
    assert!(waiting.exit().signal() == Some(libc::SIGTERM) && lines.next().is_none(), "the server has ended too");

    fs::remove_dir_all(laptop.path(&format!("node_modules/routewatch-{}", platform.trim()))).unwrap();
    assert!(text(&feed(launcher().arg("report"), b"").stderr).contains("is not installed"));
    assert_eq!(succeed(launcher().args(["hook", "claude-code"]), b""), "");
}

#[test]
fn the_archive_is_where_binstall_looks_and_its_completions_complete() {
    let laptop = Laptop::plain();
    succeed(laptop.program(project_file("scripts/archive")).args([ROUTEWATCH, "a-target", "dist"]), b"");
    let manifest: toml_edit::DocumentMut = fs::read_to_string(project_file("Cargo.toml")).unwrap().parse().unwrap();
    let filled = |key: &str| {
        let template = manifest["package"]["metadata"]["binstall"][key].as_str().unwrap();
        let values =
            [("{ name }", "routewatch"), ("{ bin }", "routewatch"), ("{ target }", "a-target"), ("{ binary-ext }", "")];
        values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value))
    };
    succeed(
        laptop.program("tar").arg("-xzf").arg(format!("dist/{}", filled("pkg-url").rsplit('/').next().unwrap())),
        b"",
    );
    assert!(succeed(laptop.program(laptop.path(&filled("bin-dir"))).arg("--version"), b"").starts_with("routewatch "));

    let complete = |words: &str| {
        let script = format!(
            r#". routewatch-a-target/completions/routewatch.bash; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _routewatch routewatch "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        succeed(laptop.program("bash").args(["-c", &script]), b"")
    };
    assert_eq!([complete("routewatch de"), complete("routewatch purge --ol")], ["demo\n", "--older-than\n"]);
}
