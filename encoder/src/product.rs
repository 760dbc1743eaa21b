//! Multiplies rows of bytes by a layer's weights, and scales the sums as they come.
//!
//! On x86 it is done here, from the rows as they lie. rten-gemm, which does it elsewhere, first copies the rows into an
//! order of its own and then writes all the sums out, which took a seventh of the encoder's time.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams};
use rten_tensor::NdTensorView;

#[cfg(target_arch = "x86_64")]
use crate::x86;

type Multiplier = GemmExecutor<u8, i8, i32>;

/// Rows of bytes. A value is its byte, less its row's zero, times its row's scale.
pub(crate) struct Rows {
    pub bytes: Vec<u8>,
    /// Of a row. It is a multiple of 4.
    pub length: usize,
    pub scales: Vec<f32>,
    pub zeros: Vec<u8>,
}

/// What each output's sum is multiplied by, and what is then added.
pub(crate) struct Scaling {
    pub scales: Vec<f32>,
    pub bias: Vec<f32>,
}

pub(crate) enum Matrix {
    #[cfg(target_arch = "x86_64")]
    X86(x86::Panels),
    Portable(PackedBMatrix<i8>),
}

impl Matrix {
    /// The weights in each form that this processor can use, the quickest first. Each output has a row of `length`.
    pub fn forms(by_output: &[i8], length: usize) -> impl Iterator<Item = Self> {
        let portable = std::iter::once_with(move || {
            let weights = NdTensorView::from_data([by_output.len() / length, length], by_output);
            Self::Portable(Multiplier::new().prepack_b(weights.transposed()))
        });
        #[cfg(target_arch = "x86_64")]
        return x86::Panels::forms(by_output, length).map(Self::X86).chain(portable);
        #[cfg(not(target_arch = "x86_64"))]
        portable
    }

    /// Adds each row's result to its row of `out`, or puts it there.
    pub fn multiply(&self, rows: &Rows, scaling: &Scaling, out: &mut [f32], adds: bool) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(panels) => panels.multiply(rows, scaling, out, adds),
            Self::Portable(weights) => {
                let (mut room, outputs) = (Vec::with_capacity(out.len()), scaling.bias.len());
                let bytes = NdTensorView::from_data([rows.zeros.len(), rows.length], rows.bytes.as_slice());
                let options =
                    GemmUninitOptions { a_quant: Some(QuantParams { zero_point: &rows.zeros }), ..Default::default() };
                let room = &mut room.spare_capacity_mut()[..out.len()];
                let sums = Multiplier::new().gemm_uninit(
                    room,
                    GemmInputA::Unpacked(bytes),
                    GemmInputB::Packed(weights),
                    options,
                );
                let sums = sums.expect("the sizes were checked at loading");
                for ((out, sums), row_scale) in out.chunks_mut(outputs).zip(sums.chunks(outputs)).zip(&rows.scales) {
                    for (((out, &sum), scale), bias) in out.iter_mut().zip(sums).zip(&scaling.scales).zip(&scaling.bias)
                    {
                        *out = (sum as f32).mul_add(scale * row_scale, if adds { *out + bias } else { *bias });
                    }
                }
            }
        }
    }
}
