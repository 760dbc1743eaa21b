//! Splits a message into the sentences and words that its user wrote, without what they pasted.

use super::name::{IN_OTHER_SCRIPTS, Name, parts_of};
use crate::routing::model::text::Phrases;

/// How the lines begin that were copied from a terminal, a file or a host's window.
const PASTED_SIGNS: [char; 11] = ['>', '{', '}', '<', '|', '│', '⎿', '●', '⏺', '✔', '✘'];
const PASTED_OPENINGS: [&str; 6] = ["//", "$ ", "hint:", "npm err", "npm warn", "npm notice"];
/// People often paste one of these, and go on in their own words on the same line.
const COMPLAINTS: [&str; 2] = ["error:", "warning:"];
const LEVELS: [&str; 6] = ["ERROR", "WARN", "WARNING", "INFO", "DEBUG", "FATAL"];
const QUOTES: [char; 7] = ['"', '“', '”', '「', '」', '«', '»'];

#[derive(Debug, Default)]
pub struct Word<'t> {
    pub text: &'t str,
    /// The word as a name: in lower case, and without signs or "mcp". It is empty for an address or a path.
    pub key: String,
    pub has_mcp: bool,
    pub has_at_sign: bool,
    pub begins_clause: bool,
    pub is_quoted: bool,
}

impl Word<'_> {
    pub fn is_in(&self, list: &'static str) -> bool {
        !self.is_east_asian() && Phrases::of(self.text).is_one_of(list)
    }

    pub fn is_east_asian(&self) -> bool {
        self.text.starts_with(is_east_asian)
    }
}

pub fn phrases(words: &[Word]) -> Phrases {
    Phrases::of(&Vec::from_iter(words.iter().map(|word| word.text)).join(" "))
}

/// These scripts put no space between a name and the words around it.
fn is_east_asian(letter: char) -> bool {
    letter >= '\u{3040}' && letter.is_alphanumeric()
}

fn is_in_word(sign: char) -> bool {
    if sign.is_ascii() {
        sign.is_ascii_graphic() && !matches!(sign, ',' | ';' | '(' | ')' | '"')
    } else {
        sign == '’' || (sign.is_alphanumeric() && !is_east_asian(sign))
    }
}

fn opens_with(line: &str, openings: &[&str]) -> bool {
    openings.iter().any(|opening| line.get(..opening.len()).is_some_and(|own| own.eq_ignore_ascii_case(opening)))
}

/// The part of a line that its user wrote.
fn own_part(line: &str) -> Option<&str> {
    if opens_with(line, &COMPLAINTS) {
        let end = [". ", ", ", "! ", "? "].iter().filter_map(|stop| line.find(stop)).min()?;
        return Some(&line[end + 2..]);
    }
    (!is_pasted(line)).then_some(line)
}

/// The name that some text begins with in another script, and its length there.
fn transliterated(text: &str) -> Option<(&'static str, usize)> {
    IN_OTHER_SCRIPTS.iter().find_map(|(name, spellings)| {
        spellings.iter().find(|spelling| text.starts_with(**spelling)).map(|spelling| (*name, spelling.len()))
    })
}

/// How many bytes of some text belong with its first letter.
fn run_length(text: &str, first: char) -> usize {
    if !is_east_asian(first) {
        return text.find(|sign| !is_in_word(sign)).unwrap_or(text.len()).max(first.len_utf8());
    }
    if let Some((_, length)) = transliterated(text) {
        return length;
    }
    let end = text.char_indices().find(|&(at, sign)| !is_east_asian(sign) || transliterated(&text[at..]).is_some());
    end.map_or(text.len(), |(at, _)| at)
}

fn is_pasted(line: &str) -> bool {
    let is_logged = |field: &str| {
        let field = field.trim_matches(['[', ']', ':']);
        LEVELS.contains(&field) || (field.starts_with(char::is_numeric) && field.matches(':').count() >= 2)
    };
    line.starts_with(PASTED_SIGNS)
        || opens_with(line, &PASTED_OPENINGS)
        || (line.starts_with('"') && (line.contains("\":") || line.ends_with("\",")))
        || line.split_whitespace().take(2).any(is_logged)
}

/// A slash between two of `servers` makes no path.
pub fn sentences<'t>(text: &'t str, servers: &[Name]) -> Vec<Vec<Word<'t>>> {
    let text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    let (mut sentences, mut is_in_list) = (Vec::new(), false);
    for line in text.split("```").step_by(2).flat_map(str::lines).map(str::trim).filter_map(own_part) {
        // The items under a colon go on with its sentence.
        is_in_list &= line.starts_with(['-', '*', '•']);
        add_line(line, is_in_list, servers, &mut sentences);
        is_in_list |= line.ends_with(':');
    }
    sentences
}

fn add_line<'t>(line: &'t str, is_item: bool, servers: &[Name], sentences: &mut Vec<Vec<Word<'t>>>) {
    let (mut at, mut gap_start, mut is_quoted) = (0, 0, false);
    while let Some(first) = line[at..].chars().next() {
        let length = run_length(&line[at..], first);
        let run = &line[at..at + length];
        let text = run.trim_matches(|sign: char| !sign.is_alphanumeric());
        if let Some(start) = run.find(char::is_alphanumeric) {
            let gap = &line[gap_start..at + start];
            is_quoted ^= gap.matches(QUOTES).count() % 2 == 1;
            let is_server = |part: &str| {
                let key = read_word("", part, "").key;
                !key.is_empty() && servers.iter().any(|server| server.key == key)
            };
            let choices = text.split_once('/').filter(|_| text.split('/').all(is_server));
            let mut word =
                read_word(&run[..start], choices.map_or(text, |(first, _)| first), &run[start + text.len()..]);
            let others = choices.filter(|_| !word.key.is_empty()).into_iter().flat_map(|(_, rest)| rest.split('/'));
            let others =
                others.flat_map(|other| ["or", other]).map(|text| Word { is_quoted, ..read_word("", text, "") });
            word.is_quoted = is_quoted;
            word.begins_clause =
                gap_start == 0 || gap.contains([',', ':', '(', ')', '—', '，', '、', '：']) || gap.contains(" - ");
            let ends_sentence = line[gap_start..at].contains(['.', '!', '?', ';', '。', '！', '？', '；']);
            let words = std::iter::once(word).chain(others);
            match sentences.last_mut() {
                Some(sentence) if (gap_start > 0 || is_item) && !ends_sentence => sentence.extend(words),
                _ => sentences.push(words.collect()),
            }
            gap_start = at + start + text.len();
        }
        at += length;
    }
}

fn read_word<'t>(signs_before: &str, text: &'t str, signs_after: &str) -> Word<'t> {
    let word = Word { text, has_at_sign: signs_before.ends_with('@'), ..Word::default() };
    let is_address = signs_before.ends_with(['/', '\\', '.', '$'])
        || signs_before.ends_with("--")
        || signs_after.starts_with(['/', '\\', '='])
        || text.contains(['/', '\\', '.', '@', '='])
        || (text.contains(':') && !text.starts_with("plugin:"));
    if is_address {
        return word;
    }
    let stem = text.split(['\'', '’']).next().unwrap_or(text).to_lowercase();
    // A Russian name takes an ending of up to two letters.
    if !stem.is_ascii()
        && let Some((name, length)) = transliterated(&stem)
        && stem[length..].chars().count() <= 2
    {
        return Word { text: name, key: name.into(), ..word };
    }
    let has_mcp = stem.contains("mcp");
    let key = if has_mcp || stem.contains(['-', '_', ':']) { parts_of(&stem).concat() } else { stem };
    Word { key, has_mcp, ..word }
}
