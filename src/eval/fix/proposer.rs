//! What the generative model is asked. Each request stands alone, so it knows only what that request holds.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Edit, Repair};
use crate::eval::panel::Panel;
use crate::eval::score::Outcome;
use crate::eval::{fuzz, writing};
use crate::intents::suite::Intent;
use crate::routing::catalog::Catalog;
use crate::routing::redact::{MARK, redact};
use crate::routing::text::{head, normalize};
use crate::shadow::language::reading::values_in;

/// Hosts cut longer descriptions short.
const LONGEST: usize = 1024;
const MOST_SHOWN: usize = 12;

const PROPOSE: &str = "The requests below did not reach the tool that they should. Rewrite the descriptions of as few of \
    the editable tools as will mend that, for these requests and for others like them. Say what a tool does and when to \
    use it, in the words that users use, and what sets it apart from the tools that it is confused with. Keep every fact \
    and warning of the old description. Claim nothing that the tool does not do, quote no request, and keep each \
    description under 600 characters. If no honest description would mend it, answer {}.";
const REWORD: &str = "Write 8 other requests with which different users would ask for the same kind of thing as the \
    request below. Change the wording, the length and the particulars.";

fn ask(writer: &mut Panel, doing: &str, prompt: String) -> Result<String> {
    Ok(writer.map(doing, &[prompt], |shadow, prompt| shadow.write(prompt))?.concat())
}

/// The same wish in other words. The writer sees no description.
pub fn reword(writer: &mut Panel, intent: &Intent, tool: &str) -> Result<Vec<Intent>> {
    let reply = ask(writer, "rewording", writing::prompt(REWORD, &json!({"request": intent.query}), "[TEXT, ...]"))?;
    let reworded = |(number, query)| Intent {
        id: format!("reworded-{tool}-{number}"),
        query,
        note: fuzz::note(writer),
        args: Vec::new(),
        ..intent.clone()
    };
    Ok((1..).zip(fuzz::phrasings(&reply)).map(reworded).collect())
}

/// The edits, or why the answer is none that could be tried.
pub fn propose(
    writer: &mut Panel,
    catalog: &Catalog,
    repair: &Repair,
    shown: &[Outcome],
) -> Result<Result<Vec<Edit>, &'static str>> {
    let shown = &shown[..shown.len().min(MOST_SHOWN)];
    let rivals = shown.iter().filter_map(|result| result.pick.as_deref().or(result.nearest.as_deref()));
    let mut editable: Vec<&str> = rivals.chain([repair.tool.as_str()]).collect();
    editable.sort_unstable();
    editable.dedup();
    let case = |result: &Outcome| json!({"request": head(&result.intent.query, 1000), "should_reach": result.intent.expect, "got": result.answer()});
    let material = json!({
        "tools": writing::tools(catalog, &editable),
        "editable": editable,
        "requests": shown.iter().map(case).collect::<Value>(),
        "rejected_proposals": repair.attempts.iter().map(|attempt| json!({"edits": attempt.edits, "why": attempt.rejected})).collect::<Value>(),
    });
    let reply = ask(writer, "proposing", writing::prompt(PROPOSE, &material, "{TOOL_NAME: NEW_DESCRIPTION, ...}"))?;
    let Some(proposed) = values_in::<BTreeMap<String, String>>(&reply).next() else {
        return Ok(Err("the answer was not the JSON that was asked for"));
    };
    let edit = |(tool, after): (String, String)| {
        let before =
            catalog.tool(&tool).filter(|_| editable.contains(&tool.as_str()))?.description.clone().unwrap_or_default();
        Some(Edit { tool, before, after: after.trim().into() })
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
        Err("no change was proposed")
    } else if edits.iter().any(|edit| edit.after.chars().count() > LONGEST.max(edit.before.chars().count())) {
        Err("a description was too long for hosts to show whole")
    } else if edits.iter().any(quotes) {
        Err("a description quoted a user's request")
    } else {
        Ok(edits)
    })
}
