//! `check --writer` and `eval --fuzz`, with a scripted model that writes the requests and routes them.

use serde_json::{Value, json};

use crate::harness::provider::{Asked, KEY, Provider, Said, cases, json_lines};
use crate::harness::*;
use crate::harvest::field;

const CHECK: &str = "check --writer claude-haiku-4-5";
const SERVER: &str = "--out mine.yaml -- logged-server";

fn targets(text: &str) -> Vec<Value> {
    json_lines(text).filter(|line| line["target"].is_string()).collect()
}

/// Each request begins with a letter of its own, and ends with its target spelt backwards, or with `enon`.
fn entry(order: &Value) -> Value {
    let target = order["target"].as_str().unwrap();
    let texts = |key: &str, end: &str| {
        let letters = ('a'..='z').take(order[key].as_u64().unwrap() as usize);
        Vec::from_iter(letters.map(|letter| format!("{letter} {} {}", target.len(), backwards(end))))
    };
    json!({"target": target, "requests": texts("requests", target), "near_misses": texts("near_misses", "none")})
}

fn backwards(text: &str) -> String {
    text.chars().rev().collect()
}

fn written(asked: &Asked) -> Said {
    Said::Text(json!({"examples": Vec::from_iter(targets(&asked.text).iter().map(entry))}).to_string())
}

/// The first letter of a request, and the target that it was written for.
fn read(asked: &Asked) -> (char, String) {
    (asked.text.chars().next().unwrap(), backwards(asked.text.rsplit(' ').next().unwrap()))
}

fn pick(tool: &str) -> Said {
    if tool == "none" { Said::Text("No.".into()) } else { Said::call(tool) }
}

fn routing(route: impl Fn(char, &str) -> Said + Send + 'static) -> Provider {
    Provider::scripted(move |asked| {
        if asked.tools.is_empty() {
            return written(asked);
        }
        let (letter, target) = read(asked);
        route(letter, &target)
    })
}

fn laptop_for(model: &Provider, tools: Value) -> Laptop {
    let laptop = model.serve(Laptop::new());
    laptop.write("tools.json", tools.to_string());
    laptop
}

fn check(laptop: &Laptop, flags: &str, code: i32) -> Value {
    serde_json::from_str(&laptop.exit_with(&format!("{CHECK} --json {flags}"), code).0).unwrap()
}

fn confusions(checked: &Value) -> Vec<String> {
    let line = |found: &Value| {
        let [level, expected, got] = ["level", "expected", "got"].map(|key| found[key].as_str().unwrap());
        format!("{level} {expected} {got} {}/{}", found["requests"].as_array().unwrap().len(), found["of"])
    };
    checked["routing"]["confusions"].as_array().unwrap().iter().map(line).collect()
}

fn stored(laptop: &Laptop) -> Value {
    laptop.run("catalog files --save-examples stored.json --file tools.json");
    serde_json::from_str(&laptop.read("stored.json")).unwrap()
}

#[test]
fn a_confusion_fails_the_check_and_the_next_command_mends_it() {
    let model = Provider::scripted(|asked| {
        if asked.text.contains("\"editable\"") {
            return Said::Text(
                json!({"search_files": "Search for files by a glob pattern, at any depth."}).to_string(),
            );
        }
        if asked.tools.is_empty() {
            return written(asked);
        }
        let is_mended = asked.tools.iter().any(|(_, text)| text.contains("any depth"));
        match read(asked) {
            ('a'..='f', target) if target == "search_files" && !is_mended => pick("list_directory"),
            (_, target) => pick(&target),
        }
    });
    let laptop = laptop_for(&model, files_tools());
    let (shown, notices) = laptop.exit_with(&format!("{CHECK} {SERVER}"), 1);
    for expected in [
        "**Failed**, with 1 error",
        "wrote 60 requests, of which 12 need no tool, and then routed them blind: 54 went where they should.",
        "1. **error** 6 of 12 requests for search_files went to list_directory, such as \"a 12 selif_hcraes\" and",
        "\n   - search_files: Search for files by a glob pattern.\n   - list_directory: List the entries in a folder.\n",
    ] {
        assert!(shown.contains(expected), "{expected}\n{shown}");
    }
    assert!(notices.contains("will get about 4 requests") && notices.contains("used 4 requests"), "{notices}");
    assert!(!laptop.read("server.log").contains("tools/call") && !laptop.read("mine.yaml").contains(KEY));

    let requests = model.take_requests();
    assert_eq!(requests[0]["output_config"]["format"]["schema"]["required"], json!(["examples"]));
    let batch =
        Vec::from_iter(cases(&requests[1]).iter().map(|case| case["message"].as_str().unwrap()[2..].to_owned()));
    assert!(batch.len() == 25 && batch.chunk_by(|one, next| one == next).count() > 15, "{batch:?}");

    assert!(laptop.read("mine.yaml").contains("model-written, by claude-haiku-4-5"));
    let tested = laptop.json("eval mine.yaml --model claude-haiku-4-5 --no-diagnose", 1);
    assert_eq!(tested["score"], json!({"passed": 18, "total": 24}));
    let next = shown.lines().last().unwrap().trim().strip_prefix("routewatch ").unwrap();
    assert_eq!(next, "fix mine.yaml --model claude-haiku-4-5");
    assert_eq!(laptop.json(&format!("{next} -o o.yaml"), 0)["after"], json!({"passed": 24, "total": 24}));
    let again = laptop.run(&format!("{CHECK} --overlay o.yaml {SERVER}"));
    assert!(again.ends_with("routewatch eval mine.yaml --model claude-haiku-4-5 --overlay o.yaml\n"), "{again}");
}

#[test]
fn slips_look_ups_ties_and_near_misses_do_not_fail_the_check() {
    let needs =
        |tools: &[&str], first: &str| Said::Text(json!({"needs": [{"tools": tools}], "first": first}).to_string());
    let model = routing(move |letter, target| match (letter, target) {
        ('a', "move_file") => pick("read_file"),
        (_, "move_file") => needs(&["move_file"], "search_files"),
        ('a'..='h', "search_files") => needs(&["search_files", "list_directory"], "list_directory"),
        ('a'..='c', "read_file") => pick("none"),
        ('a' | 'b', "none") => pick("move_file"),
        _ => pick(target),
    });
    let laptop = laptop_for(&model, files_tools());
    let checked = check(&laptop, SERVER, 0);
    assert_eq!(
        confusions(&checked),
        ["warning none move_file 8/12", "warning search_files list_directory 8/12", "warning read_file none 3/12"]
    );
    let slip = ["query", "expect", "outcome", "got"].map(|key| &checked["routing"]["requests"][0][key]);
    assert_eq!(slip, ["a 9 elif_evom", "move_file", "wrong", "read_file"]);
    assert!(!laptop.read("mine.yaml").contains("a 9 elif_evom"));
}

#[test]
fn operations_get_requests_of_their_own_and_a_deprecated_tool_gets_none() {
    let model = routing(|_, target| pick(&target.replace("(close)", "(open)")));
    let method = json!({"description": "What to do with it.", "enum": ["open", "close", "lock", "pin"]});
    let ticket = json!({"type": "object", "properties": {"method": method}});
    let tools = json!([
        {"name": "ticket", "description": "Change a ticket in the tracker.", "inputSchema": ticket},
        {"name": "old", "description": "Open a ticket. Deprecated: use ticket.", "inputSchema": {"type": "object"}},
    ]);
    let laptop = laptop_for(&model, tools);
    let checked = check(&laptop, &format!("--save-examples shipped.json {SERVER}"), 1);
    assert_eq!(confusions(&checked), ["error ticket(close) ticket(open) 4/4"]);
    assert_eq!(checked["routing"]["confusions"][0]["gotText"], "What to do with it.");

    let examples = stored(&laptop);
    assert_eq!(examples["ticket"]["operations"]["pin"].as_array().unwrap().len(), 4);
    assert!(examples["old"].is_null() && laptop.read("shipped.json") == laptop.read("stored.json"));
    let view = laptop.json("eval mine.yaml --dry-run", 0);
    assert!(view["unknownExpectations"] == json!([]) && view["intents"][3]["operation"] == "close", "{view}");
}

#[test]
fn what_a_reply_lacks_is_asked_for_alone() {
    let mut has_skipped = false;
    let model = Provider::scripted(move |asked| {
        let mut entries = Vec::from_iter(targets(&asked.text).iter().map(entry));
        if entries.is_empty() {
            let is_skipped = !std::mem::replace(&mut has_skipped, true);
            return pick(&if is_skipped { "no_such_tool".into() } else { read(asked).1 });
        }
        if entries.len() > 1 {
            entries[1]["requests"] = "read it".into();
        }
        entries.retain(|entry| entry["target"] != "search_files");
        Said::Text(format!("Here you are: {}", json!({"examples": entries}).to_string().trim_end_matches('}')))
    });
    let laptop = laptop_for(&model, files_tools());
    let shown = laptop.run(&format!("{CHECK} {SERVER}"));
    assert!(shown.contains("45 went where they should") && shown.contains("written for it: search_files."), "{shown}");
    let requests = model.take_requests();
    let asked_for = |request: &Value| targets(request["messages"][0]["content"].as_str().unwrap());
    assert_eq!(
        [1, 2].map(|at| field(&json!(asked_for(&requests[at])), "target").concat()),
        ["read_file", "search_files"]
    );
    assert_eq!(requests.len(), 3 + 2 + 1);
}

#[test]
fn what_was_written_outlives_a_failure() {
    let tool = |number| json!({"name": format!("tool{number}"), "description": "Does a thing.", "inputSchema": {"type": "object"}});
    let model = Provider::scripted(|asked| match asked.text.contains("\"tool1\"") {
        true => written(asked),
        false => Said::Text("I would rather not.".into()),
    });
    let laptop = laptop_for(&model, (1..=14).map(tool).collect());
    let error = laptop.fail(&format!("{CHECK} {SERVER}"), 2);
    assert!(error.contains("not the JSON that was asked for") && error.contains("intents in mine.yaml"), "{error}");
    assert_eq!((model.take_requests().len(), stored(&laptop).as_object().unwrap().len()), (5, 7));
    laptop.run("eval mine.yaml --dry-run");

    let model = routing(|_, _| pick("no_such_tool"));
    let laptop = laptop_for(&model, files_tools());
    assert!(laptop.fail(&format!("{CHECK} {SERVER}"), 2).contains("while routing"));
    assert!(stored(&laptop).as_object().unwrap().len() == 4 && laptop.path("mine.yaml").exists());
}

#[test]
fn nothing_of_the_users_is_written_over_and_no_secret_is_saved() {
    let model = routing(|_, target| pick(target));
    let laptop = laptop_for(&model, files_tools());
    laptop.write("own.json", json!({"move_file": ["my own words"]}).to_string());
    laptop.run("catalog files --examples own.json --file tools.json");
    let file = || check(&laptop, "files", 0)["routing"]["intentsFile"].clone();
    assert_eq!(file(), "files.intents.yaml");
    assert_eq!(stored(&laptop)["move_file"]["requests"], json!(["my own words"]));
    laptop.write("files.intents.yaml", laptop.read("files.intents.yaml").replace('\n', "\r\n"));
    assert_eq!(file(), "files.intents.yaml");

    let edited = laptop.read("files.intents.yaml") + "# Mine.\n";
    laptop.write("files.intents.yaml", &edited);
    assert_eq!(file(), "files.2.intents.yaml");
    model.take_requests();
    assert!(laptop.fail(&format!("{CHECK} files --out files.intents.yaml"), 2).contains("not written over"));
    assert!(laptop.read("files.intents.yaml") == edited && model.take_requests().is_empty());

    let shown = laptop.run(&format!("{CHECK} {SERVER} --api-key sk-live-0123456789abcdefghij"));
    assert!(shown.ends_with("--server COMMAND\n") && !(shown + &laptop.read("mine.yaml")).contains("0123456789"));
}

#[test]
fn embedded_is_not_tested_on_what_it_was_taught() {
    // Only a shadow that has seen one of these requests can know its tool.
    let mut seed = 1u64;
    let mut noise = move || {
        let mut letter = |place| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            if place % 7 == 6 { ' ' } else { char::from(b'a' + (seed >> 40) as u8 % 26) }
        };
        (0..20).map(&mut letter).collect::<String>()
    };
    let model = Provider::scripted(move |asked| {
        let mut entry =
            |order: &Value| json!({"target": order["target"], "requests": Vec::from_iter((0..12).map(|_| noise()))});
        Said::Text(json!(Vec::from_iter(targets(&asked.text).iter().map(&mut entry))).to_string())
    });
    let laptop = laptop_for(&model, files_tools()).with_encoder();
    let checked = check(&laptop, &format!("--model embedded {SERVER}"), 0);
    let outcomes = field(&checked["routing"]["requests"], "outcome");
    assert!(
        outcomes.len() == 48 && outcomes.iter().filter(|outcome| **outcome == "right").count() < 16,
        "{outcomes:?}"
    );
    assert_eq!(model.take_requests().len(), 1);

    let score = &laptop.json("eval mine.yaml --model embedded", 1)["score"];
    assert!(2 * score["passed"].as_u64().unwrap() < score["total"].as_u64().unwrap(), "{score}");
}

#[test]
fn the_next_command_reaches_a_server_that_has_no_command() {
    let model = routing(|_, target| pick(target));
    let laptop = laptop_for(&model, files_tools());
    laptop.connect("").close();
    // The remote fixture's tools all have one description, which fails the check.
    let remote = format!("--url {}", fixtures::start());
    for (server, code) in [("files", 0), ("--file tools.json", 0), (&remote, 1)] {
        let checked = check(&laptop, server, code);
        let next = checked["routing"]["next"].as_str().unwrap().strip_prefix("routewatch ").unwrap();
        laptop.run(&format!("{next} --samples 1"));
    }
}

#[test]
fn fuzzing_needs_no_file() {
    let model = routing(|_, target| pick(target));
    let laptop = laptop_for(&model, files_tools());
    laptop.connect("").close();
    for server in ["--server logged-server".into(), "--name files".into(), format!("--url {}", fixtures::start())] {
        let report =
            laptop.json(&format!("eval --fuzz --fuzz-per-tool 2 --samples 1 --model claude-haiku-4-5 {server}"), 0);
        assert_eq!(report["score"]["passed"], 2 * report["tools"].as_array().unwrap().len());
    }
}

#[test]
fn skills_that_get_confused_are_named_and_the_next_command_reads_their_folder() {
    let model = routing(|_, target| pick(if target == "publish" { "release" } else { target }));
    let laptop = model.serve(Laptop::new());
    crate::check_skills::write_skill(&laptop, "kit/release", "description: Cuts a release, and tags it.");
    crate::check_skills::write_skill(&laptop, "kit/publish", "description: Sends the package to its registry.");
    let checked = check(&laptop, "kit", 1);
    assert_eq!(confusions(&checked), ["error publish release 12/12"]);
    assert!(checked["routing"]["next"].as_str().unwrap().ends_with("--file kit"), "{checked}");
    laptop.run("eval skills.intents.yaml --file kit --dry-run");
}
