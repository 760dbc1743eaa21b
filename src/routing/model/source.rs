//! The sources of turns, and the one table of how they differ. A rule asks for a trait, and never for a source by name.

use crate::routing::named;

named! {
    /// Where a turn's words came from, the better sources first.
    #[derive(Default)]
    Source { Hook, Api, Trace, TraceFile, Import, Meta, Argument, #[default] Wire }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SourceTraits {
    /// Whether a turn without a call would be seen.
    pub sees_silent_turns: bool,
    /// Whether a turn arrives step by step while it runs, with the connections that its host has.
    pub is_stepwise: bool,
    /// Whether a turn is whole when it arrives. Such a turn is stored at once, and never waits in a spool.
    pub is_whole: bool,
    /// Whether the turns are of the past, and so say nothing of what is happening now.
    pub is_history: bool,
    /// Whether the turns may be anybody's, and not only those of the person who owns the home.
    pub serves_many: bool,
    /// Whether a call has only a name, spelt as some agent likes, and no id or arguments by which to find it on the wire.
    pub has_loose_calls: bool,
    /// Whether a turn with loose calls says when it began and when each call ended, and may have waited since.
    pub is_timed: bool,
    /// Whether the words were quoted by the model that chose the tool.
    pub is_quoted: bool,
    /// Whether the source has neither words nor ids, so that each call is a turn of its own.
    pub is_wordless: bool,
}

impl Source {
    /// Where its turns come from, in words that follow "turns".
    pub fn origin(self) -> &'static str {
        match self {
            Self::Hook => "reported by the host's hooks",
            Self::Api => "posted to the monitor",
            Self::Trace => "from agents' traces",
            Self::TraceFile => "from files of agents' traces",
            Self::Import => "from the host's history",
            Self::Meta => "whose words the host sent with a call",
            Self::Argument => "whose words the model quoted in a call",
            Self::Wire => "seen only as calls",
        }
    }

    pub fn traits(self) -> SourceTraits {
        let on_wire = SourceTraits::default();
        let reported = SourceTraits { sees_silent_turns: true, ..on_wire };
        match self {
            Self::Hook => SourceTraits { is_stepwise: true, ..reported },
            Self::Api => SourceTraits { is_whole: true, serves_many: true, has_loose_calls: true, ..reported },
            Self::Trace => SourceTraits { is_timed: true, ..Self::Api.traits() },
            Self::TraceFile => SourceTraits { is_history: true, ..Self::Trace.traits() },
            Self::Import => SourceTraits { is_whole: true, is_history: true, ..reported },
            Self::Meta => on_wire,
            Self::Argument => SourceTraits { is_quoted: true, ..on_wire },
            Self::Wire => SourceTraits { is_wordless: true, ..on_wire },
        }
    }
}
