//! Lines for stdout and stderr, written by a thread of their own so that a reader who stops cannot stop the relay.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::{DashMap, DashSet};

use crate::proxy::queue::{Batch, CAPACITY, Consumer, Queue};
use crate::system;

/// How long lines gather before they are written.
const LINGER: Duration = Duration::from_millis(20);
const LAST_WRITE: Duration = Duration::from_secs(1);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Log(Arc<Queue<()>>);

impl Log {
    /// `on_loss` is told how many lines could not be written, and why. Dropping the consumer writes the last lines.
    pub fn start(
        mut to: impl Write + Send + 'static,
        on_loss: impl Fn(usize, io::Error) + Send + 'static,
    ) -> io::Result<(Self, Consumer<()>)> {
        let queue = Arc::new(Queue::default());
        let consumer = Consumer::start("log", queue.clone(), LAST_WRITE, move |queue| {
            let (mut batch, mut is_open) = (Batch::default(), true);
            while is_open {
                queue.wait();
                is_open = queue.take(&mut batch, Instant::now() + LINGER);
                if let Err(error) = to.write_all(batch.bytes()).and_then(|()| to.flush()) {
                    on_loss(batch.len(), error);
                }
            }
        })?;
        Ok((Self(queue), consumer))
    }

    /// False if too much is waiting to be written, and the line is dropped.
    pub fn add(&self, line: &[u8]) -> bool {
        self.0.offer((), line, CAPACITY)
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

    pub fn make_once(&self, topic: &'static str, message: &str) {
        if self.told_at.insert(topic, Instant::now()).is_none() {
            self.say(message);
        }
    }

    /// Tells of a trouble's end, if the trouble was told.
    pub fn resolve(&self, topic: &'static str, message: &str) {
        if self.unresolved.remove(topic).is_some() {
            self.say(message);
        }
    }

    pub fn say(&self, message: &str) {
        self.log.add(format!("routewatch: {} {message}\n", system::timestamp(system::now())).as_bytes());
    }
}
