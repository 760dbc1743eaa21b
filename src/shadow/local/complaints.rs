//! How much a message sounds like a correction of the turn before. The wording never decides alone: the host must also
//! go on to a tool that fits the earlier message, and the weaker the wording, the better that tool must fit.

use crate::routing::question::Question;
use crate::routing::text::Phrases;

/// These say that the host did the wrong thing, or nothing.
const COMPLAINTS: &str = "wrong tool, wrong one, wrong place, wrong server, i said, i meant, i asked, i told you, \
    not what i, that's not, that isn't, that is not, that's just, that's only, those are just, those aren't, \
    those are not, these aren't, why are you, why did you, why didn't you, did you look, did you check, did you even, \
    did you actually, you didn't, you did not, you never, you just, you only, you made, you guessed, you're guessing, \
    are you guessing, don't guess, stop guessing, you have a, you have the, you have access, you've got, you do have, \
    i don't see, the actual, an actual, the real, a real, for real, try again, look there, check there, use it";
const BLUNT_OPENINGS: &str = "wrong, no that's, no that is, nope that's, no i want, no i need, no i mean, no use, no not, \
    no as a, not that, not the, not with, not via, not in, not from, not as, don't, do not, stop";
/// These show doubt, which is as often about something else.
const DOUBTS: &str = "weird, odd, strange, are you sure, pretty sure, i believe, i thought, should be, has to be, have to be, \
    must be, supposed to, generic, not, isn't, aren't, didn't, doesn't, nothing, maybe, just so, double check, peek, \
    i want, i need, i was after, i wanted, rather";
const DOUBTFUL_OPENINGS: &str = "no, nope, nah, hm, hmm, um, uh, er, huh, but, wait, that's, this is, those are";
/// The user agrees, changes their mind or goes on to something more.
const MOVES_ON: &str = "also, second thought, second thoughts, never mind, nevermind, changed my mind, no need, not yet, \
    not now, no thanks, no thank you, scratch that, forget it, forget that, my bad, my mistake, first, next, as well";
const ONWARD_OPENINGS: &str =
    "actually, yes, yeah, yep, ya, sure, ok, okay, good, great, nice, cool, perfect, thanks, thank you, now, and, then";
/// Two messages that are this alike are one request made twice.
const SAME_REQUEST: f32 = 0.75;

#[derive(Debug, PartialEq)]
pub enum Wording {
    /// A complaint, or the same request again.
    Blunt,
    /// It sends the host to this server or tool by name.
    Redirect {
        server: String,
        tool: Option<String>,
    },
    Doubtful,
}

/// `likeness` is how near the message is to the one before, up to 1.
pub fn wording(question: &Question, likeness: f32) -> Option<Wording> {
    let words = Phrases::of(&question.text);
    let moves_on = words.has(MOVES_ON) || words.begins_with(ONWARD_OPENINGS);
    let names_tool = |(_, tool): &(&str, &crate::routing::catalog::Tool)| {
        tool.name.contains(['_', '-']) && question.text.contains(&tool.name)
    };
    let is_sent_to = |name: &&str| {
        let ways = [
            "use #",
            "use the #",
            "use your #",
            "try #",
            "try the #",
            "you have #",
            "# server",
            "# mcp",
            "# tool",
            "# tools",
        ];
        words.holds(name) && ways.iter().any(|way| words.holds(&way.replace('#', name)))
    };
    let mut names = question.servers.iter().map(|server| server.name.as_str());
    if words.has("i said, i meant, i asked, wrong tool") || likeness >= SAME_REQUEST && !moves_on {
        Some(Wording::Blunt)
    } else if moves_on {
        None
    } else if let Some((server, tool)) = question.tools().find(names_tool) {
        Some(Wording::Redirect { server: server.into(), tool: Some(tool.name.clone()) })
    } else if let Some(server) = names.clone().find(is_sent_to) {
        Some(Wording::Redirect { server: server.into(), tool: None })
    } else if words.has(COMPLAINTS) || words.begins_with(BLUNT_OPENINGS) {
        Some(Wording::Blunt)
    } else {
        (words.has(DOUBTS) || words.begins_with(DOUBTFUL_OPENINGS) || names.any(|name| words.holds(name)))
            .then_some(Wording::Doubtful)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::catalog::{Catalog, Tool};

    #[test]
    fn a_complaint_is_told_from_a_change_of_mind() {
        let catalog = Catalog::new(vec![Tool { name: "add_comment".into(), ..Tool::default() }]);
        let redirect =
            |tool: Option<&str>| Some(Wording::Redirect { server: "server".into(), tool: tool.map(Into::into) });
        for (text, likeness, expected) in [
            ("No, that's the summary", 0.0, Some(Wording::Blunt)),
            ("reply on the ticket", 0.9, Some(Wording::Blunt)),
            ("with add_comment please", 0.0, redirect(Some("add_comment"))),
            ("use the server", 0.0, redirect(None)),
            ("hm, there should be more", 0.0, Some(Wording::Doubtful)),
            ("actually, close it", 0.0, None),
            ("no need. open an issue", 0.0, None),
            ("now reply on the other ticket", 0.9, None),
            ("run the tests", 0.0, None),
        ] {
            assert_eq!(wording(&Question::about(&catalog, text), likeness), expected, "{text}");
        }
    }
}
