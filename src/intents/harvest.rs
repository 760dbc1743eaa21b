//! Real phrasings into intents. A phrasing gets an `expect` only where the evidence gives it one.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use anyhow::Result;
use serde_json::{Value, json};

use super::file::{Addition, IntentsFile};
use super::suite::NONE;
use crate::routing::Millis;
use crate::routing::catalog::Catalog;
use crate::routing::records::Key;
use crate::routing::records::rollup::Member;
use crate::routing::text::{Phrasing, counted, is_bare_reply};
use crate::routing::turn::{Pair, Source};
use crate::routing::verdict::Verdict;
use crate::store::{Filter, ServerRecord, Store};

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

/// The turns that have one phrasing.
#[derive(Debug)]
struct Sightings {
    /// The time and the key of the first turn, and then its words.
    first: (Millis, Key),
    query: String,
    turns: usize,
    /// Each different thing that came of them.
    pairs: Vec<Rc<Pair>>,
}

/// What the turns with one phrasing say of it.
#[derive(Debug, Default)]
struct Evidence<'a> {
    query: &'a str,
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

/// One server's phrasings.
#[derive(Debug, Default)]
pub struct Harvest(foldhash::HashMap<Phrasing, Sightings>);

fn fingerprint(query: &str) -> String {
    Phrasing::of(query).to_string()
}

impl Harvest {
    /// The phrasings of each server that has some. Of each phrasing, only the first turn is read.
    pub async fn gather(store: &Store, filter: &Filter) -> Result<Vec<(ServerRecord, Self)>> {
        let mut harvests: Vec<_> = store.servers().await?.into_iter().map(|server| (server, Self::default())).collect();
        let mut rollups = store.rollups(filter.since).await?;
        while let Some(rollup) = rollups.next().await? {
            rollup.each_group(filter, |pair, turns| {
                if let Some((_, harvest)) = harvests.iter_mut().find(|(server, _)| server.name == pair.server) {
                    harvest.add(pair, turns);
                }
            });
        }
        for (_, Self(phrasings)) in &mut harvests {
            let mut keys: Vec<Key> = phrasings.values().map(|seen| seen.first.1).collect();
            keys.sort_unstable();
            let mut texts = store.texts(&keys).await?;
            phrasings.retain(|_, seen| texts.remove(&seen.first.1).map(|text| seen.query = text).is_some());
        }
        harvests.retain(|(_, harvest)| !harvest.0.is_empty());
        Ok(harvests)
    }

    fn add(&mut self, pair: Pair, turns: &[Member]) {
        // How a turn was sampled, and which catalogue it had, make no difference here.
        let pair = Rc::new(Pair { chance: None, correction_weight: 0.0, catalog: None, ..pair });
        for turn in turns.iter().filter(|_| pair.is_evidence()) {
            let Some(phrasing) = turn.phrasing else { continue };
            let new = || Sightings { first: (turn.at, turn.key), query: String::new(), turns: 0, pairs: Vec::new() };
            let seen = self.0.entry(phrasing).or_insert_with(new);
            seen.first = seen.first.min((turn.at, turn.key));
            seen.turns += usize::from(pair.is_first);
            if !seen.pairs.iter().rev().any(|known| Rc::ptr_eq(known, &pair) || *known == pair) {
                seen.pairs.push(pair.clone());
            }
        }
    }

    /// Adds the phrasings that the file has never had, in the order in which they first came. `catalog` is the server's latest.
    pub fn write(&self, file: &mut IntentsFile, catalog: Option<&Catalog>, options: Options) -> Result<Summary> {
        let (known, decided) = (known_fingerprints(file), fingerprints_in(file.list("intents")));
        let (undecided, must_pick) = (fingerprints_in(file.list("unreviewed")), file.must_pick());
        let mut phrasings: Vec<(&Phrasing, &Sightings)> = self.0.iter().collect();
        phrasings.sort_unstable_by_key(|(_, seen)| seen.first);
        let mut summary = Summary::default();
        let (mut labelled, mut unreviewed, mut added) = (Vec::new(), Vec::new(), Vec::new());
        for (phrasing, seen) in phrasings {
            let (evidence, fingerprint) = (Evidence::of(seen), phrasing.to_string());
            let is_labelled = evidence.label(catalog, options.trust_host, must_pick).is_ok();
            // A label that came after the harvest decides an entry that still waits for review.
            let mark = format!("{fingerprint}+");
            let is_newly_decided = evidence.label.is_some()
                && is_labelled
                && undecided.contains(&fingerprint)
                && !decided.contains(&fingerprint)
                && !known.contains(&mark);
            if evidence.is_left_out(options) {
                continue;
            } else if known.contains(&fingerprint) && !is_newly_decided {
                summary.known += 1;
                continue;
            }
            summary.waiting += usize::from(!is_labelled && evidence.is_waiting && evidence.verdicts.is_empty());
            if is_labelled { &mut labelled } else { &mut unreviewed }.push((phrasing, seen));
            added.push(if is_newly_decided { mark } else { fingerprint });
        }
        let entry = |&(phrasing, seen): &(&Phrasing, &Sightings)| {
            let evidence = Evidence::of(seen);
            evidence.entry(*phrasing, evidence.label(catalog, options.trust_host, must_pick))
        };
        file.append_all(vec![
            Addition { key: "intents", comment: "", items: &mut labelled.iter().map(entry) },
            Addition { key: "unreviewed", comment: UNREVIEWED, items: &mut unreviewed.iter().map(entry) },
            Addition {
                key: "harvested",
                comment: HARVESTED,
                items: &mut added.chunks(8).map(|row| row.join(" ").into()),
            },
        ])?;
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

impl<'a> Evidence<'a> {
    fn of(seen: &'a Sightings) -> Self {
        let mut evidence = Self { query: &seen.query, turns: seen.turns, ..Self::default() };
        seen.pairs.iter().for_each(|pair| evidence.add(pair));
        evidence
    }

    fn add(&mut self, pair: &Pair) {
        self.is_verbatim |= pair.source != Source::Argument;
        self.is_waiting |= pair.is_waiting();
        self.host_picks.extend(pair.route.map(|_| pair.host_pick().map(Into::into)));
        self.verdicts.extend(pair.verdict);
        self.follows_up |= pair.detail.follows_up || pair.verdict == Some(Verdict::FollowUp);
        self.is_corrected |= pair.is_corrected;
        self.corrected_to.extend(pair.detail.corrected_to.clone());
        self.label = self.label.take().max(pair.label.clone().map(|label| (pair.labelled_at, label)));
        if pair.verdict.is_some_and(|verdict| verdict != Verdict::Unsure) {
            // A need may list several tools, and the host's is then as good as the first.
            let is_met = pair.verdict == Some(Verdict::Agree) && pair.calls.iter().all(|tool| *tool == pair.calls[0]);
            self.shadow_picks.insert(if is_met { pair.calls.first().cloned() } else { pair.shadow_pick.clone() });
            self.shadows.extend(pair.shadow.clone());
        }
    }

    /// "Yes, do it" means nothing by itself. But what a person has labelled is never left out.
    fn is_left_out(&self, options: Options) -> bool {
        let concerns_tool =
            self.host_picks.iter().chain(&self.shadow_picks).any(Option::is_some) || !self.corrected_to.is_empty();
        self.label.is_none() && (self.follows_up || (options.tools_only && !concerns_tool))
    }

    fn entry(&self, phrasing: Phrasing, label: Result<(&str, String), &str>) -> Value {
        let (id, query, origin) = (format!("rw-{phrasing}"), self.query, self.origin());
        match label {
            Ok((expect, basis)) => {
                json!({"id": id, "query": query, "expect": expect, "note": format!("{basis}; {origin}")})
            }
            Err(reason) => {
                let (host, shadow) = (picks(&self.host_picks), picks(&self.shadow_picks));
                json!({"id": id, "query": query, "host": host, "shadow": shadow, "note": format!("{reason}; {origin}")})
            }
        }
    }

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
            None if is_bare_reply(self.query) => return Err("it means nothing without its conversation"),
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

    fn corrected(to: Option<&str>) -> Pair {
        let mut pair = Pair { is_corrected: true, ..Pair::example(&["a"], Some("a"), Some(Verdict::Agree)) };
        pair.detail.corrected_to = to.map(Into::into);
        pair
    }

    fn harvested(start: &str, options: Options) -> (String, String) {
        let mut harvest = Harvest::default();
        for (key, (text, pair)) in (0..).zip([
            ("Agreed.", Pair::example(&["a"], Some("a"), Some(Verdict::Agree))),
            ("agreed", Pair::example(&["a"], None, None)),
            ("chat", Pair::example(&[], None, Some(Verdict::AgreeNone))),
            ("differ", Pair::example(&["a"], Some("b"), Some(Verdict::Disagree))),
            ("detour", Pair::example(&["a", "b"], Some("b"), Some(Verdict::Detour))),
            ("unclaimed", Pair::example(&["a"], None, Some(Verdict::Unclaimed))),
            ("missed", Pair::example(&[], Some("a"), Some(Verdict::Missed))),
            ("fickle", Pair::example(&["a"], Some("a"), Some(Verdict::Agree))),
            ("fickle", Pair::example(&["b"], None, None)),
            ("unsure", Pair::example(&["b"], None, Some(Verdict::Unsure))),
            ("waiting", Pair::example(&["b"], None, None)),
            ("OK, do it", Pair::example(&["b"], None, Some(Verdict::Unsure))),
            ("removed", Pair::example(&["c"], Some("c"), Some(Verdict::Agree))),
            ("yes", Pair::example(&["a"], None, Some(Verdict::FollowUp))),
            ("yes", Pair::example(&["b"], None, Some(Verdict::Unsure))),
            ("misled", corrected(Some("b"))),
            ("refuted", corrected(None)),
        ]) {
            let turn = Member::example(key, text);
            harvest.add(pair, &[turn]);
            let seen = harvest.0.get_mut(&Phrasing::of(text)).unwrap();
            if seen.first.1 == key {
                seen.query = text.into();
            }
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
