//! Whether a server is the reader's own to change. That decides which advice they get.

use anyhow::Result;

use crate::routing::privacy::redact::starts_another;
use crate::store::{ServerRecord, Store};

/// The folders into which package managers and hosts install other people's code.
const INSTALLED: &str = "node_modules site-packages dist-packages _npx pipx .cache .local plugins extensions cellar \
    homebrew .venv venv appdata applications";
const SOURCE_ENDINGS: [&str; 11] =
    [".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".php", ".go", ".csproj", ".jar"];

/// Whoever runs a proxy in front of a server is taken to run the server too.
pub async fn is_own(store: &Store, server: &ServerRecord) -> Result<bool> {
    Ok(server.command.as_deref().is_some_and(runs_from_source) || store.has_callers(&server.name).await?)
}

/// Whether a stored command runs a script or a fresh build, and not a package, an image or an installed program.
fn runs_from_source(command: &str) -> bool {
    let words = shlex::split(&command.to_lowercase()).unwrap_or_default();
    let mut is_flags_value = false;
    for word in words.iter().map(|word| word.replace('\\', "/")) {
        let (folders, file) = word.rsplit_once('/').unwrap_or(("", &word));
        let program = file.trim_end_matches(".exe").trim_end_matches(|sign: char| sign.is_ascii_digit() || sign == '.');
        if ["cargo", "dotnet"].contains(&program) {
            return words.iter().any(|word| word == "run");
        }
        if ["docker", "podman", "routewatch"].contains(&program) {
            return false;
        }
        if word.starts_with('-') || is_flags_value || starts_another(program) {
            is_flags_value = ["--directory", "--project", "--with", "--python", "--env-file"].contains(&word.as_str());
            continue;
        }
        let is_installed = folders.split('/').any(|folder| INSTALLED.split(' ').any(|known| known == folder));
        let is_script = SOURCE_ENDINGS.iter().any(|ending| file.ends_with(ending));
        let is_build = ["target/debug", "target/release"].iter().any(|folder| folders.ends_with(folder));
        let is_here = word == "." || word.starts_with("./") || word.starts_with("../");
        return (is_script || is_build || is_here) && !is_installed && !word.contains("://");
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_or_a_build_is_ones_own_and_a_package_is_not() {
        let own = "python3 server.py | uv run --directory /home/sam/notes main.py | npx -y tsx src/index.ts | go run . \
            | /usr/bin/node /home/sam/notes/build/index.js | cargo run -q | /home/sam/notes/target/release/notes \
            | ./notes | 'C:\\Python312\\python.exe' 'C:\\src\\server.py'";
        let others = "npx -y @scope/server ./notes | uvx mcp-server-git --repository . | python -m mcp_server_time \
            | node /usr/lib/node_modules/server/index.js | docker run -i image server.py | github-mcp-server stdio \
            | node '/Users/sam/.claude/plugins/x/index.js' | /x/target/debug/routewatch stub-server | https://x.test/a.js";
        own.split('|').for_each(|command| assert!(runs_from_source(command), "{command}"));
        others.split('|').for_each(|command| assert!(!runs_from_source(command), "{command}"));
    }
}
