//! Saying what a run will cost before it starts.

use anyhow::Result;

use crate::config::Model;
use crate::routing::judge::batching::Estimate;
use crate::routing::model::text::counted;
use crate::system::notice;

/// A run of more requests than this is large.
const MOST_UNASKED: u64 = 50;

/// Says what a language model will be sent, and asks before a large run if a person is there to answer.
pub fn agrees(requests: u64, bytes: u64, model: &Model, is_agreed: bool) -> Result<bool> {
    if model.provider().is_none() || requests == 0 {
        return Ok(true);
    }
    let tokens = counted(bytes.div_ceil(Estimate::BYTES_A_TOKEN), "token");
    notice(format!("{model} will get about {} and {tokens}", counted(requests, "request")));
    if is_agreed || requests <= MOST_UNASKED || !super::dialogue::has_person() {
        return Ok(true);
    }
    super::confirm("Go on?")
}
