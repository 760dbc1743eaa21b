//! Attention within one text. Each lane of a vector is one token's query, so nothing is summed across lanes.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;

/// How many sums grow side by side, so that none waits for its own last step.
const AT_ONCE: usize = 4;

pub(crate) struct Attend<'a> {
    /// Each row is a token's query, key and value.
    pub views: &'a [f32],
    pub out: &'a mut [f32],
    pub width: usize,
    pub heads: usize,
}

/// Makes each vector of `out` the sum of `vectors`, weighted by `weights[place * down + index * across]`.
#[inline(always)]
fn combine<I: Isa>(isa: I, vectors: &[I::F32], weights: &[f32], (down, across): (usize, usize), out: &mut [I::F32]) {
    let (ops, last) = (isa.f32(), out.len() - 1);
    for (first, out) in (0..).step_by(AT_ONCE).zip(out.chunks_mut(AT_ONCE)) {
        let starts: [usize; AT_ONCE] = std::array::from_fn(|place| last.min(first + place) * down);
        let mut sums = [ops.zero(); AT_ONCE];
        for (index, &vector) in vectors.iter().enumerate() {
            for (sum, start) in sums.iter_mut().zip(starts) {
                *sum = ops.mul_add(ops.splat(weights[start + index * across]), vector, *sum);
            }
        }
        for (place, sum) in sums.into_iter().enumerate() {
            if let Some(out) = out.get_mut(place) {
                *out = sum;
            }
        }
    }
}

impl SimdOp for Attend<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { views, out, width, heads } = self;
        let (ops, tokens, size, stride) = (isa.f32(), out.len() / width, width / heads, 3 * width);
        let (lanes, scale) = (ops.len(), ops.splat((size as f32).sqrt().recip()));
        let (mut by_lane, mut vectors, mut scores) =
            (vec![0.0; width * lanes], vec![ops.zero(); size], vec![ops.zero(); tokens]);
        for (queries, out) in views.chunks(lanes * stride).zip(out.chunks_mut(lanes * width)) {
            for (lane, query) in queries.chunks(stride).enumerate() {
                by_lane.chunks_exact_mut(lanes).zip(query).for_each(|(lanes, &value)| lanes[lane] = value);
            }
            for (head, by_lane) in by_lane.chunks_mut(size * lanes).enumerate() {
                for (vector, lanes) in vectors.iter_mut().zip(by_lane.chunks_exact(lanes)) {
                    *vector = ops.mul(ops.load(lanes), scale);
                }
                combine(isa, &vectors, &views[width + head * size..], (stride, 1), &mut scores);
                // Closures here would be compiled without the vector instructions.
                let (mut most, mut total) = (scores[0], ops.zero());
                for &score in &scores {
                    most = ops.max(most, score);
                }
                for score in &mut scores {
                    *score = Exp {}.eval(isa, ops.sub(*score, most));
                    total = ops.add(total, *score);
                }
                combine(isa, &scores, &views[2 * width + head * size..], (1, stride), &mut vectors);
                let share = ops.div(ops.one(), total);
                for (&vector, lanes) in vectors.iter().zip(by_lane.chunks_exact_mut(lanes)) {
                    ops.store(ops.mul(vector, share), lanes);
                }
            }
            for (lane, out) in out.chunks_mut(width).enumerate() {
                out.iter_mut().zip(by_lane.chunks_exact(lanes)).for_each(|(out, lanes)| *out = lanes[lane]);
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

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_is_the_softmax_of_the_scaled_products_applied_to_the_values(
            (heads, size, views) in (1..4usize, 1..7usize, 1..40usize).prop_flat_map(|(heads, size, tokens)| {
                (Just(heads), Just(size), vec(-3.0f32..3.0, 3 * heads * size * tokens))
            })
        ) {
            let (width, mut out) = (heads * size, vec![f32::NAN; views.len() / 3]);
            Attend { views: &views, out: &mut out, width, heads }.dispatch();
            for (place, got) in out.into_iter().enumerate() {
                let (token, column) = (place / width, place % width);
                let start = column / size * size;
                let query = &views[token * 3 * width + start..][..size];
                let weight = |row: &[f32]| (dot(query, &row[width + start..][..size]) / (size as f32).sqrt()).exp();
                let mixed: f32 = views.chunks(3 * width).map(|row| weight(row) * row[2 * width + column]).sum();
                prop_assert!((got - mixed / views.chunks(3 * width).map(weight).sum::<f32>()).abs() < 1e-4);
            }
        }
    }
}
