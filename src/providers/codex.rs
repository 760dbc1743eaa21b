//! Codex as a model. It gets a home of its own, since no setting keeps out the `AGENTS.md` in the user's.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::regex;
use serde_json::{Value, json};

use super::dialect::{Reply, Request, items, sum, words};
use super::login::{
    Folder, Login, Outcome, Program, Route, message, only, printed, settings, start, system_with_tools,
};
use super::{Access, Provider};

pub static PROVIDER: Provider = Provider {
    name: "codex",
    key_variables: &["CODEX_API_KEY"],
    // Its gateway is named in its config.
    gateway_variables: &[],
    access: Access::Login(Program {
        title: "Codex",
        maker: "OpenAI",
        small_model: "gpt-6-luna",
        command: "codex",
        oldest: [0, 177, 3],
        folder: ("CODEX_HOME", ".codex"),
        prepare,
        run,
    }),
};

/// The settings that say how its model is reached.
const KEPT: [&str; 6] = [
    "model_provider",
    "model_providers",
    "openai_base_url",
    "chatgpt_base_url",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
];
const ISOLATION: &str = r#"
approval_policy = "never"
sandbox_mode = "read-only"
web_search = "disabled"
notify = []
project_doc_max_bytes = 0
check_for_update_on_startup = false
include_apps_instructions = false
include_collaboration_mode_instructions = false
include_environment_context = false
include_permissions_instructions = false
agents.enabled = false
analytics.enabled = false
history.persistence = "none"
otel.log_user_prompt = false
skills = { include_instructions = false, bundled.enabled = false }
tools = { experimental_request_user_input.enabled = false, update_plan.enabled = false }

[features]
apps = false
daemon_auto_start = false
goals = false
hooks = false
image_generation = false
memories = false
multi_agent = false
plugins = false
shell_snapshot = false
shell_tool = false
sleep_tool = false
unified_exec = false
view_image = false
# With these, the system prompt is sent twice.
incremental_tools = false
incremental_tools_legacy = false
# With this, it waits for ever for a provider that is down.
unbounded_connection_retries = false
"#;

fn prepare(login: &Login) -> Result<Route> {
    let mut own = settings(&login.folder.join("config.toml"))?;
    if let Some(profile) = own["profile"].as_str().and_then(|name| own["profiles"][name].as_object()).cloned() {
        profile.into_iter().for_each(|(key, value)| own[key] = value);
    }
    let name = own["model_provider"].as_str().unwrap_or("openai");
    let provider = &own["model_providers"][name];

    let mut variables = login.variables_like(&["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_", "CODEX_OSS_"]);
    let needs_login = name == "openai" || provider["requires_openai_auth"] == true;
    ensure!(
        !needs_login
            || login.folder.join("auth.json").exists()
            || ["CODEX_API_KEY", "CODEX_ACCESS_TOKEN"].iter().any(|name| variables.contains_key(*name)),
        "it has no login in {}. One in the system's keyring cannot be had without your own instructions and history. \
         Set `cli_auth_credentials_store = \"file\"` in its config.toml, and run `codex login`.",
        login.folder.join("auth.json").display()
    );
    let in_headers = provider["env_http_headers"].as_object().into_iter().flat_map(|headers| headers.values());
    for named in in_headers.chain([&provider["env_key"]]).filter_map(Value::as_str) {
        if let Some(value) = login.variables.get(named) {
            variables.insert(named.into(), value.clone());
        }
    }
    if let Some(key) = provider["env_key"].as_str() {
        ensure!(
            variables.contains_key(key) || login.folder.join(".env").exists(),
            "its provider needs {key}. Write `{key}=KEY` in codex.env, beside routewatch's config.toml."
        );
    }
    if name.starts_with("amazon-bedrock") {
        variables.extend(login.variables_like(&["AWS_"]));
    }

    let config = only(&own, &KEPT);
    let folder = Folder::new()?;
    let servers = printed(in_own_home(login, &config, &folder)?.args(["mcp", "list", "--json"]))?;
    let servers: Value = serde_json::from_str(&servers).ok().context("it does not start. Try `codex exec hello`.")?;
    ensure!(
        items(&servers).iter().all(|server| server["enabled"] == false),
        "this machine's administrator gives it MCP servers, which cannot be left out. Choose another shadow."
    );
    let catalog = catalog(login, &config, &folder)?;

    let gateway = match name {
        "openai" => own["openai_base_url"].as_str(),
        _ => provider["base_url"].as_str().or(Some(name)),
    };
    Ok(Route {
        model: gateway.and(own["model"].as_str()).map(Into::into),
        gateway: gateway.map(Into::into),
        variables,
        settings: json!({"config": config, "catalog": catalog}),
    })
}

/// Codex's own list of models, less the tools that it gives to each whatever the settings say.
fn catalog(login: &Login, config: &Value, folder: &Folder) -> Result<Value> {
    let printed = printed(in_own_home(login, config, folder)?.args(["debug", "models", "--bundled"]))?;
    let listed: Value = serde_json::from_str(&printed).ok().context("`codex debug models` gave no models")?;
    let mut models = items(&listed["models"]).to_vec();
    for model in models.iter_mut().filter(|model| model.is_object()) {
        // The faster tier spends more of the user's quota.
        for key in ["tool_mode", "apply_patch_tool_type", "multi_agent_version", "default_service_tier"] {
            model[key] = Value::Null;
        }
        model["experimental_supported_tools"] = json!([]);
        model["supports_search_tool"] = false.into();
        model["shell_type"] = "disabled".into();
    }
    Ok(json!({"models": models}))
}

/// Writes a home into the folder. The login is linked, so that a token that Codex renews is renewed for the user too.
fn in_own_home(login: &Login, config: &Value, folder: &Folder) -> Result<Command> {
    let (home, mut config) = (folder.path().join("home"), config.clone());
    let isolation: serde_json::Map<String, Value> = toml_edit::de::from_str(ISOLATION)?;
    isolation.into_iter().for_each(|(key, value)| config[key] = value);
    folder.write("home/config.toml", toml_edit::ser::to_string(&config)?)?;
    #[cfg(unix)]
    let link = std::os::unix::fs::symlink;
    #[cfg(not(unix))]
    let link = std::fs::hard_link;
    // Its `.env` may hold a provider's key.
    for name in ["auth.json", ".env"] {
        if login.folder.join(name).exists() && !home.join(name).exists() {
            link(login.folder.join(name), home.join(name))
                .context("its login cannot be linked into a temporary folder")?;
        }
    }
    let mut codex = login.command(folder)?;
    codex.env("CODEX_HOME", &home).env_remove("CODEX_SQLITE_HOME");
    Ok(codex)
}

fn run(login: &Login, asked: &Request, folder: &Folder) -> Result<Outcome> {
    let mut config = login.route.settings["config"].clone();
    config["model_instructions_file"] = json!(folder.write("system.txt", system_with_tools(asked))?);
    config["model_catalog_json"] = json!(folder.write("models.json", &login.route.settings["catalog"])?);
    let mut codex = in_own_home(login, &config, folder)?;
    codex.args(["exec", "--json", "--ephemeral", "--ignore-rules", "--skip-git-repo-check"]);
    codex.arg(format!("--model={}", login.model()));
    if let Some(schema) = asked.schema {
        codex.arg("--output-schema").arg(folder.write("schema.json", schema)?);
    }
    // Codex sends a skill's whole file for `$name`, even with skills left out of the prompt.
    // A word joiner is invisible, and parts the sign from the name.
    let text = regex!(r"\$([0-9_:-]*[A-Za-z])").replace_all(&message(asked, ""), "$$\u{2060}$1").into_owned();
    outcome(&start(codex.arg("-"), asked.time_limit())?.finish(text)?)
}

fn outcome(events: &[Value]) -> Result<Outcome> {
    let done: Vec<&Value> = events.iter().filter_map(|event| event.get("item")).collect();
    ensure!(
        done.iter().all(|item| ["agent_message", "reasoning", "error"].iter().any(|kind| item["type"] == *kind)),
        "it gave its model a tool. Choose another shadow."
    );
    let end = events.iter().find(|event| event["type"] == "turn.completed" || event["type"] == "turn.failed");
    let end = end.context("it did not start. Try `codex exec hello`.")?;
    if let Some(said) = end["error"]["message"].as_str() {
        // It gives the bare body of a 400, and names other statuses.
        let status = if said.starts_with('{') {
            Some(400)
        } else {
            regex!(r"status:? (\d{3})").captures(said).and_then(|found| found[1].parse().ok())
        };
        return Ok(Outcome::Refused(status, said.into()));
    }
    Ok(Outcome::Replied(Reply {
        text: words(done.iter().rfind(|item| item["type"] == "agent_message").map(|item| &item["text"])),
        tokens_in: sum(&end["usage"], &["input_tokens"]),
        tokens_out: sum(&end["usage"], &["output_tokens"]),
        ..Reply::default()
    }))
}
