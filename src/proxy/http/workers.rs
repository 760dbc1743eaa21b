//! The threads that relay. Each has its own runtime and its own connections, so a call never changes threads.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, LocalRuntime};
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use super::listener::Admitted;
use super::relay::Relay;
use super::{Shared, TIDY_EVERY};

pub fn runtime(shared: &Shared) -> io::Result<LocalRuntime> {
    // The observer is woken when the relay has nothing else to do.
    let queue = shared.notes.queue.clone();
    Builder::new_current_thread().enable_all().on_thread_park(move || queue.deliver()).build_local(Default::default())
}

/// Runs hyper's own tasks on the thread of their connection.
#[derive(Clone, Copy)]
pub struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

/// When it is dropped, the other threads end what they still relay.
pub struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<Admitted>>,
    threads: Vec<JoinHandle<()>>,
    handed_over: usize,
}

impl Workers {
    /// The first worker is a task of this thread's runtime.
    pub fn start(shared: &Arc<Shared>, count: usize) -> io::Result<Self> {
        let (inbox, admitted) = mpsc::unbounded_channel();
        spawn_local(work(shared.clone(), admitted));
        let mut workers = Self { inboxes: vec![inbox], threads: Vec::new(), handed_over: 0 };
        for _ in 1..count {
            let ((inbox, admitted), shared) = (mpsc::unbounded_channel(), shared.clone());
            let (tell, started) = std::sync::mpsc::channel();
            workers.threads.push(thread::Builder::new().name("relay".into()).spawn(move || {
                match runtime(&shared) {
                    Ok(runtime) => {
                        drop(tell);
                        runtime.block_on(work(shared, admitted));
                        runtime.shutdown_background();
                    }
                    Err(error) => drop(tell.send(error)),
                }
            })?);
            workers.inboxes.push(inbox);
            started.recv().map_or(Ok(()), Err)?;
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
