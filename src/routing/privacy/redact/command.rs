//! Keeps of a server's command only what is known to be harmless. A password can be any word, so no pattern finds it.

use regex::regex;

use super::text::{entries, group, is_among, starts_with_any};
use super::value::{has_digit, is_file};
use super::{MARK, redact};

/// The first plain argument of these programs names a package, an image, a script or another program.
const LAUNCHERS: &str = "npx npm pnpm pnpx yarn bun bunx deno node tsx ts-node uv uvx pipx poetry pdm python pythonw py \
    docker podman container java go ruby php env exec sh bash zsh cmd wsl powershell pwsh dnx jbang routewatch";
const SUBCOMMANDS: &str = "run exec dlx x tool wrap compose /c /d /s /k";
/// The launchers' flags that take no value.
const SWITCHES: &str = "-- -y --yes -q --quiet -s --silent -i -t -it -T -d --rm --init --interactive --tty --read-only \
    --privileged -A -B -E -I -O -jar -File -NoProfile -NoLogo -NonInteractive --bun --isolated --frozen --locked \
    --offline --refresh --prefer-online --prefer-offline --ignore-existing --native-tls --active --script --verbose \
    --enable-source-maps --inspect --watch --capture --end-with-input";
/// The value of these flags is a name or a number that says nothing secret.
const PLAIN_FLAGS: &str = "--name --transport --port --host --log-level --timeout --directory --dir --root --project \
    --repository --prefix --config --env-file --from --with --with-requirements --package --spec --python --extra \
    --group --network --net --platform --pull --entrypoint --workdir --memory --cap-add --publish --require --import \
    --loader --profile --region --browser --toolsets --tools --mode --access-mode --local-timezone --manifest-path \
    --bin --overlay -ExecutionPolicy";
const OTHER_FLAGS: &str = "-cp --url --header --token --key --api-key --secret --password";
const SCRIPT_FLAGS: &str = "-c -lc -ec -Command --stdio";
const PLAIN_WORDS: &str = "stdio sse http streamable-http mcp server serve start run gateway true false . ..";
const PATH_WORDS: &str = "mcp sse api http stream streamable messages message rpc server servers public readonly x s";

/// Whether a program or a subcommand, in small letters and without its folder or version, only starts another.
pub fn starts_another(word: &str) -> bool {
    is_among(word, LAUNCHERS) || is_among(word, SUBCOMMANDS)
}

/// Whether the word after this one is likely a secret.
pub fn is_secret_flag(flag: &str) -> bool {
    let flag = flag.to_ascii_lowercase();
    let endings = "key token secret password passwd passphrase pass pwd -pw auth bearer header credentials -pat dsn";
    flag.starts_with('-') && (is_among(&flag, "-h -k -p") || entries(endings).any(|ending| flag.ends_with(ending)))
}

/// A command line for the shell, with a mark in the place of all that is not known to be harmless.
pub fn redact_command(words: &[String]) -> String {
    let quote = |word: &String| shlex::try_quote(word).map_or_else(|_| MARK.into(), String::from);
    harmless_words(words).iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The same for a line that `redact_command` wrote, perhaps in a version that kept more.
pub fn redact_command_line(line: &str) -> String {
    shlex::split(line).map_or_else(|| MARK.into(), |words| redact_command(&words))
}

/// What a server wrote, without the secrets in it and without those of its own arguments that it repeats.
pub fn redact_output(output: &str, command: &[String]) -> String {
    let mut output = output.to_owned();
    for (word, kept) in command.iter().zip(harmless_words(command)) {
        let hidden = kept.split_once(MARK).and_then(|(start, _)| word.strip_prefix(start));
        // A short value would also match parts of other words.
        if let Some(hidden) = hidden.filter(|hidden| hidden.len() >= 6) {
            output = output.replace(hidden, MARK);
        }
    }
    redact(&output)
}

/// What a word that is no flag and no flag's value can be.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Program,
    /// An unknown flag may have taken a value, so the launcher's program may have gone by.
    Unsure,
    Argument,
}

/// A word for each word of the command.
pub fn harmless_words(words: &[String]) -> Vec<String> {
    let (mut kept, mut next, mut launcher, mut flag) = (Vec::new(), Next::Program, String::new(), "");
    for word in words {
        let previous = std::mem::take(&mut flag);
        let is_launching = next != Next::Argument;
        let is_container = is_among(&launcher, "docker podman container");
        if word.starts_with("--") && is_secret_flag(previous) && !previous.starts_with("--no-") && !is_listed(word) {
            // It may be a flag after all, and then the next word may be its value.
            flag = word;
            kept.push(MARK.into());
        } else if word.starts_with("--") || (word.starts_with('-') && !is_secret_flag(previous)) {
            let is_switch = is_among(word, SWITCHES)
                || (is_among(word, "-m -u") && !is_container)
                || starts_with_any(word, "--no- --allow- --experimental-");
            let harmless = harmless_flag(word);
            if !(word.contains('=') || harmless != *word || (is_launching && is_switch)) {
                flag = word;
            }
            kept.push(harmless);
        } else if is_launching && is_among(previous, "-e --env") && is_container {
            kept.push(if is_variable(word) { word.clone() } else { assignment(word).unwrap_or(MARK.into()) });
        } else if is_launching && is_among(previous, "-p -v -w -u -m -r -cp --volume --user --mount") {
            let is_package = previous == "-p" && is_among(&launcher, "npx uvx uv") && is_name(word);
            let is_number = is_container && word.chars().all(|sign| sign.is_ascii_digit() || ":.mg".contains(sign));
            kept.push(if is_package || is_number { word.clone() } else { value(previous, word) });
        } else if is_among(previous, SCRIPT_FLAGS) && (is_launching || previous == "--stdio") {
            let is_plain = !word.contains(['\n', '#', '\'', '"']) && !redact_command_line(word).contains(MARK);
            kept.push(if is_plain && is_among(&launcher, "sh bash zsh npx") { word.clone() } else { MARK.into() });
            next = Next::Argument;
        } else if !previous.is_empty() || !is_launching {
            let is_known = is_among(previous, PLAIN_FLAGS) || is_secret_flag(previous) || previous == "--url";
            if is_launching && !is_known {
                next = Next::Unsure;
            }
            let is_server = next == Next::Unsure && !is_known && is_servers_name(word);
            kept.push(if is_server { word.clone() } else { value(previous, word) });
            if is_server {
                next = Next::Argument;
            }
        } else if let Some(assignment) = assignment(word) {
            kept.push(assignment);
        } else if !launcher.is_empty() && is_among(&word.to_lowercase(), SUBCOMMANDS) {
            kept.push(word.clone());
        } else {
            let file = word.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
            let program = file.trim_end_matches(".exe").trim_end_matches(".cmd");
            launcher = program.trim_end_matches(|sign: char| sign.is_ascii_digit() || sign == '.').into();
            let is_launcher = is_among(&launcher, LAUNCHERS);
            let is_named = if next == Next::Program || is_launcher { is_name(word) } else { is_servers_name(word) };
            kept.push(if is_named { word.clone() } else { harmless_program(word, &file) });
            next = if is_launcher { Next::Program } else { Next::Argument };
        }
    }
    kept
}

/// A program's path or address. A whole command line that was given as one word keeps only its start.
fn harmless_program(word: &str, file: &str) -> String {
    let kept = value("", word);
    match word.split_once(' ') {
        Some((start, _)) if kept == MARK || (file.contains(' ') && !is_file(file)) => {
            format!("{} {MARK}", if is_name(start) { start } else { MARK })
        }
        _ => kept,
    }
}

fn is_listed(flag: &str) -> bool {
    [SWITCHES, PLAIN_FLAGS, SCRIPT_FLAGS, OTHER_FLAGS].iter().any(|list| is_among(flag, list))
}

/// A flag's name is harmless. What is joined to it, as in `-pVALUE` and `--name=VALUE`, is a value.
fn harmless_flag(word: &str) -> String {
    let (name, joined) = word.split_once('=').map_or((word, None), |(name, joined)| (name, Some(joined)));
    let is_long = regex!("^--[[:alnum:]]{0,19}(?:[-_.][[:alnum:]]{0,19})*$").is_match(name);
    match joined {
        _ if !is_long && !is_listed(name) && name.chars().count() > 2 => {
            format!("{}{MARK}", name.get(..2).filter(|start| *start != "--").unwrap_or_default())
        }
        Some(joined) if name == "--env" => format!("{name}={}", assignment(joined).unwrap_or(MARK.into())),
        Some(joined) => format!("{name}={}", value(name, joined)),
        None => name.into(),
    }
}

/// What is kept of an argument, or of a flag's value.
fn value(flag: &str, word: &str) -> String {
    let is_mount = || word.split(':').all(|part| is_path(part) || is_among(part, "ro rw"));
    let is_list = || word.split(',').all(is_name);
    if is_secret_flag(flag) {
        MARK.into()
    } else if let Some((scheme, rest)) = word.split_once("://") {
        url(scheme, rest).unwrap_or(MARK.into())
    } else if is_among(word, PLAIN_WORDS)
        || is_path(word)
        || (is_among(flag, "-v --volume -cp") && is_mount())
        || (is_among(flag, PLAIN_FLAGS) && is_list())
        || (is_name(word) && (is_file(word) || (word.starts_with('@') && word.contains('/'))))
    {
        word.into()
    } else {
        MARK.into()
    }
}

/// Of a URL, the scheme, the host, the port and the usual words of a path are kept.
fn url(scheme: &str, rest: &str) -> Option<String> {
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#', ';']).unwrap_or(rest.len()));
    let (login, host) =
        authority.rsplit_once('@').map_or((String::new(), authority), |(_, host)| (format!("{MARK}@"), host));
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    let is_host = name.trim_matches(['[', ']']).parse::<std::net::Ipv6Addr>().is_ok()
        || name.replace(MARK, "").chars().all(|sign| sign.is_alphanumeric() || ".-_".contains(sign));
    // A later `@` may end a password that has a slash in it, and then what looks like the host is a part of the login.
    if !is_host || !regex!("^[a-z0-9+:]{0,24}$").is_match(scheme) || tail.contains('@') {
        return None;
    }
    let host: Vec<&str> = host.split('.').map(|label| if is_opaque(label) { MARK } else { label }).collect();
    let (path, query) = tail.split_at(tail.find(['?', '#', ';']).unwrap_or(tail.len()));
    let is_version = |segment: &str| segment.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    let is_plain = |segment: &str| segment.is_empty() || is_version(segment) || is_among(segment, PATH_WORDS);
    let is_local_file = authority.is_empty() && is_path(path);
    let segments: Vec<&str> =
        path.split('/').map(|segment| if is_local_file || is_plain(segment) { segment } else { MARK }).collect();
    let query = if query.is_empty() { String::new() } else { format!("?{MARK}") };
    Some(format!("{scheme}://{login}{}{}{query}", host.join("."), segments.join("/")))
}

/// `NAME=VALUE` without its value.
fn assignment(word: &str) -> Option<String> {
    let (name, value) = word.split_once('=')?;
    // Base64 ends in `=`, and `name==1.0` is a Python package.
    (is_variable(&name.to_ascii_uppercase()) && !value.is_empty() && !value.starts_with('='))
        .then(|| format!("{name}={MARK}"))
}

fn is_variable(name: &str) -> bool {
    regex!("^[A-Z0-9_]+$").is_match(name) && !is_opaque(name)
}

/// Whether the word has the shape of a package, an image, a module or a relative path, perhaps with a version.
fn is_name(word: &str) -> bool {
    let word = word.strip_prefix("npm:").or(word.strip_prefix("jsr:")).unwrap_or(word);
    let word = word.split_once("@sha256:").map_or(word, |(image, _)| image);
    let (name, version) = word.strip_prefix('@').unwrap_or(word).split_once(['@', ':', '=', '>']).unwrap_or((word, ""));
    let is_version = version.chars().all(|sign| sign.is_ascii_alphanumeric() || ".-_^~=".contains(sign));
    let is_plain = name.trim_start_matches('@').chars().all(|sign| sign.is_alphanumeric() || "._-/\\[]".contains(sign));
    is_plain && is_version && !word.contains(MARK) && !is_opaque(word) && redact(word) == word
}

fn is_servers_name(word: &str) -> bool {
    is_name(word) && word.split(['-', '_', '/', '@', ':']).any(|piece| piece == "mcp")
}

/// Whether the word is a path that starts at a root, a drive, the home folder or the current one.
fn is_path(word: &str) -> bool {
    let rest = group(word, regex!(r"(?s)^(?:[a-zA-Z]:([/\\].*)|(?:\$\{[a-zA-Z[:^ascii:]]*\}|[.~]*)([/\\].*|))$"));
    let is_plain = |rest| regex!(r"^(?:[[:^ascii:][:alnum:] ._()~',-]|[/\\]@?)*$").is_match(rest);
    !word.is_empty() && rest.is_some_and(is_plain) && !word.contains(" -") && !is_opaque(word) && redact(word) == word
}

/// Whether the word holds a UUID, or a long unbroken mix of letters and digits.
fn is_opaque(word: &str) -> bool {
    let is_uuid = |run: &str| run.len() >= 32 && run.chars().all(|sign| sign.is_ascii_hexdigit() || sign == '-');
    word.split(['/', '\\', '.']).any(is_uuid)
        || word.split(|sign: char| !sign.is_ascii_alphanumeric()).any(|piece| piece.len() >= 20 && has_digit(piece))
}
