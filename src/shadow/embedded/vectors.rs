//! Texts' vectors, kept by content: a tool is encoded once for all the catalogues that hold it, and a turn once for
//! all of its servers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use routewatch_encoder::{Encoder, dot, unit};

use crate::routing::short_hash;

/// In each of two generations: 6 MB with the default encoder.
const KEPT: usize = 4096;

/// Of length 1.
#[derive(Clone)]
pub struct Vector {
    pub values: Arc<[f32]>,
    /// Whether the text is longer than what was read of it.
    pub is_cut: bool,
}

impl Vector {
    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.values, &other.values)
    }
}

/// Of one or more.
pub fn mean(vectors: &[Vector]) -> Vec<f32> {
    let at = |at| vectors.iter().map(|vector| vector.values[at]).sum::<f32>() / vectors.len() as f32;
    (0..vectors[0].values.len()).map(at).collect()
}

pub struct Vectors {
    pub encoder: Encoder,
    /// What is taken from every vector, for an encoder that crowds all texts into one corner.
    centre: Vec<f32>,
    /// What cosines are multiplied by, for an encoder other than the default.
    pub cosine_scale: f32,
    recent: HashMap<String, Vector>,
    older: HashMap<String, Vector>,
}

impl Vectors {
    pub fn new(encoder: Encoder) -> Self {
        Self { encoder, centre: Vec::new(), cosine_scale: 1.0, recent: HashMap::new(), older: HashMap::new() }
    }

    pub fn centre_on(&mut self, texts: &[&str]) -> Result<()> {
        self.centre = mean(&self.of(texts)?);
        self.recent.clear();
        Ok(())
    }

    /// Those that are not known yet are encoded together.
    pub fn of(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vector>> {
        if self.recent.len() >= KEPT {
            self.older = std::mem::take(&mut self.recent);
        }
        let keys: Vec<String> = texts.iter().map(|text| short_hash(text.as_ref())).collect();
        let (mut seen, mut new_keys, mut tokens) = (HashSet::new(), Vec::new(), Vec::new());
        for (key, text) in keys.iter().zip(texts) {
            self.recent.extend(self.older.remove_entry(key));
            if !self.recent.contains_key(key) && seen.insert(key) {
                tokens.push(self.encoder.tokens(text.as_ref())?);
                new_keys.push(key.clone());
            }
        }
        for ((key, mut values), tokens) in new_keys.into_iter().zip(self.encoder.encode(&tokens)).zip(tokens) {
            values.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value -= centre);
            self.recent.insert(key, Vector { values: unit(values).into(), is_cut: tokens.is_cut });
        }
        Ok(keys.iter().map(|key| self.recent[key].clone()).collect())
    }
}
