//! Users' text on its way in and out.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use dashmap::DashMap;
use foldhash::HashSet;
use foldhash::fast::RandomState;

/// The most characters of a turn that are kept.
pub const MAX_TEXT: usize = 8000;
/// The most characters of a name or an id.
pub const MAX_NAME: usize = 200;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Common English words that other languages' speakers seldom use.
pub const ENGLISH: &str = "about and any are be by can could did does for from get has have how is it its me my of one or please \
                           some tell that the there these this to us what when where which who why with would write you your";

/// A turn's text as it may be stored: redacted, trimmed and bounded. Absent if it is blank.
pub fn for_storage(text: &str) -> Option<String> {
    // Redacting comes before the final cut, which could leave half a secret that no pattern knows.
    let redacted = crate::routing::privacy::redact::redact(head(text.trim(), 2 * MAX_TEXT));
    let kept = head(&redacted, MAX_TEXT);
    // The user's own patterns come later, and would not know half a word either.
    let last_gap = kept.rfind(char::is_whitespace).filter(|gap| kept.len() < redacted.len() && kept.len() - gap < 200);
    let kept = kept[..last_gap.unwrap_or(kept.len())].replace('\0', " ");
    (!kept.trim().is_empty()).then_some(kept)
}

/// A name or id that a peer chose, bounded so that unequal ones stay unequal.
pub fn bounded_name(name: &str) -> String {
    if name.len() <= MAX_NAME && !name.bytes().any(|byte| byte == 0) {
        return name.into();
    }
    let name = name.replace('\0', "\u{fffd}");
    if head(&name, MAX_NAME).len() == name.len() {
        return name;
    }
    format!("{}~{}", head(&name, MAX_NAME - 17), crate::routing::short_hash(&name))
}

pub fn head(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}

pub fn tail(text: &str, characters: usize) -> &str {
    text.char_indices().rev().take(characters).last().map_or("", |(start, _)| &text[start..])
}

/// Sentences and lines, each with its closing mark. The number of a list's item stays with the item.
pub fn sentences(text: &str) -> Vec<&str> {
    let (mut sentences, mut start) = (Vec::new(), 0);
    for (at, mark) in text.match_indices(['.', '!', '?', '\n', '。', '！', '？']) {
        let end = at + mark.len();
        let is_word_end = text[end..].trim_start_matches(['*', '_']).starts_with(char::is_whitespace);
        let is_number = mark == "." && text[start..at].trim_start().chars().take(4).all(char::is_numeric);
        if (is_word_end && !is_number) || !mark.starts_with(['.', '!', '?']) {
            sentences.push(text[start..end].trim());
            start = end;
        }
    }
    sentences.push(text[start..].trim());
    sentences.retain(|sentence| sentence.contains(char::is_alphanumeric));
    sentences
}

/// A text in which to look for whole words and phrases, whatever their case and apostrophes. Lists are apart by `, `.
pub struct Phrases(String);

impl Phrases {
    pub fn of(text: &str) -> Self {
        let bare = text.to_lowercase().replace(['\'', '’'], "");
        let mut spaced = String::with_capacity(bare.len() + 2);
        for word in bare.split(|sign: char| !sign.is_alphanumeric()).filter(|word| !word.is_empty()) {
            spaced.extend([" ", word]);
        }
        Self(spaced + " ")
    }

    /// Where the first of a list's phrases begins. Each list's searcher is made once, and found by the list's address.
    fn find(&self, list: &'static str) -> Option<usize> {
        static LISTS: LazyLock<DashMap<(usize, usize), AhoCorasick, RandomState>> = LazyLock::new(DashMap::default);
        // Chinese and Japanese put no spaces around a word.
        let plain = |phrase: &str| {
            if phrase.starts_with(|letter| letter >= '\u{3040}') { phrase.into() } else { Self::of(phrase).0 }
        };
        let searcher = LISTS.entry((list.as_ptr().addr(), list.len())).or_insert_with(|| {
            // This kind is the quickest to make, which matters to the hook.
            let mut builder = AhoCorasick::builder();
            builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).prefilter(false).match_kind(MatchKind::LeftmostFirst);
            builder.build(list.split(", ").map(plain)).expect("the list is short")
        });
        searcher.find(&self.0).map(|found| found.start())
    }

    pub fn has(&self, list: &'static str) -> bool {
        self.find(list).is_some()
    }

    /// Whether the text is a single word of the list.
    pub fn is_one_of(&self, list: &'static str) -> bool {
        self.words().count() == 1 && self.has(list)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split_whitespace()
    }

    pub fn begins_with(&self, list: &'static str) -> bool {
        self.find(list) == Some(0)
    }
}

/// Equal for two phrasings that differ only in case, spacing or closing punctuation.
pub fn normalize(text: &str) -> String {
    let spaced = spaced(text).to_lowercase();
    match spaced.trim_end_matches(['.', '!', '?', '。', '！', '？', ' ']) {
        "" => spaced,
        trimmed => trimmed.to_owned(),
    }
}

/// A hash of 48 bits that stands for a text's normal form. Intents files hold it, written in hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Phrasing(pub i64);

impl Phrasing {
    pub fn of(text: &str) -> Self {
        use sha2::Digest;
        Self(sha2::Sha256::digest(normalize(text))[..6].iter().fold(0, |hash, &byte| hash << 8 | i64::from(byte)))
    }
}

impl std::fmt::Display for Phrasing {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:012x}", self.0)
    }
}

/// Equal for the ways in which hosts spell one server's name.
pub fn folded(name: &str) -> String {
    name.to_lowercase().replace(|sign: char| !sign.is_alphanumeric(), "_")
}

/// `getHTTPStatus_v2` is "get http status v2".
pub fn split_name(name: &str) -> String {
    let characters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let after_lower = at > 0 && characters[at - 1].is_lowercase();
        let before_lower = characters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if character.is_uppercase() && (after_lower || before_lower) {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
    }
    spaced.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// With one space between words, and none around them.
pub fn spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether a message such as "yes, do it" means nothing by itself.
pub fn is_bare_reply(query: &str) -> bool {
    static BARE: LazyLock<HashSet<&str>> = LazyLock::new(|| WORDS.split_whitespace().collect());
    const WORDS: &str = "yes yeah yep yup ya y ok okay k sure please do it that this go ahead on for continue proceed try again \
        thanks now the same and sounds good confirm confirmed correct right fine then both other one too";
    let query = normalize(query);
    let mut words = query.split([' ', ',', '.', '!']).filter(|word| !word.is_empty());
    words.all(|word| BARE.contains(word))
}

/// Whether a name is too plain to carry markup, or an instruction into a model's prompt.
pub fn is_plain(name: &str) -> bool {
    // That is room for a connector's UUID or a plugin's two names, and little for a sentence.
    (1..=50).contains(&name.len()) && name.chars().all(|sign| sign.is_ascii_alphanumeric() || "_.-".contains(sign))
}

/// Whether a terminal or an editor would obey the character instead of showing it.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// One line of at most `width` characters that cannot steer a terminal.
pub fn printable(text: &str, width: usize) -> String {
    let line = spaced(text).replace(is_control, "\u{fffd}");
    if head(&line, width).len() == line.len() { line } else { format!("{}…", head(&line, width - 1)) }
}

/// A name as a metric's label, with escapes for the characters that would steer a terminal.
pub fn label(name: &str) -> String {
    let shown = |character: char| match is_control(character) && character != '\n' {
        true => character.escape_unicode().to_string(),
        false => character.into(),
    };
    name.chars().map(shown).collect()
}

/// "1 turn", "2 turns".
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// "a, b or c", with that conjunction.
pub fn series(names: &[impl std::borrow::Borrow<str>], conjunction: &str) -> String {
    match names {
        [others @ .., last] if !others.is_empty() => format!("{} {conjunction} {}", others.join(", "), last.borrow()),
        _ => names.concat(),
    }
}

/// The first few of some names, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    const NAMED: usize = 5;
    let shown: Vec<String> = names.iter().take(NAMED).map(|name| printable(name, 140)).collect();
    let rest = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    shown.join(", ") + &rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_text_is_bounded_and_never_blank() {
        assert_eq!(for_storage(" \n\0"), None);
        assert_eq!(for_storage(&"é ".repeat(MAX_TEXT)).unwrap().chars().count(), MAX_TEXT - 1);
    }

    #[test]
    fn a_secret_across_the_limit_leaves_no_half() {
        let text = format!("{} ghp_{}", "a ".repeat(MAX_TEXT / 2 - 7), "x".repeat(36));
        assert!(!for_storage(&text).unwrap().contains("ghp_"));
    }

    #[test]
    fn sentences_end_at_marks_and_lines_but_not_inside_names() {
        let text = "Open a.txt. **Why?** See /a?b=1\n1. Pay 2.5 now。好";
        assert_eq!(sentences(text), ["Open a.txt.", "**Why?", "** See /a?b=1", "1. Pay 2.5 now。", "好"]);
    }

    #[test]
    fn names_split_into_words() {
        assert_eq!(split_name("getHTTPStatus_v2"), "get http status v2");
        assert_eq!(split_name("git.create-branch"), "git create branch");
    }

    #[test]
    fn long_names_stay_distinct() {
        let (one, other) = (bounded_name(&"a".repeat(300)), bounded_name(&"a".repeat(301)));
        assert_eq!(one.chars().count(), MAX_NAME);
        assert_ne!(one, other);
    }

    #[test]
    fn printable_text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{202e}c", 40), "a\u{fffd}[2J b\u{fffd}c");
        assert_eq!(printable("abcdef", 4), "abc…");
    }
}
