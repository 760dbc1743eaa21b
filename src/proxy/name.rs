//! A server's name from its command line: readable, and the same after an upgrade or a change of arguments.

use crate::routing::privacy::redact::{MARK, harmless_words, is_secret_flag, starts_another};

/// These only start the real server too, though redaction does not trust the word that follows them.
const OTHER_LAUNCHERS: &[&str] = &["dotnet", "cargo", "mcp", "fastmcp", "mcp-remote", "mcp-proxy", "supergateway"];
/// Stored servers are named after these launchers, and another name would split a server's history.
const NAMING_LAUNCHERS: &[&str] = &["pdm", "dnx", "jbang", "compose", "/k"];
/// Launchers' flags whose value does not name the server.
const FLAGS_WITH_VALUES: &[&str] = &[
    "-e",
    "--env",
    "--env-file",
    "-v",
    "--volume",
    "--mount",
    "-p",
    "--package",
    "--publish",
    "--network",
    "--net",
    "--name",
    "-w",
    "--workdir",
    "--user",
    "--entrypoint",
    "--platform",
    "--pull",
    "--add-host",
    "-l",
    "--label",
    "--from",
    "--with",
    "--spec",
    "--python",
    "--index",
    "--index-url",
    "--registry",
    "--prefix",
    "-r",
    "--require",
    "--import",
    "--loader",
    "-cp",
    "--transport",
    "--cap-add",
    "--memory",
    "--with-requirements",
    "-u",
    "--extra",
    "--group",
    "--extra-index-url",
    "--port",
    "--config",
    "--profile",
];
const FLAGS_WITH_PROJECTS: &[&str] = &["--directory", "--project", "--manifest-path"];
/// File and folder names that every project has.
const GENERIC: &[&str] = &[
    "index", "main", "app", "cli", "run", "start", "stdio", "dist", "build", "src", "lib", "bin", "out", "target",
    "release", "debug", "scripts", "venv", "cargo", "www", "api",
];
const ENDINGS: &[&str] =
    &["exe", "cmd", "bat", "js", "mjs", "cjs", "ts", "py", "rb", "php", "sh", "jar", "dll", "toml"];

/// `folder` is where the command runs, which names a server that is only `server.py`.
pub fn derive(command: &[String], folder: Option<&std::path::Path>) -> String {
    let is_script = |word: &String| {
        word.rsplit_once('.').is_some_and(|(_, ending)| ENDINGS.contains(&ending))
            && folder.is_some_and(|folder| folder.join(word).is_file())
    };
    let project = || readable(folder?.file_name()?.to_str()?).filter(|_| command.iter().skip(1).any(is_script));
    let program = || readable(harmless_words(command).first()?);
    find(command).or_else(project).or_else(program).unwrap_or_else(|| "server".into())
}

fn find(command: &[String]) -> Option<String> {
    let mut project = None;
    let starts_with =
        |programs: &[&str]| command.iter().any(|word| programs.iter().any(|program| word.contains(program)));
    let (is_python, is_container) = (starts_with(&["python"]), starts_with(&["docker", "podman"]));
    let takes_value = |word: &str| match word {
        "-u" => !is_python,
        "-m" => is_container,
        _ if word.contains('=') || word.starts_with("--no-") || word == "--oauth" => false,
        _ => FLAGS_WITH_VALUES.contains(&word) || (word.starts_with("--") && is_secret_flag(word)),
    };
    // A name is shown everywhere, so it is made only of what is known to be no secret.
    let harmless = harmless_words(command);
    let mut words = harmless.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if matches!(word, "-c" | "-lc" | "--stdio") {
            let script = command.get(command.len() - words.len())?;
            return if command[0].contains("python") { None } else { find(&last_command(script)?) };
        } else if FLAGS_WITH_PROJECTS.contains(&word) {
            project = words.next();
        } else if takes_value(word) {
            words.next();
        } else if !(word.starts_with('-') || word == MARK || is_assignment(word) || is_launcher(word)) {
            return readable(word).or_else(|| readable(project?));
        }
    }
    readable(project?)
}

/// The command that a one-line script ends in, as in `cd somewhere && node server.js`.
fn last_command(script: &str) -> Option<Vec<String>> {
    let words = shlex::split(script)?;
    Some(words.rsplit(|word| word == "&&" || word.ends_with(';')).next()?.to_vec())
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

fn is_launcher(word: &str) -> bool {
    let lower = word.to_lowercase();
    if lower.starts_with("@smithery/cli") {
        return true;
    }
    let is_package_or_url = lower.starts_with('@') || lower.contains("://");
    let file = if lower.len() == 2 { &lower } else { stem(lower.rsplit(['/', '\\']).next().unwrap_or_default()) };
    let program = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let launches = starts_another(program) || OTHER_LAUNCHERS.contains(&program);
    launches && !is_package_or_url && !NAMING_LAUNCHERS.contains(&program)
}

/// Without a version, a tag or a file's ending.
fn stem(part: &str) -> &str {
    let part = part.trim_start_matches('@').split(['@', ':', '=', '[', '>']).next().unwrap_or_default();
    part.rsplit_once('.').filter(|(_, ending)| ENDINGS.contains(ending)).map_or(part, |(stem, _)| stem)
}

/// The last telling part of a path, a package's name or a URL's host.
fn readable(word: &str) -> Option<String> {
    let word = word.to_lowercase().replace(MARK, "");
    let parts: Vec<&str> = match word.split_once("://") {
        Some((_, rest)) => {
            let authority = rest.split(['/', '?']).next()?.rsplit('@').next()?;
            let host = authority.split(':').next()?;
            // Servers on one machine differ only in their ports.
            let is_address = host.parse::<std::net::Ipv4Addr>().is_ok();
            host.rsplit_once('.').filter(|_| !is_address).map_or(vec![authority], |(name, _)| name.split('.').collect())
        }
        None => word.trim_start_matches("npm:").split(['/', '\\']).map(stem).collect(),
    };
    parts.into_iter().rev().find_map(|part| {
        let is_version = |piece: &str| piece.trim_start_matches('v').chars().all(|c| c.is_ascii_digit());
        let pieces =
            part.split(|c: char| !c.is_alphanumeric()).filter(|piece| !matches!(*piece, "" | "mcp" | "server"));
        let name = pieces.filter(|piece| word.contains("://") || !is_version(piece)).collect::<Vec<_>>().join("-");
        (!name.is_empty() && !GENERIC.contains(&name.as_str()))
            .then(|| crate::routing::model::text::head(&name, 48).to_owned())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_says_which_server_it_is_and_nothing_else() {
        let cases = [
            ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv/notes", "filesystem"),
            ("/usr/bin/npx @playwright/mcp@latest --headless", "playwright"),
            ("uvx --from git+https://example.test/x mcp-server-git==1.2 --repository .", "git"),
            ("uv --directory /srv/weather run server.py", "weather"),
            ("python3.12 -m mcp_server_time", "time"),
            ("node /srv/recipe-box/build/index.js --token abc", "recipe-box"),
            ("docker run -i --rm -e TOKEN -v a:/b ghcr.io/github/github-mcp-server:v1.2", "github"),
            ("npx mcp-remote@0.1 https://user:pw@mcp.linear.app/sse?key=abc", "linear"),
            ("npx mcp-remote http://127.0.0.1:8000/mcp", "127-0-0-1-8000"),
            ("npx -y @smithery/cli@latest run @acme/recipes --key abc", "recipes"),
            ("npx supergateway --stdio 'uvx mcp-server-git'", "git"),
            ("npx supergateway --oauth2Bearer hush --sse https://mcp.linear.app/sse", "linear"),
            ("docker run --env=GIT_TOKEN mcp/git", "git"),
            ("docker run -u 1000:1000 -m 512m mcp/git", "git"),
            ("uv run --extra dev python -u -m weather", "weather"),
            ("java -jar /opt/billing-mcp-1.4.2.jar", "billing"),
            ("env KEY=abc sh -c 'cd /srv && exec ./notes-server'", "notes"),
            (r"cmd /c 'C:\Program Files\nodejs\npx.cmd' -y firecrawl-mcp", "firecrawl"),
            ("node server.js", "node"),
            ("cat", "cat"),
            ("pdm run weather", "pdm"),
            ("npx --unknown hush mcp-notes", "notes"),
            ("npx mcp-remote https://ann:hu/sh@example.test", "npx"),
            ("/opt/notes/run.sh hush", "notes"),
            ("sh -c 'notes --password hu\\;sh'", "notes"),
            ("python -c 'serve(hush)'", "python"),
        ];
        for (command, name) in cases {
            assert_eq!(super::derive(&shlex::split(command).unwrap(), None), name, "{command}");
        }
    }

    #[test]
    fn a_bare_script_is_named_after_its_folder() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("weather-mcp");
        crate::system::files::replace(&folder.join("server.py"), b"").unwrap();
        assert_eq!(super::derive(&["python".into(), "server.py".into()], Some(&folder)), "weather");
    }
}
