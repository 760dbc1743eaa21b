//! The examples of a toolset, as the encoder reads them.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::cache::{self, Cache};
use super::kinds::generalize;
use super::likeness::Point;
use super::signals::Index;
use super::vectors::{Vector, Vectors};
use crate::routing::model::catalog::says_deprecated;
use crate::routing::model::examples::{Example, Examples, Expects};
use crate::routing::short_hash;
use crate::shadow::local::Toolset;
use crate::shadow::profile::Profile;

/// Requests that need no tool of any server. They are model-written.
const NONE: &str = include_str!("none.txt");
/// A toolset's tools share this many examples of each kind, and none has more than `MOST_FOR_A_TOOL`.
const MOST: usize = 20_000;
const MOST_FOR_A_TOOL: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The tool's own text stands in for a request, so that a request in its words is known too.
    Description,
    Model,
    User,
}

pub struct Lesson {
    /// The place of the tool that the requests need. It is absent if they need none.
    pub tool: Option<usize>,
    pub origin: Origin,
    pub requests: Arc<[Point]>,
}

/// Encodes examples, once for all the toolsets that have them.
#[derive(Default)]
pub struct Reader {
    pub examples: Arc<Examples>,
    read: HashMap<String, Arc<[Point]>>,
}

impl Reader {
    /// There are none unless a tool has examples.
    pub fn lessons(
        &mut self,
        toolset: &Toolset,
        index: &Index,
        vectors: &mut Vectors,
        cache: Option<&Cache>,
    ) -> Result<Vec<Lesson>> {
        let (examples, mut lessons) = (self.examples.clone(), Vec::new());
        if examples.is_empty() {
            return Ok(lessons);
        }
        let most = (MOST / toolset.tools.len()).min(MOST_FOR_A_TOOL);
        for place in 0..toolset.tools.len() {
            let own = examples_of(&examples, toolset, place);
            for origin in [Origin::Model, Origin::User] {
                let is_from_user = origin == Origin::User;
                // A user's words must not reach the disk, even as vectors.
                let cache = if is_from_user { None } else { cache };
                for tool in [Some(place), None] {
                    let own = own.iter().filter(|example| example.turn.is_some() == is_from_user);
                    let own = own.filter(|example| (example.expects == Expects::Nothing) == tool.is_none());
                    let texts: Vec<&str> = own.rev().take(most).map(|example| example.text.as_str()).collect();
                    if !texts.is_empty() {
                        lessons.push(Lesson { tool, origin, requests: self.points(&texts, vectors, cache)? });
                    }
                }
            }
        }
        if lessons.is_empty() {
            return Ok(lessons);
        }
        let requests = self.points(&NONE.lines().collect::<Vec<_>>(), vectors, cache)?;
        lessons.push(Lesson { tool: None, origin: Origin::Model, requests });
        for (place, (tool, gist)) in toolset.tools.iter().zip(&index.adapted).enumerate() {
            // The writer passes over such a tool, and its text would take the requests of the one that has replaced it.
            let is_retired = tool.is_app_only || says_deprecated(tool.text());
            if is_retired && lessons.iter().all(|lesson| lesson.tool != Some(place)) {
                continue;
            }
            let (profile, vector) = (Profile::of(tool), Vector { values: gist[..].into(), is_cut: false });
            let point = Point::new(&format!("{} {}", profile.name, profile.first_sentence()), vector);
            lessons.push(Lesson { tool: Some(place), origin: Origin::Description, requests: Arc::new([point]) });
        }
        Ok(lessons)
    }

    /// Drops what no toolset's lessons hold.
    pub fn forget_unused(&mut self) {
        self.read.retain(|_, requests| Arc::strong_count(requests) > 1);
    }

    fn points(&mut self, texts: &[&str], vectors: &mut Vectors, cache: Option<&Cache>) -> Result<Arc<[Point]>> {
        let key = short_hash(format!("{texts:?}"));
        if let Some(known) = self.read.get(&key) {
            return Ok(known.clone());
        }
        let general: Vec<String> = texts.iter().map(|text| generalize(text)).collect();
        let encoded = cache::read_or_encode(cache, vectors, std::slice::from_ref(&general))?.remove(0);
        let points = general.iter().zip(encoded).map(|(text, vector)| Point::new(text, vector)).collect();
        Ok(self.read.entry(key).or_insert(points).clone())
    }
}

fn examples_of<'a>(examples: &'a Examples, toolset: &Toolset, place: usize) -> Vec<&'a Example> {
    let Some(tool) = toolset.operations_of else { return examples.of(toolset.tools[place]).iter().collect() };
    let own = tool.operations().map(|operations| Expects::Operation(operations.names[place].into()));
    examples.of(tool).iter().filter(|example| Some(&example.expects) == own.as_ref()).collect()
}
