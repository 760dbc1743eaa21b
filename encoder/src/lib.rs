//! Sentence encoders of the BERT family: texts in, unit vectors out.
//!
//! A general ONNX runtime would not read safetensors, the form in which most encoders are published, and would scale a
//! whole batch at once, so that a text's vector depended on its neighbours. This is a crate by itself so that it is
//! optimised for speed in every build.

#![forbid(unsafe_code)]

mod attention;
mod bert;
mod kernels;
mod linear;
mod weights;

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;
use thread_priority::{ThreadPriority, set_current_thread_priority};
use tokenizers::{Tokenizer, TruncationParams};

use self::bert::Bert;
pub use self::bert::Config;
pub use self::kernels::{dot, unit};
pub use self::weights::Weights;

/// The most tokens that are read of a text.
const MAX_TOKENS: usize = 256;
/// Enough rows to fill the matrix kernels, and few enough to stay in the processor's cache.
const BATCH_TOKENS: usize = 96;

/// A text as the model reads it.
pub struct Tokens {
    ids: Vec<u32>,
    /// Whether the text goes on beyond them.
    pub is_cut: bool,
}

pub struct Encoder {
    model: Bert,
    tokenizer: Tokenizer,
    threads: rayon::ThreadPool,
}

impl Encoder {
    /// Its threads have the lowest priority, so that a laptop does not notice.
    pub fn new(config: &Config, weights: &Weights, tokenizer: &[u8], threads: usize) -> Result<Self> {
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|_| "encoder".into())
            .start_handler(|_| drop(set_current_thread_priority(ThreadPriority::Min)))
            .build()?;
        let model = threads.install(|| Bert::load(config, weights))?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer).map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        let truncation = TruncationParams { max_length: model.positions.len(), ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(|error| anyhow!(error))?;
        Ok(Self { model, tokenizer, threads })
    }

    pub fn vocabulary_size(&self) -> usize {
        self.model.words.rows
    }

    /// Whether the word is one token.
    pub fn knows(&self, word: &str) -> bool {
        // Some tokenizers mark the start of a word.
        let lower = word.to_lowercase();
        let is_token =
            |word: &str| ["", "Ġ", "▁"].iter().any(|mark| self.tokenizer.token_to_id(&[mark, word].concat()).is_some());
        is_token(&lower) || is_token(word)
    }

    pub fn tokens(&self, text: &str) -> Result<Tokens> {
        let head = &text[..text.floor_char_boundary(16 * MAX_TOKENS)];
        let tokens = self.tokenizer.encode_fast(head, true).map_err(|error| anyhow!(error))?;
        let ids = tokens.get_ids().to_vec();
        let fits = !ids.is_empty() && ids.iter().all(|&id| (id as usize) < self.vocabulary_size());
        ensure!(fits, "tokenizer.json does not belong to these weights");
        Ok(Tokens { ids, is_cut: head.len() < text.len() || !tokens.get_overflowing().is_empty() })
    }

    /// Each text gets the same vector as it would alone.
    pub fn encode(&self, texts: &[Tokens]) -> Vec<Vec<f32>> {
        // Waking the threads takes as long as a fifth of a text.
        if texts.is_empty() {
            return Vec::new();
        }
        let mut batches: Vec<Vec<&[u32]>> = Vec::new();
        for Tokens { ids, .. } in texts {
            match batches.last_mut() {
                Some(batch) if batch.concat().len() + ids.len() <= BATCH_TOKENS => batch.push(ids),
                _ => batches.push(vec![ids]),
            }
        }
        self.threads.install(|| batches.par_iter().flat_map_iter(|batch| self.model.encode(batch)).collect())
    }
}

/// Property tests draw the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(4);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
