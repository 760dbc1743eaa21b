//! A reply's body, unpacked as it comes. Some servers compress what nobody asked them to.

use hyper::body::Bytes;
use reqwest::Response;

use crate::proxy::http::coding::{Coding, Decoder, PIECE};
use crate::sse::{Event, Lexer};

/// A few compressed bytes can stand for more than the memory holds. Node.js has no longer string than this.
const LONGEST_MESSAGE: usize = 512 << 20;

pub enum Unreadable {
    Broken(reqwest::Error),
    Garbled(std::io::Error),
    TooLong,
}

pub struct Body {
    reply: Response,
    /// The outermost coding comes first.
    decoders: Vec<Decoder>,
    packed: Bytes,
}

impl Body {
    pub fn new(reply: Response) -> Self {
        let decoders =
            Coding::all_of(reply.headers()).map(|coding| Decoder::with_limit(coding, LONGEST_MESSAGE)).collect();
        Self { reply, decoders, packed: Bytes::new() }
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, Unreadable> {
        if self.packed.is_empty() {
            match self.reply.chunk().await.map_err(Unreadable::Broken)? {
                Some(packed) if !self.decoders.is_empty() => self.packed = packed,
                plain => return Ok(plain),
            }
        }
        let mut bytes = self.packed.split_to(self.packed.len().min(PIECE));
        for decoder in &mut self.decoders {
            bytes = decoder.feed(&bytes).map_err(Unreadable::Garbled)?.into();
        }
        Ok(Some(bytes))
    }

    pub async fn whole(mut self) -> Result<Vec<u8>, Unreadable> {
        let mut whole = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            whole.extend_from_slice(&chunk);
            if whole.len() > LONGEST_MESSAGE {
                return Err(Unreadable::TooLong);
            }
        }
        Ok(whole)
    }
}

/// The text of a refusal, which is empty if it cannot be read.
pub async fn text(reply: Response) -> String {
    crate::json::readable(&Body::new(reply).whole().await.unwrap_or_default()).into_owned()
}

/// A reply that is a stream of events.
pub struct Events {
    body: Body,
    unread: Bytes,
    data: Vec<u8>,
    pub lexer: Lexer,
}

impl Events {
    pub fn new(reply: Response) -> Self {
        Self { body: Body::new(reply), unread: Bytes::new(), data: Vec::new(), lexer: Lexer::default() }
    }

    /// There is no event once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<Event> {
        while self.data.len() <= LONGEST_MESSAGE {
            let mut input = &self.unread[..];
            if let Some(event) = self.lexer.next_event(&mut input, &mut self.data) {
                self.unread = self.unread.slice_ref(input);
                return Some(event);
            }
            self.unread = self.body.chunk().await.ok()??;
        }
        None
    }
}
