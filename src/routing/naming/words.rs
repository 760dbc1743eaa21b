//! Splits a message into the sentences and words that its user wrote, without what they pasted.

use super::name::parts_of;
use crate::routing::model::text::Phrases;

/// How the lines begin that were copied from a terminal, a file or a host's window.
const PASTED_SIGNS: [char; 12] = ['>', '$', '{', '}', '<', '|', '│', '⎿', '●', '⏺', '✔', '✘'];
const PASTED_OPENINGS: [&str; 5] = ["//", "error:", "warning:", "hint:", "npm "];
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

fn is_pasted(line: &str) -> bool {
    let opens_with = |opening: &&str| line.get(..opening.len()).is_some_and(|own| own.eq_ignore_ascii_case(opening));
    let is_logged = |field: &str| {
        let field = field.trim_matches(['[', ']', ':']);
        LEVELS.contains(&field) || (field.starts_with(char::is_numeric) && field.matches(':').count() >= 2)
    };
    line.starts_with(PASTED_SIGNS)
        || PASTED_OPENINGS.iter().any(opens_with)
        || (line.starts_with('"') && (line.contains("\":") || line.ends_with("\",")))
        || line.split_whitespace().take(2).any(is_logged)
}

pub fn sentences(text: &str) -> Vec<Vec<Word<'_>>> {
    let text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    let (mut sentences, mut is_in_list) = (Vec::new(), false);
    for line in text.split("```").step_by(2).flat_map(str::lines).map(str::trim).filter(|line| !is_pasted(line)) {
        // The items under a colon go on with its sentence.
        is_in_list &= line.starts_with(['-', '*', '•']);
        add_line(line, is_in_list, &mut sentences);
        is_in_list |= line.ends_with(':');
    }
    sentences
}

fn add_line<'t>(line: &'t str, is_item: bool, sentences: &mut Vec<Vec<Word<'t>>>) {
    let (mut at, mut gap_start, mut is_quoted) = (0, 0, false);
    while let Some(first) = line[at..].chars().next() {
        let belongs = if is_east_asian(first) { is_east_asian } else { is_in_word };
        let length = line[at..].find(|sign| !belongs(sign)).unwrap_or(line.len() - at).max(first.len_utf8());
        let run = &line[at..at + length];
        let text = run.trim_matches(|sign: char| !sign.is_alphanumeric());
        if let Some(start) = run.find(char::is_alphanumeric) {
            let gap = &line[gap_start..at + start];
            is_quoted ^= gap.matches(QUOTES).count() % 2 == 1;
            let mut word = read_word(&run[..start], text, &run[start + text.len()..]);
            word.is_quoted = is_quoted;
            word.begins_clause =
                gap_start == 0 || gap.contains([',', ':', '(', ')', '—', '，', '、', '：']) || gap.contains(" - ");
            let ends_sentence = line[gap_start..at].contains(['.', '!', '?', ';', '。', '！', '？', '；']);
            match sentences.last_mut() {
                Some(sentence) if (gap_start > 0 || is_item) && !ends_sentence => sentence.push(word),
                _ => sentences.push(vec![word]),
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
    let has_mcp = stem.contains("mcp");
    let key = if has_mcp || stem.contains(['-', '_', ':']) { parts_of(&stem).concat() } else { stem };
    Word { key, has_mcp, ..word }
}
