//! The private choice, in which a language model only writes examples: how `init` makes it, and what `doctor` says of it.

use anyhow::Result;

use super::dialogue::paragraph;
use super::offer::{roughly, titles};
use crate::config::{Home, Model, Settings, ShadowSettings, pause};
use crate::eval::writing;
use crate::hosts::places::Places;
use crate::monitor::daemon;
use crate::monitor::lacking::{self, Lack};
use crate::routing::Millis;
use crate::routing::judge::attempts::Rounds;
use crate::routing::judge::batching::Estimate;
use crate::routing::model::text::{counted, printable};
use crate::setup::checkup::Findings;
use crate::setup::shadows::{self, Available};
use crate::store::Store;
use crate::system::{self, notice, timestamp, to_the_minute};

pub const WHAT_IS_SENT: &str = "tools' names, descriptions and parameters and the servers' instructions";
const TOKENS_AN_EXAMPLE: usize = 12;

pub fn whose_lists(hosts: &[String]) -> String {
    if hosts.is_empty() { "every server's tool list".into() } else { format!("the tool lists of {}", titles(hosts)) }
}

/// What the examples that are lacking would take, if there are any.
pub async fn cost(store: &Store, writer: &ShadowSettings, settings: &Settings) -> Result<Option<String>> {
    let (mut tools, mut requests, mut tokens) = (0, 0, 0);
    for (catalog, wanted) in lacking::find(store, writer, &settings.privacy).await?.iter().flat_map(|lack| &lack.wanted)
    {
        let orders = writing::orders(wanted.values());
        let (own_requests, bytes) = writing::forecast(catalog, &orders);
        tools += wanted.len();
        requests += own_requests;
        tokens += bytes / Estimate::BYTES_A_TOKEN as usize;
        tokens += orders.iter().map(|order| order.texts() * TOKENS_AN_EXAMPLE).sum::<usize>();
    }
    let (requests, tokens) = (counted(requests, "request"), roughly(tokens as u64));
    Ok((tools > 0).then(|| format!("about {requests} and {tokens} tokens for {}", counted(tools, "tool"))))
}

/// Makes a model the writer for the tool lists of some hosts, or of all if none is given. No language model stays a shadow.
pub fn save(home: &Home, chosen: &Available, hosts: &[String]) -> Result<()> {
    let old = Settings::load(home)?.shadow;
    let (mut kept, dropped): (Vec<Model>, _) = old.models().cloned().partition(|model| model.provider().is_none());
    if !kept.iter().any(Model::learns) {
        kept.retain(|model| !model.is_screen());
        kept.insert(0, Model::DEFAULT);
    }
    chosen.choose_as_writer(home, &kept, hosts)?;
    daemon::stop(home)?;
    let dropped: String = dropped.iter().map(|model| format!(" {model} is no longer a shadow.")).collect();
    paragraph(&format!(
        "The shadow is {}, on this machine.{dropped} {} writes its examples from {}, and gets no turn. That is saved in {}.",
        kept.iter().find(|model| model.learns()).unwrap_or(&kept[0]),
        chosen.model,
        whose_lists(hosts),
        Places::here()?.show(&home.config())
    ))?;
    let new = Settings::load(home)?.shadow;
    if new.models().ne(&kept) || new.writer != Model::parse(&chosen.model).ok() || new.hosts != hosts {
        notice("a ROUTEWATCH_SHADOW_ variable overrides that in this shell; unset it");
    }
    Ok(())
}

/// `doctor`'s lines on the writer, and on each server's examples.
pub async fn check(found: &mut Findings, home: &Home, settings: &Settings, store: &Store) -> Result<()> {
    found.section("Examples");
    let writer = settings.shadow.for_writer();
    if let (Some(model), None) = (&settings.shadow.writer, &writer) {
        let cure = "Add `embedded` to `model` under [shadow], or remove `writer`.";
        found.problem(format!("writer: {model} is not asked, since no shadow learns from examples"), cure);
    }
    let Some(writer) = writer else {
        if settings.shadow.models().any(Model::learns) && !store.examples().await?.is_empty() {
            for lack in lacking::find(store, &settings.shadow, &settings.privacy).await? {
                found.fine(share_taught(&lack));
            }
        }
        return Ok(());
    };
    let (name, now, own) = (writer.model.to_string(), system::now(), writer.clone());
    let attempts = store.attempts(&name).await?;
    match (tokio::task::spawn_blocking(move || shadows::try_out(&own)).await?, &attempts.outage) {
        (Err(error), _) => found.problem("writer: does not work", error),
        (Ok(()), Some(outage)) => found.problem(
            format!("writer: {name} answers now, but the last attempt failed: {}", outage.cause),
            "`routewatch serve --once` tries again at once.",
        ),
        (Ok(()), None) => {
            found.fine(format!("writer: {name} answers; it gets {}, and no turn", whose_lists(&writer.hosts)))
        }
    }
    let (limit, spent) = (writer.budget().unwrap_or_default(), store.spent(&name, now).await?);
    let wait = if pause::is_paused(home) {
        "the pause to end"
    } else if spent.requests >= limit.requests || spent.tokens >= limit.tokens {
        "tomorrow's budget"
    } else {
        "the monitor, or `routewatch serve --once`"
    };
    for lack in lacking::find(store, &writer, &settings.privacy).await? {
        let reasons = why_lacking(&lack, &attempts.of(&lack.server), wait, now);
        found.fine([vec![share_taught(&lack)], reasons].concat().join("; "));
    }
    Ok(())
}

fn share_taught(lack: &Lack) -> String {
    let all = lack.taught + lack.withheld + lack.restless + lack.wordings().count();
    format!("{}: examples for {} of {}", printable(&lack.server, 80), lack.taught, counted(all, "tool"))
}

/// `wait` is what a tool that is due waits for.
fn why_lacking(lack: &Lack, rounds: &Rounds, wait: &str, now: Millis) -> Vec<String> {
    let given_up = lack.wordings().filter(|wording| rounds.has_given_up(wording)).count();
    let waiting = match lack.due_at(rounds).filter(|at| *at > now).map(|at| to_the_minute(&timestamp(at))) {
        Some(time) if rounds.failure.is_some() => format!("waiting until {time} UTC"),
        Some(time) => format!("waiting until {time} UTC, since its tools change often"),
        None => format!("waiting for {wait}"),
    };
    let counts = [
        (lack.wordings().count() - given_up, waiting.as_str()),
        (given_up, "given up"),
        (lack.restless, "left out for text that is new at each start"),
        (lack.withheld, "not sent, as `hosts` or `servers` under [shadow] says"),
    ];
    let mut reasons =
        Vec::from_iter(counts.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("{count} {why}")));
    if let Some(cause) = &rounds.failure
        && lack.wordings().any(|wording| rounds.tries.contains_key(wording))
    {
        reasons.push(format!("the writer gave nothing for some, since {cause}"));
    }
    reasons
}
