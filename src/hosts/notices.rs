//! How a hook shows the user a line at the end of a turn, which the model does not get.

use std::path::Path;

use serde_json::{Value, json};

use crate::system::{command_line, lineage};

#[derive(Debug)]
pub struct Notices {
    pub reply: fn(String) -> Value,
    /// False where a program runs the host. A line would then be spent unseen, or end up in that program's input.
    pub is_attended: fn() -> bool,
}

impl Notices {
    pub(super) const fn by_system_message(is_attended: fn() -> bool) -> Self {
        Self { reply: |line| json!({"systemMessage": line}), is_attended }
    }
}

/// Whether the hook runs below a program of this name that was given one of these words.
pub(super) fn runs_with(program: &str, wanted: &[&str]) -> bool {
    let is_program = |word: &String| Path::new(word).file_stem().is_some_and(|name| name == program);
    let is_wanted = |word: String| wanted.contains(&word.split('=').next().unwrap_or_default());
    let mut commands = lineage::ancestors().into_iter().map(command_line::of);
    commands.any(|words| words.into_iter().skip_while(|word| !is_program(word)).any(is_wanted))
}
