//! Claude Code as a model. It is offered tools natively, through a stub server.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rmcp::model::{ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use super::process::{self, Process};
use super::{Login, Outcome, PATIENCE_FOR_SETUP, Program, Route, message, only, settings, system};
use crate::providers::anthropic;
use crate::providers::dialect::{Request, items};
use crate::providers::logins::{self, STUB_PREFIX};
use crate::providers::offer::Offered;

pub static PROGRAM: Program = Program {
    provider: &logins::CLAUDE_CODE,
    host: "claude-code",
    title: "Claude Code",
    maker: "Anthropic",
    command: "claude",
    oldest: [2, 1, 358],
    folder: ("CLAUDE_CONFIG_DIR", ".claude"),
    prepare,
    run,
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
        Value::String(text) => text.clone(),
        other => other.to_string(),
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
    // Without a model it is only being looked at, and `init` starts nothing before it has asked.
    if !login.model.is_empty() {
        refuse_forced_hooks(login)?;
    }
    Ok(Route { gateway, model: None, variables, settings: kept })
}

/// No flag leaves out an administrator's hooks, and most of them run without a sign in what the program prints.
fn refuse_forced_hooks(login: &Login) -> Result<()> {
    let folder = process::folder()?;
    let mut claude = login.command(folder.path());
    claude.args(FLAGS).arg("--input-format=stream-json").envs(VARIABLES);
    let request = json!({"type": "control_request", "request_id": "1", "request": {"subtype": "get_settings"}});
    let printed = Process::start(&mut claude, PATIENCE_FOR_SETUP)?.finish(format!("{request}\n"))?;
    for response in printed.iter().filter(|line| line["type"] == "control_response").map(|line| &line["response"]) {
        ensure!(
            response["subtype"] == "success" && !has_hook_that_runs(&response["response"]["effective"]),
            "an administrator's hook may get the words, and cannot be left out. Choose another shadow."
        );
    }
    Ok(())
}

/// A hook on another tool than the stub server's never runs, and routewatch's own records nothing here.
fn has_hook_that_runs(settings: &Value) -> bool {
    let is_own = |hook: &Value| hook["command"].as_str().is_some_and(|command| command.contains("routewatch"));
    let runs = |event: &str, group: &Value| {
        let is_for_others = |matcher: &str| {
            !matcher.contains("mcp") && regex::Regex::new(matcher).is_ok_and(|tools| !tools.is_match(STUB_PREFIX))
        };
        let is_for_tools = event.contains("ToolUse") || event.starts_with("Permission");
        !(is_for_tools && group["matcher"].as_str().is_some_and(is_for_others)
            || items(&group["hooks"]).iter().all(is_own))
    };
    let mut events = settings["hooks"].as_object().into_iter().flatten();
    settings["disableAllHooks"] != true
        && events.any(|(event, groups)| items(groups).iter().any(|group| runs(event, group)))
}

fn run(login: &Login, asked: &Request, folder: &Path) -> Result<Outcome> {
    let mut claude = login.command(folder);
    claude.args(FLAGS).arg(format!("--model={}", login.model));
    let mut kept = login.route.settings.clone();
    let names = kept["env"].as_object().into_iter().flat_map(|env| env.keys());
    let own = names.filter(|name| !name.contains("OTEL_"));
    claude.envs(own.map(|name| (name, kept["env"][name].as_str().map_or(kept["env"][name].to_string(), Into::into))));
    claude.envs(VARIABLES);
    // `--json-schema` would give the model a tool and take a second turn. This is the API's own structured output.
    let extra = variable(login, &kept, EXTRA_BODY).and_then(|body| serde_json::from_str(&body).ok());
    kept["env"] = json!({});
    if let Some(schema) = asked.schema {
        let mut body = extra.filter(Value::is_object).unwrap_or_default();
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
        kept["env"][EXTRA_BODY] = body.to_string().into();
    }
    let mut give = |flag: &str, name: &str, content: String| {
        claude.arg(flag).arg(folder.join(name));
        fs::write(folder.join(name), content)
    };
    give("--settings", "settings.json", kept.to_string())?;
    give("--system-prompt-file", "system.txt", system(asked))?;
    if !asked.offer.tools.is_empty() {
        let listing = folder.join("tools.json");
        let tool =
            |tool: &Offered| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.schema});
        fs::write(&listing, asked.offer.tools.iter().map(tool).collect::<Value>().to_string())?;
        let stub = json!({"command": crate::system::own_program()?, "args": ["stub-server", listing]});
        give("--mcp-config", "servers.json", json!({"mcpServers": {"s": stub}}).to_string())?;
    }
    let mut text = message(asked, STUB_PREFIX);
    // After a space, a slash begins no command.
    if text.starts_with('/') {
        text.insert(0, ' ');
    }
    outcome(&Process::start(&mut claude, asked.time_limit())?.finish(text)?, asked)
}

fn outcome(events: &[Value], asked: &Request) -> Result<Outcome> {
    let start = events.iter().find(|event| event["subtype"] == "init");
    let shown = items(&start.context("it did not start. Try `claude -p hello`.")?["tools"]);
    let is_offered =
        |name: &Value| name.as_str().and_then(|name| asked.offer.tool(name.strip_prefix(STUB_PREFIX)?)).is_some();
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
    reply.call = reply.call.map(|name| name.strip_prefix(STUB_PREFIX).unwrap_or_default().to_owned());
    Ok(Outcome::Replied(reply))
}

/// Lists tools and has none to run.
struct Stub(Vec<Tool>);

impl ServerHandler for Stub {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.clone()))
    }
}

pub async fn serve_stub(listing: &Path) -> Result<()> {
    Stub(serde_json::from_slice(&std::fs::read(listing)?)?).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
