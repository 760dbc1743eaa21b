//! How `init` and `doctor` offer the language models that the user has, and how one becomes the shadow or the writer.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use indicatif::HumanCount;

use super::dialogue::{self, paragraph};
use super::{block_on, print, writer};
use crate::config::{Home, Model, Settings, ShadowSettings};
use crate::hosts::places::Places;
use crate::hosts::{self, Host, transcripts};
use crate::monitor::daemon;
use crate::monitor::replay::Worker;
use crate::routing::judge::budget::Spend;
use crate::routing::model::text::{counted, printable, series};
use crate::routing::{DAY, Millis};
use crate::setup::shadows::{self, Available};
use crate::store::{Filter, Store};
use crate::system::notice;

/// The daily cost is worked out from about this many of the latest turns.
const TURNS_FOR_COST: usize = 500;
/// This is about the average of ten people's transcripts, batched as live traffic is.
const TYPICAL_COST: &str = "A typical day of 20 turns takes about 15 requests and 40,000 tokens.";
/// The filesystem server's 13 tools took 2 requests, with 16 KB in them and 10 KB in a model's replies.
const TYPICAL_COST_OF_EXAMPLES: &str = "about 2 requests and 6,000 tokens for a dozen tools";

/// What a language model is chosen for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Shadow,
    Writer,
}

/// Who answers the offer.
#[derive(Clone, Copy, PartialEq)]
pub enum Answerer {
    Nobody,
    /// Only the number of a model is consent, and no second question is put.
    Script,
    Person,
}

/// Offers the models unless one is in use, and returns whether one was chosen. This blocks.
pub fn language_model(home: &Home, set_up: &[&'static Host], answerer: Answerer) -> Result<bool> {
    let Ok(settings) = Settings::load(home) else { return Ok(false) };
    if settings.shadow.models().any(|model| model.provider().is_some()) {
        return Ok(false);
    }
    let found = shadows::find();
    if found.is_empty() {
        return Ok(false);
    }
    // A user who has made the private choice is not asked again, since Enter would then give their words away.
    if settings.shadow.for_writer().is_some() {
        let command = format!("routewatch init --shadow {}", found[0].model);
        print(format!("\nA language model could judge whole conversations, and would get your words:\n  {command}\n"))?;
        return Ok(false);
    }
    let turns = from_store(home, &settings, async |store| store.hosts_and_times().await);
    let offer = Offer { home, settings, found, set_up, turns, answerer };
    let recommended = offer.recommended()?;
    offer.show(recommended)?;
    if answerer == Answerer::Nobody {
        print("To use one, run `routewatch init --shadow MODEL`, or `routewatch doctor` in a terminal.\n")?;
        return Ok(false);
    }
    let Some((chosen, role)) = offer.ask(recommended)? else {
        print("\nNo language model gets your words. `routewatch doctor` offers one again.\n")?;
        return Ok(false);
    };
    let hosts = offer.ask_for_hosts(chosen, role)?;
    print(format!("\nTrying {} with a question that holds nothing of yours.\n", chosen.model))?;
    if let Err(error) = shadows::try_out(&Settings::default().shadow.with_model(Model::parse(&chosen.model).ok())) {
        print(format!("{} does not work, so the shadow stays as it is: {error:#}\n", chosen.model))?;
        return Ok(false);
    }
    match role {
        Role::Shadow => save(home, chosen, &hosts)?,
        Role::Writer => writer::save(home, chosen, &hosts)?,
    }
    Ok(true)
}

/// Makes a model the shadow for the turns of some hosts, or of all if none is given.
pub fn save(home: &Home, chosen: &Available, hosts: &[String]) -> Result<()> {
    let model = Model::parse(&chosen.model).map_err(anyhow::Error::msg)?;
    let is_language_model = model.provider().is_some();
    let old = Settings::load(home)?.shadow;
    let mut kept: Vec<Model> = old.models().filter(|model| model.provider().is_none()).cloned().collect();
    if !is_language_model || (hosts.is_empty() && old.further_models.is_empty() && old.model.is_screen()) {
        kept.clear();
    } else if !hosts.is_empty() && kept.is_empty() {
        kept.push(Model::DEFAULT);
    }
    chosen.choose(home, &kept, hosts)?;
    daemon::stop(home)?;
    let mut said = format!("The shadow is now {model}");
    if is_language_model {
        said += &format!(", for {}", whose_turns(hosts));
    }
    if let ([local, ..], [_, ..]) = (&kept[..], hosts) {
        said += &format!("; {local} judges the others on this machine");
    }
    if let Some(writer) = &old.writer {
        said += &format!(". {writer} writes no more examples");
    }
    paragraph(&format!("{said}. That is saved in {}.", Places::here()?.show(&home.config())))?;
    let new = Settings::load(home)?.shadow;
    if new.model != model || new.hosts != hosts {
        notice("a ROUTEWATCH_SHADOW_ variable overrides that in this shell; unset it");
    }
    Ok(())
}

pub fn whose_turns(hosts: &[String]) -> String {
    if hosts.is_empty() { "every host's turns".into() } else { format!("the turns of {}", titles(hosts)) }
}

pub fn titles(hosts: &[String]) -> String {
    let title = |id: &String| hosts::find(id).map_or_else(|| printable(id, 40), |host| host.title.into());
    series(&Vec::from_iter(hosts.iter().map(title)), "and")
}

/// The offer can be made without the store, so it makes none, and one that fails is only named.
fn from_store<T: Default>(home: &Home, settings: &Settings, read: impl AsyncFnOnce(&Store) -> Result<T>) -> T {
    if !Store::has_anything(home, &settings.store) {
        return T::default();
    }
    let outcome = block_on(async { read(&Store::current(home, &settings.store).await?).await });
    outcome.inspect_err(|error| notice(format!("your history cannot be read: {error:#}"))).unwrap_or_default()
}

pub fn daily_limit(settings: &ShadowSettings) -> String {
    let limits = settings.budget().map(|Spend { requests, tokens }| [(requests, "request"), (tokens, "token")]);
    let limits = limits.into_iter().flatten().filter(|(most, _)| *most < u64::MAX);
    let limits: Vec<String> = limits.map(|(most, unit)| counted(HumanCount(most), unit)).collect();
    if limits.is_empty() { "any number of requests".into() } else { format!("at most {} a day", limits.join(" and ")) }
}

/// With two significant digits, since it is an estimate.
pub fn roughly(number: u64) -> HumanCount {
    let unit = 10_u64.pow(number.max(1).ilog10().saturating_sub(1));
    HumanCount((number + unit / 2) / unit * unit)
}

struct Offer<'a> {
    home: &'a Home,
    settings: Settings,
    found: Vec<Available>,
    set_up: &'a [&'static Host],
    /// The host and time of each stored turn that can be judged, the latest first.
    turns: Vec<(Option<String>, Millis)>,
    answerer: Answerer,
}

impl Offer<'_> {
    /// The host whose login a model is, if that host is set up.
    fn own_host(&self, one: &Available) -> Option<&'static Host> {
        one.host.filter(|own| self.set_up.contains(own))
    }

    /// The hosts whose turns a model gets if it is chosen. A limit that the user has set is not lifted unasked.
    fn hosts_for(&self, one: &Available) -> Vec<String> {
        match self.own_host(one) {
            Some(host) if self.answerer == Answerer::Person => vec![host.id.into()],
            _ => self.settings.shadow.hosts.clone(),
        }
    }

    /// The login of the host with most history, be that imported or not.
    fn recommended(&self) -> Result<Option<&Available>> {
        let places = Places::here()?;
        let rank = |host: &Host| {
            let folders = host.history.into_iter().flat_map(|history| (history.folders)(&places));
            let files: usize = folders.map(|folder| transcripts::files_in(&folder).len()).sum();
            Reverse((self.turns.iter().filter(|(own, _)| own.as_deref() == Some(host.id)).count(), files))
        };
        let logins = self.found.iter().filter_map(|one| Some((one, self.own_host(one)?)));
        Ok(logins.min_by_key(|(_, host)| rank(host)).map(|(one, _)| one))
    }

    /// What the hosts' latest turns would have cost live, on an average day on which there were any.
    fn daily_cost(&self, one: &Available) -> String {
        let shadow = ShadowSettings { hosts: self.hosts_for(one), ..self.settings.shadow.clone() };
        let Ok(model) = Model::parse(&one.model) else { return TYPICAL_COST.into() };
        let own = shadow.clone().with_model(Some(model.clone()));
        let seen = self.turns.iter().filter(|(host, _)| own.may_see(host.as_deref()));
        let days: BTreeSet<Millis> = seen.take(TURNS_FOR_COST).map(|(_, at)| at.div_euclid(DAY)).collect();
        let Some(first_day) = days.first() else { return TYPICAL_COST.into() };
        let all = from_store(self.home, &self.settings, async |store| {
            let filter = Filter { since: first_day * DAY, ..Filter::default() };
            Worker::for_stored(self.home, store, &shadow, model, filter)?.estimate(Some(shadow.batch_wait)).await
        });
        if all.turns == 0 {
            return TYPICAL_COST.into();
        }
        let daily = |count: u64, noun| counted(roughly(count.div_ceil(days.len() as u64)), noun);
        format!(
            "By your history, a day of {} takes about {} and {}.",
            daily(all.turns, "turn"),
            daily(all.requests, "request"),
            daily(all.tokens(), "token")
        )
    }

    fn show(&self, recommended: Option<&Available>) -> Result<()> {
        print("\n")?;
        let local = &self.settings.shadow.model;
        let beside = if local.is_screen() {
            format!("Without one, {local} judges just short, plain requests, which are few. You have:")
        } else {
            format!("Beside {local}, you have:")
        };
        paragraph(&format!("Only a language model can judge whole conversations. {beside}"))?;
        for (number, one) in (1..).zip(&self.found) {
            let limit = daily_limit(&self.settings.shadow.clone().with_model(Model::parse(&one.model).ok()));
            let mut lines = vec![
                format!("{number}. {}: {}.", one.model, one.terms),
                format!("It gets {}, and uses {limit}.", whose_turns(&self.hosts_for(one))),
            ];
            if recommended.is_some_and(|best| best.model == one.model) {
                lines.push(format!("Recommended. {}", self.daily_cost(one)));
            }
            let options = textwrap::Options::new(dialogue::WIDTH).initial_indent("  ").subsequent_indent("     ");
            print(textwrap::fill(&lines.join("\n"), options) + "\n")?;
        }
        paragraph(
            "It is sent your redacted prompts, also those that concern no server, with the names of called tools \
             and the servers' tool lists. It gets the ends of the replies only if you set `keep_replies`.",
        )?;
        if !self.has_private_choice() {
            return Ok(());
        }
        let one = recommended.unwrap_or(&self.found[0]);
        let own = ShadowSettings { hosts: self.hosts_for(one), ..self.settings.shadow.clone() };
        let own = own.with_model(Model::parse(&one.model).ok());
        let cost = from_store(self.home, &self.settings, async |store| writer::cost(store, &own, &self.settings).await);
        let how = match (self.answerer, self.found.len()) {
            (Answerer::Person, 1) => "type p".into(),
            (Answerer::Person, _) => format!("type p for {}, or p and a number", one.model),
            _ => "`routewatch init --writer MODEL`".into(),
        };
        paragraph(&format!(
            "\nThe private choice ({how}): the model never sees a turn. It is sent only the {}, and writes examples for \
             {local} once: {}. {local} then judges more short, plain requests. In a coding host, which has tools of \
             its own, that adds almost nothing.",
            writer::WHAT_IS_SENT,
            cost.as_deref().unwrap_or(TYPICAL_COST_OF_EXAMPLES)
        ))
    }

    fn has_private_choice(&self) -> bool {
        self.settings.shadow.model.learns()
    }

    fn ask<'a>(&'a self, recommended: Option<&'a Available>) -> Result<Option<(&'a Available, Role)>> {
        let by_enter = if self.answerer == Answerer::Person { recommended } else { None };
        let takes_p = self.answerer == Answerer::Person && self.has_private_choice();
        let question = match by_enter {
            Some(one) if self.found.len() == 1 => format!("Use {}? [Y/n]", one.model),
            Some(one) => format!("Use {}? [Y/n, or another's number]", one.model),
            None => "Type its number to use one, or Enter for none:".into(),
        };
        let numbered = |text: &str| self.found.get(text.trim().parse::<usize>().ok()?.checked_sub(1)?);
        let as_shadow = |one: Option<&'a Available>| Ok(one.map(|one| (one, Role::Shadow)));
        while let Some(answer) = dialogue::answer(&question)? {
            match answer.as_str() {
                _ if numbered(&answer).is_some() || self.answerer == Answerer::Script => {
                    return as_shadow(numbered(&answer));
                }
                "n" | "no" | "none" => break,
                "" => return as_shadow(by_enter),
                "y" | "yes" if by_enter.is_some() => return as_shadow(by_enter),
                "p" | "private" if takes_p => return Ok(Some((recommended.unwrap_or(&self.found[0]), Role::Writer))),
                _ if takes_p && let Some(one) = answer.strip_prefix('p').and_then(numbered) => {
                    return Ok(Some((one, Role::Writer)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// A host's own login gets other hosts' turns or tool lists only after a question that names them.
    fn ask_for_hosts(&self, chosen: &Available, role: Role) -> Result<Vec<String>> {
        let own = self.hosts_for(chosen);
        if self.answerer != Answerer::Person || self.own_host(chosen).is_none() {
            return Ok(own);
        }
        let traffic = from_store(self.home, &self.settings, async |store| Ok(store.activity().await?.traffic));
        let seen = traffic.keys().filter_map(|(host, _)| host.as_deref());
        let all: BTreeSet<&str> = self.set_up.iter().map(|host| host.id).chain(seen).collect();
        let others: Vec<String> = all.into_iter().map(String::from).filter(|id| !own.contains(id)).collect();
        if others.is_empty() && traffic.keys().all(|(host, _)| host.is_some()) {
            return Ok(own);
        }
        let named = if others.is_empty() { String::new() } else { format!("of {}, ", titles(&others)) };
        let question = match role {
            Role::Shadow => format!("Also send it the turns {named}of the API and of any host that comes later?"),
            Role::Writer => {
                format!("Also send it the tool lists {named}of a proxy's callers and of any host that comes later?")
            }
        };
        Ok(if dialogue::agrees(&question, false)? { Vec::new() } else { own })
    }
}
