//! `proxy`: relays HTTP between any number of callers and one upstream server, on one thread.
//!
//! `relay` forwards each request. What it copies goes as `notes` to the observer's thread, where `exchanges` reads the
//! bodies and `callers` keeps a tap for each caller.

mod body;
mod callers;
mod coding;
mod exchanges;
mod login;
mod messages;
pub mod names;
mod notes;
mod relay;
pub mod rewrite;
mod upstream;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use self::exchanges::Exchanges;
use self::names::Names;
use self::notes::Notes;
use self::relay::Relay;
use self::upstream::Upstream;
use super::observer::Observer;
use super::queue::Queue;
use super::recorder::Recording;
use super::remote::Remote;
use super::rewriter::Rewriter;
use crate::system::signals::StopSignals;
use crate::system::{self, notice};

/// Just under the time that Kubernetes allows.
const LONGEST_DRAIN: Duration = Duration::from_secs(25);
const TIDY_EVERY: Duration = Duration::from_secs(15);
/// After this much silence TCP checks that a peer is still there. Nothing else ends an idle stream.
const KEEPALIVE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

pub fn proxy(
    listen: SocketAddr,
    remote: Remote,
    names: Names,
    rewriter: Option<Rewriter>,
    recording: Recording,
) -> Result<()> {
    system::allow_many_open_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let queue = Arc::new(Queue::default());
    let trial = rewriter.as_ref().and_then(|rewriter| rewriter.trial.clone());
    let relay = Rc::new(Relay::new(Upstream::new(remote)?, names, rewriter, Notes::new(queue.clone())));
    let (listener, signals) = runtime.block_on(async { anyhow::Ok((bind(listen)?, StopSignals::listen()?)) })?;
    let remote = &relay.upstream.remote;
    let path = if remote.shown() == remote.public() { remote.0.path() } else { "/" };
    notice(format!("relaying http://{}{path} to {}", listener.local_addr()?, remote.shown()));
    let observer = Observer::start(queue, recording, |blank| Exchanges::new(blank, trial));
    // As a task, it is polled only when it is woken itself.
    let tasks = LocalSet::new();
    let served = tasks.block_on(&runtime, tasks.spawn_local(serve(listener, relay, signals)));
    drop(tasks);
    runtime.shutdown_background();
    observer.finish();
    Ok(served?)
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let two programs share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().with_context(|| format!("cannot listen on {address}; choose another address with --listen"))
}

async fn serve(listener: TcpListener, relay: Rc<Relay>, mut signals: StopSignals) {
    let connections = GracefulShutdown::new();
    let tidy = async {
        loop {
            sleep(TIDY_EVERY).await;
            relay.upstream.tidy();
            relay.notes.tidy();
        }
    };
    tokio::select! {
        () = accept(listener, &relay, &connections) => {}
        () = tidy => {}
        () = signals.next() => {}
    }
    // Streams that only listen would never end by themselves, but replies may still be due on them.
    let drained = async { tokio::join!(connections.shutdown(), relay.end_streams_when_calls_are_done()) };
    tokio::select! {
        outcome = timeout(LONGEST_DRAIN, drained) => if outcome.is_err() {
            notice(format!("stopped with requests still unanswered after {} s", LONGEST_DRAIN.as_secs()));
        },
        () = signals.next() => {}
    }
}

async fn accept(listener: TcpListener, relay: &Rc<Relay>, connections: &GracefulShutdown) {
    let mut http = auto::Builder::new(OnThisThread);
    http.http1().auto_date_header(false);
    http.http2().auto_date_header(false).max_concurrent_streams(1024);
    let mut has_complained = false;
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                if !std::mem::replace(&mut has_complained, true) {
                    notice(format!("cannot accept a connection: {error}. If it lasts, raise `ulimit -n`."));
                }
                sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let _ = socket2::SockRef::from(&stream).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEPALIVE));
        let relay = relay.clone();
        let service = service_fn(move |request| {
            let relay = relay.clone();
            // Boxed, so that a connection that only streams does not keep the room.
            Box::pin(async move { Ok::<_, Infallible>(relay.forward(request, peer.ip()).await) })
        });
        spawn_local(connections.watch(http.serve_connection(TokioIo::new(stream), service).into_owned()));
    }
}
