use std::io::{BufWriter, Write};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{Selection, open};
use crate::config::Model;
use crate::report::text::table;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::TurnRecord;
use crate::routing::model::text::printable;
use crate::routing::model::turn::Route;
use crate::routing::stats::counted::CountedPair;
use crate::store::{Filter, Judge};
use crate::system::{notice, timestamp, to_the_minute};

/// List the recorded turns, oldest first
#[derive(Args)]
pub struct Turns {
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    /// The shadow whose verdict to show, where a turn has several [default: the first that is configured]
    #[arg(long, value_parser = Model::parse)]
    model: Option<Model>,
    /// Only the turns of this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the turns that this model of the host or the agent took
    #[arg(long, value_name = "NAME")]
    host_model: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

impl Turns {
    pub async fn run(self) -> Result<()> {
        let (_, settings, store) = open().await?;
        let first_shadow = Some(self.model.unwrap_or(settings.shadow.model).to_string());
        let filter = Filter { first_shadow, judge: Judge::First, ..self.selection.filter(&store, 0).await? };
        let (mut out, mut rows) = (BufWriter::new(std::io::stdout()), vec![header()]);
        let show = |turn: &TurnRecord, pair: CountedPair| {
            let admits = |wanted: &Option<String>, name: &Option<String>| wanted.is_none() || wanted == name;
            let is_shown = pair.is_first && admits(&self.agent, &turn.agent) && admits(&self.host_model, &turn.model);
            if is_shown && self.json {
                writeln!(out, "{}", as_json(turn, &pair.with_given_verdict(turn)))?;
            } else if is_shown {
                rows.push(as_row(turn, &pair.with_given_verdict(turn), filter.first_shadow.as_ref()));
            }
            Ok(())
        };
        store.each_pair(&filter, show).await?;
        if rows.len() > 1 {
            write!(out, "{}", table("", rows))?;
        } else if !self.json && self.agent.or(self.host_model).is_some() {
            notice("no turn has that agent or model; `routewatch turns --json` shows each turn's");
        } else if !self.json {
            notice("no turns; `routewatch report` says what is missing");
        }
        Ok(out.flush()?)
    }
}

fn as_json(turn: &TurnRecord, pair: &CountedPair) -> serde_json::Value {
    let calls = pair.calls.iter().map(|call| Choice::parse(call));
    let (tools, operations): (Vec<_>, Vec<_>) = calls.map(|call| (call.tool, call.operation)).unzip();
    let [pick, corrected_to] =
        [&pair.shadow_pick, &pair.detail.corrected_to].map(|name| name.as_deref().map(Choice::parse));
    let is_read = pair.is_named || (turn.had_text() && !turn.is_open());
    json!({
        "id": turn.id(),
        "time": timestamp(turn.at),
        "server": pair.server,
        "host": pair.host,
        "agent": pair.agent,
        "model": pair.model,
        "session": turn.session(),
        "source": pair.source,
        "text": turn.text(),
        "named": is_read.then_some(pair.is_named),
        "route": pair.route,
        "calls": tools,
        "operations": operations,
        "commands": pair.commands,
        "search": pair.search,
        "shadow": pair.shadow,
        "shadow_pick": pick.map(|pick| pick.tool),
        "shadow_operation": pick.and_then(|pick| pick.operation),
        "verdict": pair.verdict,
        "skipped": pair.skipped,
        "corrected": pair.is_corrected,
        "corrected_to": corrected_to.map(|right| right.tool),
        "corrected_to_operation": corrected_to.and_then(|right| right.operation),
        "flaky": pair.verdict.map(|_| pair.is_flaky),
    })
}

pub fn header() -> Vec<String> {
    ["TIME (UTC)", "SERVER", "HOST CALLED", "SHADOW", "VERDICT", "TEXT"].map(String::from).to_vec()
}

pub fn as_row(turn: &TurnRecord, pair: &CountedPair, wanted_shadow: Option<&String>) -> Vec<String> {
    let called = match pair.route {
        Some(Route::Called) => pair.calls.join(", "),
        Some(route) => {
            format!("({})", pair.detail.instead.as_ref().map_or(route.to_string(), |step| step.tool.clone()))
        }
        None => "-".into(),
    };
    let (pick, verdict) = match (pair.verdict, pair.skipped) {
        (Some(Verdict::Unsure), _) => ("-", Verdict::Unsure.to_string()),
        (Some(verdict), _) => (pair.shadow_pick.as_deref().unwrap_or("(none)"), verdict.to_string()),
        (None, Some(skip)) => ("-", format!("({skip})")),
        (None, None) => ("-", "(waiting)".into()),
    };
    let verdict = if pair.is_corrected && pair.is_disputed() { format!("{verdict}, corrected") } else { verdict };
    let other = pair.shadow.as_ref().filter(|&shadow| Some(shadow) != wanted_shadow);
    let verdict = other.map_or(verdict.clone(), |shadow| format!("{verdict} by {}", printable(shadow, 40)));
    let time = to_the_minute(&timestamp(turn.at));
    let text = printable(turn.text().unwrap_or(if pair.is_text_dropped { "(not kept)" } else { "-" }), 60);
    vec![time, printable(&pair.server, 20), printable(&called, 32), printable(pick, 32), verdict, text]
}
