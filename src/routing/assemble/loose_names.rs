//! The names in loose calls. Agents put a server's name beside its tools' in many ways, such as `fs_read_file`,
//! `mcp__fs__read_file` or `fs.readFile`, and may then leave `server` out.

use super::Assembler;
use super::matching::without_hash;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::{CallRecord, Draft, Key, TurnRecord};
use crate::routing::model::text::split_name;

/// These words tell no server from another.
const GENERIC: [&str; 5] = ["mcp", "server", "functions", "tool", "tools"];

impl Assembler<'_, '_> {
    /// Gives a turn's loose calls the names that the catalogues of its servers have for them.
    pub(super) fn resolve_names(&mut self, key: Key) {
        let Some(turn) = self.draft.turn(key).filter(|turn| turn.identity.source.traits().has_loose_calls) else {
            return;
        };
        for (place, call) in turn.calls.iter().enumerate() {
            if let Some((server, tool)) = self.listed_name(&turn, call)
                && let Some(turn) = self.draft.turn_mut(key)
            {
                (turn.calls[place].server, turn.calls[place].tool) = (Some(server), tool);
            }
        }
    }

    /// The server and the tool that a call is, if those are not what it says.
    fn listed_name(&mut self, turn: &TurnRecord, call: &CallRecord) -> Option<(String, String)> {
        let given = call.server.as_deref();
        let is_offered = given.is_some_and(|server| turn.pair(server).is_some());
        if given.is_none() && turn.builtin.as_ref().is_some_and(|own| own.contains(&call.tool)) {
            return None;
        }
        // A name that is another recorded server's own is no short form of one of the turn's.
        let is_own =
            is_offered || (given.is_none() && turn.pairs.iter().any(|pair| call.tool.starts_with(&pair.server)));
        let prefix = given.or(call.tool.split(['_', '.', ':', '/']).next());
        if !is_own && prefix.is_some_and(|name| self.draft.latest_listing(name).is_some()) {
            return None;
        }
        let mut found = Vec::new();
        for pair in &turn.pairs {
            let may_be = match given {
                Some(server) if is_offered => server == pair.server,
                Some(server) => stem(server) == stem(&pair.server) || is_initials(server, &pair.server),
                None => may_be_of(&call.tool, &pair.server),
            };
            if !may_be {
                continue;
            }
            let catalog = super::fitting::every_tool(self.draft, &pair.server);
            let tool = catalog.as_ref().and_then(|catalog| tool_named(catalog, &pair.server, call));
            let is_named = given.is_some_and(|server| stem(server) == stem(&pair.server));
            if let Some(tool) = tool.or(is_named.then_some(call.tool.as_str())) {
                found.push((pair.server.clone(), tool.to_owned()));
            }
        }
        let (server, tool) = found.pop().filter(|_| found.is_empty())?;
        (given != Some(&server) || tool != call.tool).then_some((server, tool))
    }
}

/// Whether a loose call that counts as one elsewhere has the name of one of these tools, bare or after a prefix, and
/// nothing shows that it is a built-in tool or another server's.
pub(super) fn may_have_called(draft: &mut Draft, turn: &TurnRecord, catalog: &Catalog) -> bool {
    if !turn.identity.source.traits().has_loose_calls {
        return false;
    }
    turn.steps.iter().any(|step| {
        let (words, last) = (split_name(&step.tool), after_sign(&step.tool));
        let is_named = |tool: &str| {
            let own = split_name(tool);
            let is_prefixed = own.contains(' ') && words.strip_suffix(&own).is_some_and(|rest| rest.ends_with(' '));
            step.tool == tool || is_prefixed || last.as_ref() == Some(&own)
        };
        let is_others = match &step.server {
            Some(server) => turn.pair(server).is_some() || draft.latest_listing(server).is_some(),
            None => turn.builtin.as_ref().is_some_and(|own| own.contains(&step.tool)),
        };
        !is_others && catalog.tools().iter().any(|tool| is_named(&tool.name))
    })
}

/// Whether a name that came without a server has this server's in it, or begins with its initials.
pub fn may_be_of(name: &str, server: &str) -> bool {
    stem(name).contains(&stem(server))
        || split_name(name).split_once(' ').is_some_and(|(first, _)| is_initials(first, server))
}

/// The words after the agent's name for a server. No tool's own name has a part before such a sign.
fn after_sign(name: &str) -> Option<String> {
    let signed = name.replace("__", ".");
    let last = signed.rsplit_once(['.', ':', '/']).or_else(|| name.strip_prefix("mcp_")?.split_once('_'));
    last.map(|(_, last)| split_name(last))
}

/// What tells a name from others, without its case and punctuation.
fn stem(name: &str) -> String {
    let words = split_name(name);
    let own: String = words.split(' ').filter(|word| !GENERIC.contains(word)).collect();
    if own.is_empty() { words } else { own }
}

/// The longest listed name that the call's name has at either end, beside something that stands for the server.
pub(super) fn tool_named<'c>(catalog: &'c Catalog, server: &str, call: &CallRecord) -> Option<&'c str> {
    let (is_given, own) = (call.server.is_some(), stem(server));
    // A bare name without a server is the host's own tool, even if a server has one of that name.
    if let Some(tool) = catalog.tool(&call.tool) {
        return (is_given || stem(&tool.name).starts_with(&own)).then_some(&tool.name);
    }
    let stands_for_server = |rest: &str| {
        let is_generic = rest.split_whitespace().all(|word| GENERIC.contains(&word));
        let (is_add_on, rest) = (rest.contains("plugin") || rest.contains("claude ai"), stem(rest));
        rest == own
            || (is_add_on && rest.ends_with(&own))
            || is_initials(&rest, server)
            || (is_given && (is_generic || abbreviates(&rest, server)))
    };
    let name = without_hash(&call.tool).unwrap_or(&call.tool);
    let (words, after_sign) = (format!(" {} ", split_name(name)), after_sign(name));
    let fits = |tool: &&str| {
        let tool = split_name(tool);
        let spaced = format!(" {tool} ");
        words.strip_suffix(&spaced).into_iter().chain(words.strip_prefix(&spaced)).any(stands_for_server)
            || (is_given && after_sign.as_ref() == Some(&tool))
    };
    catalog.tools().iter().map(|tool| tool.name.as_str()).filter(fits).max_by_key(|name| name.len())
}

/// `fs` is short for `filesystem`. A longer choice of letters may well be a verb, such as `get`.
fn is_initials(short: &str, server: &str) -> bool {
    matches!(short.chars().collect::<Vec<_>>()[..], [first, second]
        if stem(server).strip_prefix(first).is_some_and(|rest| rest.contains(second)))
}

/// `files` is short for `filesystem`, and `drive` for `google-drive`.
fn abbreviates(short: &str, server: &str) -> bool {
    short.chars().count() > 1
        && (stem(server).starts_with(short) || split_name(server).split(' ').any(|word| word == short))
}
