//! Writes a message. All that is ready leaves in one write, and nothing waits for more.

use std::future::poll_fn;
use std::io::{IoSlice, Write};
use std::task::{Context, Poll};

use hyper::body::Bytes;

use super::framing::{Framing, Malformed};
use super::link::Link;
use crate::proxy::http::body::{Failure, Stream};

/// Up to this much is copied together. More is written from where it is.
const GATHERED: usize = 8 << 10;

pub enum Unsent {
    Body(Failure),
    Socket(Failure),
}

struct Outgoing {
    body: Stream,
    framing: Framing,
    gathered: Vec<u8>,
    large: Bytes,
    ending: Option<Result<(), Failure>>,
}

pub async fn send(link: &Link, head: Vec<u8>, body: Stream, framing: Framing) -> Result<(), Unsent> {
    let mut message = Outgoing { body, framing, gathered: head, large: Bytes::new(), ending: None };
    loop {
        poll_fn(|context| message.gather(context)).await;
        let (gathered, large) = (std::mem::take(&mut message.gathered), std::mem::take(&mut message.large));
        let mut parts = [&gathered, &large[..], message.chunk_end()].map(IoSlice::new);
        link.write(&mut parts[..if large.is_empty() { 1 } else { 3 }]).await.map_err(Unsent::Socket)?;
        if let Some(ending) = message.ending.take() {
            return ending.map_err(Unsent::Body);
        }
    }
}

impl Outgoing {
    fn gather(&mut self, context: &mut Context) -> Poll<()> {
        while self.ending.is_none() {
            let polled = match self.body.is_end_stream() {
                true => Poll::Ready(None),
                false if !self.large.is_empty() || self.gathered.len() > GATHERED => break,
                false => self.body.as_mut().poll_frame(context),
            };
            self.ending = match polled {
                Poll::Pending if self.gathered.is_empty() => return Poll::Pending,
                Poll::Pending => break,
                Poll::Ready(Some(frame)) => {
                    frame.and_then(|frame| self.add(frame.into_data().unwrap_or_default())).err().map(Err)
                }
                Poll::Ready(None) if !self.large.is_empty() => break,
                Poll::Ready(None) => Some(self.end()),
            };
        }
        Poll::Ready(())
    }

    fn add(&mut self, bytes: Bytes) -> Result<(), Failure> {
        match &mut self.framing {
            _ if bytes.is_empty() => return Ok(()),
            Framing::Length(left) => *left = left.checked_sub(bytes.len() as u64).ok_or(Malformed)?,
            Framing::Chunked(_) => write!(self.gathered, "{:x}\r\n", bytes.len())?,
            Framing::UntilClosed | Framing::Lost => {}
        }
        if bytes.len() > GATHERED {
            self.large = bytes;
        } else {
            self.gathered.extend_from_slice(&bytes);
            self.gathered.extend_from_slice(self.chunk_end());
        }
        Ok(())
    }

    fn chunk_end(&self) -> &'static [u8] {
        if self.framing == Framing::CHUNKED { b"\r\n" } else { b"" }
    }

    fn end(&mut self) -> Result<(), Failure> {
        match self.framing {
            Framing::Length(1..) => return Err(Malformed.into()),
            Framing::Chunked(_) => self.gathered.extend_from_slice(b"0\r\n\r\n"),
            Framing::Length(0) | Framing::UntilClosed | Framing::Lost => {}
        }
        Ok(())
    }
}
