//! The store's records as pure code sees them, with the changes that it has made so far.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::connection::ConnectionRecord;
use super::scan::Index;
use super::tags::Tag;
use super::{Key, Lookup, Needs, Reader, Scan, ServerEntry, TurnRecord};
use crate::routing::Millis;
use crate::routing::assemble::matching::Spelling;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::lists::Lists;
use crate::routing::privacy::purging::Notice;
use crate::routing::stats::totals::Totals;

/// A tag is read this many turns further than is asked for, since a scan may pass over some.
const SPARE_TURNS: usize = 16;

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
    /// The servers whose turns have all gone to another name.
    pub renamed_servers: BTreeSet<String>,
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

/// What has been read from the store besides turns, and what has been asked for, so that nothing is asked for twice.
#[derive(Default)]
struct Stored {
    locks: BTreeSet<i64>,
    free_keys: VecDeque<Key>,
    lookups: HashSet<Lookup>,
    asked_ids: HashSet<String>,
    connections: BTreeMap<String, Arc<ConnectionRecord>>,
    asked_marks: HashSet<String>,
    marks: HashMap<String, Option<Key>>,
    catalogs: HashMap<String, Option<Arc<Catalog>>>,
    servers: Option<BTreeMap<String, ServerEntry>>,
    aliases: Option<BTreeMap<(String, String), String>>,
    builtins: Option<BTreeMap<(String, String), Key>>,
}

pub struct Draft<'a> {
    pub context: Context<'a>,
    pub changes: Changes,
    /// The servers whose lists have been sorted out. Whoever notes a listing removes its server.
    pub lists: HashMap<String, Arc<Lists>>,
    reader: &'a mut dyn Reader,
    stored: Stored,
    /// Each turn that has been looked for or added, as it is now.
    turns: HashMap<Key, Version>,
    /// The turns that have been added, edited or deleted, as they were before.
    originals: BTreeMap<Key, Version>,
    index: Index,
    /// The turns whose entries in `index` may be out of date, each with those entries.
    unindexed: HashMap<Key, Vec<(i64, Millis)>>,
}

impl<'a> Draft<'a> {
    pub fn new(reader: &'a mut dyn Reader, context: Context<'a>) -> Self {
        Self {
            context,
            changes: Changes::default(),
            lists: HashMap::default(),
            reader,
            stored: Stored::default(),
            turns: HashMap::default(),
            originals: BTreeMap::new(),
            index: Index::default(),
            unindexed: HashMap::default(),
        }
    }

    pub fn finish(mut self) -> Changes {
        let is_deleted = |key: &Key| self.turns.get(key).is_some_and(Option::is_none);
        self.changes.builtins.retain(|_, turn| !is_deleted(turn));
        self.changes.marks.retain(|_, turn| !turn.as_ref().is_some_and(is_deleted));
        let both = self.originals.into_iter().map(|(key, before)| (before, self.turns[&key].clone()));
        self.changes.turns = both.filter(|(before, after)| before != after).collect();
        self.changes.connections.retain(|id, after| self.stored.connections.get(id) != Some(after));
        self.changes
    }

    pub fn has_edits(&self) -> bool {
        self.originals.iter().any(|(key, before)| self.turns[key] != *before)
    }

    /// Reads what a step needs and the draft does not have yet, with a few queries for all of it. The locks come first.
    pub fn load(&mut self, mut needs: Needs) {
        let (stored, reader) = (&mut self.stored, &mut *self.reader);
        needs.locks.retain(|&name| stored.locks.insert(name));
        reader.lock(&Vec::from_iter(needs.locks));
        stored.free_keys.extend(reader.new_keys(needs.new_turns.saturating_sub(stored.free_keys.len())));

        needs.marks.retain(|name| stored.asked_marks.insert(name.clone()));
        stored.marks.extend(reader.marks(&needs.marks));
        needs.connections.retain(|id| !stored.connections.contains_key(id) && stored.asked_ids.insert(id.clone()));
        let found = reader.connections(&Lookup::Ids(needs.connections));
        stored.connections.extend(found.into_iter().map(|found| (found.id.clone(), found.into())));

        let mut scans = Vec::new();
        for (tag, (from, count)) in needs.places {
            let before = Scan { tag, from, to: Scan::FIRST, limit: SPARE_TURNS };
            if self.index.reach(&before).is_some() {
                continue;
            }
            scans.push(before);
            if from != Scan::LAST {
                // Scans with one limit share a query.
                scans.push(Scan { to: Scan::LAST, limit: SPARE_TURNS + count.next_multiple_of(SPARE_TURNS), ..before });
            }
        }
        self.load_pages(&scans);
    }

    /// Reads the first `limit` turns of each scan.
    fn load_pages(&mut self, scans: &[Scan]) {
        let mut keys = Vec::new();
        for (scan, mut page) in scans.iter().zip(self.reader.positions(scans)) {
            page.sort_unstable();
            let last = if scan.is_backward() { 0 } else { scan.limit - 1 };
            let end = if page.len() < scan.limit { scan.to } else { page[last] };
            self.index.cover(scan.tag, scan.from, end);
            keys.extend(page.iter().map(|(_, key)| *key));
        }
        self.load_turns(keys);
    }

    /// Reads those of some turns that the draft does not have yet, in bulk.
    pub fn load_turns(&mut self, keys: impl IntoIterator<Item = Key>) {
        let mut keys: Vec<Key> = keys.into_iter().filter(|key| !self.turns.contains_key(key)).collect();
        keys.sort_unstable();
        keys.dedup();
        self.turns.extend(keys.iter().map(|&key| (key, None)));
        for turn in self.reader.turns(&keys) {
            self.unindexed.insert(turn.key, Vec::new());
            self.turns.insert(turn.key, Some(turn));
        }
    }

    /// Takes one lock, as [`Needs::lock`] does.
    pub fn lock(&mut self, tag: Tag) {
        let mut needs = Needs::default();
        needs.lock(tag);
        self.load(needs);
    }

    pub fn turn(&mut self, key: Key) -> Option<Arc<TurnRecord>> {
        if !self.turns.contains_key(&key) {
            self.load_turns([key]);
        }
        self.turns[&key].clone()
    }

    pub fn turns(&mut self, keys: &[Key]) -> Vec<Arc<TurnRecord>> {
        self.load_turns(keys.iter().copied());
        keys.iter().filter_map(|&key| self.turn(key)).collect()
    }

    fn edit(&mut self, key: Key) -> &mut Version {
        let turn = self.turns.entry(key).or_default();
        self.originals.entry(key).or_insert_with(|| turn.clone());
        self.unindexed.entry(key).or_insert_with(|| turn.as_deref().map(TurnRecord::tags).unwrap_or_default());
        turn
    }

    pub fn turn_mut(&mut self, key: Key) -> Option<&mut TurnRecord> {
        self.turn(key)?;
        self.edit(key).as_mut().map(Arc::make_mut)
    }

    pub fn add_turn(&mut self, turn: TurnRecord) -> Key {
        let key = self.stored.free_keys.pop_front().unwrap_or_else(|| self.reader.new_keys(1)[0]);
        *self.edit(key) = Some(TurnRecord { key, ..turn }.into());
        key
    }

    pub fn added_turns(&self) -> Vec<Key> {
        self.originals.iter().filter(|(_, before)| before.is_none()).map(|(key, _)| *key).collect()
    }

    pub fn remove_turn(&mut self, key: Key) {
        if self.turn(key).is_some() {
            *self.edit(key) = None;
        }
    }

    /// The first `most` turns on a scan's way that are wanted, each with its time under the tag. Where the scan leaves
    /// what is loaded, it reads on in ever larger pages.
    pub fn scan(
        &mut self,
        scan: Scan,
        most: usize,
        is_wanted: impl Fn(&TurnRecord, Millis) -> bool,
    ) -> Vec<(Arc<TurnRecord>, Millis)> {
        let mut page_size = most.saturating_add(SPARE_TURNS);
        loop {
            for (key, old) in std::mem::take(&mut self.unindexed) {
                self.index.replace(key, &old, &self.turns[&key].as_deref().map(TurnRecord::tags).unwrap_or_default());
            }
            let reach = self.index.reach(&scan);
            if let Some(to) = reach {
                let mut found = Vec::new();
                for (passed, (at, key)) in self.index.along(Scan { to, ..scan }).enumerate() {
                    found.extend(
                        self.turns[&key].iter().filter(|turn| is_wanted(turn, at)).map(|turn| (turn.clone(), at)),
                    );
                    if found.len() == most || passed + 1 == scan.limit {
                        return found;
                    }
                }
                if to == scan.to {
                    return found;
                }
            }
            self.load_pages(&[Scan { from: reach.unwrap_or(scan.from), limit: page_size, ..scan }]);
            page_size = page_size.saturating_mul(4);
        }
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
        if !self.stored.connections.contains_key(id) && !self.stored.asked_ids.contains(id) {
            self.load(Needs { connections: vec![id.into()], ..Needs::default() });
        }
        self.changes.connections.get(id).or_else(|| self.stored.connections.get(id)).cloned()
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

    /// The connections that `is_wanted` accepts, which must all be among those that `lookup` finds.
    pub fn connections(
        &mut self,
        lookup: Lookup,
        is_wanted: impl Fn(&ConnectionRecord) -> bool,
    ) -> Vec<Arc<ConnectionRecord>> {
        if self.stored.lookups.insert(lookup.clone()) {
            for found in self.reader.connections(&lookup) {
                self.stored.connections.entry(found.id.clone()).or_insert_with(|| found.into());
            }
        }
        let stored = self.stored.connections.values();
        let unchanged = stored.filter(|connection| !self.changes.connections.contains_key(&connection.id));
        unchanged.chain(self.changes.connections.values()).filter(|connection| is_wanted(connection)).cloned().collect()
    }
}

/// Servers, their catalogues, and what hosts call things. These are few, and each is read when it is first asked for.
impl Draft<'_> {
    fn stored_servers(&mut self) -> &BTreeMap<String, ServerEntry> {
        self.stored.servers.get_or_insert_with(|| self.reader.servers())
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
        let new: Vec<String> = self.changes.servers.keys().cloned().collect();
        self.stored_servers().keys().cloned().chain(new).collect()
    }

    pub fn catalog(&mut self, hash: &str) -> Option<Arc<Catalog>> {
        if let Some(new) = self.changes.catalogs.get(hash) {
            return Some(new.clone());
        }
        self.stored.catalogs.entry(hash.into()).or_insert_with(|| self.reader.catalog(hash)).clone()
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
        let stored = self.stored.aliases.get_or_insert_with(|| self.reader.aliases());
        let own = stored.iter().chain(&self.changes.aliases).filter(|((own, _), _)| own == host);
        own.map(|((_, alias), server)| (alias.clone(), server.clone())).collect()
    }

    pub fn builtins(&mut self) -> &BTreeMap<(String, String), Key> {
        self.stored.builtins.get_or_insert_with(|| self.reader.builtins())
    }

    pub fn purges(&mut self) -> Vec<Notice> {
        self.reader.purges()
    }

    /// The turn that a mark is for, if the mark is there.
    pub fn mark(&mut self, name: &str) -> Option<Option<Key>> {
        self.load(Needs { marks: vec![name.into()], ..Needs::default() });
        self.stored.marks.get(name).or_else(|| self.changes.marks.get(name)).copied()
    }
}
