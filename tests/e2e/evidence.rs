//! Turns that must not count against a host, and figures that must not mislead.

use serde_json::{Value, json};

use crate::harness::http::{Proxy, Upstream, call, listing, request};
use crate::harness::provider::Provider;
use crate::harness::router::turn;
use crate::harness::traffic::monitored;
use crate::harness::*;

#[test]
fn a_hosts_search_for_tools_is_no_call() {
    let laptop = Laptop::new();
    let session = laptop.connect_from("vscode", "--name files");
    laptop.conversation("vscode", "s").user_says("rename it").uses("tool_search_tool", json!({})).stops();
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["route", "verdict"]), ["none | missed"]);
}

#[test]
fn calls_that_the_server_refuses_for_their_credentials_are_no_evidence() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let proxy = Proxy::start(&laptop, &upstream.url(), "--capture");
    proxy.ask(&upstream, "", &request(1, "tools/list"), &listing(1));
    for number in 0..30 {
        let words = format!("rename and move draft {number}");
        let mut caller = proxy.post(&format!("authorization: Bearer {number}"), &call(1, "read_file", &words));
        upstream.next().1.send("HTTP/1.1 401 Unauthorized\nconnection: close", "");
        assert_eq!(caller.read().status(), 401);
    }
    proxy.stop();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict", "skipped"]), ["null | refused"; 30]);
    assert_eq!(laptop.report()["findings"], json!([]));
    assert!(!text(&feed(&mut laptop.command("harvest --output -"), b"").stdout).contains("draft"));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_turn_in_which_the_right_call_was_refused_blames_nobody() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    laptop.post_turns(turn("a", "it needs files.move_file", "files.read_file files.move_file:unauthorized"));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict", "skipped"]), ["null | refused"]);
}

#[test]
fn turns_that_share_an_id_are_sampled_each_for_itself() {
    let laptop = Laptop::new().with("ROUTEWATCH_SHADOW_SAMPLE_RATE", "0.5");
    for _ in 0..40 {
        let mut session = laptop.connect("");
        session.tell(json!({"id": "1", "text": "rename it"}), "move_file");
        session.close();
    }
    laptop.run("serve --once");
    let sampled = laptop.turn_fields(&["verdict"]).iter().filter(|verdict| *verdict == "agree").count();
    assert!((5..=35).contains(&sampled), "{sampled}");
}

#[test]
fn one_false_need_and_chat_without_a_call_move_no_rate() {
    let (_monitor, laptop) = monitored(Laptop::new());
    laptop.post_turns(json!([turn("a", "rename it", ""), turn("b", "read, list, search or move?", "")]));
    laptop.run("serve --once");
    let metrics = laptop.metrics();
    assert_eq!(["route_to_none_ratio", "bypass_ratio", "unsure_ratio"].map(|name| metrics.sum(name, "")), [None; 3]);
}

#[test]
fn a_pause_inside_a_hooked_turn_gives_no_false_miss() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-code", "--name files");
    let mut chat = laptop.conversation("claude-code", "s");
    chat.user_says("rename it");
    laptop.run("pause");
    session.call("move_file");
    chat.uses("mcp__files__move_file", json!({}));
    laptop.run("resume");
    chat.stops();
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict", "skipped"]), ["null | interrupted"]);
}

#[test]
fn a_shadow_that_judged_nothing_gives_no_all_clear() {
    let provider = Provider::start();
    (0..200).for_each(|_| _ = provider.will_reply(501, json!({})));
    let laptop = provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5");
    let mut session = laptop.connect("--capture");
    (0..25).for_each(|number| _ = session.quote(&format!("rename draft {number}"), "read_file"));
    session.close();
    feed(&mut laptop.command("serve --once"), b"");
    let report = laptop.run("report");
    assert!(
        report.contains("this is no all-clear")
            && report.contains("routewatch doctor")
            && !report.contains("Nothing stands out"),
        "{report}"
    );
}

#[test]
fn a_description_is_cut_by_its_characters_and_not_by_its_bytes() {
    for (characters, findings) in [(2000, 0), (4097, 1)] {
        let (_monitor, laptop) = monitored(Laptop::new());
        let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
        tools[2]["description"] = "列".repeat(characters).into();
        session.list(tools);
        session.close();
        laptop.post_turns(
            (0..20).map(|number| turn(&number.to_string(), "rename it", "files.move_file")).collect::<Value>(),
        );
        laptop.run("serve --once");
        assert_eq!(laptop.report()["findings"].as_array().unwrap().len(), findings);
    }
}

#[test]
fn a_bypass_names_what_took_the_tools_place_and_the_text_that_this_host_reads() {
    for (host, advice) in [
        ("claude-code", "No instructions were seen from the server. Add some"),
        ("gemini", "Say in move_file's description"),
    ] {
        let laptop = Laptop::new();
        let session = laptop.connect_from(host, "--name files");
        for thing in ["lease", "thesis", "diary"] {
            laptop.conversation(host, thing).user_says(&format!("rename the {thing}")).uses("Bash", json!({})).stops();
        }
        session.close();
        laptop.run("serve --once");
        let finding = laptop.report()["findings"][0].take();
        assert_eq!(
            json!([finding["title"], finding["instead"]]),
            json!(["The host used Bash for requests that fit move_file", [{"tool": "Bash"}]])
        );
        assert_eq!(laptop.scrape_once().sum("bypass_ratio", ""), Some(1.0));
        crate::brief::become_author(&laptop);
        let finding = laptop.report()["findings"][0].take();
        assert!(finding["advice"].to_string().contains(advice), "{finding}");
    }
}
