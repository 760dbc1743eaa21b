//! The thread that turns copies of relayed bytes into spool files. Whatever befalls it, the relay goes on.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::Side;
use super::queue::{Batch, Item, Queue};
use super::skim::{Line, Skimmer};
use super::tap::{Sink, Tap};
use crate::config::Home;
use crate::monitor::daemon;
use crate::routing::event::{Connection, What};
use crate::routing::redact::redact_command;
use crate::store::spool::SpoolWriter;
use crate::system::{self, notice};

/// How long events gather before they are written: briefly as a rule, and longer in a flood, to make fewer files.
const LINGER: Duration = Duration::from_millis(5);
const LINGER_IN_FLOOD: Duration = Duration::from_millis(100);
const FLOOD: usize = 32;
const LARGE_FILE: usize = 64 << 10;
/// How long the end of `wrap` waits for a disk that does not answer.
const LAST_WRITE: Duration = Duration::from_millis(1500);
/// How often, while there is traffic, the edge looks whether the monitor still runs.
const MONITOR_CHECK: Duration = Duration::from_secs(30);

/// What to record, and where.
pub struct Recording {
    /// Absent if there is nowhere to record, which the user has been told.
    pub home: Option<Home>,
    pub server: String,
    pub command: Vec<String>,
    pub capture: bool,
    pub autostart: bool,
}

pub struct Observer {
    queue: Arc<Queue>,
    ended: mpsc::Receiver<()>,
}

impl Observer {
    pub fn start(queue: Arc<Queue>, recording: Recording) -> Self {
        let (alive, ended) = mpsc::channel();
        let observer = Self { queue: queue.clone(), ended };
        let started = thread::Builder::new().name("observer".into()).spawn(move || {
            let _alive = alive;
            Watch::new(recording).map(|watch| watch.run(&queue))
        });
        if let Err(error) = started {
            notice(format!("nothing is recorded: cannot start a thread: {error}"));
        }
        observer
    }

    pub fn finish(self) {
        self.queue.close();
        let _ = self.ended.recv_timeout(LAST_WRITE);
    }
}

struct Watch {
    skimmers: [Skimmer; 2],
    tap: Tap,
    recorder: Recorder,
    home: Home,
    /// When to see to the monitor next; never without autostart.
    monitor_check: Option<Instant>,
}

impl Watch {
    fn new(recording: Recording) -> Option<Self> {
        let home = recording.home?;
        let command = Some(redact_command(&recording.command));
        let spool = SpoolWriter::new(
            &home,
            Some(Connection { server: recording.server, command, host: None, parent: system::lineage::parent() }),
        );
        Some(Self {
            skimmers: Default::default(),
            tap: Tap::new(recording.capture, home.argument_key().ok()),
            recorder: Recorder { spool, complained: false },
            home,
            monitor_check: recording.autostart.then(Instant::now),
        })
    }

    fn run(mut self, queue: &Queue) {
        system::memory::release_start_up_pages();
        let mut batch = Batch::default();
        let mut linger = LINGER;
        let mut is_starting = true;
        loop {
            self.write();
            self.see_to_monitor();
            // The handshake and the first tool list run code that calls never do.
            if is_starting && self.tap.catalog().is_some() {
                is_starting = false;
                system::memory::release_start_up_pages();
            }
            queue.wait();
            let deadline = Instant::now() + linger;
            let mut chunks = 0;
            while chunks == 0 || (Instant::now() < deadline && self.recorder.spool.unwritten() < LARGE_FILE) {
                let is_open = queue.take(&mut batch, deadline);
                chunks += batch.len();
                batch.items().for_each(|(side, at, item)| self.observe(side, at, item));
                if !is_open {
                    return self.close();
                }
            }
            linger = if chunks >= FLOOD { LINGER_IN_FLOOD } else { LINGER };
        }
    }

    fn observe(&mut self, side: Side, at: Instant, item: Item) {
        let Self { skimmers, tap, recorder, .. } = self;
        let skimmer = &mut skimmers[side as usize];
        let lost = match item {
            Item::Dropped(lines) => lines,
            Item::Bytes(bytes) => {
                let read = |line: Line| tap.line(side, line, at, recorder);
                usize::from(catch_unwind(AssertUnwindSafe(|| skimmer.feed(bytes, read))).is_err())
            }
        };
        if lost > 0 {
            *skimmer = Skimmer::default();
            tap.missed(lost, recorder);
        }
    }

    fn close(mut self) {
        // A last line needs no newline.
        for side in [Side::Host, Side::Server] {
            self.observe(side, Instant::now(), Item::Bytes(b"\n"));
        }
        self.tap.close(Instant::now(), &mut self.recorder);
        self.write();
        self.recorder.spool.finish();
    }

    fn write(&mut self) {
        if let Err(error) = self.recorder.spool.flush(self.tap.catalog()) {
            let folder = self.home.spool();
            self.recorder.complain(format!("cannot write to {}: {error}", folder.display()));
        }
    }

    fn see_to_monitor(&mut self) {
        if self.monitor_check.is_none_or(|due| Instant::now() < due) || self.recorder.spool.is_failing() {
            return;
        }
        self.monitor_check = Some(Instant::now() + MONITOR_CHECK);
        if let Err(error) = daemon::ensure_running(&self.home) {
            self.monitor_check = None;
            notice(format!("cannot start the monitor: {error}. Calls are still recorded; run `routewatch serve`."));
        }
    }
}

struct Recorder {
    spool: SpoolWriter,
    complained: bool,
}

impl Recorder {
    fn complain(&mut self, cause: impl Display) {
        if !std::mem::replace(&mut self.complained, true) {
            notice(format!("some calls go unrecorded, though all are relayed: {cause}"));
        }
    }
}

impl Sink for Recorder {
    fn event(&mut self, at: Instant, what: What) {
        self.spool.append(system::now() - system::millis(at.elapsed()), what);
    }

    fn dropped(&mut self, count: usize) {
        self.spool.skip(count);
        self.complain("a message was too large or came too fast to observe");
    }

    fn host(&mut self, client_name: &str) {
        self.spool.set_host(crate::hosts::identify(client_name));
    }
}
