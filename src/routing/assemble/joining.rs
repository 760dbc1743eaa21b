//! Which calls make one turn, and when two sources have the same one.

use crate::routing::model::records::{CallRecord, TurnRecord};
use crate::routing::model::source::Source;
use crate::routing::model::text::normalize;
use crate::routing::model::turn::Words;
use crate::routing::{MINUTE, Millis, SECOND, stored};

/// A turn wire only on the wire ends after this long without a call.
pub const IDLE: Millis = 3 * MINUTE;
/// A connection that has been silent for this long starts a new session.
pub const SESSION_BREAK: Millis = 30 * MINUTE;
/// How long after a call its host may still report it.
pub const REPORTING_DELAY: Millis = 10 * MINUTE;
/// How far an agent's clock may be from the edge's, where no trace id shows that two calls are one.
const SKEW: Millis = 5 * SECOND;

stored! {
    /// A stored turn, as far as joining needs it.
    TurnIdentity {
        source: Source,
        /// The id and the session are the host's own, where it gave them.
        id: Option<String>,
        session: Option<String>,
        /// The words are stored beside the rest, as plain text.
        #[serde(skip)]
        text: Option<String>,
        last_at: Millis,
    }
}

/// Whether a call with `words`, made at `at`, belongs to `turn`.
///
/// Without an id, `turn` must be the caller's latest one that has words.
pub fn continues(turn: &TurnIdentity, words: &Words, at: Millis) -> bool {
    let same_words = agree(turn.text.as_deref(), words.text.as_deref());
    match &words.id {
        // Beside an id, a quote is no evidence of another turn.
        Some(id) => {
            has_id(turn, id, words.session.as_deref())
                && (same_words || turn.source.traits().is_quoted || words.source.traits().is_quoted)
        }
        None => {
            let is_same_caller = turn.id.is_none() && turn.source == words.source && turn.session == words.session;
            is_same_caller && same_words && turn.text.is_some() && at - turn.last_at <= IDLE
        }
    }
}

/// Hosts number their turns as they like, so an id is unique only within its session.
fn has_id(turn: &TurnIdentity, id: &str, session: Option<&str>) -> bool {
    turn.id.as_deref() == Some(id) && turn.session.as_deref().zip(session).is_none_or(|(one, other)| one == other)
}

/// Whether `report` is a turn that has been `stored` before.
pub fn is_repeat(stored: &TurnIdentity, report: &TurnIdentity) -> bool {
    let has_same_id = report.id.as_deref().is_some_and(|id| has_id(stored, id, report.session.as_deref()));
    // A trace's id is unique. It may come both live and in a file, and a late span may bring its session.
    let is_traced = stored.source.traits().is_timed && report.source.traits().is_timed;
    let is_alike = stored.source == report.source && (stored.session == report.session || stored.text == report.text);
    has_same_id && (is_traced || is_alike)
}

/// Whether a turn that a host reported is one that was on the `wire` under its id.
pub fn is_same_turn(report: &TurnIdentity, wire: &TurnIdentity) -> bool {
    report.id.as_deref().is_some_and(|id| has_id(wire, id, report.session.as_deref()))
        && (report.last_at - wire.last_at).abs() <= REPORTING_DELAY
        && (wire.source.traits().is_quoted || report.text.is_none() || wire.text.is_none() || overlap(report, wire))
}

/// Whether a call that a host reported, with no id to go by, is one that a turn on the `wire` made at `wire_at`.
///
/// Server and tool are equal already. A host that routewatch knows by name does not post turns, so its calls are
/// never taken for another's.
pub fn is_same_call(report: &TurnIdentity, wire: &TurnIdentity, wire_at: Millis, host_is_known: bool) -> bool {
    (0..=REPORTING_DELAY).contains(&(report.last_at - wire_at))
        && wire.id.is_none()
        && if wire.text.is_some() && report.text.is_some() { overlap(report, wire) } else { !host_is_known }
}

/// Whether a call in a timed `report` is one that was on the `wire` while its turn went on, by clocks that may differ a little.
pub fn is_during(report: &TurnRecord, call: &CallRecord, wire: &TurnIdentity, wire_at: Millis) -> bool {
    (report.at - SKEW..=call.at + SKEW).contains(&wire_at)
        && (wire.text.is_none() || report.text().is_none() || overlap(&report.identity, wire))
}

/// Whether both have words and one's are part of the other's, as when a model quotes without the "please".
fn overlap(one: &TurnIdentity, other: &TurnIdentity) -> bool {
    let texts = one.text.as_deref().map(normalize).zip(other.text.as_deref().map(normalize));
    texts.is_some_and(|(one, other)| one.contains(&other) || other.contains(&one))
}

fn agree(one: Option<&str>, other: Option<&str>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other || normalize(one) == normalize(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(source: Source, text: &str, session: Option<&str>) -> TurnIdentity {
        TurnIdentity { source, id: None, session: session.map(Into::into), text: Some(text.into()), last_at: 0 }
    }

    fn words(source: Source, text: Option<&str>, id: Option<&str>, session: Option<&str>) -> Words {
        Words { source, text: text.map(Into::into), id: id.map(Into::into), session: session.map(Into::into) }
    }

    #[test]
    fn a_quoted_request_goes_on_until_it_changes_or_idles() {
        let turn = identity(Source::Argument, "list my notes", None);
        let quote = |text| words(Source::Argument, Some(text), None, None);
        assert!(continues(&turn, &quote("List my notes."), IDLE));
        assert!(!continues(&turn, &quote("list my notes"), IDLE + 1));
        assert!(!continues(&turn, &quote("delete my notes"), 0));
    }

    #[test]
    fn an_id_joins_unless_session_or_words_differ() {
        let turn = TurnIdentity { id: Some("1".into()), ..identity(Source::Meta, "list my notes", Some("a")) };
        assert!(continues(&turn, &words(Source::Meta, None, Some("1"), None), 10 * IDLE));
        assert!(!continues(&turn, &words(Source::Meta, None, Some("1"), Some("b")), 0));
        assert!(!continues(&turn, &words(Source::Meta, Some("delete them"), Some("1"), Some("a")), 0));
    }

    #[test]
    fn an_id_alone_makes_no_two_turns_one() {
        let with_id = |source, text, session| TurnIdentity { id: Some("1".into()), ..identity(source, text, session) };
        let wire = with_id(Source::Meta, "move it", None);
        assert!(is_same_turn(&with_id(Source::Api, "Please move it", Some("a")), &wire));
        assert!(!is_same_turn(&with_id(Source::Api, "what is the weather", Some("a")), &wire));
        assert!(!is_same_turn(
            &TurnIdentity { last_at: REPORTING_DELAY + 1, ..with_id(Source::Api, "move it", None) },
            &wire
        ));
        assert!(!is_repeat(&with_id(Source::Api, "move it", Some("a")), &with_id(Source::Api, "read it", None)));
    }

    #[test]
    fn a_loose_call_is_never_joined_by_time_alone() {
        let report = identity(Source::Api, "list my notes", None);
        let wordless = TurnIdentity { text: None, ..identity(Source::Wire, "", None) };
        assert!(is_same_call(&report, &wordless, -SECOND, false));
        assert!(!is_same_call(&report, &wordless, -SECOND, true));
        assert!(!is_same_call(&report, &wordless, SECOND, false));
        assert!(is_same_call(&report, &identity(Source::Argument, "list my notes", None), -SECOND, true));
        assert!(!is_same_call(&report, &identity(Source::Argument, "read my notes", None), -SECOND, false));
    }
}
