//! Asks a server for its tools. The server runs below `wrap`, which finds and stops it as it does for a host, and records nothing.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::tap::listed::read_tool;
use crate::config::UNRECORDED;
use crate::json;
use crate::routing::model::catalog::{Catalog, MAX_TOOLS, Tool};
use crate::routing::model::text::printable;
use crate::routing::privacy::redact::redact_output;
use crate::system::{self, signals};

/// `npx` may download the server first.
const PATIENCE: Duration = Duration::from_secs(120);
pub const MOST_PAGES: usize = 1000;
/// A list that may still grow is taken once it has had the same names for this long.
const STEADY: Duration = Duration::from_secs(2);
/// How long a server may list nothing, if it says that its list can change and if it does not.
const EMPTY_IF_CHANGING: Duration = Duration::from_secs(8);
const EMPTY_OTHERWISE: Duration = Duration::from_secs(3);
const BETWEEN_EMPTY_LISTS: Duration = Duration::from_millis(500);
/// A list that never stops changing is taken as it is after this long.
const LONGEST_START: Duration = Duration::from_secs(20);

/// `wrap`'s arguments for a command.
pub fn for_command(mut words: Vec<String>) -> Result<Vec<String>> {
    let program = words.first_mut().context("the server's command is empty")?;
    // A harvested file names a remote server so.
    if program == "routewatch" {
        *program = system::own_program()?.to_string_lossy().into_owned();
    }
    Ok(std::iter::once("--".into()).chain(words).collect())
}

/// `wrap`'s arguments for a remote server.
pub fn for_url(url: &str, headers: &[String]) -> Vec<String> {
    std::iter::once(format!("--url={url}")).chain(headers.iter().map(|header| format!("--header={header}"))).collect()
}

/// `prepare` sets the server's environment and folder.
pub async fn list(wrap_arguments: &[String], prepare: impl Fn(&mut Command)) -> Result<Catalog> {
    let mut log = tempfile::tempfile()?;
    let attempt = async |lifecycle| {
        let mut wrap = Command::new(system::own_program()?);
        prepare(&mut wrap);
        wrap.args(["wrap", "--end-with-input"]).args(wrap_arguments).env(UNRECORDED, "1");
        let mut wrap =
            wrap.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?).kill_on_drop(true).spawn()?;
        let listed = timeout(PATIENCE, converse(&mut wrap, lifecycle)).await;
        if timeout(Duration::from_millis(500), wrap.wait()).await.is_err()
            && wrap.id().is_some_and(signals::ask_to_stop)
        {
            let _ = timeout(Duration::from_secs(8), wrap.wait()).await;
        }
        listed.map_err(|_| anyhow!("it gave no answer in {} s", PATIENCE.as_secs()))?
    };
    let mut listed = attempt(ClientLifecycleMode::Initialize).await;
    if let Some(ClientInitializeError::JsonRpcError(_)) = listed.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        listed = attempt(ClientLifecycleMode::Discover { preferred_versions }).await.or(listed);
    }
    listed.map_err(|error| {
        let mut wrote = Vec::new();
        let _ = log.rewind().and_then(|()| log.take(1 << 20).read_to_end(&mut wrote));
        let wrote = redact_output(&String::from_utf8_lossy(&wrote), wrap_arguments);
        let mut seen = std::collections::HashSet::new();
        let lines = wrote.lines().filter(|line| seen.insert(*line));
        let lines: Vec<String> = lines.map(|line| format!("\n  {}", printable(line, 400))).collect();
        let cure = match lines.len() {
            0 => "Check that it is an MCP server.".into(),
            count => format!("It wrote:{}", lines[count.saturating_sub(15)..].concat()),
        };
        let cause = match error.downcast_ref() {
            Some(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }) => {
                "it ended before it answered".into()
            }
            _ => printable(&redact_output(&error.to_string(), wrap_arguments), 400),
        };
        // `wrap` both answers with its own error and writes it, cure and all.
        match cause.split_once("routewatch: ") {
            Some((_, own)) if lines.iter().all(|line| cause.contains(line.trim())) => {
                anyhow!("cannot list the server's tools: {own}")
            }
            _ => anyhow!("cannot list the server's tools: {}. {cure}", cause.trim_end_matches('.')),
        }
    })
}

/// rmcp refuses a server that does not give its version, which hosts take.
fn with_version(output: ChildStdout) -> DuplexStream {
    let (mended, mut sink) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut lines = BufReader::new(output).split(b'\n');
        while let Ok(Some(mut line)) = lines.next_segment().await {
            let mut message: Value = serde_json::from_slice(&line).unwrap_or_default();
            if let Some(about) = message.pointer_mut("/result/serverInfo").and_then(Value::as_object_mut) {
                about.entry("version").or_insert_with(|| "".into());
                line = message.to_string().into();
            }
            line.push(b'\n');
            sink.write_all(&line).await?;
        }
        std::io::Result::Ok(())
    });
    mended
}

async fn converse(wrap: &mut Child, lifecycle: ClientLifecycleMode) -> Result<Catalog> {
    let (output, input) = wrap.stdout.take().zip(wrap.stdin.take()).context("`wrap` has no pipes")?;
    let client = ().serve_with_lifecycle((with_version(output), input), lifecycle).await?;
    let server = client.peer_info().context("it did not say what it offers")?;
    let may_change = server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
    let tools = settled_list(&client, may_change).await?;
    client.cancel().await?;
    ensure!(!tools.is_empty(), "it lists none");
    Ok(Catalog::from_listed(tools, server.instructions.as_deref()))
}

/// While it starts, a gateway lists none or only some of its tools, or refuses to list. It is asked again, because its
/// `list_changed` comes only on a stream that it need not offer.
async fn settled_list(server: &Peer<RoleClient>, may_change: bool) -> Result<Vec<Tool>> {
    let mut listed = every_page(server).await;
    let (mut began, patience) = (Instant::now(), if may_change { EMPTY_IF_CHANGING } else { EMPTY_OTHERWISE });
    let names = |tools: &[Tool]| tools.iter().map(|tool| tool.name.clone()).collect::<BTreeSet<_>>();
    let is_refusal = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(ServiceError::McpError(_)));
    if !may_change && !listed.as_ref().is_ok_and(Vec::is_empty) {
        return listed;
    }
    loop {
        let pause = match &listed {
            Ok(tools) if !tools.is_empty() => STEADY,
            Err(error) if !is_refusal(error) => return listed,
            _ if began.elapsed() >= patience => return listed,
            _ => BETWEEN_EMPTY_LISTS,
        };
        let again = sleep(pause).then(|()| every_page(server));
        let Ok(later) = timeout_at(began + LONGEST_START, again).await else { return listed };
        match (&listed, &later) {
            // A server that answers only once has still given its list.
            (Ok(_), Err(_)) => return listed,
            (Ok(tools), Ok(new)) if !new.is_empty() && names(new) == names(tools) => return later,
            (Err(_), Ok(_)) => began = Instant::now(),
            _ => {}
        }
        listed = later;
    }
}

async fn every_page(server: &Peer<RoleClient>) -> Result<Vec<Tool>> {
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        // As JSON, since rmcp's own type refuses tools that hosts take.
        let page = serde_json::to_value(server.send_request(ClientRequest::ListToolsRequest(request)).await?)?;
        let entries = page["tools"].to_string();
        let listed: Vec<Tool> = json::array(&entries).filter_map(read_tool).collect();
        // A server that ends its list with an empty cursor begins it again when it is sent that.
        let is_repeat = listed.first().is_some_and(|first| tools.contains(first));
        cursor = page["nextCursor"]
            .as_str()
            .filter(|next| !(next.is_empty() && (is_repeat || listed.is_empty())))
            .map(Into::into);
        tools.extend(listed);
        ensure!(tools.len() <= MAX_TOOLS, "it lists over {MAX_TOOLS}");
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    bail!("its list has over {MOST_PAGES} pages")
}
