//! What the generative model is asked. Each request stands alone, so it knows only what that request holds.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Edit, Repair};
use crate::eval::panel::{Panel, shown_tools};
use crate::eval::score::Outcome;
use crate::eval::writing;
use crate::intents::suite::Intent;
use crate::routing::model::catalog::{Catalog, Tool, says_deprecated};
use crate::routing::model::operation::Choice;
use crate::routing::model::overlay::INSTRUCTIONS;
use crate::routing::model::text::{head, normalize};
use crate::routing::privacy::redact::{MARK, redact};
use crate::shadow::language::reading::values_in;

/// A text may grow by this many characters, or to twice as many, but not past where hosts cut it short.
const ROOM: usize = 512;
const LONGEST: usize = 4096;
const MOST_SHOWN: usize = 12;

const PROPOSE: &str = "The requests below did not reach the tool that they should. Rewrite the descriptions of as few of \
    the editable tools as will mend that, for these requests and for others like them. Say what a tool does and when to \
    use it, in the words that users use, and what sets it apart from the tools that it is confused with. Keep every fact \
    and warning of the old text, and its syntax, numbers and examples word for word: change what misleads, and shorten \
    nothing else. Claim nothing that the tool does not do, quote no request, and add at most 400 characters. \
    Where a parameter's description misleads, rewrite it under the name TOOL.PARAMETER. \
    TOOL(OPERATION) stands for a tool with that value in the parameter that chooses what it does. \
    If no honest description would mend it, answer {}.";
const INSTRUCT: &str = " Some of these requests did not reach the server at all, so you may also rewrite the server's \
    instructions, under the name (instructions). Many assistants see only those until they decide to load the server's \
    tools. Say in them which requests the server is for, and when it is better than the assistant's own tools.";
const REWORD: &str = "Write 8 other requests with which different users would ask for the same kind of thing as the \
    request below. Change the wording, the length and the particulars.";

/// The same wish in other words. The writer sees no description.
pub fn reword(writer: &mut Panel, intent: &Intent, tool: &str) -> Result<Vec<Intent>> {
    let reply = writer.write("rewording", REWORD, &[json!({"request": intent.query})], "[TEXT, ...]")?.concat();
    let reworded = |(number, query)| Intent {
        id: format!("reworded-{tool}-{number}"),
        query,
        note: writing::note(writer),
        args: Vec::new(),
        ..intent.clone()
    };
    let (mut queries, list) = (Vec::new(), values_in::<Vec<String>>(&reply).next());
    writing::add_distinct(&mut queries, &json!(list), usize::MAX);
    Ok((1..).zip(queries).map(reworded).collect())
}

/// Hides the deprecated tools that took the requests, since no wording should win them any.
pub fn hide_deprecated(catalog: &Catalog, repair: &Repair, shown: &[Outcome]) -> Vec<Edit> {
    let picks = || shown.iter().flat_map(|result| [&result.pick, &result.intent.host_did]).flatten();
    let hide = |tool: &Tool| {
        let before = tool.description.clone().filter(|text| says_deprecated(text))?;
        let is_rival = tool.name != repair.tool && picks().any(|pick| Choice::parse(pick).tool == tool.name);
        let after = "(hidden, since it is deprecated)".into();
        is_rival.then(|| Edit { tool: tool.name.clone(), parameter: None, before, after, is_hidden: true })
    };
    catalog.tools().iter().filter_map(hide).collect()
}

/// Why an edit cannot stand in for the old text. No judge of routing would miss what a host needs to make the call.
fn flaw(edit: &Edit, catalog: &Catalog) -> Option<String> {
    let [before, after] = [&edit.before, &edit.after].map(|text| text.chars().count());
    // These are code, quotations, and words with a digit or with the signs of some syntax.
    let literals =
        regex::regex!(r#"`[^`]+`|"[^"]+"|[^\s`"]*(\d|\w[_:=]\w|[{<]\w|--\w)[^\s`"]*"#).find_iter(&edit.before);
    let mut facts = literals.map(|found| found.as_str().trim_matches(|sign: char| !sign.is_alphanumeric()));
    let kept = normalize(&edit.after);
    if after > (before + ROOM).clamp(2 * ROOM, LONGEST).max(before) {
        Some("a description was too long for hosts to show whole".into())
    } else if before > ROOM && after < before.min(LONGEST) * 3 / 4 {
        Some(format!("it cut {} from {before} characters to {after}", edit.place()))
    } else {
        let lost = facts.find(|fact| catalog.tool(fact).is_none() && !kept.contains(&normalize(fact)))?;
        Some(format!("it left \"{}\" out of {}", head(lost, 100), edit.place()))
    }
}

/// The edits, or why the answer is none that could be tried.
pub fn propose(
    writer: &mut Panel,
    catalog: &Catalog,
    repair: &Repair,
    shown: &[Outcome],
) -> Result<Result<Vec<Edit>, String>> {
    let shown = &shown[..shown.len().min(MOST_SHOWN)];
    let rivals = shown.iter().filter_map(|result| result.pick.as_deref().or(result.nearest.as_deref()));
    let mut editable: Vec<&str> = rivals.chain([repair.tool.as_str()]).collect();
    let by_host = shown.iter().filter_map(|result| catalog.tool_of(result.intent.host_did.as_ref()?));
    editable.extend(by_host.map(|tool| tool.name.as_str()));
    editable.sort_unstable();
    editable.dedup();
    let got = |result: &Outcome| match &result.intent.host_did {
        Some(did) if result.is_routed => did.clone(),
        _ => result.answer(),
    };
    let case = |result: &Outcome| json!({"request": head(&result.intent.query, 1000), "should_reach": result.intent.choice().to_string(), "got": got(result)});
    let is_passed_over =
        shown.iter().any(|result| result.intent.tool().is_some() && catalog.tool_of(&got(result)).is_none());
    let material = json!({
        "instructions": catalog.instructions(),
        "tools": shown_tools(catalog, &editable),
        "editable": editable,
        "requests": shown.iter().map(case).collect::<Value>(),
        "rejected_proposals": repair.attempts.iter().map(|attempt| json!({"edits": attempt.edits, "why": attempt.rejected})).collect::<Value>(),
    });
    let task = format!("{PROPOSE}{}", if is_passed_over { INSTRUCT } else { "" });
    let reply = writer.write("proposing", &task, &[material], "{TOOL_NAME: NEW_DESCRIPTION, ...}")?.concat();
    let Some(proposed) = values_in::<BTreeMap<String, String>>(&reply).next() else {
        return Ok(Err("the answer was not the JSON that was asked for".into()));
    };
    let edit = |(place, after): (String, String)| {
        let tool = |name: &str| catalog.tool(name).filter(|_| editable.contains(&name));
        let (tool, parameter, before) = match (tool(&place), place.rsplit_once('.')) {
            _ if place == INSTRUCTIONS && is_passed_over => {
                (INSTRUCTIONS, None, catalog.instructions().unwrap_or_default())
            }
            (Some(tool), _) => (tool.name.as_str(), None, tool.description.as_deref().unwrap_or_default()),
            (None, Some((name, parameter))) => (name, Some(parameter.into()), tool(name)?.parameter(parameter)?),
            (None, None) => return None,
        };
        Some(Edit { tool: tool.into(), parameter, before: before.into(), after: after.trim().into(), is_hidden: false })
            .filter(|edit| !edit.after.is_empty() && edit.after != edit.before)
    };
    let edits: Vec<Edit> = proposed.into_iter().filter_map(edit).collect();
    // A description is sent to every user's model.
    let quotes = |edit: &Edit| {
        let is_quoted =
            |query: &str| query.split_whitespace().count() > 4 && normalize(&edit.after).contains(&normalize(query));
        shown.iter().any(|result| is_quoted(&result.intent.query))
            || (redact(&edit.after).contains(MARK) && !redact(&edit.before).contains(MARK))
    };
    Ok(if edits.is_empty() {
        Err("no change was proposed".into())
    } else if edits.iter().any(quotes) {
        Err("a description quoted a user's request".into())
    } else if let Some(flaw) = edits.iter().find_map(|edit| flaw(edit, catalog)) {
        Err(flaw)
    } else {
        Ok(edits)
    })
}
