//! The questions of `init` and `doctor` that may go unanswered.

use std::io::{IsTerminal, Write, stdin, stdout};

use anyhow::Result;

use super::print;

pub const WIDTH: usize = 110;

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
