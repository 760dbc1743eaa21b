//! What is kept of a host's search for tools: the servers that it found, and none of the query's words.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem;

use crate::json::{self, Node, Object};
use crate::routing::model::hook::HostCall;
use crate::routing::model::searches::Searches;
use crate::routing::model::text::bounded_name;

/// Claude Code says which tools are deferred right after a conversation's first prompt.
const TRANSCRIPTS_START: u64 = 256 << 10;
const CLAUDE_CODES: [&str; 2] = ["ToolSearch", "MCPSearch"];
const COPILOTS_NONE: &str = "No tools found matching pattern ";

/// The search that a hook's payload tells of after a call, if the call is one.
pub fn in_payload(payload: &Object) -> Option<HostCall> {
    let name = payload.text("tool_name")?;
    if CLAUDE_CODES.contains(&name.as_ref()) {
        let matches = payload.child("tool_response").get("matches");
        Some(call(is_by_words(&payload.child("tool_input")), matches.map(|names| servers_of(names.items()))))
    } else if name.starts_with("tool_search_tool") {
        let result = payload.child("tool_result").text("text_result_for_llm");
        Some(call(true, result.and_then(|text| in_copilots_result(&text))))
    } else {
        None
    }
}

/// The searches, or the results of searches, that a record of Claude Code's transcript holds.
pub fn in_claude_codes_record(record: &Object) -> Option<HostCall> {
    // Few records hold either, and the others can be long.
    let raw = record.get("message")?.raw().as_bytes();
    memmem::find(raw, br#"Search""#).or_else(|| memmem::find(raw, br#""tool_reference""#))?;
    let blocks: Vec<Object> = items(&record.child("message"), "content").filter_map(Node::object).collect();
    let searches: Vec<_> =
        blocks.iter().filter(|block| CLAUDE_CODES.iter().any(|name| block.is("name", name))).collect();
    let results = blocks.iter().flat_map(|block| items(block, "content")).filter_map(Node::object);
    let found = servers_of(results.filter_map(|reference| reference.get("tool_name")));
    let has_searched = searches.iter().any(|search| is_by_words(&search.child("input")));
    (!searches.is_empty() || !found.is_empty()).then(|| call(has_searched, Some(found)))
}

fn is_by_words(arguments: &Object) -> bool {
    arguments.text("query").is_none_or(|query| !query.starts_with("select:"))
}

/// The search whose result an item of Codex's rollout is. It has a namespace for each server.
pub fn in_codexs_item(item: &Object) -> Option<HostCall> {
    let namespaces = items(item, "tools").filter_map(|namespace| namespace.object()?.get("name"));
    item.is("type", "tool_search_output").then(|| call(true, Some(servers_of(namespaces))))
}

/// The search whose result an event of Copilot CLI's transcript has.
pub fn in_copilots_event(data: &Object) -> Option<HostCall> {
    let result = data.child("result");
    let content = result.text("content")?;
    let is_search = result.text("detailedContent").is_some_and(|text| text.starts_with("Tool search for "));
    (is_search || content.starts_with(COPILOTS_NONE)).then(|| call(true, in_copilots_result(&content)))
}

/// A tool's name here begins with its server's, but does not show where that ends.
fn in_copilots_result(text: &str) -> Option<BTreeSet<String>> {
    if text.starts_with(COPILOTS_NONE) {
        return Some(BTreeSet::new());
    }
    let (_, names) = text.strip_prefix("Found ")?.lines().next()?.split_once(" matching tool(s): ")?;
    Some(names.split(", ").filter(|name| name.contains('-')).map(bounded_name).collect())
}

/// The servers that the start of Claude Code's transcript shows to be deferred.
pub fn deferred_in(transcript: &Path) -> Option<HostCall> {
    let mut start = Vec::with_capacity(TRANSCRIPTS_START as usize);
    File::open(transcript).ok()?.take(TRANSCRIPTS_START).read_to_end(&mut start).ok()?;
    let mut deferred: Option<BTreeSet<String>> = None;
    // Within a JSON string these quotes would be escaped.
    for line in super::skills::lines_with(&start, br#""deferred_tools_delta""#) {
        if let Some(record) = json::object(&json::readable(line)) {
            deferred.get_or_insert_default().extend(servers_of(items(&record.child("attachment"), "addedNames")));
        }
    }
    deferred.is_some().then(|| Searches { deferred, ..Searches::default() }.into())
}

fn items<'a>(object: &Object<'a>, key: &str) -> impl Iterator<Item = Node<'a>> + use<'a> {
    object.get(key).into_iter().flat_map(Node::items)
}

/// The servers in names such as `mcp__files__move` and `mcp__files`.
fn servers_of<'a>(names: impl Iterator<Item = Node<'a>>) -> BTreeSet<String> {
    let server = |name: Node| Some(bounded_name(name.text()?.strip_prefix("mcp__")?.split("__").next()?));
    names.filter_map(server).collect()
}

fn call(has_searched: bool, found: Option<BTreeSet<String>>) -> HostCall {
    let (is_unclear, found) = (found.is_none(), found.unwrap_or_default());
    Searches { is_possible: true, has_searched, is_unclear, found, ..Searches::default() }.into()
}
