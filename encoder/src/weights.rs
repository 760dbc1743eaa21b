//! A model's tensors by name, from safetensors or from a quantised ONNX export.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use half::{bf16, f16};
use rten_onnx::onnx::{DataType, ModelProto, TensorProto};
use safetensors::{Dtype, SafeTensors};

#[derive(Clone)]
pub(crate) enum Form {
    F32,
    F16,
    Bf16,
    /// With one scale and one zero for the whole tensor.
    U8(f32, f32),
    /// A layer's matrix in ONNX, which has a column and a scale for each output. In safetensors it has a row for each.
    I8(Vec<f32>),
}

/// A matrix, or a vector as a matrix of one row.
#[derive(Clone)]
pub(crate) struct Tensor {
    pub rows: usize,
    pub columns: usize,
    pub form: Form,
    bytes: Bytes,
}

impl Tensor {
    fn new(shape: &[usize], form: Form, bytes: Bytes) -> Option<Self> {
        let (rows, columns) = match *shape {
            [columns] => (1, columns),
            [rows, columns] => (rows, columns),
            _ => return None,
        };
        (rows > 0 && columns > 0).then_some(Self { rows, columns, form, bytes })
    }

    pub fn row(&self, row: usize) -> Vec<f32> {
        let size = self.bytes.len() / self.rows;
        let bytes = &self.bytes[row * size..][..size];
        match &self.form {
            Form::F32 => bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect(),
            Form::F16 => bytes.as_chunks().0.iter().map(|&value| f16::from_le_bytes(value).to_f32()).collect(),
            Form::Bf16 => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).to_f32()).collect(),
            Form::U8(scale, zero) => bytes.iter().map(|&value| (f32::from(value) - zero) * scale).collect(),
            Form::I8(scales) => {
                bytes.iter().zip(scales).map(|(value, scale)| f32::from(value.cast_signed()) * scale).collect()
            }
        }
    }
}

pub struct Weights(HashMap<String, Tensor>);

impl Weights {
    /// The tensors stay in `file`, so of a mapped one only those rows of a large vocabulary that texts use are ever read.
    pub fn from_safetensors(file: Bytes) -> Result<Self> {
        let mut tensors = HashMap::new();
        for (name, view) in SafeTensors::deserialize(&file)?.iter() {
            let form = match view.dtype() {
                Dtype::F32 => Form::F32,
                Dtype::F16 => Form::F16,
                Dtype::BF16 => Form::Bf16,
                _ => continue,
            };
            let name = name.trim_start_matches("bert.").trim_start_matches("roberta.");
            let name = name.replace(".gamma", ".weight").replace(".beta", ".bias");
            tensors.extend(Tensor::new(view.shape(), form, file.slice_ref(view.data())).map(|tensor| (name, tensor)));
        }
        Ok(Self(tensors))
    }

    /// For the default model, whose bytes the caller has checked.
    pub fn from_quantized_onnx(file: Vec<u8>) -> Result<Self> {
        let graph = ModelProto::parse_buf(&file)?.graph.context("it holds no graph")?;
        drop(file);
        let stored: HashMap<&str, &TensorProto> =
            graph.initializer.iter().filter_map(|tensor| Some((tensor.name.as_deref()?, tensor))).collect();
        // A layer's matrix has only a number for a name. The node that uses it has the layer's.
        let layers: HashMap<&str, String> = graph
            .node
            .iter()
            .filter_map(|node| {
                let layer = node.name.as_deref()?.strip_prefix('/')?.strip_suffix("/MatMul_quant")?;
                Some((node.input.get(1)?.as_str(), format!("{}.weight", layer.replace('/', "."))))
            })
            .collect();
        let mut tensors = HashMap::new();
        for (&name, tensor) in &stored {
            let plain = name.trim_end_matches("_quantized");
            let beside = |part| stored.get(format!("{plain}_{part}").as_str()).context("a tensor has no scale");
            let Some(bytes) = &tensor.raw_data else { continue };
            let form = match tensor.data_type {
                Some(DataType::FLOAT) => Form::F32,
                Some(DataType::INT8) => Form::I8(beside("scale")?.float_data.clone()),
                Some(DataType::UINT8) => {
                    match (&beside("scale")?.float_data[..], &beside("zero_point")?.int32_data[..]) {
                        (&[scale], &[zero]) => Form::U8(scale, zero as f32),
                        _ => bail!("{name} is quantised in an unknown way"),
                    }
                }
                _ => continue,
            };
            let shape: Vec<usize> = tensor.dims.iter().map(|&size| size as usize).collect();
            let name = layers.get(name).cloned().unwrap_or_else(|| plain.to_owned());
            tensors.extend(Tensor::new(&shape, form, bytes.take().into()).map(|tensor| (name, tensor)));
        }
        Ok(Self(tensors))
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Tensor> {
        self.0.get(name).with_context(|| format!("the weights have no `{name}`"))
    }

    /// A tensor whose rows must have that length.
    pub(crate) fn table(&self, name: &str, columns: usize) -> Result<&Tensor> {
        let tensor = self.get(name)?;
        ensure!(tensor.columns == columns, "`{name}` does not have the size that config.json implies");
        Ok(tensor)
    }
}
