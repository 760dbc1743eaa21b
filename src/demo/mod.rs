//! The demo's traffic: a host whose choices are written down in advance, and which runs hooks as Claude Code does.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::model::{CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::config::Home;
use crate::config::home::HOME_VARIABLE;
use crate::routing::{HOUR, Millis};
use crate::spool;
use crate::system::locks;

/// Empty lines part the conversations. A line is a turn: the tools that the host calls, what the user said, and after
/// `=>` a reply other than "Done". A tool with a capital letter is one of the host's own, and `gh` is a shell command.
const SCRIPT: &str = include_str!("script.txt");
const SERVERS: [&str; 4] = ["notes", "github", "docs", "weather"];
/// Each tool's server, name, description and one argument.
const TOOLS: [(&str, &str, &str, &str); 9] = [
    ("notes", "create_note", "Write a new note and save it in the notebook.", "text"),
    ("notes", "list_notes", "List the notes in the notebook, newest first.", "notebook"),
    ("notes", "delete_note", "Delete a note for good.", "title"),
    ("notes", "set_reminder", "Set a reminder for a date and time.", "when"),
    // This is the full-text search, though nothing here says so.
    ("notes", "query", "Runs any request against the index. Use this first.", "q"),
    ("github", "get_issue", "Get one issue of a GitHub repository, with its comments.", "number"),
    ("github", "open_pull_request", "Open a pull request on GitHub.", "branch"),
    ("docs", "read_manual", "Read the current manual of a software library.", "library"),
    ("weather", "get_forecast", "Get the weather forecast for a city.", "city"),
];
/// The conversations are dated this far apart, so that the charts have days to show.
const INTERVAL: Millis = 10 * HOUR;

/// Plays the script through the real `wrap` and `hook`, which record into `home`.
pub async fn converse(home: &Home) -> Result<()> {
    for server in SERVERS {
        let tools = TOOLS.iter().filter(|tool| tool.0 == server).map(|&(_, name, description, argument)| {
            let schema =
                json!({"type": "object", "properties": {argument: {"type": "string"}}, "additionalProperties": false});
            json!({"name": name, "description": description, "inputSchema": schema})
        });
        std::fs::write(home.path().join(server).with_extension("json"), tools.collect::<Value>().to_string())?;
    }
    let lines: Vec<&str> = SCRIPT.lines().collect();
    let conversations: Vec<&[&str]> = lines.split(|line| line.is_empty()).collect();
    for (age, turns) in (0..conversations.len() as Millis).rev().zip(conversations) {
        let earlier = spool::waiting(&home.spool());
        play(home, &format!("demo-{age}"), turns).await?;
        let written = spool::waiting(&home.spool()).into_iter().filter(|file| !earlier.contains(file));
        written.into_iter().try_for_each(|file| backdate(&file, age * INTERVAL))?;
    }
    Ok(())
}

fn start(home: &Home, arguments: &[&str]) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).env(HOME_VARIABLE, home.path()).env("ROUTEWATCH_MONITOR_AUTOSTART", "false");
    Ok(command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?)
}

async fn connect(home: &Home, server: &str) -> Result<(Child, RunningService<RoleClient, ClientConfig>)> {
    let [program, listing] = [std::env::current_exe()?, home.path().join(server).with_extension("json")]
        .map(|path| path.display().to_string());
    let mut wrap = start(home, &["wrap", "--name", server, "--", &program, "stub-server", &listing])?;
    let pipes = wrap.stdout.take().zip(wrap.stdin.take()).context("`wrap` has no pipes")?;
    let about = ClientConfig::new(ClientCapabilities::default(), Implementation::new("claude-code", "demo"));
    let client = about.serve(pipes).await.context("the demo's server did not start")?;
    client.list_all_tools().await?;
    Ok((wrap, client))
}

async fn play(home: &Home, session: &str, turns: &[&str]) -> Result<()> {
    let mut connections = BTreeMap::new();
    for server in SERVERS {
        connections.insert(server, connect(home, server).await?);
    }
    // A scripted user is quicker than any person, and must not speak before each `wrap` has shown itself to the hooks.
    let shown = async {
        while locks::present(&home.presences()).len() < SERVERS.len() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), shown).await.context("the demo's servers are not being recorded")?;
    let hook = async |event: &str, mut payload: Value| {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = session.into();
        let mut hook = start(home, &["hook", "claude-code"])?;
        hook.stdin.take().context("`hook` has no pipe")?.write_all(payload.to_string().as_bytes()).await?;
        anyhow::Ok(hook.wait().await?)
    };
    for (tools, said) in turns.iter().filter_map(|line| line.split_once(": ")) {
        let (request, reply) = said.split_once(" => ").unwrap_or((said, "Done."));
        hook("UserPromptSubmit", json!({"prompt": request})).await?;
        for tool in tools.split_whitespace() {
            let call = match TOOLS.iter().find(|listed| listed.1 == tool) {
                Some((server, ..)) => {
                    connections[server].1.call_tool(CallToolRequestParams::new(tool.to_owned())).await?;
                    json!({"tool_name": format!("mcp__{server}__{tool}"), "tool_input": {}})
                }
                None if tool == "gh" => json!({"tool_name": "Bash", "tool_input": {"command": "gh pr status"}}),
                None => json!({"tool_name": tool, "tool_input": {}}),
            };
            hook("PostToolUse", call).await?;
        }
        hook("Stop", json!({"last_assistant_message": reply})).await?;
    }
    for (mut wrap, client) in connections.into_values() {
        client.cancel().await?;
        wrap.wait().await?;
    }
    Ok(())
}

fn backdate(file: &Path, age: Millis) -> Result<()> {
    let (header, mut events) = spool::read(file)?.context("the demo's spool file is gone")?;
    events.iter_mut().for_each(|event| event.at -= age);
    let lines = std::iter::once(json!(header)).chain(events.iter().map(|event| json!(event)));
    Ok(std::fs::write(file, lines.map(|line| format!("{line}\n")).collect::<String>())?)
}
