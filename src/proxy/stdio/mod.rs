//! `wrap`: runs a server and relays its standard input and output. Its standard error is the host's own.
//!
//! Each direction is a thread that blocks in `read` and `write`. A runtime would add a wake-up to every message.

pub mod filter;
mod lines;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use self::filter::Filter;
use self::lines::{Copier, Lines, Piece};
use super::Side;
use super::observer;
use super::process::{self, Server};
use super::queue::{Consumer, Queue};
use super::recorder::Recording;
use super::rewriter::Rewriter;
use crate::system::{notice, signals};

/// After the server has gone, a child of it may still hold its output open. The relay waits this long for it in all.
const PATIENCE: Duration = Duration::from_millis(200);

pub fn wrap(command: &[OsString], rewriter: Option<Rewriter>, recording: Recording, ends_with_input: bool) -> ExitCode {
    let started = Server::spawn(command).and_then(|server| Ok((server, process::take_stdio()?)));
    let ((server, to_server, from_server), host) = match started {
        Ok(started) => started,
        Err(error) => return cannot_start(&command[0], &error),
    };
    let to_server = Arc::new(to_server);
    let server_input = Arc::downgrade(&to_server);
    let Relays { input, output, is_reading, observer } =
        Relays::start(host, (from_server, to_server), rewriter, recording);
    if ends_with_input {
        thread::spawn(|| stop_after(input));
    }

    let (mut waited, mut looked, mut is_served) = (Duration::ZERO, None, false);
    let exit = server.wait(|has_succeeded| {
        let since = looked.replace(Instant::now()).map_or(Duration::ZERO, |last: Instant| last.elapsed());
        waited += if is_reading.load(Ordering::Relaxed) { since } else { Duration::ZERO };
        // A launcher may have handed both pipes to the real server and left.
        is_served |=
            waited > PATIENCE && has_succeeded && server_input.upgrade().is_some_and(|pipe| process::has_reader(&pipe));
        output.is_finished() || (waited > PATIENCE && !is_served)
    });
    drop(observer);
    process::exit_like(exit)
}

/// Whoever started `wrap` may have been killed, and would then never stop it.
fn stop_after(input: JoinHandle<io::Result<()>>) {
    let _ = input.join();
    thread::sleep(Duration::from_millis(500));
    if !signals::ask_to_stop(std::process::id()) {
        std::process::exit(1);
    }
}

/// Exits as a shell would.
fn cannot_start(program: &OsString, error: &io::Error) -> ExitCode {
    let program = crate::routing::privacy::redact::harmless_words(&[program.to_string_lossy().into()]).concat();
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

/// Both directions between a host and whatever stands for its server.
pub struct Relays {
    input: JoinHandle<io::Result<()>>,
    /// The thread that relays to the host, and whether it is waiting for the server.
    pub output: JoinHandle<io::Result<()>>,
    is_reading: Arc<AtomicBool>,
    observer: Option<Consumer<Piece>>,
}

impl Relays {
    /// Each peer is what is read from it and what is written to it.
    pub fn start(
        host: (File, File),
        server: (File, Arc<File>),
        rewriter: Option<Rewriter>,
        recording: Recording,
    ) -> Self {
        let (queue, is_reading) = (Arc::new(Queue::default()), Arc::<AtomicBool>::default());
        let [of_host, of_server] = rewriter.map_or([None, None], |rewriter| Filter::pair(rewriter).map(Some));
        let input = relay(Side::Host, (host.0, server.1), of_host, queue.clone(), Arc::default());
        let output = relay(Side::Server, (server.0, host.1.into()), of_server, queue.clone(), is_reading.clone());
        Self { input, output, is_reading, observer: observer::start(queue, recording, Lines::new) }
    }
}

/// The thread ends when either peer closes, and closes both pipes, so that the other peer learns of it as it would unwrapped.
fn relay(
    side: Side,
    (from, to): (File, Arc<File>),
    mut filter: Option<Filter>,
    queue: Arc<Queue<Piece>>,
    is_reading: Arc<AtomicBool>,
) -> JoinHandle<io::Result<()>> {
    thread::spawn(move || {
        let (mut buffer, mut copier) = (vec![0; 1 << 16], Copier::new(side));
        loop {
            is_reading.store(true, Ordering::Relaxed);
            let length = patiently(&from, false, |mut from| from.read(&mut buffer)).unwrap_or(0);
            is_reading.store(false, Ordering::Relaxed);
            let bytes = &buffer[..length];
            // A last line needs no newline, and its reply may still come.
            queue.push(|batch| copier.copy(if length == 0 { b"\n" } else { bytes }, batch));
            let forwarded = match &mut filter {
                Some(filter) if length == 0 => filter.finish(),
                Some(filter) => filter.feed(bytes),
                None => bytes,
            };
            let written = write_all(&to, forwarded);
            queue.deliver();
            if length == 0 || written.is_err() {
                return written;
            }
        }
    })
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
