//! What a message plainly says about the last turn's tool. This needs no model, and is made for English.
//!
//! People complain about the work far more often than about the tool, so a complaint alone says nothing here.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::conversation::is_look_up;
use crate::routing::model::question::{EarlierTurn, Question, ToolId};
use crate::routing::model::text::{Phrases, split_name};
use crate::routing::{naming, stored};

/// A longer message is about the work, whatever words it holds.
const LONGEST_MESSAGE: usize = 30;
/// These reject the tool itself.
const REJECTIONS: &str =
    "wrong tool, wrong server, not what i asked, not what i wanted, not what i meant, i didn't ask you to";
/// These say that the host has not done as it was told.
const COMPLAINTS: &str = "i said, i meant, i asked, i told you, why didn't you, why did you, why are you, you didn't, \
    you did not, you should have, did you even, did you actually, don't guess, stop guessing, out of date, outdated";
const COMPLAINING_OPENINGS: &str = "wrong, that's wrong, that's not, that is not, that isn't, that's just, that's only, \
    those aren't, those are not, those are just, not";
/// Beside a name, these put it in the place of what the host has just done.
const CONTRASTS: &str = "instead, rather than, not the, not a, not by, not from, not with, not via, isn't a, isn't the, don't use, \
    don't go, didn't want, won't work, won't tell, doesn't have, skip, quit, stop, redo, switch to, made up, made that, \
    i wanted, the wrong, the actual, the real";
/// With these, a clause asks for the same job again.
const SAME_JOB: &str =
    "it with, it in, it up, it via, it through, it using, it from, that with, that in, that up, that via, that using";
/// These may only answer the host's question.
const DENYING_OPENINGS: &str = "no, nope, nah, don't, do not, stop";
/// The user changes their mind, or goes on to something more.
const MOVES_ON: &str = "also, second thought, second thoughts, never mind, nevermind, changed my mind, no need, not yet, \
    not now, no thanks, no thank you, no problem, no worries, scratch that, forget it, forget that, my bad, my mistake, \
    as well, sorry, oh and, that's it, that's all";
const ONWARD_OPENINGS: &str =
    "actually, yes, yeah, yep, sure, good, great, nice, cool, perfect, thanks, now, and, then, next";
/// Beside a clause that only sends the host to a server, a correction has only remarks on what the host has just done.
const REMARKS: &str = "that, that's, it, it's, this, those, these, they, look there, no, nope, hm, hmm, ok, okay, wait, \
    please, come on, wrong, not, don't, stop";
const NEGATIONS: [&str; 7] = ["not", "dont", "no", "without", "stop", "skip", "quit"];
/// These tell no tool from another.
const GENERIC: &str = "get list set api by to of for from in on with and or a the mcp server tool all";

stored! {
    Wording {
        /// The tools that the message plainly sends the host to. An entry without a tool stands for all of its
        /// server's, and an empty one for the host's own.
        turns_to: Vec<ToolId>,
        /// The servers whose names it holds.
        named: Vec<String>,
    }
}

/// The words of a name or a message that could tell one tool from another, in the singular.
fn telling_words(text: &str) -> BTreeSet<String> {
    let words = split_name(text);
    let telling = words.split(' ').filter(|word| !GENERIC.split(' ').any(|generic| generic == *word));
    telling.map(|word| word.strip_suffix('s').unwrap_or(word).to_owned()).filter(|word| !word.is_empty()).collect()
}

struct Message<'a> {
    text: &'a str,
    words: Phrases,
    names: naming::Message<'a>,
    before: &'a EarlierTurn,
    /// Whether the host's last reply asked something, which the message may only be answering.
    is_answer: bool,
}

impl Wording {
    pub fn of(question: &Question, is_answer: bool) -> Self {
        let Some(before) = question.history.last() else { return Self::default() };
        let text = &question.text;
        let message = Message { text, words: Phrases::of(text), names: naming::Message::of(text), before, is_answer };
        let names = question.servers.iter().map(|server| &server.name);
        let named = names.filter(|name| message.names.holds(name)).cloned().collect();
        Self { turns_to: message.turns_to(question), named }
    }
}

impl Message<'_> {
    fn turns_to(&self, question: &Question) -> Vec<ToolId> {
        let words = &self.words;
        if words.words().count() > LONGEST_MESSAGE || words.has(MOVES_ON) || words.begins_with(ONWARD_OPENINGS) {
            return Vec::new();
        }
        let mut targets = Vec::new();
        if self.negates_last_server() {
            targets.push(ToolId::default());
        }
        for server in &question.servers {
            let is_rejected = words.has(REJECTIONS) && self.used_only_servers();
            if is_rejected || (!self.used(&server.name) && self.sends_to(&server.name)) {
                targets.push(ToolId { server: Some(server.name.clone()), ..ToolId::default() });
                continue;
            }
            let may_describe = self.may_describe_tool_of(&server.name);
            for tool in server.catalog.tools() {
                let is_spelt = tool.name.contains(['_', '-']) && self.text.contains(&tool.name);
                if (is_spelt && self.sends_to(&tool.name)) || (may_describe && self.describes(&tool.name)) {
                    targets.push(ToolId::new(&server.name, &tool.name));
                    continue;
                }
                let operations = tool.operations().filter(|_| may_describe).map(|found| found.names);
                for operation in operations.into_iter().flatten().filter(|operation| self.describes(operation)) {
                    targets.push(ToolId { operation: Some(operation.into()), ..ToolId::new(&server.name, &tool.name) });
                }
            }
        }
        targets
    }

    fn used(&self, server: &str) -> bool {
        self.before.calls.iter().any(|call| call.on(server).is_some())
    }

    /// After work with the host's own tools, a complaint is about that work.
    fn used_only_servers(&self) -> bool {
        let mut own = self.before.calls.iter().filter(|call| call.server.is_none());
        self.before.calls.iter().any(|call| call.server.is_some())
            && own.all(|call| call.tool.as_deref().is_some_and(is_look_up))
    }

    fn complains(&self) -> bool {
        self.words.has(COMPLAINTS) || self.words.has(REJECTIONS) || self.words.begins_with(COMPLAINING_OPENINGS)
    }

    fn objects(&self) -> bool {
        self.complains() || self.negates_last_tool() || (self.words.begins_with(DENYING_OPENINGS) && !self.is_answer)
    }

    /// The telling words of the last turn's tools.
    fn last_words(&self) -> BTreeSet<String> {
        let names = self.before.calls.iter().flat_map(|call| call.tool.iter().chain(&call.operation));
        names.flat_map(|name| telling_words(name)).collect()
    }

    /// Whether one of some words comes soon after a negation. An opening "no" stands by itself.
    fn negates(&self, said: impl FnOnce() -> BTreeSet<String>) -> bool {
        let (words, said) = (Vec::from_iter(self.words.words()), LazyCell::new(said));
        let is_negation = |at: usize| NEGATIONS.contains(&words[at]) && (at > 0 || words[at] != "no");
        let follows = |at: usize| words[at + 1..].iter().take(3).any(|word| !telling_words(word).is_disjoint(&said));
        (0..words.len()).any(|at| is_negation(at) && follows(at))
    }

    /// As in "not as a comment" or "don't fetch it". A turn with many tools has words for nearly everything.
    fn negates_last_tool(&self) -> bool {
        self.before.calls.len() <= 2 && self.negates(|| self.last_words())
    }

    /// As in "skip the tracker, just use grep".
    fn negates_last_server(&self) -> bool {
        let servers = self.before.calls.iter().filter_map(|call| call.server.as_deref());
        self.used_only_servers() && self.negates(|| servers.flat_map(telling_words).collect())
    }

    /// People also end a new request with "use the docs server", so the name needs an objection or must stand alone.
    fn sends_to(&self, name: &str) -> bool {
        if !self.names.holds(name) {
            return false;
        }
        let clauses = self.text.split([',', ';', '!', '?', '\n']).flat_map(|part| part.split(". "));
        let (directions, others): (Vec<&str>, Vec<&str>) = clauses
            .filter(|clause| clause.contains(char::is_alphanumeric))
            .partition(|clause| naming::Message::of(clause).is_bare_direction(name));
        let stands_alone = !directions.is_empty() && others.iter().all(|other| Phrases::of(other).begins_with(REMARKS));
        let is_again = self.before.calls.is_empty() && self.words.has(SAME_JOB);
        let is_in_place = self.objects() || self.words.has(CONTRASTS) || (is_again && !self.is_answer);
        (stands_alone && !self.is_answer) || is_in_place
    }

    /// Whether a mere word of a tool's name, such as "comments", is enough to name a tool of this server.
    fn may_describe_tool_of(&self, server: &str) -> bool {
        let did_little = self.before.calls.len() <= 1
            && self.before.calls.iter().all(|call| call.tool.as_deref().is_some_and(is_look_up));
        self.negates_last_tool()
            || ((self.objects() || self.words.has(CONTRASTS)) && self.used(server) && self.used_only_servers())
            || (self.complains() && did_little)
    }

    fn describes(&self, name: &str) -> bool {
        let (said, last) = (telling_words(self.text), self.last_words());
        telling_words(name).iter().any(|word| said.contains(word) && !last.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::routing::judge::conversation::JudgedTurn;
    use crate::routing::model::catalog::{Catalog, Tool};
    use crate::routing::model::question::Server;

    fn turns_to(calls: &str, text: &str, is_answer: bool) -> String {
        let server = |name: &str, tools: &[&str]| {
            let tools = tools.iter().filter_map(|name| Tool::from_listing(json!({"name": name})));
            Server { name: name.into(), catalog: Catalog::new(tools.collect()).into() }
        };
        let calls = JudgedTurn::example(calls).steps.iter().map(ToolId::from).collect();
        let question = Question {
            text: text.into(),
            history: vec![EarlierTurn { text: String::new(), calls, reply: None }],
            servers: vec![
                server("docsearch-mcp", &["find_docs"]),
                server("tracker", &["add_comment", "create_document"]),
            ],
            builtin: Vec::new(),
        };
        let targets = Wording::of(&question, is_answer).turns_to;
        targets.into_iter().map(|id| id.tool.or(id.server).unwrap_or("builtin".into())).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_message_that_rejects_the_tool_or_names_another_turns_to_that() {
        for (calls, text, target) in [
            ("", "that's out of date, use docsearch", "docsearch-mcp"),
            ("Read Edit", "Use the DocSearch MCP!", "docsearch-mcp"),
            ("Bash", "why didn't you look in the tracker?", "tracker"),
            ("tracker.add_comment", "not a comment, a document", "create_document"),
            ("tracker.add_comment", "with create_document please", "create_document"),
            ("WebFetch", "don't fetch it, find it", "find_docs"),
            ("WebFetch", "please use docsearch rather than that page", "docsearch-mcp"),
            ("", "Too old. Look it up in docsearch.", "docsearch-mcp"),
            ("tracker.add_comment", "skip the tracker and grep for it", "builtin"),
            ("tracker.add_comment", "wrong tool", "docsearch-mcp tracker"),
        ] {
            assert_eq!(turns_to(calls, text, false), target, "{text}");
        }
    }

    #[test]
    fn a_complaint_about_the_work_a_new_request_and_an_answer_turn_to_nothing() {
        for (calls, text) in [
            ("Read Edit Bash", "no, that's still broken"),
            ("Read Edit", "that's not what I asked for"),
            ("Edit", "no, too much. add a comment about it"),
            ("Edit tracker.add_comment", "wrong, the document is stale"),
            ("", "how do I add a route? use docsearch"),
            ("Edit", "use docsearch to find the new option"),
            ("tracker.add_comment", "no, on second thoughts make a document"),
            ("docsearch-mcp.find_docs", "use docsearch"),
        ] {
            assert_eq!(turns_to(calls, text, false), "", "{text}");
        }
        assert_eq!(turns_to("", "use docsearch", true), "");
        assert_eq!(turns_to("tracker.add_comment", "no, a document", true), "");
    }
}
