//! HTTP/2 on both sides of the proxy, by hyper.

pub mod server;

use std::cell::Cell;
use std::rc::Rc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};

use super::body::{Failure, Stream};
use super::http1::client::Failed;
use super::message::{Headers, Reply, Request};

#[derive(Clone, Copy)]
pub struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

fn stream(body: Incoming) -> Stream {
    Box::pin(body.map_err(Failure::from))
}

/// HTTP/2 may send each cookie as a header of its own, and HTTP/1 may not.
fn from_map(map: &HeaderMap) -> Headers {
    let mut headers = Headers::default();
    map.iter().for_each(|(name, value)| headers.append(name.as_str(), value.as_bytes()));
    if let cookies @ [_, _, ..] = &headers.all("cookie").collect::<Vec<_>>()[..] {
        headers.set("cookie", cookies.join(&b"; "[..]));
    }
    headers
}

fn to_map(headers: &Headers) -> HeaderMap {
    let field = |(name, value)| HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok());
    headers.iter().filter_map(field).collect()
}

/// Also says that the connection can carry another request.
pub async fn ask(sender: &mut SendRequest<Stream>, origin: &Uri, request: Request) -> Result<(Reply, bool), Failed> {
    // hyper's error would not say whose fault it was.
    let fault = Rc::new(Cell::new(None));
    let noted = fault.clone();
    let note = move |failure| noted.replace(Some(failure)).unwrap_or_else(|| "the request broke off".into());
    let mut sent = hyper::Request::new(Box::pin(request.body.map_err(note)) as Stream);
    (*sent.method_mut(), *sent.headers_mut()) = (request.method, to_map(&request.headers));
    // HTTP/2 names the host in the address, and in no header.
    let mut address = origin.clone().into_parts();
    let host = sent.headers_mut().remove("host").and_then(|host| host.as_bytes().try_into().ok());
    (address.authority, address.path_and_query) = (host.or(address.authority), Some(request.target));
    *sent.uri_mut() = Uri::from_parts(address).expect("it has all three parts");
    let (head, body) = match sender.send_request(sent).await {
        Ok(reply) => reply.into_parts(),
        Err(error) => return Err(fault.take().map_or_else(|| Failed::Upstream(error.into()), Failed::Caller)),
    };
    Ok((Reply { status: head.status, reason: None, headers: from_map(&head.headers), body: stream(body) }, true))
}
