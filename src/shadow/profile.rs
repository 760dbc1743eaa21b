//! A tool as plain sentences.

use std::collections::BTreeSet;

use serde_json::Value;

use super::words::terms;
use crate::routing::model::catalog::Tool;
use crate::routing::model::text::split_name;

const MAX_PARAMETERS: usize = 24;

pub struct Profile {
    pub name: String,
    pub description: String,
    /// Each as its name, its description and the values that it allows.
    pub parameters: Vec<String>,
}

impl Profile {
    pub fn of(tool: &Tool) -> Self {
        let properties = tool.input_schema["properties"].as_object().into_iter().flatten().take(MAX_PARAMETERS);
        let parameter = |(name, schema): (&String, &Value)| {
            let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).take(12);
            let about: Vec<&str> = schema["description"].as_str().into_iter().chain(choices).collect();
            format!("{}: {}", split_name(name), about.join(" "))
        };
        Self {
            name: split_name(&tool.name),
            description: tool.description.as_deref().unwrap_or_default().trim().to_owned(),
            parameters: properties.map(parameter).collect(),
        }
    }

    pub fn summary(&self) -> String {
        format!("{}: {}", self.name, self.description)
    }

    /// The stems of its name and first sentence.
    pub fn headline(&self) -> BTreeSet<String> {
        terms(&format!("{} {}", self.name, self.first_sentence()))
    }

    pub fn first_sentence(&self) -> &str {
        let end = [". ", "! ", "? ", "\n"].iter().filter_map(|stop| self.description.find(stop)).min();
        match &self.description[..end.map_or(self.description.len(), |end| end + 1)] {
            "" => &self.name,
            sentence => sentence,
        }
    }
}
