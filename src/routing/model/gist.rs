//! Which phrasings are one request in other particulars, and which texts are no request at all.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::records::tags::number_for;
use super::text::normalize;

/// These words change nothing about which tool is wanted.
const FILLER: [&str; 15] =
    ["a", "an", "the", "please", "pls", "kindly", "can", "could", "would", "you", "just", "hi", "hey", "ok", "thanks"];
/// People type requests that are shorter than this.
const LONGEST_REQUEST: usize = 600;
const MOST_LINES: usize = 4;

/// Equal for texts that have the same words in the same order, but for filler, numbers, paths and addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gist(i64);

impl Gist {
    pub fn of(text: &str) -> Self {
        let normal = normalize(text);
        let words = normal.split(' ').map(|word| word.trim_matches(|sign: char| ",;:!?.'\"`()".contains(sign)));
        let words: Vec<&str> = words.filter(|word| !word.is_empty() && !FILLER.contains(word)).map(general).collect();
        let has_words = words.iter().any(|word| word.contains(char::is_alphabetic));
        Self(if has_words { number_for(&words) } else { number_for(&[&normal]) })
    }
}

/// A file's type can decide the tool, so its ending stays. So do names such as `s3` and `sha256`, and any word of a
/// script that has no spaces.
fn general(word: &str) -> &str {
    let is_name = word.len() < 7 && word.starts_with(char::is_alphabetic) && word.chars().all(char::is_alphanumeric);
    let ending = word.rfind('.').map(|dot| &word[dot..]);
    match ending.filter(|ending| ending[1..].starts_with(char::is_alphabetic) && !ending.contains('/')) {
        _ if is_name || !word.is_ascii() => word,
        Some(ending) => ending,
        None if word.contains('/') => "/",
        None if word.contains(|sign: char| sign.is_ascii_digit()) => "#",
        None => word,
    }
}

/// Whether a text is or holds something pasted, such as a log, a mail or code.
pub fn is_pasted(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let signs = [
            r"^```",
            r"^\s*>? ?(From|To|Cc|Subject|Sent):\s",
            r"^\s*(Hi|Hello|Dear)\b[^\n]{0,40},\s*\n",
            r"^\s*\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d",
            r"^\s*\[?(ERROR|WARN|WARNING|INFO|DEBUG|FATAL)\b",
            r"Traceback \(most recent call last\)",
            r"^\s+at \S+.*:\d+",
        ];
        Regex::new(&format!("(?m){}", signs.join("|"))).expect("the patterns are fixed")
    });
    let lines: BTreeSet<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    text.chars().count() > LONGEST_REQUEST || lines.len() > MOST_LINES || (lines.len() > 1 && SIGN.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn particulars_and_politeness_make_no_other_request() {
        let are_alike = |one, other| Gist::of(one) == Gist::of(other);
        assert!(are_alike("Add a comment to issue 251.", "please add comment to issue #7"));
        assert!(are_alike("rename docs/a.md", "Could you rename `b2.md`?"));
        assert!(are_alike("close ENG-12 at a1b2c3d", "close ENG-7 at 99ffe01"));
        for (one, other) in [
            ("close issue 3", "reopen issue 3"),
            ("show issue", "show issues"),
            ("open a.txt", "open a.png"),
            ("copy staging to production", "copy production to staging"),
            ("delete it", "do not delete it"),
            ("关闭3号问题", "打开3号问题"),
            ("251", "7"),
            ("list my issues", "list the issues"),
            ("delete it from s3", "delete it from ec2"),
        ] {
            assert!(!are_alike(one, other), "{one}");
        }
    }

    #[test]
    fn logs_and_mail_are_pasted_and_a_request_of_two_lines_is_not() {
        for text in [
            "why this?\n2026-03-01 10:00:02 worker died",
            "file a bug\nFrom: Ada\nSubject: broken",
            "reply to this:\nHi team,\nthe export is empty",
            "fix\n```\nx = 1",
            &"word ".repeat(200),
        ] {
            assert!(is_pasted(text), "{text}");
        }
        assert!(!is_pasted("close issue 3\nand say why") && !is_pasted("ERROR 500 on login: file a bug"));
    }
}
