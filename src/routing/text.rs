//! Users' text on its way in and out.

/// The most characters of a turn that are kept.
pub const MAX_TEXT: usize = 8000;
/// The most characters of a name or an id.
pub const MAX_NAME: usize = 200;

/// A turn's text as it may be stored: redacted, trimmed and bounded. Absent if it is blank.
pub fn for_storage(text: &str) -> Option<String> {
    // Redacting comes before the final cut, which could leave half a secret that no pattern knows.
    let redacted = super::redact::redact(head(text.trim(), 2 * MAX_TEXT));
    let kept = head(&redacted, MAX_TEXT);
    // The user's own patterns come later, and would not know half a word either.
    let last_gap = kept.rfind(char::is_whitespace).filter(|gap| kept.len() < redacted.len() && kept.len() - gap < 200);
    let kept = kept[..last_gap.unwrap_or(kept.len())].replace('\0', " ");
    (!kept.trim().is_empty()).then_some(kept)
}

/// A name or id that a peer chose, bounded so that unequal ones stay unequal.
pub fn bounded_name(name: &str) -> String {
    let name = name.replace('\0', "\u{fffd}");
    if head(&name, MAX_NAME).len() == name.len() {
        return name;
    }
    format!("{}~{}", head(&name, MAX_NAME - 17), super::short_hash(&name))
}

pub fn head(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}

/// Equal for two phrasings that differ only in case, spacing or closing punctuation.
pub fn normalize(text: &str) -> String {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    match spaced.trim_end_matches(['.', '!', '?', '。', '！', '？', ' ']) {
        "" => spaced,
        trimmed => trimmed.to_owned(),
    }
}

/// Equal for the ways in which hosts spell one server's name.
pub fn folded(name: &str) -> String {
    name.to_lowercase().replace(|sign: char| !sign.is_alphanumeric(), "_")
}

/// With one space between words, and none around them.
pub fn spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// "Yes, do it": a follow-up that a shadow may be too unsure of to call one.
pub fn is_bare_reply(query: &str) -> bool {
    const WORDS: &str = "yes yeah yep ok okay sure please do it that this go ahead on continue proceed try again thanks now the same and sounds good";
    let query = normalize(query);
    let mut words = query.split([' ', ',', '.', '!']).filter(|word| !word.is_empty());
    words.all(|word| WORDS.split(' ').any(|bare| bare == word))
}

/// Whether a terminal or an editor would obey the character instead of showing it.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// One line of at most `width` characters that cannot steer a terminal.
pub fn printable(text: &str, width: usize) -> String {
    let line: String = text
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .map(|character| if is_control(character) { '\u{fffd}' } else { character })
        .collect();
    if head(&line, width).len() == line.len() { line } else { format!("{}…", head(&line, width - 1)) }
}

/// "1 turn", "2 turns".
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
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
