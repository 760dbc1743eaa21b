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

    const CONFIG: &str = "{\r\n  // mine\r\n  \"mcpServers\": {\r\n    \"files\": {\"command\": \"serve\"}\r\n  },\r\n  \"theme\": \"dark\"\r\n}\r\n";

    /// Sets Cursor up, lets its user edit the config, and undoes the set-up. Returns the config, and all files that are left.
    fn undone(edit: impl Fn(String) -> String) -> (String, usize) {
        let folder = tempfile::tempdir().unwrap();
        let (home, config) = (Home::at(folder.path().join("own")), folder.path().join(".cursor/mcp.json"));
        fs::create_dir(folder.path().join(".cursor")).unwrap();
        fs::write(&config, CONFIG).unwrap();
        let places = Places::within(folder.path());
        let targets = Target::all(&places, &[]);
        let init = Init::new(&home, &places, &targets, false).unwrap();
        for target in targets {
            init.apply(&target).unwrap();
        }
        let set_up = fs::read_to_string(&config).unwrap();
        assert!(set_up.contains("\"wrap\"") && folder.path().join(".cursor/hooks.json").exists());
        fs::write(&config, edit(set_up)).unwrap();
        Journal::all(&home).unwrap().iter().for_each(|journal| journal.undo(&home).unwrap());
        assert!(Journal::all(&home).unwrap().is_empty());
        (fs::read_to_string(&config).unwrap(), fs::read_dir(folder.path().join(".cursor")).unwrap().count())
    }

    #[test]
    fn an_untouched_file_comes_back_byte_for_byte_and_one_that_was_made_goes() {
        assert_eq!(undone(|text| text), (CONFIG.into(), 1));
    }

    #[test]
    fn what_the_user_has_changed_since_stays() {
        assert_eq!(undone(|text| text.replace("dark", "light")).0, CONFIG.replace("dark", "light"));
    }

    #[test]
    fn a_server_that_the_user_has_removed_does_not_come_back() {
        assert_eq!(undone(|_| "{\"mcpServers\": {}}".into()).0, "{\"mcpServers\": {}}");
    }
}
