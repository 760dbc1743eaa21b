//! What is wrong with one description by itself.

use std::collections::BTreeMap;

use super::words::{meaning, meanings_of_name, words};
use super::{Item, Kind, Level};
use crate::report::findings::HIDE_OWN_TOOL;
use crate::routing::model::catalog::{Catalog, Tool, says_deprecated};
use crate::routing::model::text::{head, split_name};

/// These words fit any tool.
const VAGUE: &str = "a an the this that is it for of to some tool skill function helper utility mcp do does stuff thing things \
    something various misc handle handles perform performs processes runs get gets action operation operations \
    data useful use used general with hace cosas faz coisas fait des choses macht sachen dinge делает что то";
/// These words stand where a description is still to be written.
const STAND_INS: &str = "tbd fixme wip placeholder description desc describe here goes your my insert add enter write \
    fill in me no none null undefined n available provided yet coming soon later test sample example dummy foo bar baz \
    xxx be written determined done documented lorem ipsum";
/// A longer description says something, whatever its words.
const LONGEST_EMPTY: usize = 200;
const SAY_MORE: &str = "Say in a sentence what the tool does, to what, and when to use it.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    Missing,
    Placeholder,
    Empty,
    RepeatsName,
    Deprecated,
}

impl Flaw {
    fn of(tool: &Tool) -> Option<Self> {
        if !tool.is_described() {
            Some(Self::Missing)
        } else if says_deprecated(tool.text()) {
            Some(Self::Deprecated)
        } else if begins_as_placeholder(tool) {
            Some(Self::Placeholder)
        } else if head(tool.text().trim(), LONGEST_EMPTY) == tool.text().trim() {
            Self::of_short(tool)
        } else {
            None
        }
    }

    fn of_short(tool: &Tool) -> Option<Self> {
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        let name = meanings_of_name(&tool.name);
        let is_in_name = |word: &String| name.contains(&meaning(word));
        // A name such as `read_file` says nothing new where it is quoted, while `read` may be an ordinary word.
        let quotes_name = name.len() > 1 && tool.text().contains(&tool.name);
        let said = words(&if quotes_name { tool.text().replace(&tool.name, " ") } else { tool.text().into() });
        let is_vague = |word: &String| is_in(VAGUE, word) && !is_in_name(word);
        let telling = Vec::from_iter(said.iter().filter(|word| !is_vague(word) && word.contains(char::is_alphabetic)));
        if !telling.is_empty() && telling.iter().all(|word| is_in(STAND_INS, word) && !is_in_name(word)) {
            Some(Self::Placeholder)
        } else if telling.is_empty() || words(tool.text()).len() == 1 {
            Some(Self::Empty)
        } else if split_name(tool.text()) == split_name(&tool.name)
            || (quotes_name && telling.len() == 1)
            || (said.len() <= 2 && telling.into_iter().all(is_in_name))
        {
            Some(Self::RepeatsName)
        } else {
            None
        }
    }

    fn item(self, tools: &[&Tool]) -> Item {
        let (level, kind, what, cure) = match self {
            Self::Missing => (Level::Error, Kind::NoDescription, "No description", SAY_MORE),
            Self::Placeholder => (Level::Error, Kind::Placeholder, "The description is a placeholder", SAY_MORE),
            Self::Empty => (Level::Error, Kind::Thin, "The description is one word, or would fit any tool", SAY_MORE),
            Self::RepeatsName => (Level::Warning, Kind::Thin, "The description only repeats the name", SAY_MORE),
            Self::Deprecated => (
                Level::Warning,
                Kind::Deprecated,
                "Deprecated, but still offered, so a model may pick it",
                HIDE_OWN_TOOL,
            ),
        };
        Item::new(level, kind, what, tools, cure)
    }
}

fn begins_as_placeholder(tool: &Tool) -> bool {
    let opening = regex::regex!(
        r"(?xi) ^\W*(
            (todo|fixme|tbd) (\W*$|\s*[:(—–]|\s+-|\s+(add|write|fill|describe|document)\b)
            | lorem\ ipsum\ dolor | object\ object\]
            | (待补充|待完善|暂无描述|暂无说明|説明なし|설명\ 없음|нет\ описания|keine\ beschreibung|sin\ descripción
                |sem\ descrição|pas\ de\ description|à\ compléter) \W*$
        )"
    );
    // A server for lists of things to do may begin every description so.
    opening.is_match(tool.text()) && !tool.name.to_lowercase().contains("todo")
}

/// The items, and the tools that are in none of them.
pub fn items(catalog: &Catalog) -> (Vec<Item>, Vec<&Tool>) {
    let (mut flawed, mut sound) = (BTreeMap::<Flaw, Vec<&Tool>>::new(), Vec::new());
    for tool in catalog.tools() {
        match Flaw::of(tool) {
            Some(flaw) => flawed.entry(flaw).or_default().push(tool),
            None => sound.push(tool),
        }
    }
    (flawed.iter().map(|(flaw, tools)| flaw.item(tools)).collect(), sound)
}
