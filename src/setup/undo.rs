//! `init --undo`: takes out what the journals say was put in, and nothing else.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::document::{Document, Edit, keys};
use super::hooks;
use super::journal::{Addition, Journal};
use super::plan::describe;
use super::servers::Entry;
use crate::config::Home;

use crate::system::files;

pub struct Undo(Journal);

/// The document without the journal's additions, and a line for each change.
///
/// Where nobody has touched the file since, that is the file as it was, byte for byte.
pub(super) fn without_additions(journal: &Journal, mut document: Document) -> Result<(Document, Vec<String>)> {
    let edited = document.clone();
    let (mut changes, mut events) = (Vec::new(), Vec::new());
    for addition in journal.additions.iter().rev() {
        match addition {
            Addition::Server(at) => {
                for entry in Entry::within(&document, &at[..at.len() - 1]).iter().filter(|entry| journal.owns(entry)) {
                    if entry.unwrap(&mut document, journal)? {
                        changes.push(describe("unwrap", entry, &document));
                    }
                }
            }
            Addition::Hook(list) if hooks::unregister(&mut document, list)? => events.insert(0, list[1].as_str()),
            Addition::Hook(_) | Addition::Key(..) | Addition::Remote(..) => {}
        }
    }
    for addition in journal.additions.iter().rev() {
        // Hooks that the user has added since need the file's version too.
        let is_needed = |at: &[String]| at == ["version"] && document.get(&keys(&[], &["hooks"])).is_some();
        if let Addition::Key(at, value) = addition
            && document.get(at) == Some(value)
            && !is_needed(at)
        {
            document.edit(at, Edit::Remove)?;
        }
    }
    changes.extend((!events.is_empty()).then(|| format!("unhook {}", events.join(", "))));
    // After later edits, the old lines count only if they come to the same content.
    let (layout, file) = (&journal.layout, edited.file());
    let restored =
        layout.restore(&file.text).and_then(|text| Document::parse(&journal.path, file.with_text(text)).ok());
    let is_right = |restored: &Document| layout.is_untouched(&file.text) || restored.get(&[]) == document.get(&[]);
    Ok((restored.filter(is_right).unwrap_or(document), changes))
}

impl Undo {
    /// One for each file that `init` has changed.
    pub fn all(home: &Home) -> Result<Vec<Self>> {
        Ok(Journal::all(home)?.into_iter().map(Self).collect())
    }

    pub fn host(&self) -> &str {
        &self.0.host
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn changes(&self) -> Result<Vec<String>> {
        Ok(without_additions(&self.0, Document::read(self.path())?)?.1)
    }

    pub fn apply(&self, home: &Home) -> Result<()> {
        let before = Document::read(self.path())?;
        let after = without_additions(&self.0, before.clone())?.0;
        let is_blank = after.bytes().iter().all(|byte| b"{} \t\r\n".contains(byte));
        if self.0.is_new && is_blank && self.path().exists() {
            fs::remove_file(self.path().canonicalize()?)?;
            self.0.folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
        } else if after.bytes() != before.bytes() {
            files::replace(self.path(), &after.bytes())?;
        }
        Ok(self.0.delete(home)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::{self, places::Places};
    use crate::setup::Program;
    use crate::setup::plan::{Init, targets};

    const CONFIG: &str = "{\r\n  // mine\r\n  \"mcpServers\": {\r\n    \"files\": {\"command\": \"serve\"}\r\n  },\r\n  \"theme\": \"dark\"\r\n}\r\n";

    /// Sets Cursor up, lets its user edit the config, and undoes the set-up. It returns the config, and all files that are left.
    fn undone(edit: impl Fn(String) -> String) -> (String, usize) {
        let folder = tempfile::tempdir().unwrap();
        let (home, config) = (Home::at(folder.path().join("own")), folder.path().join(".cursor/mcp.json"));
        fs::create_dir(folder.path().join(".cursor")).unwrap();
        fs::write(&config, CONFIG).unwrap();
        let init = Init {
            places: &Places::within(folder.path()),
            failed: Vec::new(),
            home: &home,
            program: &Program::this(&home).unwrap(),
            changes_shared: false,
            logins: Default::default(),
        };
        for target in targets(hosts::find("cursor").unwrap(), &Places::within(folder.path()), true) {
            init.apply(&target).unwrap();
        }
        let set_up = fs::read_to_string(&config).unwrap();
        assert!(set_up.contains("\"wrap\"") && folder.path().join(".cursor/hooks.json").exists());
        fs::write(&config, edit(set_up)).unwrap();
        Undo::all(&home).unwrap().iter().for_each(|undo| undo.apply(&home).unwrap());
        assert!(Undo::all(&home).unwrap().is_empty());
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
