//! The ways in which host and shadow differed, the commonest first.

use std::cmp::Reverse;

use crate::report::series::{Cell, SeriesReport};

const MOST_SHOWN: usize = 15;

pub struct Confusions<'a> {
    pub ranked: Vec<&'a Cell>,
    pub left_out: usize,
    /// The turns of the commonest, against which the others' bars are drawn.
    pub most: u64,
}

pub fn of(series: &SeriesReport) -> Confusions<'_> {
    let mut ranked: Vec<&Cell> = series.matrix.iter().filter(|cell| cell.host != cell.shadow).collect();
    ranked.sort_by_key(|cell| Reverse(cell.turns));
    let (left_out, most) = (ranked.len().saturating_sub(MOST_SHOWN), ranked.first().map_or(0, |cell| cell.turns));
    ranked.truncate(MOST_SHOWN);
    Confusions { ranked, left_out, most }
}
