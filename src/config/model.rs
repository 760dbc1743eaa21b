//! The ids by which users name a shadow.

use std::fmt;

use strum::VariantNames;

use crate::providers::{self, Provider};
use crate::routing::model::local::Local;
use crate::routing::model::text::series;
use crate::routing::short_hash;
use crate::system::words;

const COMMAND: &str = "command:";
const ENCODER: &str = "embedded:";

#[derive(Debug, Clone, PartialEq)]
pub enum Model {
    Local(Local),
    /// `embedded` with another encoder than the default: its hub name or folder.
    Encoder(String),
    /// The user's own router: its program and arguments.
    Command(Vec<String>),
    /// A language model, as the user wrote it, which is how its series are labelled.
    Language(String),
}

impl Model {
    pub const DEFAULT: Self = Self::Local(Local::Embedded);

    /// The help of `--model`.
    pub fn help() -> String {
        let local = Local::VARIANTS.join(", ");
        format!("The shadow: {local}, an id such as claude-haiku-4-5, PROVIDER:ID, or command:PROGRAM ARGS")
    }

    /// No shadow stands in for another, so an id that is not known is an error.
    pub fn parse(name: &str) -> Result<Self, String> {
        let lower = name.to_lowercase();
        if lower.starts_with(COMMAND) {
            let words =
                words::split(&name[COMMAND.len()..]).ok_or("the router's command has a quote that is never closed")?;
            return if words.is_empty() { Err("use command:PROGRAM ARGS".into()) } else { Ok(Self::Command(words)) };
        }
        if lower.starts_with(ENCODER) {
            return match name[ENCODER.len()..].trim() {
                "" => Err("use embedded:OWNER/MODEL or embedded:FOLDER".into()),
                encoder => Ok(Self::Encoder(encoder.into())),
            };
        }
        match lower.parse() {
            Ok(local) => Ok(Self::Local(local)),
            Err(_) if providers::of_model(name).is_some() => Ok(Self::Language(name.into())),
            Err(_) => Err(format!(
                "use `{}`, an id such as claude-haiku-4-5, PROVIDER:ID with {}, or command:PROGRAM",
                Local::VARIANTS.join("`, `"),
                series(&Vec::from_iter(providers::ALL.iter().map(|provider| provider.name)), "or")
            )),
        }
    }

    pub fn parse_writer(name: &str) -> Result<Self, String> {
        let cure = "use a language model, such as claude-code:haiku, claude-haiku-4-5 or ollama:qwen3:8b";
        Self::parse(name).ok().filter(|model| model.provider().is_some()).ok_or_else(|| cure.into())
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
        if let Self::Language(name) = self { Some(providers::of_model(name)?.0) } else { None }
    }

    /// Whether the shadow learns from examples.
    pub fn learns(&self) -> bool {
        matches!(self, Self::Local(Local::Embedded) | Self::Encoder(_))
    }

    /// Whether the shadow can only rank tools, and so overlooks most faults.
    pub fn is_screen(&self) -> bool {
        matches!(self, Self::Local(_) | Self::Encoder(_))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local(local) => write!(out, "{local}"),
            Self::Encoder(encoder) => write!(out, "{ENCODER}{encoder}"),
            Self::Command(words) => {
                write!(out, "{COMMAND}{}", words[0].rsplit(['/', '\\']).next().unwrap_or_default())?;
                // Arguments may hold a key. Their hash keeps two scripts of one interpreter apart.
                if words.len() > 1 { write!(out, "-{}", &short_hash(words[1..].join("\0"))[..4]) } else { Ok(()) }
            }
            Self::Language(name) => write!(out, "{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_names_its_provider() {
        let parsed = |name| match Model::parse(name) {
            Ok(Model::Language(_)) if let Some((provider, id)) = providers::of_model(name) => {
                format!("{} {id}", provider.name)
            }
            other => format!("{:?}", other.ok()),
        };
        assert_eq!(parsed("claude-haiku-4-5"), "anthropic claude-haiku-4-5");
        assert_eq!(parsed("claude-code:haiku"), "claude-code haiku");
        assert_eq!(parsed("Ollama:qwen3:8b"), "ollama qwen3:8b");
        assert_eq!(parsed("Lexical"), "Some(Local(Lexical))");
        assert_eq!(Model::parse("Embedded: C:\\My Model"), Ok(Model::Encoder("C:\\My Model".into())));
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
