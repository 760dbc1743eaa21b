//! all-MiniLM-L6-v2: a text in, a unit vector out.

use std::path::Path;
use std::sync::Arc;

use rten::{ModelOptions, OpRegistry, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use tokenizers::{Tokenizer, TruncationParams};

use super::fetch;
use crate::routing::text::head;
use crate::shadow::ShadowError;

const MAX_TOKENS: usize = 256;

#[derive(Debug, Clone)]
pub struct Vector(pub Vec<f32>);

impl Vector {
    pub fn cosine(&self, other: &Self) -> f32 {
        self.0.iter().zip(&other.0).map(|(one, other)| one * other).sum()
    }
}

pub struct Encoder {
    model: rten::Model,
    tokenizer: Tokenizer,
    /// One thread, so that a laptop does not notice.
    threads: Arc<ThreadPool>,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// All of rten's operators would add megabytes to the program, and so to the memory of every `wrap`.
#[rustfmt::skip]
fn transformer_operators() -> OpRegistry {
    rten::op_registry!(
        Add, Cast, Concat, DequantizeLinear, Div, DynamicQuantizeLinear, Erf, Gather, MatMul, MatMulInteger, Mul, Pow,
        ReduceMean, Reshape, Shape, Slice, Softmax, Sqrt, Sub, Transpose, Unsqueeze
    )
}

impl Encoder {
    pub fn load(model_dir: Option<&Path>) -> Result<Self, ShadowError> {
        let (tokenizer, model) = (fetch::TOKENIZER.obtain(model_dir)?, fetch::MODEL.obtain(model_dir)?);
        Self::new(model, &tokenizer)
            .map_err(|error| ShadowError::Unavailable(format!("cannot load the encoder: {error}")))
    }

    fn new(model: Vec<u8>, tokenizer: &[u8]) -> Result<Self, Failure> {
        let mut tokenizer = Tokenizer::from_bytes(tokenizer)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation))?;
        Ok(Self {
            model: ModelOptions::with_ops(transformer_operators()).load(model)?,
            tokenizer,
            threads: Arc::new(ThreadPool::with_num_threads(1)),
        })
    }

    pub fn encode(&self, text: &str) -> Result<Vector, ShadowError> {
        self.run(head(text, 16 * MAX_TOKENS)).map_err(|error| ShadowError::Failed(error.to_string()))
    }

    fn run(&self, text: &str) -> Result<Vector, Failure> {
        let ids: Vec<i32> =
            self.tokenizer.encode_fast(text, true)?.get_ids().iter().map(|id| id.cast_signed()).collect();
        let shape = [1, ids.len()];
        let inputs = vec![
            (self.model.node_id("input_ids")?, NdTensor::from_data(shape, ids).into()),
            (self.model.node_id("attention_mask")?, NdTensor::full(shape, 1i32).into()),
            (self.model.node_id("token_type_ids")?, NdTensor::full(shape, 0i32).into()),
        ];
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        let [states] = self.model.run_n(inputs, [self.model.node_id("last_hidden_state")?], Some(options))?;
        let states: NdTensor<f32, 3> = states.try_into()?;
        let mut sum = vec![0.0; states.size(2)];
        for token in states.into_data().chunks(sum.len()) {
            sum.iter_mut().zip(token).for_each(|(sum, value)| *sum += value);
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        Ok(Vector(sum.into_iter().map(|value| value / length).collect()))
    }
}
