//! Lines for stdout and stderr, written by a thread of their own so that a reader who stops cannot stop the relay.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use dashmap::{DashMap, DashSet};

use crate::proxy::queue::{Batch, CAPACITY, Queue};
use crate::system;

/// How long lines gather before they are written.
const LINGER: Duration = Duration::from_millis(20);
const LAST_WRITE: Duration = Duration::from_secs(1);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Log(Arc<Queue<()>>);

/// When it is dropped, the log's last lines are written.
pub struct LogThread(Log, mpsc::Receiver<()>);

impl Log {
    /// `on_loss` is told how many lines could not be written, and why.
    pub fn start(
        mut to: impl Write + Send + 'static,
        on_loss: impl Fn(usize, io::Error) + Send + 'static,
    ) -> io::Result<(Self, LogThread)> {
        let (log, (alive, ended)) = (Self(Arc::default()), mpsc::channel());
        let queue = log.0.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || {
            let (_alive, mut batch, mut is_open) = (alive, Batch::default(), true);
            while is_open {
                queue.wait();
                is_open = queue.take(&mut batch, Instant::now() + LINGER);
                if let Err(error) = to.write_all(batch.bytes()).and_then(|()| to.flush()) {
                    on_loss(batch.len(), error);
                }
            }
        })?;
        Ok((log.clone(), LogThread(log, ended)))
    }

    /// False if too much is waiting to be written, and the line is dropped.
    pub fn add(&self, line: &[u8]) -> bool {
        let mut fits = false;
        drop(self.0.push(|batch| {
            fits = batch.size() <= CAPACITY;
            fits.then(|| batch.add((), line));
        }));
        fits
    }
}

impl Drop for LogThread {
    fn drop(&mut self) {
        self.0.0.close();
        let _ = self.1.recv_timeout(LAST_WRITE);
    }
}

/// Tells the operator of trouble, with the time. Trouble that lasts is told again now and then.
pub struct Complaints {
    log: Log,
    told_at: DashMap<&'static str, Instant>,
    unresolved: DashSet<&'static str>,
}

impl Complaints {
    pub fn new(log: Log) -> Self {
        Self { log, told_at: DashMap::new(), unresolved: DashSet::new() }
    }

    pub fn make(&self, topic: &'static str, message: impl FnOnce() -> String) {
        if self.told_at.get(topic).is_none_or(|at| at.elapsed() > COMPLAIN_EVERY) {
            self.told_at.insert(topic, Instant::now());
            self.unresolved.insert(topic);
            self.say(&message());
        }
    }

    /// Tells of a trouble's end, if the trouble was told.
    pub fn resolve(&self, topic: &'static str, message: &str) {
        self.unresolved.remove(topic).inspect(|_| self.say(message));
    }

    pub fn say(&self, message: &str) {
        self.log.add(format!("routewatch: {} {message}\n", system::timestamp(system::now())).as_bytes());
    }
}
