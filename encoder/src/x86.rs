//! The product of bytes and weights in AVX-512 or AVX2 with VNNI, or in plain AVX2.

use std::arch::x86_64::*;

use crate::product::{Rows, Scaling};

/// A vector of 32-bit sums.
///
/// # Safety
/// The processor must have the type's instructions, and a pointer must have a whole vector behind it.
trait Sums: Copy {
    const LANES: usize;
    unsafe fn splat(value: i32) -> Self;
    unsafe fn load(from: *const i8) -> Self;
    /// Adds to each lane the products of its four bytes and its four weights.
    unsafe fn add_products(self, bytes: Self, weights: Self) -> Self;
}

impl Sums for __m512i {
    const LANES: usize = 16;

    #[inline(always)]
    unsafe fn splat(value: i32) -> Self {
        unsafe { _mm512_set1_epi32(value) }
    }

    #[inline(always)]
    unsafe fn load(from: *const i8) -> Self {
        unsafe { _mm512_loadu_si512(from.cast()) }
    }

    #[inline(always)]
    unsafe fn add_products(self, bytes: Self, weights: Self) -> Self {
        unsafe { _mm512_dpbusd_epi32(self, bytes, weights) }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Narrow<const HAS_VNNI: bool>(__m256i);

impl<const HAS_VNNI: bool> Sums for Narrow<HAS_VNNI> {
    const LANES: usize = 8;

    #[inline(always)]
    unsafe fn splat(value: i32) -> Self {
        Self(unsafe { _mm256_set1_epi32(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const i8) -> Self {
        Self(unsafe { _mm256_loadu_si256(from.cast()) })
    }

    #[inline(always)]
    unsafe fn add_products(self, bytes: Self, weights: Self) -> Self {
        Self(unsafe {
            match HAS_VNNI {
                true => _mm256_dpbusd_avx_epi32(self.0, bytes.0, weights.0),
                false => {
                    let pairs = _mm256_maddubs_epi16(bytes.0, weights.0);
                    _mm256_add_epi32(self.0, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
                }
            }
        })
    }
}

#[derive(Clone, Copy)]
enum Instructions {
    Vnni,
    NarrowVnni,
    Avx2,
}

/// Four weights for each of 16 outputs. A vector that crossed a cache line would load at half the speed.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([[i8; 4]; 16]);

/// Weights in panels of as many outputs as the registers hold. A panel has four inputs' weights after four inputs'.
pub(crate) struct Panels {
    instructions: Instructions,
    lines: Vec<Line>,
    length: usize,
    /// The sum of each output's weights, by which a row's zero is taken out.
    totals: Vec<i32>,
}

impl Panels {
    pub fn forms(by_output: &[i8], length: usize) -> impl Iterator<Item = Self> {
        let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let (is_wide, has_wide_vnni) = (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx512vnni"));
        let known = [
            (is_wide && has_wide_vnni).then_some((Instructions::Vnni, 64)),
            is_x86_feature_detected!("avxvnni").then_some((Instructions::NarrowVnni, 16)),
            // With AVX-512 but no VNNI, rten-gemm has the wider vectors.
            (!is_wide || has_wide_vnni).then_some((Instructions::Avx2, 16)),
        ];
        known.into_iter().flatten().filter(move |_| has_avx2).map(move |(instructions, width): (_, usize)| {
            let (outputs, steps) = (by_output.len() / length, length / 4);
            let mut lines = vec![Line([[0; 4]; 16]); outputs.next_multiple_of(width) * steps / 16];
            for (output, weights) in by_output.chunks(length).enumerate() {
                for (step, &four) in weights.as_chunks().0.iter().enumerate() {
                    let place = (output / width * steps + step) * width + output % width;
                    lines[place / 16].0[place % 16] = four;
                }
            }
            let totals = by_output.chunks(length).map(|weights| weights.iter().map(|&weight| i32::from(weight)).sum());
            Self { instructions, lines, length, totals: totals.collect() }
        })
    }

    pub fn multiply(&self, rows: &Rows, scaling: &Scaling, out: &mut [f32], adds: bool) {
        #[target_feature(enable = "avx512f,avx512vnni,avx2,fma")]
        fn in_vnni(panels: &Panels, rows: &Rows, scaling: &Scaling, out: &mut [f32], adds: bool) {
            // SAFETY: the instructions are enabled.
            unsafe { panels.in_tiles::<__m512i, 6, 4>(rows, scaling, out, adds) }
        }
        #[target_feature(enable = "avxvnni,avx2,fma")]
        fn in_narrow_vnni(panels: &Panels, rows: &Rows, scaling: &Scaling, out: &mut [f32], adds: bool) {
            // SAFETY: the instructions are enabled.
            unsafe { panels.in_tiles::<Narrow<true>, 6, 2>(rows, scaling, out, adds) }
        }
        #[target_feature(enable = "avx2,fma")]
        fn in_avx2(panels: &Panels, rows: &Rows, scaling: &Scaling, out: &mut [f32], adds: bool) {
            // SAFETY: the instructions are enabled.
            unsafe { panels.in_tiles::<Narrow<false>, 4, 2>(rows, scaling, out, adds) }
        }
        // SAFETY: `forms` has found the instructions.
        unsafe {
            match self.instructions {
                Instructions::Vnni => in_vnni(self, rows, scaling, out, adds),
                Instructions::NarrowVnni => in_narrow_vnni(self, rows, scaling, out, adds),
                Instructions::Avx2 => in_avx2(self, rows, scaling, out, adds),
            }
        }
    }

    /// Works out `ROWS` rows of one panel at a time. `VECTORS` of `S` must make a panel's width.
    ///
    /// # Safety
    /// The processor must have the instructions of `S`.
    #[inline(always)]
    unsafe fn in_tiles<S: Sums, const ROWS: usize, const VECTORS: usize>(
        &self,
        rows: &Rows,
        scaling: &Scaling,
        out: &mut [f32],
        adds: bool,
    ) {
        let (width, steps, outputs, count) = (VECTORS * S::LANES, self.length / 4, self.totals.len(), rows.zeros.len());
        for (panel, first) in self.lines.chunks_exact(width * steps / 16).zip((0..).step_by(width)) {
            let columns = first..outputs.min(first + width);
            for top in (0..count).step_by(ROWS) {
                // Past the last row, that row is worked out again and left unused.
                let bytes: [&[u8]; ROWS] =
                    std::array::from_fn(|row| &rows.bytes[(top + row).min(count - 1) * self.length..][..self.length]);
                // SAFETY: each row has `steps` fours of bytes, and the panel has `width` times as many of weights.
                let tile = unsafe { tile::<S, ROWS, VECTORS>(bytes, panel.as_ptr().cast(), steps) };
                for (row, sums) in (top..count).zip(&tile) {
                    // SAFETY: the vectors are `width` integers side by side.
                    let sums = unsafe { std::slice::from_raw_parts(sums.as_ptr().cast::<i32>(), columns.len()) };
                    let (zero, row_scale) = (i32::from(rows.zeros[row]), rows.scales[row]);
                    let sums = sums.iter().zip(&self.totals[columns.clone()]);
                    let scaling = scaling.scales[columns.clone()].iter().zip(&scaling.bias[columns.clone()]);
                    let out = out[row * outputs..][columns.clone()].iter_mut();
                    for ((out, (sum, total)), (scale, bias)) in out.zip(sums).zip(scaling) {
                        *out = ((sum - zero * total) as f32)
                            .mul_add(scale * row_scale, if adds { *out + bias } else { *bias });
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn tile<S: Sums, const ROWS: usize, const VECTORS: usize>(
    rows: [&[u8]; ROWS],
    panel: *const i8,
    steps: usize,
) -> [[S; VECTORS]; ROWS] {
    unsafe {
        let (mut tile, mut weights) = ([[S::splat(0); VECTORS]; ROWS], [S::splat(0); VECTORS]);
        for step in 0..steps {
            for (vector, weights) in weights.iter_mut().enumerate() {
                *weights = S::load(panel.add((step * VECTORS + vector) * 4 * S::LANES));
            }
            for (sums, row) in tile.iter_mut().zip(rows) {
                let bytes = S::splat(row.as_ptr().cast::<i32>().add(step).read_unaligned());
                for (sums, weights) in sums.iter_mut().zip(weights) {
                    *sums = sums.add_products(bytes, weights);
                }
            }
        }
        tile
    }
}
