//! A host's own program as the model, on the user's login, so that no key is needed.
//!
//! Each request runs the program in a new folder, with the words on stdin. Of the user's settings it gets only those
//! that say how its model is reached, so it has no tool, hook, server, instructions file, memory or history.

pub mod folder;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

pub use self::folder::Folder;
use super::dialect::{NO_SUCH_TOOL, Reply, Request};
use crate::system::files;
use crate::system::process::{Ending, Process};

pub type Variables = BTreeMap<String, String>;

pub const FORCED_HOOK: &str =
    "an administrator's hook may get the words, and cannot be left out. Choose another shadow.";
pub const PATIENCE_FOR_SETUP: Duration = Duration::from_secs(60);
const HOW_TO_CALL: &str = r#"To call one, reply with {"name": "TOOL_NAME", "arguments": {…}} and nothing else. If none is needed, reply in words."#;

pub struct Program {
    pub title: &'static str,
    /// Who gets the words, unless the user has a gateway.
    pub maker: &'static str,
    /// The cheap model that `init` offers.
    pub small_model: &'static str,
    pub command: &'static str,
    /// The oldest version that has been seen to keep to its flags and settings.
    pub oldest: [u32; 3],
    /// The variable that moves its folder, and where that is otherwise.
    pub folder: (&'static str, &'static str),
    /// Reads the user's settings, and refuses a login that cannot be isolated.
    pub prepare: fn(&Login) -> Result<Route>,
    /// Runs one request in a new folder.
    pub run: fn(&Login, &Request, &Folder) -> Result<Outcome>,
}

/// How the user's program reaches its model.
#[derive(Clone, Default)]
pub struct Route {
    /// The address or name of the user's own gateway or provider.
    pub gateway: Option<String>,
    /// The model that the user has there, since a gateway need not have the maker's cheap one.
    pub model: Option<String>,
    /// The shell's variables that it depends on.
    pub variables: Variables,
    /// What is kept of the user's settings, in the program's own form.
    pub settings: Value,
}

pub enum Outcome {
    Replied(Reply),
    /// The provider's HTTP status, if the program tells it, and its message, which may quote the user's words.
    Refused(Option<u64>, String),
}

#[derive(Clone)]
pub struct Login {
    pub program: &'static Program,
    path: PathBuf,
    /// A login without a model is only looked at, to see whether `init` can offer it.
    pub model: Option<String>,
    /// The variables that the program runs with.
    pub variables: Variables,
    /// The user's own folder of this program.
    pub folder: PathBuf,
    pub route: Route,
}

/// A file of the user's in TOML or JSON. One that cannot be read may name a gateway, so that is an error.
pub fn settings(path: &Path) -> Result<Value> {
    let problem = || format!("{} cannot be read, so it is not known where the words should go", path.display());
    files::settings(path).with_context(problem)?.with_context(problem)
}

/// An object with those of the `keys` that the settings have.
pub fn only(settings: &Value, keys: &[&str]) -> Value {
    Value::Object(keys.iter().filter_map(|&key| Some((key.to_owned(), settings.get(key)?.clone()))).collect())
}

/// The system prompt for a program that is offered no tools natively.
pub fn system_with_tools(asked: &Request) -> String {
    let mut system = String::new();
    if !asked.offer.tools.is_empty() {
        system.push_str("You have these tools:\n");
        for tool in asked.offer.listing("parameters") {
            let _ = writeln!(system, "{tool}");
        }
        let _ = writeln!(system, "{HOW_TO_CALL}\n");
    }
    system + &self::system(asked)
}

/// A program that is given no system prompt uses its own, which is long.
pub fn system(asked: &Request) -> String {
    asked.system_with(asked.must_pick).unwrap_or_else(|| "You are a helpful assistant.".into())
}

/// A program takes one message, so the model's earlier calls are told of in that.
pub fn message(asked: &Request, tool_prefix: &str) -> String {
    let mut message = asked.text.to_owned();
    for reply in asked.refused {
        let call = reply.call.as_ref().map_or(reply.text.clone(), |name| format!("{tool_prefix}{name}"));
        let _ = write!(message, "\n\n(You have called {call}, and it answered {NO_SUCH_TOOL}.)");
    }
    message
}

pub fn start(command: &mut Command, time_limit: Duration) -> std::io::Result<Process> {
    Process::start(command.stderr(Stdio::null()), time_limit, Ending::WithChildren)
}

/// What a command that involves no model prints.
pub fn printed(command: &mut Command) -> Result<String> {
    let lines = start(command, PATIENCE_FOR_SETUP)?.finish(String::new())?;
    Ok(lines.iter().map(|line| as_text(line) + "\n").collect())
}

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl Login {
    /// Finds the program, and reads the settings that it has in the user's `home` folder.
    pub fn find(program: &'static Program, model: Option<&str>, variables: Variables, home: &Path) -> Result<Self> {
        let (here, command) = (std::env::current_dir()?, program.command);
        let path = which::which_in(command, variables.get("PATH"), &here)
            .or_else(|_| which::which(home.join(".local/bin").join(command)))
            .map_err(|_| anyhow!("`{command}` is neither on PATH nor in ~/.local/bin"))?;
        let (moving, usual) = program.folder;
        let folder = variables.get(moving).map_or(home.join(usual), |moved| here.join(moved));
        let mut login =
            Self { program, path, model: model.map(Into::into), variables, folder, route: Route::default() };
        login.check_version()?;
        login.route = (program.prepare)(&login)?;
        if login.variables.contains_key(moving) {
            login.route.variables.insert(moving.into(), login.folder.to_string_lossy().into());
        }
        Ok(login)
    }

    pub fn model(&self) -> &str {
        self.model.as_deref().unwrap_or_default()
    }

    pub fn command(&self, folder: &Folder) -> Result<Command> {
        let mut command = crate::system::command(&self.path)?;
        // Telemetry can be set to carry prompts.
        let variables = self.variables.iter().filter(|(name, _)| !name.contains("OTEL_"));
        command.env_clear().envs(variables).current_dir(folder.path());
        Ok(command)
    }

    /// The variables whose names begin in one of these ways.
    pub fn variables_like(&self, starts: &[&str]) -> Variables {
        let mut variables = self.variables.clone();
        variables.retain(|name, _| starts.iter().any(|start| name.starts_with(start)));
        variables
    }

    fn check_version(&self) -> Result<()> {
        let (Program { command, oldest, .. }, folder) = (self.program, Folder::new()?);
        let printed = printed(self.command(&folder)?.arg("--version"));
        let printed = printed.with_context(|| format!("`{command} --version` failed"))?;
        let numbers = printed.trim_start_matches(|sign: char| !sign.is_ascii_digit());
        let version: Vec<u32> = numbers.split(['.', ' ', '-', '\n']).map_while(|part| part.parse().ok()).collect();
        ensure!(!version.is_empty(), "`{command} --version` gave no version");
        let [major, minor, patch] = oldest;
        ensure!(
            version.as_slice() >= oldest.as_slice(),
            "versions before {major}.{minor}.{patch} cannot be shown to send only the question. Run `{command} update`."
        );
        Ok(())
    }

    pub fn ask(&self, asked: &Request) -> Result<Outcome> {
        (self.program.run)(self, asked, &Folder::new()?)
    }
}
