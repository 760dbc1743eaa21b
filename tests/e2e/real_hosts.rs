//! Claude Code, Gemini CLI and Codex themselves, after `init`, against a scripted model and with no other network.

use std::path::Path;

use crate::harness::*;

const FIELDS: [&str; 6] = ["server", "host", "source", "text", "route", "calls"];

/// `imported` is how many of the three turns the host's transcripts can show.
fn check(host: &str, imported: usize) {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts/run_host.py");
    succeed(
        laptop
            .program("unshare")
            .args(["--map-root-user", "--net", "python3", "-B"])
            .arg(script)
            .args([host, ROUTEWATCH]),
        b"",
    );

    let expected = |source| {
        [
            format!("my-files | {host} | {source} | rename draft.txt to final.txt | called | [move_file]"),
            format!("my-files | {host} | {source} | list what is in this folder | elsewhere | []"),
            format!("my-files | {host} | {source} | what is the capital of France? | none | []"),
        ]
    };
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&FIELDS), expected("hook"));
    assert_eq!(laptop.turn_fields(&["verdict"])[0], "agree");
    let checkup = laptop.run("doctor");
    assert!(checkup.contains("3 of 3 turns with text; all rates\n") && checkup.contains("hooks: fire"), "{checkup}");

    assert!(laptop.run("import").starts_with("Imported 0 turns from 3 files."));
    assert_eq!(laptop.turn_fields(&FIELDS), expected("hook"));

    std::fs::remove_dir_all(laptop.path(".routewatch")).unwrap();
    assert!(laptop.run("import").contains("no catalogue is stored for: my-files."));
    laptop.run("import");
    assert_eq!(laptop.turn_fields(&FIELDS), expected("import")[..imported]);
}

#[test]
fn claude_code() {
    check("claude-code", 3);
}

#[test]
fn gemini() {
    check("gemini", 1);
}

#[test]
fn codex() {
    check("codex", 1);
}
