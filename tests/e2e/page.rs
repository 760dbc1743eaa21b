//! The web page, in Chromium.

use serde_json::{Value, json};

use crate::harness::traffic::{Traffic, days_before, monitored};
use crate::harness::*;
use crate::harvest::loaded;

pub const SCREENS: [&str; 2] = ["desktop", "narrow"];
const MARKUP: &str = "<img src=x onerror=alert(1)></q></script><b id=planted>\"'&amp;";

pub fn visit(laptop: &Laptop, url: &str, steps: &[&str]) -> Value {
    let mut browser = laptop.program("node");
    serde_json::from_str(&succeed(browser.arg(node_file("browser.js")).arg(url).args(steps), b"")).unwrap()
}

pub fn address(laptop: &Laptop) -> String {
    format!("http://{}/", laptop.monitor_state().unwrap()["address"].as_str().unwrap())
}

/// The address that also lists the latest turns.
fn with_turns(laptop: &Laptop) -> String {
    address(laptop) + "#turns"
}

/// Saves the report as a page, and returns that file's address.
pub fn saved(laptop: &Laptop, flags: &str) -> String {
    laptop.write("report.html", laptop.run(format!("report --format html {flags}").trim_end()));
    reqwest::Url::from_file_path(laptop.path("report.html")).unwrap().into()
}

/// The page's text, once it is known to be sound in both schemes and at a phone's width.
pub fn sound(seen: &Value) -> &str {
    assert_eq!(seen["faults"], json!([]));
    assert_ne!(seen["backgrounds"][0], seen["backgrounds"][1]);
    seen["text"].as_str().unwrap()
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn markup_stays_text_and_a_label_given_by_keyboard_reaches_the_harvest() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(5);
    traffic.ordinary(20, 0, None).send(&laptop);
    let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
    tools[1]["description"] = format!("Read the contents of a text file. {MARKUP}").into();
    tools.as_array_mut().unwrap().push(json!({"name": MARKUP, "inputSchema": {"type": "object"}}));
    session.list(tools);
    session.close();
    let disputed = format!("rename, move and rename {MARKUP}");
    traffic.repeat(8, &["rename my {}"], &[&["read_file"]]).say("move the zebra", &[MARKUP]);
    traffic.say(&disputed, &["list_directory"]).ordinary(110, 0, None).send(&laptop);
    laptop.run("harvest --output early.yaml");

    let seen = visit(&laptop, &address(&laptop), &["search=onerror", "other=search_files", "reload", "everything"]);
    let text = sound(&seen);
    for part in [
        "read_file is confused with move_file",
        "Where host and shadow differ",
        "The catalogue changed",
        &disputed,
        &format!("text file. {MARKUP}"),
    ] {
        assert!(text.to_lowercase().contains(&part.to_lowercase()), "{part} is not in {text}");
    }
    assert_eq!((&seen["turns"], &seen["pressed"]), (&json!(2), &json!(["search_files"])));
    for file in ["early.yaml", "early.yaml", "fresh.yaml"] {
        laptop.run(&format!("harvest --output {file}"));
        let intents = loaded(&laptop, file)["intents"].take();
        let labelled: Vec<&Value> =
            intents.as_array().unwrap().iter().filter(|intent| intent["query"] == disputed).collect();
        assert!(labelled.len() == 1 && labelled[0]["expect"] == "search_files", "{file}: {labelled:?}");
    }

    let seen = visit(&laptop, &saved(&laptop, ""), &["search=zebra"]);
    assert!(sound(&seen).contains(MARKUP) && seen["turns"] == 1, "{seen}");
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn an_empty_store_shows_what_to_do_next() {
    let laptop = Laptop::plain();
    let _monitor = laptop.serve();
    assert!(sound(&visit(&laptop, &address(&laptop), &[])).contains("Run routewatch init."));
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_warning_comes_first_and_once_whether_or_not_there_are_turns() {
    let laptop = Laptop::plain();
    let _monitor = laptop.serve();
    for heading in ["Nothing has been recorded", "Nothing stands out"] {
        laptop.run("pause");
        let live = SCREENS.map(|screen| visit(&laptop, &address(&laptop), &[screen]));
        let file = visit(&laptop, &saved(&laptop, ""), &["narrow"]);
        let pages = live.iter().chain([&file]).map(|seen| sound(seen).to_owned());
        for shown in pages.chain([laptop.run("report"), laptop.run("report --format markdown")]) {
            let (_, rest) = shown.split_once("Recording is paused").expect(&shown);
            assert!(rest.contains(heading) && !rest.contains("Recording is paused"), "{shown}");
        }
        assert!(laptop.report()["notes"].to_string().contains("Recording is paused"));
        laptop.run("resume");
        laptop.connect("").close();
        Traffic::seeded(1).ordinary(30, 0, None).send(&laptop);
    }
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_chart_has_a_scale_dates_and_values_and_a_period_is_one_click_away() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(3);
    for (ago, wrong) in [(5, 3), (4, 1), (2, 2)] {
        traffic.ordinary(20 - wrong, 0, None).repeat(wrong, &["rename my {}"], &[&["read_file"]]);
        traffic.write_history(&laptop, ago);
    }
    laptop.run("import past");
    laptop.run("serve --once");
    let day = |ago| days_before(ago)[..10].to_owned();
    for screen in SCREENS {
        let seen = visit(&laptop, &address(&laptop), &[screen, "press=files", "press=Values"]);
        for part in ["20%\n10%\n0%", &format!("{}: 15% (3 of 20; ", day(5)), &format!("{}\n", day(2))] {
            assert!(sound(&seen).contains(part), "{part}: {seen}");
        }
        let recent = visit(&laptop, &format!("{}?server=files&q=lease", address(&laptop)), &[screen, "link=24 hours"]);
        assert_eq!(recent["query"], "?server=files&since=24h&q=lease");
        assert!(sound(&recent).contains("no turns in this period"), "{recent}");
    }
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn the_reports_say_what_the_host_did_and_explain_their_counts() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(2);
    traffic.say("rename my {}", &[]).say("rename my {}", &["!mv"]).say("rename my {}", &["move_file"]);
    traffic.say("", &["move_file"]).send(&laptop);
    let seen = visit(&laptop, &format!("{}?finding=settled", address(&laptop)), &["narrow"]);
    for part in [
        "The host called no tool, and the shadow needs move_file.",
        "The host used a built-in tool or another server, and the shadow needs move_file.",
        "That finding is not in this report",
    ] {
        assert!(sound(&seen).contains(part), "{part}: {seen}");
    }
    for shown in [sound(&seen), &laptop.run("report --all"), &laptop.run("report --all --format markdown")] {
        for part in ["decided 3 of 3 turns posted to the monitor", "1 skipped (no words from the user)"] {
            assert!(shown.contains(part), "{part}: {shown}");
        }
    }
    let passed_over = json!({"host": null, "shadow": "move_file", "turns": 2});
    assert_eq!(laptop.report()["servers"][0]["series"][0]["matrix"][0], passed_over);
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_trials_result_is_in_sight_on_a_narrow_phone_and_nothing_beside_it_says_otherwise() {
    let laptop = Laptop::plain();
    laptop.write("o.yaml", "tools: {move_file: 'Relabel, move or rename files.'}");
    let ask = |flags: &str| {
        let mut session = laptop.connect(flags);
        session.tell(json!({"text": "rename it"}), "move_file");
        session.close();
    };
    ask("");
    laptop.write("other.yaml", "tools: {read_file: Read a text file.}");
    ask("--overlay other.yaml");
    (0..16).for_each(|_| ask("--overlay o.yaml --trial 50"));
    laptop.run("serve --once");
    for screen in SCREENS {
        let seen = visit(&laptop, &saved(&laptop, ""), &[screen, "everything"]);
        for part in ["the trial", "Too few turns to compare", "For what its overlay does, go by the trial."] {
            assert!(sound(&seen).contains(part), "{part}: {seen}");
        }
    }
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn the_page_and_the_label_are_guarded() {
    let (_monitor, laptop) = monitored(Laptop::plain().with("ROUTEWATCH_MONITOR_TOKEN", "sesame"));
    let turn = Traffic::seeded(6).say("rename it", &["read_file"]).turns.remove(0);
    laptop.request("POST", "/v1/turns").bearer_auth("sesame").body(turn.to_string()).send().unwrap();
    laptop.run("serve --once");
    let status = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();
    let label = |tool: &str, kind| {
        let body = json!({"turn": 1, "server": "files", "tool": tool}).to_string();
        laptop.request("POST", "/v1/labels").header("content-type", kind).body(body)
    };
    assert_eq!([laptop.request("GET", "/"), label("move_file", "application/json")].map(status), [401; 2]);
    let attempts = [
        laptop.request("GET", "/").header("host", "other.test"),
        label("move_file", "application/json").header("origin", "http://localhost:1"),
        label("move_file", "text/plain"),
        label("nonesuch", "application/json"),
    ];
    assert_eq!(attempts.map(|request| status(request.bearer_auth("sesame"))), [403, 403, 415, 404]);

    let refused = visit(&laptop, &address(&laptop), &["password=wrong"]);
    assert!(
        sound(&refused).contains("In a browser it is the password") && !sound(&refused).contains("error"),
        "{refused}"
    );
    let seen = visit(&laptop, &with_turns(&laptop), &["password=sesame", "press=none", "reload"]);
    assert!(sound(&seen).contains("rename it") && seen["pressed"] == json!(["none"]), "{seen}");
    assert!(laptop.run("harvest --output -").contains("expect: none"));
}

/// A monitor whose one finding has 131 turns, among others that agree.
fn with_a_large_finding() -> (Running, Laptop) {
    let (monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(7);
    traffic.say("rename the okapi", &["read_file"]).repeat(130, &["rename my {}"], &[&["read_file"]]);
    traffic.repeat(70, &["list the entries of {}"], &[&["list_directory"]]).send(&laptop);
    (monitor, laptop)
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn every_turn_of_a_finding_can_be_reached_and_the_address_keeps_each_choice() {
    let (_monitor, laptop) = with_a_large_finding();
    let after = |steps: &[&str]| visit(&laptop, &with_turns(&laptop), &[&["phone"], steps].concat());
    let last = after(&["link=Open its 131 turns", "link=Next", "link=Next", "reload"]);
    assert!(sound(&last).contains("Page 3 of 3") && sound(&last).contains("okapi") && last["turns"] == 31, "{last}");

    let typed = after(&["type=okapi"]);
    assert!(typed["turns"] == 50 && !sound(&typed).contains("No turn matches"));
    assert_eq!(after(&["search=okapi"])["turns"], 1);
    assert!(sound(&after(&["search=agree"])).contains("Turns 70"));

    let kept = after(&["search=okapi", "show=disputed", "since=2d", "submit=Show"]);
    assert_eq!(kept["fields"], json!({"server": "", "since": "2d", "q": "okapi", "show": "disputed", "finding": ""}));
    let back = after(&["search=okapi", "type=zebra", "submit=Search", "back"]);
    assert_eq!((&back["fields"]["q"], &back["turns"]), (&json!("okapi"), &json!(1)));

    let file = visit(&laptop, &saved(&laptop, ""), &["link=Open its 131 turns"]);
    assert!(sound(&file).contains("Only the turns of “read_file is confused") && file["turns"] == 131, "{file}");
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_period_that_is_not_understood_is_said_on_the_page_which_explains_its_words() {
    let (_monitor, laptop) = with_a_large_finding();
    let seen = visit(&laptop, &address(&laptop), &["since=yesterday", "everything"]);
    for part in [
        "The period was not understood",
        "the last 7d",
        "What to fix",
        "The shadow is a second model",
        "95% interval: ",
    ] {
        assert!(sound(&seen).contains(part), "{part}: {seen}");
    }
    let page = laptop.request("GET", "/").send().unwrap().text().unwrap();
    let problem = sound(&seen).lines().find(|line| line.contains("not understood")).unwrap();
    assert!(page.contains("placeholder=\"since: 7d\"") && !problem.contains("--since"));
    assert_eq!(laptop.request("GET", "/?since=yesterday").send().unwrap().status(), 400);
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_label_is_saved_once_and_a_failure_stays_beside_its_turn() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    Traffic::seeded(8).say("rename the okapi", &["read_file"]).say("rename the zebra", &["read_file"]).send(&laptop);
    let after = |steps: &[&str]| visit(&laptop, &with_turns(&laptop), steps);
    assert_eq!(after(&["fumble", "reload"])["pressed"], json!([]));

    let hung = after(&["phone", "hang", "press=host: read_file", "second=shadow: move_file"]);
    assert!(sound(&hung).contains("Not saved: the monitor did not answer"), "{hung}");
    assert_eq!((&hung["problems"], &hung["pressed"]), (&json!(["rename the zebra"]), &json!(["shadow: move_file"])));
    assert_eq!(after(&["double=none", "reload"])["pressed"], json!(["none", "shadow: move_file"]));
    assert_eq!(after(&["press=none", "reload"])["pressed"], json!(["shadow: move_file"]));
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn the_page_settles_like_phrasings_together_and_dismisses_a_finding() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(9);
    for number in 0..12 {
        traffic.say(&format!("rename draft{number}.txt"), &["read_file"]);
    }
    traffic.say("rename the okapi", &["read_file"]).ordinary(20, 0, None).send(&laptop);
    let after = |steps: &[&str]| visit(&laptop, &address(&laptop), steps);
    assert!(sound(&after(&["link=Review them"])).contains("and 11 like it"));
    let reviewed = after(&["link=Review them", "press=shadow: move_file", "reload", "everything"]);
    assert!(
        sound(&reviewed).contains("12 disputes reviewed: the host was wrong in 12") && reviewed["turns"] == 1,
        "{reviewed}"
    );

    assert!(sound(&after(&["press=Dismiss", "reload"])).contains("1 dismissed finding"));
    assert!(!laptop.run("report").contains("is confused with"));
    after(&["unfold", "press=Bring back"]);
    assert!(laptop.run("report").contains("is confused with"));
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_turn_is_shown_in_its_conversation_and_long_names_stay_whole() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let name = |verb: &str| format!("repository_pull_request_review_comment_{verb}");
    let tool = |verb: &str| json!({"name": name(verb), "description": format!("Use it to {verb} a remark."), "inputSchema": {}});
    let verbs = "create delete pin flag hide quote react lock mute move copy link sign seal rate fold tag";
    let mut session = Session::start(&laptop, "wrap --name forge --");
    session.list(verbs.split(' ').map(tool).collect());
    session.close();
    let turn = |id: usize, text: &str, verb: &str| {
        let calls = json!([{"tool": "Bash"}, {"server": "forge", "tool": name(verb)}]);
        json!({"id": id.to_string(), "session": "s", "text": text, "servers": ["forge"], "calls": calls})
    };
    laptop.post_turns(json!([
        turn(1, "pin a remark", "pin"),
        turn(2, "delete a remark", "create"),
        turn(3, "flag a remark", "flag")
    ]));
    laptop.run("serve --once");
    let seen = visit(&laptop, &address(&laptop), &["phone", "show=disputed", "everything"]);
    for part in [
        format!("The host called {}, and the shadow needs {}.", name("create"), name("delete")),
        format!("Before: pin a remark Bash → {}", name("pin")),
        format!("Bash → {}", name("create")),
        "Next: flag a remark".into(),
    ] {
        assert!(sound(&seen).contains(&part), "{part}: {seen}");
    }
}
