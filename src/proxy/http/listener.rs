//! Takes connections within the limit.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::KEEPALIVE;
use super::connection::{self, Service};
use super::gate::{Gate, Slot};
use super::log::Complaints;

/// Up to this many callers at once are told that the proxy is full. Any more are only closed.
pub const MOST_REFUSALS: usize = 32;

/// A connection that has been let in. Any thread may serve it.
pub struct Admitted {
    stream: std::net::TcpStream,
    peer: IpAddr,
    slot: Slot,
}

pub fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let two programs share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

pub async fn accept(listener: TcpListener, gate: &Gate, complaints: &Complaints, mut hand_over: impl FnMut(Admitted)) {
    let refusals = Arc::new(Semaphore::new(MOST_REFUSALS));
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                complaints
                    .make("accept", || format!("cannot accept a connection: {error}. If it lasts, raise `ulimit -n`."));
                sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        if let Some(slot) = gate.admit().await {
            let _ = stream.into_std().map(|stream| hand_over(Admitted { stream, peer: peer.ip(), slot }));
            continue;
        }
        complaints.make("full", || {
            format!(
                "callers are turned away, since {} connections are open. See --max-connections and `ulimit -Hn`.",
                gate.open()
            )
        });
        if let Ok(permit) = refusals.clone().try_acquire_owned() {
            spawn_local(async move {
                connection::refuse(stream).await;
                drop(permit);
            });
        }
    }
}

impl Admitted {
    pub fn serve(self, service: &Rc<impl Service>) {
        let (Self { stream, peer, slot }, service) = (self, service.clone());
        let _ = stream.set_nodelay(true);
        let _ = socket2::SockRef::from(&stream).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEPALIVE));
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        spawn_local(async move {
            connection::serve(stream, &service, peer).await;
            drop(slot);
        });
    }
}
