//! Reads what a language model wrote: the JSON that it was asked for, or a call that it wrote as text.

use serde_json::Value;

use crate::providers::offer::Offer;

/// What models put around a call when their template's own form for it is not parsed.
const CALL_MARKS: [&str; 8] = [
    "<tool_call",
    "<function",
    "[TOOL_CALLS]",
    "<|tool_call",
    "<|python_tag|>",
    "<invoke ",
    "```tool_code",
    "to=functions.",
];

/// The answers on a batch have a few lists and objects for each turn.
const MOST_STARTS: usize = 2000;

/// Each JSON value of the wanted type in a reply, the outer ones first. Models put fences and sentences around it.
pub fn values_in<T: serde::de::DeserializeOwned>(reply: &str) -> impl Iterator<Item = T> {
    let answer = after_thinking(reply);
    let starts = answer.match_indices(['{', '[']).take(MOST_STARTS);
    starts.filter_map(|(at, _)| serde_json::Deserializer::from_str(&answer[at..]).into_iter().next()?.ok())
}

fn after_thinking(reply: &str) -> &str {
    reply.rsplit("</think>").next().unwrap_or_default().trim()
}

/// The tool that a reply calls in words: `Ok(None)` if it calls none, and an error if it cannot be told which.
pub fn written_call(reply: &str, offer: &Offer) -> Result<Option<(String, Value)>, &'static str> {
    for call in values_in::<Value>(reply) {
        let name = ["name", "tool", "tool_name", "function"].iter().find_map(|key| call[key].as_str());
        let arguments = ["arguments", "parameters", "args", "input"].iter().find_map(|key| call.get(key));
        if let Some(name) = name.filter(|name| arguments.is_some() || offer.tool(name).is_some()) {
            return Ok(Some((name.into(), arguments.cloned().unwrap_or_default())));
        }
    }
    let text = after_thinking(reply);
    let is_sign = |sign: char| !sign.is_alphanumeric() && !"_-".contains(sign);
    if let Some(start) = CALL_MARKS.iter().find_map(|mark| text.find(mark)) {
        let named = text[start..].split(is_sign).find(|word| offer.tool(word).is_some());
        return named.map(|name| Some((name.into(), Value::Null))).ok_or("it wrote a call that cannot be read");
    }
    let bare = text.trim_start_matches("```python").trim_start_matches(['`', '[', '\n']);
    let (name, rest) = bare.split_at(bare.find(is_sign).unwrap_or(bare.len()));
    match offer.tool(name) {
        Some(_) if rest.starts_with(['(', '{']) => Ok(Some((name.into(), Value::Null))),
        _ if text.trim_start_matches("```json").trim_start().starts_with('{') => {
            Err("it wrote JSON that cannot be read")
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::model::catalog::{Catalog, Tool};
    use crate::routing::model::question::Question;

    fn question() -> Question {
        let tools = ["move_file", "read.file"].map(|name| Tool { name: name.into(), ..Tool::default() });
        Question::about(&Catalog::new(tools.into()), "")
    }

    #[test]
    fn json_is_found_within_chatter() {
        let reply = "<think>[\"draft\"]</think>Here are [2] of them:\n```json\n[\"a\", \"b]\"]\n```\nEnjoy!";
        assert_eq!(values_in::<Vec<String>>(reply).next().unwrap(), ["a", "b]"]);
        assert_eq!(values_in::<Vec<String>>("I cannot.").next(), None);
    }

    #[test]
    fn a_call_that_is_written_as_text_is_that_call_or_an_error_and_never_none() {
        let read = |reply| written_call(reply, &Offer::new(&question())).map(|call| call.map(|(name, _)| name));
        for reply in [
            r#"{"name": "move_file", "arguments": {}}"#,
            "Sure:\n```json\n[{\"type\": \"function\", \"function\": {\"name\": \"move_file\"}}]\n```",
            r#"<tool_call>{"name": "move_file", "arguments": {"a": </tool_call>"#,
            "<function=move_file><parameter=a>b</parameter></function>",
            "[TOOL_CALLS]move_file[ARGS]{}",
            "[move_file(source='a')]",
        ] {
            assert_eq!(read(reply), Ok(Some("move_file".into())), "{reply}");
        }
        assert!(read("<tool_call>{\"name\": \"mo").is_err() && read("{\"name\": \"move_file\", \"argum").is_err());
        assert_eq!(
            [read("Paris."), read("move_file cannot do that."), read(r#"Like {"name": "Sam"}."#)],
            [Ok(None), Ok(None), Ok(None)]
        );
    }
}
