//! A request with the things that it names put as their kinds: "open cat.png" is "open the image file".
//!
//! A description speaks of files and URLs, never of cats, and an encoder is drawn to whatever a name says.

const EXTENSIONS: [(&str, &str); 5] = [
    ("the image file", "bmp gif heic ico jpeg jpg png svg tif tiff webp"),
    ("the audio file", "aac flac m4a mp3 ogg wav"),
    ("the video file", "avi mkv mov mp4 webm"),
    ("the URL", "ai app co com dev edu gov io net org"),
    (
        "the file",
        "7z bak bat c cfg conf cpp cs css csv dat db doc docx env exe go gz h htm html ini ipynb jar java js json jsonl \
         jsx kt lock log md odt parquet pdf pem php plist ppt pptx ps1 py rb rs rst rtf scss sh sql sqlite swift tar \
         tex tf tgz tmp toml ts tsv tsx txt vue xls xlsx xml yaml yml zip",
    ),
];

const CODE: &str = "the code";
const KEYWORDS: &str = "async class const def export fn from func function import let private pub public return var";

pub fn generalize(text: &str) -> String {
    let mut parts = Vec::new();
    // Every second part is inside a fence.
    for (at, part) in text.split("```").enumerate() {
        if at % 2 == 1 {
            parts.push(CODE.to_owned());
            continue;
        }
        for line in part.lines() {
            if is_code(line) {
                parts.push(CODE.to_owned());
            } else {
                parts.extend(line.split_whitespace().map(generalize_word));
            }
        }
    }
    parts.dedup_by(|one, other| one == CODE && other == CODE);
    parts.join(" ")
}

fn is_code(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_statement =
        line.starts_with("  ") || line.starts_with('\t') || KEYWORDS.split(' ').any(|word| word == first);
    let has_signs = line.contains(['=', '{', '}']) || line.split_whitespace().any(is_call);
    (has_signs && (is_statement || line.trim_end().ends_with([';', '{']))) || line.trim() == "}"
}

fn is_call(word: &str) -> bool {
    word.split_once('(').is_some_and(|(name, rest)| {
        name.ends_with(|last: char| last.is_ascii_alphanumeric()) && !rest.starts_with("s)")
    })
}

fn generalize_word(word: &str) -> String {
    if is_call(word) {
        return CODE.into();
    }
    let bare = word.trim_start_matches(['"', '\'', '`', '(', '<', '“']);
    let bare = bare.trim_end_matches(['"', '\'', '`', ')', '>', '”', '.', ',', ';', ':', '?', '!']);
    kind(bare).map_or_else(|| word.to_owned(), |kind| word.replacen(bare, kind, 1))
}

fn kind(word: &str) -> Option<&'static str> {
    let by_extension = |name: &str| {
        let extension = name.rsplit_once('.')?.1;
        let holds = |list: &str| list.split_whitespace().any(|known| known.eq_ignore_ascii_case(extension));
        EXTENSIONS.iter().find(|(_, list)| holds(list)).map(|(kind, _)| *kind)
    };
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_hidden_file = |name: &str| {
        name.strip_prefix('.').is_some_and(|name| name.len() > 3 && name.bytes().all(|byte| byte.is_ascii_lowercase()))
    };
    let (has_digit, has_letter) = (word.contains(char::is_numeric), word.contains(char::is_alphabetic));
    let site = word.split('/').next().and_then(by_extension);
    let starts = |starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
    Some(match word.split_once(['-', '#']) {
        _ if word.contains('@') && site == Some("the URL") => "the email address",
        _ if starts(&["http://", "https://", "localhost:"]) || site == Some("the URL") => "the URL",
        _ if word.contains("*.") => "the file pattern",
        _ if let Some(kind) = by_extension(word) => kind,
        _ if has_letter && word.ends_with('/') => "the directory",
        _ if word.rsplit('/').next().is_some_and(is_hidden_file) => "the file",
        _ if has_letter && (starts(&["~/", "./", "../", "/"]) || word.contains(":\\")) => "the path",
        _ if word.len() >= 6 && has_digit && has_letter && word.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            "the hash"
        }
        Some((project, number)) if is_number(number) && project.bytes().all(|byte| byte.is_ascii_uppercase()) => {
            if word.starts_with('-') { return None } else { "the id" }
        }
        _ if has_digit && has_letter && word.contains('_') => "the id",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn named_things_become_their_kinds() {
        let cases = [
            ("open \"Desktop/Cat.PNG\"?", "open \"the image file\"?"),
            ("mail ana@example.com example.org/a.png", "mail the email address the URL"),
            ("find *.log in ~/work, then .gitignore.", "find the file pattern in the path, then the file."),
            (
                "copy ~/.zshrc to src/ and file(s) to ./Makefile",
                "copy the file to the directory and file(s) to the path",
            ),
            ("def close(tab):\n    tab.open = False\nwhy is time.now() slow", "the code why is the code slow"),
            ("revert 3fa9c1e for OPS-12 and #7", "revert the hash for the id and the id"),
            ("fix\n```py\nx = 1\n```\nplease", "fix the code please"),
        ];
        for (text, general) in cases {
            assert_eq!(generalize(text), general);
        }
        let plain = "e.g. 3.5 and/or -5 at 10 p.m. on 2026-01-02, a decade / 1/2 ...";
        assert_eq!(generalize(plain), plain);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn words_that_name_nothing_are_kept(text in "[(“]?[\\p{L}'\"),?]{1,8}( [(]?[\\p{L}'\"”),?]{1,8}){0,9}") {
            prop_assert_eq!(generalize(&text), text);
        }
    }
}
