//! The network. A batch's texts lie end to end as rows, without padding; only attention tells them apart.

use anyhow::{Result, bail, ensure};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquareSub};
use serde::Deserialize;

use crate::attention::Attend;
use crate::kernels::unit;
use crate::linear::Linear;
use crate::weights::{Tensor, Weights};

/// A model's `config.json`.
#[derive(Clone, Deserialize, Default)]
#[serde(default)]
pub struct Config {
    pub model_type: String,
    pub hidden_act: String,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub layer_norm_eps: f32,
    pub position_embedding_type: Option<String>,
    /// Whether a text's vector is its first token's state, and not the mean of all.
    #[serde(skip)]
    pub pools_first: bool,
}

impl Config {
    /// The position of a text's first token, if this network can run such a model.
    pub fn first_position(&self) -> Result<usize> {
        let first = match self.model_type.as_str() {
            "bert" => 0,
            "roberta" | "xlm-roberta" => 2,
            other => bail!("its `model_type` is {other:?}, and only bert, roberta and xlm-roberta can be run"),
        };
        let is_plain = self.position_embedding_type.as_deref().is_none_or(|kind| kind == "absolute");
        ensure!(is_plain && self.hidden_act == "gelu", "only absolute positions and the gelu activation can be run");
        let sizes = [self.hidden_size, self.intermediate_size, self.num_attention_heads, self.num_hidden_layers];
        ensure!(
            sizes.iter().all(|size| (1..=16_384).contains(size)) && sizes[0].is_multiple_of(sizes[2]),
            "config.json lacks the network's sizes"
        );
        Ok(first)
    }
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    fn load(config: &Config, weights: &Weights, parent: &str) -> Result<Self> {
        let part = |part| anyhow::Ok(weights.table(&format!("{parent}.LayerNorm.{part}"), config.hidden_size)?.row(0));
        Ok(Self { scale: part("weight")?, bias: part("bias")?, epsilon: config.layer_norm_eps })
    }

    fn apply(&self, rows: &mut [f32]) {
        let width = self.scale.len() as f32;
        for row in rows.chunks_mut(self.scale.len()) {
            let mean = Sum::new(row).dispatch() / width;
            let variance = SumSquareSub::new(row, mean).dispatch() / width;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}

struct Layer {
    query_key_value: Linear,
    attended: Linear,
    attended_norm: Norm,
    up: Linear,
    down: Linear,
    down_norm: Norm,
}

impl Layer {
    fn load(config: &Config, weights: &Weights, number: usize) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let name = |part: &str| format!("encoder.layer.{number}.{part}");
        let views = ["query", "key", "value"].map(|view| name(&format!("attention.self.{view}")));
        Ok(Self {
            query_key_value: Linear::load(weights, &views, width, width)?,
            attended: Linear::load(weights, &[name("attention.output.dense")], width, width)?,
            attended_norm: Norm::load(config, weights, &name("attention.output"))?,
            up: Linear::load(weights, &[name("intermediate.dense")], width, inner)?,
            down: Linear::load(weights, &[name("output.dense")], inner, width)?,
            down_norm: Norm::load(config, weights, &name("output"))?,
        })
    }
}

pub(crate) struct Bert {
    config: Config,
    pub words: Tensor,
    /// With the token type added, which is the same for every token.
    pub positions: Vec<Vec<f32>>,
    norm: Norm,
    layers: Vec<Layer>,
}

impl Bert {
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        let first = config.first_position()?;
        let table = |name| weights.table(&format!("embeddings.{name}_embeddings.weight"), config.hidden_size);
        let (positions, kind) = (table("position")?, table("token_type")?.row(0));
        ensure!(positions.rows >= first + 16, "the model reads too few tokens");
        let places = (first..positions.rows).take(crate::MAX_TOKENS);
        Ok(Self {
            config: config.clone(),
            words: table("word")?.clone(),
            positions: places.map(|place| sum(positions.row(place), &kind)).collect(),
            norm: Norm::load(config, weights, "embeddings")?,
            layers: (0..config.num_hidden_layers).map(|at| Layer::load(config, weights, at)).collect::<Result<_>>()?,
        })
    }

    pub fn encode(&self, texts: &[&[u32]]) -> Vec<Vec<f32>> {
        let Config { hidden_size: width, intermediate_size, num_attention_heads: heads, pools_first, .. } = self.config;
        let (mut states, mut spans) = (Vec::new(), Vec::new());
        for text in texts {
            spans.push(states.len()..states.len() + text.len() * width);
            for (&id, position) in text.iter().zip(&self.positions) {
                states.extend(sum(self.words.row(id as usize), position));
            }
        }
        self.norm.apply(&mut states);
        // The views are done with when the inner layer begins, so one buffer serves both.
        let inner_length = states.len() / width * intermediate_size;
        let (mut attended, mut room) = (vec![0.0; states.len()], vec![0.0; inner_length.max(3 * states.len())]);
        for layer in &self.layers {
            room[..3 * states.len()].fill(0.0);
            layer.query_key_value.add(&states, &mut room[..3 * states.len()]);
            for span in &spans {
                let (views, out) = (&room[3 * span.start..3 * span.end], &mut attended[span.clone()]);
                Attend { views, out, width, heads }.dispatch();
            }
            layer.attended.add(&attended, &mut states);
            layer.attended_norm.apply(&mut states);
            let inner = &mut room[..inner_length];
            inner.fill(0.0);
            layer.up.add(&states, inner);
            Gelu {}.map_mut(inner);
            layer.down.add(inner, &mut states);
            layer.down_norm.apply(&mut states);
        }
        let counted = if pools_first { 1 } else { usize::MAX };
        spans
            .into_iter()
            .map(|span| unit(states[span].chunks(width).take(counted).fold(vec![0.0; width], sum)))
            .collect()
    }
}

fn sum(mut total: Vec<f32>, row: &[f32]) -> Vec<f32> {
    total.iter_mut().zip(row).for_each(|(total, value)| *total += value);
    total
}
