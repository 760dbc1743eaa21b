//! A host chooses a skill by its description, just as it does a tool. So skills are the tools of one server.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::{Catalog, MAX_TOOLS, Tool};
use super::text::bounded_name;
use crate::routing::{Millis, stored};

pub const SERVER: &str = "skills";
/// The skills that come with a host are left out of its list, since nobody can reword them. Their calls still count.
/// Where a user may well give a skill the same name, the start of the description tells the two apart.
const BUILT_IN: [(&str, &str); 24] = [
    ("artifact-capabilities", ""),
    ("artifact-design", ""),
    ("antigravity-support", ""),
    ("batch", "Research and plan a large-scale change"),
    ("claude-api", ""),
    ("claude-in-chrome", ""),
    ("code-review", "Review the current diff"),
    ("dataviz", "Use this skill whenever you are about to"),
    ("deep-research", "Deep research harness"),
    ("fewer-permission-prompts", ""),
    ("init", "Initialize a new CLAUDE.md"),
    ("keybindings-help", ""),
    ("less-permission-prompts", ""),
    ("loop", "Run a prompt or slash command"),
    ("plugin-authoring", "Make a mod"),
    ("review", "Review a pull request"),
    ("review", "Review a GitHub pull request"),
    ("run", "Launch and drive this project"),
    ("schedule", "Create, update, list, or run"),
    ("security-review", "Complete a security review"),
    ("simplify", "Review "),
    ("update-config", ""),
    ("verify", "Verify that a code change"),
    ("workflow-authoring", "Reference for writing a Workflow"),
];

/// Without a description, the name decides.
pub fn is_built_in(name: &str, description: Option<&str>) -> bool {
    let begins = |start: &str| {
        description.is_none_or(|text| text.starts_with(start) || start.starts_with(text.trim_end_matches('…')))
    };
    BUILT_IN.iter().any(|(own, start)| *own == name && begins(start))
}

/// The name under which an MCP server is recorded. Hosts' names for it still match, as they do for `db+sqlite`.
pub fn name_apart(server: &str) -> String {
    if server == SERVER { format!("{SERVER}+mcp") } else { server.into() }
}

pub fn tool(name: &str, description: Option<&str>) -> Tool {
    let (name, description) = (bounded_name(name), description.map(|text| text.replace('\0', " ")));
    Tool { name, description, input_schema: serde_json::json!({"type": "object"}), ..Tool::default() }
}

/// Whether the host listed only the start of a skill's description.
pub fn is_cut(skill: &Tool) -> bool {
    skill.text().ends_with('…')
}

/// The listed skill that a call or a command means. A plugin's skill also answers to its name without the plugin's,
/// unless a built-in one has that.
pub fn find<'c>(list: &'c Catalog, name: &str) -> Option<&'c Tool> {
    let is_plugins = |skill: &&Tool| skill.name.split_once(':').is_some_and(|(_, own)| own == name);
    list.tool(name).or_else(|| list.tools().iter().find(is_plugins).filter(|_| !is_built_in(name, None)))
}

/// Whether a call is to a listed skill, or to one that comes with a host which lists others.
pub fn is_known(list: &Catalog, name: &str) -> bool {
    find(list, name).is_some() || (!list.tools().is_empty() && is_built_in(name, None))
}

/// Whether a message has one of the skills as a command, as in "fix it, and then /commit".
pub fn is_typed_in(list: &Catalog, text: &str) -> bool {
    let mut words = text.split_whitespace().map(|word| word.trim_matches(['`', '"', '(', ')', ',', '.', '!', '?']));
    words.any(|word| word.strip_prefix('/').is_some_and(|name| find(list, name).is_some()))
}

stored! {
    /// What a host told its model of its skills at one time. A listing that is not whole adds to those before it.
    SkillListing { at: Millis, is_whole: bool, skills: Vec<Tool> }
}

impl SkillListing {
    pub fn applied_to(&self, list: Option<&Catalog>) -> Arc<Catalog> {
        let earlier = list.filter(|_| !self.is_whole).map(Catalog::tools).unwrap_or_default();
        Catalog::new(self.skills.iter().chain(earlier).take(MAX_TOOLS).cloned().collect()).into()
    }
}

stored! {
    /// What a hook has read of its conversation's skills. Earlier hooks may have told the same.
    SkillNews { listings: Vec<SkillListing>, typed: BTreeSet<String> }
}

/// The skills that a turn from a host's history had.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PastSkills {
    pub list: Option<Arc<Catalog>>,
    pub loaded: BTreeSet<String>,
}

stored! {
    /// A conversation's skills, as far as one of its turns.
    TurnSkills {
        /// The hash of the list, and the time of the last listing that it holds.
        list: Option<String>,
        listed_at: Millis,
        /// The skills that the host has called or the user has typed. The model still has their instructions.
        loaded: BTreeSet<String>,
    }
}
