//! What `init` and `doctor` make of hosts' own settings: where servers run, and whether hooks do.

use serde_json::{Value, json};

use crate::harness::*;

fn server() -> Value {
    json!({"files": {"command": "server"}})
}

fn doctor(laptop: &Laptop) -> String {
    text(&feed(&mut laptop.command("doctor"), b"").stdout)
}

#[test]
fn a_server_that_runs_elsewhere_is_left_alone_with_the_reason() {
    let gemini = |sandbox: Value| json!({"tools": {"sandbox": sandbox}, "mcpServers": server()}).to_string();
    let codex = |key: &str| format!("[mcp_servers.files]\ncommand = 'server'\n{key}\n");
    for (file, content, reason) in [
        (".gemini/settings.json", gemini(json!("docker")), Some("in a sandbox")),
        (".gemini/settings.json", gemini(json!(true)), Some("in a sandbox")),
        (".gemini/settings.json", gemini(json!({"enabled": true})), Some("in a sandbox")),
        (".gemini/settings.json", gemini(json!({"enabled": false, "command": "docker"})), None),
        (".codex/config.toml", codex("environment_id = 'devbox'"), Some("in another environment")),
        (".codex/config.toml", codex("experimental_environment = 'remote'"), Some("in another environment")),
        (".codex/config.toml", codex("environment_id = 'local'"), None),
    ] {
        let laptop = Laptop::plain();
        laptop.write(file, &content);
        let said = laptop.run("init --yes");
        assert_eq!(laptop.read(file) == content, reason.is_some(), "{content}");
        if let Some(reason) = reason {
            assert!(said.contains(reason) && doctor(&laptop).contains(reason), "{said}");
        }
    }
}

#[test]
fn a_server_that_one_of_the_users_projects_runs_elsewhere_is_left_alone() {
    let laptop = Laptop::plain();
    let project = laptop.path("other").display().to_string();
    let codex = format!("[mcp_servers.files]\ncommand = 'server'\n[projects.'{project}']\ntrust_level = 'trusted'\n");
    laptop.write(".codex/config.toml", &codex);
    laptop.write("other/.codex/config.toml", "[mcp_servers.files]\nenvironment_id = 'devbox'\n");
    laptop.write(".gemini/settings.json", json!({"mcpServers": server()}).to_string());
    laptop.write(".gemini/trustedFolders.json", json!({project: "TRUST_FOLDER"}).to_string());
    laptop.write("other/.gemini/settings.json", r#"{"tools": {"sandbox": "docker"}}"#);
    let said = laptop.run("init --yes");
    assert!(said.contains("in another environment") && said.contains("in one of your projects"), "{said}");
    assert!(!said.contains("wrap files"), "{said}");
}

#[test]
fn a_server_that_has_moved_into_a_sandbox_is_a_problem_until_init_unwraps_it() {
    let laptop = Laptop::plain();
    let original = json!({"mcpServers": server()}).to_string();
    laptop.write(".gemini/settings.json", &original);
    laptop.run("init --yes");
    laptop.write(".gemini/.env", "GEMINI_SANDBOX=podman\n");
    assert!(doctor(&laptop).contains("! files: wrapped, but Gemini CLI runs in a sandbox"));

    assert!(laptop.run("init --yes").contains("unwrap files"));
    let settings: Value = serde_json::from_str(&laptop.read(".gemini/settings.json")).unwrap();
    assert_eq!(settings["mcpServers"]["files"]["command"], server()["files"]["command"]);
    assert!(doctor(&laptop).contains("files: not wrapped: Gemini CLI runs in a sandbox"));
    laptop.run("init --undo --yes");
    assert_eq!(laptop.read(".gemini/settings.json"), original);
}

#[test]
fn a_projects_server_is_left_to_its_development_container() {
    let laptop = Laptop::plain();
    laptop.write(".vscode/mcp.json", json!({"servers": server()}).to_string());
    laptop.write(".devcontainer/devcontainer.json", "{}");
    assert!(laptop.run("init --yes --project --host vscode").contains("leave files: the project has a development"));
    assert!(laptop.with("REMOTE_CONTAINERS", "true").run("init --yes --project --host vscode").contains("wrap files"));
}

#[test]
fn a_file_that_two_hosts_read_is_wrapped_only_if_that_works_for_both() {
    let laptop = Laptop::plain();
    laptop.write(".mcp.json", json!({"mcpServers": server()}).to_string());
    laptop.write(".devcontainer.json", "{}");
    assert!(laptop.run("init --yes --project --host claude-code").contains("  wrap files"));
    laptop.write(".vscode/extensions/extensions.json", "[]");
    assert!(laptop.run("init --yes --project").contains("unwrap files"));
    assert!(laptop.run("init --yes --project").contains("Nothing to change"));
    assert!(!doctor(&laptop).contains("! files"));
}

#[test]
fn doctor_names_each_switch_that_turns_hooks_off() {
    for (host, file, setting, cure) in [
        ("claude-code", ".claude/settings.json", json!({"disableAllHooks": true}), "`disableAllHooks`"),
        ("claude-code", ".claude/settings.local.json", json!({"disableAllHooks": true}), "settings.local.json"),
        ("claude-code", ".claude/settings.json", json!({"env": {"CLAUDE_CODE_SIMPLE": "1"}}), "CLAUDE_CODE_SIMPLE"),
        ("gemini", ".gemini/settings.json", json!({"hooksConfig": {"enabled": false}}), "`hooksConfig.enabled`"),
        ("gemini", ".gemini/settings.json", json!({"hooksConfig": {"disabled": ["OURS"]}}), "`hooksConfig.disabled`"),
        ("copilot", ".copilot/settings.json", json!({"disableAllHooks": true}), "`disableAllHooks`"),
        ("vscode", ".vscode/settings.json", json!({"chat.useHooks": false}), "`chat.useHooks`"),
        ("vscode", ".vscode/settings.json", json!({"chat.hookFilesLocations": {"~/.copilot/hooks": false}}), "to true"),
    ] {
        let laptop = Laptop::plain();
        laptop.run(&format!("init --yes --host {host}"));
        assert!(!doctor(&laptop).contains("switched off"));
        let mut settings: Value = serde_json::from_str(&laptop.read(file)).unwrap_or(json!({}));
        let ours = settings["hooks"]["BeforeAgent"][0]["hooks"][0]["command"].to_string();
        let setting: Value = serde_json::from_str(&setting.to_string().replace("\"OURS\"", &ours)).unwrap();
        settings.as_object_mut().unwrap().extend(setting.as_object().unwrap().clone());
        laptop.write(file, settings.to_string());
        let said = doctor(&laptop);
        assert!(said.contains("! hooks: switched off") && said.contains(cure), "{setting}: {said}");
    }

    let laptop = Laptop::plain();
    laptop.run("init --yes --host codex");
    let key = format!("{}:pre_tool_use:0:0", laptop.path(".codex/hooks.json").display());
    laptop.write(".codex/config.toml", format!("[hooks.state.'{key}']\nenabled = false\n"));
    assert!(doctor(&laptop).contains("enable routewatch's hooks"));
}

#[test]
fn the_hooks_of_an_earlier_release_are_replaced_by_init_and_removed_by_its_undo() {
    let with_old_hook = |old: &str| {
        let laptop = Laptop::plain();
        laptop.run("init --yes --host cursor");
        let written = laptop.read(".cursor/hooks.json");
        let command = serde_json::from_str::<Value>(&written).unwrap()["hooks"]["stop"][0]["command"].to_string();
        laptop.write(".cursor/hooks.json", written.replace(&command, &json!(old).to_string()));
        (laptop, written)
    };
    for old in [
        r"try { & 'C:\My Tools\routewatch.exe' hook cursor } catch {}",
        r#""C:\My Tools\routewatch.exe" hook cursor"#,
        "'/opt/my tools/routewatch' hook cursor 2>/dev/null || true",
    ] {
        let (laptop, written) = with_old_hook(old);
        laptop.run("init --yes");
        assert_eq!(laptop.read(".cursor/hooks.json"), written);
        let (laptop, _) = with_old_hook(old);
        laptop.run("init --undo --yes");
        assert!(!laptop.read(".cursor/hooks.json").contains("routewatch"), "{old}");
    }
}

#[test]
fn a_folder_is_excluded_however_a_host_spells_it_and_encodes_the_payload() {
    let laptop = Laptop::plain();
    laptop.write("Zoë's diary/notes.txt", "");
    let diary = laptop.path("Zoë's diary").to_str().unwrap().to_owned();
    laptop.write(".routewatch/config.toml", format!("[privacy]\nexclude_folders = [{}]\n", json!(diary)));
    let is_recorded = |folder: &str, prompt: &str| {
        let payload = json!({"hook_event_name": "beforeSubmitPrompt", "conversation_id": "c", "prompt": prompt, "workspace_roots": [folder]});
        let piped: Vec<u8> = format!("\u{feff}{payload}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        succeed(&mut laptop.command("hook cursor"), &piped);
        laptop.stored().iter().any(|file| text(&std::fs::read(file).unwrap_or_default()).contains(prompt))
    };
    let slashed = format!("/{}", diary.replace('\\', "/").trim_start_matches('/'));
    let address = format!("file://{}", slashed.replace(':', "%3A").replace(' ', "%20").replace('ë', "%C3%AB"));
    for folder in [&slashed, &address, &format!("{slashed}/gone"), &format!("{slashed}-tools/../Zoë's diary")] {
        assert!(!is_recorded(folder, "dear diary"), "{folder}");
    }
    assert!(is_recorded(&format!("{slashed}-tools"), "grüße"));
}

#[test]
fn a_server_stays_unwrapped_where_the_host_admits_it_by_its_command() {
    let laptop = Laptop::plain();
    laptop.write(".claude.json", json!({"mcpServers": server()}).to_string());
    laptop.write(".claude/settings.json", json!({"allowedMcpServers": [{"serverCommand": ["server"]}]}).to_string());
    assert!(laptop.run("init --yes").contains("leave files: the host allows or denies servers by their commands"));
    assert!(!laptop.read(".claude.json").contains("wrap"));
}

#[test]
fn entries_with_one_name_are_one_server_only_if_they_run_one_program() {
    let laptop = Laptop::plain();
    let config = |package: &str| json!({"mcpServers": {"db": {"command": "npx", "args": ["-y", package]}}}).to_string();
    let files =
        [(".claude.json", "postgres@1"), (".cursor/mcp.json", "sqlite"), (".gemini/settings.json", "postgres@2")];
    files.iter().for_each(|(file, package)| laptop.write(file, config(package)));
    let name = |file| serde_json::from_str::<Value>(&laptop.read(file)).unwrap()["mcpServers"]["db"]["args"][2].clone();
    laptop.run("init --yes");
    assert_eq!(files.map(|(file, _)| name(file)), ["db", "db+sqlite", "db"]);
    assert!(laptop.run("init --yes").contains("Nothing to change."));

    // An earlier release gave both the same name.
    laptop.write(".cursor/mcp.json", laptop.read(".cursor/mcp.json").replace("db+sqlite", "db"));
    laptop.run("init --yes");
    assert_eq!(name(".cursor/mcp.json"), "db+sqlite");
    laptop.run("init --undo --yes");
    for (file, package) in files {
        assert_eq!(laptop.read(file).replace(char::is_whitespace, ""), config(package));
    }
}
