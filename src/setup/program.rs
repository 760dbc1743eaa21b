//! How a host's config names routewatch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::config::Home;
use crate::config::home::user_folder;
use crate::system::folders;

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
        ensure!(is_routewatch(&path), "a later run could not tell {path} from a server; name the program routewatch");
        if let Some(reason) = why_fleeting(&path) {
            bail!(reason);
        }
        Ok(Self { path, home, is_windows: cfg!(windows) })
    }
}

/// Why a program at this path will not stay there, with the cure.
fn why_fleeting(path: &str) -> Option<&'static str> {
    path.split(['/', '\\']).find_map(|name| match name {
        "_npx" => Some("npx keeps routewatch in a cache that may be emptied, so no config can name it there; run `npm install -g routewatch` first"),
        _ if name == "dlx" || name.starts_with("dlx-") || name.starts_with("bunx-") => {
            Some("routewatch runs from a cache that may be emptied, so no config can name it there; install it globally first")
        }
        "AppTranslocation" => Some("macOS runs this download from a temporary copy, so no config can name it there; move it to another folder in the Finder first"),
        _ => None,
    })
}

/// A package manager links to a folder that is named after the version. The link outlives an upgrade.
fn lasting_path() -> Result<PathBuf> {
    let running = std::env::current_exe()?;
    // Neither cmd nor Node.js starts a program by a path that begins with `\\?\`.
    let running = running.to_str().map(folders::native).unwrap_or(running);
    let invoked = std::env::args_os().next().and_then(|name| std::path::absolute(which::which(name).ok()?).ok());
    let on_path = which::which_all("routewatch").into_iter().flatten();
    let is_this = |path: &PathBuf| {
        path.is_absolute()
            && is_routewatch(&path.to_string_lossy())
            && folders::is_same(path, &running)
            // fnm makes one of these folders for each shell, and deletes it later.
            && !path.iter().any(|name| name == "fnm_multishells")
    };
    let names: Vec<PathBuf> = invoked.into_iter().chain(on_path).filter(is_this).collect();
    let link = names.iter().find(|path| path.is_symlink());
    Ok(link.or(names.first()).cloned().unwrap_or_else(|| folders::real(&running)))
}

/// Whether a command is routewatch, wherever that lies.
pub fn is_routewatch(command: &str) -> bool {
    command.rsplit(['/', '\\']).next().is_some_and(|file| file.to_lowercase().starts_with("routewatch"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_place_that_will_not_last_is_refused() {
        for (path, is_fleeting) in [
            (r"C:\Users\a\AppData\Local\npm-cache\_npx\1f\node_modules\routewatch.exe", true),
            ("/Users/a/Library/Caches/pnpm/dlx/1f/routewatch", true),
            ("/private/tmp/bunx-501-routewatch@latest/routewatch", true),
            ("/private/var/folders/x/T/AppTranslocation/1F/d/routewatch", true),
            ("/opt/homebrew/bin/routewatch", false),
        ] {
            assert_eq!(super::why_fleeting(path).is_some(), is_fleeting, "{path}");
        }
    }
}
