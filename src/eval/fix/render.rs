//! Repairs in Markdown: each as a diff, with its evidence.

use super::{Attempt, Edit, Repair};
use crate::eval::score::Score;
use crate::intents::suite::Intent;
use crate::report::markdown::{document, plain, row, table};
use crate::routing::model::text::printable;

fn diff(edits: &[Edit]) -> String {
    let side = |mark: &str, text: &str| {
        let text = printable(text, usize::MAX);
        textwrap::fill(&text, textwrap::Options::new(110).initial_indent(mark).subsequent_indent(mark))
    };
    let edit = |edit: &Edit| {
        format!("@@ {} @@\n{}\n{}\n", printable(&edit.place(), 200), side("- ", &edit.before), side("+ ", &edit.after))
    };
    format!("```diff\n{}```", edits.iter().map(edit).collect::<String>())
}

fn section(repair: &Repair) -> Vec<String> {
    let result = match repair.kept() {
        Some(_) if repair.needs_trial => "reworded, and not proven",
        Some(_) => "mended",
        None => "not mended",
    };
    let mut blocks = vec![format!("## {}: {result}", plain(&repair.tool))];
    if let Some(Attempt { edits, held_out: Some(after), controls: Some(controls), .. }) = repair.kept() {
        let evidence =
            format!("Held-out phrasings: {} before, **{after}** after. Controls: {controls} hold.", repair.before);
        blocks.extend([diff(edits), evidence]);
        blocks.extend(repair.needs_trial.then(|| {
            "The host gets these requests wrong and the judge does not, so only a trial can show that the new text helps.".into()
        }));
    } else if repair.held_out.is_empty() {
        blocks.push(
            "The writer gave no usable rewording to hold out. Add intents that fail, or try another --writer.".into(),
        );
    } else if repair.attempts.is_empty() {
        blocks.push("No held-out phrasing fails, so no proposal could be shown to help. Add more that fail.".into());
    }
    let rejections = (1..).zip(&repair.attempts).filter_map(|(number, attempt)| {
        let figures =
            attempt.held_out.map(|after| format!(" Held-out phrasings: {} before, {after} after.", repair.before));
        Some(format!(
            "- Proposal {number} was dropped, since {}.{}\n",
            plain(attempt.rejected.as_ref()?),
            figures.unwrap_or_default()
        ))
    });
    let line = |role: &str, intent: &Intent| {
        row([
            role,
            &printable(&intent.query, 70),
            &intent.choice().to_string(),
            &printable(intent.note.as_deref().unwrap_or_default(), 50),
        ])
    };
    let rows = repair
        .shown
        .iter()
        .map(|intent| line("shown", intent))
        .chain(repair.held_out.iter().map(|intent| line("held out", intent)));
    blocks.extend([
        rejections.collect(),
        table(std::iter::once(row(["use", "phrasing", "should reach", "note"])).chain(rows)),
    ]);
    blocks
}

pub fn markdown(summary: &str, [before, after]: [Score; 2], repairs: &[Repair], notes: &[String]) -> String {
    let score = match repairs.iter().any(|repair| repair.kept().is_some()) {
        true => format!("Routed rightly, shown phrasings included: {before} before, **{after}** after."),
        false => format!("Routed rightly: {before}."),
    };
    let notes = notes.iter().map(|note| format!("- {}\n", plain(note))).collect();
    let blocks = ["# Repairs".into(), plain(summary), score].into_iter().chain(repairs.iter().flat_map(section));
    document(blocks.chain([notes]))
}
