//! Cursor's older `<id>.txt`, which is turned into the lines of the newer format. Nothing in it is escaped, so what an
//! agent wrote to a file may look like the start of a message.

use std::path::Path;

use serde_json::{Value, json};

use crate::json;

/// Cursor may have written the same chat in both formats.
pub fn is_transcript(path: &Path) -> bool {
    let (Some(folder), Some(id)) = (path.parent(), path.file_stem()) else { return false };
    let is_in_place = path.ancestors().take(4).any(|above| above.ends_with(super::TRANSCRIPTS));
    let newer = [path.to_owned(), folder.join(id).join(id)].map(|file| file.with_extension("jsonl"));
    is_in_place && !newer.iter().any(|file| file.exists())
}

pub fn as_lines(bytes: &[u8]) -> Vec<u8> {
    let text = json::readable(bytes);
    let has_queries = text.contains("<user_query>");
    let mut messages: Vec<(&str, Vec<&str>)> = Vec::new();
    let (mut lines, mut is_prompt_open) = (text.trim_start().lines().peekable(), false);
    while let Some(line) = lines.next() {
        let is_tagged = lines.peek().is_some_and(|next| next.starts_with(['<', '[']));
        match (line, messages.last_mut()) {
            ("user:", _) if !is_prompt_open && (is_tagged || !has_queries) => {
                messages.push(("user", Vec::new()));
                is_prompt_open = has_queries;
            }
            ("assistant:" | "A:", _) if !is_prompt_open => messages.push(("assistant", Vec::new())),
            (_, Some((_, body))) => body.push(line),
            _ => {}
        }
        // A message of Cursor's own may have no query, and ends in a tag all the same.
        is_prompt_open &= !(line.ends_with("</user_query>") || line.ends_with("</system_notification>"));
    }
    let record = |(role, body): (&str, Vec<&str>)| {
        let content = if role == "user" { body.join("\n").into() } else { blocks(&body) };
        format!("{}\n", json!({"role": role, "message": {"content": content}}))
    };
    messages.into_iter().map(record).collect::<String>().into_bytes()
}

/// A call is `[Tool call] NAME`, and a line `  KEY: VALUE` for each argument. A value may go on in the lines below.
fn blocks(body: &[&str]) -> Value {
    let mut blocks = Vec::new();
    for section in body.chunk_by(|_, next| !next.starts_with("[Tool call] ") && !next.starts_with("[Tool result]")) {
        if let Some(name) = section[0].strip_prefix("[Tool call] ") {
            let argument = regex::regex!(r"^  (\w+): ");
            let mut input = serde_json::Map::new();
            for lines in section[1..].chunk_by(|_, next| !argument.is_match(next)) {
                if let Some((key, value)) = lines.join("\n").trim().split_once(": ") {
                    input.entry(key).or_insert(value.into());
                }
            }
            blocks.push(json!({"type": "tool_use", "name": name.trim(), "input": input}));
        } else if !section[0].starts_with("[Tool result]") {
            let said = Vec::from_iter(section.iter().copied().filter(|line| !line.starts_with("[Thinking]")));
            blocks.push(json!({"type": "text", "text": said.join("\n")}));
        }
    }
    blocks.into()
}
