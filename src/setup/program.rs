//! How a host's config names routewatch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::Home;
use crate::config::home::user_folder;
use crate::hosts::WindowsShell;

#[derive(Debug, Clone)]
pub struct Program {
    /// Absolute, since a host with a window has next to no PATH.
    pub path: String,
    /// Set unless it is the default, which is all that a host's children would find.
    pub home: Option<String>,
    pub is_windows: bool,
}

impl Program {
    pub fn this(home: &Home) -> Result<Self> {
        let text = |path: &Path| {
            path.to_str().map(str::to_owned).with_context(|| format!("{} is not Unicode", path.display()))
        };
        let is_default = user_folder().is_ok_and(|folder| Home::in_user_folder(&folder) == *home);
        let home = if is_default { None } else { Some(text(home.path())?) };
        let path = text(&lasting_path()?)?;
        anyhow::ensure!(
            is_routewatch(&path),
            "a later run could not tell {path} from a server; name the program routewatch"
        );
        anyhow::ensure!(
            !Path::new(&path).components().any(|part| part.as_os_str() == "_npx"),
            "npx keeps routewatch in a cache that may be emptied, so no config can name it there; run `npm install -g routewatch` first"
        );
        Ok(Self { path, home, is_windows: cfg!(windows) })
    }

    /// One shell command. It succeeds in silence even once routewatch is gone: some hosts block a prompt whose hook fails.
    pub fn hook_command(&self, host: &str, shell: WindowsShell) -> Result<String> {
        let mut words = vec![self.path.as_str(), "hook", host];
        words.extend(self.home.iter().flat_map(|home| ["--home", home]));
        let quoted = |quote: fn(&str) -> String| {
            let word = |word: &&str| {
                if word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:\\".contains(c)) {
                    (*word).into()
                } else {
                    quote(word)
                }
            };
            words.iter().map(word).collect::<Vec<_>>().join(" ")
        };
        Ok(match (self.is_windows, shell) {
            (false, _) | (true, WindowsShell::Bash) => format!("{} 2>/dev/null || true", shlex::try_join(words)?),
            (true, WindowsShell::Cmd) => quoted(|word| format!("\"{word}\"")),
            (true, WindowsShell::PowerShell) => {
                format!("try {{ & {} }} catch {{}}", quoted(|word| format!("'{}'", word.replace('\'', "''"))))
            }
        })
    }
}

/// A package manager links to a folder that is named after the version. The link outlives an upgrade.
fn lasting_path() -> Result<PathBuf> {
    let running = std::env::current_exe()?;
    let invoked = std::env::args_os()
        .next()
        .and_then(|name| which::which(name).ok())
        .and_then(|path| std::path::absolute(path).ok());
    let on_path = which::which_all("routewatch").into_iter().flatten();
    let is_this = |path: &PathBuf| {
        path.is_absolute()
            && is_routewatch(&path.to_string_lossy())
            && path.canonicalize().ok() == running.canonicalize().ok()
    };
    let names: Vec<PathBuf> = invoked.into_iter().chain(on_path).filter(is_this).collect();
    Ok(names.iter().find(|path| path.is_symlink()).or(names.first()).cloned().unwrap_or(running))
}

/// Whether a command is routewatch, wherever that lies.
pub fn is_routewatch(command: &str) -> bool {
    command.rsplit(['/', '\\']).next().is_some_and(|file| file.to_lowercase().starts_with("routewatch"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_spaces_is_quoted_for_the_shell_that_runs_it() {
        let program =
            Program { path: r"C:\My Tools\routewatch.exe".into(), home: Some(r"D:\it's".into()), is_windows: true };
        let command = |shell| program.hook_command("codex", shell).unwrap();
        assert_eq!(command(WindowsShell::Cmd), r#""C:\My Tools\routewatch.exe" hook codex --home "D:\it's""#);
        assert_eq!(
            command(WindowsShell::PowerShell),
            r"try { & 'C:\My Tools\routewatch.exe' hook codex --home 'D:\it''s' } catch {}"
        );
        assert_eq!(
            shlex::split(&command(WindowsShell::Bash)).unwrap()[..5],
            [&program.path, "hook", "codex", "--home", r"D:\it's"]
        );
    }
}
