//! `wrap`: runs a server and relays its standard input and output. Its standard error is the host's own.
//!
//! Each direction is a thread that blocks in `read` and `write`. A runtime would add a wake-up to every message.

mod filter;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use self::filter::Filter;
use super::Side;
use super::capture::Capture;
use super::observer::{Observer, Recording};
use super::process::{self, Server};
use super::queue::Queue;
use crate::system::notice;

/// After the server has gone, a child of it may still hold its output open. This much silence ends the wait.
const SILENCE: Duration = Duration::from_millis(200);

pub fn wrap(command: &[OsString], capture: Option<Capture>, recording: Recording) -> ExitCode {
    let started = Server::spawn(command).and_then(|server| Ok((server, process::take_stdio()?)));
    let ((server, to_server, from_server), (from_host, to_host)) = match started {
        Ok(started) => started,
        Err(error) => return cannot_start(&command[0], &error),
    };
    let queue = Arc::new(Queue::default());
    let capture = capture.map(Arc::new);
    let relay = |side, from, to| {
        let filter = capture.clone().map(|capture| Filter::new(capture, side));
        let relay = Relay { side, from, to, filter, queue: queue.clone(), steps: Arc::default() };
        (relay.steps.clone(), thread::spawn(move || relay.run()))
    };
    relay(Side::Host, from_host, to_server);
    let (steps, output) = relay(Side::Server, from_server, to_host);
    let observer = Observer::start(queue.clone(), recording);

    let mut last_step = None;
    let exit = server.wait(|| {
        let step = steps.load(Ordering::Relaxed);
        let (_, since) =
            *last_step.insert(last_step.filter(|&(last, _)| last == step).unwrap_or((step, Instant::now())));
        output.is_finished() || (step % 2 == 1 && since.elapsed() > SILENCE)
    });
    observer.finish();
    process::exit_like(exit)
}

/// Exits as a shell would.
fn cannot_start(program: &OsString, error: &io::Error) -> ExitCode {
    if error.kind() != ErrorKind::NotFound {
        notice(format!("cannot start {program:?}: {error}. Check that it is a program that you may run."));
        return ExitCode::from(126);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    notice(format!(
        "cannot find {program:?} (PATH is {path:?}). Give its absolute path, or set PATH in the server's `env`."
    ));
    ExitCode::from(127)
}

struct Relay {
    side: Side,
    from: File,
    to: File,
    filter: Option<Filter>,
    queue: Arc<Queue>,
    /// Odd while the relay waits for bytes, even while it delivers them.
    steps: Arc<AtomicU64>,
}

impl Relay {
    /// Ends when either peer closes, and closes both pipes, so that the other peer learns of it as it would unwrapped.
    fn run(mut self) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            self.steps.fetch_add(1, Ordering::Relaxed);
            let length = patiently(&self.from, false, |mut from| from.read(&mut buffer)).unwrap_or(0);
            self.steps.fetch_add(1, Ordering::Relaxed);
            if length == 0 {
                return self.filter.as_mut().map_or(Ok(()), |filter| write_all(&self.to, filter.finish()));
            }
            let bytes = &buffer[..length];
            let _wake = self.queue.push(self.side, bytes);
            write_all(&self.to, self.filter.as_mut().map_or(bytes, |filter| filter.feed(bytes)))?;
        }
    }
}

fn write_all(to: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match patiently(to, true, |mut to| to.write(bytes))? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => bytes = &bytes[written..],
        }
    }
    Ok(())
}

/// Blocks even on a stream that the host has made non-blocking.
fn patiently(file: &File, writing: bool, mut attempt: impl FnMut(&File) -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match attempt(file) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => process::wait_until_ready(file, writing),
            done => return done,
        }
    }
}
