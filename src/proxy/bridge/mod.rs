//! `wrap --url`: a remote server, as a stdio server. The stdio relay stands before it as before any other, so
//! observing, `--capture` and `--overlay` are the same.
//!
//! Messages pass as they were written. rmcp's client transport would drop the fields that it does not know, end at the
//! first failed request, and not speak HTTP+SSE.

mod client;
pub mod headers;
mod replies;
mod session;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
#[cfg(unix)]
use std::os::fd::OwnedFd as Owned;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Owned;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper::HeaderMap;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::timeout;

use self::client::Client;
use self::session::Session;
use super::process;
use super::recorder::Recording;
use super::remote::Remote;
use super::rewriter::Rewriter;
use super::stdio::Relays;
use crate::system::signals::StopSignals;

/// How long replies may still take once the host has closed its input. A host that is in a hurry sends SIGTERM.
const LAST_REPLIES: Duration = Duration::from_secs(30);
const GOODBYE: Duration = Duration::from_secs(1);

fn pipe() -> io::Result<(File, File)> {
    io::pipe().map(|(from, to)| (Owned::from(from).into(), Owned::from(to).into()))
}

pub fn bridge(remote: Remote, headers: HeaderMap, rewriter: Option<Rewriter>, recording: Recording) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (client, signals) =
        runtime.block_on(async { anyhow::Ok((Client::new(remote, headers)?, StopSignals::listen()?)) })?;
    let ((from_relay, to_bridge), (from_bridge, mut to_relay)) = (pipe()?, pipe()?);
    let relays = Relays::start(process::take_stdio()?, (from_bridge, Arc::new(to_bridge)), rewriter, recording);

    let ((from_host, lines), (to_host, mut output)) = (mpsc::channel(16), mpsc::channel::<Vec<u8>>(16));
    thread::spawn(move || {
        BufReader::new(from_relay).split(b'\n').map_while(Result::ok).try_for_each(|line| from_host.blocking_send(line))
    });
    thread::spawn(move || std::iter::from_fn(|| output.blocking_recv()).try_for_each(|line| to_relay.write_all(&line)));
    let was_signalled =
        LocalSet::new().block_on(&runtime, serve(Rc::new(Session::new(client, to_host)), lines, signals));
    runtime.shutdown_background();

    let deadline = Instant::now() + if was_signalled { GOODBYE } else { LAST_REPLIES };
    while !relays.output.is_finished() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// Returns whether a signal ended it.
async fn serve(session: Rc<Session>, mut lines: mpsc::Receiver<Vec<u8>>, mut signals: StopSignals) -> bool {
    let mut under_way = JoinSet::new();
    let relay = async {
        while let Some(line) = lines.recv().await {
            under_way.spawn_local(session.clone().send(line.into()));
            while under_way.try_join_next().is_some() {}
        }
        session.replies.stop_listening();
        let _ = timeout(LAST_REPLIES, async { while under_way.join_next().await.is_some() {} }).await;
    };
    let was_signalled = tokio::select! {
        () = relay => false,
        () = session.replies.to_host.closed() => false,
        () = signals.next() => true,
    };
    drop(under_way);
    let _ = timeout(GOODBYE, session.end()).await;
    was_signalled
}
