//! What hosts cut or drop, by their documentation, their source or their users' reports.

use crate::routing::model::catalog::Tool;

#[derive(Debug)]
pub struct Limit {
    /// Given a tool, and how many the server has.
    pub is_passed: fn(&Tool, usize) -> bool,
    /// What happens. Hosts whose limits say the same here share that limit.
    pub what: &'static str,
    pub cure: &'static str,
    /// Whether `check` fails for it. It only warns of what a server's author may have chosen to put up with.
    pub fails_check: bool,
}

pub(super) const OBJECT_SCHEMA: Limit = Limit {
    is_passed: |tool, _| tool.input_schema["type"] != "object",
    what: "Hosts drop the tool or its schema",
    cure: "Give it an `inputSchema` whose root has `type: object`.",
    fails_check: true,
};

pub(super) const PLAIN_SCHEMA: Limit = Limit {
    is_passed: |tool, _| tool.input_schema["type"] == "object" && !tool.has_plain_schema(),
    what: "Claude Code and VS Code flatten or drop the schema",
    cure: "Make its root `type: object`, without anyOf, oneOf, allOf or $ref.",
    fails_check: false,
};

pub(super) const SHORT_NAME: Limit = Limit {
    is_passed: |tool, _| tool.has_long_name(),
    what: "Hosts cut or refuse the name",
    cure: "Keep it well under 64 characters, since they put the server's name in front.",
    fails_check: true,
};

pub(super) const PLAIN_NAME: Limit = Limit {
    is_passed: |tool, _| tool.name.contains(|sign: char| !sign.is_ascii_alphanumeric() && !"_-./:".contains(sign)),
    what: "Hosts show an underscore for each unusual character of the name",
    cure: "Use only ASCII letters, digits, `_` and `-`.",
    fails_check: false,
};

/// Each limit once, with the ids of the hosts that have it.
pub fn all() -> Vec<(&'static Limit, Vec<&'static str>)> {
    let mut limits: Vec<(&Limit, Vec<&str>)> = Vec::new();
    for host in super::all() {
        for limit in host.limits {
            match limits.iter_mut().find(|(known, _)| known.what == limit.what) {
                Some((_, hosts)) => hosts.push(host.id),
                None => limits.push((limit, vec![host.id])),
            }
        }
    }
    limits
}
