//! How much of a text an encoder that was made for English can read.

use routewatch_encoder::Encoder;

/// Vocabularies for English have up to about 50,000 tokens, and those for many languages over 100,000.
const MULTILINGUAL_VOCABULARY: usize = 100_000;
const WORDS_READ: usize = 200;

/// The share of its letters that are in English words: ones that the encoder has a token for, in Latin script.
pub fn legibility(encoder: &Encoder, text: &str) -> f32 {
    let words = text.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    if encoder.vocabulary_size() >= MULTILINGUAL_VOCABULARY {
        return f32::from(words.count() > 0);
    }
    let (mut known, mut all) = (0, 0);
    for word in words.take(WORDS_READ) {
        all += word.len();
        known += if word.is_ascii() && encoder.knows(word) { word.len() } else { 0 };
    }
    known as f32 / all.max(1) as f32
}
