//! How a user tells a host what to do: where its standing rules go, and how a server is switched off.

use std::path::PathBuf;

use serde_json::Value;

use super::places::Places;
use super::{ConfigFile, settings};

#[derive(Debug)]
pub struct Controls {
    /// A server's name as it is in its tools' names, which is how the model knows it.
    pub prefix: fn(server: &str) -> String,
    /// The files from which the host takes its user's instructions in every project.
    pub rule_files: fn(&Places) -> Vec<RuleFile>,
    /// Where the user puts a rule by hand. It follows "Add this".
    pub rule_by_hand: &'static str,
    pub switch: Switch,
    /// The shared configs of every project that the host has worked in, where it keeps a list of those.
    pub project_configs: fn(&Places) -> Vec<ConfigFile>,
    /// How the user switches a server off by hand.
    pub switch_by_hand: &'static str,
}

pub struct RuleFile {
    pub path: PathBuf,
    /// What a new file must begin with.
    pub header: &'static str,
}

impl RuleFile {
    pub fn plain(path: PathBuf) -> Self {
        Self { path, header: "" }
    }
}

#[derive(Debug)]
pub enum Switch {
    /// The host keeps the switch in no file that may be edited.
    ByHand,
    /// A key in the server's entry, and the value that means off.
    Key(&'static str, bool),
    /// A list in the user's own settings. It holds in every project, for any server of that name.
    List { file: fn(&Places) -> PathBuf, keys: &'static [&'static str], item: fn(name: &str) -> Value },
}

impl Controls {
    pub const BY_HAND: Self = Self {
        prefix: |server| server.into(),
        rule_files: |_| Vec::new(),
        rule_by_hand: "to your standing instructions",
        switch: Switch::ByHand,
        project_configs: |_| Vec::new(),
        switch_by_hand: "Switch it off in the list of MCP servers.",
    };

    /// Whether the user's own settings list a server as switched off.
    pub fn lists_as_off(&self, places: &Places, name: &str) -> bool {
        let Switch::List { file, keys, item } = self.switch else { return false };
        let content = settings::read(&file(places));
        let list = keys.iter().fold(&content, |table, key| &table[*key]);
        list.as_array().is_some_and(|items| items.contains(&item(name)))
    }
}
