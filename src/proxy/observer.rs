//! The thread that turns copies of relayed bytes into spool files. Whatever befalls it, the relay goes on.

use std::fmt::Display;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::queue::{Batch, Queue};
use super::tap::{Sink, Tap};
use crate::config::Home;
use crate::monitor::daemon;
use crate::overlay::OverlayFile;
use crate::routing::catalog::Catalog;
use crate::routing::event::{Caller, Connection, What};
use crate::routing::redact::redact_command;
use crate::store::spool::SpoolWriter;
use crate::system::{self, notice};

/// How long events gather before they are written: briefly as a rule, and longer in a flood, to make fewer files.
const LINGER: Duration = Duration::from_millis(5);
const LINGER_IN_FLOOD: Duration = Duration::from_millis(100);
const FLOOD: usize = 32;
const LARGE_FILE: usize = 64 << 10;
/// How long the edge waits at its end for a disk that does not answer.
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
    pub overlay: Option<Arc<OverlayFile>>,
    pub autostart: bool,
}

/// Makes events of what one transport puts into the queue.
pub trait Reader {
    type Label: Send + 'static;

    fn read(&mut self, label: Self::Label, at: Instant, bytes: &[u8], recorder: &mut Recorder);
    /// Has the recorder write what it holds.
    fn write(&mut self, recorder: &mut Recorder);
    fn close(&mut self, recorder: &mut Recorder);
}

pub struct Observer<L> {
    queue: Arc<Queue<L>>,
    ended: mpsc::Receiver<()>,
}

impl<L: Send + 'static> Observer<L> {
    /// `reader` is given a tap that has seen nothing yet.
    pub fn start<R: Reader<Label = L>>(
        queue: Arc<Queue<L>>,
        recording: Recording,
        reader: impl FnOnce(Tap) -> R + Send + 'static,
    ) -> Self {
        let (alive, ended) = mpsc::channel();
        let observer = Self { queue: queue.clone(), ended };
        let started = thread::Builder::new().name("observer".into()).spawn(move || {
            let (_alive, capture, overlay) = (alive, recording.capture, recording.overlay.clone());
            if let Some(recorder) = Recorder::new(recording) {
                let tap = Tap::new(capture, overlay, recorder.home.argument_key().ok());
                watch(&queue, reader(tap), recorder);
            }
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

fn watch<R: Reader>(queue: &Queue<R::Label>, mut reader: R, mut recorder: Recorder) {
    system::memory::release_start_up_pages();
    let (mut batch, mut linger) = (Batch::default(), LINGER);
    loop {
        reader.write(&mut recorder);
        recorder.see_to_monitor();
        queue.wait();
        let deadline = Instant::now() + linger;
        let mut chunks = 0;
        while chunks == 0 || (Instant::now() < deadline && recorder.spool.unwritten() < LARGE_FILE) {
            let is_open = queue.take(&mut batch, deadline);
            chunks += batch.len();
            batch.drain().for_each(|(label, at, bytes)| reader.read(label, at, bytes, &mut recorder));
            if !is_open {
                reader.close(&mut recorder);
                reader.write(&mut recorder);
                return recorder.spool.finish();
            }
        }
        linger = if chunks >= FLOOD { LINGER_IN_FLOOD } else { LINGER };
    }
}

pub struct Recorder {
    spool: SpoolWriter,
    home: Home,
    complained: bool,
    /// When to see to the monitor next; never without autostart.
    monitor_check: Option<Instant>,
}

impl Recorder {
    fn new(recording: Recording) -> Option<Self> {
        let (home, command) = (recording.home?, Some(redact_command(&recording.command)));
        let connection =
            Connection { server: recording.server, command, host: None, parent: system::lineage::parent() };
        let spool = SpoolWriter::new(&home, Some(connection));
        Some(Self { spool, home, complained: false, monitor_check: recording.autostart.then(Instant::now) })
    }

    pub fn record(&mut self, caller: Option<&Caller>, at: Instant, what: What) {
        self.spool.append_for(caller, system::now() - system::millis(at.elapsed()), what);
    }

    /// False if the events were lost.
    pub fn write(&mut self, catalog: Option<&Catalog>) -> bool {
        if let Err(error) = self.spool.flush(catalog) {
            self.complain(format!("cannot write to {}: {error}", self.home.spool().display()));
        }
        !self.spool.is_failing()
    }

    fn see_to_monitor(&mut self) {
        if self.monitor_check.is_none_or(|due| Instant::now() < due) || self.spool.is_failing() {
            return;
        }
        self.monitor_check = Some(Instant::now() + MONITOR_CHECK);
        if let Err(error) = daemon::ensure_running(&self.home) {
            self.monitor_check = None;
            notice(format!("cannot start the monitor: {error}. Calls are still recorded; run `routewatch serve`."));
        }
    }

    fn complain(&mut self, cause: impl Display) {
        if !std::mem::replace(&mut self.complained, true) {
            notice(format!("some calls go unrecorded, though all are relayed: {cause}"));
        }
    }
}

impl Sink for Recorder {
    fn event(&mut self, at: Instant, what: What) {
        self.record(None, at, what);
    }

    fn dropped(&mut self, count: usize) {
        self.spool.skip(count);
        self.complain("a message was too large or came too fast to observe");
    }

    fn host(&mut self, client_name: &str) {
        self.spool.set_host(crate::hosts::identify(client_name));
    }
}
