//! A host whose choices are written down in advance.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use serde_json::json;

use crate::config::Home;
use crate::config::home::HOME_VARIABLE;
use crate::routing::catalog::REQUEST_ARGUMENT;
use crate::routing::{MINUTE, Millis};
use crate::store::spool;

/// A conversation a line: the tools that the host calls, and what the user asked.
const SCRIPT: &str = include_str!("script.txt");
/// The conversations are dated this far apart, so that the charts have days to show.
const INTERVAL: Millis = 170 * MINUTE;

/// Plays the script through the real `wrap`, which records into `home`.
pub async fn converse(home: &Home) -> Result<()> {
    let program = std::env::current_exe()?;
    for (number, (tools, request)) in (1..).zip(SCRIPT.lines().filter_map(|line| line.split_once(": "))) {
        let earlier = spool::waiting(&home.spool());
        let mut wrap = tokio::process::Command::new(&program);
        wrap.args(["wrap", "--name", "notes", "--capture", "--"]).arg(&program).arg("demo-server");
        wrap.env(HOME_VARIABLE, home.path()).env("ROUTEWATCH_MONITOR_AUTOSTART", "false");
        let mut wrap = wrap.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let pipes = wrap.stdout.take().zip(wrap.stdin.take()).context("`wrap` has no pipes")?;
        let client = ().serve(pipes).await.context("the demo's server did not start")?;
        client.list_all_tools().await?;
        for tool in tools.split(' ') {
            let arguments = rmcp::model::object(json!({REQUEST_ARGUMENT: request}));
            client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await?;
        }
        client.cancel().await?;
        wrap.wait().await?;
        let age = (SCRIPT.lines().count() as Millis - number) * INTERVAL;
        spool::waiting(&home.spool())
            .iter()
            .filter(|file| !earlier.contains(file))
            .try_for_each(|file| backdate(file, age))?;
    }
    Ok(())
}

fn backdate(file: &Path, age: Millis) -> Result<()> {
    let (header, mut events) = spool::read(file)?.context("`wrap` wrote no spool file")?;
    events.iter_mut().for_each(|event| event.at -= age);
    let lines = std::iter::once(json!(header)).chain(events.iter().map(|event| json!(event)));
    Ok(std::fs::write(file, lines.map(|line| format!("{line}\n")).collect::<String>())?)
}
