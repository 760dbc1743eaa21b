//! How long each tool's calls take, for the proxy's own metrics. A caller cannot make up a label.

use foldhash::{HashMap, HashSet};
use prometheus::{Histogram, HistogramVec};

use crate::routing::model::catalog::MAX_TOOLS;
use crate::routing::model::text::{bounded_name, label};
use crate::routing::stats::totals::{MOST_TOOL_LABELS, OTHER, UNLISTED};

pub struct Timings {
    all: HistogramVec,
    /// The tools that the upstream has listed for any caller.
    listed: HashSet<String>,
    labelled: HashMap<String, Histogram>,
}

impl Timings {
    pub fn new(all: HistogramVec) -> Self {
        Self { all, listed: HashSet::default(), labelled: HashMap::default() }
    }

    pub fn learn<'a>(&mut self, tools: impl Iterator<Item = &'a str>) {
        let room = (2 * MAX_TOOLS).saturating_sub(self.listed.len());
        let new: Vec<String> = tools.map(bounded_name).filter(|tool| !self.listed.contains(tool)).take(room).collect();
        self.listed.extend(new);
    }

    pub fn add(&mut self, tool: &str, seconds: f64) {
        if let Some(histogram) = self.labelled.get(tool) {
            return histogram.observe(seconds);
        }
        let histogram = match (self.listed.contains(tool), self.labelled.len() < MOST_TOOL_LABELS) {
            (false, _) => self.all.with_label_values(&[UNLISTED]),
            (true, false) => self.all.with_label_values(&[OTHER]),
            (true, true) => {
                self.labelled.entry(tool.into()).or_insert(self.all.with_label_values(&[label(tool)])).clone()
            }
        };
        histogram.observe(seconds);
    }
}

#[cfg(test)]
mod tests {
    use prometheus::HistogramOpts;
    use prometheus::core::Collector;

    use super::*;

    #[test]
    fn only_so_many_listed_tools_get_a_label() {
        let all = HistogramVec::new(HistogramOpts::new("a", "A."), &["tool"]).unwrap();
        let (mut timings, names) =
            (Timings::new(all.clone()), Vec::from_iter((0..3000).map(|tool| format!("t{tool}"))));
        timings.learn(names[..2000].iter().map(String::as_str));
        names.iter().for_each(|name| timings.add(name, 1.0));
        assert_eq!(all.collect()[0].get_metric().len(), MOST_TOOL_LABELS + 2);
        let counts = ["t0", OTHER, UNLISTED].map(|tool| all.with_label_values(&[tool]).get_sample_count());
        assert_eq!(counts, [1, 1000, 1000]);
    }
}
