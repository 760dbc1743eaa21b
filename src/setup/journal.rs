//! What `init` and `apply` have put into one file, and how to take it out again. Format 1: add fields, never rename one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Target;
use super::change::Change;
use super::document::{Document, Keys};
use super::layout::Layout;
use super::remote::ADDRESS_KEYS;
use super::servers::Entry;
use crate::config::Home;
use crate::hosts::places::children;
use crate::routing::short_hash;
use crate::system::files::{self, TextFile};
use crate::system::folders;

const ENDING: &str = ".v1.json";
/// Released versions kept the whole file beside its record, secrets and all, as it was before and after.
const COPIES: [&str; 2] = [".backup", ".written"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Addition {
    /// The entry of a server that was wrapped.
    Server(Keys),
    /// What was taken out of a remote server's entry, with a variable's name for each header's value, and no address.
    Remote(Keys, serde_json::Map<String, Value>),
    /// The list of an event that was given a hook.
    Hook(Keys),
    /// A key that was missing. It goes again once it holds no more than this value.
    Key(Keys, Value),
}

/// A change that `apply` has made for a finding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub finding: String,
    pub change: Change,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    pub path: PathBuf,
    pub host: String,
    /// What `init` has put in.
    pub additions: Vec<Addition>,
    /// Whether routewatch made the file, and which folders it made for it.
    pub is_new: bool,
    pub folders: Vec<PathBuf>,
    /// Leads back to the file without any of routewatch's changes.
    #[serde(default)]
    pub layout: Layout,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) applied: Vec<Applied>,
    /// While some changes are `apply`'s, each of these leads back over one writing of the file. The latest is last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) steps: Vec<Layout>,
}

impl Journal {
    pub fn all(home: &Home) -> Result<Vec<Self>> {
        if let Some(error) = home.setup().read_dir().err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            return Err(error).with_context(|| format!("cannot read {}", home.setup().display()));
        }
        let records = children(&home.setup()).into_iter().filter(|file| file.to_string_lossy().ends_with(ENDING));
        records.map(|file| Self::read(&file).with_context(|| format!("cannot read {}", file.display()))).collect()
    }

    /// The journals of the files that `init` has changed.
    pub fn of_init(home: &Home) -> Result<Vec<Self>> {
        Ok(Self::all(home)?.into_iter().filter(|journal| !journal.additions.is_empty()).collect())
    }

    /// The copies are read first: if another process removes one meanwhile, it has saved their layout in the record.
    fn read(file: &Path) -> Result<Self> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let copies = COPIES.map(|ending| TextFile::read(&file.with_file_name(name.replace(ENDING, ending))));
        let mut journal: Self = serde_json::from_slice(&fs::read(file)?)?;
        if let [Ok(Some(before)), Ok(Some(written))] = copies {
            journal.layout = Layout::of(&before.text, &written.text);
        }
        Ok(journal)
    }

    /// Replaces every record's copies with what an undo needs of them.
    pub fn replace_copies(home: &Home) -> Result<()> {
        let has_copy = |journal: &Self| COPIES.iter().any(|ending| journal.file(home, ending).exists());
        Self::all(home)?.into_iter().filter(has_copy).try_for_each(|journal| journal.save(home))
    }

    /// A file's journal, which is empty if routewatch has not changed the file.
    pub(super) fn of(home: &Home, Target { path, host, .. }: &Target) -> Result<Self> {
        let all = Self::all(home)?;
        if let Some(journal) = all.iter().find(|journal| journal.path == *path) {
            return Ok(journal.clone());
        }
        // A folder that was made for another file goes with whichever of the two goes last.
        let is_ours =
            |folder: &&Path| !folder.exists() || all.iter().flat_map(|other| &other.folders).any(|own| own == folder);
        Ok(Self {
            path: path.clone(),
            host: host.id.into(),
            is_new: !path.exists(),
            folders: path.ancestors().skip(1).take_while(is_ours).map(Into::into).collect(),
            ..Self::default()
        })
    }

    /// The same, or the journal that the file has under another path. People link their hosts' instructions together.
    pub(super) fn through_links(home: &Home, target: &Target) -> Result<Self> {
        let own = Self::of(home, target)?;
        if !own.is_empty() {
            return Ok(own);
        }
        Ok(Self::all(home)?.into_iter().find(|other| folders::is_same(&other.path, &own.path)).unwrap_or(own))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.additions.is_empty() && self.applied.is_empty()
    }

    /// The findings for which `apply` has changed the file.
    pub fn findings(&self) -> impl Iterator<Item = &str> {
        self.applied.iter().map(|applied| applied.finding.as_str())
    }

    /// Changes the file from `before` to `after`, and its journal from `old` to this one.
    pub(super) fn write(mut self, home: &Home, old: &Self, before: Document, after: &Document) -> Result<()> {
        if self.applied.is_empty() {
            self.steps.clear();
        } else if self.steps.len() == old.steps.len() {
            self.steps.push(Layout::of(&before.file.text, &after.file.text));
        }
        self.layout = Layout::of(&old.original(before)?.file.text, &after.file.text);
        self.save(home).context("cannot write the record for its undo")?;
        Ok(files::replace(&self.path, &after.file.encode()).inspect_err(|_| {
            if old.is_empty() {
                let _ = self.delete(home);
            } else {
                let _ = old.save(home);
            }
        })?)
    }

    /// The places of the entries that `init` has wrapped.
    pub fn servers(&self) -> impl Iterator<Item = &Keys> {
        self.additions.iter().filter_map(|addition| if let Addition::Server(at) = addition { Some(at) } else { None })
    }

    /// The lists of the events that `init` has given a hook.
    pub fn hooks(&self) -> impl Iterator<Item = &Keys> {
        self.additions.iter().filter_map(|addition| if let Addition::Hook(at) = addition { Some(at) } else { None })
    }

    /// Whether `init` wrapped this entry, or the one that it was renamed or copied from.
    pub fn owns(&self, entry: &Entry) -> bool {
        let name = entry.wrapped().map(|wrapped| wrapped.name);
        let is_origin = |at: &Keys| {
            *at == entry.keys
                || (at.last() == name.as_ref() && at[..at.len() - 1] == entry.keys[..entry.keys.len() - 1])
        };
        self.servers().any(is_origin)
    }

    pub fn taken_from(&self, entry: &Keys) -> Option<&serde_json::Map<String, Value>> {
        self.additions.iter().rev().find_map(|addition| match addition {
            Addition::Remote(at, taken) if at == entry => Some(taken),
            _ => None,
        })
    }

    fn file(&self, home: &Home, ending: &str) -> PathBuf {
        let hash = short_hash(self.path.as_os_str().as_encoded_bytes());
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        home.setup().join(format!("{}-{}{ending}", &hash[..8], name.trim_start_matches('.')))
    }

    pub fn note(&mut self, addition: Addition) {
        if !self.additions.contains(&addition) {
            self.additions.push(addition);
        }
    }

    /// The member of a `table` that the last of the keys names. One that is missing is added, to be taken out by an undo.
    pub fn member<'a>(&mut self, table: &'a mut Value, at: &[String], default: Value) -> &'a mut Value {
        let key = &at[at.len() - 1];
        if table.get(key).is_none() {
            self.note(Addition::Key(at.to_vec(), default.clone()));
            table[key] = default;
        }
        &mut table[key]
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        let mut record = self.clone();
        for addition in &mut record.additions {
            // An address may hold a key, and an undo takes it from the entry.
            if let Addition::Remote(_, taken) = addition
                && let Some(key) = ADDRESS_KEYS.into_iter().find(|&key| taken.contains_key(key))
            {
                taken[key] = "".into();
            }
        }
        files::create_private_dir(&home.setup())?;
        files::replace(&self.file(home, ENDING), &serde_json::to_vec_pretty(&record)?)?;
        Ok(self.remove_copies(home)?)
    }

    fn remove_copies(&self, home: &Home) -> io::Result<()> {
        COPIES.iter().try_for_each(|ending| match fs::remove_file(self.file(home, ending)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        })
    }

    /// The folders that were made for the file go too, if they are empty.
    pub fn delete(&self, home: &Home) -> io::Result<()> {
        for folder in &self.folders {
            let _ = fs::remove_dir(folder);
        }
        self.remove_copies(home)?;
        fs::remove_file(self.file(home, ENDING))
    }
}
