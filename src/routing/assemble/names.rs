//! Turns a host's names for servers and tools into those that `wrap` has for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::matching::{self, Spelling, config_name};
use super::reported::ReportedCall;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::skills::name_apart;
use crate::routing::stats::trial::Arm;

/// A server that a host had in a turn.
#[derive(Default)]
pub struct Server {
    pub catalog: Option<Arc<Catalog>>,
    /// Whether the wire shows that this very catalogue is the one that the host had.
    pub is_listed: bool,
    /// Whether the model had its tools at the prompt. Only then would a turn without a call have been seen.
    pub is_offered: bool,
    /// In a trial, the arm of each connection that the turn may have had.
    pub arms: Vec<Arm>,
}

impl Server {
    /// The turn has no arm if its connections are in different ones.
    pub fn arm(&self) -> Option<&Arm> {
        let agreed = self.arms.first().filter(|first| self.arms.iter().all(|arm| arm == *first));
        self.arms.iter().rfind(|arm| arm.is_in_doubt).or(agreed)
    }
}

pub struct Names {
    pub spelling: Spelling,
    pub servers: BTreeMap<String, Server>,
    pub aliases: HashMap<String, String>,
    /// Whether a name may be that of a server that has never been wrapped.
    pub trusts_unknown: bool,
}

impl Names {
    pub fn server(&self, alias: &str) -> Option<String> {
        let is_spelt = |server: &str| server == alias || (self.spelling)(&format!("mcp__{alias}__t"), server, "t");
        let mut named = self.servers.keys().filter(|server| is_spelt(server) || is_spelt(config_name(server)));
        match named.next() {
            // Two servers have this name in their configs, and it may mean either.
            Some(one) if named.any(|other| config_name(other) == config_name(one)) => None,
            Some(one) => Some(one.clone()),
            None => {
                let is_known = |server: &&String| self.trusts_unknown || self.servers.contains_key(*server);
                let learnt = self.aliases.get(alias).filter(is_known);
                learnt.map(String::as_str).or(self.trusts_unknown.then_some(alias)).map(name_apart)
            }
        }
    }

    /// Those of a host's lists of names whose servers have no catalogue, by the servers' own names.
    pub fn uncatalogued(&self, name_lists: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let named = name_lists.iter().filter_map(|(alias, hash)| Some((self.server(alias)?, hash.clone())));
        named.filter(|(server, _)| !self.servers.contains_key(server)).collect()
    }

    /// The server and tool of a call, unless it went elsewhere. A call that the user denied never reached the wire, and
    /// was the host's choice all the same.
    pub fn resolve(&self, own: &ReportedCall) -> Option<(String, String)> {
        let call = &own.call;
        if let Some(wire) = &own.on_wire {
            return Some((wire.server.clone(), wire.tool.clone()));
        }
        let listed = || {
            let catalogs = self.servers.iter().filter_map(|(name, server)| Some((name, server.catalog.as_ref()?)));
            catalogs.flat_map(|(server, catalog)| catalog.tools().iter().map(move |tool| (server, &tool.name)))
        };
        let is_bare = |tool: &str| call.server.is_none() && call.name == tool;
        let mut named = listed().filter(|(server, tool)| {
            call.is_mcp && (matching::names(self.spelling, call, server, tool) || is_bare(tool))
        });
        if let (Some((server, tool)), None) = (named.next(), named.next()) {
            return Some((server.clone(), tool.clone()));
        }
        let alias = call.server.as_deref()?;
        let server = self.server(alias)?;
        let bare = call.name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        let bare = bare.map_or(call.name.as_str(), |(_, tool)| tool);
        let is_spelt = |tool: &str| tool == bare || (self.spelling)(&call.name, alias, tool);
        let tool = listed().find(|(name, tool)| **name == server && is_spelt(tool)).map_or(bare, |(_, tool)| tool);
        Some((server.clone(), tool.to_owned()))
    }
}
