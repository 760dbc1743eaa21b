//! Asking a host's program: with which variables it runs, and what its refusals mean.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::backend::{CHECK_MODEL, Setback};
use super::variables;
use crate::config::home::user_folder;
use crate::config::{Home, UNRECORDED};
use crate::providers::Provider;
use crate::providers::dialect::{Quirk, Reply, Request, SCHEMA_REFUSED, TOO_LONG, has_phrase};
use crate::providers::login::{Login, Outcome, Program, Variables, system_with_tools};
use crate::system::files::TextFile;

/// The file that keeps the shell's variables for a monitor.
pub fn saved_variables(provider: &Provider, home: &Home) -> PathBuf {
    home.path().join(format!("{}.env", provider.name))
}

/// The login as this process's variables alone give it.
pub fn in_shell(program: &'static Program, model: Option<&str>) -> Result<Login> {
    Login::find(program, model, own_variables(), &user_folder()?)
}

fn own_variables() -> Variables {
    let text = |(name, value): (OsString, OsString)| {
        let name = name.into_string().ok()?;
        Some((if cfg!(windows) { name.to_uppercase() } else { name }, value.into_string().ok()?))
    };
    let set = std::env::vars_os().filter_map(text).filter(|(_, value)| !value.is_empty());
    // An administrator may force routewatch's hooks on the program.
    set.chain([(UNRECORDED.into(), "1".into())]).collect()
}

pub fn with_saved_variables(provider: &Provider, program: &'static Program, model: &str) -> Result<Login> {
    let (mut own, file) = (own_variables(), saved_variables(provider, &Home::locate()?));
    // One gateway's key must not be sent to another.
    if provider.gateway_variables.iter().any(|name| own.contains_key(*name)) {
        return in_shell(program, Some(model));
    }
    let saved = TextFile::read(&file).with_context(|| format!("{} cannot be read", file.display()))?;
    let mut saved = Variables::from_iter(variables::parse(&saved.unwrap_or_default().text));
    let unsaved = variables::withheld(provider).into_iter().find(|name| !saved.contains_key(*name));
    saved.retain(|name, value| !name.is_empty() && !value.is_empty());
    if let (Some(own), Some(saved)) = (own.get("PATH"), saved.get_mut("PATH")) {
        *saved = format!("{own}{}{saved}", if cfg!(windows) { ';' } else { ':' });
    }
    own.extend(saved);
    let login = Login::find(program, Some(model), own, &user_folder()?)?;
    match unsaved {
        Some(name) if login.route.gateway.is_none() => bail!(
            "{name} was set in a host's environment, but may be a server's own, so nothing is sent. Write \
             `{name}=` in {}. If {} uses it, give its value there, and the variables for its key.",
            file.display(),
            program.title
        ),
        _ => Ok(login),
    }
}

/// Runs the program once. A run that gets no reply but may have been billed is added to `requests`.
pub fn attempt(login: &Login, asked: &Request, quirks: &[Quirk], requests: &mut u64) -> Result<Reply, Setback> {
    let asked = &Request { schema: asked.schema_for(quirks), ..*asked };
    let setback = match login.ask(asked) {
        Ok(Outcome::Replied(mut reply)) => {
            // The daily budget must hold even if a program or its gateway counts no tokens.
            if reply.tokens_in == 0 {
                reply.tokens_in = (system_with_tools(asked).len() + asked.text.len()).div_ceil(3) as u64;
                reply.tokens_out = reply.text.len().div_ceil(3) as u64;
            }
            return Ok(reply);
        }
        Ok(Outcome::Refused(_, said)) if asked.schema.is_some() && has_phrase(asked, &said, SCHEMA_REFUSED) => {
            return Err(Setback::Curable(Quirk::NoSchema));
        }
        Ok(Outcome::Refused(status, said)) if status == Some(413) || has_phrase(asked, &said, TOO_LONG) => {
            return Err(Setback::Failed("it is too long for the model".into()));
        }
        Ok(Outcome::Refused(Some(status @ (400 | 422)), _)) => {
            return Err(Setback::Refused { status: status.to_string(), advice: CHECK_MODEL.into() });
        }
        Ok(Outcome::Refused(status, _)) => Setback::Lasting(format!(
            "it gave no answer{}. Run `{}` to check its login, your quota and that it has the model {}.",
            status.map(|status| format!(" ({status})")).unwrap_or_default(),
            login.program.command,
            login.model()
        )),
        Err(error) => match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            Some(std::io::ErrorKind::TimedOut) => Setback::TooSlow,
            _ => Setback::Lasting(format!("{error:#}")),
        },
    };
    *requests += 1;
    Err(setback)
}
