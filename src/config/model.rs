//! The ids by which users name a shadow.

use std::fmt;

use crate::providers::{self, Provider};
use crate::routing::short_hash;
use crate::system::words;

const COMMAND: &str = "command:";

#[derive(Debug, Clone, PartialEq)]
pub enum Model {
    /// With the hub name or folder of another encoder than the default.
    Embedded(Option<String>),
    Lexical,
    /// The user's own router: its program and arguments.
    Command(Vec<String>),
    Language {
        provider: &'static Provider,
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
        if lower.starts_with(COMMAND) {
            let words =
                words::split(&name[COMMAND.len()..]).ok_or("the router's command has a quote that is never closed")?;
            return if words.is_empty() { Err("use command:PROGRAM ARGS".into()) } else { Ok(Self::Command(words)) };
        }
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
            Some((provider, id)) => providers::find(provider).zip(Some(id.trim()).filter(|id| !id.is_empty())),
            None if providers::find(name).is_some() => None,
            None => providers::ALL
                .into_iter()
                .find(|provider| provider.family.is_some_and(|start| lower.starts_with(start)))
                .zip(Some(name)),
        };
        match (lower.as_str(), language) {
            ("embedded", _) => Ok(Self::Embedded(None)),
            ("lexical", _) => Ok(Self::Lexical),
            (_, Some((provider, id))) => Ok(Self::Language { provider, id: id.into(), name: name.into() }),
            _ => {
                let [others @ .., last] = providers::ALL.map(|provider| provider.name);
                Err(format!(
                    "use `embedded`, `lexical`, an id such as claude-haiku-4-5, PROVIDER:ID with {} or {last}, or command:PROGRAM",
                    others.join(", ")
                ))
            }
        }
    }

    /// Commas and lines part the names. A router's command takes the rest of its line, commas and all.
    pub fn parse_list(names: &str) -> Result<Vec<Self>, String> {
        let mut models = Vec::new();
        let mut rest = Some(names.trim_start());
        while let Some(list) = rest {
            let ends: &[char] = if list.to_lowercase().starts_with(COMMAND) { &['\n'] } else { &[',', '\n'] };
            let (name, after) =
                list.split_once(ends).map_or((list, None), |(name, after)| (name, Some(after.trim_start())));
            let model = Self::parse(name.trim())?;
            rest = after;
            if !models.contains(&model) {
                models.push(model);
            }
        }
        Ok(models)
    }

    pub fn provider(&self) -> Option<&'static Provider> {
        if let Self::Language { provider, .. } = self { Some(*provider) } else { None }
    }

    /// Whether it can only rank tools, and so overlooks most faults.
    pub fn is_screen(&self) -> bool {
        matches!(self, Self::Embedded(_) | Self::Lexical)
    }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Embedded(None) => "embedded",
            Self::Embedded(Some(encoder)) => return write!(out, "embedded:{encoder}"),
            Self::Lexical => "lexical",
            // Arguments may hold a key. Their hash keeps two scripts of one interpreter apart.
            Self::Command(words) => {
                let program = words[0].rsplit(['/', '\\']).next().unwrap_or_default();
                let mark = if words.len() > 1 {
                    format!("-{}", &short_hash(words[1..].join("\0"))[..4])
                } else {
                    String::new()
                };
                return write!(out, "{COMMAND}{program}{mark}");
            }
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
            Ok(Model::Language { provider, id, .. }) => format!("{provider:?} {id}"),
            other => format!("{:?}", other.ok()),
        };
        assert_eq!(parsed("claude-haiku-4-5"), "anthropic claude-haiku-4-5");
        assert_eq!(parsed("claude-code:haiku"), "claude-code haiku");
        assert_eq!(parsed("Ollama:qwen3:8b"), "ollama qwen3:8b");
        assert_eq!(parsed("Lexical"), "Some(Lexical)");
        assert_eq!(Model::parse("Embedded: C:\\My Model"), Ok(Model::Embedded(Some("C:\\My Model".into()))));
        assert_eq!(["claude-code", "openai:", "llama3", "acme:x", "embedded:"].map(parsed), ["None"; 5]);
    }

    #[test]
    fn a_routers_arguments_stay_whole_and_out_of_its_name() {
        let models = Model::parse_list("lexical, command:/bin/python3 'my router.py' --keys a,hush\nembedded").unwrap();
        assert_eq!(
            models[1],
            Model::Command(["/bin/python3", "my router.py", "--keys", "a,hush"].map(Into::into).into())
        );
        let (name, other) = (models[1].to_string(), Model::parse("command:python3 other.py").unwrap().to_string());
        assert!(
            models.len() == 3 && name.starts_with("command:python3-") && name.len() == 20 && name != other,
            "{name}"
        );
        assert!(Model::parse("command: ").is_err() && Model::parse("command:a 'b").is_err());
    }
}
