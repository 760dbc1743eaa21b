//! Reads hosts' settings. A file that cannot be read sets nothing, as in the host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ConfigFile;
use super::places::Places;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::text::bounded_name;
use crate::system::files;

/// A settings file in TOML, or in JSON with comments. One that is missing or broken is null.
pub fn read(path: &Path) -> Value {
    files::settings(path).ok().flatten().unwrap_or_default()
}

/// The value at a JSON pointer in the first of some files that has one, and that file.
pub fn first_set<'a>(files: &'a [PathBuf], pointer: &str) -> Option<(Value, &'a Path)> {
    files.iter().find_map(|file| Some((read(file).pointer_mut(pointer)?.take(), file.as_path())))
}

/// The cure, if the first of some files that has a key gives it the value that switches hooks off.
pub fn hook_switch(places: &Places, files: &[PathBuf], pointer: &str, off: bool) -> Option<String> {
    let (_, file) = first_set(files, pointer).filter(|(value, _)| *value == off)?;
    Some(format!("Remove `{}` from {}.", pointer[1..].replace('/', "."), places.show(file)))
}

/// The members of a table; none if the value is no table.
pub fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The value that an entry gives to a flag of `wrap`.
pub fn wrap_flag<'a>(entry: &'a Value, flag: &str) -> Option<&'a str> {
    let mut words = strings(&entry["args"]).skip_while(|word| *word != "wrap").take_while(|word| *word != "--");
    match words.find_map(|word| word.strip_prefix(flag).filter(|rest| rest.is_empty() || rest.starts_with('=')))? {
        "" => words.next(),
        joined => joined.strip_prefix('='),
    }
}

/// The names of the servers that some settings files enable, if all are known. An earlier file outranks a later one.
pub fn enabled(files: &[PathBuf], table: &str) -> Option<Vec<String>> {
    let mut entries: BTreeMap<String, serde_json::Map<_, _>> = BTreeMap::new();
    for settings in files.iter().rev().map(|file| read(file)) {
        for (alias, entry) in members(&settings[table]) {
            entries.entry(alias.clone()).or_default().extend(entry.as_object().cloned().unwrap_or_default());
        }
    }
    let mut names = Vec::new();
    for (alias, entry) in entries {
        let entry = Value::Object(entry);
        let name = wrap_flag(&entry, "--name");
        // A `wrap` that is given no name makes one up.
        if name.is_none() && entry["args"].to_string().contains("wrap") {
            return None;
        } else if entry["enabled"] != false {
            names.push(name.map_or(alias, Into::into));
        }
    }
    Some(names)
}

/// The rules in every config's table of servers.
pub fn hidden_in(configs: &[ConfigFile], deny: Option<&str>, allow: Option<&str>) -> Vec<Hiding> {
    configs.iter().flat_map(|config| hidden(&read(&config.path)[config.tables[0][0]], deny, allow)).collect()
}

/// The rules in a table of servers, whose entries list the tools to hide under `deny` and the ones to show under `allow`.
pub fn hidden(servers: &Value, deny: Option<&str>, allow: Option<&str>) -> Vec<Hiding> {
    let mut rules = Vec::new();
    for (alias, entry) in members(servers) {
        let server = bounded_name(wrap_flag(entry, "--name").unwrap_or(alias));
        for (key, is_allow_list) in [(deny, false), (allow, true)] {
            let Some(list) = key.map(|key| &entry[key]).filter(|list| list.is_array()) else { continue };
            // Gemini CLI lets a name have arguments after it.
            let tools = strings(list).filter_map(|tool| tool.split('(').next()).map(bounded_name).collect();
            rules.push(Hiding { server: server.clone(), tools, is_allow_list });
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use crate::hosts::find;
    use crate::hosts::places::Places;

    /// Which of the tools `read` and `delete` of the server `files` a host hides, with one settings file.
    fn hidden(host: &str, file: &str, content: &str) -> String {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        let rules = (find(host).unwrap().hidden)(&Places::within(home.path()));
        ["read", "delete"].into_iter().filter(|tool| rules.iter().any(|rule| rule.hides("files", tool))).collect()
    }

    #[test]
    fn each_hosts_way_of_hiding_a_tool_is_read() {
        let deny = |rule: &str| format!("\u{feff}{{\"permissions\": {{\"deny\": [\"Bash(rm:*)\", \"{rule}\"]}}}}\r\n");
        let renamed =
            r#"{"mcpServers": {"fs": {"args": ["wrap", "--name", "files"], "excludeTools": ["delete"]}}} // mine"#;
        for (host, file, content, expected) in [
            ("claude-code", ".claude/settings.json", deny("mcp__files__delete").as_str(), "delete"),
            ("claude-code", "project/.claude/settings.local.json", &deny("mcp__files"), "readdelete"),
            ("claude-code", "project/.claude/settings.json", &deny("mcp__*__del*"), "delete"),
            ("claude-code", ".claude/settings.json", &deny("mcp__files__delete(path:/etc)"), ""),
            ("claude-code", ".claude/settings.json", "{", ""),
            ("codex", ".codex/config.toml", "[mcp_servers.files]\ndisabled_tools = ['delete']", "delete"),
            ("codex", "project/.codex/config.toml", "[mcp_servers.files]\nenabled_tools = ['delete']", "read"),
            ("gemini", ".gemini/settings.json", renamed, "delete"),
            (
                "gemini",
                ".gemini/settings.json",
                r#"{"mcpServers": {"files": {"includeTools": ["read(a)"]}}}"#,
                "delete",
            ),
            (
                "gemini",
                ".gemini/settings.json",
                r#"{"mcpServers": {"files": {}}, "tools": {"exclude": ["mcp_files_delete"]}}"#,
                "delete",
            ),
            (
                "windsurf",
                ".codeium/windsurf/mcp_config.json",
                r#"{"mcpServers": {"files": {"disabledTools": ["read"]}}}"#,
                "read",
            ),
            ("copilot", ".copilot/mcp-config.json", r#"{"mcpServers": {"files": {"tools": ["read"]}}}"#, "delete"),
            ("copilot", ".copilot/mcp-config.json", r#"{"mcpServers": {"files": {"tools": ["*"]}}}"#, ""),
        ] {
            assert_eq!(hidden(host, file, content), expected, "{host}: {content}");
        }
    }
}
