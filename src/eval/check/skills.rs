//! What is wrong with skills. Their descriptions pass the same rules as tools', and the rest is their own.

use std::collections::{BTreeMap, BTreeSet};

use super::{Item, Kind, Level, of_descriptions};
use crate::eval::skill_files::Skill;
use crate::routing::model::catalog::{Catalog, Tool};

/// Claude Code lists no more of one skill's text.
const LONGEST_TEXT: usize = 1536;
/// Claude Code's list may take a hundredth of the context, which is this many characters of 200,000 tokens.
const LONGEST_LIST: usize = 8000;

struct Rule {
    is_broken: fn(&Skill) -> bool,
    level: Level,
    kind: Kind,
    what: &'static str,
    cure: &'static str,
}

const RULES: [Rule; 7] = [
    Rule {
        is_broken: |skill| skill.front_matter.is_none(),
        level: Level::Error,
        kind: Kind::FrontMatter,
        what: "The front matter is missing, or is not valid YAML",
        cure: "Begin `SKILL.md` with `name` and `description` between two lines of `---`. Write a text of several lines below `description: >`.",
    },
    Rule {
        is_broken: |skill| skill.front_matter.is_some() && skill.field("name").is_empty(),
        level: Level::Warning,
        kind: Kind::FrontMatter,
        what: "No name, so Gemini CLI leaves the skill out",
        cure: "Add `name`, with the name of the skill's folder.",
    },
    Rule {
        is_broken: |skill| skill.field("description").is_empty() && !skill.field("when_to_use").is_empty(),
        level: Level::Warning,
        kind: Kind::FrontMatter,
        what: "Only when_to_use, so Gemini CLI leaves the skill out",
        cure: "Add a `description`.",
    },
    Rule {
        is_broken: |skill| skill.is_offered() && length(&skill.text()) > LONGEST_TEXT,
        level: Level::Error,
        kind: Kind::Cut,
        what: "Claude Code cuts the description, with when_to_use, at 1,536 characters",
        cure: "Shorten it, and say first when to use the skill.",
    },
    Rule {
        is_broken: |skill| skill.is_offered() && skill.has_hash && !skill.field("description").contains(" #"),
        level: Level::Warning,
        kind: Kind::Cut,
        what: "The description ends at a hash sign, which begins a comment in YAML",
        cure: "Put the description in quotes.",
    },
    Rule {
        is_broken: |skill| length(&skill.field("description")) > 1024 || length(&skill.field("compatibility")) > 500,
        level: Level::Warning,
        kind: Kind::Specification,
        what: "Longer than the Agent Skills specification allows, so a host may refuse it",
        cure: "Keep `description` to 1,024 characters, and `compatibility` to 500.",
    },
    Rule {
        is_broken: |skill| {
            let name = skill.name();
            let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
            let is_plain = length(&name) <= 64 && name == name.to_lowercase() && name.split('-').all(is_word);
            !skill.field("name").is_empty() && (!is_plain || name != skill.folder)
        },
        level: Level::Warning,
        kind: Kind::Specification,
        what: "The name is not as the Agent Skills specification wants it",
        cure: "Give the skill and its folder the same name, of up to 64 lower-case letters, digits and single hyphens.",
    },
];

fn length(text: &str) -> usize {
    text.chars().count()
}

/// A skill's line in Claude Code's list.
pub fn line(name: &str, text: &str) -> String {
    format!("- {name}: {}\n", String::from_iter(text.chars().take(LONGEST_TEXT)))
}

/// It names skills by their folders, where the user will look for them.
fn item(level: Level, kind: Kind, what: &str, skills: &[&Skill], cure: &'static str) -> Item {
    let folders = BTreeSet::from_iter(skills.iter().map(|skill| &skill.folder));
    let tools = Vec::from_iter(folders.into_iter().map(|name| Tool { name: name.clone(), ..Tool::default() }));
    Item::new(level, kind, what, &Vec::from_iter(&tools), cure)
}

pub fn items(skills: &[Skill], catalog: &Catalog) -> Vec<Item> {
    let mut items = Vec::from_iter(of_descriptions(catalog).into_iter().map(reworded));
    for Rule { is_broken, level, kind, what, cure } in RULES {
        if let broken @ [_, ..] = &Vec::from_iter(skills.iter().filter(|skill| is_broken(skill)))[..] {
            items.push(item(level, kind, what, broken, cure));
        }
    }
    let (mut namesakes, mut lists) = (BTreeMap::<_, Vec<&Skill>>::new(), BTreeMap::<_, usize>::new());
    for skill in skills {
        namesakes.entry((&skill.set, skill.name())).or_default().push(skill);
        if let Some(tool) = catalog.tool_of(&skill.name()).filter(|_| skill.is_offered()) {
            *lists.entry(&skill.set).or_default() += length(&line(&tool.name, tool.text()));
        }
    }
    for group in namesakes.values().filter(|group| group.len() > 1) {
        let what = "Different skills have one name, so a host may list only one of them";
        items.push(item(Level::Error, Kind::SameName, what, group, "Give each a name of its own."));
    }
    if let Some(longest) = lists.into_values().max().filter(|longest| *longest > LONGEST_LIST) {
        let what = format!(
            "One folder's skills make a list of {longest} characters. In a context of 200,000 tokens Claude Code has \
             room for about {LONGEST_LIST}, and drops the descriptions of the skills that are used least"
        );
        let cure = "Shorten the longest, or give `disable-model-invocation: true` to those that you only call by name.";
        items.push(item(Level::Warning, Kind::Cut, &what, &[], cure));
    }
    items
}

/// The names come after the first colon, and stay as they are.
fn reworded(item: Item) -> Item {
    let (what, names) = item.text.split_at(item.text.find(':').unwrap_or(item.text.len()));
    let cure = match item.kind {
        Kind::Deprecated => "Remove it, or give it `disable-model-invocation: true`.".into(),
        _ => item.cure.replace("tool", "skill"),
    };
    Item { text: what.replace("tool", "skill") + names, cure, ..item }
}
