//! The port on this machine to which the browser brings the user's answer.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::Redirect;
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::proxy::remote::Remote;

type Answer = HashMap<String, String>;

pub struct Callback {
    /// As the user wrote it, since an authority compares it letter by letter.
    pub address: String,
    listeners: Vec<TcpListener>,
}

impl Callback {
    /// Without an address, it takes a free port.
    pub async fn listen(address: Option<&str>) -> Result<Self> {
        let Some(address) = address else {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on 127.0.0.1")?;
            return Ok(Self {
                address: format!("http://{}/callback", listener.local_addr()?),
                listeners: vec![listener],
            });
        };
        let is_here = |url: &Url| url.scheme() == "http" && Remote(url.clone()).is_local() && url.port() != Some(0);
        let url = Url::parse(address).ok().filter(is_here);
        let url = url.context("--redirect-uri must be on this machine, such as http://localhost:8976/callback")?;
        let port = url.port().unwrap_or(80);
        let literal = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
        let first = TcpListener::bind((literal.unwrap_or(IpAddr::from(Ipv4Addr::LOCALHOST)), port)).await;
        let refusal = || format!("cannot listen on port {port}; free it, or choose another");
        let mut listeners = vec![first.with_context(refusal)?];
        // A browser may try `localhost` over IPv6 first, where another program would then get the code.
        if literal.is_none() {
            match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
                Ok(listener) => listeners.push(listener),
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error).with_context(refusal),
                Err(_) => {}
            }
        }
        Ok(Self { address: address.into(), listeners })
    }

    /// Any page may call this port, so only the right `state` counts. After the first refusal that is not the user's
    /// own, the browser is sent on to `second_try`.
    pub async fn answer(self, state: String, second_try: Option<Url>) -> Option<Answer> {
        let (sender, mut receiver) = mpsc::channel(1);
        let has_tried = Arc::new(AtomicBool::new(false));
        let page = move |Query(answer): Query<Answer>| async move {
            let is_awaited = answer.get("state") == Some(&state);
            let is_refused = is_awaited && answer.get("error").is_some_and(|error| error != "access_denied");
            if let Some(page) = second_try
                && is_refused
                && !has_tried.swap(true, Ordering::Relaxed)
            {
                return Err(Redirect::to(page.as_str()));
            }
            if is_awaited && sender.try_send(answer).is_ok() {
                return Ok((StatusCode::OK, "You can close this page, and go back to the terminal."));
            }
            Ok((StatusCode::BAD_REQUEST, "This is not the login that routewatch waits for."))
        };
        let pages = axum::Router::new().fallback(page);
        for listener in self.listeners {
            tokio::spawn(axum::serve(listener, pages.clone()).into_future());
        }
        receiver.recv().await
    }
}
