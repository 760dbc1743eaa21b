//! A model's messages, in the shapes of the GenAI conventions, OpenAI, Anthropic, Gemini and Vercel's AI SDK.

use super::record::{Attributes, Record, Value};
use crate::json::{self, Node, Object};
use crate::routing::model::span::Words;
use crate::routing::model::text::{bounded_name, for_storage, head};

/// OpenInference writes this in the place of what it hides.
const HIDDEN: &str = "__REDACTED__";
const TEXTS: [&str; 3] = ["text", "input_text", "output_text"];
const CALLS: [&str; 4] = ["tool_call", "tool-call", "tool_use", "function_call"];
const RESULTS: [&str; 4] = ["tool_call_response", "tool-result", "tool_result", "function_call_output"];
const PICTURES: [&str; 3] = ["image", "image_url", "input_image"];
const MAX_PICKS: usize = 1000;

#[derive(Default)]
pub struct Message {
    pub role: Option<String>,
    pub text: String,
    /// Whether it has a text that the library did not send.
    pub is_withheld: bool,
    pub has_result: bool,
    pub picks: Vec<Pick>,
    /// Set while the parts within a text are read. Their own texts are not looked into, which bounds the nesting.
    pub is_within_text: bool,
}

pub struct Pick {
    pub name: String,
    pub id: Option<String>,
    /// The arguments as JSON, if the library sent them.
    pub arguments: Option<String>,
}

impl Message {
    pub fn of_json(message: Node) -> Self {
        let message = message.object().unwrap_or_default();
        let mut read = Self { role: message.text("role").map(Into::into), ..Self::default() };
        if let Some(content) = message.given("parts").or(message.given("content")) {
            match content.text() {
                Some(text) => read.add_text(&text),
                None => read.add_parts(content.items()),
            }
        }
        read.add_calls(message.get("tool_calls").into_iter().flat_map(Node::items));
        read
    }

    /// Some libraries write a provider's list of parts where a text belongs, and a tool's result may be among those.
    pub fn add_text(&mut self, text: &str) {
        let is_part = |part: Node| {
            let kind = part.object().and_then(|part| part.text("type")).unwrap_or_default();
            [&TEXTS[..], &CALLS, &RESULTS, &PICTURES].iter().any(|kinds| kinds.contains(&&*kind))
        };
        if text == HIDDEN {
            self.is_withheld = true;
        } else if !self.is_within_text && json::array(text).any(is_part) {
            self.is_within_text = true;
            self.add_parts(json::array(text));
            self.is_within_text = false;
        } else if text.starts_with(['[', '{']) && RESULTS.iter().any(|kind| head(text, 200).contains(kind)) {
            // The parts have been cut short, or are written as Python prints them.
            self.has_result = true;
        } else {
            self.text.extend([if self.text.is_empty() { "" } else { "\n" }, text]);
        }
    }

    fn add_parts<'a>(&mut self, parts: impl Iterator<Item = Node<'a>>) {
        for part in parts.filter_map(Node::object) {
            let kind = part.text("type").unwrap_or_default();
            let is_geminis_text = kind.is_empty() && part.given("text").is_some() && part.flag("thought") != Some(true);
            if TEXTS.contains(&&*kind) || is_geminis_text {
                match part.text("content").or_else(|| part.text("text")) {
                    Some(text) => self.add_text(&text),
                    None => self.is_withheld = true,
                }
            } else if CALLS.contains(&&*kind) {
                self.add_call(&part);
            } else if let Some(call) = first_of(&part, &["functionCall", "function_call", "toolUse"]) {
                self.add_calls([call].into_iter());
            } else if RESULTS.contains(&&*kind)
                || first_of(&part, &["functionResponse", "function_response", "toolResult"]).is_some()
            {
                self.has_result = true;
            }
        }
    }

    pub fn add_calls<'a>(&mut self, calls: impl Iterator<Item = Node<'a>>) {
        calls.filter_map(Node::object).for_each(|call| self.add_call(&call));
    }

    fn add_call(&mut self, call: &Object) {
        let function = call.get("function").and_then(Node::object).unwrap_or_else(|| call.clone());
        if let Some(name) = first_of(&function, &["name", "toolName"]).and_then(Node::text)
            && self.picks.len() < MAX_PICKS
        {
            let arguments = first_of(&function, &["arguments", "input", "args"]);
            self.picks.push(Pick {
                name: bounded_name(&name),
                id: first_of(call, &["call_id", "id", "toolCallId", "toolUseId"]).and_then(Node::label),
                arguments: arguments.map(|given| given.text().unwrap_or(given.raw().into()).into()),
            });
        }
    }
}

pub fn first_of<'a>(object: &Object<'a>, keys: &[&str]) -> Option<Node<'a>> {
    keys.iter().find_map(|key| object.given(key))
}

/// What a model's input says of the turn.
#[derive(Default)]
pub struct Input {
    pub words: Words,
    pub is_continued: bool,
}

impl Input {
    const CUT: Self = Self { words: Words::Cut, is_continued: false };

    /// Reads back only as far as the user's latest message.
    fn of(latest_first: impl Iterator<Item = Message>, may_lack_start: bool) -> Self {
        let (mut is_continued, mut is_shown) = (false, false);
        for message in latest_first {
            is_shown = true;
            let has_words = message.is_withheld || !message.text.is_empty();
            match message.role.as_deref() {
                None if may_lack_start => break,
                Some("system" | "developer") => {}
                Some("user" | "human") if has_words || !message.has_result => {
                    let without_words = if message.is_withheld { Words::Withheld } else { Words::Wordless };
                    return Self { words: for_storage(&message.text).map_or(without_words, Words::Said), is_continued };
                }
                _ => is_continued = true,
            }
        }
        let without_user = if is_shown { Words::Wordless } else { Words::Withheld };
        Self { words: if may_lack_start { Words::Cut } else { without_user }, is_continued }
    }

    /// For an attribute that holds all the messages.
    pub fn of_json(record: &Record, key: &str) -> Self {
        let Some(value) = record.attributes.get(key) else {
            return Self::of(std::iter::empty(), record.has_dropped_attributes);
        };
        let text = value.text().unwrap_or_default();
        let messages: Vec<Node> = json::array(text.trim()).filter(|item| item.raw().len() > "{}".len()).collect();
        if messages.is_empty() && text.trim() != "[]" {
            return Self::CUT;
        }
        Self::of(messages.into_iter().rev().map(Message::of_json), false)
    }

    /// For messages that are spread over numbered attributes.
    pub fn of_numbered(record: &Record, list: &str, read: fn(&Attributes) -> Message) -> Self {
        if record.may_lack_end_of(list) {
            return Self::CUT;
        }
        let items = record.attributes.numbered(list);
        let has_key = |item: &Attributes, part: &str| item.0.iter().any(|(key, _)| key.contains(part));
        let messages = items.iter().rev().map(|(number, item)| {
            // Anthropic and Gemini send a tool's result as the user's, and here it looks like any text.
            let before = number.checked_sub(1).and_then(|number| items.get(&number));
            if has_key(item, "tool_call_id") || before.is_some_and(|before| has_key(before, "tool_calls.")) {
                return Message { role: Some("tool".into()), ..Message::default() };
            }
            read(item)
        });
        Self::of(messages, record.has_dropped_attributes)
    }
}

/// A model's answer, from an attribute that holds its messages. It is absent unless it is shown whole.
pub fn output_of_json(value: Option<Value>) -> Option<Message> {
    let text = value?.text()?;
    // OpenTelemetry's first instrumentor for OpenAI's agents writes a pick, with its arguments, as a text.
    let is_printed_pick = |text: &str| text.contains("ResponseFunctionToolCall(") || text.contains("'tool_calls': [{");
    joined(json::array(text.trim()).map(Message::of_json)).filter(|all| !is_printed_pick(&all.text))
}

/// The same, from numbered attributes.
pub fn output_of_numbered(record: &Record, list: &str, read: fn(&Attributes) -> Message) -> Option<Message> {
    let items = record.attributes.numbered(list);
    let lacks_start = record.has_dropped_attributes && items.get(&0).is_none_or(|first| read(first).role.is_none());
    if lacks_start || record.may_lack_end_of(list) { None } else { joined(items.values().map(read)) }
}

fn joined(messages: impl Iterator<Item = Message>) -> Option<Message> {
    messages.reduce(|mut all, next| {
        all.picks.extend(next.picks.into_iter().take(MAX_PICKS.saturating_sub(all.picks.len())));
        if !next.text.is_empty() {
            all.text = next.text;
        }
        all
    })
}
