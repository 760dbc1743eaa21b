//! Text as stemmed words, and BM25 over a catalogue's own tools.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

const K1: f32 = 1.2;
const B: f32 = 0.75;
const STOP_WORDS: &str = "a about am an and any are as at be been but by can could d did do does for from had has have \
    he her here him his how i if in into is it its just ll m me my need no not of ok on or our please re s she should \
    so some t than that the their them then there these they this those to us ve want was we were what when where which \
    who why will with would yes you your";
/// Two texts are nearly the same if they share this much of their terms, and at least so many.
const LIKENESS: f64 = 0.8;
const FEWEST_SHARED: usize = 3;

pub fn is_stop_word(word: &str) -> bool {
    static STOPS: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    STOPS.contains(word)
}

pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

pub fn stems(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let words = lower.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.filter(|word| !is_stop_word(word)).map(stem).collect()
}

/// Whether two texts are nearly the same, given how many terms they share and how many each has.
pub fn is_alike(shared: usize, one: usize, other: usize) -> bool {
    shared >= FEWEST_SHARED && shared as f64 >= LIKENESS * (one + other - shared) as f64
}

/// The distinct stems of a request.
pub fn terms(text: &str) -> BTreeSet<String> {
    stems(text).into_iter().collect()
}

#[derive(Default)]
pub struct Bm25 {
    /// For each stem, the documents that hold it and what it adds to their scores.
    postings: HashMap<String, Vec<(usize, f32)>>,
    documents: usize,
}

impl Bm25 {
    pub fn new(documents: impl Iterator<Item = String>) -> Self {
        let documents: Vec<Vec<String>> = documents.map(|document| stems(&document)).collect();
        let count = documents.len() as f32;
        let average = documents.iter().map(Vec::len).sum::<usize>() as f32 / count;
        let mut postings: HashMap<String, Vec<(usize, f32)>> = HashMap::new();
        for (at, document) in documents.iter().enumerate() {
            let mut counts: HashMap<&str, f32> = HashMap::new();
            document.iter().for_each(|stem| *counts.entry(stem).or_default() += 1.0);
            let length = K1 * (1.0 - B + B * document.len() as f32 / average);
            for (stem, times) in counts {
                postings.entry(stem.to_owned()).or_default().push((at, times * (K1 + 1.0) / (times + length)));
            }
        }
        for holders in postings.values_mut() {
            let rarity = (1.0 + (count - holders.len() as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln();
            holders.iter_mut().for_each(|(_, score)| *score *= rarity);
        }
        Self { postings, documents: documents.len() }
    }

    pub fn scores(&self, terms: &BTreeSet<String>) -> Vec<f32> {
        let mut scores = vec![0.0; self.documents];
        terms.iter().filter_map(|term| self.postings.get(term)).flatten().for_each(|&(at, score)| scores[at] += score);
        scores
    }

    /// How many of the terms one document holds.
    pub fn matches(&self, document: usize, terms: &BTreeSet<String>) -> usize {
        let holders = terms.iter().filter_map(|term| self.postings.get(term));
        holders.filter(|holders| holders.iter().any(|&(at, _)| at == document)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_one_of_two_equal_documents_scores_ln_2() {
        let index = Bm25::new(["renaming files", "reading files"].map(String::from).into_iter());
        let scores = index.scores(&terms("Please rename it"));
        assert!((scores[0] - 2f32.ln()).abs() < 1e-6 && scores[1] == 0.0, "{scores:?}");
    }
}
