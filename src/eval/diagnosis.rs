//! Why an intent failed, and the wording that would mend it, or that none is needed.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::panel::{Panel, shown_tools};
use super::score::Outcome;
use super::stage::Stage;
use crate::intents::suite::NONE;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::operation::Choice;
use crate::routing::model::text::{counted, head};
use crate::shadow::language::reading::values_in;
use crate::shadow::{Shadow, ShadowError};

const TASK: &str = "One request was not routed as its author expects. Say why in two sentences at most, quoting the words \
    of the descriptions that caused it. Then name the tool to edit, and give the exact sentence to add to its description \
    or to put in its place. Claim nothing that the tool does not do. If the descriptions are not at fault, because the \
    expectation is wrong or the request lacks a required argument, say that no fix is needed.";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub why: String,
    #[serde(alias = "suggested_fix", alias = "fix")]
    pub suggested_fix: String,
    /// The model that wrote it, unless it follows from the answers alone.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub written_by: Option<String>,
}

fn plain(why: String, suggested_fix: &str) -> Diagnosis {
    Diagnosis { why, suggested_fix: suggested_fix.into(), written_by: None }
}

/// Gives failed and flaky intents their diagnoses. Returns a note on those that got none.
pub fn diagnose(
    results: &mut [Outcome],
    catalog: &Catalog,
    panel: &mut Panel,
    writer: Option<&mut Panel>,
) -> Option<String> {
    let mut open: Vec<&mut Outcome> = results.iter_mut().filter(|result| !result.pass || result.flaky).collect();
    let cause = fill(&mut open, catalog, panel, writer).map_or_else(|error| error.to_string(), Into::into);
    let left = open.iter().filter(|result| result.diagnosis.is_none()).count();
    (left > 0).then(|| format!("No diagnosis for {}: {cause}", counted(left, "intent")))
}

/// Returns why an intent has no diagnosis if it still has none.
fn fill(
    open: &mut Vec<&mut Outcome>,
    catalog: &Catalog,
    panel: &mut Panel,
    writer: Option<&mut Panel>,
) -> Result<&'static str> {
    let found = panel.map("diagnosing", open, |shadow, result| evident(shadow, result, catalog))?;
    open.iter_mut().zip(found).for_each(|(result, diagnosis)| result.diagnosis = diagnosis);
    open.retain(|result| result.diagnosis.is_none());
    let Some(writer) = writer else { return Ok("that needs a generative model. Name one with --writer or --model.") };
    let materials = Vec::from_iter(open.iter().map(|result| material(result, catalog)));
    let replies = writer.write("diagnosing", TASK, &materials, r#"{"why": TEXT, "suggestedFix": TEXT}"#)?;
    for (result, reply) in open.iter_mut().zip(replies) {
        let written_by = Some(writer.model.to_string());
        result.diagnosis = values_in(&reply).next().map(|diagnosis| Diagnosis { written_by, ..diagnosis });
    }
    Ok("the model's answer was not the JSON that it was asked for. Try another --writer.")
}

/// What needs no writer.
fn evident(shadow: &mut dyn Shadow, result: &Outcome, catalog: &Catalog) -> Result<Option<Diagnosis>, ShadowError> {
    let expect = &result.intent.expect;
    if let Some(tool) = catalog.tool(expect).filter(|_| result.unknown_expect) {
        let cure = match tool.operations() {
            Some(operations) => format!("Correct `operation` in the file, to one of {}.", operations.names.join(", ")),
            None => "Remove `operation` from the file, since this tool lists none.".into(),
        };
        return Ok(Some(plain(format!("{} is not listed.", result.intent.choice()), &cure)));
    } else if result.unknown_expect {
        let nearest =
            catalog.tools().iter().map(|tool| &tool.name).min_by_key(|name| strsim::damerau_levenshtein(name, expect));
        let cure = format!("Correct `expect` in the file. The nearest name is {}.", nearest.map_or("", String::as_str));
        return Ok(Some(plain(format!("No tool named {expect} is listed."), &cure)));
    } else if result.flaky {
        let picks = result.samples.iter().map(|sample| (sample.picked.as_deref(), sample.operation.as_deref()));
        let strays = picks.filter(|pick| *pick != (result.pick.as_deref(), result.operation.as_deref()));
        let strays = Vec::from_iter(
            strays.map(|(tool, operation)| Choice { tool: tool.unwrap_or(NONE), operation }.to_string()),
        );
        let (count, all, strays) = (strays.len(), result.samples.len(), strays.join(", "));
        let why = format!("It is routed rightly, though {count} of {all} samples picked otherwise: {strays}.");
        return Ok(Some(plain(why, "No fix is needed. More --samples would show whether it is more than chance.")));
    }
    Ok(missing_arguments(shadow, result, catalog)?.map(|missing| {
        let why =
            format!("Made to pick, the model picks {expect}, but the request does not give the required {missing}.");
        plain(why, "No fix is needed if the model rightly asks first. Put that into the query.")
    }))
}

/// The required arguments that a model which asked back has to make up once it may not. A value that is not in the
/// query is no proof alone: the model may have reworded it, as with a date.
pub fn missing_arguments(
    shadow: &mut dyn Shadow,
    result: &Outcome,
    catalog: &Catalog,
) -> Result<Option<String>, ShadowError> {
    let has_asked =
        result.samples.iter().any(|sample| sample.picked.is_none() && sample.reason.contains(['?', '？', '؟']));
    let has_declined = result.pick.is_none() && has_asked && catalog.tools().len() > 1;
    let tool = result.intent.tool().and_then(|name| catalog.tool(name));
    let Some(tool) = tool.filter(|tool| has_declined && tool.has_required_arguments()) else { return Ok(None) };
    let forced = shadow.sample(&Stage::alone(catalog).question(&result.intent), &[], true)?;
    let (true, Some(arguments)) = (forced.pick.tool() == Some(&tool.name), forced.arguments) else { return Ok(None) };
    let query = result.intent.query.to_lowercase();
    let required = tool.input_schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // The operation is the model's to choose, so a request need not name it.
    let chosen = tool.operations().map(|operations| operations.argument);
    let missing: Vec<&str> =
        required.filter(|&name| Some(name) != chosen && !is_in(&arguments[name], &query)).collect();
    Ok((!missing.is_empty()).then(|| missing.join(" and ")))
}

fn is_in(value: &Value, query: &str) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty() && query.contains(&text.to_lowercase()),
        Value::Number(number) => query.contains(&number.to_string()),
        Value::Array(items) => items.iter().all(|item| is_in(item, query)),
        Value::Bool(_) | Value::Object(_) => true,
    }
}

fn material(result: &Outcome, catalog: &Catalog) -> Value {
    let concerned = [Some(&result.intent.expect), result.pick.as_ref(), result.nearest.as_ref()];
    let sample = result.samples.iter().find(|sample| sample.picked == result.pick);
    json!({
        "tools": shown_tools(catalog, &concerned.into_iter().flatten().map(String::as_str).collect::<Vec<_>>()),
        "request": result.intent.query,
        "expected": result.intent.choice().to_string(),
        "expected_arguments": json!(result.intent)["args"],
        "picked": result.answer(),
        "picked_arguments": sample.map(|sample| &sample.arguments),
        "assistant_said": sample.map(|sample| head(&sample.reason, 600)),
    })
}
