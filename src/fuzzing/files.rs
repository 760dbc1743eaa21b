//! The parsers of what hosts hand to a hook, and of what people write.

use std::path::Path;

use serde_json::json;

use crate::document::Document;
use crate::eval::baseline::Baseline;
use crate::hosts::{self, payload::Payload};
use crate::intents::file::IntentsFile;
use crate::intents::suite::Suite;
use crate::overlay::format;
use crate::routing::model::hook::{ArgumentKey, HookAction, HookEvent};
use crate::routing::model::text::MAX_TEXT;
use crate::system::files::TextFile;

/// The first byte names the host that the command line claims.
pub fn hook(input: &[u8]) {
    let Some((&claimed, bytes)) = input.split_first() else { return };
    let text = crate::json::readable(bytes);
    let payload = Payload::read(&text, hosts::ALL.get(usize::from(claimed) % (hosts::ALL.len() + 1)).copied());
    assert!(["", "{}\n", "{\"continue\":true}\n"].contains(&payload.neutral_reply()));
    payload.folders();
    let Some(event) = payload.event(None, || Some(ArgumentKey("k".into()))) else { return };
    let line = serde_json::to_string(&event).expect("an event can be written");
    assert_eq!(serde_json::from_str::<HookEvent>(&line).expect("and read"), event);
    assert!(!line.replace(r"\\", "").contains(r"\u0000"), "PostgreSQL takes no NUL");
    if let HookAction::Prompt(Some(words)) = event.step {
        assert!(!words.trim().is_empty() && words.chars().count() <= MAX_TEXT);
    }
}

/// A file is read or refused. A harvest into it either adds its intent and keeps the others, or is refused.
pub fn intents(input: &[u8]) {
    let Ok(file) = TextFile::decode(input) else { return };
    let path = Path::new("f.yaml");
    let read = |text: &str| Suite::read(&Document::parse(path, text)?);
    if let Ok(document) = Document::parse(path, &file.text) {
        let _ = Baseline::read(&document);
        if let Some(overlay) = format::read(&document).ok().filter(|overlay| !overlay.tools.is_empty()) {
            let again = Document::parse(path, &format::render(&overlay)).and_then(|written| format::read(&written));
            assert_eq!(again.expect("an overlay that was written can be read"), overlay);
        }
    }
    let before = read(&file.text);
    let Ok(mut harvested) = IntentsFile::from_text(path, file, None) else { return };
    let added = harvested.append("intents", "", &[json!({"id": "rw-new\u{1f95d}", "query": "a: b", "expect": "c"})]);
    if let (Ok(before), Ok(())) = (before, added) {
        before.tiers.of(Some("a"));
        let after = read(harvested.text()).expect("a file that could be tested still can");
        assert_eq!(after.intents.len(), before.intents.len() + 1);
    }
}
