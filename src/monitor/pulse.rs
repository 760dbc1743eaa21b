//! Wakes the monitor's loops when there may be work, so that an idle monitor asks nothing of its store.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::daemon::MonitorLock;
use crate::config::Home;
use crate::routing::Millis;
use crate::store::fault;
use crate::system::{self, locks};

const TICK: Duration = Duration::from_millis(250);
/// Ticks are this far apart once nothing has happened for [`ALERT_FOR`].
const SLOW_TICK: Duration = Duration::from_secs(1);
const ALERT_FOR: Duration = Duration::from_secs(10);
/// Retention and the idle exit go by the clock alone, so the loops run this often in any case.
const LONGEST_REST: Duration = Duration::from_secs(30);
/// A file system's clock is coarse, so a file that changed this lately may change again and keep its time.
const COARSENESS: Duration = Duration::from_secs(2);

/// What can be seen of a home without opening its store.
#[derive(PartialEq)]
struct Glance {
    /// When the spool and the store's log last changed.
    changed: [Option<SystemTime>; 2],
    processes: HashSet<String>,
}

impl Glance {
    fn at(home: &Home) -> Self {
        let changed =
            [home.spool(), home.store().with_extension("db-wal")].map(|path| path.metadata().ok()?.modified().ok());
        Self { changed, processes: locks::present(&home.presences()) }
    }

    fn is_fresh(&self) -> bool {
        self.changed.iter().flatten().any(|time| time.elapsed().is_ok_and(|age| age < COARSENESS))
    }
}

#[derive(Default)]
pub struct Pulse {
    beats: watch::Sender<()>,
    /// When the next open turn ends, or the next verdict settles.
    due_at: AtomicI64,
}

impl Pulse {
    pub fn listen(&self) -> watch::Receiver<()> {
        self.beats.subscribe()
    }

    pub fn expect_at(&self, due_at: Millis) {
        self.due_at.store(due_at, Ordering::Relaxed);
    }

    /// Beats until the lock is revoked. Other homes change a shared store unseen, so with one every tick is a beat.
    pub async fn beat(&self, home: &Home, lock: &MonitorLock, is_shared: bool) {
        let (mut before, mut last_beat, mut last_stir) = (Glance::at(home), Instant::now(), Instant::now());
        while !lock.is_revoked() {
            let now = Glance::at(home);
            let is_due = self.due_at.load(Ordering::Relaxed) <= system::now();
            let is_astir = is_shared || is_due || now != before || now.is_fresh() || fault::is_suspect(home);
            if is_astir {
                last_stir = Instant::now();
            }
            if is_astir || last_beat.elapsed() > LONGEST_REST {
                last_beat = Instant::now();
                self.beats.send_replace(());
            }
            before = now;
            sleep(if last_stir.elapsed() > ALERT_FOR { SLOW_TICK } else { TICK }).await;
        }
    }
}
