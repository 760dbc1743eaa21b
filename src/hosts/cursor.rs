//! Cursor. Its hooks name a tool and its server apart.

use super::{ConfigFile, Hooks, Host, Sight, WindowsShell};

pub static HOST: Host = Host {
    id: "cursor",
    title: "Cursor",
    client_names: &["cursor"],
    is_terminal: false,
    first_sight: Sight::NamesAndInstructions,
    shows_app_tools: false,
    hidden: |_| Vec::new(),
    spelling: |_, _, _| false,
    configs: |places| {
        vec![
            ConfigFile::own(places.home.join(".cursor").join("mcp.json"), ConfigFile::MCP_SERVERS),
            ConfigFile::shared(places.project.join(".cursor/mcp.json"), ConfigFile::MCP_SERVERS),
        ]
    },
    hooks: Some(Hooks {
        file: |places| places.home.join(".cursor").join("hooks.json"),
        // The events before a call ask for permission, and a wrong answer blocks it.
        events: &[
            ("beforeSubmitPrompt", None),
            ("postToolUse", None),
            ("postToolUseFailure", None),
            ("afterMCPExecution", None),
            ("stop", None),
        ],
        is_nested: false,
        timeout: 5,
        windows_shell: WindowsShell::PowerShell,
        misses_failed_calls: false,
    }),
    before_init: None,
    after_init: "Restart Cursor.",
};
