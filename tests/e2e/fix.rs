//! `fix`, with a scripted proposer. The lexical shadow judges, so a description's words decide.

use serde_json::{Value, json};

use crate::harness::provider::{Provider, Said};
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::harvest::field;
use crate::review::review;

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
fn a_long_description_keeps_its_facts_and_has_room_to_grow() {
    let facts =
        "A batch holds 250 at most.\nWrite `a -> b`, or mode=force. ".to_owned() + &"Backups stay. ".repeat(105);
    let mut tools = files_tools();
    let tool = tools.as_array_mut().unwrap().iter_mut().find(|tool| tool["name"] == "move_file").unwrap();
    tool["description"] = format!("Move or rename files and directories. {facts}").into();
    let whole = format!("{GOOD} {}", facts.trim());
    let lossy = ["250", "`a -> b`", "mode=force"].map(|fact| whole.replace(fact, "that"));
    let texts = [GOOD, &lossy[0], &lossy[1], &lossy[2], &whole.repeat(2), &whole];
    let model = proposing(texts.iter().map(|text| json!({"move_file": text})).collect());
    let laptop = model.serve(Laptop::new());
    laptop.suite(tools, &format!("{SUITE}{}", failing(&["alpha"])));
    let fixed = laptop.json(&format!("{FIX} --attempts 6 intents.yaml"), 0);
    assert_eq!(
        json!([0, 1, 2, 3, 4, 5].map(|at| &fixed["repairs"][0]["attempts"][at]["rejected"])),
        json!([
            "it cut move_file from 1566 characters to 60",
            "it left \"250\" out of move_file",
            "it left \"a -> b\" out of move_file",
            "it left \"mode=force\" out of move_file",
            "a description was too long for hosts to show whole",
            null
        ])
    );
    assert!(
        laptop.read("o.yaml").contains("mode=force") && !json!(model.take_requests()).to_string().contains("under 600")
    );
}

#[test]
fn a_deprecated_tool_that_takes_requests_is_hidden_and_nothing_is_reworded() {
    let (model, mut tools) = (proposing(Vec::new()), files_tools());
    tools[0]["description"] = "Move or rename files and directories, or relabel one of them for good.".into();
    let old = json!({"name": "relabel", "description": "Relabel. Deprecated.", "inputSchema": {"type": "object"}});
    tools.as_array_mut().unwrap().push(old);
    let laptop = model.serve(Laptop::new());
    laptop.suite(tools, &format!("{SUITE}{}", failing(&["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"])));
    let fixed = laptop.run(&format!("{FIX} intents.yaml"));
    assert!(laptop.read("o.yaml").ends_with("tools:\n  relabel:\n    hide: true\n"), "{fixed}");
    laptop.run("eval intents.yaml --overlay o.yaml");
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
    laptop.run("replay --model 'command:scripted-server route-to-none=relabel'");
    assert!(laptop.fail(FIX, 2).contains("Run `routewatch review`") && model.take_requests().is_empty());
    review(&laptop, &format!(" {}", "h".repeat(16)));
    let fixed = laptop.json(FIX, 0);
    assert!(
        field(&fixed["repairs"][0]["heldOut"], "note").iter().all(|note| *note == "labelled in a review"),
        "{fixed}"
    );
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

#[test]
fn a_hosts_own_mistake_is_repaired_towards_the_right_tool_and_left_to_a_trial() {
    let model = proposing(vec![json!({"move_file": GOOD, "read_file.nonesuch": "x"})]);
    let (_monitor, laptop) = monitored(model.serve(Laptop::new()));
    Traffic::seeded(1)
        .ordinary(40, 0, None)
        .repeat(24, &["rename my {}", "rename the {}"], &[&["read_file"]])
        .send(&laptop);
    review(&laptop, &format!(" {}", "s".repeat(16)));
    let markdown = laptop.run(&FIX.replace("o.yaml", "@me.yaml"));
    assert!(
        markdown.contains("## move_file: reworded, and not proven") && markdown.contains("@me.yaml --trial 50`"),
        "{markdown}"
    );
    let prompt = json!(model.take_requests()).to_string().replace(['\\', '"', ' '], "");
    assert!(
        prompt.contains("should_reach:move_file,ngot:read_file") && !prompt.contains("should_reach:read_file"),
        "{prompt}"
    );
}

/// A model that goes by the last word of a request, which must be in the tool's description.
fn by_last_word(proposals: Vec<Value>) -> Provider {
    let mut proposals = proposals.into_iter();
    Provider::scripted(move |asked| {
        let word = asked.text.rsplit(' ').next().unwrap();
        match asked.tools.iter().find(|(_, description)| description.contains(word)) {
            _ if asked.text.contains("\"editable\"") => Said::Text(proposals.next().unwrap().to_string()),
            Some((tool, _)) => Said::call(tool),
            None => Said::Text("No.".into()),
        }
    })
}

#[test]
fn missed_requests_get_instructions_that_take_nothing_from_another_server() {
    let greedy = json!({"(instructions)": "Use it to rename.", "move_file": "Move or rename, or forward."});
    let model =
        by_last_word(vec![greedy, json!({"(instructions)": "Use it to rename.", "move_file.path": "What to rename."})]);
    let laptop = model.serve(Laptop::new());
    let (mut files, mut mail) = (files_tools(), Session::start(&laptop, "wrap --name mail --"));
    mail.list(json!([{"name": "send_mail", "description": "Send or forward a mail.", "inputSchema": {}}]));
    mail.close();
    let mut session = laptop.connect_from("codex", "--name files");
    files[0]["inputSchema"]["properties"] = json!({"path": {"type": "string"}});
    session.list(files);
    let things = ["lease", "thesis", "recipe", "invoice", "roadmap", "diary", "resume", "budget"];
    for thing in things {
        laptop.conversation("codex", thing).user_says(&format!("move {thing} files or rename")).stops();
    }
    session.close();
    let _monitor = laptop.serve();
    let turn = |text: String, server: &str, tool: &str| json!({"id": text, "text": text, "servers": ["files", "mail"], "calls": [{"server": server, "tool": tool}]});
    let turns = things.iter().flat_map(|thing| {
        [
            turn(format!("read the {thing} text contents"), "files", "read_file"),
            turn(format!("send the {thing} mail or forward"), "mail", "send_mail"),
        ]
    });
    laptop.post_turns(turns.collect::<Value>());
    laptop.run("serve --once");
    assert_eq!(laptop.report()["findings"][0]["kind"], "missed");
    review(&laptop, " sssssssshhhhhhhh");

    let fixed = laptop.json("fix --name files --model claude-haiku-4-5 --samples 1 --output o.yaml", 0);
    let repair = &fixed["repairs"][0];
    assert_eq!(
        repair["attempts"][0]["rejected"], "it took a request from mail's send_mail, and gave it to move_file",
        "{fixed}"
    );
    assert_eq!(
        json!([repair["before"]["passed"], repair["attempts"][1]["heldOut"]["passed"], repair["needsTrial"]]),
        json!([0, 4, false])
    );
    let overlay =
        "instructions: \"Use it to rename.\"\ntools:\n  move_file:\n    parameters:\n      path: \"What to rename.\"\n";
    assert!(laptop.read("o.yaml").ends_with(overlay), "{}", laptop.read("o.yaml"));
}

#[test]
fn the_words_of_a_host_that_the_shadow_may_not_see_go_to_no_model() {
    let model = proposing(vec![json!({"move_file": GOOD})]);
    let laptop = model.serve(Laptop::new());
    for (host, request) in [("claude-code", "rename my"), ("cursor", "rename the private")] {
        let mut session = laptop.connect_from(host, "--name files");
        for thing in ["budget", "lease", "thesis", "recipe", "invoice", "diary"] {
            let text = format!("{request} {thing}");
            session.tell(json!({"id": text, "session": text, "text": text}), "read_file");
        }
        session.close();
    }
    laptop.run("serve --once");
    review(&laptop, &format!(" {}", "h".repeat(12)));

    laptop.write(".routewatch/config.toml", "[shadow]\nhosts = ['codex']\n");
    assert!(laptop.fail(FIX, 2).contains("`hosts` under [shadow]") && model.take_requests().is_empty());
    laptop.write(".routewatch/config.toml", "[shadow]\nhosts = ['claude-code']\n");
    let ended = feed(&mut laptop.command(&format!("{FIX} --model claude-haiku-4-5")), b"");
    let sent = json!(model.take_requests()).to_string();
    assert!(sent.contains("rename my") && !sent.contains("private"), "{sent} {ended:?}");
}
