//! The one spelling of a text that the rules read, and the way back to what was written.

use memchr::memmem;
use regex::Regex;

use super::MARK;
use super::vocabulary::{self, Kind, Name};

/// This sign stands for a `MARK` that the text holds already.
pub const MARKED: char = '\u{1a}';
/// No rule reads more bytes of an unquoted value. A secret that is this long goes on to the next space or quote.
pub const LONG: usize = 256;

pub struct Text<'a> {
    source: &'a str,
    /// The text with escapes undone, and with ASCII for the digits, quotes and punctuation of other scripts.
    pub plain: String,
    /// The plain text in small letters, byte for byte.
    lower: String,
    /// For each byte of the plain text, and for its end, the place in the source.
    places: Vec<usize>,
    names: Vec<Name>,
}

impl<'a> Text<'a> {
    pub fn new(source: &'a str) -> Self {
        let (mut plain, mut lower, mut places, mut at) = (String::new(), String::new(), Vec::new(), 0);
        while let Some(written) = source[at..].chars().next() {
            let (sign, length) = unescaped(&source[at..]).unwrap_or((folded(written), written.len_utf8()));
            if !matches!(sign, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}') {
                plain.push(sign);
                lower.push(sign.to_lowercase().next().filter(|low| low.len_utf8() == sign.len_utf8()).unwrap_or(sign));
                places.resize(plain.len(), at);
            }
            at += length;
        }
        places.push(at);
        let text = Self { source, plain, lower, places, names: Vec::new() };
        Self { names: vocabulary::names(&text), ..text }
    }

    /// Where a part starts. Every method takes its parts from `plain`.
    pub fn start(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.plain.as_ptr().addr()
    }

    pub fn end(&self, part: &str) -> usize {
        self.start(part) + part.len()
    }

    pub fn before(&self, part: &str) -> &str {
        &self.plain[..self.start(part)]
    }

    pub fn after(&self, part: &str) -> &str {
        &self.plain[self.end(part)..]
    }

    pub fn lower(&self, part: &str) -> &str {
        &self.lower[self.start(part)..self.end(part)]
    }

    /// How the source spells a part.
    pub fn written(&self, part: &str) -> &str {
        &self.source[self.places[self.start(part)]..self.places[self.end(part)]]
    }

    /// Each place that has these small letters in any case.
    pub fn find<'b>(&'b self, needle: &str) -> Vec<&'b str> {
        memmem::find_iter(self.lower.as_bytes(), needle).map(|at| &self.plain[at..at + needle.len()]).collect()
    }

    /// Each place where one of a list's entries starts a word.
    pub fn find_any(&self, list: &str) -> Vec<&str> {
        let found = entries(list).flat_map(|entry| self.find(entry));
        found.filter(|part| !self.before(part).ends_with(|sign: char| sign.is_ascii_alphanumeric())).collect()
    }

    /// The words that announce a secret.
    pub fn names(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.names.iter().map(|(kind, place)| (*kind, &self.plain[place.clone()]))
    }

    /// The [`group`] of each match. The pattern is compiled only for a text that has one of the cues.
    pub fn search(&self, cues: &[&str], pattern: fn() -> &'static Regex) -> Vec<&str> {
        if !cues.iter().any(|cue| self.lower.contains(cue)) {
            return Vec::new();
        }
        pattern().captures_iter(&self.plain).filter_map(|found| Some(found.iter().flatten().last()?.as_str())).collect()
    }

    /// The source with a mark in the place of each secret. Secrets that overlap get one mark.
    pub fn without(&self, mut secrets: Vec<&str>) -> String {
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| self.start(secret));
        let (mut kept, mut done) = (String::with_capacity(self.source.len()), 0);
        for secret in secrets {
            if self.start(secret) >= done {
                kept.push_str(&self.source[self.places[done]..self.places[self.start(secret)]]);
                kept.push_str(MARK);
            }
            if self.end(secret) > done {
                done = self.end(secret);
                if secret.len() + 4 > LONG {
                    done += leading(self.after(secret), |sign| sign.is_ascii_graphic() && !is_quote(sign)).len();
                }
            }
        }
        [&self.source[..self.places[0]], &kept, &self.source[self.places[done]..]].concat()
    }
}

/// The sign that an escape of JSON, HTML or a URL at the start stands for, and the escape's length.
fn unescaped(rest: &str) -> Option<(char, usize)> {
    let code = |digits: Option<&str>| char::from_u32(u32::from_str_radix(digits?, 16).ok()?);
    match rest.as_bytes()[0] {
        b'[' => rest.starts_with(MARK).then_some((MARKED, MARK.len())),
        b'%' => {
            // An address within an address is encoded twice.
            let end = if rest.starts_with("%25") { 5 } else { 3 };
            Some((code(rest.get(end - 2..end)).filter(|sign| " \"&+,/:=?@{}".contains(*sign))?, end))
        }
        b'&' => [("&quot;", '"'), ("&#34;", '"'), ("&#39;", '\''), ("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>')]
            .into_iter()
            .find_map(|(entity, sign)| rest.starts_with(entity).then_some((sign, entity.len()))),
        b'\\' => {
            let slashes = rest.bytes().take(8).take_while(|byte| *byte == b'\\').count();
            match *rest.as_bytes().get(slashes)? {
                sign @ (b'"' | b'\'' | b'/') => Some((sign.into(), slashes + 1)),
                b'n' | b'r' => Some(('\n', slashes + 1)),
                b't' => Some(('\t', slashes + 1)),
                b'u' => Some((folded(code(rest.get(slashes + 1..slashes + 5))?), slashes + 5)),
                _ => None,
            }
        }
        _ => None,
    }
}

fn folded(sign: char) -> char {
    /// The zeros of Arabic, Persian, Devanagari, Bengali and Thai.
    const ZEROS: [u32; 5] = [0x660, 0x6f0, 0x966, 0x9e6, 0xe50];
    match sign {
        '\r' => ' ',
        _ if sign.is_ascii() => sign,
        '！'..='～' => char::from((u32::from(sign) - 0xfee0) as u8),
        '“' | '”' | '„' | '«' | '»' | '「' | '」' | '『' | '』' => '"',
        '‘' | '’' | '‚' => '\'',
        '‐'..='―' | '−' => '-',
        '、' | '،' | '؛' => ',',
        '。' | '।' | '·' | '・' => '.',
        '︰' | '﹕' | '∶' | '꞉' | '→' => ':',
        '【' => '[',
        '】' => ']',
        'İ' => 'I',
        _ if sign.is_whitespace() => ' ',
        _ => {
            let digit = |zero: &u32| char::from_digit(u32::from(sign).checked_sub(*zero)?, 10);
            ZEROS.iter().find_map(digit).unwrap_or(sign)
        }
    }
}

/// Lists of words are written with spaces between them.
pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split_ascii_whitespace()
}

pub fn is_among(word: &str, list: &str) -> bool {
    let is_gap = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_whitespace);
    let (bytes, mut found) = (list.as_bytes(), memmem::find_iter(list.as_bytes(), word));
    !word.is_empty()
        && !word.contains(' ')
        && found.any(|at| is_gap(bytes[..at].last()) && is_gap(bytes.get(at + word.len())))
}

pub fn starts_with_any(part: &str, list: &str) -> bool {
    entries(list).any(|start| part.starts_with(start))
}

pub fn is_quote(sign: char) -> bool {
    matches!(sign, '"' | '\'' | '`')
}

/// Thai, Lao, Burmese, Khmer, Chinese and Japanese put no spaces between words, and Korean none before a particle.
pub fn is_unspaced(sign: char) -> bool {
    matches!(sign, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{d7af}')
}

/// The last group that takes part in the first match, or else the whole match.
pub fn group<'a>(part: &'a str, pattern: &Regex) -> Option<&'a str> {
    Some(pattern.captures(part)?.iter().flatten().last()?.as_str())
}

/// At most so many bytes from the start.
pub fn first(part: &str, bytes: usize) -> &str {
    &part[..part.floor_char_boundary(bytes)]
}

/// At most so many bytes from the end.
pub fn last(part: &str, bytes: usize) -> &str {
    &part[part.ceil_char_boundary(part.len().saturating_sub(bytes))..]
}

pub fn leading(part: &str, belongs: impl Fn(char) -> bool) -> &str {
    &part[..part.find(|sign| !belongs(sign)).unwrap_or(part.len())]
}

pub fn trailing(part: &str, belongs: impl Fn(char) -> bool) -> &str {
    &part[part.trim_end_matches(belongs).len()..]
}

/// The start of a line, as far as a rule looks.
pub fn line(part: &str) -> &str {
    leading(first(part, 2 * LONG), |sign| sign != '\n')
}

pub fn skip_blanks(part: &str) -> &str {
    &part[leading(first(part, 80), |sign| matches!(sign, ' ' | '\t')).len()..]
}

pub fn skip_space(part: &str) -> &str {
    &part[leading(first(part, 80), char::is_whitespace).len()..]
}
