//! The threads that relay. Each has its own runtime and its own connections, so a call never changes threads.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use super::listener::Admitted;
use super::relay::Relay;
use super::{Shared, TIDY_EVERY};

pub fn runtime(shared: &Shared) -> io::Result<Runtime> {
    let notes = shared.notes.clone();
    tokio::runtime::Builder::new_current_thread().enable_all().on_thread_park(move || notes.deliver()).build()
}

/// When it is dropped, the other threads end what they still relay.
pub struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<Admitted>>,
    threads: Vec<JoinHandle<()>>,
    handed_over: usize,
}

impl Workers {
    /// The first worker is one of `tasks`, on this thread.
    pub fn start(shared: &Arc<Shared>, count: usize, tasks: &LocalSet) -> io::Result<Self> {
        let (inbox, admitted) = mpsc::unbounded_channel();
        tasks.spawn_local(work(shared.clone(), admitted));
        let mut workers = Self { inboxes: vec![inbox], threads: Vec::new(), handed_over: 0 };
        for _ in 1..count {
            let ((inbox, admitted), runtime, shared) = (mpsc::unbounded_channel(), runtime(shared)?, shared.clone());
            workers.inboxes.push(inbox);
            workers.threads.push(thread::Builder::new().name("relay".into()).spawn(move || {
                let tasks = LocalSet::new();
                let _ = tasks.block_on(&runtime, tasks.spawn_local(work(shared, admitted)));
                drop(tasks);
                runtime.shutdown_background();
            })?);
        }
        Ok(workers)
    }

    pub fn hand_over(&mut self, admitted: Admitted) {
        let _ = self.inboxes[self.handed_over % self.inboxes.len()].send(admitted);
        self.handed_over = self.handed_over.wrapping_add(1);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.inboxes.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

async fn work(shared: Arc<Shared>, mut admitted: mpsc::UnboundedReceiver<Admitted>) {
    let (relay, mut tidying) = (Rc::new(Relay::new(shared)), tokio::time::interval(TIDY_EVERY));
    loop {
        tokio::select! {
            next = admitted.recv() => match next {
                Some(admitted) => admitted.serve(&relay),
                None => return,
            },
            _ = tidying.tick() => relay.tidy(),
        }
    }
}
