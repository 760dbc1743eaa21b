//! The one rule for whether a message tells the host to use a server. It needs no model.
//!
//! A message is split into words once. Only where some of them spell a name are the words around them looked up.

mod cues;
mod mention;
mod name;
mod words;

use std::sync::Arc;

use self::mention::Mention;
use self::name::{Meaning, Name, Spelling};
use self::words::Word;
use crate::routing::judge::conversation::{CallFailure, Reply, Step};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::{PairRecord, TurnRecord};
use crate::routing::model::text::{Phrases, split_name};

/// Only so many places in a message are weighed for one name, and so many words on each side of one.
const MOST_MENTIONS: usize = 16;
const WORDS_AROUND: usize = 30;
/// A longer message is a brief or a template, of which not every line is meant for this turn.
const LONGEST_ORDER: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Request {
    /// The user points to the server, but may be content if the job is done in another way.
    Hint,
    Order,
}

pub struct Message<'t> {
    sentences: Vec<Vec<Word<'t>>>,
}

impl<'t> Message<'t> {
    pub fn of(text: &'t str) -> Self {
        Self::among(text, &[])
    }

    fn among(text: &'t str, servers: &[Name]) -> Self {
        Self { sentences: words::sentences(text, servers) }
    }

    /// Whether the message has a server's or a tool's whole name, whatever it says of it.
    pub fn holds(&self, name: &str) -> bool {
        self.mentions(&Name::of(name), &[]).any(|(mention, spelling)| mention.is_whole_name(spelling))
    }

    /// Whether a clause such as "just use the docs server" holds nothing but a name and the wish that it be used.
    pub fn is_bare_direction(&self, name: &str) -> bool {
        let is_bare =
            |(mention, spelling): (Mention, _)| mention.is_whole_name(spelling) && mention.is_bare_direction();
        self.mentions(&Name::of(name), &[]).any(is_bare)
    }

    /// Words that are the whole name of one of `rivals` are no short or mistyped form of this one.
    fn mentions<'m>(&'m self, name: &'m Name, rivals: &'m [Name]) -> impl Iterator<Item = (Mention<'m>, Spelling)> {
        let places = self.sentences.iter().flat_map(|sentence| {
            let has_mcp = sentence.iter().any(|word| word.has_mcp);
            (0..sentence.len()).map(move |at| (sentence, at, has_mcp))
        });
        let mentions = places.filter_map(|(sentence, at, has_mcp)| {
            let (spelling, length) = name.spelt_by(&sentence[at..])?;
            let is_rivals = |rival: &Name| {
                matches!(rival.spelt_by(&sentence[at..]), Some((Spelling::Whole, own)) if own > length || (own == length && spelling != Spelling::Whole))
            };
            let is_lost = spelling == Spelling::Letters && !has_mcp;
            (!is_lost && !rivals.iter().any(is_rivals)).then(|| (mention_in(sentence, at, length), spelling))
        });
        mentions.take(MOST_MENTIONS)
    }

    fn request_for(&self, name: &Name, rivals: &[Name]) -> Option<Request> {
        let request = |(mention, spelling): (Mention, _)| mention.request(mention.meaning(&name.key, spelling)?);
        self.mentions(name, rivals).filter_map(request).max()
    }

    /// The words such as `find_symbol` that the host is told to use. One such as `read_file` could be anybody's.
    fn wanted_tools(&self) -> Vec<&str> {
        let places = self.sentences.iter().flat_map(|sentence| (0..sentence.len()).map(move |at| (sentence, at)));
        let mut tools = Vec::new();
        for (sentence, at) in
            places.filter(|(sentence, at)| sentence[*at].text.contains(['_', '-'])).take(MOST_MENTIONS)
        {
            let (tool, mention) = (sentence[at].text, mention_in(sentence, at, 1));
            if mention.is_to_be_used() && split_name(tool).split(' ').any(|part| Meaning::of(part) != Meaning::Ordinary)
            {
                tools.push(tool);
            }
        }
        tools
    }
}

fn mention_in<'m>(sentence: &'m [Word<'m>], at: usize, length: usize) -> Mention<'m> {
    let (from, to) = (at.saturating_sub(WORDS_AROUND), sentence.len().min(at + length + WORDS_AROUND));
    Mention::at(&sentence[from..to], at - from, length)
}

/// Whether a quote is the model's account of its own step, such as "Using the tracker to find the ticket".
fn is_models_own(quote: &str) -> bool {
    let words = Phrases::of(quote);
    let is_caption = words.words().next().is_some_and(|first| first.ends_with("ing")) && !quote.contains(',');
    is_caption || words.has(cues::MODELS_VOICE) || words.begins_with(cues::MODELS_OPENINGS)
}

/// Notes in each of a turn's `pairs` whether the message names its server. Without the words, they stay as they are.
pub fn mark(turn: &TurnRecord, pairs: &mut [PairRecord], mut catalog: impl FnMut(&str) -> Option<Arc<Catalog>>) {
    let Some(text) = turn.text() else { return };
    let names: Vec<Name> = pairs.iter().map(|pair| Name::of(&pair.server)).collect();
    let text = if turn.identity.source.traits().is_quoted && is_models_own(text) { "" } else { text };
    let message = Message::among(text, &names);
    let is_short = message.sentences.iter().map(Vec::len).sum::<usize>() <= LONGEST_ORDER;
    let tools = message.wanted_tools();
    for (pair, name) in pairs.iter_mut().zip(&names) {
        let request = message.request_for(name, &names);
        let has_tool =
            |tool: &&str| pair.catalog.as_deref().and_then(&mut catalog).is_some_and(|it| it.tool(tool).is_some());
        pair.is_named = request.is_some() || tools.iter().any(has_tool);
        pair.is_ordered = is_short && request == Some(Request::Order);
    }
}

/// Whether the host was told in so many words to use a server that it had, and finished without it or an excuse.
pub fn is_ignored(turn: &TurnRecord, pair: &PairRecord) -> bool {
    if !pair.is_ordered || !pair.is_watched || pair.is_unfinished || !turn.is_complete || turn.is_open() {
        return false;
    }
    let name = Name::of(&pair.server);
    let is_excuse = |step: &Step| {
        // The host may have one server under two names, and a subagent's calls are not always seen.
        let called = split_name(step.server.as_ref().unwrap_or(&step.tool));
        step.is_on(&pair.server)
            || ((step.server.is_some() || called.starts_with("mcp")) && called.replace(' ', "").contains(&name.key))
            || (step.server.is_none() && (called == "task" || called.contains("agent")))
            || step.failure == Some(CallFailure::Stopped)
    };
    let has_answered_back = |reply: &Reply| reply.asks || reply.refusal.is_some();
    !turn.steps.iter().any(is_excuse)
        && pair.offered_tools.is_empty()
        && !turn.hidden.iter().any(|rule| rule.is_for(&pair.server))
        && !turn.reply.as_ref().is_some_and(has_answered_back)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_repeated_word_is_read_no_further_than_the_name_is_long() {
        let text = "brave ".repeat(1300);
        assert_eq!(Name::of("brave-s1").spelt_by(&Message::of(&text).sentences[0]), Some((Spelling::Part, 2)));
    }

    #[test]
    fn a_name_is_without_the_place_where_it_is_published() {
        for name in ["github.com/upstash/context7-mcp", "github_com_upstash_context7-mcp"] {
            assert_eq!(Name::of(name).key, "context7");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_order_on_a_line_of_its_own_is_found_whatever_follows(
            rest in r#"(\PC{0,3}|use|mcp|atlas|노션|[ \n"@:,./用でを]){0,40}"#,
            other in r"\PC{0,8}",
        ) {
            let text = format!("use the atlas mcp\n{rest}");
            let (message, names) = (Message::of(&text), [Name::of("atlas"), Name::of(&other)]);
            message.request_for(&names[1], &names);
            message.wanted_tools();
            prop_assert_eq!(message.request_for(&names[0], &names), Some(Request::Order));
        }
    }
}
