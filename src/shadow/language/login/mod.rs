//! A host's own program as the model, on the user's login, so that no key is needed.
//!
//! Each request runs the program in a new folder, with the words on stdin. Of the user's settings it gets only those
//! that say how its model is reached, so it has no tool, hook, server, instructions file, memory or history.

pub mod claude_code;
mod codex;
mod copilot;
mod process;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use self::process::Process;
pub use self::process::remove_abandoned_folders;
use super::backend::Backend;
use super::variables::{self, Variables};
use crate::config::{Home, UNRECORDED};
use crate::hosts::places::Places;
use crate::providers::Provider;
use crate::providers::dialect::{NO_SUCH_TOOL, Quirk, Reply, Request, SCHEMA_REFUSED, TOO_LONG, has_phrase};
use crate::shadow::{Cause, ShadowError};
use crate::system::files::TextFile;

pub static ALL: [&Program; 3] = [&claude_code::PROGRAM, &codex::PROGRAM, &copilot::PROGRAM];

const PATIENCE_FOR_SETUP: Duration = Duration::from_secs(60);
const HOW_TO_CALL: &str = r#"To call one, reply with {"name": "TOOL_NAME", "arguments": {…}} and nothing else. If none is needed, reply in words."#;

pub struct Program {
    pub provider: &'static Provider,
    /// The id of the host whose login this is.
    pub host: &'static str,
    pub title: &'static str,
    /// Who gets the words, unless the user has a gateway.
    pub maker: &'static str,
    command: &'static str,
    /// The oldest version that has been seen to keep to its flags and settings.
    oldest: [u32; 3],
    /// The variable that moves its folder, and where that is otherwise.
    folder: (&'static str, &'static str),
    /// Reads the user's settings, and refuses a login that cannot be isolated.
    prepare: fn(&Login) -> Result<Route>,
    /// Runs one request in a new folder.
    run: fn(&Login, &Request, &Path) -> Result<Outcome>,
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
    settings: Value,
}

enum Outcome {
    Replied(Reply),
    /// The provider's HTTP status, if the program tells it, and its message, which may quote the user's words.
    Refused(Option<u64>, String),
}

#[derive(Clone)]
pub struct Login {
    program: &'static Program,
    path: PathBuf,
    model: String,
    /// The process's own variables, and those that were saved from the user's shell.
    variables: Variables,
    /// The user's own folder of this program.
    folder: PathBuf,
    pub route: Route,
    takes_schema: bool,
}

impl Program {
    /// The file that keeps the shell's variables for a monitor.
    pub fn saved_variables(&self, home: &Home) -> PathBuf {
        home.path().join(format!("{}.env", self.provider.name))
    }

    /// The login as this process's variables alone give it. With no model, it only tells its route.
    pub fn in_shell(&'static self) -> Result<Login> {
        self.login("", own_variables())
    }

    pub fn open(&'static self, model: &str) -> Result<Login, ShadowError> {
        self.with_saved_variables(model).map_err(|error| Cause::Program(format!("{error:#}")).of(self.title))
    }

    fn with_saved_variables(&'static self, model: &str) -> Result<Login> {
        let (mut own, file) = (own_variables(), self.saved_variables(&Home::locate()?));
        // One gateway's key must not be sent to another.
        if self.provider.gateway_variables.iter().any(|name| own.contains_key(*name)) {
            return self.login(model, own);
        }
        let mut saved = variables::read(&file).with_context(|| format!("{} cannot be read", file.display()))?;
        let unsaved = variables::withheld(self.provider).into_iter().find(|name| !saved.contains_key(*name));
        saved.retain(|name, value| !name.is_empty() && !value.is_empty());
        if let (Some(own), Some(saved)) = (own.get("PATH"), saved.get_mut("PATH")) {
            *saved = format!("{own}{}{saved}", if cfg!(windows) { ';' } else { ':' });
        }
        own.extend(saved);
        let login = self.login(model, own)?;
        match unsaved {
            Some(name) if login.route.gateway.is_none() => Err(anyhow!(
                "{name} was set in a host's environment, but may be a server's own, so nothing is sent. Write \
                 `{name}=` in {}. If {} uses it, give its value there, and the variables for its key.",
                file.display(),
                self.title
            )),
            _ => Ok(login),
        }
    }

    fn login(&'static self, model: &str, variables: Variables) -> Result<Login> {
        let (places, command) = (Places::here()?, self.command);
        let path = which::which_in(command, variables.get("PATH"), &places.project)
            .or_else(|_| which::which(places.home.join(".local/bin").join(command)))
            .map_err(|_| anyhow!("`{command}` is neither on PATH nor in ~/.local/bin"))?;
        let (moving, usual) = self.folder;
        let folder = variables.get(moving).map_or(places.home.join(usual), |moved| places.project.join(moved));
        let route = Route::default();
        let mut login =
            Login { program: self, path, model: model.into(), variables, folder, route, takes_schema: true };
        login.check_version()?;
        login.route = (self.prepare)(&login)?;
        if login.variables.contains_key(moving) {
            login.route.variables.insert(moving.into(), login.folder.to_string_lossy().into());
        }
        Ok(login)
    }
}

fn own_variables() -> Variables {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let name = name.into_string().ok()?;
        Some((if cfg!(windows) { name.to_uppercase() } else { name }, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).filter(|(_, value)| !value.is_empty()).collect()
}

/// A file of the user's in TOML or JSON. One that cannot be read may name a gateway, so that is an error.
fn settings(path: &Path) -> Result<Value> {
    let problem = || format!("{} cannot be read, so it is not known where the words should go", path.display());
    let text = TextFile::read(path).with_context(problem)?.unwrap_or_default().text;
    // A parser's own message would quote a line, which may hold a key.
    if path.extension().is_some_and(|ending| ending == "toml") {
        return toml_edit::de::from_str(&text).ok().with_context(problem);
    }
    let document = jsonc_parser::cst::CstRootNode::parse(&text, &Default::default()).ok().with_context(problem)?;
    Ok(document.to_serde_value().unwrap_or_default())
}

/// An object with those of the `keys` that the settings have.
fn only(settings: &Value, keys: &[&str]) -> Value {
    Value::Object(keys.iter().filter_map(|&key| Some((key.to_owned(), settings.get(key)?.clone()))).collect())
}

/// The system prompt for a program that is offered no tools natively.
fn system_with_tools(asked: &Request) -> String {
    let mut system = String::new();
    if !asked.offer.tools.is_empty() {
        system.push_str("You have these tools:\n");
        for tool in &asked.offer.tools {
            let listed = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
            let _ = writeln!(system, "{listed}");
        }
        let _ = writeln!(system, "{HOW_TO_CALL}\n");
    }
    system + &self::system(asked)
}

/// A program that is given no system prompt uses its own, which is long.
fn system(asked: &Request) -> String {
    asked.system_with(asked.must_pick).unwrap_or_else(|| "You are a helpful assistant.".into())
}

/// A program takes one message, so the model's earlier calls are told of in that.
fn message(asked: &Request, tool_prefix: &str) -> String {
    let mut message = asked.text.to_owned();
    for reply in asked.refused {
        let call = reply.call.as_ref().map_or(reply.text.clone(), |name| format!("{tool_prefix}{name}"));
        let _ = write!(message, "\n\n(You have called {call}, and it answered {NO_SUCH_TOOL}.)");
    }
    message
}

impl Login {
    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.path);
        // Telemetry can be set to carry prompts. An administrator may force routewatch's hooks on the program.
        let variables = self.variables.iter().filter(|(name, _)| !name.contains("OTEL_"));
        command.env_clear().envs(variables).env(UNRECORDED, "1").current_dir(folder);
        command
    }

    /// The variables whose names begin in one of these ways.
    fn variables_like(&self, starts: &[&str]) -> Variables {
        let mut variables = self.variables.clone();
        variables.retain(|name, _| starts.iter().any(|start| name.starts_with(start)));
        variables
    }

    /// What a command that involves no model prints.
    fn printed(command: &mut Command) -> Result<String> {
        let lines = Process::start(command, PATIENCE_FOR_SETUP)?.finish(String::new())?;
        Ok(lines.iter().map(|line| line.as_str().map_or_else(|| line.to_string(), Into::into)).collect())
    }

    fn check_version(&self) -> Result<()> {
        let (Program { command, oldest, .. }, folder) = (self.program, process::folder()?);
        let printed = Self::printed(self.command(folder.path()).arg("--version"));
        let printed = printed.with_context(|| format!("`{command} --version` failed"))?;
        let numbers = printed.trim_start_matches(|sign: char| !sign.is_ascii_digit());
        let version: Vec<u32> =
            numbers.split(['.', ' ', '-', '\n', '\r']).map_while(|part| part.parse().ok()).collect();
        ensure!(!version.is_empty(), "`{command} --version` gave no version");
        let [major, minor, patch] = oldest;
        ensure!(
            version.as_slice() >= oldest.as_slice(),
            "versions before {major}.{minor}.{patch} cannot be shown to send only the question. Run `{command} update`."
        );
        Ok(())
    }

    fn attempt(&self, asked: &Request) -> Result<Outcome> {
        let folder = process::folder()?;
        (self.program.run)(self, asked, folder.path())
    }
}

impl Backend for Login {
    fn fork(&self) -> Box<dyn Backend> {
        Box::new(self.clone())
    }

    fn reply(&mut self, asked: &Request) -> Result<Reply, ShadowError> {
        let Program { title, command, .. } = *self.program;
        let plain = Request { schema: None, ..asked.clone() };
        let mut outcome = self.attempt(if self.takes_schema { asked } else { &plain });
        if let Ok(Outcome::Refused(_, said)) = &outcome
            && self.takes_schema
            && asked.schema.is_some()
            && has_phrase(asked, said, SCHEMA_REFUSED)
        {
            outcome = self.attempt(&plain);
            if let Ok(Outcome::Replied(_)) = outcome {
                self.takes_schema = false;
                tracing::info!("{title}: {}", Quirk::NoSchema);
            }
        }
        let cause = match outcome {
            Ok(Outcome::Replied(mut reply)) => {
                // The daily budget must hold even if a program or its gateway counts no tokens.
                if reply.tokens_in == 0 {
                    reply.tokens_in = (system_with_tools(asked).len() + asked.text.len()).div_ceil(3) as u64;
                    reply.tokens_out = reply.text.len().div_ceil(3) as u64;
                }
                return Ok(reply);
            }
            Ok(Outcome::Refused(status, said)) if status == Some(413) || has_phrase(asked, &said, TOO_LONG) => {
                return Err(ShadowError::Failed("it is too long for the model".into()));
            }
            Ok(Outcome::Refused(Some(status @ (400 | 422)), _)) => {
                return Err(Cause::Refused { status: status.to_string(), advice: None }.of(title));
            }
            Ok(Outcome::Refused(status, _)) => Cause::Program(format!(
                "it gave no answer{}. Run `{command}` to check its login, your quota and that it has the model {}.",
                status.map(|status| format!(" ({status})")).unwrap_or_default(),
                self.model
            )),
            Err(error) => match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
                Some(std::io::ErrorKind::TimedOut) => Cause::TooSlow,
                _ => Cause::Program(format!("{error:#}")),
            },
        };
        // The request may have been billed.
        asked.unanswered.set(asked.unanswered.get() + 1);
        Err(cause.of(title))
    }
}
