//! What `init` and `doctor` say of the language models that the user has.

use std::io::Write;

use anyhow::Result;

use super::print;
use crate::config::Model;
use crate::config::{Home, Settings, ShadowSettings};
use crate::monitor::daemon;
use crate::routing::budget::Spend;
use crate::setup::shadows::{self, Available};

/// Only the number of a model, typed in answer, is consent. It blocks.
pub fn language_model(home: &Home, may_ask: bool) -> Result<()> {
    let Ok(Settings { shadow, .. }) = Settings::load(home) else { return Ok(()) };
    let found = if shadow.models().any(|model| model.provider().is_some()) { Vec::new() } else { shadows::find() };
    if found.is_empty() {
        return Ok(());
    }
    let limit = |model: &str| {
        let Some(Spend { requests, tokens }) = shadow.clone().with_model(Model::parse(model).ok()).budget() else {
            return String::new();
        };
        let limits = [(requests, "requests"), (tokens, "tokens")].into_iter().filter(|(most, _)| *most < u64::MAX);
        let limits: Vec<String> = limits.map(|(most, unit)| format!("{most} {unit}")).collect();
        if limits.is_empty() { "with no daily limit".into() } else { format!("at most {} a day", limits.join(" and ")) }
    };
    let option = |(at, one): (usize, &Available)| {
        format!("  {}. {}: {};\n     {}\n", at + 1, one.model, one.terms, limit(&one.model))
    };
    let list: String = found.iter().enumerate().map(option).collect();
    print(format!(
        "\nThe {} shadow decides only plain requests. For the full rate you have:\n{list}\
         It would be sent the redacted text of sampled turns and of the two before each, with the servers' tool lists.\n\
         With hooks, that includes prompts that had nothing to do with a server.\n",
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
    if let Err(error) = shadows::try_out(&ShadowSettings::default().with_model(Model::parse(&chosen.model).ok())) {
        return print(format!("\n{} does not work, so the shadow stays as it is: {error:#}\n", chosen.model));
    }
    let kept: Vec<String> =
        shadow.models().map(Model::to_string).filter(|_| !shadow.further_models.is_empty()).collect();
    chosen.choose(home, &kept)?;
    daemon::stop(home)?;
    print(format!(
        "\nThe shadow is now {}, in {}.\nA monitor that was running has been stopped. Traffic or `routewatch serve` starts it anew.\n",
        chosen.model,
        home.config().display()
    ))
}
