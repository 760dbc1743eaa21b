//! `init` and the entries of remote servers.

use serde_json::{Value, json};

use crate::harness::*;

/// Serves `/open`, `/locked`, which wants a login at once, and `/lazy`, which only publishes that it has one.
fn servers() -> String {
    let upstream = http::Upstream::start();
    let origin = format!("http://{}", upstream.address);
    std::thread::spawn(move || {
        for (request, mut wire) in upstream.requests() {
            match request.line.split(' ').nth(1).unwrap() {
                "/locked" => wire.send("HTTP/1.1 401 No", ""),
                "/.well-known/oauth-protected-resource/lazy" => wire.reply("", &json!({"resource": "x"})),
                _ => wire.send("HTTP/1.1 400 No", ""),
            };
        }
    });
    origin
}

#[test]
fn an_entry_is_wrapped_only_where_its_login_survives_and_undo_keeps_later_edits() {
    let (laptop, origin) = (Laptop::new(), servers());
    let entry = |path: &str| json!({"type": "http", "url": format!("{origin}/{path}")});
    let mut config = json!({"mcpServers": {
        "open": entry("open"), "locked": entry("locked"), "lazy": entry("lazy"), "keyed": entry("locked"), "set-up": entry("open"),
        "varying": {"type": "http", "url": "${BASE}/mcp"},
    }});
    config["mcpServers"]["keyed"]["headers"] = json!({"Authorization": "Bearer hush", "X-Team": "${TEAM}"});
    config["mcpServers"]["set-up"]["oauth"] = json!({});
    laptop.write(".claude.json", format!("{config:#}"));

    let shown = laptop.run("init --yes");
    assert_eq!((shown.matches("the host signs in to it").count(), shown.contains("hush")), (3, false), "{shown}");
    assert!(shown.contains("leave varying: it could not be asked"), "{shown}");
    let servers = serde_json::from_str::<Value>(&laptop.read(".claude.json")).unwrap()["mcpServers"].take();
    let arguments = format!(
        "wrap --name keyed --url {origin}/locked --header-env Authorization=MCP_HEADER_1 --header-env X-Team=MCP_HEADER_2"
    );
    let variables = json!({"MCP_HEADER_1": "Bearer hush", "MCP_HEADER_2": "${TEAM}"});
    assert_eq!(
        servers["keyed"],
        json!({"type": "stdio", "command": ROUTEWATCH, "args": shlex::split(&arguments), "env": variables})
    );
    assert_eq!((&servers["open"]["command"], &servers["lazy"]), (&ROUTEWATCH.into(), &entry("lazy")));
    assert!(laptop.run("init --yes").contains("Nothing to change") && laptop.run("doctor").contains("keyed: wrapped"));

    laptop.write(
        ".claude.json",
        laptop
            .read(".claude.json")
            .replace("hush", "rotated")
            .replace("\"X-Team=MCP_HEADER_2\"", "\"X-Team=MCP_HEADER_2\", \"--header\", \"X-New: 1\""),
    );
    laptop.run("init --undo --yes");
    config["mcpServers"]["keyed"]["headers"]["Authorization"] = "Bearer rotated".into();
    config["mcpServers"]["keyed"]["headers"]["X-New"] = "1".into();
    assert_eq!(serde_json::from_str::<Value>(&laptop.read(".claude.json")).unwrap(), config);
}

#[test]
fn codex_is_told_to_pass_on_the_variables_that_its_entry_named() {
    let laptop = Laptop::new();
    let config = format!(
        "[mcp_servers.web]\nurl = '{}/locked' # mine\nbearer_token_env_var = 'TOKEN'\nenv_http_headers = {{ X-Team = 'TEAM' }}\n\n\
         [mcp_servers.web.http_headers]\nX-Region = 'eu'\n",
        servers()
    );
    laptop.write(".codex/config.toml", &config);
    laptop.run("init --yes");
    let entry =
        toml_edit::de::from_str::<Value>(&laptop.read(".codex/config.toml")).unwrap()["mcp_servers"]["web"].take();
    assert_eq!((&entry["env_vars"], &entry["env"]), (&json!(["TOKEN", "TEAM"]), &json!({"MCP_HEADER_1": "eu"})));
    assert!(
        entry["args"].to_string().ends_with(r#""Authorization: Bearer ${TOKEN}","--header","X-Team: ${TEAM:-}"]"#),
        "{entry}"
    );
    laptop.run("init --undo --yes");
    assert_eq!(laptop.read(".codex/config.toml"), config);
}

#[test]
fn a_key_that_cannot_be_tried_is_trusted_where_the_server_names_no_login() {
    let (laptop, origin) = (Laptop::new(), servers());
    let entry = |key: &str| json!({"type": "http", "url": format!("{origin}/locked"), "headers": {"X-Api-Key": key}});
    laptop.write(".claude.json", json!({"mcpServers": {"a": entry("${UNSET}"), "b": entry("wrong")}}).to_string());
    let shown = laptop.run("init --dry-run");
    assert!(shown.contains("wrap a\n") && shown.contains("leave b:"), "{shown}");
}

#[test]
fn doctor_names_a_wrapped_entry_whose_server_wants_a_login() {
    let (laptop, origin) = (Laptop::new(), servers());
    let entry = json!({"type": "http", "url": format!("{origin}/open"), "headers": {"X-Team": "billing"}});
    laptop.write(".claude.json", json!({"mcpServers": {"web": entry}}).to_string());
    laptop.run("init --yes");
    assert!(laptop.run("doctor").contains("web: wrapped"));

    laptop.write(".claude.json", laptop.read(".claude.json").replace("/open", "/locked"));
    let (shown, _) = laptop.exit_with("doctor", 1);
    assert!(shown.contains("! web: its server wants a login"), "{shown}");
}

#[test]
fn the_server_of_a_project_is_asked_without_the_users_variables() {
    let (laptop, upstream) = (Laptop::new(), http::Upstream::start());
    let headers = json!({"X-Api-Key": "${KEY}", "X-Team": "billing"});
    let entry = json!({"type": "http", "url": format!("http://{}/mcp", upstream.address), "headers": headers});
    laptop.write(".claude.json", "{}");
    laptop.write("project/.mcp.json", json!({"mcpServers": {"a": entry}}).to_string());
    let asked = std::thread::spawn(move || {
        let (request, mut wire) = upstream.requests().next().unwrap();
        wire.send("HTTP/1.1 403 No", "");
        ["x-api-key", "x-team"].map(|name| request.header(name).to_owned())
    });
    succeed(laptop.command("init --dry-run --project").env("KEY", "hush").current_dir(laptop.path("project")), b"");
    assert_eq!(asked.join().unwrap(), ["", "billing"]);
}
