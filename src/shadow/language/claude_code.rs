//! The user's own Claude Code as the model, so that no key is needed.
//!
//! It runs in an empty folder with a stub server, and with no built-in tool, setting, hook, memory or attachment.

use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rmcp::model::{ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use super::backend::Backend;
use crate::config::UNRECORDED;
use crate::hosts::{self, places::Places};
use crate::providers::anthropic::{self, STUB_PREFIX};
use crate::providers::dialect::{NO_SUCH_TOOL, Reply, Request, items};
use crate::providers::offer::Offered;
use crate::shadow::Cause;
use crate::shadow::ShadowError::{self, Failed};

/// The oldest version that has been seen to keep to these flags and variables.
const OLDEST: [u32; 3] = [2, 1, 358];
const PATIENCE: Duration = Duration::from_secs(180);
const PATIENCE_FOR_VERSION: Duration = Duration::from_secs(15);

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
const VARIABLES: [(&str, &str); 4] = [
    ("ENABLE_TOOL_SEARCH", "false"),
    // Without it, `@path` in a user's text would send that file.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // An administrator may force hooks on it.
    (UNRECORDED, "1"),
];

#[derive(Clone)]
pub struct ClaudeCode {
    program: PathBuf,
    model: String,
}

fn unavailable(problem: impl std::fmt::Display) -> ShadowError {
    Cause::Program(problem.to_string()).of("Claude Code")
}

/// What a command has printed when it ends, or when it is killed for taking too long.
fn output(command: &mut Command, patience: Duration) -> std::io::Result<String> {
    let (mut file, mut printed, started) = (tempfile::tempfile()?, String::new(), Instant::now());
    let mut child = command.stdout(file.try_clone()?).stderr(Stdio::null()).spawn()?;
    while child.try_wait()?.is_none() {
        if started.elapsed() > patience {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    file.rewind().and_then(|()| file.read_to_string(&mut printed)).map(|_| printed)
}

impl ClaudeCode {
    pub fn find(model: &str) -> Result<Self, ShadowError> {
        let installed = |_| which::which(std::env::home_dir().unwrap_or_default().join(".local/bin/claude"));
        let program = which::which("claude")
            .or_else(installed)
            .map_err(|_| unavailable("`claude` is neither on PATH nor in ~/.local/bin"))?;
        let printed = output(Command::new(&program).arg("--version").stdin(Stdio::null()), PATIENCE_FOR_VERSION);
        let version: Vec<u32> =
            printed.map_err(unavailable)?.split(['.', ' ']).map_while(|part| part.trim().parse().ok()).collect();
        if version.is_empty() {
            return Err(unavailable("`claude --version` gave no version"));
        } else if version.as_slice() < OLDEST.as_slice() {
            let [major, minor, patch] = OLDEST;
            return Err(unavailable(format!(
                "versions before {major}.{minor}.{patch} cannot be shown to send only the tools and the text. Run `claude update`."
            )));
        }
        Ok(Self { program, model: model.into() })
    }

    /// The events that it printed.
    fn run(&self, asked: &Request) -> std::io::Result<Vec<Value>> {
        let folder = tempfile::tempdir()?;
        let listing = folder.path().join("tools.json");
        let tool =
            |tool: &Offered| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.schema});
        std::fs::write(&listing, asked.offer.tools.iter().map(tool).collect::<Value>().to_string())?;
        let stub =
            json!({"mcpServers": {"s": {"command": crate::system::own_program()?, "args": ["stub-server", listing]}}});
        let mut input = tempfile::tempfile()?;
        input.write_all(asked.text.as_bytes())?;
        // It takes one message, so earlier calls are told of in that.
        for call in asked.refused.iter().filter_map(|reply| reply.call.as_ref()) {
            write!(input, "\n\n(You have called {STUB_PREFIX}{call}, and it answered {NO_SUCH_TOOL}.)")?;
        }
        input.rewind()?;
        let mut claude = Command::new(&self.program);
        claude.args(FLAGS).args(["--model", &self.model, "--mcp-config", &stub.to_string()]);
        let system = folder.path().join("system.txt");
        std::fs::write(
            &system,
            asked.system_with(asked.must_pick).unwrap_or_else(|| "You are a helpful assistant.".into()),
        )?;
        claude.arg("--system-prompt-file").arg(system);
        // Its settings are not read, but a gateway that they name must not be bypassed.
        let own = Places::here().map(|places| hosts::claude_code::environment(&places)).unwrap_or_default();
        let printed = output(claude.envs(own).envs(VARIABLES).current_dir(folder.path()).stdin(input), PATIENCE)?;
        Ok(printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}

impl Backend for ClaudeCode {
    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
        if asked.text.trim_start().starts_with('/') {
            return Err(Failed("Claude Code would take this text for a command".into()));
        }
        let events = self.run(asked).map_err(unavailable)?;
        let start = events
            .iter()
            .find(|event| event["subtype"] == "init")
            .ok_or_else(|| unavailable("it did not start. Try `claude -p hello`."))?;
        // Once it has started, its request may have been billed.
        let spent = |cause: &str| {
            asked.unanswered.set(asked.unanswered.get() + 1);
            unavailable(cause)
        };
        let shown: Vec<Option<_>> = items(&start["tools"])
            .iter()
            .map(|name| asked.offer.tool(name.as_str()?.strip_prefix(STUB_PREFIX)?))
            .collect();
        let ran_hook =
            events.iter().any(|event| event["subtype"].as_str().is_some_and(|kind| kind.starts_with("hook")));
        if ran_hook || shown.len() != asked.offer.tools.len() || shown.iter().any(Option::is_none) {
            return Err(spent(
                "it ran a hook, or offered its model other tools than the server's. Choose another shadow.",
            ));
        }
        let result = events.iter().find(|event| event["type"] == "result").unwrap_or(&Value::Null);
        let messages =
            events.iter().filter(|event| event["type"] == "assistant" && event["message"]["model"] != "<synthetic>");
        let blocks: Value = messages.flat_map(|event| items(&event["message"]["content"])).cloned().collect();
        let mut reply = anthropic::reply(
            &json!({"content": blocks, "stop_reason": result["stop_reason"], "usage": result["usage"]}),
        );
        // After a call it always reports an error, since it may take no second turn.
        if reply.call.is_none() && result["is_error"] != false && items(&blocks).is_empty() {
            return match result["api_error_status"].as_u64() {
                Some(400 | 413) => Err(Failed("the provider refused it".into())),
                _ => Err(spent("it gave no answer. Check its login and your quota with `claude -p hello`.")),
            };
        }
        reply.call = reply.call.map(|name| name.strip_prefix(STUB_PREFIX).unwrap_or_default().to_owned());
        Ok(reply)
    }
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

pub async fn serve_stub(listing: &Path) -> anyhow::Result<()> {
    Stub(serde_json::from_slice(&std::fs::read(listing)?)?).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
