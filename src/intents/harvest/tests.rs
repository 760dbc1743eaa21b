use std::path::Path;

use serde_json::json;

use super::*;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::catalog::Tool;
use crate::routing::model::text::Phrasing;
use crate::system::files::TextFile;

fn agreed(tool: &str) -> CountedPair {
    CountedPair::example(&[tool], Some(tool), Some(Verdict::Agree))
}

fn corrected(to: Option<&str>) -> CountedPair {
    let mut pair = CountedPair { is_corrected: true, ..agreed("a") };
    pair.detail.corrected_to = to.map(Into::into);
    pair
}

fn labelled(tool: &str) -> CountedPair {
    CountedPair::example(&["a"], Some("b"), Some(Verdict::Disagree)).with_label(Some(tool))
}

/// The file after a harvest of these turns, and what the harvest said.
fn harvest(start: &str, options: Options, turns: Vec<(&str, CountedPair)>) -> (IntentsFile, Summary) {
    let request = |(key, (text, pair)): (i64, (&str, CountedPair))| Request {
        first: (0, key),
        query: text.into(),
        turns: 1,
        phrasings: vec![Phrasing::of(text)],
        pairs: vec![pair.into()],
        ..Request::default()
    };
    let tool = |name| Tool::from_listing(json!({"name": name, "description": "Renames a file."}));
    let catalog = Some(Catalog::new(["a", "b"].into_iter().filter_map(tool).collect()).into());
    let harvest = Harvest { requests: gather::merged((0..).zip(turns).map(request).collect()), pasted: 0, catalog };
    let mut file =
        IntentsFile::from_text(Path::new("a.yaml"), TextFile::decode(start.as_bytes()).unwrap(), None).unwrap();
    let summary = harvest.write(&mut file, options).unwrap();
    (file, summary)
}

fn shown(file: &IntentsFile, list: &str) -> String {
    let entry =
        |entry: &Value| format!("{}={}", entry["query"].as_str().unwrap(), entry["expect"].as_str().unwrap_or("?"));
    file.list(list).iter().map(entry).collect::<Vec<_>>().join(" ")
}

fn mixed() -> Vec<(&'static str, CountedPair)> {
    vec![
        ("Agreed.", agreed("a")),
        ("agreed", CountedPair::example(&["a"], None, None)),
        ("chat", CountedPair::example(&[], None, Some(Verdict::AgreeNone))),
        ("rename my cat", CountedPair::example(&[], None, Some(Verdict::AgreeNone))),
        ("differ", CountedPair::example(&["a"], Some("b"), Some(Verdict::Disagree))),
        ("detour", CountedPair::example(&["a", "b"], Some("b"), Some(Verdict::Detour))),
        ("looked", CountedPair::example(&["get_it", "b"], Some("b"), Some(Verdict::Detour))),
        ("missed", CountedPair::example(&[], Some("a"), Some(Verdict::Missed))),
        ("fickle", agreed("a")),
        ("fickle", CountedPair::example(&["b"], None, None)),
        ("unsure", CountedPair::example(&["b"], None, Some(Verdict::Unsure))),
        ("removed", agreed("c")),
        ("misled 1", agreed("a")),
        ("misled 2", corrected(Some("b"))),
        ("refuted", corrected(None)),
    ]
}

#[test]
fn only_a_right_tool_is_expected_and_a_correction_outweighs_like_phrasings() {
    let (file, _) = harvest("", Options::default(), mixed());
    assert_eq!(shown(&file, "intents"), "misled 2=b Agreed.=a rename my cat=none");
    assert_eq!((shown(&file, IN_CONTEXT), &file.list(IN_CONTEXT)[0]["after"]), ("looked=b".into(), &json!(["get_it"])));
    assert_eq!(shown(&file, "unreviewed"), "differ=? missed=? refuted=? fickle=? detour=? unsure=? removed=?");
    assert_eq!(file.list("intents")[0]["note"], "the user corrected the host to it; 2 turns");
}

#[test]
fn trusting_the_host_settles_no_dispute() {
    let (file, _) = harvest("", Options { trust_host: true, tools_only: true, ..Options::default() }, mixed());
    assert_eq!(shown(&file, "intents"), "misled 2=b Agreed.=a unsure=b");
}

#[test]
fn a_users_own_intents_and_mode_are_respected() {
    let (file, _) =
        harvest("mode: select\nintents:\n- {query: 'Please, AGREED', expect: b}\n", Options::default(), mixed());
    assert_eq!(shown(&file, "intents"), "Please, AGREED=b misled 2=b");
}

#[test]
fn the_file_is_capped_but_a_full_one_still_takes_what_people_confirm() {
    let (two, words) = (Options { limit: 2, ..Options::default() }, ["p", "q", "r", "s", "t", "u", "v", "w", "x", "z"]);
    let turns =
        |pair: CountedPair, words: &[&'static str]| words.iter().map(|word| (*word, pair.clone())).collect::<Vec<_>>();
    let disputed = turns(CountedPair::example(&["a"], Some("b"), Some(Verdict::Disagree)), &words[3..]);
    let (file, summary) = harvest("", two, [turns(agreed("a"), &words[..3]), disputed].concat());
    assert_eq!((summary.labelled, summary.unreviewed, summary.over_limit), (2, 6, 2));
    let later = [turns(agreed("a"), &words[..3]), turns(labelled("a"), &words[3..])].concat();
    let (file, _) = harvest(file.text(), two, later.clone());
    assert_eq!(shown(&file, "intents"), "p=a q=a s=a t=a");
    assert_eq!(harvest(file.text(), two, later).0.text(), file.text());
}

#[test]
fn a_label_that_contradicts_the_file_is_named() {
    let (file, _) = harvest("", Options::default(), vec![("purge it", labelled("a"))]);
    let (_, summary) = harvest(file.text(), Options::default(), vec![("purge it", labelled("b"))]);
    assert_eq!(
        summary.conflicts,
        ["\"purge it\" expects a in the file, but its right tool is now b (labelled in a review)."]
    );
}

#[test]
fn a_like_phrasing_with_another_label_is_added_and_one_with_the_same_is_not() {
    let (file, _) = harvest("", Options::default(), vec![("delete tmp/x", labelled("a"))]);
    let later = vec![("delete legal/y", labelled("b")), ("delete tmp/z", labelled("a"))];
    assert_eq!(shown(&harvest(file.text(), Options::default(), later).0, "intents"), "delete tmp/x=a delete legal/y=b");
}

#[test]
fn a_decided_request_is_added_though_its_entry_was_deleted_and_makes_room_if_it_was_not() {
    let (one, disputed) = (Options { limit: 1, ..Options::default() }, CountedPair { label: None, ..labelled("a") });
    let turns = Vec::from(["p", "q", "r", "s"].map(|word| (word, disputed.clone())));
    let (file, _) = harvest("", one, turns.clone());
    let later = [vec![("p", labelled("a"))], turns[1..].to_vec()].concat();
    let (kept, _) = harvest(file.text(), one, later.clone());
    assert_eq!((shown(&kept, "intents"), shown(&kept, "unreviewed")), ("p=a".into(), "p=? q=? r=? s=?".into()));
    assert_eq!(harvest(kept.text(), one, later.clone()).0.text(), kept.text());
    let (tidied, _) = harvest(&format!("harvested: {}\n", json!(file.list("harvested"))), one, later);
    assert_eq!((shown(&tidied, "intents"), shown(&tidied, "unreviewed")), ("p=a".into(), "s=?".into()));
}
