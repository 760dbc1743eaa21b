//! `fix`, with a scripted proposer. The lexical shadow judges, so a description's words decide.

use serde_json::{Value, json};

use crate::harness::provider::{Provider, Said};
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::harvest::field;

const FIX: &str = "fix --writer claude-haiku-4-5 --output o.yaml";
const GOOD: &str = "Move or rename files and directories. Use it to relabel one.";
const SUITE: &str = "intents:
    - {query: read the contents, expect: read_file}
    - {query: list the entries, expect: list_directory}
    - {query: glob pattern, expect: search_files}
    - {query: tell me a joke, expect: none}";

fn proposing(proposals: Vec<Value>) -> Provider {
    let mut proposals = proposals.into_iter();
    Provider::scripted(move |asked| {
        let is_proposal = asked.text.contains("\"editable\"");
        Said::Text(
            if is_proposal {
                proposals.next().unwrap_or(json!({}))
            } else {
                json!(["relabel x", "relabel y", "relabel z"])
            }
            .to_string(),
        )
    })
}

fn failing(things: &[&str]) -> String {
    things.iter().map(|thing| format!("\n    - {{query: relabel {thing}, expect: move_file}}")).collect()
}

#[test]
fn a_proposal_is_kept_only_if_it_wins_on_unseen_phrasings_and_breaks_no_control() {
    let things = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"];
    let mut rounds = 0;
    let model = Provider::scripted(move |asked| {
        let seen: Vec<&str> = things.into_iter().filter(|thing| asked.text.contains(thing)).collect();
        rounds += 1;
        let proposal = [format!("Move {}.", seen.join(" ")), format!("{GOOD} Tell a joke."), GOOD.into()];
        Said::Text(json!({"move_file": proposal[rounds - 1]}).to_string())
    });
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), &format!("{SUITE}{}", failing(&things)));
    let fixed = laptop.json(&format!("{FIX} intents.yaml"), 0);

    let repair = &fixed["repairs"][0];
    let reasons =
        ["it did not win on the held-out phrasings", "it broke a control: a request for none then got move_file"];
    assert_eq!(json!([0, 1, 2].map(|at| &repair["attempts"][at]["rejected"])), json!([reasons[0], reasons[1], null]));
    assert_eq!(
        json!([repair["before"]["passed"], repair["attempts"][2]["heldOut"]["passed"], fixed["after"]["passed"]]),
        json!([0, 3, 10])
    );
    let (held_out, prompts) = (field(&repair["heldOut"], "query"), json!(model.take_requests()).to_string());
    assert!(
        held_out.len() == 3
            && held_out.iter().all(|query| !prompts.contains(&query[8..]))
            && !prompts.contains("tell me a joke")
    );

    assert!(laptop.read("o.yaml").ends_with(&format!(
        "  move_file:\n    description: \"{GOOD}\"\n    was: \"Move or rename files and directories.\"\n"
    )));
    laptop.fail("eval intents.yaml", 1);
    laptop.run("eval intents.yaml --overlay o.yaml");
    let again = laptop.run(&format!("{FIX} intents.yaml"));
    assert!(again.contains("Nothing fails") && again.contains("builds on o.yaml"), "{again}");
}

#[test]
fn a_lone_failure_is_judged_on_model_written_phrasings() {
    let model = proposing(vec![json!({"move_file": GOOD})]);
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), &format!("{SUITE}{}", failing(&["alpha"])));
    let markdown = laptop.run(&format!("{FIX} intents.yaml"));
    let diff = format!("```diff\n@@ move_file @@\n- Move or rename files and directories.\n+ {GOOD}\n```");
    for said in [&diff, "0 of 3 before, **3 of 3** after. Controls: 4 of 4 hold.", "model-written, by claude-haiku-4-5"]
    {
        assert!(markdown.contains(said), "{said}: {markdown}");
    }
}

#[test]
fn nothing_is_written_without_proof_or_over_a_persons_file() {
    let model =
        proposing(vec![json!({"read_file": "Relabel."}), json!({"move_file": "Relabel the long secret plan now."})]);
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), &format!("{SUITE}{}", failing(&["the long secret plan"])));
    let (markdown, _) = laptop.exit_with(&format!("{FIX} intents.yaml"), 1);
    assert!(
        markdown.contains("Proposal 2 was dropped, since a description quoted") && !laptop.path("o.yaml").exists(),
        "{markdown}"
    );

    assert!(laptop.fail("fix intents.yaml", 2).contains("`fix` needs a generative model"));
    laptop.write("o.yaml", "# Mine\ntools: {read_file: Reads.}");
    assert!(
        laptop.fail(&format!("{FIX} intents.yaml"), 2).contains("left alone")
            && laptop.read("o.yaml").starts_with("# Mine")
    );
}

#[test]
fn a_live_finding_is_mended_from_its_own_turns() {
    let model = proposing(vec![json!({"move_file": GOOD})]);
    let (_monitor, laptop) = monitored(model.serve(Laptop::new()));
    Traffic::seeded(1).ordinary(40, 0, None).send(&laptop);
    assert!(laptop.fail(FIX, 2).contains("has no finding that other words could mend"));

    Traffic::seeded(2).repeat(24, &["relabel my {}", "relabel the {}"], &[&["move_file"]]).send(&laptop);
    let fixed = laptop.json(FIX, 0);
    assert!(field(&fixed["repairs"][0]["heldOut"], "note").iter().all(|note| *note == "the host's pick"), "{fixed}");
    assert!(
        fixed["repairs"][0]["attempts"][0]["controls"]["total"].as_u64() > Some(20)
            && laptop.read("o.yaml").ends_with(&format!("{GOOD}\"\n"))
    );
}

#[test]
fn a_proposal_needs_a_control_and_a_real_phrasing_that_it_mends() {
    for (intents, reason) in [
        (format!("intents:{}", failing(&["alpha"])), "no control guards the other tools; add intents for them"),
        (
            format!("{SUITE}\n    - {{query: rechristen it, expect: move_file}}"),
            "it mended model-written phrasings only",
        ),
    ] {
        let model = Provider::scripted(|asked| {
            Said::Text(match (asked.text.contains("\"editable\""), asked.text.contains("8 other requests")) {
                (true, _) => json!({"move_file": GOOD}).to_string(),
                (_, true) => json!(["relabel x", "relabel y", "relabel z"]).to_string(),
                _ => "I would rather not.".into(),
            })
        });
        let laptop = model.serve(Laptop::new());
        laptop.suite(files_tools(), &intents);
        assert_eq!(laptop.json(&format!("{FIX} intents.yaml"), 1)["repairs"][0]["attempts"][0]["rejected"], reason);
    }
}

#[test]
fn a_phrasing_within_a_shown_one_is_not_held_out() {
    let model = proposing(vec![json!({"move_file": GOOD})]);
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), &format!("{SUITE}{}", failing(&["x. now"])));
    let fixed = laptop.json(&format!("{FIX} intents.yaml"), 0);
    assert_eq!(field(&fixed["repairs"][0]["heldOut"], "query"), ["relabel y", "relabel z"]);
}
