//! The entries of servers in a host's config.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::document::{Document, Keys, keys};
use super::journal::{Addition, Journal};
use super::program::{Program, is_routewatch};
use super::remote;
use crate::config::home::HOME_VARIABLE;
use crate::hosts::{ConfigFile, PluginServer, Reason, settings};
use crate::routing::model::skills::name_apart;
use crate::routing::model::text::{bounded_name, printable};
use crate::routing::privacy::redact::redact_command;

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
    file.tables.iter().flat_map(|table| entries_below(document, &[], table)).collect()
}

/// The entries of the tables to which a path leads from some keys.
fn entries_below(document: &Document, at: &[String], path: &[&str]) -> Vec<Entry> {
    match path {
        [] => Entry::within(document, at),
        ["*", rest @ ..] => {
            Entry::within(document, at).iter().flat_map(|one| entries_below(document, &one.keys, rest)).collect()
        }
        [key, rest @ ..] => entries_below(document, &keys(at, &[key]), rest),
    }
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
        if let [_, project, _, ..] = &self.keys[..] { Some(project) } else { None }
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
        let arguments = self.value.get("args").map_or(Ok(Vec::new()), Vec::<String>::deserialize);
        let arguments = arguments.map_err(|_| "its `args` is not a list of strings")?;
        Ok([command.to_owned()].into_iter().chain(arguments).collect())
    }

    pub fn is_wrapped(&self) -> bool {
        self.wrapped().is_some()
    }

    pub fn wrapped(&self) -> Option<Wrapped> {
        let words = self.words().ok()?;
        let start = words.iter().position(|word| word == "wrap")?;
        words[..start].iter().find(|word| is_routewatch(word))?;
        let end = words.iter().skip(start).position(|word| word == "--").map_or(words.len(), |at| start + at);
        let (flags, command) = (&words[start..end], words.get(end + 1..).unwrap_or_default());
        let value = |flag| settings::wrap_flag(&self.value, flag);
        let url = value("--url");
        let server = url.map_or_else(|| command.to_vec(), |url| vec![url.to_owned()]);
        Some(Wrapped {
            program: words[0].clone(),
            name: name_apart(
                &value("--name").map_or_else(|| crate::proxy::name::derive(&server, self.folder()), bounded_name),
            ),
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

    /// Makes the entry run its server through `wrap`. The entry must have no obstacle.
    /// Stored consents are hashes of the result, so the order of its keys must not change.
    pub fn wrap(&mut self, journal: &mut Journal, captures: bool) {
        let mut words = vec!["wrap".to_owned(), "--name".into(), self.name().into()];
        if captures {
            words.push("--capture".into());
        }
        journal.note(Addition::Server(self.keys.clone()));
        let server = self.words().unwrap_or_default();
        self.value["command"] = "routewatch".into();
        if remote::address(self).is_some() {
            words.extend(remote::take_apart(self, journal));
        } else {
            words.push("--".into());
            words.extend(server);
            journal.member(&mut self.value, &keys(&self.keys, &["args"]), json!([]));
        }
        self.value["args"] = words.into();
    }

    /// Makes a wrapped entry run this routewatch, with this home, and under another name if one is given.
    pub fn point_to(&mut self, journal: &mut Journal, program: &Program, name: Option<String>) {
        self.value["command"] = program.path.as_str().into();
        if let Some(name) = name {
            self.value["args"][2] = name.into();
        }
        let at = keys(&self.keys, &["env", HOME_VARIABLE]);
        if let Some(home) = &program.home
            && let variables @ Value::Object(_) = journal.member(&mut self.value, &at[..at.len() - 1], json!({}))
        {
            journal.member(variables, &at, home.as_str().into());
        }
    }

    /// The entry as it was before `init` wrapped it, if it is still one that `init` could have written.
    pub fn unwrapped(&self, journal: &Journal, is_toml: bool) -> Option<Self> {
        let Wrapped { server, is_remote, program, name, .. } = self.wrapped()?;
        if !journal.owns(self) {
            return None;
        }
        let mut value = self.value.clone();
        if is_remote {
            let first_place = keys(&self.keys[..self.keys.len() - 1], &[&name]);
            let taken = journal.taken_from(&self.keys).or(journal.taken_from(&first_place))?;
            value = remote::put_together(self, &server[0], taken, is_toml);
        } else if is_routewatch(&program) {
            value["command"] = server.first()?.as_str().into();
            value["args"] = server[1..].into();
        } else {
            return None;
        }
        Some(Self { keys: self.keys.clone(), value })
    }

    /// Puts a changed entry in this one's place. Returns the command before and after, without its secrets.
    pub fn replace(&self, document: &mut Document, verb: &str, new: &Self) -> Result<String> {
        document.set(&self.keys, new.value.clone())?;
        let line = |entry: &Self| printable(&redact_command(&entry.words().unwrap_or_default()), 400);
        Ok(format!("{verb} {}\n  - {}\n  + {}", self.title(), line(self), line(new)))
    }
}

/// Some hosts split a `command` at its spaces, which `wrap` does not. But a program's path may have spaces too.
fn holds_arguments(words: &[String]) -> bool {
    let command = &words[0];
    let Some((first, _)) = command.split_once(' ') else { return false };
    let is_program = !first.contains(['/', '\\', '$']) || Path::new(first).is_file();
    let looks_split = is_program || command.contains(" --") || (words.len() == 1 && !command.contains("${"));
    looks_split && !Path::new(command).exists()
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
