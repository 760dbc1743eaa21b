//! Files that only their owner can read, and text files as people really save them.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// The largest text file that is read whole.
const MAX_TEXT_FILE: u64 = 64 << 20;

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options that create a missing file for its owner alone.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true);
    options
}

/// Replaces a file in one step. A link stays a link, an existing file keeps its mode, and a new one is private.
///
/// A file with hard links is written in place instead, since a new file would have none of them.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    if has_other_links(path) {
        let mut file = File::options().write(true).open(path)?;
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        return file.sync_all();
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().prefix(".routewatch-").tempfile_in(folder)?;
    draft.write_all(content)?;
    if let Ok(existing) = fs::metadata(&target) {
        // As under sudo. Only root may give a file away, and anyone else's is their own already.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(draft.as_file(), Some(existing.uid()), Some(existing.gid()));
        }
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.as_file().sync_all()?;
    // Unlike `persist`, `rename` can replace a file on Windows while another program is reading it, though not always.
    let (_, draft) = draft.keep()?;
    patiently(|| fs::rename(&draft, &target)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

#[cfg(unix)]
pub fn has_other_links(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && std::os::unix::fs::MetadataExt::nlink(&file) > 1)
}

/// The standard library does not count a file's links on Windows.
#[cfg(not(unix))]
pub fn has_other_links(_: &Path) -> bool {
    false
}

/// Windows may refuse to replace or remove a file while another process reads it, and the other way round.
pub fn patiently<T>(access: impl Fn() -> io::Result<T>) -> io::Result<T> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    for _ in 0..100 {
        match access() {
            Err(error) if cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION)) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
    access()
}

/// A text file's content, and how to write it back the way it was saved.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TextFile {
    pub text: String,
    /// The encoding that its byte order mark names, if it has one.
    mark: Option<&'static Encoding>,
}

impl TextFile {
    /// Returns `None` if there is no such file.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            opened => opened?,
        };
        let mut bytes = Vec::new();
        if file.take(MAX_TEXT_FILE + 1).read_to_end(&mut bytes)? as u64 > MAX_TEXT_FILE {
            return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_TEXT_FILE >> 20)));
        }
        Self::decode(&bytes).map(Some)
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        let (text, encoding, is_broken) = UTF_8.decode(bytes);
        if is_broken {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
            return Err(io::Error::other(format!("line {line} is not {}; save the file as UTF-8", encoding.name())));
        }
        Ok(Self { text: text.into(), mark: Encoding::for_bom(bytes).map(|(encoding, _)| encoding) })
    }

    pub fn with_text(&self, text: String) -> Self {
        Self { text, mark: self.mark }
    }

    /// `encoding_rs` writes no UTF-16.
    pub fn encode(&self) -> Vec<u8> {
        let Some(encoding) = self.mark else { return self.text.clone().into_bytes() };
        let marked = format!("\u{feff}{}", self.text);
        let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        if encoding == UTF_8 { marked.into_bytes() } else { marked.encode_utf16().flat_map(bytes).collect() }
    }
}

/// A settings file in TOML, or in JSON with comments. A missing file sets nothing, and a malformed one gives `None`:
/// a parser's own message would quote a line, which may hold a key.
pub fn settings(path: &Path) -> io::Result<Option<serde_json::Value>> {
    let text = TextFile::read(path)?.unwrap_or_default().text;
    if path.extension().is_some_and(|ending| ending == "toml") {
        return Ok(toml_edit::de::from_str(&text).ok());
    }
    let document = jsonc_parser::cst::CstRootNode::parse(&text, &Default::default()).ok();
    Ok(document.map(|document| document.to_serde_value().unwrap_or_default()))
}

/// The line ending that a text uses.
pub fn line_ending(text: &str) -> &'static str {
    match text.find(['\r', '\n']).map(|at| &text[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

/// An edited text with the line ending of the original. The TOML library ends every line with a bare newline.
pub fn with_endings_of(original: &str, edited: &str) -> String {
    edited.replace("\r\n", "\n").replace('\n', line_ending(original))
}

/// The number of the line in which a parser's span begins.
pub fn line_of(text: &str, span: Option<std::ops::Range<usize>>) -> usize {
    1 + text[..span.map_or(0, |span| span.start)].matches('\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_back_as_it_was_saved() {
        let saved: [&[u8]; 4] = [b"a\xc3\xa9", b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"];
        for bytes in saved {
            let file = TextFile::decode(bytes).unwrap();
            assert_eq!(file.text, "aé");
            assert_eq!(file.encode(), bytes);
        }
        assert!(TextFile::decode(b"a\nb\xe9").unwrap_err().to_string().contains("line 2"));
    }
}
