//! A dense layer in 8-bit integers.

use anyhow::{Result, ensure};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams};
use rten_simd::SimdOp;
use rten_tensor::NdTensorView;
use rten_vecmath::MinMax;

use crate::kernels::{AddScaled, Quantize};
use crate::weights::Weights;

/// AVX2 adds two products in 16 bits, which larger weights would overflow.
const LARGEST_WEIGHT: f32 = 64.0;

type Multiplier = GemmExecutor<u8, i8, i32>;

pub(crate) struct Linear {
    matrix: PackedBMatrix<i8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Linear {
    /// The named layers side by side, as one.
    pub fn load(weights: &Weights, names: &[String], inputs: usize, outputs: usize) -> Result<Self> {
        let (mut by_output, mut bias) = (vec![0.0; names.len() * outputs * inputs], Vec::new());
        for (name, part) in names.iter().zip(by_output.chunks_mut(outputs * inputs)) {
            let tensor = weights.get(&format!("{name}.weight"))?;
            let (shape, (down, across)) =
                if tensor.is_transposed { ((inputs, outputs), (1, inputs)) } else { ((outputs, inputs), (inputs, 1)) };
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
        let (mut scales, mut rounded) = (Vec::new(), Vec::with_capacity(by_output.len()));
        for row in by_output.chunks(inputs) {
            let (least, most) = MinMax::new(row).dispatch();
            let scale = (most.max(-least) / LARGEST_WEIGHT).max(f32::MIN_POSITIVE);
            rounded.extend(row.iter().map(|weight| (weight / scale + 0.5f32.copysign(*weight)) as i8));
            scales.push(scale);
        }
        let by_output = NdTensorView::from_data([bias.len(), inputs], rounded.as_slice());
        Self { matrix: Multiplier::new().prepack_b(by_output.transposed()), scales, bias }
    }

    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let mut out = vec![0.0; rows.len() / self.matrix.rows() * self.bias.len()];
        self.add(rows, &mut out);
        out
    }

    /// Adds the result to `out`. Each row gets a scale of its own, so no token affects another's.
    pub fn add(&self, rows: &[f32], out: &mut [f32]) {
        let (inputs, outputs) = (self.matrix.rows(), self.bias.len());
        let mut rounded = vec![0; rows.len()];
        let quantize = |(row, out)| Quantize { row, out }.dispatch();
        let (row_scales, zeros): (Vec<f32>, Vec<u8>) =
            rows.chunks(inputs).zip(rounded.chunks_mut(inputs)).map(quantize).unzip();
        let mut room = Vec::with_capacity(out.len());
        let rounded = GemmInputA::Unpacked(NdTensorView::from_data([zeros.len(), inputs], rounded.as_slice()));
        let options = GemmUninitOptions { a_quant: Some(QuantParams { zero_point: &zeros }), ..Default::default() };
        let sums = Multiplier::new()
            .gemm_uninit(
                &mut room.spare_capacity_mut()[..out.len()],
                rounded,
                GemmInputB::Packed(&self.matrix),
                options,
            )
            .expect("the sizes were checked at loading");
        for ((out, sums), row_scale) in out.chunks_mut(outputs).zip(sums.chunks(outputs)).zip(row_scales) {
            AddScaled { out, sums, row_scale, scales: &self.scales, bias: &self.bias }.dispatch();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::dot;

    /// Often at the ends of the range, where an overflow would show.
    fn values(count: usize) -> impl Strategy<Value = Vec<f32>> {
        vec(prop_oneof![Just(1.0f32), Just(-1.0), -1.0f32..1.0], count)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn integers_give_what_floats_give_within_their_rounding(
            (matrix, bias, rows) in (1..70usize, 1..40usize, 1..9usize).prop_flat_map(|(inputs, outputs, tokens)| {
                (values(inputs * outputs), values(outputs), values(inputs * tokens))
            })
        ) {
            let inputs = matrix.len() / bias.len();
            let layer = Linear::new(&matrix, bias.clone());
            for (row, got) in rows.chunks(inputs).zip(layer.apply(&rows).chunks(bias.len())) {
                prop_assert_eq!(got, layer.apply(row));
                for ((weights, bias), got) in matrix.chunks(inputs).zip(&bias).zip(got) {
                    let exact: f32 = weights.iter().zip(row).map(|(weight, input)| weight * input).sum();
                    prop_assert!((dot(weights, row) - exact).abs() < 1e-4);
                    prop_assert!((got - exact - bias).abs() <= inputs as f32 * (1.0 / 128.0 + 1.0 / 127.0));
                }
            }
        }
    }
}
