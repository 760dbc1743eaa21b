//! Claude Code as a model. It is offered tools natively, through a stub server.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::dialect::{Request, items};
use super::login::{
    FORCED_HOOK, Folder, Login, Outcome, PATIENCE_FOR_SETUP, Program, Route, as_text, message, only, settings, start,
    system,
};
use super::{Access, Provider, anthropic, stub};

pub static PROVIDER: Provider = Provider {
    name: "claude-code",
    key_variables: anthropic::KEYS,
    gateway_variables: &[
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_UNIX_SOCKET",
        "CLAUDE_CODE_USE_ANTHROPIC_AWS",
        "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_GATEWAY",
        "CLAUDE_CODE_USE_MANTLE",
        "CLAUDE_CODE_USE_VERTEX",
    ],
    access: Access::Login(Program {
        title: "Claude Code",
        maker: "Anthropic",
        small_model: "haiku",
        command: "claude",
        oldest: [2, 1, 358],
        folder: ("CLAUDE_CONFIG_DIR", ".claude"),
        prepare,
        run,
    }),
};

const FLAGS: [&str; 12] = [
    "--print",
    "--verbose",
    "--output-format=stream-json",
    "--tools",
    "",
    "--setting-sources",
    "",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--no-session-persistence",
    "--max-turns",
    "1",
];
const VARIABLES: [(&str, &str); 6] = [
    ("ENABLE_TOOL_SEARCH", "false"),
    // Without it, `@path` in a user's text would send that file.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_ENABLE_TELEMETRY", "0"),
];
/// The settings that say how its model is reached.
const KEPT: [&str; 10] = [
    "env",
    "apiKeyHelper",
    "proxyAuthHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "modelOverrides",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "forceLoginGatewayUrl",
];
const EXTRA_BODY: &str = "CLAUDE_CODE_EXTRA_BODY";
const OWN_VARIABLES: [&str; 9] = [
    "ANTHROPIC_",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_CLIENT_",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_API_KEY_HELPER_",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "NODE_EXTRA_CA_CERTS",
    EXTRA_BODY,
];
/// A cloud's variables are Claude Code's business only if its switch is on.
const CLOUDS: [(&[&str], &[&str]); 3] = [
    (&["BEDROCK", "MANTLE", "ANTHROPIC_AWS"], &["AWS_"]),
    (
        &["VERTEX", "ANTHROPIC_GOOGLE_CLOUD"],
        &["CLOUD_ML_", "VERTEX_", "GCLOUD_", "GOOGLE_CLOUD_", "GOOGLE_APPLICATION_"],
    ),
    (&["FOUNDRY"], &["AZURE_"]),
];

/// A variable as Claude Code sees it: its settings outrank the shell.
fn variable(login: &Login, kept: &Value, name: &str) -> Option<String> {
    let value = match &kept["env"][name] {
        Value::Null => login.variables.get(name)?.clone(),
        value => as_text(value),
    };
    Some(value).filter(|value| !["", "0", "false"].contains(&value.as_str()))
}

fn prepare(login: &Login) -> Result<Route> {
    let kept = only(&settings(&login.folder.join("settings.json"))?, &KEPT);
    let mut variables = login.variables_like(&OWN_VARIABLES);
    let mut gateway = variable(login, &kept, "ANTHROPIC_BASE_URL");
    for (switches, starts) in CLOUDS {
        let is_on = |switch: &&&str| variable(login, &kept, &format!("CLAUDE_CODE_USE_{switch}")).is_some();
        if let Some(switch) = switches.iter().find(is_on) {
            variables.extend(login.variables_like(starts));
            gateway = Some(switch.to_lowercase());
        }
    }
    // `init` starts nothing before it has asked.
    if login.model.is_some() {
        refuse_forced_hooks(login)?;
    }
    Ok(Route { gateway, model: None, variables, settings: kept })
}

/// No flag leaves out an administrator's hooks, and most of them run without a sign in what the program prints.
fn refuse_forced_hooks(login: &Login) -> Result<()> {
    let folder = Folder::new()?;
    let mut claude = login.command(&folder)?;
    claude.args(FLAGS).arg("--input-format=stream-json").envs(VARIABLES);
    let request = json!({"type": "control_request", "request_id": "1", "request": {"subtype": "get_settings"}});
    let printed = start(&mut claude, PATIENCE_FOR_SETUP)?.finish(format!("{request}\n"))?;
    for response in printed.iter().filter(|line| line["type"] == "control_response").map(|line| &line["response"]) {
        let settings = &response["response"]["effective"];
        ensure!(response["subtype"] == "success" && !has_hook_that_runs(settings), FORCED_HOOK);
    }
    Ok(())
}

/// A hook on another tool than the stub server's never runs, and routewatch's own records nothing here.
fn has_hook_that_runs(settings: &Value) -> bool {
    let is_own = |hook: &Value| hook["command"].as_str().is_some_and(|command| command.contains("routewatch"));
    let runs = |event: &str, group: &Value| {
        let is_for_others = |matcher: &str| {
            !matcher.contains("mcp") && regex::Regex::new(matcher).is_ok_and(|tools| !tools.is_match(stub::PREFIX))
        };
        let is_for_tools = event.contains("ToolUse") || event.starts_with("Permission");
        !(is_for_tools && group["matcher"].as_str().is_some_and(is_for_others)
            || items(&group["hooks"]).iter().all(is_own))
    };
    let mut events = settings["hooks"].as_object().into_iter().flatten();
    settings["disableAllHooks"] != true
        && events.any(|(event, groups)| items(groups).iter().any(|group| runs(event, group)))
}

fn run(login: &Login, asked: &Request, folder: &Folder) -> Result<Outcome> {
    let mut claude = login.command(folder)?;
    claude.args(FLAGS).arg(format!("--model={}", login.model()));
    let mut kept = login.route.settings.clone();
    let own = kept["env"].as_object().into_iter().flatten().filter(|(name, _)| !name.contains("OTEL_"));
    claude.envs(own.map(|(name, value)| (name, as_text(value)))).envs(VARIABLES);
    // `--json-schema` would give the model a tool and take a second turn. This is the API's own structured output.
    let extra = variable(login, &kept, EXTRA_BODY).and_then(|body| serde_json::from_str(&body).ok());
    kept["env"] = json!({});
    if let Some(schema) = asked.schema {
        let mut body = extra.filter(Value::is_object).unwrap_or_default();
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
        kept["env"][EXTRA_BODY] = body.to_string().into();
    }
    claude.arg("--settings").arg(folder.write("settings.json", kept)?);
    claude.arg("--system-prompt-file").arg(folder.write("system.txt", system(asked))?);
    if !asked.offer.tools.is_empty() {
        let listing = folder.write("tools.json", json!(asked.offer.listing("inputSchema")))?;
        let stub = json!({"command": crate::system::own_program()?, "args": ["stub-server", listing]});
        claude.arg("--mcp-config").arg(folder.write("servers.json", json!({"mcpServers": {"s": stub}}))?);
    }
    let mut text = message(asked, stub::PREFIX);
    // After a space, a slash begins no command.
    if text.starts_with('/') {
        text.insert(0, ' ');
    }
    outcome(&start(&mut claude, asked.time_limit())?.finish(text)?, asked)
}

fn outcome(events: &[Value], asked: &Request) -> Result<Outcome> {
    let start = events.iter().find(|event| event["subtype"] == "init");
    let shown = items(&start.context("it did not start. Try `claude -p hello`.")?["tools"]);
    let is_offered =
        |name: &Value| name.as_str().and_then(|name| asked.offer.tool(name.strip_prefix(stub::PREFIX)?)).is_some();
    let ran_hook = events.iter().any(|event| event["subtype"].as_str().is_some_and(|kind| kind.starts_with("hook")));
    ensure!(
        !ran_hook && shown.len() == asked.offer.tools.len() && shown.iter().all(is_offered),
        "it ran a hook, or offered its model other tools than the server's. Choose another shadow."
    );
    let result = events.iter().find(|event| event["type"] == "result").unwrap_or(&Value::Null);
    let messages =
        events.iter().filter(|event| event["type"] == "assistant" && event["message"]["model"] != "<synthetic>");
    let blocks: Value = messages.flat_map(|event| items(&event["message"]["content"])).cloned().collect();
    // After a call it always reports an error, since it may take no second turn.
    if result["is_error"] != false && items(&blocks).is_empty() {
        return Ok(Outcome::Refused(result["api_error_status"].as_u64(), result["result"].to_string()));
    }
    let mut reply =
        anthropic::reply(&json!({"content": blocks, "stop_reason": result["stop_reason"], "usage": result["usage"]}));
    reply.call = reply.call.map(|name| name.strip_prefix(stub::PREFIX).unwrap_or_default().to_owned());
    Ok(Outcome::Replied(reply))
}
