//! The names under which servers are recorded. Entries with one name are one server only if they run one program.

use super::servers::Entry;
use crate::proxy::name::derive;

/// The package, script or site that an entry runs, whatever its launcher, version and arguments.
fn program(entry: &Entry) -> Option<String> {
    let words = entry.wrapped().map(|wrapped| wrapped.server).or_else(|| entry.words().ok())?;
    Some(derive(&words, entry.folder()).replace('+', "-"))
}

/// The name for an entry whose own is another program's. Of the `known` entries, one that is recorded under a name
/// already keeps it, and otherwise the first one does.
pub fn apart(entry: &Entry, known: &[Entry]) -> Option<String> {
    // A wrapped entry is renamed only if it has its own name, in the place where `init` writes that.
    if entry.is_wrapped() && (entry.value["args"][1] != "--name" || entry.value["args"][2] != entry.name()) {
        return None;
    }
    let recorded = known.iter().find(|other| other.wrapped().is_some_and(|wrapped| wrapped.name == entry.name()));
    let first =
        known.iter().find(|other| other.name() == entry.name() && !other.is_wrapped() && other.obstacle().is_none());
    let own = program(entry)?;
    (own != program(recorded.or(first)?)?).then(|| format!("{}+{own}", entry.name()))
}
