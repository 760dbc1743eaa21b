//! One suite, on SQLite and on a real PostgreSQL.

mod assembling;
mod forgetting;
mod joining;
#[cfg(unix)]
#[path = "../../../tests/e2e/harness/ports.rs"]
mod ports;
#[cfg(unix)]
#[path = "../../../tests/e2e/harness/postgres.rs"]
mod postgres;
mod sharing;
mod upgrading;
mod working;

use std::collections::BTreeMap;

use super::backend::Role;
use super::purge::PurgeScope;
use super::{Filter, Store, migrate};
use crate::config::{Home, StoreSettings};
use crate::routing::Millis;
use crate::routing::judge::assessment::Reading;
use crate::routing::judge::{Assignment, Scope};
use crate::routing::model::catalog::{Listing, Tool};
use crate::routing::model::event::{Call, Caller, Connection, What};
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::question::Answer;
use crate::routing::model::records::TurnRecord;
use crate::routing::model::source::Source;
use crate::routing::model::turn::Words;
use crate::routing::privacy::retention::Periods;
use crate::routing::stats::counted::CountedPair;
use crate::routing::stats::rates::Rate;
use crate::routing::stats::tally::{Series, Tally};
use crate::routing::stats::totals::Counter;
use crate::spool::SpoolWriter;
use crate::system::locks::Presence;
use crate::system::{now, unique_id};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Sqlite,
    #[cfg(unix)]
    Postgres,
}

/// `scripts/test` sets this, having installed PostgreSQL.
#[cfg(unix)]
const WITH_POSTGRES: &str = "TEST_WITH_POSTGRES";

impl Kind {
    fn all() -> Vec<Self> {
        #[cfg(unix)]
        if std::env::var_os(WITH_POSTGRES).is_some() {
            return vec![Self::Sqlite, Self::Postgres];
        }
        vec![Self::Sqlite]
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn this_suite_runs_on_postgresql_too() {
    assert!(Kind::all().contains(&Kind::Postgres), "set {WITH_POSTGRES}");
}

/// An empty store, and homes that use it. On SQLite they are all one.
struct Site {
    folder: tempfile::TempDir,
    settings: StoreSettings,
}

impl Site {
    fn new(kind: Kind) -> Self {
        let url = match kind {
            Kind::Sqlite => None,
            #[cfg(unix)]
            Kind::Postgres => {
                static SERVER: std::sync::LazyLock<postgres::Postgres> =
                    std::sync::LazyLock::new(postgres::Postgres::start);
                let schema = format!("s{}", unique_id());
                SERVER.sql(&format!("CREATE SCHEMA {schema}"));
                Some(format!("{}?sslmode=disable&options=-c%20search_path%3D{schema}", SERVER.url()).parse().unwrap())
            }
        };
        Self {
            folder: tempfile::tempdir().unwrap(),
            settings: StoreSettings { url, ..crate::config::Settings::default().store },
        }
    }

    fn home(&self, name: &str) -> Home {
        Home::at(self.folder.path().join(if self.settings.url.is_some() { name } else { "only" }))
    }

    async fn open(&self, name: &str) -> Store {
        Store::open(&self.home(name), &self.settings).await.unwrap()
    }

    /// A store that has taken only the first steps of the migrations.
    async fn of_old(&self, steps: usize) -> Store {
        let store = Store::unmigrated(&self.home("a"), &self.settings).await.unwrap();
        store.migrate_to(&migrate::STEPS[..steps]).await.unwrap();
        store
    }

    /// An edge that has listed the tools `a` and `b`.
    fn edge(&self, home: &str, server: &str) -> SpoolWriter {
        let connection = Connection { server: server.into(), ..Connection::default() };
        let mut edge = SpoolWriter::new(&self.home(home), Some(connection));
        let tool = |name| Tool::from_listing(serde_json::json!({"name": name, "description": format!("Of {server}.")}));
        edge.append(now(), What::Catalog(Listing::Tools(["a", "b"].into_iter().filter_map(tool).collect())));
        edge.flush().unwrap();
        edge
    }

    /// With the servers `files` and `mail`, which have since closed.
    async fn with_servers(&self) -> Store {
        drop((self.edge("a", "files"), self.edge("a", "mail")));
        Store::current(&self.home("a"), &self.settings).await.unwrap()
    }
}

/// As a monitor does that believes its clock.
async fn expire(store: &Store) {
    let StoreSettings { retention: turns, agree_none_retention: unrelated, keep_text, .. } = store.settings;
    store.expire_at(now(), &Periods { turns, unrelated, keeps_text: keep_text }).await.unwrap();
}

fn run<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn on_both(test: impl AsyncFn(Site)) {
    for kind in Kind::all() {
        println!("on {kind:?}");
        run(test(Site::new(kind)));
    }
}

/// A turn that both servers saw. Its text is its id too.
fn told(text: &str, at: Millis, called: Option<&str>) -> WholeTurn {
    let call = HostCall { name: "a".into(), is_mcp: true, server: called.map(Into::into), ..HostCall::default() };
    WholeTurn {
        source: Source::Api,
        id: crate::routing::short_hash(text),
        at,
        session: Some(text[..1].into()),
        text: Some(text.into()),
        is_answered: true,
        offered: vec!["files".into(), "mail".into()],
        calls: if called.is_some() { vec![(at, call)] } else { Vec::new() },
        ..WholeTurn::default()
    }
}

fn quoting(number: i64, tool: &str, quote: Option<&str>) -> Call {
    let words = quote.map(|text| Words { source: Source::Argument, text: Some(text.into()), id: None, session: None });
    Call { number, tool: tool.into(), words, ..Call::default() }
}

/// A proxy's caller, whom every replica knows by its number.
fn caller(number: u32) -> Caller {
    Caller { number: number.into(), host: None, is_anonymous: false, tag: Some(number), arm: None }
}

fn with_text(text: &str) -> PurgeScope {
    PurgeScope { text: Some(text.into()), ..PurgeScope::default() }
}

async fn sql(store: &Store, statements: &str) {
    sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&store.pool).await.unwrap();
}

async fn number(store: &Store, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&store.pool).await.unwrap()
}

fn worker(store: &Store) -> (Assignment, Presence) {
    let work = Assignment {
        owner: unique_id(),
        shadow: "s".into(),
        all_shadows: vec!["s".into()],
        scope: Scope::Waiting,
        begun: 0,
        taught_at: 0,
    };
    (work.clone(), Presence::announce(&store.home.presences(), &work.owner).unwrap())
}

/// The shadow agrees with the host, but is unsure of a text with a question mark.
async fn judge_all(store: &Store) {
    let (work, _alive) = worker(store);
    store.settle(Millis::MAX).await.unwrap();
    let judged = store.lease_next(&work, 0, 10_000).await.unwrap().into_iter().map(|job| {
        let called =
            job.thread.turn.steps.iter().filter_map(|step| Some(format!("{}.{}", step.server.as_ref()?, step.tool)));
        let answer = match job.thread.turn.text.as_ref().unwrap().contains('?') {
            true => Answer { unsure_of: job.thread.servers.clone(), ..Answer::default() },
            false => Answer::example(&called.collect::<Vec<_>>().join(" ")),
        };
        (job.ticket, Reading::new(0.5, Ok(answer)))
    });
    store.finish(&work, &judged.collect::<Vec<_>>()).await.unwrap();
}

async fn pairs(store: &Store) -> Vec<CountedPair> {
    listed(store).await.into_iter().map(|(_, pair)| pair).collect()
}

/// Checks on the way that the sums which a scrape reads are those of the pairs.
async fn listed(store: &Store) -> Vec<(TurnRecord, CountedPair)> {
    let mut pairs = Vec::new();
    let add = |turn: &TurnRecord, pair| {
        pairs.push((turn.clone(), pair));
        Ok(())
    };
    store.each_pair(&Filter::default(), add).await.unwrap();
    let figures = |tallies: BTreeMap<Series, Tally>| {
        let figures =
            |(series, tally): (Series, Tally)| (series, tally.counts(), Rate::ALL.map(|rate| tally.weights(rate)));
        tallies.into_iter().map(figures).collect::<Vec<_>>()
    };
    for since in [0, pairs.get(pairs.len() / 2).map_or(0, |(turn, _)| turn.at)] {
        let mut counted: BTreeMap<Series, Tally> = BTreeMap::new();
        for (_, pair) in pairs.iter().filter(|(turn, _)| turn.at >= since) {
            if let Some((shadow, (class, amount))) = pair.shadow.clone().zip(pair.observation()) {
                let series = Series { server: pair.server.clone(), shadow, source: pair.source };
                counted.entry(series).or_default().add(class, amount);
            }
        }
        assert_eq!(figures(store.tallies(since).await.unwrap()), figures(counted));
    }
    pairs
}

/// Each pair as "server text verdict".
async fn shown(store: &Store) -> Vec<String> {
    let line = |(turn, pair): (TurnRecord, CountedPair)| {
        let verdict = pair.clone().with_given_verdict(&turn).verdict;
        let status = verdict.map(|verdict| verdict.to_string()).or(pair.skipped.map(|skip| skip.to_string()));
        format!("{} {} {}", pair.server, turn.text().unwrap_or("-"), status.as_deref().unwrap_or("waiting"))
    };
    listed(store).await.into_iter().map(line).collect()
}

async fn total(store: &Store, counter: Counter) -> i64 {
    store.totals().await.unwrap().iter().filter(|total| total.counter == counter).map(|total| total.value).sum()
}
