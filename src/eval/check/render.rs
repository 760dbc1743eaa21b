//! A check in Markdown, for a terminal or a job's summary.

use super::{Checked, Level};
use crate::eval::confusions::Routing;
use crate::eval::markdown::verbatim;
use crate::report::markdown::{document, plain};
use crate::routing::model::text::{counted, printable, series};

const ITEMS_OF_A_KIND: usize = 4;
const COSTS_SHOWN: usize = 50;

impl Checked {
    pub fn markdown(&self) -> String {
        let routing = self.routing.as_ref().map(Routing::markdown).unwrap_or_default();
        document([self.verdict(), self.list(), self.costs(), routing])
    }

    fn verdict(&self) -> String {
        let confusions = self.routing.iter().flat_map(|routing| &routing.confusions);
        let levels =
            Vec::from_iter(self.items.iter().map(|item| item.level).chain(confusions.map(|found| found.level)));
        let mut counts = Vec::new();
        for level in [Level::Error, Level::Warning] {
            if let count @ 1.. = levels.iter().filter(|own| **own == level).count() {
                counts.push(counted(count, level.into()));
            }
        }
        let found = if counts.is_empty() { "no error or warning".into() } else { series(&counts, "and") };
        let (title, noun) = if self.is_of_skills { ("Folder", "skill") } else { ("Server", "tool") };
        let (verdict, tools) = (if self.passed { "Passed" } else { "Failed" }, counted(self.tools.len(), noun));
        format!("**{verdict}**, with {found}. {title}: {} ({tools}).", verbatim(&self.server))
    }

    fn list(&self) -> String {
        let kinds = self.items.chunk_by(|one, other| (one.level, one.kind) == (other.level, other.kind));
        let shown = Vec::from_iter(kinds.flat_map(|items| items.iter().take(ITEMS_OF_A_KIND)));
        let mut list = String::new();
        for (place, item) in shown.iter().enumerate() {
            let mark = format!("{}. ", place + 1);
            let indent = " ".repeat(mark.len());
            list += &format!("{mark}**{}** {}\n{indent}{}\n", item.level, plain(&item.text), item.cure);
        }
        if let left @ 1.. = self.items.len() - shown.len() {
            list += &format!("\n`--json` lists {left} more of the same kinds.");
        }
        list
    }

    fn costs(&self) -> String {
        if self.tools.is_empty() {
            return "None of these skills is offered to a model.".into();
        }
        let list = if self.is_of_skills { "The list" } else { "In a host that loads all tools at once, the list" };
        let shown = self.tools.iter().take(COSTS_SHOWN);
        let mut costs =
            Vec::from_iter(shown.map(|tool| format!("{} {}", plain(&printable(&tool.name, 70)), tool.tokens)));
        if let left @ 1.. = self.tools.len() - costs.len() {
            costs.push(format!("and {left} more that `--json` lists"));
        }
        let total = counted(self.tokens, "token");
        format!("{list} costs roughly {total} with each request: {}.", costs.join(", "))
    }
}
