//! The files of the OpenTelemetry Collector's file exporter: a request on each line, or each after its length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::{Batch, Decoder, Encoding, MAX_BODY, Refusal, read_bounded};
use crate::routing::model::text::BYTE_ORDER_MARK;

const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub struct Requests {
    input: Box<dyn BufRead + Send>,
    has_lengths: bool,
}

impl Requests {
    /// It is absent for a file of another kind.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let mut input: Box<dyn BufRead + Send> = Box::new(BufReader::new(File::open(path)?));
        if input.fill_buf()?.starts_with(&ZSTD) {
            input = Box::new(BufReader::new(zstd::Decoder::with_buffer(input)?));
        }
        let start = input.fill_buf()?;
        let has_lengths = match start {
            [0 | 1, _, _, _, rest @ ..] => rest.starts_with(b"\n") || rest.starts_with(&ZSTD) || is_json(rest),
            _ => false,
        };
        Ok((has_lengths || is_json(start)).then_some(Self { input, has_lengths }))
    }

    /// The next request. One that is refused does not spoil those after it.
    pub fn next(&mut self, decoder: &Decoder) -> io::Result<Option<Result<Batch, Refusal>>> {
        let mut body = Vec::new();
        while body.trim_ascii().is_empty() {
            if self.input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            body = if self.has_lengths { self.after_length()? } else { self.line()? };
        }
        let decode = |mut body: Vec<u8>| {
            if body.len() > MAX_BODY {
                return Err(Refusal::too_long());
            } else if body.starts_with(&ZSTD) {
                let frame = zstd::Decoder::with_buffer(body.as_slice());
                body = read_bounded(frame.map_err(|error| Refusal::Malformed(error.to_string()))?)?;
            }
            let is_json = !self.has_lengths || body.starts_with(b"{");
            decoder.decode(&body, if is_json { Encoding::Json } else { Encoding::Protobuf })
        };
        Ok(Some(decode(body)))
    }

    /// A line or message that is too long is cut just past the limit.
    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.input.by_ref().take(MAX_BODY as u64 + 1).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        Ok(line)
    }

    fn after_length(&mut self) -> io::Result<Vec<u8>> {
        let (mut length, mut body) = ([0; 4], Vec::new());
        self.input.read_exact(&mut length)?;
        let mut message = self.input.by_ref().take(u32::from_be_bytes(length).into());
        message.by_ref().take(MAX_BODY as u64 + 1).read_to_end(&mut body)?;
        io::copy(&mut message, &mut io::sink())?;
        Ok(body)
    }
}

fn is_json(start: &[u8]) -> bool {
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    let key = start.strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
    ["Spans", "Logs", "Metrics"].iter().any(|signal| key.starts_with(format!("\"resource{signal}\"").as_bytes()))
}
