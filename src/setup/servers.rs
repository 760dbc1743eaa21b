//! The entries of servers in a host's config.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::document::{Document, Edit, Keys, keys};
use super::journal::{Addition, Journal};
use super::program::{Program, is_routewatch};
use super::remote;
use crate::config::home::HOME_VARIABLE;
use crate::hosts::{ConfigFile, PluginServer, Reason};
use crate::routing::model::text::{bounded_name, printable};

#[derive(Debug, Clone)]
pub struct Entry {
    pub keys: Keys,
    pub(super) value: Value,
}

/// An entry that runs `routewatch wrap`.
#[derive(Debug, Clone, PartialEq)]
pub struct Wrapped {
    pub program: String,
    /// The server's name in the store.
    pub name: String,
    pub captures: bool,
    pub overlay: Option<String>,
    /// The server's command and its arguments, or its address alone.
    pub server: Vec<String>,
    pub is_remote: bool,
}

impl From<&PluginServer> for Entry {
    fn from(server: &PluginServer) -> Self {
        Self { keys: vec![server.name.clone()], value: server.entry.clone() }
    }
}

pub fn entries(document: &Document, file: &ConfigFile) -> Vec<Entry> {
    let below =
        |at: &Keys| -> Vec<Keys> { Entry::within(document, at).into_iter().map(|member| member.keys).collect() };
    let step = |found: Vec<Keys>, key: &&str| {
        found.iter().flat_map(|at| if *key == "*" { below(at) } else { vec![keys(at, &[key])] }).collect()
    };
    let tables = file.tables.iter().flat_map(|table| table.iter().fold(vec![Keys::new()], step));
    tables.flat_map(|table| Entry::within(document, &table)).collect()
}

impl Entry {
    pub fn at(document: &Document, keys: &[String]) -> Option<Self> {
        Some(Self { keys: keys.to_vec(), value: document.get(keys)?.clone() })
    }

    pub fn name(&self) -> &str {
        self.keys.last().map_or("", String::as_str)
    }

    /// The folder of the entry's project, where one file holds the servers of several.
    pub fn project(&self) -> Option<&String> {
        self.keys.get(1).filter(|_| self.keys.len() > 2)
    }

    /// The entry's name for a person, with its project.
    pub fn title(&self) -> String {
        let project = self.project().map(|project| format!(" (in {project})"));
        printable(&format!("{}{}", self.name(), project.unwrap_or_default()), 200)
    }

    /// The members of a table.
    pub fn within(document: &Document, table: &[String]) -> Vec<Self> {
        let members = document.get(table).and_then(Value::as_object).into_iter().flatten();
        members.map(|(name, value)| Self { keys: keys(table, &[name]), value: value.clone() }).collect()
    }

    pub fn folder(&self) -> Option<&Path> {
        self.value["cwd"].as_str().map(Path::new)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.value["env"][name].as_str()
    }

    /// The command and its arguments, or the address; or why the entry cannot be wrapped.
    pub fn words(&self) -> Result<Vec<String>, Reason> {
        if let Some(address) = remote::address(self) {
            return remote::obstacle(self, address).map_or_else(|| Ok(vec![address.into()]), Err);
        }
        let command =
            self.value["command"].as_str().filter(|command| !command.trim().is_empty()).ok_or("it has no command")?;
        let arguments: Vec<String> = match self.value.get("args") {
            Some(arguments) => {
                serde_json::from_value(arguments.clone()).map_err(|_| "its `args` is not a list of strings")?
            }
            None => Vec::new(),
        };
        Ok([command.to_owned()].into_iter().chain(arguments).collect())
    }

    pub fn is_wrapped(&self) -> bool {
        self.wrapped().is_some()
    }

    pub fn wrapped(&self) -> Option<Wrapped> {
        let words = self.words().ok()?;
        let start = words
            .iter()
            .position(|word| word == "wrap")
            .filter(|&at| words[..at].iter().any(|word| is_routewatch(word)))?;
        let end = words.iter().skip(start).position(|word| word == "--").map_or(words.len(), |at| start + at);
        let (flags, command) = (&words[start..end], words.get(end + 1..).unwrap_or_default());
        let value = |flag: &str| {
            let apart = flags.windows(2).find(|two| two[0] == flag).map(|two| two[1].as_str());
            apart.or_else(|| flags.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('=')))
        };
        let url = value("--url");
        let server = url.map_or_else(|| command.to_vec(), |url| vec![url.to_owned()]);
        Some(Wrapped {
            program: words[0].clone(),
            name: value("--name").map_or_else(|| crate::proxy::name::derive(&server, self.folder()), bounded_name),
            captures: flags.iter().any(|flag| flag == "--capture"),
            overlay: value("--overlay").map(str::to_owned),
            server,
            is_remote: url.is_some(),
        })
    }

    /// A host hides a plugin's server behind an entry with the same command or address.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        self.words().is_ok_and(|words| other.words() == Ok(words))
    }

    /// Why an entry that is not wrapped had better stay so.
    pub fn obstacle(&self) -> Option<Reason> {
        let words = match self.words() {
            Ok(words) => words,
            Err(reason) => return Some(reason),
        };
        if self.value["disabled"] == true || self.value["enabled"] == false {
            Some("it is disabled")
        } else if holds_arguments(&words) {
            Some("its `command` holds arguments too; move them to `args`")
        } else if self.value.get("env").is_some_and(|variables| !variables.is_object()) {
            Some("its `env` is not a table")
        } else {
            None
        }
    }

    pub fn wrap(
        &self,
        document: &mut Document,
        journal: &mut Journal,
        program: &Program,
        captures: bool,
    ) -> Result<()> {
        let arguments = keys(&self.keys, &["args"]);
        let mut words = vec![json!("wrap"), json!("--name"), json!(self.name())];
        if captures {
            words.push(json!("--capture"));
        }
        journal.note(Addition::Server(self.keys.clone()));
        if let Some(address) = remote::address(self) {
            // Set here, the command stands before the keys that follow.
            document.edit(&keys(&self.keys, &["command"]), Edit::Set(program.path.as_str().into()))?;
            words.extend(remote::take_apart(self, address, document, journal)?.into_iter().map(Value::from));
            document.edit(&arguments, Edit::Set(words.into()))?;
        } else {
            words.extend([json!("--"), self.value["command"].clone()]);
            journal.ensure_key(document, &arguments, json!([]))?;
            document.edit(&arguments, Edit::Splice(0..0, words))?;
        }
        self.point_to(document, journal, program)
    }

    /// Changes the `--name` that `wrap` has written.
    pub fn rename(&self, document: &mut Document, name: &str) -> Result<()> {
        document.edit(&keys(&self.keys, &["args"]), Edit::Splice(2..3, vec![name.into()]))
    }

    /// Whether it is wrapped under its own name, in the way that `wrap` writes that.
    pub fn has_own_name(&self) -> bool {
        self.value["args"][1] == "--name" && self.value["args"][2] == self.name()
    }

    /// Makes a wrapped entry run this routewatch, with this home.
    pub fn point_to(&self, document: &mut Document, journal: &mut Journal, program: &Program) -> Result<()> {
        if self.value["command"] != program.path {
            document.edit(&keys(&self.keys, &["command"]), Edit::Set(program.path.as_str().into()))?;
        }
        if let Some(home) = &program.home {
            journal.ensure_key(document, &keys(&self.keys, &["env"]), json!({}))?;
            journal.ensure_key(document, &keys(&self.keys, &["env", HOME_VARIABLE]), home.as_str().into())?;
        }
        Ok(())
    }

    /// False if the entry is no longer one that `init` could have written.
    pub fn unwrap(&self, document: &mut Document, journal: &Journal) -> Result<bool> {
        let (Ok(words), Some(Wrapped { server, is_remote, program, name, .. })) = (self.words(), self.wrapped()) else {
            return Ok(false);
        };
        if is_remote {
            let first_place = keys(&self.keys[..self.keys.len() - 1], &[&name]);
            let Some(taken) = journal.taken_from(&self.keys).or(journal.taken_from(&first_place)) else {
                return Ok(false);
            };
            remote::put_together(self, &server[0], taken, document)?;
        } else if server.is_empty() || !is_routewatch(&program) {
            return Ok(false);
        } else {
            document.edit(&keys(&self.keys, &["args"]), Edit::Splice(0..words.len() - server.len(), Vec::new()))?;
            document.edit(&keys(&self.keys, &["command"]), Edit::Set(server[0].as_str().into()))?;
        }
        Ok(true)
    }
}

/// Some hosts split a `command` at its spaces, which `wrap` does not. But a program's path may have spaces too.
fn holds_arguments(words: &[String]) -> bool {
    let command = &words[0];
    let Some((first, _)) = command.split_once(' ').filter(|_| !Path::new(command).exists()) else { return false };
    let is_program = !first.contains(['/', '\\', '$']) || Path::new(first).is_file();
    is_program || command.contains(" --") || (words.len() == 1 && !command.contains("${"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_with_arguments_is_told_from_a_path_with_spaces() {
        let holds = |command: &str| super::holds_arguments(&[command.into(), "an argument".into()]);
        assert!(["node ${workspaceFolder}/s.js", "npx -y @scope/pkg", "./server --stdio"].into_iter().all(holds));
        assert!(!["npx", "${userHome}/My Tools/server", r"C:\Program Files\node.exe"].into_iter().any(holds));
    }
}
