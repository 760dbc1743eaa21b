//! An intents file that a model has written. Its first line holds a checksum, which shows whether anyone has edited it.

use std::path::Path;

use serde_json::json;

use super::suite::Intent;
use crate::document::render;
use crate::routing::model::text::printable;
use crate::routing::short_hash;
use crate::system::files::TextFile;

const STAMP: &str = "# `routewatch check` replaces this file only for as long as nobody has edited it. Checksum: ";

/// `label` names the server for a reader, and is also what starts it if `is_command`.
pub fn render(intents: &[&Intent], writer: &str, label: &str, is_command: bool) -> String {
    let mut body = format!(
        "# These requests are model-written, by {}, from the tool list alone. Correct or delete any that you disagree with.\n",
        printable(writer, 200)
    );
    if is_command {
        body += &format!("server: {}\n", render::flow(&label.into()));
    } else {
        body += &format!("# They are for {}\n", printable(label, 2000));
    }
    body += "intents:\n";
    body += &render::block(&Vec::from_iter(intents.iter().map(|intent| json!(intent))), 2);
    format!("{STAMP}{}\n{body}", short_hash(&body))
}

/// Whether writing there would lose nobody's work. Git may have changed the line endings.
pub fn may_replace(path: &Path) -> bool {
    let Ok(file) = TextFile::read(path) else { return false };
    let text = file.unwrap_or_default().text.replace("\r\n", "\n");
    let stamped = text.strip_prefix(STAMP).and_then(|rest| rest.split_once('\n'));
    text.trim().is_empty() || stamped.is_some_and(|(checksum, body)| checksum == short_hash(body))
}
