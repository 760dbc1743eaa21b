//! What hosts cut or drop, by their documentation, their source or their users' reports.

use crate::routing::model::catalog::Tool;

pub struct Limit {
    pub hosts: &'static [&'static str],
    /// Given a tool, and how many the server has.
    pub is_passed: fn(&Tool, usize) -> bool,
    /// What happens, then a newline and the cure.
    pub story: &'static str,
}

pub const ALL: [Limit; 6] = [
    Limit {
        hosts: &["claude-code"],
        is_passed: |tool, _| tool.description.as_ref().is_some_and(|description| description.chars().count() > 4096),
        story: "Claude Code cuts the description at 4,096 characters\nIt does so when it loads all tools at once. Shorten it, and say first what the tool is for.",
    },
    Limit {
        hosts: &["codex"],
        is_passed: |tool, _| tool.input_schema.to_string().len() > 5000,
        story: "Codex drops the parameters' descriptions\nKeep the input schema under 5,000 bytes.",
    },
    Limit {
        hosts: &["claude-code", "vscode"],
        is_passed: |tool, _| !tool.has_plain_schema(),
        story: "Claude Code and VS Code flatten or drop the schema\nMake its root `type: object`, without anyOf, oneOf, allOf or $ref.",
    },
    Limit {
        hosts: &["claude-desktop", "gemini", "vscode"],
        is_passed: |tool, _| tool.name.chars().count() > 64,
        story: "Hosts cut or refuse the name\nKeep it well under 64 characters, since they put the server's name in front.",
    },
    Limit {
        hosts: &["windsurf"],
        is_passed: |_, tools| tools > 100,
        story: "Windsurf takes 100 tools, so some are dropped\nOffer fewer tools, or split the server.",
    },
    Limit {
        hosts: &["vscode"],
        is_passed: |_, tools| tools > 128,
        story: "VS Code takes 128 tools, so some are dropped\nOffer fewer tools, or split the server.",
    },
];
