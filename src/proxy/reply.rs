//! A remote server's reply, unpacked as it comes. Some servers compress what nobody asked them to.

use hyper::body::Bytes;
use reqwest::Response;

use super::http::coding::{Coding, Decoder, PIECE};
use super::remote::cause;
use crate::sse::{Event, Lexer};

/// A few compressed bytes can stand for more than the memory holds. Node.js has no longer string than this.
const LONGEST_MESSAGE: usize = 512 << 20;

pub struct Body {
    reply: Response,
    /// The outermost coding comes first.
    decoders: Vec<Decoder>,
    limit: usize,
    packed: Bytes,
    /// What has been unpacked, and the lexer has not seen yet.
    unread: Bytes,
    data: Vec<u8>,
    pub lexer: Lexer,
}

impl Body {
    pub fn new(reply: Response) -> Self {
        Self::with_limit(reply, LONGEST_MESSAGE)
    }

    pub fn with_limit(reply: Response, limit: usize) -> Self {
        let decoders = Coding::all_of(reply.headers()).map(|coding| Decoder::with_limit(coding, limit)).collect();
        let (packed, unread, data, lexer) = Default::default();
        Self { reply, decoders, limit, packed, unread, data, lexer }
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, String> {
        if self.packed.is_empty() {
            match self.reply.chunk().await.map_err(|error| format!("({})", cause(&error.without_url())))? {
                Some(packed) if !self.decoders.is_empty() => self.packed = packed,
                plain => return Ok(plain),
            }
        }
        let mut bytes = self.packed.split_to(self.packed.len().min(PIECE));
        for decoder in &mut self.decoders {
            let plain = decoder.feed(&bytes);
            bytes = plain.map_err(|error| format!("that can be unpacked as {} ({error})", decoder.coding))?.into();
        }
        Ok(Some(bytes))
    }

    /// An error has the words that follow "it gave no answer".
    pub async fn whole(mut self) -> Result<Vec<u8>, String> {
        while let Some(chunk) = self.chunk().await? {
            self.data.extend_from_slice(&chunk);
            if self.data.len() > self.limit {
                return Err(format!("of under {} MiB", self.limit >> 20));
            }
        }
        Ok(self.data)
    }

    /// The text of a refusal, which is empty if it cannot be read.
    pub async fn text(self) -> String {
        crate::json::readable(&self.whole().await.unwrap_or_default()).into_owned()
    }

    /// There is no event once the stream has ended or broken.
    pub async fn next_event(&mut self) -> Option<Event> {
        while self.data.len() <= self.limit {
            let mut input = &self.unread[..];
            if let Some(event) = self.lexer.next_event(&mut input, &mut self.data) {
                self.unread = self.unread.slice_ref(input);
                return Some(event);
            }
            self.unread = self.chunk().await.ok()??;
        }
        None
    }
}
