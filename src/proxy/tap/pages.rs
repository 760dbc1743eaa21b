//! Puts the pages of a tool list together.

use std::collections::HashMap;
use std::sync::Arc;

use super::listed::ListedTool;
use crate::routing::model::catalog::MAX_TOOLS;

/// A server that pages without end must not fill the memory.
const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 32 << 20;

struct Page {
    tools: Vec<Arc<ListedTool>>,
    next: Option<String>,
}

/// Pages by the cursor that fetched them, since a host with a cache may fetch one again without the others.
#[derive(Default)]
pub struct Pages(HashMap<Option<String>, Page>);

impl Pages {
    /// False if the list is past the limit, and so is forgotten.
    pub fn add(&mut self, cursor: Option<String>, tools: Vec<Arc<ListedTool>>, next: Option<String>) -> bool {
        // Some hosts ask for the first page with an empty cursor.
        let cursor =
            cursor.filter(|own| !own.is_empty() || self.0.values().any(|page| page.next.as_ref() == Some(own)));
        if cursor.is_none() || self.0.len() >= MAX_PAGES {
            self.0.clear();
        }
        self.0.insert(cursor, Page { tools, next });
        let sizes = || self.0.values().flat_map(|page| &page.tools).map(|tool| tool.size());
        let fits = sizes().count() <= MAX_TOOLS && sizes().sum::<usize>() <= MAX_BYTES;
        self.0.retain(|_, _| fits);
        fits
    }

    /// A list of one page is only ever replaced whole, and a proxy has thousands of callers.
    pub fn forget_lone_page(&mut self) {
        if self.0.get(&None).is_some_and(|page| page.next.is_none()) {
            self.0.clear();
        }
    }

    /// The pages that follow on from the first.
    fn chain(&self) -> impl Iterator<Item = &Page> {
        let next = |page: &&Page| page.next.as_ref().and_then(|_| self.0.get(&page.next));
        std::iter::successors(self.0.get(&None), next).take(self.0.len())
    }

    pub fn is_complete(&self) -> bool {
        self.chain().any(|page| page.next.is_none())
    }

    /// All that the host has been shown, which for some hosts is only ever the first page.
    pub fn tools(&self) -> Option<impl Iterator<Item = &Arc<ListedTool>>> {
        self.0.contains_key(&None).then(|| self.chain().flat_map(|page| &page.tools))
    }
}
