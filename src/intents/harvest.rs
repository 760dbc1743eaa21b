//! Real phrasings into intents. A phrasing gets an `expect` only where the evidence gives it one.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::file::IntentsFile;
use super::suite::NONE;
use crate::routing::catalog::Catalog;
use crate::routing::text::{counted, is_bare_reply, normalize};
use crate::routing::turn::{Pair, Source};
use crate::routing::verdict::Verdict;
use crate::routing::{Millis, short_hash};

const UNREVIEWED: &str = "\
# Not labelled, and not tested. To decide one, move it up into `intents` and give it an `expect`.
# `host` and `shadow` are their picks. Where they differ, the descriptions are ambiguous: neither need be wrong.";
const HARVESTED: &str = "# What has been harvested, so that an entry that you delete or reword does not come back.";

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Take the host's pick where no shadow disputes it.
    pub trust_host: bool,
    /// Leave out phrasings that neither the host nor the shadow sent to this server.
    pub tools_only: bool,
}

/// All turns with one phrasing.
#[derive(Debug, Default)]
struct Phrasing {
    query: String,
    turns: usize,
    is_verbatim: bool,
    is_waiting: bool,
    /// Whether it leans on the turn before.
    follows_up: bool,
    /// Whether a user corrected the host after it, and the tools that this led to.
    is_corrected: bool,
    corrected_to: BTreeSet<String>,
    host_picks: BTreeSet<Option<String>>,
    shadow_picks: BTreeSet<Option<String>>,
    shadows: BTreeSet<String>,
    verdicts: BTreeSet<Verdict>,
    /// The latest that a person has given one of the turns, after its time.
    label: Option<(Millis, Option<String>)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub labelled: usize,
    pub unreviewed: usize,
    /// Of the unreviewed, those that still waited for the shadow.
    pub waiting: usize,
    pub known: usize,
}

/// One server's phrasings, in the order in which they first came.
#[derive(Debug, Default)]
pub struct Harvest {
    phrasings: Vec<(String, Phrasing)>,
    places: HashMap<String, usize>,
}

fn fingerprint(query: &str) -> String {
    short_hash(normalize(query))[..12].to_owned()
}

impl Harvest {
    pub fn add(&mut self, pair: Pair) {
        let Some(text) = pair.text.as_ref().filter(|_| pair.is_evidence()) else { return };
        let place = *self.places.entry(fingerprint(text)).or_insert_with_key(|fingerprint| {
            self.phrasings.push((fingerprint.clone(), Phrasing { query: text.clone(), ..Phrasing::default() }));
            self.phrasings.len() - 1
        });
        let phrasing = &mut self.phrasings[place].1;
        phrasing.turns += usize::from(pair.is_first);
        phrasing.is_verbatim |= pair.source != Source::Argument;
        phrasing.is_waiting |= pair.is_waiting();
        phrasing.host_picks.extend(pair.route.map(|_| pair.host_pick().map(Into::into)));
        phrasing.verdicts.extend(pair.verdict);
        phrasing.follows_up |= pair.detail.follows_up || pair.verdict == Some(Verdict::FollowUp);
        phrasing.is_corrected |= pair.is_corrected;
        phrasing.corrected_to.extend(pair.detail.corrected_to.clone());
        phrasing.label = phrasing.label.take().max(pair.label.clone().map(|label| (pair.labelled_at, label)));
        if pair.verdict.is_some_and(|verdict| verdict != Verdict::Unsure) {
            // A need may list several tools, and the host's is then as good as the first.
            let is_met = pair.verdict == Some(Verdict::Agree) && pair.calls.iter().all(|tool| *tool == pair.calls[0]);
            phrasing.shadow_picks.insert(if is_met { pair.calls.first().cloned() } else { pair.shadow_pick });
            phrasing.shadows.extend(pair.shadow);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.phrasings.is_empty()
    }

    /// Adds the phrasings that the file has never had. `catalog` is the server's latest.
    pub fn write(&self, file: &mut IntentsFile, catalog: Option<&Catalog>, options: Options) -> Result<Summary> {
        let (known, decided) = (known_fingerprints(file), fingerprints_in(file.list("intents")));
        let undecided = fingerprints_in(file.list("unreviewed"));
        let mut summary = Summary::default();
        let (mut labelled, mut unreviewed, mut added) = (Vec::new(), Vec::new(), Vec::new());
        for (fingerprint, phrasing) in &self.phrasings {
            let concerns_tool = phrasing.host_picks.iter().chain(&phrasing.shadow_picks).any(Option::is_some)
                || !phrasing.corrected_to.is_empty();
            // "Yes, do it" means nothing by itself.
            let is_left_out = phrasing.follows_up || (options.tools_only && !concerns_tool);
            let label = phrasing.label(catalog, options.trust_host, file.must_pick());
            // A label that came after the harvest decides an entry that still waits for review.
            let mark = format!("{fingerprint}+");
            let is_newly_decided = phrasing.label.is_some()
                && label.is_ok()
                && undecided.contains(fingerprint)
                && !decided.contains(fingerprint)
                && !known.contains(&mark);
            if is_left_out && phrasing.label.is_none() {
                continue;
            } else if known.contains(fingerprint) && !is_newly_decided {
                summary.known += 1;
                continue;
            }
            let mut entry = json!({"id": format!("rw-{fingerprint}"), "query": phrasing.query});
            match label {
                Ok((expect, basis)) => {
                    entry["expect"] = expect.into();
                    entry["note"] = format!("{basis}; {}", phrasing.origin()).into();
                    labelled.push(entry);
                }
                Err(reason) => {
                    entry["host"] = picks(&phrasing.host_picks);
                    entry["shadow"] = picks(&phrasing.shadow_picks);
                    entry["note"] = format!("{reason}; {}", phrasing.origin()).into();
                    summary.waiting += usize::from(phrasing.is_waiting && phrasing.verdicts.is_empty());
                    unreviewed.push(entry);
                }
            }
            added.push(if is_newly_decided { mark } else { fingerprint.clone() });
        }
        file.append("intents", "", &labelled)?;
        file.append("unreviewed", UNREVIEWED, &unreviewed)?;
        let rows: Vec<Value> = added.chunks(8).map(|row| row.join(" ").into()).collect();
        file.append("harvested", HARVESTED, &rows)?;
        Ok(Summary { labelled: labelled.len(), unreviewed: unreviewed.len(), ..summary })
    }
}

fn fingerprints_in(entries: &[Value]) -> HashSet<String> {
    let by_query = entries.iter().filter_map(|entry| entry["query"].as_str()).map(fingerprint);
    let by_id = entries.iter().filter_map(|entry| entry["id"].as_str()?.trim().strip_prefix("rw-"));
    by_id.map(str::to_owned).chain(by_query).collect()
}

fn known_fingerprints(file: &IntentsFile) -> HashSet<String> {
    let recorded = file.list("harvested").iter().filter_map(Value::as_str).flat_map(str::split_whitespace);
    let listed = ["intents", "unreviewed"].into_iter().flat_map(|key| fingerprints_in(file.list(key)));
    recorded.map(str::to_owned).chain(listed).collect()
}

/// One pick as its name, several as a list, and none at all as null.
fn picks(picks: &BTreeSet<Option<String>>) -> Value {
    match picks.iter().map(|pick| pick.as_deref().unwrap_or(NONE)).collect::<Vec<_>>()[..] {
        [] => Value::Null,
        [only] => only.into(),
        ref several => several.into(),
    }
}

impl Phrasing {
    /// The `expect` and what it rests on, or why a person must decide.
    fn label(
        &self,
        catalog: Option<&Catalog>,
        trust_host: bool,
        must_pick: bool,
    ) -> Result<(&str, String), &'static str> {
        let (choice, basis) = match &self.label {
            Some((_, label)) => (label.as_deref(), "labelled on routewatch's page".into()),
            None if self.corrected_to.len() == 1 => {
                (self.corrected_to.first().map(String::as_str), "the user corrected the host to it".into())
            }
            None if self.is_corrected => return Err("disputed: the user corrected the host"),
            None => self.agreed(trust_host).map(|(choice, basis)| (choice.as_deref(), basis))?,
        };
        match choice {
            None if must_pick => Err("no tool fits, which `mode: select` cannot expect"),
            Some(tool) if tool == NONE || tool.trim().is_empty() => Err("the tool's name cannot be an `expect`"),
            Some(tool) if catalog.is_some_and(|catalog| catalog.tool(tool).is_none()) => {
                Err("the server does not list this tool")
            }
            tool => Ok((tool.unwrap_or(NONE), basis)),
        }
    }

    fn agreed(&self, trust_host: bool) -> Result<(&Option<String>, String), &'static str> {
        let choice = self.host_picks.first().ok_or("interrupted before the host chose")?;
        if self.host_picks.len() > 1 {
            return Err("disputed: the host did not always choose alike");
        }
        if [Verdict::Waited, Verdict::Supporting, Verdict::Detour].iter().any(|verdict| self.verdicts.contains(verdict))
        {
            return Err("the host's first call was only a step, or it had a reason to wait");
        }
        if self.shadow_picks.iter().any(|pick| pick != choice) {
            return Err("disputed: the host and the shadow differ");
        }
        let basis = match self.shadows.first() {
            Some(shadow) => format!("the host and the {shadow} shadow agree"),
            None if is_bare_reply(&self.query) => return Err("it means nothing without its conversation"),
            None if trust_host => "the host's pick, which no shadow confirmed".into(),
            None if self.verdicts.is_empty() => return Err("not replayed"),
            None => return Err("the shadow was unsure"),
        };
        Ok((choice, basis))
    }

    fn origin(&self) -> String {
        format!(
            "{}{}",
            counted(self.turns, "turn"),
            if self.is_verbatim { "" } else { ", as the host's model quoted it" }
        )
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::routing::catalog::Tool;
    use crate::system::files::TextFile;

    fn corrected(text: &str, to: Option<&str>) -> Pair {
        let mut pair = Pair { is_corrected: true, ..Pair::example(text, &["a"], Some("a"), Some(Verdict::Agree)) };
        pair.detail.corrected_to = to.map(Into::into);
        pair
    }

    fn harvested(start: &str, options: Options) -> (String, String) {
        let mut harvest = Harvest::default();
        for pair in [
            Pair::example("Agreed.", &["a"], Some("a"), Some(Verdict::Agree)),
            Pair::example("agreed", &["a"], None, None),
            Pair::example("chat", &[], None, Some(Verdict::AgreeNone)),
            Pair::example("differ", &["a"], Some("b"), Some(Verdict::Disagree)),
            Pair::example("detour", &["a", "b"], Some("b"), Some(Verdict::Detour)),
            Pair::example("unclaimed", &["a"], None, Some(Verdict::Unclaimed)),
            Pair::example("missed", &[], Some("a"), Some(Verdict::Missed)),
            Pair::example("fickle", &["a"], Some("a"), Some(Verdict::Agree)),
            Pair::example("fickle", &["b"], None, None),
            Pair::example("unsure", &["b"], None, Some(Verdict::Unsure)),
            Pair::example("waiting", &["b"], None, None),
            Pair::example("OK, do it", &["b"], None, Some(Verdict::Unsure)),
            Pair::example("removed", &["c"], Some("c"), Some(Verdict::Agree)),
            Pair::example("yes", &["a"], None, Some(Verdict::FollowUp)),
            Pair::example("yes", &["b"], None, Some(Verdict::Unsure)),
            corrected("misled", Some("b")),
            corrected("refuted", None),
        ] {
            harvest.add(pair);
        }
        let catalog =
            Catalog::new(["a", "b"].iter().filter_map(|name| Tool::from_listing(json!({"name": name}))).collect());
        let mut file =
            IntentsFile::from_text(Path::new("a.yaml"), TextFile::decode(start.as_bytes()).unwrap(), None).unwrap();
        harvest.write(&mut file, Some(&catalog), options).unwrap();
        let show = |key| {
            let entry = |entry: &Value| {
                format!("{}={}", entry["query"].as_str().unwrap(), entry["expect"].as_str().unwrap_or("?"))
            };
            file.list(key).iter().map(entry).collect::<Vec<_>>().join(" ")
        };
        (show("intents"), show("unreviewed"))
    }

    #[test]
    fn only_agreement_or_a_correction_labels() {
        let (intents, unreviewed) = harvested("", Options::default());
        assert_eq!(intents, "Agreed.=a chat=none misled=b");
        assert_eq!(
            unreviewed,
            "differ=? detour=? unclaimed=? missed=? fickle=? unsure=? waiting=? OK, do it=? removed=? refuted=?"
        );
    }

    #[test]
    fn trusting_the_host_settles_no_dispute() {
        let (intents, unreviewed) = harvested("", Options { trust_host: true, tools_only: true });
        assert_eq!(intents, "Agreed.=a unsure=b waiting=b misled=b");
        assert_eq!(unreviewed, "differ=? detour=? unclaimed=? missed=? fickle=? OK, do it=? removed=? refuted=?");
    }

    #[test]
    fn a_users_own_intents_and_mode_are_respected() {
        let (intents, unreviewed) =
            harvested("mode: select\nintents:\n- {query: AGREED, expect: b}\n", Options::default());
        assert_eq!(intents, "AGREED=b misled=b");
        assert!(unreviewed.starts_with("chat=? "), "{unreviewed}");
    }
}
