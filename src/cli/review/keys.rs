//! A reviewer's answers: single keys in a terminal, or the same characters from a pipe.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::Result;
use console::{Key, Term};

use crate::cli::print;

/// It also stands for the end of the input, Escape and Ctrl-C.
pub const QUIT: char = 'q';

pub fn is_piped() -> bool {
    !io::stdin().is_terminal()
}

fn next_key() -> Result<char> {
    if is_piped() {
        let mut byte = [0];
        return Ok(if io::stdin().read(&mut byte)? == 0 { QUIT } else { byte[0].into() });
    }
    let terminal = [Term::stdout(), Term::stderr()].into_iter().find(Term::is_term);
    Ok(match terminal.map(|terminal| terminal.read_key_raw()).transpose()? {
        Some(Key::Char('\u{4}') | Key::Escape | Key::CtrlC) | None => QUIT,
        Some(Key::Char(key)) => key,
        Some(_) => '\0',
    })
}

/// Offers some keys, each with what it does, and waits for one of them.
pub fn choose(choices: &[(char, String)]) -> Result<char> {
    let name = |key: char| if key == ' ' { "space".into() } else { key.to_string() };
    let offered: Vec<String> = choices.iter().map(|(key, meaning)| format!("[{}] {meaning}", name(*key))).collect();
    print(format!("  {}  [q] quit\n", offered.join("  ")))?;
    loop {
        let key = next_key()?.to_ascii_lowercase();
        if key == QUIT || choices.iter().any(|(own, _)| *own == key) {
            return Ok(key);
        }
    }
}

pub fn line(prompt: &str) -> Result<String> {
    print(prompt)?;
    io::stdout().flush()?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    // Piped keys may each have a line of their own.
    if is_piped() && line.trim().is_empty() {
        io::stdin().read_line(&mut line)?;
    }
    Ok(line.trim().into())
}
