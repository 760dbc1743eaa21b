//! `init --undo`: takes out what the journals say was put in, and nothing else.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::document::{Document, Keys, pointer};
use super::hooks;
use super::journal::{Addition, Journal};
use super::servers::Entry;
use crate::config::Home;
use crate::system::files;

impl Journal {
    /// The document without the additions, and a line for each change.
    ///
    /// Where nobody has touched the file since, that is the file as it was, byte for byte.
    pub(super) fn without_additions(&self, mut document: Document) -> Result<(Document, Vec<String>)> {
        let (file, mut changes) = (document.file.clone(), Vec::new());
        for at in self.servers() {
            for entry in Entry::within(&document, &at[..at.len() - 1]) {
                if let Some(unwrapped) = entry.unwrapped(self, document.is_toml) {
                    changes.push(entry.replace(&mut document, "unwrap", &unwrapped)?);
                }
            }
        }
        let mut root = document.value.clone();
        let unhooks =
            |at: &&Keys| root.pointer_mut(&pointer(at)).and_then(Value::as_array_mut).is_some_and(hooks::unregister);
        let events: Vec<&str> = self.hooks().filter(unhooks).map(|at| at[1].as_str()).collect();
        if !events.is_empty() {
            changes.push(format!("unhook {}", events.join(", ")));
        }
        for addition in self.additions.iter().rev() {
            if let Addition::Key(at, value) = addition
                && let Some((key, table)) = at.split_last()
                && let Some(Value::Object(table)) = root.pointer_mut(&pointer(table))
                && table.get(key) == Some(value)
                // Hooks that the user has added since need the file's version too.
                && !(key == "version" && table.contains_key("hooks"))
            {
                table.shift_remove(key);
            }
        }
        document.set(&[], root)?;
        // After later edits, the old lines count only if they come to the same content.
        if let Some(text) = self.layout.restore(&file.text)
            && let Ok(restored) = Document::parse(&self.path, file.with_text(text))
            && (self.layout.is_untouched(&file.text) || restored.value == document.value)
        {
            document = restored;
        }
        Ok((document, changes))
    }

    /// What an undo would change, a line each.
    pub fn preview_undo(&self) -> Result<Vec<String>> {
        Ok(self.without_additions(Document::read(&self.path)?)?.1)
    }

    pub fn undo(&self, home: &Home) -> Result<()> {
        let before = Document::read(&self.path)?;
        let after = self.without_additions(before.clone())?.0.file.encode();
        if self.is_new && after.iter().all(|byte| b"{} \t\r\n".contains(byte)) && self.path.exists() {
            fs::remove_file(self.path.canonicalize()?)?;
        } else if after != before.file.encode() {
            files::replace(&self.path, &after)?;
        }
        Ok(self.delete(home)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::places::Places;
    use crate::setup::Target;
    use crate::setup::plan::Init;

    #[test]
    fn a_server_that_the_user_has_removed_does_not_come_back() {
        let folder = tempfile::tempdir().unwrap();
        let (home, config) = (Home::at(folder.path().join("own")), folder.path().join(".cursor/mcp.json"));
        files::replace(&config, br#"{"mcpServers": {"files": {"command": "serve"}}}"#).unwrap();
        let places = Places::within(folder.path());
        let targets = Target::all(&places, &[]);
        assert!(Init::new(&home, &places, &targets, false).unwrap().apply(&targets[0]).unwrap());
        fs::write(&config, r#"{"mcpServers": {}}"#).unwrap();
        Journal::all(&home).unwrap()[0].undo(&home).unwrap();
        assert!(Journal::all(&home).unwrap().is_empty());
        assert_eq!(fs::read_to_string(&config).unwrap(), r#"{"mcpServers": {}}"#);
    }
}
