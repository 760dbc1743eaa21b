//! The folders in which hosts keep their files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::home::user_folder;
use crate::system::folders;

#[derive(Debug, Clone)]
pub struct Places {
    /// As `std::env::consts::OS` names it.
    pub system: &'static str,
    pub home: PathBuf,
    pub project: PathBuf,
    variables: HashMap<String, PathBuf>,
}

impl Places {
    pub fn here() -> Result<Self> {
        let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
        // Windows ignores the case of a variable's name.
        let spelt = |name: &str| if cfg!(windows) { name.to_uppercase() } else { name.to_owned() };
        let variables = set.map(|(name, value)| (spelt(&name.to_string_lossy()), value.into())).collect();
        Ok(Self { system: std::env::consts::OS, home: user_folder()?, project: std::env::current_dir()?, variables })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name)?.to_str()
    }

    /// Whether a file belongs to a host on the other side of WSL, which cannot run a program of this side.
    pub fn is_across_wsl(&self, file: &Path) -> bool {
        (self.system == "windows" || self.variable("WSL_DISTRO_NAME").is_some())
            && folders::crosses_wsl(self.system, &folders::real(file).to_string_lossy())
    }

    /// Whether there is a sign of the program that a file belongs to. The home folder is none.
    pub fn has_file_or_its_folder(&self, file: &Path) -> bool {
        file.exists() || file.parent().is_some_and(|folder| folder != self.home && folder.is_dir())
    }

    /// Where administrators keep a program's settings on Windows.
    pub fn program_data(&self) -> PathBuf {
        self.variable("PROGRAMDATA").unwrap_or(r"C:\ProgramData").into()
    }

    /// The folder that `variable` names, else `default` in the home folder.
    pub fn moved_by(&self, variable: &str, default: &str) -> PathBuf {
        self.moved_by_or(variable, &self.home.join(default))
    }

    pub fn moved_by_or(&self, variable: &str, default: &Path) -> PathBuf {
        self.variables.get(variable).map_or_else(|| default.to_owned(), |folder| self.project.join(folder))
    }

    /// Where programs with a window keep their settings.
    pub fn applications(&self) -> PathBuf {
        match self.system {
            "macos" => self.home.join("Library/Application Support"),
            "windows" => self.moved_by("APPDATA", "AppData/Roaming"),
            _ => self.moved_by("XDG_CONFIG_HOME", ".config"),
        }
    }

    /// A path as a person would write it.
    pub fn show(&self, path: &Path) -> String {
        let short = path.strip_prefix(&self.home).map_or_else(|_| path.to_owned(), |rest| Path::new("~").join(rest));
        crate::routing::model::text::printable(&short.to_string_lossy(), 300)
    }
}

/// What a folder holds, in order; nothing if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[cfg(test)]
impl Places {
    /// A Linux machine whose project is the folder `project` in its home.
    pub fn within(home: &Path) -> Self {
        Self { system: "linux", home: home.into(), project: home.join("project"), variables: HashMap::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_config(host: &str, system: &'static str, variables: &[(&str, &str)]) -> PathBuf {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let places = Places { system, home: "/u".into(), project: "/p".into(), variables };
        (crate::hosts::find(host).unwrap().configs)(&places).remove(0).path
    }

    #[test]
    fn configs_are_found_on_every_system_and_where_variables_move_them() {
        let cases: [(_, _, &[_], _); 9] = [
            ("claude-desktop", "macos", &[], "/u/Library/Application Support/Claude/claude_desktop_config.json"),
            ("claude-desktop", "windows", &[("APPDATA", "/r")], "/r/Claude/claude_desktop_config.json"),
            ("claude-desktop", "linux", &[], "/u/.config/Claude/claude_desktop_config.json"),
            ("vscode", "windows", &[], "/u/AppData/Roaming/Code/User/mcp.json"),
            ("claude-code", "macos", &[], "/u/.claude.json"),
            ("claude-code", "linux", &[("CLAUDE_CONFIG_DIR", "/c")], "/c/.claude.json"),
            ("gemini", "linux", &[("GEMINI_CLI_HOME", "/g")], "/g/.gemini/settings.json"),
            ("codex", "linux", &[("CODEX_HOME", "/x")], "/x/config.toml"),
            ("windsurf", "macos", &[], "/u/.codeium/windsurf/mcp_config.json"),
        ];
        for (host, system, variables, path) in cases {
            assert_eq!(first_config(host, system, variables), Path::new(path));
        }
    }
}
