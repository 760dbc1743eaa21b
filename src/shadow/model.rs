//! Model ids, and the shadow that each stands for.

use std::fmt;

use super::embedded::Embedded;
use super::language::{LanguageModel, Provider};
use super::lexical::Lexical;
use super::{Shadow, ShadowError};
use crate::config::ShadowSettings;

#[derive(Debug, Clone, PartialEq)]
pub enum Model {
    /// With the hub name or folder of another encoder than the default.
    Embedded(Option<String>),
    Lexical,
    Language {
        provider: Provider,
        /// The provider's own id for the model.
        id: String,
        /// As the user wrote it, which is how its series are labelled.
        name: String,
    },
}

impl Model {
    /// No shadow stands in for another, so an id that is not known is an error.
    pub fn parse(name: &str) -> Result<Self, String> {
        let lower = name.to_lowercase();
        let families = [
            ("claude-", Provider::Anthropic),
            ("gpt-", Provider::Openai),
            ("gemini-", Provider::Gemini),
            ("mistral-", Provider::Mistral),
        ];
        if lower.starts_with("embedded:") {
            let encoder = name["embedded:".len()..].trim();
            return if encoder.is_empty() {
                Err("use embedded:OWNER/MODEL or embedded:FOLDER".into())
            } else {
                Ok(Self::Embedded(Some(encoder.into())))
            };
        }
        // An id may hold colons of its own.
        let language = match name.split_once(':') {
            Some((provider, id)) => provider.parse().ok().zip(Some(id.trim()).filter(|id| !id.is_empty())),
            None if lower == Provider::ClaudeCode.to_string() => None,
            None => families.iter().find(|(start, _)| lower.starts_with(start)).map(|&(_, provider)| (provider, name)),
        };
        match (lower.as_str(), language) {
            ("embedded", _) => Ok(Self::Embedded(None)),
            ("lexical", _) => Ok(Self::Lexical),
            (_, Some((provider, id))) => Ok(Self::Language { provider, id: id.into(), name: name.into() }),
            _ => Err(
                "use `embedded`, `lexical`, an id such as claude-haiku-4-5, or PROVIDER:ID with anthropic, openai, \
                      gemini, mistral, ollama or claude-code"
                    .into(),
            ),
        }
    }

    pub fn parse_list(names: &str) -> Result<Vec<Self>, String> {
        let mut models = Vec::new();
        for model in names.split([',', '\n']).map(|name| Self::parse(name.trim())) {
            let model = model?;
            if !models.contains(&model) {
                models.push(model);
            }
        }
        Ok(models)
    }

    pub fn provider(&self) -> Option<Provider> {
        if let Self::Language { provider, .. } = self { Some(*provider) } else { None }
    }

    /// May download, so it may take minutes.
    pub fn load(&self, settings: &ShadowSettings) -> Result<Box<dyn Shadow>, ShadowError> {
        Ok(match self {
            Self::Embedded(encoder) => Box::new(Embedded::load(encoder.as_deref(), settings)?),
            Self::Lexical => Box::new(Lexical::default()),
            Self::Language { provider, id, .. } => Box::new(LanguageModel::new(*provider, id, settings)?),
        })
    }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Embedded(None) => "embedded",
            Self::Embedded(Some(encoder)) => return write!(out, "embedded:{encoder}"),
            Self::Lexical => "lexical",
            Self::Language { name, .. } => name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_names_its_provider() {
        let parsed = |name| match Model::parse(name) {
            Ok(Model::Language { provider, id, .. }) => format!("{provider} {id}"),
            other => format!("{:?}", other.ok()),
        };
        assert_eq!(parsed("claude-haiku-4-5"), "anthropic claude-haiku-4-5");
        assert_eq!(parsed("claude-code:haiku"), "claude-code haiku");
        assert_eq!(parsed("Ollama:qwen3:8b"), "ollama qwen3:8b");
        assert_eq!(parsed("Lexical"), "Some(Lexical)");
        assert_eq!(Model::parse("Embedded: C:\\My Model"), Ok(Model::Embedded(Some("C:\\My Model".into()))));
        assert_eq!(["claude-code", "openai:", "llama3", "acme:x", "embedded:"].map(parsed), ["None"; 5]);
    }
}
