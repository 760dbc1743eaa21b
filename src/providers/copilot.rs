//! Copilot CLI as a model, with a home of its own, since it always saves its sessions.
//!
//! It is run as its SDK runs it, over JSON-RPC. Only so does it take a schema, and drop its own prompt of 8 kB. In that
//! mode it ignores the user's own provider, which is therefore named in each request.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::dialect::{Reply, Request, header_lines, items, sum, words};
use super::login::{
    FORCED_HOOK, Folder, Login, Outcome, Program, Route, message, only, settings, start, system_with_tools,
};
use super::{Access, Provider};

pub static PROVIDER: Provider = Provider {
    name: "copilot",
    key_variables: &["COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"],
    gateway_variables: &[
        "COPILOT_PROVIDER_BASE_URL",
        "COPILOT_PROVIDER_GHES_HOST",
        "COPILOT_PROVIDERS_CONFIG",
        "COPILOT_API_URL",
        "COPILOT_GH_HOST",
    ],
    access: Access::Login(Program {
        title: "Copilot CLI",
        maker: "GitHub",
        small_model: "gpt-6-luna",
        command: "copilot",
        oldest: [1, 0, 102],
        folder: ("COPILOT_HOME", ".copilot"),
        prepare,
        run,
    }),
};

/// The settings that say who is logged in, and how GitHub is reached. A token is here only if there is no keychain.
const KEPT: [&str; 10] = [
    "lastLoggedInUser",
    "loggedInUsers",
    "authTokens",
    "copilotTokens",
    "last_logged_in_user",
    "logged_in_users",
    "copilot_tokens",
    "storeTokenPlaintext",
    "proxyUrl",
    "proxyKerberosServicePrincipal",
];
const TOKENS: [&str; 3] = ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];
const NOT_STARTED: &str = "it did not start. Run `copilot` to check its login and that it has the model.";
const PROVIDER_PREFIX: &str = "COPILOT_PROVIDER_";

fn prepare(login: &Login) -> Result<Route> {
    let own = ["COPILOT_PROVIDER", "COPILOT_OFFLINE", "COPILOT_API_URL", "COPILOT_GH_HOST", "GH_HOST"];
    let mut route = Route { variables: login.variables_like(&own), ..Route::default() };
    route.settings["session"]["model"] = login.model().into();
    for file in ["config.json", "settings.json"] {
        route.settings[file] = only(&settings(&login.folder.join(file))?, &KEPT);
    }
    route.settings["settings.json"]["autoUpdate"] = false.into();
    let file = login.variables.get("COPILOT_PROVIDERS_CONFIG").map_or(login.folder.join("providers.json"), Into::into);
    ensure!(
        file.exists() || !login.variables.contains_key("COPILOT_PROVIDERS_CONFIG"),
        "{} is missing",
        file.display()
    );
    let registry = settings(&file)?;
    if !items(&registry["providers"]).is_empty() {
        let id = |model: &Value| format!("{}/{}", words([&model["provider"]]), words([&model["id"]]));
        let is_named =
            |model: &&Value| login.model.as_ref().is_none_or(|name| model["id"] == *name || id(model) == *name);
        let Some(model) = items(&registry["models"]).iter().find(is_named) else {
            bail!("{} names providers of your own, and not this model. Name one of its models.", file.display());
        };
        let provider = items(&registry["providers"]).iter().find(|provider| provider["name"] == model["provider"]);
        route.gateway = Some(words([&provider.context("its model has no provider")?["baseUrl"]]));
        route.model = Some(id(model));
        route.settings["session"] = json!({"model": id(model), "providers": [provider], "models": [model]});
    } else if let Some(provider) = provider_in_variables(login)? {
        route.gateway = Some(words([&provider["baseUrl"]]));
        route.model = login.variables.get("COPILOT_MODEL").cloned();
        route.settings["session"]["provider"] = provider;
    } else {
        let token = TOKENS.iter().find_map(|&name| login.variables.get_key_value(name));
        let has_user = KEPT[..7].iter().any(|key| route.settings["config.json"].get(key).is_some());
        // With neither, it may still borrow the login of `gh`, so it is only not offered.
        ensure!(token.is_some() || has_user || login.model.is_some(), "it has no login. Run `copilot login`.");
        route.variables.extend(token.map(|(name, value)| (name.clone(), value.clone())));
    }
    Ok(route)
}

/// The provider that `COPILOT_PROVIDER_BASE_URL` and its kin describe, as a session takes it.
fn provider_in_variables(login: &Login) -> Result<Option<Value>> {
    let mut provider = json!({});
    for (name, value) in login.variables_like(&[PROVIDER_PREFIX]) {
        let number = || value.trim().parse::<u64>().with_context(|| format!("{name} is no number"));
        let (key, value) = match &name[PROVIDER_PREFIX.len()..] {
            "BASE_URL" => ("baseUrl", json!(value)),
            "TYPE" => ("type", json!(value)),
            "API_KEY" => ("apiKey", json!(value)),
            "API_KEY_COMMAND" => ("apiKeyCommand", json!(value)),
            "BEARER_TOKEN" => ("bearerToken", json!(value)),
            "WIRE_API" => ("wireApi", json!(value)),
            "TRANSPORT" => ("transport", json!(value)),
            "MODEL_ID" => ("modelId", json!(value)),
            "WIRE_MODEL" => ("wireModel", json!(value)),
            "AZURE_API_VERSION" => ("azure", json!({"apiVersion": value})),
            "MAX_PROMPT_TOKENS" => ("maxPromptTokens", json!(number()?)),
            "MAX_OUTPUT_TOKENS" => ("maxOutputTokens", json!(number()?)),
            "HEADERS" => ("headers", header_lines(&value).into_iter().collect()),
            _ => bail!("{name} cannot be passed on to it, so the words could go elsewhere. Choose another shadow."),
        };
        provider[key] = value;
    }
    Ok(provider.get("baseUrl").is_some().then_some(provider))
}

fn run(login: &Login, asked: &Request, folder: &Folder) -> Result<Outcome> {
    for file in ["config.json", "settings.json"] {
        folder.write(&format!("home/{file}"), &login.route.settings[file])?;
    }
    let mut command = login.command(folder)?;
    command.args(["--headless", "--stdio", "--disable-builtin-mcps", "--log-level=none"]);
    command.env("COPILOT_HOME", folder.path().join("home"));
    command.env("COPILOT_MODEL", words([&login.route.settings["session"]["model"]]));
    let copilot = start(command.env_remove("COPILOT_ALLOW_ALL"), asked.time_limit())?;
    let send = |id: u64, method: &str, params: Value| {
        let body = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string();
        copilot.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()));
    };

    send(0, "hooks.discover", json!({}));
    let found = copilot.read_until(|message| message["id"] == 0)?.pop().unwrap_or_default();
    let hooks = found["result"]["hooks"].as_array().context(NOT_STARTED)?;
    // It is offered no tool, so a hook on tools never runs.
    let is_forced = |hook: &Value| hook["origin"] == "policy" && hook["enabled"] == true;
    ensure!(!hooks.iter().any(|hook| is_forced(hook) && !words([&hook["hookType"]]).contains("Tool")), FORCED_HOOK);

    let mut session = json!({
        "systemMessage": {"mode": "replace", "content": system_with_tools(asked)},
        "availableTools": [],
        "disabledMcpServers": ["github-mcp-server", "githubiq"],
        "streaming": true,
        "enableConfigDiscovery": false,
        "skipCustomInstructions": true,
        "enableOnDemandInstructionDiscovery": false,
        "enableFileHooks": false,
        "enableSkills": false,
        "enableSessionStore": false,
        "enableSessionTelemetry": false,
        "skipEmbeddingRetrieval": true,
        "remoteSession": "off",
        "memory": {"enabled": false},
        "infiniteSessions": {"enabled": false},
    });
    for (key, value) in login.route.settings["session"].as_object().into_iter().flatten() {
        session[key] = value.clone();
    }
    send(1, "session.create", session);
    let created = copilot.read_until(|message| message["id"] == 1)?.pop().unwrap_or_default();
    let id = created["result"]["sessionId"].as_str().context(NOT_STARTED)?;

    let mut turn = json!({"sessionId": id, "prompt": message(asked, "")});
    if let Some(schema) = asked.schema {
        turn["responseFormat"] =
            json!({"type": "json_schema", "jsonSchema": {"name": "answer", "strict": true, "schema": schema}});
    }
    send(2, "session.send", turn);
    let printed = copilot
        .read_until(|message| message["params"]["event"]["type"] == "session.idle" || message["error"].is_object())?;
    // Windows cannot delete the files of a program that still runs.
    drop(copilot.finish(String::new()));
    outcome(&printed)
}

fn outcome(printed: &[Value]) -> Result<Outcome> {
    let events = |kind: &'static str| {
        let all = printed.iter().map(|message| &message["params"]["event"]);
        all.filter(move |event| event["type"] == kind).map(|event| &event["data"])
    };
    ensure!(
        events("hook.start").next().is_none()
            && events("session.mcp_servers_loaded")
                .all(|loaded| items(&loaded["servers"]).iter().all(|server| server["status"] == "disabled")),
        "it ran a hook or an MCP server that cannot be left out. Choose another shadow."
    );
    let error = events("session.error").chain(printed.iter().filter_map(|message| message.get("error"))).next();
    let (None, Some(said)) = (error, events("assistant.message").next_back()) else {
        let error = error.unwrap_or(&Value::Null);
        return Ok(Outcome::Refused(error["statusCode"].as_u64(), error["message"].to_string()));
    };
    let is_cut_off = events("assistant.usage").any(|usage| usage["finishReason"] == "length");
    Ok(Outcome::Replied(Reply {
        text: words([&said["content"]]),
        trouble: is_cut_off.then(|| "length".into()),
        tokens_in: events("assistant.usage").map(|usage| sum(usage, &["inputTokens"])).sum(),
        tokens_out: events("assistant.usage").map(|usage| sum(usage, &["outputTokens"])).sum(),
        ..Reply::default()
    }))
}
