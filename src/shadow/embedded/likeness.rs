//! How alike two requests are, and which examples explain a request.

use routewatch_encoder::dot;

use super::vectors::Vector;
use crate::shadow::ranking;

const BLOCKS: usize = 32;
/// The regression is fitted on so many of the nearest examples.
const NEIGHBOURS: usize = 96;
const RIDGE: f32 = 0.3;
const SWEEPS: usize = 30;
/// Spelling counts for the rest.
const SHARE_OF_MEANING: f32 = 0.35;

/// A text by its meaning and by its spelling, which carries the jargon and the typos that an encoder does not know.
pub struct Point {
    pub vector: Vector,
    /// A bit for each run of two to five letters.
    runs: [u64; BLOCKS],
    length: f32,
}

impl Point {
    /// The text is generalized, or else two requests would be alike for naming the same file.
    pub fn new(text: &str, vector: Vector) -> Self {
        let mut letters = vec!['^', ' '];
        for word in text.to_lowercase().split(|letter: char| !letter.is_alphanumeric()) {
            if !word.is_empty() {
                letters.extend(word.chars().chain([' ']));
            }
        }
        let mut runs = [0u64; BLOCKS];
        for run in (2..=5).flat_map(|size| letters.windows(size)) {
            // The standard library's hash may differ between versions, and answers must not.
            let hash =
                run.iter().fold(0u32, |hash, &letter| (hash ^ letter as u32).wrapping_mul(0x9e37_79b1).rotate_left(15));
            let bit = hash as usize % (64 * BLOCKS);
            runs[bit / 64] |= 1 << (bit % 64);
        }
        let count: u32 = runs.iter().map(|block| block.count_ones()).sum();
        Self { vector, runs, length: (count.max(1) as f32).sqrt() }
    }

    /// It is 1 for the same text, and near 0 for unrelated ones.
    pub fn likeness(&self, other: &Self) -> f32 {
        let shared: u32 = self.runs.iter().zip(&other.runs).map(|(one, other)| (one & other).count_ones()).sum();
        let spelling = shared as f32 / (self.length * other.length);
        SHARE_OF_MEANING * self.vector.cosine(&other.vector) + (1.0 - SHARE_OF_MEANING) * spelling
    }
}

pub struct Neighbour {
    pub place: usize,
    pub likeness: f32,
    pub weight: f32,
}

/// The examples that are most like a request, in that order, each with its weight in a kernel ridge regression.
///
/// Examples that say the same share one weight, so what counts is what tells them apart. Since it is fitted around the
/// request, there is no model to train again when the servers or the examples change.
pub fn explain(request: &Point, examples: &[&Point]) -> Vec<Neighbour> {
    let likeness: Vec<f32> = examples.iter().map(|example| example.likeness(request)).collect();
    let mut nearest = ranking(&likeness);
    nearest.truncate(NEIGHBOURS);
    let mut kernel = vec![vec![1.0 + RIDGE; nearest.len()]; nearest.len()];
    for (row, &one) in nearest.iter().enumerate() {
        for (column, &other) in nearest[..row].iter().enumerate() {
            kernel[row][column] = examples[one].likeness(examples[other]);
            kernel[column][row] = kernel[row][column];
        }
    }
    // This is the method of Gauss and Seidel.
    let mut weights = vec![0.0; nearest.len()];
    for _ in 0..SWEEPS {
        for (row, &example) in nearest.iter().enumerate() {
            weights[row] += (likeness[example] - dot(&kernel[row], &weights)) / (1.0 + RIDGE);
        }
    }
    nearest
        .into_iter()
        .zip(weights)
        .map(|(place, weight)| Neighbour { place, likeness: likeness[place], weight })
        .collect()
}
