//! What an encoder cannot read: another language than its own, and words that turn a request around.

use routewatch_encoder::Encoder;

use crate::routing::model::text::ENGLISH;

/// Vocabularies for English have up to about 50,000 tokens, and those for many languages over 100,000.
const MULTILINGUAL_VOCABULARY: usize = 100_000;
const WORDS_READ: usize = 200;

const TURNS: &str = "already didnt doesnt dont never not thanks";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty())
}

fn has_any(text: &str, list: &str) -> bool {
    words(text).any(|word| list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word)))
}

fn is_multilingual(encoder: &Encoder) -> bool {
    encoder.vocabulary_size() >= MULTILINGUAL_VOCABULARY
}

/// The share of its letters that are in English words: ones that the encoder has a token for, in Latin script.
fn legibility(encoder: &Encoder, text: &str) -> f32 {
    if is_multilingual(encoder) {
        return f32::from(words(text).next().is_some());
    }
    let (mut known, mut all) = (0, 0);
    for word in words(text).take(WORDS_READ) {
        all += word.len();
        known += if word.is_ascii() && encoder.knows(word) { word.len() } else { 0 };
    }
    known as f32 / all.max(1) as f32
}

/// Jargon has no tokens of its own either, so less will do where the text is plainly English.
pub fn is_legible(encoder: &Encoder, text: &str) -> bool {
    legibility(encoder, text) >= if has_any(text, ENGLISH) { 0.3 } else { 0.5 }
}

/// Words that it cannot read look like a request for no tool, so "none" needs this.
pub fn is_clearly_legible(encoder: &Encoder, text: &str) -> bool {
    legibility(encoder, text) >= 0.7 && (is_multilingual(encoder) || has_any(text, ENGLISH))
}

/// "Don't close it" and "I already closed it" are as near to `close` as "close it" is.
pub fn may_be_turned(text: &str) -> bool {
    has_any(text, TURNS) || text.contains("n't") || text.contains("n’t")
}
