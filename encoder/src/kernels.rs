//! Loops over rows, in the widest vector instructions that the processor has.

use rten_simd::ops::{BitOps, FloatOps, NarrowSaturate, NumOps};
use rten_simd::{Isa, Simd, SimdOp};

struct Dot<'a>(&'a [f32], &'a [f32]);

impl SimdOp for Dot<'_> {
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let ops = isa.f32();
        let (mut one, mut other) = (self.0.chunks_exact(ops.len()), self.1.chunks_exact(ops.len()));
        let mut sum = ops.zero();
        for (one, other) in one.by_ref().zip(other.by_ref()) {
            sum = ops.mul_add(ops.load(one), ops.load(other), sum);
        }
        ops.sum(ops.mul_add(ops.load_pad(one.remainder()).0, ops.load_pad(other.remainder()).0, sum))
    }
}

pub fn dot(one: &[f32], other: &[f32]) -> f32 {
    assert_eq!(one.len(), other.len());
    Dot(one, other).dispatch()
}

/// Scales a vector to length 1.
pub fn unit(mut values: Vec<f32>) -> Vec<f32> {
    let length = dot(&values, &values).sqrt().max(f32::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= length);
    values
}

/// Rounds a row to bytes that span its range, and returns their scale and the byte that stands for zero.
#[inline(always)]
pub(crate) fn quantize<I: Isa>(isa: I, row: &[f32], out: &mut [u8]) -> (f32, u8) {
    let (floats, integers) = (isa.f32(), isa.i32());
    let width = floats.len();
    let (mut least, mut most) = (floats.zero(), floats.zero());
    for block in row.chunks_exact(4 * width) {
        let [a, b, c, d] = floats.load_many::<4>(block);
        least = floats.min(least, floats.min(floats.min(a, b), floats.min(c, d)));
        most = floats.max(most, floats.max(floats.max(a, b), floats.max(c, d)));
    }
    let whole = row.len() - row.len() % (4 * width);
    let rest = row[whole..].iter().copied();
    let least = least.to_array().into_iter().chain(rest.clone()).fold(0.0, f32::min);
    let most = most.to_array().into_iter().chain(rest).fold(0.0, f32::max);
    let scale = ((most - least) / 255.0).max(f32::MIN_POSITIVE);
    let zero = (0.5 - least / scale) as u8;

    let (factor, shift) = (floats.splat(scale.recip()), floats.splat(zero.into()));
    for (block, out) in row.chunks_exact(4 * width).zip(out.chunks_exact_mut(4 * width)) {
        // A closure here would be compiled without the vector instructions.
        let mut rounded = [integers.zero(); 4];
        for (rounded, values) in rounded.iter_mut().zip(block.chunks_exact(width)) {
            *rounded = floats.to_int_round(floats.mul_add(floats.load(values), factor, shift));
        }
        let [a, b, c, d] = rounded;
        let bytes = isa.i16().narrow_saturate(integers.narrow_saturate(a, b), integers.narrow_saturate(c, d));
        isa.u8().store(bytes, out);
    }
    for (value, out) in row[whole..].iter().zip(&mut out[whole..]) {
        *out = (value / scale + f32::from(zero)).round() as u8;
    }
    (scale, zero)
}
