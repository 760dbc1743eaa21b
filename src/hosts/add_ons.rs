//! Servers that a host has besides those in its config. An update would undo any change to them, so none is wrapped.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hidden::settings;
use super::places::{Places, children};
use super::{Host, claude_code, claude_desktop};

/// A server of a Claude Code plugin.
pub struct PluginServer {
    /// As hooks give it.
    pub name: String,
    /// As it would stand in a config, with the plugin's folder filled in.
    pub entry: Value,
    pub root: PathBuf,
}

/// Those of the plugins that are switched on, for the user or for the project.
pub fn plugin_servers(host: &Host, places: &Places) -> Vec<PluginServer> {
    if host.id != claude_code::HOST.id {
        return Vec::new();
    }
    let folder = claude_code::folder(places);
    let layers: Vec<Value> = claude_code::layers(places).iter().map(|file| settings(file)).collect();
    let is_on = |id: &str| layers.iter().find_map(|layer| layer["enabledPlugins"][id].as_bool()) == Some(true);
    let installed = settings(&folder.join("plugins/installed_plugins.json"));
    let mut servers = Vec::new();
    for (id, copies) in installed["plugins"].as_object().into_iter().flatten().filter(|(id, _)| is_on(id)) {
        let Some(root) = copies.get(0).unwrap_or(copies)["installPath"].as_str() else { continue };
        let plugin = id.split('@').next().unwrap_or_default();
        let server = |(name, entry): (String, Value)| PluginServer {
            name: format!("plugin:{plugin}:{name}"),
            entry: with_root(entry, root),
            root: root.into(),
        };
        servers.extend(entries_in(root.as_ref()).into_iter().map(server));
    }
    servers
}

/// A manifest may hold the entries, or name the files that do.
fn entries_in(root: &Path) -> serde_json::Map<String, Value> {
    let declared = settings(&root.join(".claude-plugin/plugin.json"))["mcpServers"].clone();
    let sources = [vec![".mcp.json".into()], declared.as_array().cloned().unwrap_or(vec![declared])].concat();
    let table = |source: Value| {
        let content = source.as_str().map(|file| settings(&root.join(file))).unwrap_or(source);
        content.get("mcpServers").unwrap_or(&content).as_object().cloned().unwrap_or_default()
    };
    sources.into_iter().flat_map(table).filter(|(_, entry)| entry.is_object()).collect()
}

fn with_root(entry: Value, root: &str) -> Value {
    let quoted = Value::from(root).to_string();
    let filled = entry.to_string().replace("${CLAUDE_PLUGIN_ROOT}", &quoted[1..quoted.len() - 1]);
    serde_json::from_str(&filled).unwrap_or(entry)
}

/// The servers that cannot be listed from here, each with what the user can do.
pub fn unwatched(host: &Host, places: &Places) -> Vec<(String, &'static str)> {
    let configs = (host.configs)(places);
    let own = configs.iter().filter(|config| !config.is_shared).map(|config| config.path.as_path());
    if host.id == claude_desktop::HOST.id {
        let cure = "it is an extension, which Claude Desktop starts by itself; to watch it, switch it off and add its command to the config";
        own.filter_map(Path::parent).flat_map(extensions).map(|name| (name, cure)).collect()
    } else if host.id == claude_code::HOST.id {
        let cure = "it is a connector, which only claude.ai can list; to watch it, give `routewatch catalog` that name and its address or tool list";
        let connectors = |state: Value| {
            super::hidden::strings(&state["claudeAiMcpEverConnected"]).map(String::from).collect::<Vec<_>>()
        };
        own.map(settings).flat_map(connectors).map(|name| (name, cure)).collect()
    } else {
        Vec::new()
    }
}

fn extensions(folder: &Path) -> Vec<String> {
    let name = |bundle: PathBuf| {
        let id = bundle.file_name()?.to_string_lossy();
        let own = settings(&folder.join("Claude Extensions Settings").join(format!("{id}.json")));
        let name = settings(&bundle.join("manifest.json"))["name"].as_str().map(String::from);
        name.filter(|_| own["isEnabled"] != false)
    };
    children(&folder.join("Claude Extensions")).into_iter().filter_map(name).collect()
}
