//! A snapshot with the changes that pure code has made to it, and a list of what that code looked for in vain.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::connection::ConnectionRecord;
use super::tags::Tag;
use super::{Key, Lookup, Position, Scan, ServerEntry, Snapshot, TurnRecord};
use crate::routing::Millis;
use crate::routing::assemble::matching::Spelling;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::lists::Lists;
use crate::routing::privacy::purging::Notice;
use crate::routing::stats::totals::Totals;

/// Turns that are made before the store has given out keys for them count on from here.
const PROVISIONAL_KEYS: Key = 1 << 62;

/// Where a host keeps a server's tools, so that it can offer them before the server has listed them again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ToolCache {
    None,
    /// The process goes on offering the tools of a server that has stopped, and starts that again at a call.
    InProcess,
    OnDisk,
}

/// What the joining rules must know of a host.
#[derive(Debug, Clone, Copy)]
pub struct HostTraits {
    pub spelling: Spelling,
    /// Whether one copy of the host may start its servers and its hooks from different processes.
    pub has_helpers: bool,
    pub tool_cache: ToolCache,
    /// Whether it offers its model the tools that are for an app's interface alone.
    pub shows_app_tools: bool,
    /// Whether a call that fails reaches no hook, so that a turn can seem to have had none.
    pub misses_failed_calls: bool,
    /// Another host that embeds this one, and lends it its name on the wire.
    pub runs_inside: Option<&'static str>,
    /// The id under which released versions stored this host's turns.
    pub former_id: Option<&'static str>,
}

impl HostTraits {
    pub const COMMON: Self = Self {
        spelling: |name, server, tool| name == format!("mcp__{server}__{tool}"),
        has_helpers: false,
        tool_cache: ToolCache::None,
        shows_app_tools: false,
        misses_failed_calls: false,
        runs_inside: None,
        former_id: None,
    };
}

/// All that pure code may know of the world outside the store.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub now: Millis,
    /// The id of the home that makes the change.
    pub home: &'a str,
    /// The home's key, unless the home cannot be written to.
    pub key: Option<&'a ArgumentKey>,
    pub hosts: fn(&str) -> Option<HostTraits>,
}

impl Context<'_> {
    pub fn host(&self, id: Option<&str>) -> Option<HostTraits> {
        id.and_then(self.hosts)
    }

    pub fn shows_app_tools(&self, id: Option<&str>) -> bool {
        self.host(id).is_some_and(|host| host.shows_app_tools)
    }

    /// The host as a metric's label, which holds only names from a fixed list.
    pub fn host_label<'a>(&self, id: Option<&'a str>) -> &'a str {
        id.map_or("unknown", |id| if (self.hosts)(id).is_some() { id } else { "other" })
    }
}

/// What a draft took to be empty because it had not been loaded. If all of it is empty indeed, the draft is right.
#[derive(Debug, Default)]
pub struct Lacking {
    pub lookups: HashSet<Lookup>,
    /// The `limit` of each is a guess at how many turns it needs.
    pub scans: Vec<Scan>,
    /// How many more keys it needs for new turns.
    pub keys: usize,
    /// Whether the work stopped early, so that it must be run again in any case.
    pub is_unfinished: bool,
}

/// A turn before or after a change. It is absent before it is added, and after it is deleted.
type Version = Option<Arc<TurnRecord>>;

/// What is to be written.
#[derive(Debug, Default)]
pub struct Changes {
    /// Each turn that has changed, as it was and as it is.
    pub turns: Vec<(Version, Version)>,
    pub connections: BTreeMap<String, Arc<ConnectionRecord>>,
    /// The servers that are new or have a new command.
    pub servers: BTreeMap<String, Option<String>>,
    pub catalogs: BTreeMap<String, Arc<Catalog>>,
    /// For each server, the catalogues that became its latest, when, and whether their wording was new.
    pub listings: BTreeMap<String, Vec<(String, Millis, bool)>>,
    pub aliases: BTreeMap<(String, String), String>,
    pub builtins: BTreeMap<(String, String), Key>,
    pub marks: BTreeMap<String, Option<Key>>,
    /// When each host's hooks last fired.
    pub hooks: BTreeMap<String, Millis>,
    pub totals: Totals,
}

pub struct Draft<'a> {
    pub context: Context<'a>,
    pub changes: Changes,
    /// The servers whose lists have been sorted out. Whoever notes a listing removes its server.
    pub lists: HashMap<String, Arc<Lists>>,
    snapshot: &'a Snapshot,
    lacking: Lacking,
    /// The turns that have been added, edited or deleted.
    edited: HashMap<Key, Option<Arc<TurnRecord>>>,
    index: BTreeSet<(i64, Position)>,
    /// The turns whose entries in `index` may be out of date, each with those entries.
    unindexed: HashMap<Key, Vec<(i64, Millis)>>,
    added: usize,
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: &'a Snapshot, context: Context<'a>) -> Self {
        Self {
            context,
            changes: Changes::default(),
            lists: HashMap::default(),
            snapshot,
            lacking: Lacking::default(),
            edited: HashMap::default(),
            index: snapshot.index.clone(),
            unindexed: HashMap::default(),
            added: 0,
        }
    }

    pub fn finish(mut self) -> (Changes, Lacking) {
        let is_deleted = |key: &Key| self.edited.get(key).is_some_and(Option::is_none);
        self.changes.builtins.retain(|_, turn| !is_deleted(turn));
        self.changes.marks.retain(|_, turn| !turn.as_ref().is_some_and(is_deleted));
        let mut edited: Vec<_> = self.edited.into_iter().collect();
        edited.sort_unstable_by_key(|(key, _)| *key);
        let both = edited.into_iter().map(|(key, after)| (self.snapshot.turns.get(&key).cloned(), after));
        self.changes.turns = both.filter(|(before, after)| before != after).collect();
        self.changes.connections.retain(|id, after| self.snapshot.connections.get(id) != Some(after));
        self.lacking.is_unfinished |= self.added > self.snapshot.free_keys.len();
        (self.changes, self.lacking)
    }

    /// Work that would only have to be done again may stop if this is true. It will be run again with more loaded.
    pub fn should_wait(&mut self) -> bool {
        let Lacking { lookups, scans, keys, is_unfinished } = &mut self.lacking;
        *is_unfinished |= !lookups.is_empty() || !scans.is_empty() || *keys > 0;
        *is_unfinished
    }

    pub fn has_edits(&self) -> bool {
        self.edited.iter().any(|(key, after)| self.snapshot.turns.get(key) != after.as_ref())
    }

    fn need(&mut self, lookup: Lookup) {
        if !self.snapshot.answered.contains(&lookup) {
            self.lacking.lookups.insert(lookup);
        }
    }

    /// Keeps other writers from looking for turns under a tag, or adding any, until this change is over.
    pub fn lock(&mut self, tag: Tag) {
        self.need(Lookup::Lock(tag.number()));
    }

    /// Asks for keys before they are needed, which saves running the work twice.
    pub fn expect_turns(&mut self, count: usize) {
        self.lacking.keys = self.lacking.keys.max(count.saturating_sub(self.snapshot.free_keys.len()));
    }

    /// Asks for the start of a scan before it is needed.
    pub fn expect_scan(&mut self, scan: Scan) {
        self.lacking.scans.extend(self.snapshot.reach(&scan).is_none().then_some(scan));
    }

    fn loaded(&self, key: Key) -> Option<&Arc<TurnRecord>> {
        self.edited.get(&key).map_or_else(|| self.snapshot.turns.get(&key), Option::as_ref)
    }

    pub fn turn(&mut self, key: Key) -> Option<Arc<TurnRecord>> {
        let turn = self.loaded(key).cloned();
        if turn.is_none() && !self.edited.contains_key(&key) {
            self.need(Lookup::Turn(key));
        }
        turn
    }

    pub fn turns(&mut self, keys: &[Key]) -> Vec<Arc<TurnRecord>> {
        keys.iter().filter_map(|&key| self.turn(key)).collect()
    }

    pub fn turn_mut(&mut self, key: Key) -> Option<&mut TurnRecord> {
        let turn = self.turn(key)?;
        self.unindexed.entry(key).or_insert_with(|| turn.tags());
        self.edited.entry(key).or_insert(Some(turn)).as_mut().map(Arc::make_mut)
    }

    pub fn add_turn(&mut self, turn: TurnRecord) -> Key {
        let key = self.snapshot.free_keys.get(self.added).copied().unwrap_or(PROVISIONAL_KEYS + self.added as Key);
        self.added += 1;
        self.expect_turns(self.added);
        self.unindexed.insert(key, Vec::new());
        self.edited.insert(key, Some(TurnRecord { key, ..turn }.into()));
        key
    }

    pub fn added_turns(&self) -> Vec<Key> {
        let added = self.edited.iter().filter(|(key, turn)| turn.is_some() && !self.snapshot.turns.contains_key(key));
        added.map(|(key, _)| *key).collect()
    }

    pub fn remove_turn(&mut self, key: Key) {
        if let Some(turn) = self.turn(key) {
            self.unindexed.entry(key).or_insert_with(|| turn.tags());
            self.edited.insert(key, None);
        }
    }

    fn update_index(&mut self) {
        for (key, old) in std::mem::take(&mut self.unindexed) {
            let new = self.loaded(key).map(|turn| turn.tags()).unwrap_or_default();
            for (tag, at) in old.iter().filter(|entry| new.binary_search(entry).is_err()) {
                self.index.remove(&(*tag, (*at, key)));
            }
            let added = new.iter().filter(|entry| old.binary_search(entry).is_err());
            self.index.extend(added.map(|&(tag, at)| (tag, (at, key))));
        }
    }

    /// The first `most` turns on a scan's way that are wanted, each with its time under the tag.
    pub fn scan(
        &mut self,
        scan: Scan,
        most: usize,
        is_wanted: impl Fn(&TurnRecord, Millis) -> bool,
    ) -> Vec<(Arc<TurnRecord>, Millis)> {
        self.update_index();
        let mut entries = self.index.range((scan.tag, scan.from.min(scan.to))..=(scan.tag, scan.from.max(scan.to)));
        let (mut found, mut seen, mut end) = (Vec::new(), 0, scan.to);
        while let Some(&(_, (at, key))) = if scan.is_backward() { entries.next_back() } else { entries.next() } {
            found.extend(self.loaded(key).filter(|turn| is_wanted(turn, at)).map(|turn| (turn.clone(), at)));
            seen += 1;
            if found.len() == most || seen == scan.limit {
                end = (at, key);
                break;
            }
        }
        let reach = self.snapshot.reach(&scan);
        if !reach.is_some_and(|reach| if scan.is_backward() { reach <= end } else { reach >= end }) {
            let limit = most.max(4 * seen).min(scan.limit);
            self.lacking.scans.push(Scan { from: reach.unwrap_or(scan.from), limit, ..scan });
        }
        found
    }

    pub fn find(&mut self, scan: Scan, is_wanted: impl Fn(&TurnRecord) -> bool) -> Option<Arc<TurnRecord>> {
        self.scan(scan, 1, |turn, _| is_wanted(turn)).pop().map(|(turn, _)| turn)
    }

    /// The keys of all the wanted turns on a scan's way.
    pub fn keys(&mut self, scan: Scan, is_wanted: impl Fn(&TurnRecord) -> bool) -> Vec<Key> {
        self.scan(scan, scan.limit, |turn, _| is_wanted(turn)).into_iter().map(|(turn, _)| turn.key).collect()
    }
}

/// Connections.
impl Draft<'_> {
    pub fn connection(&mut self, id: &str) -> Option<Arc<ConnectionRecord>> {
        let found = self.changes.connections.get(id).or_else(|| self.snapshot.connections.get(id)).cloned();
        if found.is_none() {
            self.need(Lookup::Connection(id.into()));
        }
        found
    }

    /// A connection that is not known yet is begun at `at`.
    pub fn connection_mut(&mut self, id: &str, at: Millis) -> &mut ConnectionRecord {
        if !self.changes.connections.contains_key(id) {
            let home = self.context.home.into();
            let new = || ConnectionRecord { id: id.into(), home, opened_at: at, ..Default::default() }.into();
            let connection = self.connection(id).unwrap_or_else(new);
            self.changes.connections.insert(id.into(), connection);
        }
        Arc::make_mut(self.changes.connections.get_mut(id).expect("it has just been added"))
    }

    /// The connections that `is_wanted` accepts, which must all be among those that `lookup` loads.
    pub fn connections(
        &mut self,
        lookup: Lookup,
        is_wanted: impl Fn(&ConnectionRecord) -> bool,
    ) -> Vec<Arc<ConnectionRecord>> {
        self.need(lookup);
        let unchanged = self.snapshot.connections.iter().filter(|(id, _)| !self.changes.connections.contains_key(*id));
        let all = unchanged.chain(&self.changes.connections).map(|(_, connection)| connection);
        all.filter(|connection| is_wanted(connection)).cloned().collect()
    }
}

/// Servers, their catalogues, and what hosts call things.
impl<'a> Draft<'a> {
    fn stored_servers(&mut self) -> &'a BTreeMap<String, ServerEntry> {
        self.need(Lookup::Servers);
        &self.snapshot.servers
    }

    pub fn note_server(&mut self, name: &str, command: Option<&str>) {
        // A `wrap` of an earlier release may still be spooling, and it keeps more of a command.
        let command = command.map(crate::routing::privacy::redact::redact_command_line);
        let is_news = |known: &ServerEntry| command.is_some() && known.command != command;
        if self.stored_servers().get(name).is_none_or(is_news) {
            let noted = self.changes.servers.entry(name.into()).or_default();
            *noted = command.or(noted.take());
        }
    }

    /// What is known of a server's latest catalogue.
    pub fn server(&mut self, name: &str) -> ServerEntry {
        let mut server = self.stored_servers().get(name).cloned().unwrap_or_default();
        for (hash, at, is_new) in self.changes.listings.get(name).into_iter().flatten() {
            (server.catalog, server.catalog_at) = (Some(hash.clone()), *at);
            server.catalog_version += i64::from(*is_new);
        }
        server
    }

    /// The hash of a server's latest catalogue.
    pub fn latest_listing(&mut self, server: &str) -> Option<String> {
        let new = self.changes.listings.get(server).and_then(|listings| listings.last()).map(|(hash, ..)| hash.clone());
        new.or_else(|| self.stored_servers().get(server)?.catalog.clone())
    }

    pub fn server_names(&mut self) -> BTreeSet<String> {
        self.stored_servers().keys().chain(self.changes.servers.keys()).cloned().collect()
    }

    pub fn catalog(&mut self, hash: &str) -> Option<Arc<Catalog>> {
        let found = self.snapshot.catalogs.get(hash).or_else(|| self.changes.catalogs.get(hash)).cloned();
        if found.is_none() {
            self.need(Lookup::Catalog(hash.into()));
        }
        found
    }

    /// The catalogue that the host `listed`, if it is stored. Otherwise it is the server's latest, unless that lacks the
    /// host's `choice` and so is not what the host went by.
    pub fn catalog_for(&mut self, server: &str, listed: Option<&str>, choice: Option<&str>) -> Option<Arc<Catalog>> {
        listed.and_then(|hash| self.catalog(hash)).or_else(|| {
            let latest = self.latest_listing(server)?;
            self.catalog(&latest).filter(|catalog| choice.is_none_or(|tool| catalog.tool(tool).is_some()))
        })
    }

    /// A host's own names for servers, each with the name that `wrap` has for that server.
    pub fn aliases(&mut self, host: &str) -> HashMap<String, String> {
        self.need(Lookup::Aliases);
        let own = self.snapshot.aliases.iter().chain(&self.changes.aliases).filter(|((own, _), _)| own == host);
        own.map(|((_, alias), server)| (alias.clone(), server.clone())).collect()
    }

    pub fn builtins(&mut self) -> &'a BTreeMap<(String, String), Key> {
        self.need(Lookup::Builtins);
        &self.snapshot.builtins
    }

    pub fn purges(&mut self) -> &'a [Notice] {
        self.need(Lookup::Purges);
        &self.snapshot.purges
    }

    /// The turn that a mark is for, if the mark is there.
    pub fn mark(&mut self, name: &str) -> Option<Option<Key>> {
        self.need(Lookup::Mark(name.into()));
        self.snapshot.marks.get(name).or_else(|| self.changes.marks.get(name)).copied()
    }
}
