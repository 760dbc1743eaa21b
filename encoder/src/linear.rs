//! A dense layer in 8-bit integers.

use anyhow::{Result, ensure};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams};
use rten_simd::{Isa, SimdOp};
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

use crate::kernels::quantize;
use crate::weights::{Form, Weights};

/// AVX2 adds two products in 16 bits, which larger weights would overflow.
const LARGEST_WEIGHT: f32 = 64.0;

type Multiplier = GemmExecutor<u8, i8, i32>;

pub(crate) struct Linear {
    inputs: usize,
    matrix: PackedBMatrix<i8>,
    /// What each output's sum is multiplied by, and what is then added.
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Linear {
    /// The named layers side by side, as one.
    pub fn load(weights: &Weights, names: &[String], inputs: usize, outputs: usize) -> Result<Self> {
        let (mut by_output, mut bias) = (vec![0.0; names.len() * outputs * inputs], Vec::new());
        for (name, part) in names.iter().zip(by_output.chunks_mut(outputs * inputs)) {
            let tensor = weights.get(&format!("{name}.weight"))?;
            let (shape, (down, across)) = match tensor.form {
                Form::I8(_) => ((inputs, outputs), (1, inputs)),
                _ => ((outputs, inputs), (inputs, 1)),
            };
            ensure!((tensor.rows, tensor.columns) == shape, "`{name}` does not have the size that config.json implies");
            for row in 0..tensor.rows {
                part[row * down..].iter_mut().step_by(across).zip(tensor.row(row)).for_each(|(to, from)| *to = from);
            }
            bias.extend(weights.table(&format!("{name}.bias"), outputs)?.row(0));
        }
        Ok(Self::new(&by_output, bias))
    }

    fn new(by_output: &[f32], bias: Vec<f32>) -> Self {
        let inputs = by_output.len() / bias.len();
        let (mut scales, mut rounded) = (Vec::new(), Vec::new());
        for row in by_output.chunks(inputs) {
            let (least, most) = MinMax::new(row).dispatch();
            let scale = (most.max(-least) / LARGEST_WEIGHT).max(f32::MIN_POSITIVE);
            rounded.extend(row.iter().map(|weight| (weight / scale + 0.5f32.copysign(*weight)) as i8));
            scales.push(scale);
        }
        let weights = NdTensorView::from_data([bias.len(), inputs], rounded.as_slice());
        Self { inputs, matrix: Multiplier::new().prepack_b(weights.transposed()), scales, bias }
    }

    /// Adds the result to `out`. Each row is rounded by a scale of its own, so no token affects another's.
    pub fn add(&self, rows: &[f32], out: &mut [f32]) {
        Add { layer: self, rows, out }.dispatch();
    }
}

struct Add<'a> {
    layer: &'a Linear,
    rows: &'a [f32],
    out: &'a mut [f32],
}

impl SimdOp for Add<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { layer: Linear { inputs, matrix, scales, bias }, rows, out } = self;
        let count = rows.len() / inputs;
        let (mut bytes, mut row_scales, mut zeros) = (vec![0; rows.len()], vec![0.0; count], vec![0; count]);
        for (at, (row, bytes)) in rows.chunks(*inputs).zip(bytes.chunks_mut(*inputs)).enumerate() {
            (row_scales[at], zeros[at]) = quantize(isa, row, bytes);
        }
        let bytes = GemmInputA::Unpacked(NdTensorView::from_data([count, *inputs], bytes.as_slice()));
        let options = GemmUninitOptions { a_quant: Some(QuantParams { zero_point: &zeros }), ..Default::default() };
        let mut room = Box::new_uninit_slice(out.len());
        let sums = Multiplier::new().gemm_uninit(&mut room, bytes, GemmInputB::Packed(matrix), options);
        let sums = sums.expect("the sizes were checked at loading");
        // The compiler makes vector instructions of this loop, which turns the integer sums into results.
        for ((out, sums), row_scale) in out.chunks_mut(bias.len()).zip(sums.chunks(bias.len())).zip(row_scales) {
            for (((out, &sum), scale), bias) in out.iter_mut().zip(sums).zip(scales).zip(bias) {
                *out = (sum as f32).mul_add(scale * row_scale, *out + bias);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::dot;

    /// Often at the ends of the range, where an overflow would show.
    fn values(count: usize) -> impl Strategy<Value = Vec<f32>> {
        vec(prop_oneof![Just(1.0f32), Just(-1.0), -1.0f32..1.0], count)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_gives_what_floats_give_within_the_rounding(
            (matrix, bias, rows) in (1..70usize, 1..140usize, 1..15usize).prop_flat_map(|(inputs, outputs, tokens)| {
                (values(inputs * outputs), values(outputs), values(inputs * tokens))
            })
        ) {
            let inputs = matrix.len() / bias.len();
            let layer = Linear::new(&matrix, bias.clone());
            let result = |rows: &[f32]| {
                let mut out = vec![0.5; rows.len() / inputs * bias.len()];
                layer.add(rows, &mut out);
                out
            };
            for (row, got) in rows.chunks(inputs).zip(result(&rows).chunks(bias.len())) {
                prop_assert_eq!(got, result(row));
                for ((weights, bias), got) in matrix.chunks(inputs).zip(&bias).zip(got) {
                    let exact: f32 = weights.iter().zip(row).map(|(weight, input)| weight * input).sum();
                    prop_assert!((dot(weights, row) - exact).abs() < 1e-4);
                    prop_assert!((got - 0.5 - exact - bias).abs() <= inputs as f32 * (1.0 / 128.0 + 1.0 / 127.0));
                }
            }
        }
    }
}
