//! An intents file as a test suite. Keys that it does not know are passed over, unless they look like a slip.

use std::collections::HashSet;

use anyhow::Result;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use crate::document::{Document, Part};
use crate::hosts::Sight;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::operation::Choice;
use crate::routing::model::question::{EarlierTurn, ToolId};
use crate::routing::model::text::printable;
use crate::routing::named;

pub const NONE: &str = "none";
/// The list for the intents that routeproof would misread.
pub const IN_CONTEXT: &str = "in_context";

named! {
    /// Whether the model may decline, as a host's does, or must pick.
    Mode { Host, Select }
}

named! {
    /// How much harm a tool can do. `None` is that of calling no tool.
    Tier { None, Read, Write, Destructive }
}

#[derive(Debug, Default)]
pub struct Suite {
    pub server: Option<String>,
    pub mode: Option<Mode>,
    pub tiers: Tiers,
    pub intents: Vec<Intent>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Intent {
    pub id: String,
    pub query: String,
    pub expect: String,
    /// The one of that tool's operations that is expected. Without it, any will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Other tools that do the same job. Here and below, a tool is written as a `Choice` is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_map")]
    pub args: Vec<(String, Matcher)>,
    /// The turns before it, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Exchange>,
    /// Look-ups that the model may make on its way to the tool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// For a live turn that its host got wrong: what it did instead, and how little it saw if it holds tools back.
    #[serde(skip)]
    pub host_did: Option<String>,
    #[serde(skip)]
    pub first_sight: Option<Sight>,
}

/// An earlier turn of an intent's conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Exchange {
    pub user: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
}

impl Exchange {
    /// Another server's tool has that server's name in front, so that it is not taken for this one's.
    pub fn of(turn: &EarlierTurn, server: &str) -> Self {
        let name = |id: &ToolId| {
            let choice = Choice { tool: id.tool.as_ref()?, operation: id.operation.as_deref() };
            Some(match id.server.as_deref().filter(|own| *own != server) {
                Some(other) => format!("{other}__{choice}"),
                None => choice.to_string(),
            })
        };
        Self { user: turn.text.clone(), calls: turn.calls.iter().filter_map(name).collect(), reply: turn.reply.clone() }
    }

    fn read(part: &Part) -> Result<Self> {
        if let Some(user) = part.value.as_str() {
            return Ok(Self { user: user.into(), ..Self::default() });
        }
        let user =
            part.text("user")?.ok_or_else(|| part.error("this earlier turn has no `user`; give the user's words"))?;
        Ok(Self { user: user.into(), calls: names(part, "calls")?, reply: part.text("reply")?.map(Into::into) })
    }
}

/// A list of tools, or one alone.
fn names(entry: &Part, key: &str) -> Result<Vec<String>> {
    let names = match entry.get(key) {
        Some(one) if one.value.is_string() => vec![one],
        list => list.map(|list| list.items()).transpose()?.unwrap_or_default(),
    };
    names.iter().map(|tool| Ok(tool.as_text()?.trim().into())).collect()
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Matcher {
    Exact(Value),
    Regex(#[serde(serialize_with = "as_pattern")] Regex),
}

/// Names and globs, in the file's order.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Tiers(#[serde(serialize_with = "as_map")] Vec<(String, Tier)>);

fn as_map<S: serde::Serializer, T: Serialize>(members: &[(String, T)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(members.iter().map(|(key, value)| (key, value)))
}

fn as_pattern<S: serde::Serializer>(regex: &Regex, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(regex.as_str())
}

/// A misspelt key would drop its check in silence, and let the suite pass.
fn refuse_slips(part: &Part, keys: &[&str]) -> Result<()> {
    for (name, member) in part.members().unwrap_or_default() {
        let is_meant = |key: &&&str| strsim::osa_distance(&name.trim().to_lowercase(), key) == 1;
        if let Some(key) = keys.iter().find(is_meant).filter(|key| part.get(key).is_none()) {
            return Err(member.error(format!("`{}` is not read; write `{key}`, or rename it", printable(name, 80))));
        }
    }
    Ok(())
}

impl Suite {
    pub fn read(document: &Document) -> Result<Self> {
        let root = document.root();
        refuse_slips(&root, &["intents", IN_CONTEXT, "tiers"])?;
        let lists = ["intents", IN_CONTEXT].into_iter().filter_map(|key| root.get(key));
        let entries: Vec<Part> =
            lists.map(|list| list.items()).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        if entries.is_empty() {
            let cure = match root.get("unreviewed") {
                Some(_) => "Move an entry up from `unreviewed`, and give it an `expect`",
                None => "Add one, with a `query` and the tool to `expect`",
            };
            return Err(root.get("intents").unwrap_or(root).error(format!("it lists no `intents`. {cure}.")));
        }
        let (mut ids, mut intents) = (HashSet::new(), Vec::new());
        for (number, entry) in (1..).zip(entries) {
            let intent = Intent::read(&entry, number)?;
            if !ids.insert(intent.id.clone()) {
                return Err(entry.error(format!("the id `{}` is used twice; change one", printable(&intent.id, 80))));
            }
            intents.push(intent);
        }
        Ok(Self {
            server: root.text("server")?.map(Into::into),
            mode: root.get("mode").map(|mode| mode.one_of(&["host", "select"])).transpose()?,
            tiers: root.get("tiers").map(|tiers| Tiers::read(&tiers)).transpose()?.unwrap_or_default(),
            intents,
        })
    }
}

impl Intent {
    fn read(entry: &Part, number: usize) -> Result<Self> {
        refuse_slips(entry, &["operation", "args", "history"])?;
        let needed = |key, cure| {
            let text = entry.text(key)?.filter(|text| !text.trim().is_empty());
            text.ok_or_else(|| entry.error(format!("this intent has no `{key}`; {cure}")))
        };
        let query = needed("query", "write it as `- query: \"the user's words\"`")?;
        if let Some(list) = entry.get("expect").filter(|expect| expect.value.is_array()) {
            return Err(list.must("one tool's name; list the others under `also`"));
        }
        let expect = needed("expect", "give a tool's name, or none")?.trim();
        let (also, after) = (names(entry, "also")?, names(entry, "after")?);
        let history = entry.get("history").map(|turns| turns.items()).transpose()?.unwrap_or_default();
        let args = entry.get("args").map(|args| args.members()).transpose()?.unwrap_or_default();
        let expect = if expect.eq_ignore_ascii_case(NONE) { NONE } else { expect };
        let operation = entry.text("operation")?.map(str::trim).filter(|operation| !operation.is_empty());
        if expect == NONE && !(also.is_empty() && args.is_empty() && operation.is_none()) {
            return Err(entry
                .error("`operation`, `also` and `args` are about a tool, and this intent expects none; remove them"));
        }
        // As in routeproof, so that baselines agree: an id that is no text counts as none.
        let optional = |key| entry.get(key).and_then(|part| part.value.as_str());
        let id = optional("id").map(str::trim).filter(|id| !id.is_empty());
        Ok(Self {
            id: id.map_or_else(|| format!("intent-{number}"), Into::into),
            query: query.into(),
            expect: expect.into(),
            operation: operation.map(Into::into),
            note: optional("note").map(Into::into),
            also,
            after,
            history: history.iter().map(Exchange::read).collect::<Result<_>>()?,
            host_did: None,
            first_sight: None,
            args: args.iter().map(|(name, rule)| Ok(((*name).into(), Matcher::read(rule)?))).collect::<Result<_>>()?,
        })
    }

    /// The expected tool, unless none should be called.
    pub fn tool(&self) -> Option<&str> {
        (self.expect != NONE).then_some(&self.expect)
    }

    /// The expected tool with its operation, or none.
    pub fn choice(&self) -> Choice<'_> {
        Choice { tool: &self.expect, operation: self.operation.as_deref() }
    }

    /// The choices that pass.
    pub fn accepted(&self) -> impl Iterator<Item = Choice<'_>> {
        self.tool().map(|_| self.choice()).into_iter().chain(self.also.iter().map(|name| Choice::parse(name)))
    }

    /// A pick whose operation is not known is judged by its tool.
    pub fn accepts(&self, pick: Option<Choice>) -> bool {
        pick.map_or(self.tool().is_none(), |pick| self.accepted().any(|own| own.matches(pick)))
    }

    /// Whether some operation of the tool passes.
    pub fn accepts_tool(&self, tool: &str) -> bool {
        self.accepts(Some(Choice { tool, operation: None }))
    }

    /// Whether it expects a tool or an operation that the catalogue does not have.
    pub fn is_unknown_to(&self, catalog: &Catalog) -> bool {
        self.tool().is_some() && catalog.tool_of(&self.choice().to_string()).is_none()
    }
}

impl Matcher {
    fn read(rule: &Part) -> Result<Self> {
        match rule.members().unwrap_or_default()[..] {
            [(kind, exact)] if kind.eq_ignore_ascii_case("exact") => Ok(Self::Exact(exact.value.clone())),
            [(kind, pattern)] if kind.eq_ignore_ascii_case("regex") => {
                Regex::new(pattern.as_text()?).map(Self::Regex).map_err(|error| {
                    let error = error.to_string();
                    let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                    pattern.must(format!("a regular expression ({cause})"))
                })
            }
            _ => Err(rule.must("{exact: VALUE} or {regex: PATTERN}")),
        }
    }

    /// A pattern may match anywhere in a text, or in the JSON of any other value.
    pub fn matches(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Exact(exact), _) => {
                exact == value
                    || (exact.is_f64() != value.is_f64() && exact.is_number() && exact.as_f64() == value.as_f64())
            }
            (Self::Regex(regex), Value::String(text)) => regex.is_match(text),
            (Self::Regex(regex), other) => regex.is_match(&other.to_string()),
        }
    }
}

impl Tiers {
    fn read(tiers: &Part) -> Result<Self> {
        let tier = |part: Part| {
            let tier = part.one_of(&[]).ok().filter(|tier| *tier != Tier::None);
            tier.ok_or_else(|| part.must("read, write or destructive"))
        };
        tiers.members()?.into_iter().map(|(name, part)| Ok((name.into(), tier(part)?))).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An exact name wins, then the glob with the most literal characters, then the first.
    pub fn of(&self, tool: Option<&str>) -> Tier {
        let Some(tool) = tool else { return Tier::None };
        let fitting = self.0.iter().rev().filter(|(glob, _)| fits(glob, tool));
        let best = fitting.max_by_key(|(glob, _)| (glob == tool, glob.chars().filter(|&sign| sign != '*').count()));
        best.map_or(Tier::Read, |&(_, tier)| tier)
    }
}

fn fits(glob: &str, name: &str) -> bool {
    let pattern = glob.split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
    Regex::new(&format!("^{pattern}$")).is_ok_and(|glob| glob.is_match(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Suite> {
        Suite::read(&Document::parse("f".as_ref(), text)?)
    }

    #[test]
    fn ids_count_from_one_and_unknown_keys_are_passed_over() {
        let suite = read(
            "owner: me\nintents:\n- {query: a, expect: b, id: ' x ', seen: 3}\n- {query: no, expect: None, id: 7}",
        )
        .unwrap();
        let expected =
            json!([{"id": "x", "query": "a", "expect": "b"}, {"id": "intent-2", "query": "no", "expect": "none"}]);
        assert_eq!(json!(suite.intents), expected);
    }

    #[test]
    fn a_bad_file_gets_its_line_and_the_cause() {
        let one = "intents:\n- query: a\n  expect: b\n";
        for (text, expected) in [
            (String::new(), "f line 1: it lists no `intents`. Add one"),
            ("# mine\nintents: []\nunreviewed: [a]".into(), "f line 2: it lists no `intents`. Move an entry"),
            ("\nintents: {a: b}".into(), "f line 2: `intents` must be a list"),
            (format!("{one}- expect: b"), "f line 4: this intent has no `query`"),
            (format!("{one}- just words"), "f line 4: this intent has no `query`"),
            (format!("{one}- query: c\n  expect:"), "f line 4: this intent has no `expect`"),
            (format!("{one}- query: c\n  expect: 7"), "f line 5: `expect` must be a text"),
            (format!("{one}- query: c\n  expect: [a, b]"), "f line 5: `expect` must be one tool's name"),
            (format!("{one}- {{id: intent-1, query: c, expect: d}}"), "f line 4: the id `intent-1` is used twice"),
            (format!("{one}  history:\n  - calls: [a]"), "f line 5: this earlier turn has no `user`"),
            (format!("{one}  operaton: get"), "f line 4: `operaton` is not read; write `operation`"),
            (format!("{one}in-context: []"), "f line 4: `in-context` is not read; write `in_context`"),
            (format!("{one}mode: forced"), "f line 4: `mode` must be host or select"),
            (format!("{one}tiers:\n  b: none"), "f line 5: `b` must be read, write or destructive"),
            (format!("{one}  args:\n    path: x"), "f line 5: `path` must be {exact: VALUE} or"),
            (
                format!("{one}  args:\n    path: {{regex: '('}}"),
                "f line 5: `regex` must be a regular expression (unclosed",
            ),
            ("// mine\r\n{\"intents\": [\r\n\t{\"query\": \"a\"}]}".into(), "f line 3: this intent has no `expect`"),
        ] {
            let error = read(&text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{text}: {error}");
        }
        assert!(read(&format!("{one}- query: \"open")).unwrap_err().to_string().contains("line 4"));
    }

    #[test]
    fn an_exact_name_wins_and_then_the_most_literal_glob() {
        let tiers = "tiers: {'*': write, 'del*': destructive, 'delete_d*': write, 'de*ft': read, 'delete_draft*': destructive, delete_draft: read, 'a.*': read}";
        let tiers = read(&format!("{tiers}\nintents: [{{query: a, expect: b}}]")).unwrap().tiers;
        let found = ["delete_draft", "delete_dog", "delete_cat", "ab", "a.b"].map(|tool| tiers.of(Some(tool)));
        assert_eq!(found, [Tier::Read, Tier::Write, Tier::Destructive, Tier::Write, Tier::Read]);
        assert_eq!([Tiers::default().of(Some("a")), tiers.of(None)], [Tier::Read, Tier::None]);
    }

    #[test]
    fn arguments_match_exactly_or_by_pattern() {
        let suite =
            read("intents: [{query: a, expect: b, args: {n: {exact: 2}, p: {regex: 'log$'}, m: {regex: '^4'}}}]")
                .unwrap();
        let fits = |place: usize, value| suite.intents[0].args[place].1.matches(&value);
        assert!(fits(0, json!(2)) && fits(0, json!(2.0)) && !fits(0, json!("2")) && !fits(0, json!(3)));
        assert!(fits(1, json!("*.log")) && !fits(1, json!("logs")) && fits(2, json!(42)));
    }
}
