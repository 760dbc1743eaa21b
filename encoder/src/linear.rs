//! A dense layer in 8-bit integers.

use anyhow::{Result, ensure};
use rten_simd::SimdOp;
use rten_vecmath::MinMax;

use crate::kernels::Quantize;
use crate::product::{Matrix, Rows, Scaling};
use crate::weights::Weights;

/// AVX2 adds two products in 16 bits, which larger weights would overflow.
const LARGEST_WEIGHT: f32 = 64.0;

pub(crate) struct Linear {
    inputs: usize,
    matrix: Matrix,
    scaling: Scaling,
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
        Ok(Self::forms(&by_output, bias, 1).remove(0))
    }

    /// The layer in up to `wanted` of the forms that this processor can use, the quickest first.
    fn forms(by_output: &[f32], bias: Vec<f32>, wanted: usize) -> Vec<Self> {
        let inputs = by_output.len() / bias.len();
        let (mut scales, mut rounded, length) = (Vec::new(), Vec::new(), inputs.next_multiple_of(4));
        for row in by_output.chunks(inputs) {
            let (least, most) = MinMax::new(row).dispatch();
            let scale = (most.max(-least) / LARGEST_WEIGHT).max(f32::MIN_POSITIVE);
            rounded.extend(row.iter().map(|weight| (weight / scale + 0.5f32.copysign(*weight)) as i8));
            rounded.resize(rounded.len().next_multiple_of(length), 0);
            scales.push(scale);
        }
        let layer = |matrix| Self { inputs, matrix, scaling: Scaling { scales: scales.clone(), bias: bias.clone() } };
        Matrix::forms(&rounded, length).take(wanted).map(layer).collect()
    }

    /// Puts the result into `out`.
    pub fn apply(&self, rows: &[f32], out: &mut [f32]) {
        self.matrix.multiply(&self.rounded(rows), &self.scaling, out, false);
    }

    /// Adds the result to `out`.
    pub fn add(&self, rows: &[f32], out: &mut [f32]) {
        self.matrix.multiply(&self.rounded(rows), &self.scaling, out, true);
    }

    /// Each row gets a scale of its own, so no token affects another's.
    fn rounded(&self, rows: &[f32]) -> Rows {
        let length = self.inputs.next_multiple_of(4);
        let mut bytes = vec![0; rows.len() / self.inputs * length];
        let quantize = |(row, out)| Quantize { row, out }.dispatch();
        let (scales, zeros) = rows.chunks(self.inputs).zip(bytes.chunks_mut(length)).map(quantize).unzip();
        Rows { bytes, length, scales, zeros }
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
        fn every_form_gives_the_same_which_is_what_floats_give_within_the_rounding(
            (matrix, bias, rows) in (1..70usize, 1..140usize, 1..15usize).prop_flat_map(|(inputs, outputs, tokens)| {
                (values(inputs * outputs), values(outputs), values(inputs * tokens))
            })
        ) {
            let inputs = matrix.len() / bias.len();
            let forms = Linear::forms(&matrix, bias.clone(), usize::MAX);
            let result = |layer: &Linear, rows: &[f32], adds: bool| {
                let mut out = vec![0.5; rows.len() / inputs * bias.len()];
                if adds { layer.add(rows, &mut out) } else { layer.apply(rows, &mut out) };
                out
            };
            for (other, adds) in forms.iter().flat_map(|form| [(form, false), (form, true)]) {
                // MinGW's `fmaf` can be off in the last digit.
                for (got, first) in result(other, &rows, adds).into_iter().zip(result(&forms[0], &rows, adds)) {
                    prop_assert!((got - first).abs() < 1e-5, "{got} {first}");
                }
            }
            for ((row, got), added) in rows.chunks(inputs).zip(result(&forms[0], &rows, false).chunks(bias.len())).zip(result(&forms[0], &rows, true).chunks(bias.len())) {
                prop_assert_eq!(got, result(&forms[0], row, false));
                prop_assert!((added[0] - got[0] - 0.5).abs() < 1e-4);
                for ((weights, bias), got) in matrix.chunks(inputs).zip(&bias).zip(got) {
                    let exact: f32 = weights.iter().zip(row).map(|(weight, input)| weight * input).sum();
                    prop_assert!((dot(weights, row) - exact).abs() < 1e-4);
                    prop_assert!((got - exact - bias).abs() <= inputs as f32 * (1.0 / 128.0 + 1.0 / 127.0));
                }
            }
        }
    }
}
