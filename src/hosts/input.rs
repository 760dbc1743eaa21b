//! A hook's input as the host meant it, after a shell has encoded it anew.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::Encoding;

use super::places::children;
use crate::json;

/// Only PowerShell puts a byte order mark first. `temporary` is the system's folder for temporary files.
pub fn decode<'a>(bytes: &'a [u8], temporary: &Path) -> Cow<'a, str> {
    let Some((encoding, mark)) = Encoding::for_bom(bytes) else { return json::readable(bytes) };
    let text = encoding.decode_without_bom_handling(&bytes[mark..]).0;
    cursors_original(text.trim_start_matches('\u{feff}').trim_end(), temporary).map_or(text, Cow::Owned)
}

/// Cursor has PowerShell pipe the payload from a file. Windows PowerShell reads that in the system's code page, which
/// garbles all but ASCII, in prompts and in folders' names. The file lasts as long as the hook runs.
fn cursors_original(garbled: &str, temporary: &Path) -> Option<String> {
    let is_foreign = |character: char| !character.is_ascii();
    let (start, _) = garbled.split_once(is_foreign)?;
    // A code page with two bytes to a character may have put `?` for the last of them.
    let start = start.trim_end_matches('?');
    let end = garbled.rsplit(is_foreign).next()?.rsplit('?').next()?;
    let mut originals = Vec::new();
    for file in children(temporary) {
        if file.file_name()?.to_string_lossy().starts_with("cursor-hook-payload-")
            && let Ok(text) = std::fs::read_to_string(&file)
            && text.starts_with(start)
            && text.trim_end().ends_with(end)
        {
            originals.push(text);
        }
    }
    // Each hook of one event has a file of its own.
    originals.dedup();
    if originals.len() == 1 { originals.pop() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAYLOAD: &str =
        r#"{"generation_id":"g1","prompt":"größe 内容教えて","hook_event_name":"beforeSubmitPrompt"}"#;

    #[test]
    fn each_encoding_that_powershell_pipes_in_is_read() {
        let marked = format!("\u{feff}{PAYLOAD}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [PAYLOAD.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes, Path::new("nowhere")), PAYLOAD);
        }
    }

    #[test]
    fn what_a_code_page_has_garbled_is_read_from_cursors_own_file() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("cursor-hook-payload-1.json"), PAYLOAD.replace("g1", "g0")).unwrap();
        std::fs::write(folder.path().join("cursor-hook-payload-2.json"), PAYLOAD).unwrap();
        for code_page in [encoding_rs::WINDOWS_1252, encoding_rs::SHIFT_JIS, encoding_rs::GBK] {
            let piped = format!("\u{feff}{}\r\n", code_page.decode(PAYLOAD.as_bytes()).0);
            assert_eq!(decode(piped.as_bytes(), folder.path()), PAYLOAD);
        }
    }
}
