//! A host whose choices are written down in advance.

use std::process::Stdio;

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use serde_json::json;

use crate::config::Home;
use crate::config::home::HOME_VARIABLE;
use crate::routing::catalog::REQUEST_ARGUMENT;

/// What the user asks, and the tools that the host then calls. Each is a conversation of its own.
const SCRIPT: [(&str, &[&str]); 12] = [
    ("write a new note with the agenda for Monday", &["create_note"]),
    ("set a reminder for tomorrow at 9", &["set_reminder"]),
    ("list my notes", &["list_notes"]),
    ("delete the note called old ideas", &["delete_note"]),
    ("list the notes that mention the budget", &["query"]),
    ("remind me on Friday at noon to call the bank", &["set_reminder"]),
    ("show me all notes in my notebook about Lisbon", &["query"]),
    ("delete my shopping note", &["list_notes", "delete_note"]),
    ("which notes in the notebook talk about hiring?", &["query"]),
    ("what was the name of that Italian restaurant?", &["query"]),
    ("List my notes.", &["list_notes"]),
    ("jot down: milk, eggs, coffee", &["create_note"]),
];

/// Plays the script through the real `wrap`, which records into `home`.
pub async fn converse(home: &Home) -> Result<()> {
    let program = std::env::current_exe()?;
    for (request, tools) in SCRIPT {
        let mut wrap = tokio::process::Command::new(&program);
        wrap.args(["wrap", "--name", "notes", "--capture", "--"]).arg(&program).arg("demo-server");
        wrap.env(HOME_VARIABLE, home.path()).env("ROUTEWATCH_MONITOR_AUTOSTART", "false");
        let mut wrap = wrap.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let pipes = wrap.stdout.take().zip(wrap.stdin.take()).context("`wrap` has no pipes")?;
        let client = ().serve(pipes).await.context("the demo's server did not start")?;
        client.list_all_tools().await?;
        for &tool in tools {
            let arguments = rmcp::model::object(json!({REQUEST_ARGUMENT: request}));
            client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await?;
        }
        client.cancel().await?;
        wrap.wait().await?;
    }
    Ok(())
}
