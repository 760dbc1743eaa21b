//! Undoes a body's `Content-Encoding` as it streams by.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use hyper::{HeaderMap, header};

/// The most that one piece of input may grow to.
const LARGEST_OUTPUT: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Coding {
    #[strum(serialize = "gzip", serialize = "x-gzip")]
    Gzip,
    Deflate,
    Br,
    Zstd,
    Unknown,
}

impl Coding {
    /// Absent for a plain body.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let name = headers.get(header::CONTENT_ENCODING)?.to_str().unwrap_or("?").trim();
        (!name.is_empty() && !name.eq_ignore_ascii_case("identity")).then(|| name.parse().unwrap_or(Self::Unknown))
    }
}

#[derive(Clone, Default)]
struct Output(Rc<RefCell<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut output = self.0.borrow_mut();
        if output.len() + bytes.len() > LARGEST_OUTPUT {
            return Err(io::Error::other("a compressed body is too large to unpack"));
        }
        output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Decoder {
    /// Absent if the coding cannot be read.
    input: Option<Box<dyn Write>>,
    output: Output,
}

impl Decoder {
    pub fn new(coding: Coding) -> Self {
        let output = Output::default();
        let input: Option<Box<dyn Write>> = match (coding, output.clone()) {
            (Coding::Gzip, output) => Some(Box::new(flate2::write::MultiGzDecoder::new(output))),
            (Coding::Deflate, output) => Some(Box::new(flate2::write::ZlibDecoder::new(output))),
            (Coding::Br, output) => Some(Box::new(brotli_decompressor::DecompressorWriter::new(output, 1 << 14))),
            (Coding::Zstd, output) => zstd::stream::write::Decoder::new(output).ok().map(|input| Box::new(input) as _),
            (Coding::Unknown, _) => None,
        };
        Self { input, output }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let input = self.input.as_mut().ok_or_else(|| io::Error::other("its Content-Encoding is not known"))?;
        input.write_all(bytes).and_then(|()| input.flush())?;
        Ok(self.output.0.take())
    }
}
