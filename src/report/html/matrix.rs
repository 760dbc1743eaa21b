//! The host's tools against the shadow's, as a table.

use std::collections::BTreeMap;

use crate::report::series::SeriesReport;

/// Beyond this, the tools with the fewest disputed turns are left out.
const MOST_TOOLS: usize = 14;

pub struct Matrix {
    /// The same for rows and columns, "none" last.
    pub names: Vec<String>,
    /// Each cell's turns and class.
    pub rows: Vec<Vec<(u64, &'static str)>>,
    pub left_out: usize,
}

pub fn of(series: &SeriesReport) -> Matrix {
    let mut disputed: BTreeMap<&String, u64> = BTreeMap::new();
    for cell in &series.matrix {
        for tool in cell.host.iter().chain(&cell.shadow) {
            *disputed.entry(tool).or_default() += if cell.host == cell.shadow { 0 } else { cell.turns };
        }
    }
    let mut tools: Vec<&String> = disputed.keys().copied().collect();
    tools.sort_by_key(|tool| std::cmp::Reverse(disputed[tool]));
    let left_out = tools.len().saturating_sub(MOST_TOOLS);
    let picks: Vec<Option<&String>> = tools.into_iter().take(MOST_TOOLS).map(Some).chain([None]).collect();
    let worst = series.matrix.iter().filter(|cell| cell.host != cell.shadow).map(|cell| cell.turns).max().unwrap_or(0);
    let cell = |host: Option<&String>, shadow: Option<&String>| {
        let found = series.matrix.iter().find(|cell| (cell.host.as_ref(), cell.shadow.as_ref()) == (host, shadow));
        match found.map_or(0, |cell| cell.turns) {
            0 => (0, "empty"),
            turns if host == shadow => (turns, "agreed"),
            turns => (turns, if turns >= 3 && 2 * turns >= worst { "hot" } else { "warm" }),
        }
    };
    Matrix {
        names: picks.iter().map(|pick| pick.cloned().unwrap_or_else(|| "(none)".into())).collect(),
        rows: picks.iter().map(|&host| picks.iter().map(|&shadow| cell(host, shadow)).collect()).collect(),
        left_out,
    }
}
