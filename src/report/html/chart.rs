//! A rate's course, as the coordinates of a small chart. They are percentages of its width and height.

use crate::report::series::{Period, SeriesReport};
use crate::routing::model::text::counted;
use crate::routing::stats::estimate::Figure;
use crate::routing::stats::rates::Rate;

pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The ends of its interval.
    pub low: f64,
    pub high: f64,
    pub when: String,
    pub figure: Figure,
}

pub fn when(series: &SeriesReport, period: &Period) -> String {
    if series.period_seconds < 86_400 { crate::system::to_the_minute(&period.from) } else { period.from[..10].into() }
}

/// The length of time that one point stands for.
pub fn period(series: &SeriesReport) -> String {
    let mut units = [(86_400, "day"), (3600, "hour")].into_iter();
    let (unit, name) = units.find(|(unit, _)| series.period_seconds >= *unit).unwrap_or((60, "minute"));
    if series.period_seconds == unit { name.into() } else { counted(series.period_seconds / unit, name) }
}

/// The percentage at the top of a rate's chart, which is low enough for a small rate's course to show.
pub fn top(series: &SeriesReport, rate: &Rate) -> f64 {
    let highest = series.timeline.iter().filter_map(|period| Some(period.rates[rate]?.ratio)).fold(0.0, f64::max);
    [10.0, 20.0, 50.0].into_iter().find(|&top| top > 100.0 * highest).unwrap_or(100.0)
}

pub fn points(series: &SeriesReport, rate: &Rate) -> Vec<Point> {
    let ends = series.timeline.first().zip(series.timeline.last());
    let (first, last) = ends.map_or((0, 0), |(first, last)| (first.number, last.number));
    let along = |number: i64| if last > first { (number - first) as f64 / (last - first) as f64 } else { 0.5 };
    let top = top(series, rate) / 100.0;
    let y = |share: f64| (100.0 - 100.0 * share.min(top) / top).round();
    let points = series.timeline.iter().filter_map(|period| {
        let (figure, x) = (period.rates[rate]?, (100.0 * along(period.number)).round());
        Some(Point {
            x,
            y: y(figure.ratio),
            low: y(figure.low),
            high: y(figure.high),
            when: when(series, period),
            figure,
        })
    });
    points.collect()
}
