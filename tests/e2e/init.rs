//! `init`, its undo, and `doctor`.

use std::collections::BTreeMap;
use std::fs;
#[cfg(unix)]
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::*;

const SERVERS: &str = r#"{
  // mine
  "zebra": 1.50,
  "KEY": {
    "files": {
      "command": "cat", /* why */
      "args": [
        "-u" // unbuffered
      ],
      "env": {"TOKEN": "hush"}
    },
    "bare": {"command": "cat"},
    "web": {"url": "wss://example.test/mcp"},
  }
}
"#;
const TOML: &str = "# mine\nzebra = 1.50\n\n[mcp_servers.files]\ncommand = 'cat' # why\nargs = [\"-u\"] # unbuffered\n\n[mcp_servers.files.env]\nTOKEN = \"hush\"\n\n[mcp_servers.bare]\ncommand = \"cat\"\n\n[mcp_servers.web]\nurl = \"wss://example.test/mcp\"\n";

fn desktop() -> String {
    format!("{APP_DATA}/Claude/claude_desktop_config.json")
}

/// Each host's config, with the key of its servers.
fn configs() -> [(String, &'static str); 8] {
    [
        (desktop(), "mcpServers"),
        (".codeium/windsurf/mcp_config.json".into(), "mcpServers"),
        (".claude.json".into(), "mcpServers"),
        (".cursor/mcp.json".into(), "mcpServers"),
        (".gemini/settings.json".into(), "mcpServers"),
        (".copilot/mcp-config.json".into(), "mcpServers"),
        (format!("{APP_DATA}/Code/User/mcp.json"), "servers"),
        (".codex/config.toml".into(), "mcp_servers"),
    ]
}

fn content(file: &str, key: &str) -> String {
    if file.ends_with(".toml") { TOML.into() } else { SERVERS.replace("KEY", key) }
}

fn parsed(laptop: &Laptop, file: &str) -> Value {
    let text = laptop.read(file);
    let text = text.trim_start_matches('\u{feff}');
    if file.ends_with(".toml") {
        return toml_edit::de::from_str(text).unwrap();
    }
    jsonc_parser::cst::CstRootNode::parse(text, &Default::default()).unwrap().to_serde_value().unwrap()
}

/// Every file and folder outside routewatch's own.
pub fn snapshot(folder: &Path) -> BTreeMap<PathBuf, String> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let own = paths.filter(|path| !path.file_name().unwrap().to_str().unwrap().starts_with(".routewatch"));
    own.flat_map(|path| snapshot(&path).into_iter().chain([(path.clone(), text(&fs::read(&path).unwrap_or_default()))]))
        .collect()
}

#[test]
fn every_hosts_file_as_people_save_it_passes_through_init_and_undo() {
    let savings: [fn(String) -> String; 5] = [
        |clean| clean,
        |clean| format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        |clean| clean.replace("  ", "\t"),
        |clean| clean.trim_end().into(),
        |_| String::new(),
    ];
    for save in savings {
        let laptop = Laptop::new();
        configs().iter().for_each(|(file, key)| laptop.write(file, save(content(file, key))));
        let before = snapshot(&laptop.path(""));
        let shown = laptop.run("init --yes");
        assert!(!shown.contains("hush") && shown.contains("trust routewatch's hooks"), "{shown}");
        for (place, (file, key)) in configs().iter().enumerate().filter(|_| !save("x".into()).is_empty()) {
            let (servers, written) = (parsed(&laptop, file)[key].take(), laptop.read(file));
            let flags = if place < 2 { ["--capture", "--"].as_slice() } else { &["--"] };
            let arguments = |name, rest: &[&str]| json!([&["wrap", "--name", name], flags, rest].concat());
            assert_eq!(
                servers["files"],
                json!({"command": ROUTEWATCH, "args": arguments("files", &["cat", "-u"]), "env": {"TOKEN": "hush"}})
            );
            assert_eq!(servers["bare"]["args"], arguments("bare", &["cat"]));
            assert_eq!(servers["web"], json!({"url": "wss://example.test/mcp"}));
            let places = ["mine", "1.50", "why", "unbuffered", "bare"].map(|kept| written.find(kept).unwrap());
            assert!(
                places.is_sorted() && (!written.contains('\r') || !written.replace("\r\n", "").contains('\n')),
                "{written:?}"
            );
            assert!(
                shown.contains("leave web: its address is no plain http")
                    && shown.contains("Quit Claude Desktop first")
            );
        }
        for file in [
            ".claude/settings.json",
            ".cursor/hooks.json",
            ".gemini/settings.json",
            ".codex/hooks.json",
            ".copilot/hooks/routewatch.json",
        ] {
            assert!(parsed(&laptop, file)["hooks"].as_object().unwrap().len() >= 3, "{file}");
        }
        let after = snapshot(&laptop.path(""));
        assert!(laptop.run("init --yes").ends_with("Nothing to change.\n"));
        assert_eq!(snapshot(&laptop.path("")), after);
        laptop.run("init --undo --yes");
        assert_eq!(snapshot(&laptop.path("")), before);
    }
}

#[test]
fn undo_keeps_what_the_user_has_changed_since() {
    for (file, key) in configs() {
        let laptop = Laptop::new().with("ROUTEWATCH_HOME", "~/.routewatch elsewhere");
        laptop.write(&file, content(&file, key));
        laptop.run("init --yes");
        let home = laptop.path(".routewatch elsewhere");
        assert_eq!(parsed(&laptop, &file)[key]["bare"]["env"], json!({"ROUTEWATCH_HOME": home}));
        let edit = |text: String| {
            let text = text
                .replace("\"-u\"", "\"-v\"")
                .replace("[mcp_servers.web]", "[mcp_servers.new]\ncommand = \"tac\"\n\n[mcp_servers.web]");
            text.replace("\"web\":", "\"new\": {\"command\": \"tac\", \"args\": []},\n    \"web\":")
        };
        laptop.write(&file, edit(laptop.read(&file)));
        if file.contains("cursor") {
            assert!(laptop.run("init --yes").contains("wrap new"));
        }
        laptop.run("init --undo --yes");
        laptop.write(&format!("expected/{file}"), edit(content(&file, key)));
        assert_eq!(parsed(&laptop, &file), parsed(&laptop, &format!("expected/{file}")));
        assert!(
            ["mine", "why", "unbuffered"].iter().all(|comment| laptop.read(&file).contains(comment)),
            "{}",
            laptop.read(&file)
        );
    }
}

#[test]
fn undo_restores_the_layout_around_an_edit_and_finds_a_renamed_server() {
    let laptop = Laptop::new();
    let original = "model = \"a\"\n\n[mcp_servers.db]\ncommand = 'cat'\nargs = [\n  # \"--verbose\",\n]\n";
    laptop.write(".codex/config.toml", original);
    laptop.write(
        ".codex/hooks.json",
        json!({"hooks": {"Stop": [{"hooks": [{"command": "/src/routewatch/notify hook stop"}]}]}}).to_string(),
    );
    laptop.write(".cursor/mcp.json", json!({"mcpServers": {"db": {"command": "cat", "args": ["-u"]}}}).to_string());
    assert!(laptop.run("init --yes").contains("hook UserPromptSubmit, PreToolUse, Stop"));
    assert!(laptop.read(".cursor/mcp.json").contains(r#""--", "cat", "-u"]"#));
    laptop.write(".codex/config.toml", laptop.read(".codex/config.toml").replace("\"a\"", "\"b\""));
    laptop.write(".cursor/mcp.json", laptop.read(".cursor/mcp.json").replacen("\"db\"", "\"pg\"", 1));
    laptop.run("init --undo --yes");
    assert_eq!(laptop.read(".codex/config.toml"), original.replace("\"a\"", "\"b\""));
    assert_eq!(parsed(&laptop, ".cursor/mcp.json"), json!({"mcpServers": {"pg": {"command": "cat", "args": ["-u"]}}}));
}

#[test]
#[cfg(unix)]
fn the_users_own_hooks_wraps_link_and_mode_stay() {
    let laptop = Laptop::new();
    let theirs = json!({"hooks": [{"type": "command", "command": "say done"}]});
    laptop.write("dotfiles/settings.json", json!({"hooks": {"Stop": [theirs]}}).to_string());
    fs::set_permissions(laptop.path("dotfiles/settings.json"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(laptop.path(".claude")).unwrap();
    symlink(laptop.path("dotfiles/settings.json"), laptop.path(".claude/settings.json")).unwrap();
    let by_hand = json!({"command": "/opt/routewatch", "args": ["wrap", "--", "cat"]});
    laptop.write(
        ".claude.json",
        json!({"mcpServers": {"own": by_hand}, "projects": {"/a/b": {"mcpServers": {"local": {"command": "cat"}}}}})
            .to_string(),
    );

    let shown = laptop.run("init --yes");
    assert!(shown.contains("leave own: it is wrapped already") && shown.contains("wrap local"), "{shown}");
    let mut settings = parsed(&laptop, "dotfiles/settings.json");
    assert_eq!(settings["hooks"]["Stop"][0], theirs);
    settings["hooks"]["PreToolUse"][0]["hooks"].as_array_mut().unwrap().push(theirs["hooks"][0].clone());
    laptop.write(".claude/settings.json", settings.to_string());
    laptop.run("init --undo --yes");
    let left =
        json!({"hooks": {"Stop": [theirs], "PreToolUse": [{"matcher": "mcp__.*|^Skill$", "hooks": theirs["hooks"]}]}});
    assert_eq!(parsed(&laptop, "dotfiles/settings.json"), left);
    assert_eq!(parsed(&laptop, ".claude.json")["mcpServers"]["own"], by_hand);
    assert!(laptop.path(".claude/settings.json").is_symlink());
    assert_eq!(laptop.path("dotfiles/settings.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn nothing_changes_without_a_yes_and_a_shared_file_only_when_asked_for() {
    let laptop = Laptop::new();
    let servers = json!({"mcpServers": {"files": {"command": "cat"}}}).to_string();
    laptop.write(".cursor/mcp.json", &servers);
    laptop.write("project/.cursor/mcp.json", &servers);
    let before = snapshot(&laptop.path(""));
    let init = |flags: &str, answer: &[u8]| {
        succeed(laptop.command(&format!("init {flags}")).current_dir(laptop.path("project")), answer)
    };
    assert!(init("--dry-run", b"y\n").contains("  - cat\n"));
    assert!(init("", b"\n").replace('\\', "/").contains("What is recorded, in ~/.routewatch"));
    assert!(laptop.fail("init", 2).contains("--yes"));
    assert_eq!(snapshot(&laptop.path("")), before);
    assert!(!laptop.path(".routewatch").exists());

    assert!(init("", b"Y\n").contains("leave files: the project shares this file; --project"));
    assert!(laptop.read(".cursor/mcp.json") != servers && laptop.read("project/.cursor/mcp.json") == servers);
    init("--project --yes", b"");
    assert_eq!(parsed(&laptop, "project/.cursor/mcp.json")["mcpServers"]["files"]["command"], ROUTEWATCH);
    laptop.run("init --undo --yes");
    assert_eq!(snapshot(&laptop.path("")), before);
}

#[test]
fn a_config_that_cannot_be_parsed_is_named_with_its_line_and_holds_up_no_other() {
    let laptop = Laptop::new();
    let broken = [
        (".cursor/mcp.json", "{\n\"mcpServers\": {}\n\"token\": \"hush\"}", "line 2"),
        (".codex/config.toml", "a = 1\n\ntoken = hush\n", "line 3"),
        (
            ".claude.json",
            r#"{"mcpServers": {"a": {"command": "x"}}, "mcpServers": {"a": {"command": "y"}}}"#,
            "cannot edit",
        ),
    ];
    broken.iter().for_each(|(file, content, _)| laptop.write(file, content));
    laptop.write(&desktop(), content("", "mcpServers"));
    let errors = laptop.fail("init --yes", 2).replace('\\', "/");
    for (file, content, cause) in broken {
        assert!(errors.contains(&format!("~/{file} was not touched: {cause}")) && !errors.contains("hush"), "{errors}");
        assert_eq!(laptop.read(file), content);
    }
    assert!(laptop.read(&desktop()).contains("--capture"));
}

#[test]
#[cfg(unix)]
fn an_entry_and_its_hooks_work_with_a_bare_environment_after_an_upgrade_and_harm_nothing_once_it_is_gone() {
    let laptop = Laptop::new().with("ROUTEWATCH_HOME", "~/data");
    laptop.write("data/config.toml", "[monitor]\nautostart = false\n");
    let install = |version: &str| {
        let _ = (fs::remove_dir_all(laptop.path("cellar")), fs::remove_file(laptop.path("routewatch")));
        fs::create_dir_all(laptop.path(version)).unwrap();
        succeed(laptop.program("cp").arg(ROUTEWATCH).arg(version), b"");
        symlink(laptop.path(version).join("routewatch"), laptop.path("routewatch")).unwrap();
    };
    install("cellar/1");
    laptop.write(".gemini/settings.json", content("", "mcpServers"));
    succeed(laptop.program(laptop.path("routewatch")).args(["init", "--yes"]), b"");
    install("cellar/2");

    let settings = parsed(&laptop, ".gemini/settings.json");
    let (entry, hook) = (
        &settings["mcpServers"]["files"],
        settings["hooks"]["BeforeAgent"][0]["hooks"][0]["command"].as_str().unwrap(),
    );
    let bare = |program: &str| {
        let mut command = laptop.program(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", laptop.path("nowhere"));
        command
    };
    let mut server = bare(entry["command"].as_str().unwrap());
    server.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    assert_eq!(
        succeed(server.env("ROUTEWATCH_HOME", entry["env"]["ROUTEWATCH_HOME"].as_str().unwrap()), b"hi\n"),
        "hi\n"
    );
    let run_hook = || feed(bare("sh").args(["-c", hook]), br#"{"hook_event_name": "BeforeAgent", "prompt": "hi"}"#);
    assert_eq!(run_hook().stdout, b"{}\n");
    assert!(laptop.run("doctor").contains("hooks: fire"));

    fs::remove_file(laptop.path("routewatch")).unwrap();
    let orphaned = run_hook();
    assert!(orphaned.status.success() && orphaned.stdout.is_empty() && orphaned.stderr.is_empty());
    assert!(doctor(&laptop).contains("is not there, so the server cannot start"));
    laptop.run("init --yes");
    assert!(laptop.run("doctor").contains("\nNo problems.\n"));
}

/// What `doctor` says where it must find a problem.
fn doctor(laptop: &Laptop) -> String {
    let output = feed(&mut laptop.command("doctor"), b"");
    assert_eq!(output.status.code(), Some(1), "{}", text(&output.stdout));
    text(&output.stdout)
}

#[test]
#[cfg(unix)]
fn doctor_names_each_problem_with_its_cure() {
    let laptop = Laptop::new();
    assert!(doctor(&laptop).contains("! no server is wrapped\n    Run `routewatch init`."));

    laptop.write("bin/notes", "#!/usr/bin/env only-in-my-shell\n");
    fs::set_permissions(laptop.path("bin/notes"), fs::Permissions::from_mode(0o755)).unwrap();
    let original = json!({"mcpServers": {"files": {"command": "cat"}, "notes": {"command": laptop.path("bin/notes")}}})
        .to_string();
    laptop.write(&desktop(), &original);
    laptop.write(".codex/config.toml", TOML);
    laptop.run("init --yes");
    let mut session = laptop.connect_from("claude-desktop", "--name files --capture");
    session.quote("rename it", "move_file").call("read_file");
    session.close();
    let mut session = laptop.connect_from("codex", "--name files");
    session.call("move_file");
    session.close();
    let shown = doctor(&laptop);
    for part in [
        "files: wrapped; last traffic just now; 1 of 2 turns with text; all rates but those of misses and bypasses",
        "! notes: `only-in-my-shell` is not found on the bare PATH",
        "! hooks: registered, but calls come without them\n    Restart Codex, type /hooks",
        "! monitor: not running, with 1 turn waiting",
        "web: not wrapped: its address is no plain http",
        "shadow: lexical answers",
    ] {
        assert!(shown.contains(part), "{part} is not in\n{shown}");
    }

    laptop.write(&desktop(), original);
    let laptop = laptop.with("ROUTEWATCH_SHADOW_MODEL", "embedded").with("HF_HUB_OFFLINE", "1");
    let _monitor = laptop.serve();
    let shown = doctor(&laptop);
    for part in [
        "! files: no longer wrapped",
        "monitor: serves http://127.0.0.1:",
        "! shadow: does not work",
        "--model lexical",
    ] {
        assert!(shown.contains(part), "{part} is not in\n{shown}");
    }
}

#[test]
fn doctor_names_hooks_that_are_off_a_mistyped_variable_and_a_push_that_fails() {
    let closed = format!("127.0.0.1:{}", ports::lasting_port());
    let laptop = Laptop::new()
        .with("ROUTEWATCH_STORE_RETENSION", "1d")
        .with("ROUTEWATCH_OTLP_ENDPOINT", &format!("http://{closed}"));
    laptop.write(".codex/config.toml", "[features]\nhooks = false\n[mcp_servers.a]\ncommand = 'cat'\n");
    laptop.run("init --yes");
    let (shown, _) = laptop.exit_with("doctor", 1);
    for part in ["Remove `features.hooks`", "ROUTEWATCH_STORE_RETENSION is set", "OTLP: the push fails", "3 problems"] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
}

#[test]
fn devin_is_heard_under_its_own_name_and_once_though_it_runs_two_hook_files() {
    let laptop = Laptop::new().with("DEVIN_PROJECT_DIR", "/work");
    let folder = if cfg!(windows) { APP_DATA } else { ".config" };
    laptop.write(&format!("{folder}/devin/mcp_config.json"), r#"{"mcpServers": {"files": {"command": "cat"}}}"#);
    laptop.run("init --yes --host devin");
    assert!(laptop.read(&format!("{folder}/devin/config.json")).contains("hook windsurf"));
    let (mut session, chat) = (laptop.connect_from("devin", "--name files"), laptop.conversation("claude-code", "s"));
    let tell = |event: &str, fields: Value| {
        ["claude-code", "windsurf"].map(|file| chat.send_through(file, event, fields.clone()))
    };
    tell("UserPromptSubmit", json!({"prompt": "rename it"}));
    session.call_with(json!({"name": "move_file", "arguments": {}}));
    tell("PostToolUse", json!({"tool_name": "mcp__files__move_file", "tool_input": {}}));
    tell("Stop", json!({}));
    session.close();
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["host", "text", "calls", "verdict"]),
        ["windsurf | rename it | [move_file] | agree"]
    );
}
