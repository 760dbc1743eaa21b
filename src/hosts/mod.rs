//! The AI hosts that routewatch knows by name.

use crate::routing::text::bounded_name;

/// Each host's id, and how the `clientInfo.name` that it sends begins.
const CLIENT_NAMES: &[(&str, &[&str])] = &[
    ("claude-desktop", &["claude-ai", "local-agent-mode"]),
    ("claude-code", &["claude-code"]),
    ("cursor", &["cursor"]),
    ("vscode", &["visual studio code", "copilot-cli", "github-copilot-developer"]),
    ("gemini", &["gemini-cli"]),
    ("codex", &["codex"]),
    ("windsurf", &["windsurf"]),
];

/// A known host's id, else the name that the client gave.
pub fn identify(client_name: &str) -> String {
    let lower = client_name.to_lowercase();
    CLIENT_NAMES
        .iter()
        .find(|(_, prefixes)| prefixes.iter().any(|prefix| lower.starts_with(prefix)))
        .map_or_else(|| bounded_name(client_name), |&(id, _)| id.to_owned())
}

pub fn is_known(host: Option<&str>) -> bool {
    CLIENT_NAMES.iter().any(|&(id, _)| Some(id) == host)
}

/// The host as a metric's label, which holds only names from a fixed list.
pub fn label(host: Option<&str>) -> &str {
    match host {
        Some(id) if is_known(host) => id,
        Some(_) => "other",
        None => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_hosts_become_labels() {
        assert_eq!(label(Some(&identify("claude-ai"))), "claude-desktop");
        assert_eq!(label(Some(&identify("Visual Studio Code - Insiders"))), "vscode");
        assert_eq!(identify("my-agent"), "my-agent");
        assert_eq!(label(Some("my-agent")), "other");
    }
}
