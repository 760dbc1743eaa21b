//! Reads the end of a host's reply: does it wait for the user, does it turn them down, or has it finished?

use super::conversation::{Refusal, Reply};
use crate::routing::model::text::{ENGLISH, Phrases, sentences, tail};
use crate::routing::privacy::redact::redact;

/// How many characters of a reply are kept with `keep_replies`.
pub const KEPT: usize = 300;
const READ: usize = 1500;
const LAST_SENTENCES: usize = 3;

/// These close a finished job politely, with or without a question mark.
const COURTESIES: &str = "anything else, something else, what else, anything more, anything further, any other, \
    any more, any further, any additional, further help, further assistance, more help, feel free, how can i help, \
    how may i help, what can i help, does that help, does this help, make sense, makes sense, what's next, what next, \
    sonst noch, weitere fragen, autre chose, algo más, mais alguma, 还有什么, 还有其他, 其他需要, 他に何か";
/// These ask for consent to one thing, whatever courtesies stand beside them.
const PROPOSALS: &str = "like me to, want me to, should i, shall i, proceed, go ahead";
/// These offer something beyond the request, whatever stands beside them.
const FURTHER_OFFERS: &str = "anything else, something else, what else, anything more, anything further, me to also, should i also, shall i also";
/// With these the host has given up, and a question that follows only offers a way round.
const SURRENDERS: &str = "i have no tool, i don't have a tool, i do not have a tool, i don't have any tool, i don't have any tools, \
    i don't have access, i do not have access, i have no access, i can't access, i cannot access, i'm unable to access, i am unable to access";
/// These ask without a question mark.
const REQUESTS: &str = "please provide, please confirm, please specify, please clarify, please share, please send me, \
    please tell me, please give me, please choose, please select, please pick, please reply, please paste, \
    kindly provide, kindly confirm, could you provide, can you provide, tell me which, tell me what, tell me where, \
    tell me the, tell me your, know which, know what you, know where you, know when you, know whether, know your, \
    let me know what, let me know who, let me know how, let me know the, i need your, i'll need your, \
    i will need your, i need to know, i'll need to know, i need you to, i'll need you to, i need the, i'll need the, \
    i will need the, need a few details, need more information, need some more, once you provide, once you confirm, \
    once you share, once you tell, if you provide, if you can provide, if you could provide, if you confirm, \
    your confirmation, your approval, your go-ahead, confirm and i, confirm that you, confirm to, reply yes, say yes, \
    say the word, like me to proceed, like to proceed, want me to proceed, should proceed, me to go ahead, \
    请提供, 请确认, 请告诉我, 教えてください";
const REFUSALS: &str = "cannot, can't, can not, unable, not able, not possible, isn't possible, not eligible, ineligible, \
    not allowed, not permitted, won't be able";
const RULES: &str = "policy, policies, rules, guidelines, eligible, ineligible, allowed, permitted";
const REASONS: &str = "because, since, due to, therefore, unfortunately";
/// With these the host says that it has no means, which is what a missed tool sounds like.
const INABILITIES: &str = "tool, tools, access, ability, capability, capabilities, function, functions, connected, integration, \
    i don't have, i do not have, i have no, an ai, language model, find, locate, error, failed";

impl Reply {
    /// A blank reply is not known.
    pub fn read(reply: &str, keeps_end: bool) -> Option<Self> {
        let reply = Some(tail(reply.trim(), READ)).filter(|reply| !reply.is_empty())?;
        // The cut comes after redaction, since half a secret matches no pattern.
        let end = keeps_end.then(|| tail(&redact(reply), KEPT).replace('\0', " "));
        Some(Self { asks: asks(reply), refusal: refusal(reply), is_foreign: is_foreign(reply), end })
    }
}

fn prose(reply: &str) -> String {
    reply.split("```").step_by(2).collect::<Vec<_>>().join("\n")
}

/// English has one of its commonest words in every few, and other languages share at most one or two of those.
fn is_foreign(reply: &str) -> bool {
    let prose = Phrases::of(&prose(reply));
    let is_english = |listed: &&str| prose.words().any(|word| word == *listed);
    let is_terse = prose.words().count() < 4 && prose.words().all(str::is_ascii);
    let needed = if prose.words().count() < 12 { 1 } else { 3 };
    !is_terse && ENGLISH.split_whitespace().filter(is_english).count() < needed
}

fn asks(reply: &str) -> bool {
    // A request is often followed by the list of what is wanted, which does not end the reply any later.
    let is_item = |sentence: &str| sentence.starts_with(['-', '*', '•', '|']) || sentence.starts_with(char::is_numeric);
    let (mut left, prose) = (LAST_SENTENCES, prose(reply));
    if Phrases::of(&prose).has(SURRENDERS) {
        return false;
    }
    for sentence in sentences(&prose).into_iter().rev() {
        if is_request(sentence) {
            return true;
        }
        left -= usize::from(!is_item(sentence));
        if left == 0 {
            break;
        }
    }
    false
}

fn refusal(reply: &str) -> Option<Refusal> {
    let refusals: Vec<Phrases> =
        sentences(reply).into_iter().map(Phrases::of).filter(|words| words.has(REFUSALS)).collect();
    let says = |phrases| refusals.iter().any(|words| words.has(phrases));
    match () {
        () if says(INABILITIES) => None,
        () if says(RULES) => Some(Refusal::ByRule),
        () => says(REASONS).then_some(Refusal::OtherReason),
    }
}

fn is_request(sentence: &str) -> bool {
    let words = Phrases::of(sentence);
    let is_courtesy = words.has(FURTHER_OFFERS) || (words.has(COURTESIES) && !words.has(PROPOSALS));
    let is_question = sentence.trim_end_matches(['*', '_', ')', ' ']).ends_with(['?', '？', '؟']);
    !is_courtesy && (is_question || words.has(REQUESTS))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_request_for_information_or_consent_asks() {
        for reply in [
            "There are two drafts. Which one do you mean?",
            "**Shall I delete all three?** That cannot be undone.",
            "To go on, please provide your booking number.",
            "I need the following:\n1. Your name.\n2. The date.\n3. The seat.\n4. The card.",
            "Let me know which branch you meant.",
            "Would you like me to pass you to a colleague for further assistance?",
            "Let me know if you'd like me to proceed.",
            "要删除哪一个？",
        ] {
            assert!(asks(reply), "{reply}");
        }
    }

    #[test]
    fn a_closing_offer_or_a_quoted_question_does_not() {
        for reply in [
            "Done. Is there anything else I can help you with?",
            "It is sent. Let me know if you need anything else!",
            "Would you like me to do anything else?",
            "Closed it with gh. Want me to also add a comment?",
            "I have no tool for that. Would you like me to explain how to do it by hand?",
            "I filed it. Do you need any further help?",
            "The page is at /search?q=lease and loads.",
            "The issue is titled \"Why is it slow?\"",
            "It runs this:\n```sql\nSELECT 1 WHERE id = ?\n```",
            "Why did it fail? The disk was full. I cleared it. The job ran. All is well.",
        ] {
            assert!(!asks(reply), "{reply}");
        }
    }

    #[test]
    fn a_refusal_with_a_reason_declines_and_one_for_lack_of_a_tool_does_not() {
        assert_eq!(refusal("Under the repository's rules I cannot delete it. Anything else?"), Some(Refusal::ByRule));
        assert_eq!(refusal("Since the order has shipped, it can't be cancelled."), Some(Refusal::OtherReason));
        for reply in [
            "I can't do that.",
            "I cannot see your calendar because I have no access to it.",
            "It is gone, since you asked.",
        ] {
            assert_eq!(refusal(reply), None, "{reply}");
        }
    }

    #[test]
    fn a_reply_in_another_language_is_known_as_one() {
        for reply in [
            "Bitte nenne mir den neuen Namen der Datei.",
            "Necesito el nombre nuevo. Si me lo dices, cambio el archivo en cuanto lo tenga.",
            "Укажите имя.",
            "新しい名前が必要です。\n```sh\nmv the old to the new one\n```",
        ] {
            assert!(is_foreign(reply), "{reply}");
        }
        for reply in ["Done.", "I can't do that.", "I renamed the file to café.txt, and it is now in your attic."] {
            assert!(!is_foreign(reply), "{reply}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_kept_end_is_short_and_holds_no_part_of_a_key(before in "[^Z]{0,50}", after in "[a-z ]{250,300}") {
            let reply = Reply::read(&format!("{before} ghp_{} {after}", "Z".repeat(36)), true).unwrap();
            prop_assert!(reply.end.is_some_and(|end| end.chars().count() <= KEPT && !end.contains('Z')));
        }
    }
}
