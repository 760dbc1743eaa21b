//! Which wire call a host's call is.

use super::reported::ReportedCall;
use crate::routing::Millis;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::CallRecord;
use crate::routing::model::text::folded;

/// How a host spells tools' names. Names are matched by spelling the catalogue, since splitting them is ambiguous.
pub type Spelling = fn(name: &str, server: &str, tool: &str) -> bool;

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

/// A name in lower case without the plugin or the publisher that comes first, and that may be for another product.
pub fn own_name(name: &str) -> &str {
    // Some hosts put underscores for the signs in an address.
    const REGISTRIES: [&str; 6] =
        ["github.com/", "github_com_", "gitlab.com/", "gitlab_com_", "io.github.", "io_github_"];
    let in_plugin = name.strip_prefix("plugin_").or(name.strip_prefix("plugin:"));
    let name = in_plugin.map_or(name, |rest| rest.split_once(['_', ':']).map_or(rest, |(_, own)| own));
    let published = REGISTRIES.iter().find_map(|registry| name.split_once(registry));
    published.and_then(|(_, rest)| rest.split_once(['/', '_'])).map_or(name, |(_, own)| own)
}

/// The first digits of a name that is a UUID, as some connectors' are.
pub fn connector_id(name: &str) -> Option<&str> {
    let is_uuid = name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_uuid.then(|| &name[..8])
}

/// The same digits, in the name that such a connector is stored under. The rest of that name is the server's own text.
pub fn connector_id_in(title: &str) -> Option<&str> {
    let found = regex::regex!(r"^connector ([0-9a-fA-F]{8})(?: |$)| \(([0-9a-fA-F]{8})\)$").captures(title)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

/// Whether a host's name for a server may stand for `server`. Hosts replace signs, Claude Code puts a plugin's name
/// first, and a connector that has only an id is named after that.
pub fn is_alias_of(alias: &str, server: &str) -> bool {
    let words = |name| Vec::from_iter(folded(name).split('_').filter(|word| !word.is_empty()).map(String::from));
    let (own, wanted) = (words(config_name(alias)), words(server));
    let is_plugins = own.len() > wanted.len() && own[0] == "plugin" && !wanted.is_empty() && own.ends_with(&wanted);
    own == wanted || is_plugins || connector_id(alias).is_some_and(|_| wanted.contains(&own[0]))
}

/// Whether the host's own name for the call says that it is `server`'s `tool`.
pub fn names(spelling: Spelling, call: &HostCall, server: &str, tool: &str) -> bool {
    let is_named =
        |server| spelling(&call.name, server, tool) || (call.name == tool && call.server.as_deref() == Some(server));
    is_named(server) || is_named(config_name(server))
}

fn grounds(spelling: Spelling, call: &HostCall, wire: &CallRecord, is_within_turn: bool) -> Option<Grounds> {
    let is_named = names(spelling, call, wire.server.as_deref().unwrap_or_default(), &wire.tool);
    if !(is_named || may_name(&call.name, &wire.tool)) {
        return None;
    }
    if let Some((one, other)) = call.id.as_ref().zip(wire.host_id.as_ref()) {
        return (one == other).then_some(Grounds::Id);
    }
    let same_arguments = call.fingerprint.as_ref().zip(wire.fingerprint.as_ref()).map(|(one, other)| one == other);
    match (same_arguments, is_named) {
        (Some(true), true) => Some(Grounds::NameAndArguments),
        // Outside the turn it may well be a call to another server's tool of that name.
        (Some(true), false) => is_within_turn.then_some(Grounds::ToolAndArguments),
        (Some(false), false) => None,
        _ => is_within_turn.then_some(Grounds::NameWithinTurn),
    }
}

/// For each wire call, the place of the reported call that it is: on the best grounds, then the nearest in time.
pub fn match_calls(
    spelling: Spelling,
    reported: &[ReportedCall],
    on_wire: &[&CallRecord],
    turn: std::ops::RangeInclusive<Millis>,
) -> Vec<Option<usize>> {
    let mut candidates = Vec::new();
    for (place, own) in reported.iter().enumerate().filter(|(_, own)| own.awaits_wire()) {
        for (wire_place, wire) in on_wire.iter().enumerate() {
            let found = grounds(spelling, &own.call, wire, turn.contains(&wire.at));
            candidates.extend(found.map(|grounds| (grounds, (wire.at - own.at).abs(), place, wire_place)));
        }
    }
    candidates.sort();
    let mut matches = vec![None; on_wire.len()];
    for (_, _, place, wire_place) in candidates {
        if matches[wire_place].is_none() && !matches.contains(&Some(place)) {
            matches[wire_place] = Some(place);
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The place of the wire call that each reported one is. A call is its name, id and arguments, and on the wire its time.
    fn matches(own: &[(&str, Option<&str>, &str)], wire: &[(&str, Option<&str>, &str, Millis)]) -> Vec<Option<usize>> {
        let reported = |&(name, id, print): &(&str, Option<&str>, &str)| {
            let (is_mcp, id, fingerprint) = (name.starts_with("mcp"), id.map(Into::into), Some(print.into()));
            let call = HostCall { name: name.into(), is_mcp, id, fingerprint, ..HostCall::default() };
            ReportedCall { at: 5, call, on_wire: None }
        };
        let on_wire = |&(tool, id, print, at): &(&str, Option<&str>, &str, Millis)| {
            let (server, host_id, fingerprint) = (Some("files".into()), id.map(Into::into), Some(print.into()));
            CallRecord { server, tool: tool.into(), at, host_id, fingerprint, ..CallRecord::default() }
        };
        let (own, wire) = (Vec::from_iter(own.iter().map(reported)), Vec::from_iter(wire.iter().map(on_wire)));
        let spelling: Spelling = |name, server, tool| name == format!("mcp__{server}__{tool}");
        let found = match_calls(spelling, &own, &Vec::from_iter(&wire), 0..=10);
        (0..own.len()).map(|place| found.iter().position(|found| *found == Some(place))).collect()
    }

    #[test]
    fn an_id_decides_and_arguments_come_next() {
        let wire = [("read", Some("1"), "x", 5), ("read", Some("2"), "y", 9), ("read", None, "z", 20)];
        assert_eq!(matches(&[("mcp__files__read", Some("2"), "x")], &wire), [Some(1)]);
        assert_eq!(matches(&[("mcp__renamed__read", None, "y")], &wire), [Some(1)]);
        assert_eq!(matches(&[("mcp__files__read", None, "z")], &wire), [Some(2)]);
        assert_eq!(matches(&[("mcp__remote__read", None, "z")], &wire), [None]);
    }

    #[test]
    fn time_alone_joins_nothing() {
        let reported = [("mcp__files__write", None, "x"), ("read", None, "x"), ("mcp__web__read", None, "y")];
        assert_eq!(matches(&reported, &[("read", None, "x", 5)]), [None; 3]);
        assert_eq!(matches(&[("mcp__files__read", None, "y")], &[("read", None, "x", 11)]), [None]);
    }

    #[test]
    fn the_call_that_names_the_server_gets_its_wire_call() {
        let reported = [("mcp__web__read", None, "x"), ("mcp__files__read", None, "x")];
        assert_eq!(matches(&reported, &[("read", None, "x", 5)]), [None, Some(0)]);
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
