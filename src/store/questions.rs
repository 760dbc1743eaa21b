//! Gathers what a shadow is shown of a turn: the servers and the tools that the host's model had.

use anyhow::Result;

use super::threads::StoredThread;
use super::turns::TurnRow;
use super::{Change, Store};
use crate::hosts;
use crate::routing::Millis;
use crate::routing::catalog::Tool;
use crate::routing::conversation::Step;
use crate::routing::hiding::Hiding;
use crate::routing::question::Server;

const MOST_BUILTINS: usize = 100;

fn rules_in(json: Option<&str>) -> Result<Vec<Hiding>> {
    Ok(json.map(serde_json::from_str).transpose()?.unwrap_or_default())
}

impl Change {
    /// `pairs` are the turn's servers with the catalogues that the host had of them.
    pub(super) async fn visible_servers(
        &mut self,
        stored: &StoredThread,
        pairs: &[(String, Option<String>)],
    ) -> Result<Vec<Server>> {
        let (turn, rules) = (&stored.thread.turn, self.hiding_rules(stored).await?);
        let shows_app_tools = hosts::shows_app_tools(stored.row.host.as_deref());
        let peers = stored.peers.iter().map(|peer| (&peer.server, &peer.catalog));
        let mut servers = Vec::new();
        for (name, hash) in pairs.iter().map(|(name, hash)| (name, hash)).chain(peers) {
            let Some(listed) = self.catalog_for(name, hash.as_deref(), None).await? else { continue };
            let is_hidden = |tool: &Tool| {
                let is_kept_back =
                    (tool.is_app_only && !shows_app_tools) || rules.iter().any(|rule| rule.hides(name, &tool.name));
                // A model that called a tool had it, whatever the settings seem to say.
                is_kept_back && !turn.repeats(&Step::new(Some(name), &tool.name))
            };
            let catalog = listed.without(is_hidden).map_or(listed, Into::into);
            servers.extend((!catalog.tools().is_empty()).then(|| Server { name: name.clone(), catalog }));
        }
        servers.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(servers)
    }

    /// A rule names its server as the host does, so it is also given under the name that `wrap` has for that.
    async fn hiding_rules(&mut self, stored: &StoredThread) -> Result<Vec<Hiding>> {
        let mut rules = rules_in(stored.hidden.as_deref())?;
        for peer in &stored.peers {
            rules.extend(rules_in(peer.hidden.as_deref())?);
        }
        if !rules.is_empty() {
            let aliases = self.aliases(stored.row.host.as_deref()).await?;
            let renamed = |rule: &Hiding| Some(Hiding { server: aliases.get(&rule.server)?.clone(), ..rule.clone() });
            rules.extend(rules.iter().filter_map(renamed).collect::<Vec<_>>());
        }
        Ok(rules)
    }

    pub(super) async fn builtins(&mut self) -> Result<Builtins> {
        Ok(Builtins(
            sqlx::query_as("SELECT host, name, turn FROM builtins ORDER BY name LIMIT 5000")
                .fetch_all(&mut *self.db)
                .await?,
        ))
    }
}

/// Each host's built-in tools, each with the first turn that called it.
pub(super) struct Builtins(Vec<(String, String, i64)>);

impl Builtins {
    /// A tool that only this turn is known to have called would tell the shadow what the host did.
    pub fn of(&self, turn: &TurnRow) -> Result<Vec<String>> {
        if let Some(given) = &turn.builtin {
            return Ok(serde_json::from_str(given)?);
        }
        let seen = self
            .0
            .iter()
            .filter(|(host, _, first)| host == turn.host.as_deref().unwrap_or_default() && *first != turn.key);
        Ok(seen.take(MOST_BUILTINS).map(|(_, name, _)| name.clone()).collect())
    }
}

impl Store {
    /// Every rule by which a host has hidden tools since a time.
    pub async fn hiding_rules(&self, since: Millis) -> Result<Vec<Hiding>> {
        let lists = sqlx::query_scalar(
            "SELECT hidden FROM turns WHERE hidden IS NOT NULL AND at >= $1
             UNION SELECT hidden FROM writers WHERE hidden IS NOT NULL AND seen_at >= $1",
        );
        let lists: Vec<String> = lists.bind(since).fetch_all(&self.pool).await?;
        Ok(lists.iter().map(|list| rules_in(Some(list))).collect::<Result<Vec<_>>>()?.concat())
    }
}
