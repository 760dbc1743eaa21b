//! Splits a message into the things that it asks for, and tells a plain request from a mention.

use crate::routing::model::text::{Phrases, head, is_bare_reply, sentences};

/// Past this many clauses a message is mostly something pasted, and only its ends are read.
const MOST_CLAUSES: usize = 12;
const LONGEST_CLAUSE: usize = 1000;
const JOINTS: [&str; 7] = [" and then ", ", then ", " then ", ", and ", "; ", " after that ", " and also "];
/// A plain "and" parts two clauses only if each has this many words. "Size and date" is one.
const FEWEST_WORDS: usize = 3;

/// A sentence with one of these denies something, sets a condition or tells what has been done.
const HEDGES: &str = "if, unless, whether, in case, without, not, no, never, already, thanks, thank, don't, didn't, doesn't, \
    isn't, wasn't, won't, can't, cannot, shouldn't, haven't, once, after, upon, before, instead, later, maybe, might";
/// A sentence that begins so states something, or asks for an explanation.
const STATEMENTS: &str = "it, it's, this, that, that's, there, there's, the, my, our, they, he, she, i'm, i've, i was, i had, \
    i did, i just, i have, i got, i see, i think, here's, here is, here are, looks, still, seems, we have, we're, you're, we've, we just, why, how do, how does, how can, how to, how would, should i, explain, what's the difference";
/// These point at something that only the conversation has.
const POINTERS: &str =
    "it, that, those, these, them, this, same, other, again, too, yes, yeah, yep, no, sure, ok, okay, thanks, thank";
const SHORT_REPLY: usize = 12;
/// These begin a message that goes on with the work in hand.
const CONTINUATIONS: &str =
    "yes, yeah, yep, ok, okay, sure, no, and, also, then, so, but, cool, great, good, let's, hmm";
/// A host that has a shell and an editor does such things by itself, even where a server offers them.
const OWN_WORK: &str = "commit, commits, push, branch, merge, rebase, checkout, stash, worktree, git, diff, fix, debug, refactor, \
    implement, test, tests, build, compile, lint, install, code, function, method, class, variable, variables, env, repo";
const LONGEST_ERRAND: usize = 15;

#[derive(Debug, PartialEq)]
pub struct Clause<'a> {
    pub text: &'a str,
    /// Whether it is worded as something to be done now, so that a need can rest on it alone.
    pub is_plain_request: bool,
}

/// A message of several clauses also comes whole, as the last.
pub fn split(message: &str) -> Vec<Clause<'_>> {
    let mut clauses = Vec::new();
    // Every second part is inside a code fence.
    for sentence in message.split("```").step_by(2).flat_map(sentences) {
        let words = Phrases::of(sentence);
        let is_plain_request = !words.has(HEDGES) && !words.begins_with(STATEMENTS) && sentence.len() < LONGEST_CLAUSE;
        let parts = JOINTS
            .iter()
            .fold(vec![sentence], |parts, joint| parts.iter().flat_map(|part| part.split(joint)).collect());
        let parts = parts.into_iter().flat_map(at_plain_ands).filter(|part| part.contains(char::is_alphabetic));
        clauses.extend(parts.map(|part| Clause { text: head(part.trim(), LONGEST_CLAUSE), is_plain_request }));
    }
    if clauses.len() > MOST_CLAUSES {
        clauses.drain(MOST_CLAUSES / 2..clauses.len() - MOST_CLAUSES / 2);
        clauses.iter_mut().for_each(|clause| clause.is_plain_request = false);
    }
    if clauses.len() != 1 {
        clauses.push(Clause { text: message, is_plain_request: false });
    }
    clauses
}

fn at_plain_ands(text: &str) -> Vec<&str> {
    let is_long = |part: &str| part.split_whitespace().nth(FEWEST_WORDS - 1).is_some();
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, and) in text.match_indices(" and ") {
        let next = text[at + and.len()..].split(and).next().unwrap_or_default();
        if at > start && is_long(&text[start..at]) && is_long(next) {
            parts.push(&text[start..at]);
            start = at + and.len();
        }
    }
    parts.push(&text[start..]);
    parts
}

/// Whether a message is one clause of a few words.
pub fn is_short(message: &str, clauses: &[Clause]) -> bool {
    clauses.len() == 1 && has_few_words(message)
}

pub fn has_few_words(message: &str) -> bool {
    message.split_whitespace().count() <= LONGEST_ERRAND
}

/// Whether a short message is a request that is no part of a coding task. To a host with tools of its own, only
/// such a message can be known to need a server.
pub fn is_errand(message: &str) -> bool {
    let words = Phrases::of(message);
    // A word such as "merged" tells what the user has done.
    let is_report = words.words().next().is_some_and(|first| first.ends_with("ed"));
    !is_report && !words.begins_with(CONTINUATIONS) && !words.has(OWN_WORK)
}

/// Whether a message that has a history may mean nothing without it.
pub fn may_follow_up(message: &str) -> bool {
    is_bare_reply(message) || (message.split_whitespace().count() <= SHORT_REPLY && Phrases::of(message).has(POINTERS))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(message: &str) -> Vec<&str> {
        split(message).into_iter().filter(|clause| clause.is_plain_request).map(|clause| clause.text).collect()
    }

    #[test]
    fn each_thing_that_is_asked_for_is_a_clause() {
        assert_eq!(
            plain("Find the lease, then mail it to Sam and archive the thread."),
            ["Find the lease", "mail it to Sam", "archive the thread."]
        );
        assert_eq!(plain("show its size and date"), ["show its size and date"]);
    }

    #[test]
    fn what_is_denied_conditional_stated_or_pasted_is_no_plain_request() {
        assert_eq!(
            plain("Don't delete it. If it is old, archive it. The list is sorted. Count its lines."),
            ["Count its lines."]
        );
        assert_eq!(plain("fix this\n```\ndelete the row\n```"), ["fix this"]);
        assert!(plain(&"open the file\n".repeat(20)).is_empty());
    }

    #[test]
    fn a_step_of_a_coding_task_is_no_errand() {
        assert!(is_errand("create a note for the quarterly review"));
        for message in ["ok, open the page", "push the branch", "Read the logs. Then tell me why it fails."] {
            assert!(!(is_short(message, &split(message)) && is_errand(message)), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_message_has_a_bounded_number_of_clauses(message in "( and |, then |[.?\n;] |```|\\PC{0,9}){0,60}") {
            prop_assert!((1..=MOST_CLAUSES + 1).contains(&split(&message).len()));
        }
    }
}
