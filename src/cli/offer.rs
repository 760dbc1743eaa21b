//! What `init` and `doctor` say of the language models that the user has.

use std::io::Write;

use anyhow::Result;

use super::print;
use crate::config::{DAILY_BUDGET, Home, Settings};
use crate::monitor::daemon;
use crate::setup::shadows;

/// Only the number of a model, typed in answer, is consent. It blocks.
pub fn language_model(home: &Home, may_ask: bool) -> Result<()> {
    let Ok(Settings { shadow, .. }) = Settings::load(home) else { return Ok(()) };
    let found = if shadow.models().any(|model| model.provider().is_some()) { Vec::new() } else { shadows::find() };
    if found.is_empty() {
        return Ok(());
    }
    let (requests, tokens) =
        (shadow.daily_requests.unwrap_or(DAILY_BUDGET.requests), shadow.daily_tokens.unwrap_or(DAILY_BUDGET.tokens));
    let list: String =
        found.iter().enumerate().map(|(at, one)| format!("  {}. {}: {}\n", at + 1, one.model, one.terms)).collect();
    print(format!(
        "\nThe {} shadow decides only plain requests. For the full rate you have:\n{list}\
         It would be sent the redacted text of sampled turns, with the servers' tool lists: at most {requests} requests\n\
         and {tokens} tokens a day. With hooks, that includes prompts that had nothing to do with a server.\n",
        shadow.model
    ))?;
    if !may_ask {
        return print("To use one, run `routewatch doctor` in a terminal, or set `model` under [shadow].\n");
    }
    print("Type its number to use one, or Enter for none: ")?;
    std::io::stdout().flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let Some(chosen) = answer.trim().parse::<usize>().ok().and_then(|number| found.get(number.checked_sub(1)?)) else {
        return print("\nThe shadow stays as it is.\n");
    };
    chosen.choose(home)?;
    // It reads its settings when it starts, and the next traffic starts it.
    daemon::stop(home)?;
    print(format!("\nThe shadow is now {}, in {}.\n", chosen.model, home.config().display()))
}
