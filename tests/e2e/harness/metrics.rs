use std::process::Command;

pub struct Metrics(pub String);

impl Metrics {
    /// The sum of a metric's series that have all of `labels`, given as `a=b c=d`; absent if there is none.
    pub fn sum(&self, name: &str, labels: &str) -> Option<f64> {
        let wanted: Vec<String> =
            labels.split_whitespace().map(|label| format!("{}\"", label.replacen('=', "=\"", 1))).collect();
        let values = self.0.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix("routewatch_")?.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |label: &String| series.contains(&format!("{{{label}")) || series.contains(&format!(",{label}"));
            ((series.is_empty() || series.starts_with('{')) && wanted.iter().all(has))
                .then(|| value.parse::<f64>().unwrap())
        });
        values.reduce(|sum, value| sum + value)
    }

    pub fn passes_promtool(&self) {
        super::succeed(Command::new("promtool").args(["check", "metrics"]), self.0.as_bytes());
    }
}
