//! A request's headers: those that the user gives, and those that the protocol derives from the message.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use serde_json::Value;

use crate::json::{Node, Object};
use crate::routing::model::catalog::MAX_TOOLS;
use crate::routing::model::text::printable;

pub const VERSION: &str = "mcp-protocol-version";

/// No error quotes a value.
pub fn given(
    written: &[String],
    from_variables: &[String],
    variable: impl Fn(&str) -> Option<String>,
) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str| {
        let name: HeaderName =
            name.trim().parse().ok().context("a header's name may hold only letters, digits and dashes")?;
        let value = expand(value, &variable).with_context(|| format!("the header {name}"))?;
        let mut value: HeaderValue =
            value.trim().parse().ok().with_context(|| format!("the header {name} holds a line break"))?;
        value.set_sensitive(true);
        if !value.is_empty() {
            headers.append(name, value);
        }
        anyhow::Ok(())
    };
    for header in written {
        let (name, value) = header.split_once(':').context("--header takes 'NAME: VALUE', as one argument")?;
        add(name, value)?;
    }
    for header in from_variables {
        let (name, source) = header.split_once('=').context("--header-env takes NAME=VARIABLE")?;
        add(name, &format!("${{{}}}", source.trim()))?;
    }
    Ok(headers)
}

/// Reads `${NAME}`, `${env:NAME}`, `${NAME:-default}`, and `$NAME` as a word of its own.
pub fn expand(value: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let read = |reference: &str| {
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let value = variable(name).filter(|value| !value.is_empty() || default.is_none()).or(default.map(Into::into));
        value.with_context(|| format!("{} is not set. Set it in the server's `env`", printable(name, 80)))
    };
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let word = after.split(' ').next().unwrap_or_default();
        let is_name = word.starts_with(|first: char| first.is_ascii_uppercase())
            && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
        let (text, after) = match after.strip_prefix('{').map(|inside| inside.split_once('}')) {
            Some(Some((reference, after))) => (read(reference)?, after),
            Some(None) => bail!("a `${{` has no `}}`"),
            None if is_name && (expanded.is_empty() || expanded.ends_with(' ')) => (read(word)?, &after[word.len()..]),
            None => ("$".into(), after),
        };
        expanded.push_str(&text);
        rest = after;
    }
    Ok(expanded + rest)
}

const MIRROR_KEY: &str = "x-mcp-header";

/// For each tool, the arguments that its schema has mirrored in a header: the header's name and the keys to the value.
#[derive(Default)]
pub struct Mirrors(HashMap<String, Vec<(String, Keys)>>);
type Keys = Vec<Rc<str>>;

impl Mirrors {
    pub fn learn(&mut self, result: &Object) {
        let tools = result.get("tools").into_iter().flat_map(Node::items).take(MAX_TOOLS).filter_map(Node::object);
        for tool in tools {
            let schema = tool.get("inputSchema").filter(|schema| schema.raw().contains(MIRROR_KEY));
            let schema = schema.and_then(Node::pruned_value).unwrap_or_default();
            let (mut found, mut schemas) = (Vec::new(), vec![(Vec::new(), &schema)]);
            while let Some((keys, schema)) = schemas.pop() {
                let properties = schema["properties"].as_object().into_iter().flatten();
                schemas
                    .extend(properties.map(|(key, schema)| ([&keys[..], &[Rc::from(key.as_str())]].concat(), schema)));
                found.extend(schema[MIRROR_KEY].as_str().map(|name| (format!("mcp-param-{name}"), keys)));
            }
            let name = tool.text("name").unwrap_or_default().into_owned();
            drop(if found.is_empty() { self.0.remove(&name) } else { self.0.insert(name, found) });
        }
    }

    /// The headers of a message from 2026-07-28 on, which names its version itself. Older messages have none.
    pub fn derive(&self, message: &Object) -> Option<HeaderMap> {
        let params = message.child("params");
        let version = params.child("_meta").text("io.modelcontextprotocol/protocolVersion")?;
        let method = message.text("method")?;
        let name = match method.split_once('/') {
            Some(("tools", "call") | ("prompts", "get")) => params.text("name"),
            Some(("resources", _)) => params.text("uri"),
            Some(("tasks", _)) => params.text("taskId"),
            _ => None,
        };
        let mirrors = if method == "tools/call" { name.as_deref().and_then(|tool| self.0.get(tool)) } else { None };
        let mirrored = mirrors.into_iter().flatten().filter_map(|(header, keys)| {
            let node = keys.iter().try_fold(params.get("arguments")?, |node, key| node.object()?.get(key))?;
            match node.pruned_value()? {
                Value::String(text) => Some((header.as_str(), text)),
                value @ (Value::Bool(_) | Value::Number(_)) => Some((header.as_str(), value.to_string())),
                _ => None,
            }
        });
        let plain = [(VERSION, Some(version)), ("mcp-method", Some(method.clone())), ("mcp-name", name.clone())];
        let headers =
            plain.into_iter().filter_map(|(header, value)| Some((header, value?.into_owned()))).chain(mirrored);
        Some(
            headers.filter_map(|(header, value)| Some((header.parse().ok()?, encoded(&value).parse().ok()?))).collect(),
        )
    }
}

fn encoded(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (0x20..0x7f).contains(&byte)) && value.trim() == value;
    let looks_encoded = value.starts_with("=?base64?") && value.ends_with("?=");
    if is_plain && !looks_encoded { value.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(value)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    #[test]
    fn a_value_may_name_variables_and_an_error_quotes_no_secret() {
        let value = |header: &str| {
            let headers = given(&[header.into()], &[], |name| {
                [("T", "a${b}\r\n"), ("EMPTY", "")].iter().find(|set| set.0 == name).map(|set| set.1.into())
            });
            headers.map_or_else(|error| format!("{error:#}"), |headers| headers["k"].to_str().unwrap().into())
        };
        assert_eq!(["K: B ${T}", "k:B ${env:T}", " K : B $T", "K: B ${T:-no}"].map(value), ["B a${b}"; 4]);
        assert_eq!(["K: ${U:-d}", "K: p$T", "K: $2b$ x:y"].map(value), ["d", "p$T", "$2b$ x:y"]);
        assert!(given(&[], &["K=V".into()], |_| Some(String::new())).unwrap().is_empty());
        assert_eq!(value("K: a${EMPTY}"), "a");
        assert_eq!(value("K: hush $U"), "the header k: U is not set. Set it in the server's `env`");
        assert!(["hush", "a hush: x", "K: ${hush", "K: hu\nsh"].map(value).iter().all(|error| !error.contains("hu")));
    }

    #[test]
    fn a_call_mirrors_its_method_name_and_marked_arguments() {
        let mut mirrors = Mirrors::default();
        let list = r#"{"tools":[{"name":"go","inputSchema":{"properties":{
            "n":{"x-mcp-header":"N"},"gone":{"x-mcp-header":"G"},"at":{"properties":{"city":{"x-mcp-header":"City"}}}}}}]}"#;
        mirrors.learn(&json::object(list).unwrap());
        let call = r#"{"method":"tools/call","params":{"name":"go","arguments":{"n":7,"gone":null,"at":{"city":"é"}},
            "_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#;
        let headers = mirrors.derive(&json::object(call).unwrap()).unwrap();
        let names = [VERSION, "mcp-method", "mcp-name", "mcp-param-n", "mcp-param-city"];
        assert_eq!(
            names.map(|name| headers[name].to_str().unwrap()),
            ["2026-07-28", "tools/call", "go", "7", "=?base64?w6k=?="]
        );
        assert_eq!(headers.len(), 5);
    }
}
