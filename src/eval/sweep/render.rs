//! A sweep as a table, and as a plot in text or SVG.

use anyhow::Result;
use askama::Template;

use super::{Kind, Point, Sweep, TRIES};
use crate::eval::markdown::{at_least, bullets, verbatim};
use crate::eval::score::Score;
use crate::report::figures::percent;
use crate::report::markdown::{document, plain, row, table};
use crate::routing::model::text::{counted, printable};

const BAR: f64 = 40.0;
/// Of one chart's area for data, and of the cell that it stands in.
const PLOT: (f64, f64) = (240.0, 150.0);
const CELL: (usize, usize) = (320, 240);

fn title(point: &Point) -> &'static str {
    match point.kind {
        Kind::NearDuplicate => "near-duplicates",
        Kind::Unrelated => "unrelated tools",
        Kind::Wrapped => "other servers' tools",
    }
}

fn by_model(sweep: &Sweep) -> impl Iterator<Item = &[Point]> {
    sweep.points.chunk_by(|one, other| one.model == other.model)
}

fn by_kind(points: &[Point]) -> impl Iterator<Item = &[Point]> {
    points.chunk_by(|one, other| one.kind == other.kind)
}

fn bars(points: &[Point]) -> String {
    let bar = |point: &Point| {
        let [strict, lenient] = [point.strict, point.lenient].map(|score| (BAR * score.share()).round() as usize);
        let bar = "█".repeat(strict) + &"░".repeat(lenient - strict) + &"·".repeat(BAR as usize - lenient);
        format!("    {:>5} {bar} {:>4}\n", point.decoys, percent(point.strict.share()))
    };
    let kinds = by_kind(points)
        .map(|points| format!("    {}\n{}", title(&points[0]), points.iter().map(bar).collect::<String>()));
    format!("{}          █ strict  ░ lenient only", kinds.collect::<String>())
}

pub fn markdown(sweep: &Sweep) -> String {
    let line = |point: &Point| {
        let taker = point.taken_by.iter().max_by_key(|(_, calls)| **calls);
        row([
            title(point),
            &point.decoys.to_string(),
            &format!("{} (≥ {})", point.strict, at_least(point.strict_lower_bound)),
            &format!("{} (≥ {})", point.lenient, at_least(point.lenient_lower_bound)),
            &point.unsure.to_string(),
            &taker.map(|(decoy, calls)| format!("{decoy} ({calls})")).unwrap_or_default(),
        ])
    };
    let sections = by_model(sweep).flat_map(|points| {
        let header = row(["decoys", "n", "strict", "lenient", "unsure", "most called decoy"]);
        [
            format!("## {}", plain(&points[0].model)),
            table(std::iter::once(header).chain(points.iter().map(line))),
            bars(points),
        ]
    });
    let method = format!(
        "Server: {}. Each intent's tool stands last among n decoys, and most of {} decide. Strict: it is the first call. \
         Lenient: it is called within {TRIES}. In brackets is the 95% lower bound.",
        verbatim(&sweep.server),
        counted(sweep.samples_per_intent, "sample")
    );
    document(["# Routing among decoys".into(), method].into_iter().chain(sections).chain([bullets(&sweep.notes)]))
}

/// A row of charts for each model, and a column for each kind.
#[derive(Template)]
#[template(path = "sweep.svg")]
struct Plot<'a> {
    sweep: &'a Sweep,
    size: (usize, usize),
}

/// Each point with its place along a chart. The counts are evenly spaced.
fn along(points: &[Point]) -> impl Iterator<Item = (f64, &Point)> {
    (0..points.len()).map(|place| (PLOT.0 * (place as f64 + 0.5) / points.len() as f64).round()).zip(points)
}

fn height(score: &Score) -> f64 {
    (PLOT.1 * (1.0 - score.share())).round()
}

pub fn svg(sweep: &Sweep) -> Result<String> {
    let columns = by_model(sweep).take(1).flat_map(by_kind).count();
    Ok(Plot { sweep, size: (columns * CELL.0, by_model(sweep).count() * CELL.1 + 36) }.render()? + "\n")
}
