//! Which wire call a host's call is.

use crate::routing::Millis;
use crate::routing::model::hook::HostCall;

/// How a host spells tools' names. Names are matched by spelling the catalogue, since splitting them is ambiguous.
pub type Spelling = fn(name: &str, server: &str, tool: &str) -> bool;

#[derive(Debug, Clone)]
pub struct CallToMatch {
    pub server: String,
    pub tool: String,
    pub at: Millis,
    pub id: Option<String>,
    pub fingerprint: Option<String>,
}

/// The grounds for a match, best first. Time alone is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grounds {
    Id,
    NameAndArguments,
    ToolAndArguments,
    /// Another hook may have rewritten the arguments, or they were too large to hash.
    NameWithinTurn,
}

/// Whether `name` could be some server's `tool`, after a host has prefixed, cleaned or shortened it.
pub fn may_name(name: &str, tool: &str) -> bool {
    let plain = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
    let wanted = plain(tool);
    let cut_in_the_middle = name.split_once("...").is_some_and(|(_, tail)| wanted.ends_with(&plain(tail)));
    let ends_in_part = |name: &str| (8..=wanted.len()).any(|length| plain(name).ends_with(&wanted[..length]));
    let cut_at_the_end = name.len() >= 60 && (ends_in_part(name) || without_hash(name).is_some_and(ends_in_part));
    name == tool
        || (!wanted.is_empty()
            && [Some(name), without_hash(name)].iter().flatten().any(|name| plain(name).ends_with(&wanted)))
        || cut_in_the_middle
        || cut_at_the_end
}

/// The name before the twelve hex digits that Codex puts after a long or clashing one.
pub fn without_hash(name: &str) -> Option<&str> {
    let (stem, hash) = name.split_at_checked(name.len().checked_sub(12)?)?;
    hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| stem.trim_end_matches('_'))
}

/// The name that a host has for a server. `init` calls the second of two different servers named `db` `db+sqlite`.
pub fn config_name(server: &str) -> &str {
    server
        .rsplit_once('+')
        .filter(|(name, program)| !name.is_empty() && !program.is_empty())
        .map_or(server, |(name, _)| name)
}

/// Whether the host's own name for the call says that it is `server`'s `tool`.
pub fn names(spelling: Spelling, call: &HostCall, server: &str, tool: &str) -> bool {
    let is_named =
        |server| spelling(&call.name, server, tool) || (call.name == tool && call.server.as_deref() == Some(server));
    is_named(server) || is_named(config_name(server))
}

fn grounds(spelling: Spelling, told: &HostCall, seen: &CallToMatch, is_within_turn: bool) -> Option<Grounds> {
    let is_named = names(spelling, told, &seen.server, &seen.tool);
    if !told.is_mcp || !(is_named || may_name(&told.name, &seen.tool)) {
        return None;
    }
    if let Some((one, other)) = told.id.as_ref().zip(seen.id.as_ref()) {
        return (one == other).then_some(Grounds::Id);
    }
    let same_arguments = told.fingerprint.as_ref().zip(seen.fingerprint.as_ref()).map(|(one, other)| one == other);
    match (same_arguments, is_named) {
        (Some(true), true) => Some(Grounds::NameAndArguments),
        // Outside the turn it may well be a call to another server's tool of that name.
        (Some(true), false) => is_within_turn.then_some(Grounds::ToolAndArguments),
        (Some(false), false) => None,
        _ => is_within_turn.then_some(Grounds::NameWithinTurn),
    }
}

/// Pairs places in `told` with places in `seen`, each at most once: on the best grounds, then the nearest in time.
pub fn match_calls(
    spelling: Spelling,
    told: &[(Millis, &HostCall)],
    seen: &[CallToMatch],
    turn: std::ops::RangeInclusive<Millis>,
) -> Vec<(usize, usize)> {
    let mut candidates = Vec::new();
    for (one, (at, call)) in told.iter().enumerate() {
        for (other, wire) in seen.iter().enumerate() {
            let found = grounds(spelling, call, wire, turn.contains(&wire.at));
            candidates.extend(found.map(|grounds| (grounds, (wire.at - at).abs(), one, other)));
        }
    }
    candidates.sort();
    let mut matches: Vec<(usize, usize)> = Vec::new();
    for (_, _, one, other) in candidates {
        if matches.iter().all(|taken| taken.0 != one && taken.1 != other) {
            matches.push((one, other));
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(name: &str, server: &str, tool: &str) -> bool {
        name == format!("mcp__{server}__{tool}")
    }

    fn matches(
        told: &[(&str, Option<&str>, &str)],
        seen: &[(&str, Option<&str>, &str, Millis)],
    ) -> Vec<(usize, usize)> {
        let call = |&(name, id, print): &(&str, Option<&str>, &str)| HostCall {
            name: name.into(),
            is_mcp: name.starts_with("mcp"),
            id: id.map(Into::into),
            fingerprint: Some(print.into()),
            ..HostCall::default()
        };
        let calls: Vec<HostCall> = told.iter().map(call).collect();
        let wire = |&(tool, id, print, at): &(&str, Option<&str>, &str, Millis)| CallToMatch {
            server: "files".into(),
            tool: tool.into(),
            at,
            id: id.map(Into::into),
            fingerprint: Some(print.into()),
        };
        let told: Vec<_> = calls.iter().map(|call| (5, call)).collect();
        match_calls(spelt, &told, &seen.iter().map(wire).collect::<Vec<_>>(), 0..=10)
    }

    #[test]
    fn an_id_decides_and_arguments_come_next() {
        let seen = [("read", Some("1"), "x", 5), ("read", Some("2"), "y", 9), ("read", None, "z", 20)];
        assert_eq!(matches(&[("mcp__files__read", Some("2"), "x")], &seen), [(0, 1)]);
        assert_eq!(matches(&[("mcp__renamed__read", None, "y")], &seen), [(0, 1)]);
        assert_eq!(matches(&[("mcp__files__read", None, "z")], &seen), [(0, 2)]);
        assert_eq!(matches(&[("mcp__remote__read", None, "z")], &seen), []);
    }

    #[test]
    fn time_alone_joins_nothing() {
        let seen = [("read", None, "x", 5)];
        assert_eq!(
            matches(&[("mcp__files__write", None, "x"), ("read", None, "x"), ("mcp__web__read", None, "y")], &seen),
            []
        );
        assert_eq!(matches(&[("mcp__files__read", None, "y")], &[("read", None, "x", 11)]), []);
    }

    #[test]
    fn the_call_that_names_the_server_gets_its_wire_call() {
        let told = [("mcp__web__read", None, "x"), ("mcp__files__read", None, "x")];
        assert_eq!(matches(&told, &[("read", None, "x", 5)]), [(1, 0)]);
    }

    #[test]
    fn shortened_names_may_still_name_their_tool() {
        let tool = "summarise.the-quarterly-report-for-every-region-and-product-line";
        for name in [
            "mcp_files_summarise.the-quarte...-every-region-and-product-line",
            "mcp_secure-filesy_summarise_the-quarterly-report-for-every-regio",
            "mcp__files__summarise_the_quarterly_report_for_ever_0123456789ab",
        ] {
            assert!(may_name(name, tool) && !may_name(name, "read_file"), "{name}");
        }
    }
}
