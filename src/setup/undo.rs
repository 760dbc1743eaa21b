//! `init --undo` and `apply --undo`: each takes out what the journals say was put in, and nothing else.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::change::Change;
use super::document::{Document, Keys, pointer};
use super::hooks;
use super::journal::{Addition, Journal};
use super::layout::Layout;
use super::servers::Entry;
use crate::config::Home;
use crate::system::files;

/// Whose changes to take out.
#[derive(Clone, Copy)]
pub enum Undo<'a> {
    Init,
    /// Those for one finding, or for all.
    Apply(Option<&'a str>),
}

impl Undo<'_> {
    pub fn covers(self, finding: &str) -> bool {
        matches!(self, Self::Apply(wanted) if wanted.is_none_or(|wanted| wanted == finding))
    }
}

impl Journal {
    /// Takes out what `init` put in, and returns a line for each change.
    fn take_out_additions(&self, document: &mut Document) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        if self.additions.is_empty() {
            return Ok(changes);
        }
        for at in self.servers() {
            for entry in Entry::within(document, &at[..at.len() - 1]) {
                if let Some(unwrapped) = entry.unwrapped(self, document.is_toml) {
                    changes.push(entry.replace(document, "unwrap", &unwrapped)?);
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
        Ok(changes)
    }

    /// Takes out some changes. It returns the journal of the rest, and a line for each change.
    fn take_out(&self, undo: Undo, document: &mut Document) -> Result<(Self, Vec<String>)> {
        let (mut rest, mut changes) = (self.clone(), Vec::new());
        rest.applied.clear();
        if let Undo::Init = undo {
            changes = self.take_out_additions(document)?;
            rest.additions.clear();
        }
        for applied in self.applied.iter().rev() {
            if undo.covers(&applied.finding) {
                changes.push(applied.change.take_back(document)?.unwrap_or_else(|| applied.change.not_found()));
                continue;
            }
            // A trial ends when its entry is unwrapped.
            let is_trial = matches!(applied.change, Change::WrapFlags { .. });
            if !is_trial || applied.change.take_back(&mut document.clone())?.is_some() {
                rest.applied.insert(0, applied.clone());
            }
        }
        Ok((rest, changes))
    }

    fn restored(&self, layout: &Layout, document: &Document) -> Option<Document> {
        Document::parse(&self.path, document.file.with_text(layout.restore(&document.file.text)?)).ok()
    }

    /// The document without any of routewatch's changes.
    ///
    /// Where nobody has touched the file since, that is the file as it was, byte for byte.
    pub(super) fn original(&self, now: Document) -> Result<Document> {
        let mut edited = now.clone();
        self.take_out(Undo::Apply(None), &mut edited)?;
        self.take_out_additions(&mut edited)?;
        // After later edits, the old lines count only if they come to the same content.
        Ok(match self.restored(&self.layout, &now) {
            Some(restored) if self.layout.is_untouched(&now.file.text) || restored.value == edited.value => restored,
            _ => edited,
        })
    }

    /// The file as it once was with this content, if its latest writings can be taken back, and how many came before.
    fn earlier_with(&self, content: &Value, now: &Document) -> Option<(Document, usize)> {
        let mut document = now.clone();
        for (place, step) in self.steps.iter().enumerate().rev() {
            document = self.restored(step, &document)?;
            if document.value == *content {
                return Some((document, place));
            }
        }
        None
    }

    /// What an undo would change, a line each.
    pub fn preview_undo(&self, undo: Undo) -> Result<Vec<String>> {
        Ok(self.take_out(undo, &mut Document::read(&self.path)?)?.1)
    }

    /// Returns whether the file has changed.
    pub fn undo(&self, home: &Home, undo: Undo) -> Result<bool> {
        let before = Document::read(&self.path)?;
        let mut after = before.clone();
        let (mut rest, _) = self.take_out(undo, &mut after)?;
        if !rest.is_empty() && !self.path.exists() {
            return rest.save(home).map(|()| false);
        } else if !rest.is_empty() {
            if let Some((earlier, steps)) = self.earlier_with(&after.value, &before) {
                after = earlier;
                rest.steps.truncate(steps);
            }
            let has_changed = after.file != before.file;
            return rest.write(home, self, before, &after).map(|()| has_changed);
        }
        let original = self.original(before.clone())?.file.encode();
        let is_spare = self.is_new && original.iter().all(|byte| b"{} \t\r\n".contains(byte));
        let is_removed = is_spare && self.path.exists() && !files::has_other_links(&self.path);
        let has_changed = original != before.file.encode();
        if is_removed {
            fs::remove_file(self.path.canonicalize()?)?;
        } else if has_changed {
            files::replace(&self.path, &original)?;
        }
        self.delete(home)?;
        Ok(is_removed || has_changed)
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
        Journal::all(&home).unwrap()[0].undo(&home, Undo::Init).unwrap();
        assert!(Journal::all(&home).unwrap().is_empty());
        assert_eq!(fs::read_to_string(&config).unwrap(), r#"{"mcpServers": {}}"#);
    }
}
