//! One place where a sentence has a name, and what the words around it ask for.

use super::Request;
use super::cues::*;
use super::name::{Meaning, Spelling};
use super::words::{Word, phrases};
use crate::routing::model::text::{Phrases, head, tail};

/// A negation or a subject bears on a cue from this many words before it.
const REACH: usize = 4;
/// The same in letters, where words are not set apart.
const REACH_IN_LETTERS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cue {
    Use,
    /// The name is a later item in a list of things to use.
    UseToo,
    Ask,
    With,
    LookIn,
}

pub struct Mention<'m> {
    sentence: &'m [Word<'m>],
    name: &'m [Word<'m>],
    /// The words on each side, without those such as "the" and "MCP server" that belong to the name.
    before: &'m [Word<'m>],
    after: &'m [Word<'m>],
    /// Whether the name, with those words, begins a clause.
    begins_clause: bool,
    has_mcp: bool,
    is_called_server: bool,
}

fn is_mcp(word: &Word) -> bool {
    word.has_mcp && word.key.is_empty()
}

/// Long verbs are often mistyped, and their endings vary.
fn is_using(word: &Word) -> bool {
    let is_near = |verb: &str| verb.len() >= 7 && strsim::osa_distance(verb, &word.key) == 1;
    let may_be_near = word.key.len() >= 6 && word.key.starts_with("ut") && !word.key.ends_with(['d', 's', 'é']);
    word.is_in(USING) || (may_be_near && USING.split(", ").any(is_near))
}

/// Whether the last of some words, which is a cue, is meant for the host to act on.
fn is_for_host(words: &[Word]) -> bool {
    let Some((cue, before)) = words.split_last() else { return false };
    let clause = &words[words.iter().rposition(|word| word.begins_clause).unwrap_or(0)..];
    let near = match cue.is_east_asian() {
        true => Phrases::of(tail(cue.text, REACH_IN_LETTERS)),
        false => phrases(&clause[clause.len().saturating_sub(REACH + 1)..]),
    };
    let follows = |list| clause.len() > 1 && before.last().is_some_and(|word| word.is_in(list));
    let asks_about_another = matches!(clause, [verb, subject, ..]
        if cue.is_in("use") && verb.is_in("can, could, does, did, should, will, would") && subject.is_in("the, a, my, our, this, it, they"));
    let is_about_another =
        (asks_about_another || (follows("should, must, will") && clause.len() > 2)) && !near.has("you, u, we");
    let has_subject = follows(SUBJECTS) || (!is_using(cue) && clause[0].is_in("i"));
    let is_statement = near.has(STATEMENTS) || is_about_another || (has_subject && !phrases(clause).has(PROPOSALS));
    let is_setting = follows("to, always") && phrases(clause).has(SETTING_UP);
    !cue.is_quoted && (near.has(REPROACHES) || !(near.has(NEGATIONS) || is_statement || is_setting))
}

impl<'m> Mention<'m> {
    pub fn at(sentence: &'m [Word<'m>], start: usize, length: usize) -> Self {
        let (mut from, mut to) = (start, start + length);
        let is_title = |word: &Word| is_mcp(word) || word.is_in(SERVERS);
        while from > 0 && !sentence[from].begins_clause {
            if !is_title(&sentence[from - 1]) && !sentence[from - 1].is_in(FILLERS) {
                break;
            }
            from -= 1;
        }
        to += sentence[to..].iter().take_while(|word| is_mcp(word) || (is_title(word) && !word.begins_clause)).count();
        let shares_mcp = matches!(&sentence[to..], [and, _, mcp, ..] if is_mcp(mcp) && and.is_in(CONJUNCTIONS));
        Self {
            sentence,
            name: &sentence[start..start + length],
            before: &sentence[..from],
            after: &sentence[to..],
            begins_clause: sentence[from].begins_clause,
            has_mcp: shares_mcp || sentence[from..to].iter().any(|word| word.has_mcp),
            is_called_server: sentence[from..start].iter().chain(&sentence[start + length..to]).any(is_title),
        }
    }

    /// What the name means here, unless it is too little of a name to mean anything.
    pub fn meaning(&self, key: &str, spelling: Spelling) -> Option<Meaning> {
        let whole = Meaning::of(key);
        match spelling {
            _ if self.has_mcp => Some(Meaning::Server),
            Spelling::Letters => None,
            Spelling::Part => Some(Meaning::of(&self.name[0].key).max(Meaning::Technology)),
            Spelling::Near if whole == Meaning::Ordinary => None,
            _ if Phrases::of(key).is_one_of(TEST_LIBRARIES) && phrases(self.sentence).has(TEST_SUITES) => {
                Some(Meaning::Ordinary)
            }
            Spelling::Whole if self.name[0].has_at_sign => Some(Meaning::Server),
            _ => Some(whole),
        }
    }

    pub fn request(&self, meaning: Meaning) -> Option<Request> {
        let is_other_thing = self.next_in_clause().is_some_and(|word| word.is_in(OTHER_THINGS));
        let cue = self.cue_before().or_else(|| self.cue_after());
        // In "using the tracker is fine" the verb does not make the name a subject.
        let is_allowed = cue == Some(Cue::Use) && phrases(self.after).begins_with("is ok, is okay, is fine");
        if (is_other_thing && !is_allowed) || self.clause_after().has(NEGATIONS_AFTER) {
            return None;
        }
        let words = phrases(self.sentence);
        let is_whole = self.next_in_clause().is_none_or(|word| word.is_east_asian() || word.is_in(CONNECTIVES));
        let is_surely_server = self.has_mcp || (self.is_called_server && meaning != Meaning::Technology);
        let is_order = match cue {
            Some(Cue::Use | Cue::Ask) => is_surely_server || (meaning == Meaning::Server && is_whole),
            Some(Cue::With) => self.has_mcp,
            _ => false,
        };
        let is_hint = match (meaning, cue) {
            (Meaning::Server, Some(Cue::UseToo)) => is_whole || self.has_mcp,
            (Meaning::Server, Some(_)) => true,
            (Meaning::Server, None) => self.stands_as_request(&words),
            (_, Some(Cue::Use | Cue::With)) if self.is_called_server => true,
            _ if self.is_called_server && self.is_pointed_out() => true,
            (Meaning::Service, Some(Cue::Use | Cue::UseToo)) => is_whole,
            (Meaning::Service, Some(Cue::Ask)) if self.follows("ask, consult") => {
                is_whole || self.next_in_clause().is_some_and(|word| word.is_in(QUESTIONS))
            }
            (Meaning::Service, Some(Cue::With)) if self.follows(BY_WAY_OF) && self.is_for_looking() => {
                is_whole && !words.has(SIGNING_IN)
            }
            (Meaning::Service | Meaning::Technology, Some(Cue::LookIn)) if is_whole && self.is_to_be_queried() => true,
            (Meaning::Technology, Some(Cue::Use | Cue::With)) => is_whole && self.is_for_looking(),
            (Meaning::Technology, Some(Cue::Ask)) => !self.follows("have, let"),
            (Meaning::Service | Meaning::Technology, _) => self.is_through_mcp(),
            (Meaning::Ordinary, _) => false,
        };
        let is_hedged = words.has(HEDGES) || words.begins_with(CONDITIONS) || phrases(self.after).begins_with("or");
        match (is_order, is_hint) {
            (true, _) if !is_hedged => Some(Request::Order),
            (false, false) => None,
            _ => Some(Request::Hint),
        }
    }

    /// Whether the words mean the name, and are not just like it.
    pub fn is_whole_name(&self, spelling: Spelling) -> bool {
        let is_used = || spelling == Spelling::Near && self.is_to_be_used();
        spelling == Spelling::Whole || self.has_mcp || is_used()
    }

    pub fn is_to_be_used(&self) -> bool {
        let cue = self.cue_before().or_else(|| self.cue_after());
        matches!(cue, Some(Cue::Use | Cue::With)) && !self.clause_after().has(NEGATIONS_AFTER)
    }

    /// Whether the sentence holds nothing but the name and the wish that it be used.
    pub fn is_bare_direction(&self) -> bool {
        const SMALL_TALK: &str =
            "instead, you, should, could, can, for, it, ok, okay, no, why, not, dont, didnt, did, check";
        let is_small = |word: &Word| {
            is_using(word) || [SMALL_TALK, FILLERS, ASKING, BY_MEANS_OF].into_iter().any(|list| word.is_in(list))
        };
        let is_in_place = phrases(self.after).begins_with("instead");
        (is_in_place || self.cue_before().is_some()) && self.before.iter().chain(self.after).all(is_small)
    }

    /// Whether the job is to find something out, as in "use Redis to count the keys".
    fn is_for_looking(&self) -> bool {
        let clause = &self.before[self.before.iter().rposition(|word| word.begins_clause).unwrap_or(0)..];
        phrases(clause).has(LOOKING) || self.clause_after().has(LOOKING)
    }

    fn follows(&self, list: &'static str) -> bool {
        self.before.last().is_some_and(|word| word.is_in(list))
    }

    /// As in "please query Redis", and not in "write a function to query Redis".
    fn is_to_be_queried(&self) -> bool {
        let clause = &self.before[self.before.iter().rposition(|word| word.begins_clause).unwrap_or(0)..];
        self.follows("query")
            && clause.iter().all(|word| word.is_in("query, please, can, could, you, u, now, just, then"))
    }

    /// As in "you have a Redis tool, use it".
    fn is_pointed_out(&self) -> bool {
        phrases(self.before).has("you have, u have, youve got")
            && self.next_in_clause().is_none_or(|word| word.is_in("so"))
            && self.says_use_it()
    }

    fn says_use_it(&self) -> bool {
        let verb = self.after.windows(2).position(|pair| is_using(&pair[0]) && pair[1].is_in("it, them"));
        verb.is_some_and(|at| is_for_host(&self.after[..=at]))
    }

    fn next_in_clause(&self) -> Option<&Word<'m>> {
        self.after.first().filter(|word| !word.begins_clause)
    }

    /// The next few words of the clause. Korean sets its particles apart or not as it likes, so they are run together.
    fn text_after(&self) -> String {
        let words = self.after.iter().take_while(|word| !word.begins_clause).take(REACH - 1);
        let spaced = |word: &Word| if word.is_east_asian() { word.text.into() } else { format!(" {} ", word.text) };
        words.map(spaced).collect()
    }

    fn clause_after(&self) -> Phrases {
        let text = self.text_after();
        Phrases::of(if text.starts_with(' ') { &text } else { head(&text, REACH_IN_LETTERS) })
    }

    fn cue_before(&self) -> Option<Cue> {
        let (lead, earlier) = self.before.split_last()?;
        if self.begins_clause || lead.is_in(CONJUNCTIONS) || ["和", "或", "と"].contains(&lead.text) {
            let verb = self.before.iter().rposition(|word| is_using(word) || ends_in_using(word))?;
            return is_for_host(&self.before[..=verb]).then_some(Cue::UseToo);
        }
        let (earlier, ends_in) =
            (phrases(earlier), |endings: &[&str]| endings.iter().any(|it| lead.text.ends_with(it)));
        let near = phrases(&self.before[self.before.len().saturating_sub(REACH - 1)..]);
        let cue = if is_using(lead) || ends_in_using(lead) {
            Cue::Use
        } else if lead.is_in(ASKING) {
            Cue::Ask
        } else if (near.has(SETTING_UP) || near.has(TROUBLE)) && !earlier.has(LOOKING) {
            return None;
        } else if lead.is_in(BY_MEANS_OF) || ends_in(&ENDS_IN_MEANS) {
            Cue::With
        } else if lead.is_in(LOOKING) || (lead.is_in(PLACES) && (earlier.has(LOOKING) || earlier.has(USING))) {
            Cue::LookIn
        } else {
            return None;
        };
        is_for_host(self.before).then_some(cue)
    }

    fn cue_after(&self) -> Option<Cue> {
        let text = self.text_after();
        let rest = PARTICLES.iter().fold(text.as_str(), |rest, particle| rest.strip_prefix(particle).unwrap_or(rest));
        let begins_with = |openings: &[&str]| openings.iter().any(|opening| rest.starts_with(opening));
        let before = phrases(&self.before[self.before.len().saturating_sub(REACH)..]);
        if begins_with(&BEGINS_WITH_ANOTHER_WORD) || before.has(NEGATIONS) || before.has(STATEMENTS) {
            None
        } else if begins_with(&BEGINS_WITH_USING) || Phrases::of(rest).has(USING_AFTER) {
            Some(Cue::Use)
        } else if begins_with(&BEGINS_WITH_MEANS) || rest.starts_with(" ile ") {
            Some(Cue::With)
        } else {
            (begins_with(&BEGINS_WITH_LOOKING) && !self.clause_after().has(SETTING_UP)).then_some(Cue::LookIn)
        }
    }

    /// With no cue beside it, as in "@tracker what is open?" or "the tracker MCP has that, go and look".
    fn stands_as_request(&self, words: &Phrases) -> bool {
        let follows_refused_cue = self.before.last().is_some_and(|word| is_using(word) || ends_in_using(word));
        if follows_refused_cue || self.name[0].is_quoted {
            return false;
        }
        let has_at_sign = self.name[0].has_at_sign;
        let is_heading = self.has_mcp && self.after.first().is_some_and(|word| word.begins_clause);
        if (self.before.is_empty() && (has_at_sign || is_heading))
            || self.says_use_it()
            || phrases(self.after).begins_with(OFFERS)
        {
            return true;
        }
        let asks = has_at_sign || (self.has_mcp && [LOOKING, USING, ADDRESSES].into_iter().any(|it| words.has(it)));
        let is_about_it =
            [SETTING_UP, TROUBLE, SUBJECT_MATTER, NEGATIONS, STATEMENTS].into_iter().any(|it| words.has(it));
        (asks || words.has("you have access")) && !is_about_it
    }

    /// As in "count the orders in postgres, using MCP".
    fn is_through_mcp(&self) -> bool {
        let is_means = |at: usize| {
            let mcp = Mention::at(self.sentence, at, 1);
            let is_unnamed = mcp.next_in_clause().is_none_or(|word| word.is_in(CONNECTIVES));
            is_unnamed && matches!(mcp.cue_before(), Some(Cue::Use | Cue::With))
        };
        (0..self.sentence.len()).any(|at| is_mcp(&self.sentence[at]) && is_means(at))
    }
}

fn ends_in_using(word: &Word) -> bool {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| word.text.ends_with(ending));
    ends_in(&ENDS_IN_USING) && !ends_in(&ENDS_IN_ANOTHER_WORD)
}
