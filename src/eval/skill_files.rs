//! The skills in a folder, as hosts read them from each `SKILL.md`.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::hosts::places::children;
use crate::hosts::skills::front_matter;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::system::files::TextFile;
use crate::system::folders;

const FILE: &str = "SKILL.md";
/// What lies in these is other people's, or is made from what lies elsewhere.
const PASSED_OVER: [&str; 6] = [".git", "node_modules", "target", ".venv", "venv", "site-packages"];

pub struct Skill {
    /// The name of its folder.
    pub folder: String,
    /// The folder that holds that one. A project may have a copy of a skill for each host, each in a set of its own.
    pub set: PathBuf,
    /// Absent if the file has none that can be read.
    pub front_matter: Option<Value>,
    /// Whether its description's line has a word such as `#general`, which YAML takes for the start of a comment.
    pub has_hash: bool,
}

impl Skill {
    /// A field's text. It is empty if the field is absent.
    pub fn field(&self, key: &str) -> String {
        match self.front_matter.as_ref().map(|fields| &fields[key]) {
            Some(Value::String(text)) => text.trim().into(),
            Some(plain @ (Value::Bool(_) | Value::Number(_))) => plain.to_string(),
            _ => String::new(),
        }
    }

    pub fn name(&self) -> String {
        Some(self.field("name")).filter(|name| !name.is_empty()).unwrap_or_else(|| self.folder.clone())
    }

    /// All that Claude Code would tell a model of it.
    pub fn text(&self) -> String {
        let mut parts = vec![self.field("description"), self.field("when_to_use")];
        parts.retain(|part| !part.is_empty());
        parts.join(" - ")
    }

    /// A model does not see a skill that only the user may call.
    pub fn is_offered(&self) -> bool {
        self.front_matter.is_some() && !self.field("disable-model-invocation").eq_ignore_ascii_case("true")
    }
}

/// Whether a path is a folder or a skill's file, and so no saved list of tools.
pub fn may_be_at(path: &Path) -> bool {
    path.is_dir() || path.ends_with(FILE)
}

/// The skills at or below a path, the nearest first. Links are followed, since that is how skills are often installed.
pub fn read(path: &Path) -> Result<Vec<Skill>> {
    let whole = std::path::absolute(path)?;
    let root = if path.ends_with(FILE) { whole.parent().unwrap_or(&whole) } else { &whole };
    let (mut skills, mut seen, mut waiting) = (Vec::new(), HashSet::new(), VecDeque::from([root.to_owned()]));
    while let Some(folder) = waiting.pop_front() {
        let (real, file) = (folders::real(&folder), folder.join(FILE));
        if !seen.insert(real.clone()) {
            continue;
        } else if !file.is_file() {
            let is_wanted = |inner: &PathBuf| inner.is_dir() && !PASSED_OVER.iter().any(|name| inner.ends_with(name));
            waiting.extend(children(&folder).into_iter().filter(is_wanted));
            continue;
        }
        let text = TextFile::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let text = text.unwrap_or_default().text;
        let line = text.lines().find(|line| line.starts_with("description:")).unwrap_or_default();
        skills.push(Skill {
            folder: folder.file_name().or(real.file_name()).unwrap_or_default().to_string_lossy().into(),
            set: folder.parent().unwrap_or(&folder).into(),
            front_matter: front_matter(&text),
            has_hash: regex::regex!(r#"^description:\s+[^\s"'|>].*\s#\w"#).is_match(line),
        });
    }
    ensure!(!skills.is_empty(), "found no {FILE} in {}; name a skill's folder, or one above it", path.display());
    Ok(skills)
}

/// What a model chooses from. Of skills with one name it has the first.
pub fn catalog(skills: &[Skill]) -> Catalog {
    let tool = |skill: &Skill| {
        Tool::from_listing(
            json!({"name": skill.name(), "description": skill.text(), "inputSchema": {"type": "object"}}),
        )
    };
    Catalog::from_listed(skills.iter().filter(|skill| skill.is_offered()).filter_map(tool).collect(), None)
}
