//! A rate's course, as the coordinates of a small chart.

use crate::report::figures::percent;
use crate::report::series::SeriesReport;
use crate::routing::model::text::counted;
use crate::routing::stats::rates::Rate;

const WIDTH: f64 = 200.0;
const HEIGHT: f64 = 56.0;
const MARGIN: f64 = 5.0;

pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The ends of its interval.
    pub low: f64,
    pub high: f64,
    pub label: String,
}

fn when(series: &SeriesReport, from: &str) -> String {
    if series.period_seconds < 86_400 { crate::system::to_the_minute(from) } else { from[..10].into() }
}

pub fn span(series: &SeriesReport) -> String {
    let ends = series.timeline.first().zip(series.timeline.last());
    let (unit, name) = [(86_400, "day"), (3600, "hour")]
        .into_iter()
        .find(|(unit, _)| series.period_seconds >= *unit)
        .unwrap_or((60, "minute"));
    let length = if series.period_seconds == unit { name.into() } else { counted(series.period_seconds / unit, name) };
    let span = ends.map(|(first, last)| {
        let end = crate::system::timestamp((last.number + 1) * series.period_seconds * 1000 - 1);
        format!("{} to {} UTC", when(series, &first.from), when(series, &end))
    });
    format!(
        "Charts run from 0 to 100%, over {}, with a point and its 95% interval for each {length}.",
        span.unwrap_or_default()
    )
}

pub fn points(series: &SeriesReport, rate: &Rate) -> Vec<Point> {
    let ends = series.timeline.first().zip(series.timeline.last());
    let (first, last) = ends.map_or((0, 0), |(first, last)| (first.number, last.number));
    let along = |number: i64| if last > first { (number - first) as f64 / (last - first) as f64 } else { 0.5 };
    let y = |share: f64| (HEIGHT - MARGIN - share * (HEIGHT - 2.0 * MARGIN)).round();
    let points = series.timeline.iter().filter_map(|period| {
        let figure = period.rates[rate]?;
        let x = (MARGIN + along(period.number) * (WIDTH - 2.0 * MARGIN)).round();
        let label = format!("{}: {}, {}", when(series, &period.from), percent(figure.ratio), figure.counts());
        Some(Point { x, y: y(figure.ratio), low: y(figure.low), high: y(figure.high), label })
    });
    points.collect()
}
