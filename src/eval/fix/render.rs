//! Repairs in Markdown: each as a diff, with its evidence.

use super::{Attempt, Edit, Repair};
use crate::eval::markdown::bullets;
use crate::eval::score::Score;
use crate::report::markdown::{document, plain, row, table};
use crate::report::text::wrapped;
use crate::routing::model::text::printable;

fn diff(edits: &[Edit]) -> String {
    let side = |mark: &str, text: &str| wrapped(mark, &printable(text, usize::MAX));
    let edit = |edit: &Edit| {
        format!("@@ {} @@\n{}\n{}\n", printable(&edit.place(), 200), side("- ", &edit.before), side("+ ", &edit.after))
    };
    format!("```diff\n{}```", edits.iter().map(edit).collect::<String>())
}

fn section(repair: &Repair) -> Vec<String> {
    let result = match repair.kept() {
        Some(kept) if repair.needs_trial && kept.edits[0].is_hidden => "its rival hidden, and not proven",
        Some(_) if repair.needs_trial => "reworded, and not proven",
        Some(_) => "mended",
        None => "not mended",
    };
    let mut blocks = vec![format!("## {}: {result}", plain(&repair.tool))];
    if let Some(Attempt { edits, held_out: Some(after), controls: Some(controls), .. }) = repair.kept() {
        let evidence =
            format!("Held-out phrasings: {} before, **{after}** after. Controls: {controls} hold.", repair.before);
        blocks.extend([diff(edits), evidence]);
        if repair.needs_trial {
            blocks.push("The host gets these requests wrong and the judge does not, so only a trial can show that the new text helps.".into());
        }
    } else if repair.held_out.is_empty() {
        blocks.push(
            "The writer gave no usable rewording to hold out. Add intents that fail, or try another --writer.".into(),
        );
    } else if repair.attempts.is_empty() {
        blocks.push("No held-out phrasing fails, so no proposal could be shown to help. Add more that fail.".into());
    }
    let before = repair.before;
    let rejections = (1..).zip(&repair.attempts).filter_map(|(number, attempt)| {
        let reason = plain(attempt.rejected.as_ref()?);
        let figures = attempt.held_out.map(|after| format!(" Held-out phrasings: {before} before, {after} after."));
        Some(format!("- Proposal {number} was dropped, since {reason}.{}\n", figures.unwrap_or_default()))
    });
    let mut rows = vec![row(["use", "phrasing", "should reach", "note"])];
    for (role, intents) in [("shown", &repair.shown), ("held out", &repair.held_out)] {
        for intent in intents {
            let note = printable(intent.note.as_deref().unwrap_or_default(), 50);
            rows.push(row([role, &printable(&intent.query, 70), &intent.choice().to_string(), &note]));
        }
    }
    blocks.extend([rejections.collect(), table(rows)]);
    blocks
}

/// `summary` and `next_step` are Markdown already.
pub fn markdown(
    summary: &str,
    [before, after]: [Score; 2],
    repairs: &[Repair],
    notes: &[String],
    next_step: &str,
) -> String {
    let score = if repairs.iter().any(|repair| repair.kept().is_some()) {
        format!("Routed rightly, shown phrasings included: {before} before, **{after}** after.")
    } else {
        format!("Routed rightly: {before}.")
    };
    let blocks = ["# Repairs".into(), summary.into(), score].into_iter().chain(repairs.iter().flat_map(section));
    document(blocks.chain([format!("{}- {next_step}", bullets(notes))]))
}
