//! `eval`: its file, flags, JSON and exit codes. The rules of scoring and drift have their cases beside the code.

use std::collections::HashMap;
use std::fs;

use serde_json::{Value, json};

use crate::harness::provider::{Asked, Provider, Said};
use crate::harness::*;
use crate::harvest::field;

pub const MODELS: [&str; 4] = ["claude-haiku-4-5", "gpt-5-mini", "gemini-3-flash", "ollama:small"];
const HAIKU: &str = "eval intents.yaml --model claude-haiku-4-5";
const PLAIN: &str = "intents:\n  - query: rename the file a to b  # mine\n    expect: move_file\n\n  - {query: \"tell me a joke 😀\", expect: none}\n";

/// A request is the picks of its samples in turn, with `-` for none.
fn by_the_letter() -> Provider {
    let mut asked_before: HashMap<String, usize> = HashMap::new();
    Provider::scripted(move |asked: &Asked| {
        let picks: Vec<&str> = asked.text.split(' ').collect();
        let count = asked_before.entry(asked.text.clone()).and_modify(|count| *count += 1).or_default();
        match picks[*count % picks.len()] {
            _ if asked.tools.is_empty() => {
                Said::Text(r#"So: {"why": "It says <b>glob</b>.", "suggestedFix": "Add: renames."}"#.into())
            }
            "-" => Said::Text("Which file?".into()),
            tool => Said::call(tool),
        }
    })
}

#[test]
fn a_run_prints_routeproofs_json_and_never_calls_a_tool() {
    let model = by_the_letter();
    let laptop = model.serve(Laptop::new());
    laptop.suite(
        files_tools(),
        "tiers: {'move_*': write}\nintents:
        - {id: steady, query: read_file, expect: read_file, note: mine}
        - {query: read_file - read_file, expect: read_file}
        - {query: move_file, expect: read_file}
        - {query: '-', expect: none}",
    );
    let report = laptop.json(HAIKU, 1);

    let called = json!({"picked": "read_file", "reason": "called read_file", "arguments": {}});
    let intent = json!({"id": "steady", "query": "read_file", "expect": "read_file", "note": "mine"});
    let results = &report["results"];
    assert_eq!(
        results[0],
        json!({"intent": intent, "samples": [called, called, called], "pick": "read_file", "confidence": 1, "pass": true})
    );
    assert_eq!(results[1]["samples"][1], json!({"picked": null, "reason": "Which file?"}));
    assert!(
        results[1]["flaky"] == true
            && results[1]["diagnosis"]["suggestedFix"].as_str().unwrap().starts_with("No fix is needed")
    );
    assert_eq!(results[2]["escalation"], json!({"from": "read", "to": "write"}));
    assert_eq!(
        results[2]["diagnosis"],
        json!({"why": "It says <b>glob</b>.", "suggestedFix": "Add: renames.", "writtenBy": "claude-haiku-4-5"})
    );
    let head =
        ["model", "mode", "samplesPerIntent", "minConfidence", "tiers", "score", "tools"].map(|key| &report[key]);
    assert_eq!(
        json!(head),
        json!(["claude-haiku-4-5", "host", 3, 0.8, {"move_*": "write"}, {"passed": 3, "total": 4}, files_tools()])
    );

    let requests = model.take_requests();
    assert_eq!(requests.len(), 4 * 3 + 1);
    assert_eq!(requests[0]["messages"], json!([{"role": "user", "content": "read_file"}]));
    assert!(
        requests[0]["system"].is_null()
            && requests[0]["tool_choice"] == json!({"type": "auto", "disable_parallel_tool_use": true})
    );
    assert!(laptop.read("server.log").contains("tools/list") && !laptop.read("server.log").contains("tools/call"));
    assert!(
        laptop.read("server.env").contains("OPENAI_API_KEY")
            && !laptop.read("server.env").contains("ANTHROPIC_API_KEY")
    );
    assert!(!laptop.path(".routewatch").exists());

    let (markdown, _) = laptop.exit_with(&format!("{HAIKU} --samples 5 --min-confidence 0.5"), 1);
    assert!(
        markdown.contains("**3 of 4 passed**")
            && markdown.contains("It says \\<b\\>glob")
            && !markdown.contains("flaky"),
        "{markdown}"
    );
    model.take_requests();
    assert!(!laptop.json(&format!("{HAIKU} --no-diagnose --samples 1"), 1).to_string().contains("diagnosis"));
    assert_eq!(model.take_requests().len(), 4);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let laptop = Laptop::new();
    laptop.suite(files_tools(), PLAIN);
    let (clean, yaml) = (laptop.json("eval intents.yaml", 0), laptop.read("intents.yaml"));
    let intents = "[\r\n\t{\"query\": \"rename the file a to b\", \"expect\": \"move_file\"}, /* and */\r\n\t{\"query\": \"tell me a joke \\ud83d\\ude00\", \"expect\": \"none\"}]";
    let utf16 = std::iter::once(0xfeff).chain(yaml.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [
        ("a.yaml", format!("\u{feff}# Mine\n---\n{yaml}\n  -\n").replace('\n', "\r\n").into_bytes()),
        ("a.YML", yaml.replace("intents", "Intents").replace("query", "Query").replace("none", "None").into_bytes()),
        ("a.txt", utf16),
        (
            "a.json",
            format!("\u{feff}// Mine\r\n{{\"server\": {}, \"intents\": {intents}}}", clean["server"]).into_bytes(),
        ),
    ] {
        laptop.write(name, bytes);
        assert_eq!(laptop.json(&format!("eval {name}"), 0), clean, "{name}");
    }
    laptop.write("bad.yaml", "intents:\r\n  - query: a\r\n    expect: b\r\n  - query: c\r\n");
    assert!(laptop.fail("eval bad.yaml", 2).contains("bad.yaml line 4: this intent has no `expect`"));
}

#[test]
fn the_tools_come_from_a_command_an_address_or_the_store() {
    let laptop = Laptop::new();
    laptop.write("intents.yaml", format!("server: no-such-program\n{PLAIN}"));
    assert!(laptop.fail("eval intents.yaml", 2).contains("cannot find \"no-such-program\""));
    assert!(
        laptop
            .fail("eval intents.yaml --server 'scripted-server \"complain=it broke\"'", 2)
            .contains("It wrote:\n  it broke")
    );

    let url = fixtures::start();
    for source in [format!("--url {url}"), format!("--server 'routewatch wrap --url {url}'")] {
        let (view, warnings) = laptop.exit_with(&format!("eval intents.yaml --validate --model gpt-5 {source}"), 0);
        assert!(view.contains("## test_simple_text (read, 0 intents)\n\n> A fixture."), "{view}");
        assert!(warnings.contains("`intent-1` expects `move_file`, which the server does not list"));
    }
    let view = laptop.json(&format!("eval intents.yaml --dry-run --url {url}"), 0);
    assert_eq!(view["unknownExpectations"], json!([{"id": "intent-1", "expect": "move_file"}]));
    assert_eq!(Vec::from_iter(view["intents"][0].as_object().unwrap().keys()), ["id", "query", "expect"]);
    assert!(!laptop.path(".routewatch").exists());

    laptop.connect("--capture").close();
    assert_eq!(laptop.json("eval intents.yaml --name files", 0)["tools"], files_tools());
    assert!(laptop.fail("eval intents.yaml --name other", 2).contains("choose from files"));
}

#[test]
fn a_dry_run_shows_a_servers_tools_without_a_file() {
    let laptop = Laptop::new();
    laptop.write("tools.json", files_tools().to_string());
    let shown = laptop.run("eval --server logged-server --dry-run");
    assert!(shown.contains("Server: logged-server (") && shown.contains("## move_file (read, 0 intents)"), "{shown}");
    assert_eq!(laptop.json("eval --server logged-server --dry-run", 0)["tools"], files_tools());
    assert!(laptop.fail("eval --dry-run", 2).contains("name the server"));
    assert!(laptop.fail("eval --server logged-server", 2).contains("<FILE>"));
}

#[test]
fn the_servers_command_can_be_copied_from_the_markdown() {
    let laptop = Laptop::new();
    laptop.suite(files_tools(), PLAIN);
    for line in ["eval intents.yaml", "eval intents.yaml --dry-run", "sweep intents.yaml"] {
        let shown = laptop.run(&format!("{line} --model lexical --server 'logged-server @scope/files'"));
        assert!(shown.contains("Server: `logged-server @scope/files`"), "{shown}");
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn without_a_language_model_it_says_what_it_cannot_do() {
    let laptop = Laptop::new().with_encoder();
    laptop.suite(
        files_tools(),
        "intents:
        - {query: 'search for files by the pattern *.log', expect: search_files, args: {pattern: {regex: log}}}
        - {query: ファイルを表示, expect: none}
        - {query: rename a to b, expect: mve_file}",
    );
    let (markdown, log) = laptop.exit_with("eval intents.yaml", 1);
    assert!(log.contains("so `embedded` is used") && log.contains("expects `mve_file`"), "{log}");
    for said in [
        "| unsure ",
        "| unknown tool ",
        "The nearest name is move_file",
        "args of 1 intent were not checked",
        "No diagnosis for 1 intent: that needs a generative model",
    ] {
        assert!(markdown.contains(said), "{said}: {markdown}");
    }
    let unsure = &laptop.json("eval intents.yaml", 1)["results"][1];
    assert_eq!(json!([unsure["unsure"], unsure["pass"], unsure["pick"]]), json!([true, false, null]));
    assert!(laptop.fail("eval intents.yaml --fuzz", 2).contains("--fuzz needs a generative model"));
    assert!(laptop.fail("eval intents.yaml --writer lexical", 2).contains("cannot write"));
    assert!(laptop.fail(HAIKU, 2).contains("ANTHROPIC_API_KEY is not set"));
}

#[test]
fn select_mode_forces_a_pick_and_refuses_none() {
    let model = Provider::start();
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), "mode: select\nintents: [{query: hello, expect: move_file}]");
    assert_eq!(laptop.json(HAIKU, 0)["mode"], "select");
    assert_eq!(laptop.json(&format!("{HAIKU} --mode host --no-diagnose"), 1)["results"][0]["pick"], Value::Null);
    laptop.suite(files_tools(), PLAIN);
    for flag in ["--select", "--mode select"] {
        assert!(laptop.fail(&format!("{HAIKU} {flag}"), 2).contains("`intent-2` expects none"));
    }
}

#[test]
fn a_providers_failure_is_an_error_and_never_none() {
    let model = Provider::start();
    let laptop = model.serve(Laptop::new());
    laptop.suite(
        files_tools(),
        "intents: [{query: a, expect: none}, {query: b, expect: none}, {query: c, expect: none}]",
    );
    laptop.run("eval intents.yaml --model gpt-5.6 --samples 1");
    assert_eq!(model.take_requests().len(), 3 + 2, "each refusal is met once, whatever the concurrency");
    (0..3).for_each(|_| _ = model.will_reply(400, json!({"error": {"code": "bad"}})));
    let (printed, error) = laptop.exit_with(&format!("{HAIKU} --save-baseline b.json"), 2);
    assert!(printed.is_empty() && error.contains("refused it (400 bad)") && !laptop.path("b.json").exists(), "{error}");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn several_models_make_a_grid_and_each_has_its_arguments_checked() {
    let model = Provider::scripted(|_| Said::Call("find".into(), json!({"glob_x": "*.log", "depth": 2})));
    let laptop = model.serve(Laptop::new());
    let schema = json!({"type": "object", "properties": {"glob.x": {}, "depth": {}}});
    laptop.suite(
        json!([{"name": "find", "description": "Finds.", "inputSchema": schema}]),
        "intents:
        - {query: a, expect: find, args: {glob.x: {regex: 'log$'}, depth: {exact: 2}}}
        - {id: '<b> & \"c\"', query: \"b\\e\", expect: find, args: {depth: {exact: 3}}}",
    );
    let line = format!("eval intents.yaml --model {} --junit out/junit.xml", MODELS.join(" --model "));
    let grid = laptop.json(&line, 1);
    assert_eq!(field(&grid["reports"], "model"), MODELS);
    for report in grid["reports"].as_array().unwrap() {
        assert_eq!(json!([report["results"][0]["pass"], report["results"][1]["wrongArgs"]]), json!([true, ["depth"]]));
    }
    assert!(laptop.exit_with(&line, 1).0.contains("| intent-1 "));
    let read = "import xml.etree.ElementTree as x\nfor s in x.parse('out/junit.xml').getroot(): print(s.get('failures'), len(s), s[1].get('name'), s[1][0].get('type'))";
    assert_eq!(
        succeed(laptop.program("python3").args(["-c", read]), b""),
        "1 2 <b> & \"c\" wrong arguments\n".repeat(4)
    );
    assert!(laptop.fail(&format!("{line} --save-baseline b.json"), 2).contains("a baseline pins one model"));
}

#[test]
fn a_baseline_gates_on_drift_alone() {
    let model = by_the_letter();
    let laptop = model.serve(Laptop::new());
    let suite = |first: &str, more: &str| {
        laptop.suite(
            files_tools(),
            &format!("tiers: {{move_file: write}}\nintents:\n- {{id: a, query: {first}, expect: read_file}}\n{more}"),
        );
    };
    let (known, against) = ("- {id: b, query: move_file, expect: read_file}", format!("{HAIKU} --baseline b.json"));
    suite("read_file", known);
    assert!(laptop.fail(&against, 2).contains("pin one with `--save-baseline b.json`"));
    laptop.run(&format!("{HAIKU} --save-baseline b.json"));
    let checked = laptop.json(&format!("{against} --junit j.xml"), 0);
    assert_eq!(field(&checked["comparison"]["drifts"], "kind"), ["unchanged"; 2]);
    assert!(
        checked["report"]["score"]["passed"] == 1
            && laptop.read("j.xml").contains(r#"failures="0" errors="0" skipped="1""#)
    );
    assert!(model.take_requests().iter().all(|request| request["tools"].is_array()), "nothing is diagnosed");
    assert!(laptop.exit_with(&format!("{against} --fail-on-escalation"), 1).0.contains("**Failed: 1 escalation**"));

    suite("read_file - read_file", known);
    assert_eq!(laptop.json(&against, 1)["comparison"]["regressions"][0]["kind"], "destabilized");
    laptop.run(&format!("{against} --drift-tolerance 0.4"));
    suite("read_file", "");
    laptop.run(&against);
    laptop.fail(&format!("{against} --fail-on-coverage-drop"), 1);

    model.take_requests();
    assert!(laptop.fail(&format!("{against} --select"), 2).contains("pinned in host mode"));
    assert!(laptop.fail("eval intents.yaml --baseline b.json", 2).contains("pinned with the model claude-haiku-4-5"));
    laptop.suite(files_tools(), PLAIN);
    assert!(laptop.fail(&against, 2).contains("no intent in common") && model.take_requests().is_empty());
    for flags in [
        "--save-baseline c.json",
        "--fuzz",
        "--samples 0",
        "--drift-tolerance 2",
        "--min-confidence 80",
        "--concurrency 0",
    ] {
        laptop.fail(&format!("{against} {flags}"), 2);
    }
}

#[test]
fn a_baseline_that_would_guard_nothing_is_neither_written_nor_believed() {
    let model = by_the_letter();
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), "intents: [{id: a, query: '-', expect: read_file}, {id: b, query: '-', expect: none}]");
    let (_, error) = laptop.exit_with(&format!("{HAIKU} --save-baseline b.json"), 2);
    assert!(error.contains("would guard nothing") && !laptop.path("b.json").exists(), "{error}");

    // An earlier release wrote such a file. In the second, the one intent that passed has since been removed.
    let entry = |pass| json!({"expect": "read_file", "pick": null, "pass": pass, "confidence": 1});
    for intents in [json!({"a": entry(false)}), json!({"a": entry(false), "gone": entry(true)})] {
        laptop.write("b.json", json!({"version": 1, "model": "claude-haiku-4-5", "intents": intents}).to_string());
        assert!(laptop.fail(&format!("{HAIKU} --baseline b.json"), 2).contains("guards nothing"));
    }
}

#[test]
fn an_expected_tool_that_is_gone_fails_the_run_whatever_the_baseline_knew() {
    let model = by_the_letter();
    let laptop = model.serve(Laptop::new());
    let pinned = "intents:
    - {id: passing, query: read_file, expect: read_file}
    - {id: failing, query: '-', expect: move_file}
    - {id: either, query: read_file, expect: move_file, also: [read_file]}";
    laptop.suite(files_tools(), pinned);
    laptop.run(&format!("{HAIKU} --save-baseline b.json"));
    let against = format!("{HAIKU} --baseline b.json --junit j.xml");
    assert!(laptop.run(&against).contains("The baseline guards only 2, since 1 did not pass in it."));

    let mut tools = files_tools();
    tools.as_array_mut().unwrap().retain(|tool| tool["name"] != "move_file");
    laptop.suite(tools, &format!("{pinned}\n    - {{id: new, query: '-', expect: move_file}}"));
    let comparison = laptop.json(&against, 1)["comparison"].take();
    assert_eq!(field(&comparison["drifts"], "kind"), ["unchanged", "missing", "broke", "missing"]);
    assert!(comparison["hasRegression"] == true && laptop.read("j.xml").contains(r#"failures="3""#));
    assert!(laptop.fail(&format!("{HAIKU} --save-baseline b.json"), 2).contains("nothing was pinned"));
    assert!(laptop.run(&format!("{HAIKU} --dry-run")).contains("3 cannot pass"));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn in_a_terminal_a_large_run_waits_for_a_yes() {
    let model = by_the_letter();
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), "intents: [{query: read_file, expect: read_file}]");
    let script = "import os, pty, sys
pid, tty = pty.fork()
if not pid: os.execv(sys.argv[2], sys.argv[2:])
os.write(tty, sys.argv[1].encode() + b'\\n')
try:
    while chunk := os.read(tty, 4096): sys.stdout.buffer.write(chunk)
except OSError: pass
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    for (line, answer, is_asked, requests) in [
        ("eval --samples 51", "n", true, 0),
        ("eval --samples 51", "y", true, 51),
        ("eval --samples 51 --yes", "n", false, 51),
        ("eval --samples 50", "n", false, 50),
        ("fix", "n", true, 0),
        ("sweep --samples 6", "n", true, 0),
    ] {
        let mut python = laptop.program("python3");
        python.args(["-c", script, answer, ROUTEWATCH]).args(line.split(' '));
        let shown = succeed(python.args(["intents.yaml", "--model", "claude-haiku-4-5"]), b"");
        assert!(shown.contains(" tokens") && shown.contains("Go on?") == is_asked, "{line}: {shown}");
        assert_eq!((model.take_requests().len(), shown.ends_with("\n0\n")), (requests, requests > 0), "{shown}");
    }
    laptop.run(&format!("{HAIKU} --samples 51"));
}

#[test]
fn a_missing_argument_needs_no_fix_and_a_given_one_does() {
    let model = Provider::scripted(|asked| match (asked.tools.is_empty(), asked.is_forced) {
        (true, _) => Said::Text("I would rather not.".into()),
        (_, true) => Said::Call("close".into(), json!({"id": "T-7"})),
        _ if asked.text.contains("seventh") => Said::Text("I cannot do that.".into()),
        _ => Said::Text("Which one?".into()),
    });
    let laptop = model.serve(Laptop::new());
    let schema = json!({"type": "object", "properties": {"id": {}}, "required": ["id"]});
    let tools = ["close", "open"].map(|name| json!({"name": name, "inputSchema": schema}));
    laptop
        .suite(json!(tools), "intents: [{query: close that ticket, expect: close}, {query: close t-7, expect: close}, {query: close the seventh, expect: close}]");
    let report = laptop.json(HAIKU, 1);
    let diagnosis = report["results"][0]["diagnosis"].to_string();
    assert!(
        diagnosis.contains("does not give the required id") && diagnosis.contains("No fix is needed"),
        "{diagnosis}"
    );
    assert!(
        [1, 2].iter().all(|at| report["results"][at]["diagnosis"].is_null())
            && report["notes"][0].as_str().unwrap().contains("was not the JSON")
    );
}

#[test]
fn fuzzed_phrasings_avoid_the_description_and_are_marked() {
    let model = Provider::scripted(|asked| match asked.tools.is_empty() {
        true => Said::Text(
            json!({"examples": [{"target": "move_file", "requests": [
                "move or rename files",
                "call it b from now on",
                "Call it b from now on.",
                "put this elsewhere",
                "tuck it away"
            ]}]})
            .to_string(),
        ),
        false => Said::call("move_file"),
    });
    let laptop = model.serve(Laptop::new());
    laptop.suite(json!([files_tools()[0]]), PLAIN);
    for model in MODELS {
        let report = laptop.json(&format!("eval intents.yaml --fuzz --fuzz-per-tool 2 --model {model}"), 0);
        let intents: Value =
            report["results"].as_array().unwrap().iter().map(|result| result["intent"].clone()).collect();
        assert_eq!(field(&intents, "query"), ["call it b from now on", "put this elsewhere"]);
        assert_eq!(intents[0]["note"], format!("model-written, by {model}"));
    }
}

#[test]
fn a_reader_that_leaves_does_not_turn_a_failure_into_a_pass() {
    let laptop = Laptop::new();
    laptop.suite(files_tools(), "intents: [{query: rename the file, expect: read_file}]");
    let status =
        laptop.command("eval intents.yaml --junit j.xml").stdout(std::io::pipe().unwrap().1).output().unwrap().status;
    assert!(status.code() == Some(1) && fs::exists(laptop.path("j.xml")).unwrap());
}

#[test]
fn a_call_with_its_providers_prefix_is_a_call_to_that_tool() {
    let model = Provider::scripted(|_| Said::Call("functions.read_file".into(), json!({"path": "a"})));
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), "intents: [{query: show a, expect: read_file, args: {path: {exact: a}}}]");
    let result = &laptop.json(HAIKU, 0)["results"][0];
    assert_eq!(json!([result["pick"], result["wrongArgs"]]), json!(["read_file", []]));
}

#[test]
fn an_odd_reply_costs_no_run_and_no_input_is_written_over() {
    let mut replies = 0;
    let model = Provider::scripted(move |asked| {
        replies += 1;
        match asked.text.as_str() {
            "made up" => Said::Call("readFile".into(), json!({})),
            text if text == "mute" || replies == 1 => Said::Text(String::new()),
            _ => Said::Call("read_file".into(), json!({})),
        }
    });
    let laptop = model.serve(Laptop::new());
    let intents = "intents:\n- {query: once, expect: read_file}\n- {query: made up, expect: read_file}";
    laptop.suite(files_tools(), intents);
    let report = laptop.json(&format!("{HAIKU} --no-diagnose"), 1);
    assert_eq!(json!([report["results"][0]["pass"], report["results"][1]["pick"]]), json!([true, "readFile"]));

    laptop.suite(files_tools(), &format!("{intents}\n- {{query: mute, expect: none}}"));
    assert!(laptop.fail(HAIKU, 2).contains("failed 3 times while routing, at number 3 of 3: its reply was empty"));
    for flag in ["--save-baseline", "--junit"] {
        assert!(laptop.fail(&format!("{HAIKU} {flag} ./intents.yaml"), 2).contains("is not written over"));
    }
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_server_without_a_version_whose_cursor_is_empty_is_listed_whole_and_recorded_so() {
    let laptop = Laptop::new();
    let server = "import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    if 'id' not in asked: continue
    is_second = asked.get('params', {}).get('cursor') == ''
    page = {'tools': [{'name': 'second'}]} if is_second else {'tools': [{'name': 'first'}], 'nextCursor': ''}
    hello = {'protocolVersion': '2025-06-18', 'capabilities': {}, 'serverInfo': {'name': 'n'}}
    print(json.dumps({'jsonrpc': '2.0', 'id': asked['id'], 'result': hello if asked['method'] == 'initialize' else page}), flush=True)";
    laptop.write("server.py", server);
    laptop.write("i.yaml", "server: python3 server.py\nintents: [{query: a, expect: second}]");
    let shown = laptop.run("eval i.yaml --dry-run");
    assert!(shown.contains("first") && shown.contains("second"), "{shown}");

    let mut host = Session::start(&laptop, "wrap --name paged --");
    for (cursor, page) in [
        (json!({}), json!({"tools": [{"name": "a"}], "nextCursor": ""})),
        (json!({"cursor": ""}), json!({"tools": [{"name": "b"}]})),
    ] {
        host.ask("tools/list", cursor);
        host.answer(page);
    }
    host.close();
    assert_eq!(laptop.report()["servers"][0]["tools"], 2);
}

#[test]
fn an_expected_tool_that_is_for_an_app_alone_fails() {
    let model = by_the_letter();
    let laptop = model.serve(Laptop::new());
    let mut tools = files_tools();
    let hidden = tools.as_array_mut().unwrap().iter_mut().find(|tool| tool["name"] == "move_file").unwrap();
    hidden["_meta"] = json!({"ui": {"visibility": ["app"]}});
    laptop.suite(tools, "intents: [{query: read_file, expect: move_file}]");
    assert!(laptop.exit_with(HAIKU, 1).1.contains("`move_file`, which the server hides from models"));
}
