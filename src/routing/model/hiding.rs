//! Tools that a host's settings keep from its model, though the server lists them.

use serde::{Deserialize, Serialize};

use super::catalog::Tool;
use super::text::folded;

/// One setting. It is part of the spool's and the store's formats.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hiding {
    /// The host's name for the server. In it and in `tools`, `*` stands for any characters.
    pub server: String,
    pub tools: Vec<String>,
    /// Whether `tools` are the only ones that are shown, and not the ones that are hidden.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_allow_list: bool,
}

impl Hiding {
    pub fn is_for(&self, server: &str) -> bool {
        fits(&self.server, server) || fits(&self.server, crate::routing::assemble::matching::config_name(server))
    }

    pub fn hides(&self, server: &str, tool: &str) -> bool {
        self.is_for(server) && self.tools.iter().any(|pattern| fits(pattern, tool)) != self.is_allow_list
    }
}

impl Tool {
    pub fn is_shown(&self, server: &str, hidden: &[Hiding], shows_app_tools: bool) -> bool {
        (shows_app_tools || !self.is_app_only) && !hidden.iter().any(|rule| rule.hides(server, &self.name))
    }
}

/// Hosts replace the signs in a name that their models do not take, so signs are not compared.
fn fits(pattern: &str, name: &str) -> bool {
    let (name, mut parts) = (folded(name), pattern.split('*').map(folded));
    let Some(mut rest) = parts.next().and_then(|start| name.strip_prefix(&start)) else { return false };
    let Some(end) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(&part) else { return false };
        rest = after;
    }
    rest.ends_with(&end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_hides_what_it_names_or_all_but_that() {
        let hidden = |server: &str, pattern: &str, is_allow_list| {
            let rule = Hiding { server: server.into(), tools: vec![pattern.into()], is_allow_list };
            ["read", "read.all", "delete_all"]
                .into_iter()
                .filter(|tool| rule.hides("my-files", tool))
                .collect::<Vec<_>>()
        };
        assert_eq!(hidden("my-files", "read", false), ["read"]);
        assert_eq!(hidden("my_files", "read_all", false), ["read.all"]);
        assert_eq!(hidden("*", "*_all", false), ["read.all", "delete_all"]);
        assert_eq!(hidden("my-*", "r*a*", true), ["delete_all"]);
        assert!(hidden("files", "*", false).is_empty() && hidden("other", "read", true).is_empty());
    }
}
