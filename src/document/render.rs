//! Values as YAML or JSON text. Whatever a string holds, every YAML parser reads it back as that string.

use serde_json::Value;

use crate::routing::model::text::is_control;

/// On one line, as JSON, which is YAML too.
pub fn flow(value: &Value) -> String {
    let member = |(key, value)| format!("\"{key}\": {}", flow(value));
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(members) => format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(", ")),
        // JSON leaves some characters bare that YAML refuses or takes for line breaks.
        scalar => escaped(&scalar.to_string()),
    }
}

/// A line of JSON that means the same, with an escape for each character that is obeyed instead of shown.
pub fn escaped(json: &str) -> String {
    let mut line = String::with_capacity(json.len());
    for character in json.chars() {
        if is_control(character) || matches!(character, '\u{fffe}' | '\u{ffff}') {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line
}

/// On one line, without quotes where no version of YAML needs them.
pub fn inline(value: &Value) -> String {
    let is_bare = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_lowercase())
            && text.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '_' | '-'))
            && !["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"].contains(&text)
    };
    match value {
        Value::String(text) if is_bare(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        _ => flow(value),
    }
}

/// The lines of a block list whose dashes stand at `column`.
pub fn block(items: &[Value], column: usize) -> String {
    let indent = " ".repeat(column);
    let item = |item: &Value| {
        let member = |(key, value)| format!("{key}: {}", inline(value));
        let lines = item.as_object().map_or_else(|| vec![inline(item)], |members| members.iter().map(member).collect());
        format!("{indent}- {}\n", lines.join(&format!("\n{indent}  ")))
    };
    items.iter().map(item).collect()
}
