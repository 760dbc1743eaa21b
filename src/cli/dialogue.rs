//! The questions that commands ask.

use std::io::{IsTerminal, Write, stdin, stdout};

use anyhow::{Context, Result};

use super::print;
use crate::config::Model;
use crate::routing::judge::batching::Estimate;
use crate::routing::model::text::counted;
use crate::system::notice;

pub const WIDTH: usize = 110;
/// A run of more requests than this is large.
const MOST_UNASKED: u64 = 50;

/// Whether somebody sees the questions and types the answers. Only then may Enter mean yes.
pub fn has_person() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

pub fn paragraph(text: &str) -> Result<()> {
    print(textwrap::fill(text, WIDTH) + "\n")
}

/// The answer in lower case, or none at the end of the input.
pub fn answer(question: &str) -> Result<Option<String>> {
    print(format!("{question} "))?;
    stdout().flush()?;
    let mut answer = String::new();
    if stdin().read_line(&mut answer)? == 0 {
        return print("\n").map(|()| None);
    }
    Ok(Some(answer.trim().to_lowercase()))
}

/// The end of the input is never consent.
pub fn agrees(question: &str, is_recommended: bool) -> Result<bool> {
    let by_enter = is_recommended && has_person();
    let answer = answer(&format!("{question} {}", if by_enter { "[Y/n]" } else { "[y/N]" }))?;
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.as_str()) || (by_enter && answer.is_empty())))
}

/// For a question that must be answered.
pub fn confirm(question: &str) -> Result<bool> {
    let answer = answer(&format!("{question} [y/N]"))?;
    let answer = answer.context("no answer came, so nothing was changed; --yes does it without asking")?;
    Ok(["y", "yes"].contains(&answer.as_str()))
}

/// Says what a language model will be sent, and asks before a large run if a person is there to answer.
pub fn agrees_to_send(requests: u64, bytes: u64, model: &Model, is_agreed: bool) -> Result<bool> {
    if model.provider().is_none() || requests == 0 {
        return Ok(true);
    }
    let tokens = counted(bytes.div_ceil(Estimate::BYTES_A_TOKEN), "token");
    notice(format!("{model} will get about {} and {tokens}", counted(requests, "request")));
    Ok(is_agreed || requests <= MOST_UNASKED || !has_person() || confirm("Go on?")?)
}
