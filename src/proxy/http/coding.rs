//! Undoes a body's `Content-Encoding` as it streams by.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hyper::HeaderMap;
use hyper::header::CONTENT_ENCODING;

/// The most that one piece of input may grow to in the proxy.
const LARGEST_OUTPUT: usize = 32 << 20;
/// Compressed input is unpacked in pieces of this size, so that little of the output is in memory at once.
pub const PIECE: usize = 128;
/// The largest window that HTTP allows zstd, as a power of two.
const ZSTD_WINDOW: u32 = 23;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Coding {
    #[strum(to_string = "gzip", serialize = "x-gzip")]
    Gzip,
    Deflate,
    Br,
    Zstd,
    Unknown,
}

impl Coding {
    /// A plain body has no coding.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let name = headers.get(CONTENT_ENCODING)?.to_str().unwrap_or("?").trim();
        (!name.is_empty() && !name.eq_ignore_ascii_case("identity")).then(|| name.parse().unwrap_or(Self::Unknown))
    }

    /// A reply's codings, the outermost first. A name that stands for no compression, such as `utf-8`, is passed over.
    pub fn all_of(headers: &HeaderMap) -> impl Iterator<Item = Self> {
        let lines = headers.get_all(CONTENT_ENCODING).into_iter().filter_map(|line| line.to_str().ok());
        let codings = lines.flat_map(|line| line.split(',')).filter_map(|name| name.trim().parse().ok());
        codings.rev().filter(|&coding| coding != Self::Unknown)
    }

    /// A whole body. It stops once the output is past the limit.
    pub fn decode(self, body: &[u8], limit: usize) -> io::Result<Vec<u8>> {
        let (mut decoder, mut plain, mut pieces) = (Decoder::new(self), Vec::new(), body.chunks(PIECE));
        while plain.len() <= limit
            && let Some(piece) = pieces.next()
        {
            plain.extend(decoder.feed(piece)?);
        }
        Ok(plain)
    }
}

#[derive(Clone)]
struct Output {
    bytes: Arc<Mutex<Vec<u8>>>,
    largest: usize,
}

impl Output {
    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut output = self.bytes();
        if output.len() + bytes.len() > self.largest {
            return Err(io::Error::other("a compressed body is too large to unpack"));
        }
        output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Decoder {
    /// The input is opened at the first byte, if the coding can be read.
    input: Option<Box<dyn Write + Send>>,
    output: Output,
    pub coding: Coding,
    unpacked: usize,
}

impl Decoder {
    pub fn new(coding: Coding) -> Self {
        Self::with_limit(coding, LARGEST_OUTPUT)
    }

    /// `largest` is the most that one piece of input may grow to.
    pub fn with_limit(coding: Coding, largest: usize) -> Self {
        Self { input: None, output: Output { bytes: Arc::default(), largest }, coding, unpacked: 0 }
    }

    fn open(&self, first_byte: u8) -> Option<Box<dyn Write + Send>> {
        match (self.coding, self.output.clone()) {
            (Coding::Gzip, output) => Some(Box::new(flate2::write::MultiGzDecoder::new(output))),
            // Some servers leave out zlib's header, which begins with the method 8.
            (Coding::Deflate, output) if first_byte & 0x0f != 8 => {
                Some(Box::new(flate2::write::DeflateDecoder::new(output)))
            }
            (Coding::Deflate, output) => Some(Box::new(flate2::write::ZlibDecoder::new(output))),
            (Coding::Br, output) => Some(Box::new(brotli_decompressor::DecompressorWriter::new(output, 1 << 14))),
            (Coding::Zstd, output) => zstd::stream::write::Decoder::new(output)
                .and_then(|mut input| input.window_log_max(ZSTD_WINDOW).map(|()| Box::new(input) as _))
                .ok(),
            (Coding::Unknown, _) => None,
        }
    }

    /// About how much memory it takes: its tables, and as much of its window as it has filled.
    pub fn held(&self) -> usize {
        let window = match self.coding {
            Coding::Br => 16 << 20,
            Coding::Zstd => 1 << ZSTD_WINDOW,
            Coding::Gzip | Coding::Deflate | Coding::Unknown => 0,
        };
        (80 << 10) + self.unpacked.min(window)
    }

    pub fn feed(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let Some(&first_byte) = bytes.first() else { return Ok(Vec::new()) };
        if self.input.is_none() {
            self.input = self.open(first_byte);
        }
        let input = self.input.as_mut().ok_or_else(|| io::Error::other("its Content-Encoding is not known"))?;
        input.write_all(bytes).and_then(|()| input.flush())?;
        // Brotli's writer gives out one buffer for each write, and keeps the rest even when it is flushed.
        let mut given = 0;
        while self.coding == Coding::Br && self.output.bytes().len() > given {
            given = self.output.bytes().len();
            let _ = input.write(&[])?;
        }
        let output = std::mem::take(&mut *self.output.bytes());
        self.unpacked = self.unpacked.saturating_add(output.len());
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_the_server_has_flushed_comes_out_before_the_stream_ends() {
        let plain = vec![b'x'; 300_000];
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        let mut zstd = zstd::Encoder::new(Vec::new(), 3).unwrap();
        for packer in [&mut gzip as &mut dyn Write, &mut zstd] {
            packer.write_all(&plain).and_then(|()| packer.flush()).unwrap();
        }
        // Node.js packed and flushed the same bytes.
        let brotli = hex::decode("abef49825f022f1e0b043217090c").unwrap();
        for (coding, packed) in [(Coding::Gzip, gzip.get_ref()), (Coding::Zstd, zstd.get_ref()), (Coding::Br, &brotli)]
        {
            assert_eq!(coding.decode(packed, usize::MAX).unwrap().len(), plain.len(), "{coding:?}");
        }
    }
}
