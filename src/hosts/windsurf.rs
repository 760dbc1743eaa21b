//! Windsurf, which is now Devin Desktop. routewatch has no hook for it.

use super::{ConfigFile, Host, Sight};

pub static HOST: Host = Host {
    id: "windsurf",
    title: "Windsurf",
    client_names: &["windsurf"],
    is_terminal: false,
    first_sight: Sight::Everything,
    shows_app_tools: false,
    hidden: |_| Vec::new(),
    spelling: |_, _, _| false,
    configs: |places| {
        let settings = if places.system == "windows" { places.applications() } else { places.home.join(".config") };
        vec![
            ConfigFile::own(places.home.join(".codeium/windsurf/mcp_config.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::own(settings.join("devin/mcp_config.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".devin/mcp_config.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    hooks: None,
    history: None,
    before_init: None,
    after_init: "Restart Windsurf.",
};
