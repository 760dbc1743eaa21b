//! `--overlay F --trial PERCENT`, on `wrap` and on `proxy`.

use serde_json::{Value, json};

use crate::harness::http::{Proxy, Upstream, call, listing, request, result};
use crate::harness::*;
use crate::review::review;

const OVERLAY: &str = "instructions: Use it for files.
tools:
  move_file: Relabel, move or rename files.
  read_file: {hide: true}";
const FLAGS: &str = "--name files --overlay o.yaml --trial 50";

fn has_overlay(tools: &Value) -> bool {
    tools.to_string().contains("Relabel")
}

#[test]
fn a_wrap_keeps_its_arm_and_a_host_that_the_overlay_helps_is_shown_to_do_better() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", OVERLAY);
    let (mut arms, mut early) = ([0, 0], Value::Null);
    while arms.iter().any(|&count| count < 12) {
        let mut session = laptop.connect_from("claude-code", FLAGS);
        let is_overlaid = has_overlay(&session.list(files_tools()));
        assert_eq!(is_overlaid, has_overlay(&session.list(files_tools())));
        let mut chat = laptop.conversation("claude-code", &format!("chat-{arms:?}"));
        chat.user_says("relabel, move or rename my files");
        if is_overlaid {
            session.call_with(json!({"name": "move_file", "arguments": {}}));
            chat.uses("mcp__files__move_file", json!({}));
        }
        chat.stops();
        session.close();
        arms[usize::from(is_overlaid)] += 1;
        if early.is_null() && arms.iter().all(|&count| count >= 3) {
            laptop.run("serve --once");
            early = laptop.report()["trials"][0].take();
        }
    }
    assert!(early["result"] == "undecided" && early["more_conversations"].as_u64() > Some(0), "{early}");

    laptop.run("serve --once");
    let unreviewed = laptop.report()["trials"][0].take();
    assert!(unreviewed["result"] == "undecided" && unreviewed["to_review"] == arms[0], "{unreviewed}");
    assert!(review(&laptop, "s").contains("the host saw no overlay"));
    let (report, metrics) = (laptop.report(), laptop.scrape_once());
    let trial = &report["trials"][0];
    assert_eq!(trial["conclusion"], "The overlay is better: route to none (host) is lower.", "{trial}");
    assert_eq!(
        (&trial["conversations"], &report["findings"], &report["changes"]),
        (&json!(arms), &json!([]), &json!([]))
    );
    let ratio = |arm: &str| metrics.sum("trial_ratio", &format!("rate=host_to_none arm={arm}"));
    assert_eq!([ratio("control"), ratio("overlay")], [Some(1.0), Some(0.0)]);
    assert!(metrics.sum("trial_difference_ratio", "rate=host_to_none bound=high").unwrap() < 0.0);
    assert!(
        ["text", "markdown", "html"]
            .iter()
            .all(|format| laptop.run(&format!("report --format {format}")).contains("The overlay is better"))
    );
}

#[test]
fn a_caller_has_one_arm_on_every_replica_from_its_first_reply_on() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write("o.yaml", OVERLAY);
    let proxies = [0, 1].map(|_| Proxy::start(&laptop, &upstream.url(), &format!("--capture {}", &FLAGS[13..])));
    let (greeting, mut arms) = (result(0, json!({"capabilities": {}, "instructions": "Old."})), [0, 0]);
    for number in 0..40 {
        let (session, key) = (format!("mcp-session-id: s{number}"), format!("authorization: Bearer k{number}"));
        let (opening, answered, header) = if number % 2 == 0 { ("", &*session, &session) } else { (&*key, "", &key) };
        let mut caller = proxies[0].post(opening, &request(0, "initialize"));
        upstream.next().1.reply(answered, &greeting);
        let is_overlaid = caller.read().json()["result"]["instructions"] == "Use it for files.";
        for proxy in &proxies {
            let tools = proxy.ask(&upstream, header, &request(1, "tools/list"), &listing(1)).1.json();
            assert_eq!(has_overlay(&tools), is_overlaid);
        }
        // The control arm still has the tool that the overlay hides.
        let tool = if is_overlaid { "move_file" } else { "read_file" };
        proxies[1].ask(&upstream, header, &call(2, tool, "relabel it"), &result(2, json!({})));
        arms[usize::from(is_overlaid)] += 1;
    }
    proxies.into_iter().for_each(Proxy::stop);
    laptop.run("serve --once");
    review(&laptop, "s");
    let trial = laptop.report()["trials"][0].take();
    let counts = ["control", "overlay"].map(|arm| trial["rates"]["disagreement"][arm]["count"].clone());
    assert_eq!((&trial["conversations"], json!(counts)), (&json!(arms), json!([arms[0], 0])), "{trial}");
    assert!(trial["result"] == "better" && trial["rates"]["host_to_none"].is_null());
}

#[test]
fn on_the_old_transport_the_arm_that_is_recorded_is_the_one_that_was_sent() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write("o.yaml", OVERLAY);
    let (proxy, mut arms) = (Proxy::start(&laptop, &upstream.url(), &format!("--capture {}", &FLAGS[13..])), [0, 0]);
    for number in 0..12 {
        let (mut listener, address) = (proxy.send("GET /sse", ""), format!("/messages?sessionId={number}"));
        let (_, mut stream) = upstream.next();
        stream.start_stream("").chunk(format!("event: endpoint\ndata: {address}\n\n"));
        listener.head();
        listener.next_event();
        let mut exchange = |message: Value, reply: Value| {
            let mut poster =
                proxy.send(&format!("POST {address}\ncontent-type: application/json"), message.to_string());
            upstream.next().1.send("HTTP/1.1 202 Accepted", "");
            poster.read();
            stream.event(&reply);
            listener.next_event()
        };
        let is_overlaid = exchange(request(1, "tools/list"), listing(1)).contains("Relabel");
        exchange(call(2, if is_overlaid { "move_file" } else { "list_directory" }, "relabel it"), result(2, json!({})));
        arms[usize::from(is_overlaid)] += 1;
    }
    proxy.stop();
    laptop.run("serve --once");
    let rate = laptop.report()["trials"][0]["rates"]["disagreement"].take();
    assert_eq!(
        json!([rate["control"]["count"], rate["control"]["of"], rate["overlay"]["of"]]),
        json!([arms[0], arms[0], arms[1]])
    );
}

/// Thirty connections in each arm. `play` is given each, a name for its conversation, and whether it has the overlay.
fn in_both_arms(play: impl Fn(&Laptop, &mut Session, &str, bool)) -> Laptop {
    let (laptop, mut arms) = (Laptop::new().with_router(), [0, 0]);
    laptop.write("o.yaml", OVERLAY);
    while arms.iter().any(|&count| count < 30) {
        let mut session = laptop.connect_from("claude-code", FLAGS);
        let is_overlaid = has_overlay(&session.list(files_tools()));
        play(&laptop, &mut session, &format!("chat-{arms:?}"), is_overlaid);
        session.close();
        arms[usize::from(is_overlaid)] += 1;
    }
    laptop.run("serve --once");
    laptop
}

/// The hosts follow the text that they get. The shadow follows the overlay's, which sends the requests to `move_file`.
/// The old text sends them to `old`. The arms word them differently.
fn swapped(old: Option<&str>) -> Laptop {
    in_both_arms(|laptop, session, name, is_overlaid| {
        let mut chat = laptop.conversation("claude-code", name);
        chat.user_says("this needs files.search_files");
        session.call_with(json!({"name": "search_files", "arguments": {}}));
        chat.uses("mcp__files__search_files", json!({})).stops();
        chat.user_says(&format!("the {} needs files.move_file", if is_overlaid { "okapi" } else { "zebra" }));
        if let Some(tool) = if is_overlaid { Some("move_file") } else { old } {
            session.call_with(json!({"name": tool, "arguments": {}}));
            chat.uses(&format!("mcp__files__{tool}"), json!({}));
        }
        chat.stops();
    })
}

fn conclusion(laptop: &Laptop) -> String {
    laptop.report()["trials"][0]["conclusion"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_overlay_that_moves_requests_is_no_better_until_a_person_says_and_is_worse_if_they_say_so() {
    // The first takes requests from another tool, and the second takes those that needed none.
    for (old, keys, harm) in
        [(Some("list_directory"), "t\nlist_directory\n", "disagreement"), (None, "n", "route to none (shadow)")]
    {
        let laptop = swapped(old);
        assert!(conclusion(&laptop).contains("only a person can say"), "{}", conclusion(&laptop));
        assert!(!laptop.run("harvest -o -").contains("expect: move_file"));

        let past_findings = || " ".repeat(laptop.report()["findings"].as_array().unwrap().len());
        assert!(review(&laptop, &(past_findings() + "h")).contains("the host saw no overlay"));
        assert!(conclusion(&laptop).starts_with("Undecided"), "{}", conclusion(&laptop));
        let shown = review(&laptop, &(past_findings() + keys));
        assert!(shown.contains("the host saw the overlay"), "{shown}");
        assert_eq!(conclusion(&laptop), format!("The overlay is worse: {harm} is higher."));
    }
}

#[test]
fn a_label_counts_for_the_same_words_in_both_arms() {
    let (laptop, mut arms) = (Laptop::new(), [0, 0]);
    laptop.write("o.yaml", OVERLAY);
    while arms.iter().any(|&count| count < 12) {
        let mut session = laptop.connect_from("claude-code", FLAGS);
        let is_overlaid = has_overlay(&session.list(files_tools()));
        let tool = if is_overlaid { "move_file" } else { "list_directory" };
        session.tell(json!({"text": "relabel, move or rename my files"}), tool);
        session.close();
        arms[usize::from(is_overlaid)] += 1;
    }
    laptop.run("serve --once");
    assert!(review(&laptop, " t\nlist_directory\n").contains("Labelled"));
    assert_eq!(conclusion(&laptop), "The overlay is worse: disagreement is higher.");
}

#[test]
fn a_call_that_comes_before_any_list_is_in_neither_arm() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write("o.yaml", OVERLAY);
    let proxy = Proxy::start(&laptop, &upstream.url(), &format!("--capture {}", &FLAGS[13..]));
    for number in 0..10 {
        // As Claude Code does with its discovery cache, from its second session on.
        let session = format!("mcp-session-id: s{number}");
        let mut exchanges =
            [(request(1, "tools/list"), listing(1)), (call(2, "move_file", "relabel it"), result(2, json!({})))];
        exchanges.rotate_left(usize::from(number > 0));
        for (asked, answered) in exchanges {
            proxy.ask(&upstream, &session, &asked, &answered);
        }
    }
    proxy.stop();
    laptop.run("serve --once");
    let trial = laptop.report()["trials"][0].take();
    let counted: u64 = trial["conversations"].as_array().unwrap().iter().filter_map(Value::as_u64).sum();
    assert!(counted == 1 && trial["left_out"] == 9, "{trial}");
}

#[test]
fn a_turn_that_began_before_its_server_started_is_in_neither_arm() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", OVERLAY);
    laptop.connect_from("claude-code", FLAGS).close();
    let mut chat = laptop.conversation("claude-code", "chat");
    chat.user_says("relabel, move or rename my files");
    let mut session = laptop.connect_from("claude-code", FLAGS);
    session.call_with(json!({"name": "move_file", "arguments": {}}));
    chat.uses("mcp__files__move_file", json!({})).stops();
    session.close();
    laptop.run("serve --once");
    let trial = laptop.report()["trials"][0].take();
    assert!(trial["conversations"] == json!([0, 0]) && trial["left_out"] == 1, "{trial}");
}

#[test]
fn a_header_that_mirrors_a_parameter_does_not_move_a_caller_and_no_arms_list_may_be_cached() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write("o.yaml", OVERLAY);
    let (proxy, mut arms) = (Proxy::start(&laptop, &upstream.url(), &format!("--capture {}", &FLAGS[13..])), [0, 0]);
    for number in 0..30 {
        let key = format!("authorization: Bearer k{number}");
        let list = proxy.ask(&upstream, &key, &request(1, "tools/list"), &result(1, cacheable("tools"))).1.json();
        assert!(is_uncached(&list["result"]), "{list}");
        let headers = format!("{key}\nMcp-Param-TenantId: t{number}\nMcp-Param-User: u");
        proxy.ask(&upstream, &headers, &call(2, "move_file", "relabel it"), &result(2, json!({})));
        arms[usize::from(has_overlay(&list))] += 1;
    }
    proxy.stop();
    laptop.run("serve --once");
    assert_eq!(laptop.report()["trials"][0]["conversations"], json!(arms));
}

fn cacheable(key: &str) -> Value {
    json!({key: if key == "tools" { files_tools() } else { json!({}) }, "ttlMs": 3_600_000, "cacheScope": "public"})
}

fn is_uncached(result: &Value) -> bool {
    result["ttlMs"] == 0 && result["cacheScope"] == "private"
}

#[test]
fn a_wrap_lets_no_cache_keep_what_it_may_rewrite_and_leaves_other_replies_alone() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", OVERLAY);
    for (flags, expected) in [
        ("--overlay o.yaml --trial 1", [true, true]),
        ("--overlay o.yaml", [true, true]),
        ("--capture", [false, true]),
        ("", [false, false]),
    ] {
        let mut session = Session::start(&laptop, &format!("wrap {flags} --"));
        let found = [("server/discover", "capabilities"), ("tools/list", "tools")].map(|(method, key)| {
            session.ask(method, json!({}));
            is_uncached(&session.answer(cacheable(key)))
        });
        assert_eq!(found, expected, "{flags}");
        session.close();
    }
}

#[test]
fn a_trial_needs_an_overlay_and_a_share() {
    let laptop = Laptop::new();
    assert!(laptop.fail("wrap --trial 50 -- true", 2).contains("--overlay"));
    assert!(laptop.fail("wrap --overlay o.yaml --trial 0.5 -- true", 2).contains("a whole percentage from 1 to 99"));
}

#[test]
fn a_caller_keeps_its_arm_whatever_changes_from_one_request_to_the_next() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write("o.yaml", OVERLAY);
    let proxy = Proxy::start(&laptop, &upstream.url(), &format!("--capture {}", &FLAGS[13..]));
    let callers: [fn(u8, u8) -> String; 7] = [
        |who, time| format!("authorization: Bearer k{who}\nX-CSRF-Token: {time}"),
        |who, time| format!("authorization: AWS4-HMAC-SHA256 Credential=A{who}/2027010{time}/s3, Signature={time}"),
        |who, time| {
            let claims = json!({"iss": "i", "sub": format!("u{who}"), "exp": time}).to_string();
            format!("authorization: Bearer e30.{}.{time}", BASE64_URL_SAFE_NO_PAD.encode(claims))
        },
        |who, time| format!("x-forwarded-for: 203.0.113.{who}:500{time}"),
        |who, time| format!("x-forwarded-for: [2001:db8::{who}]:500{time}"),
        |who, time| format!("x-forwarded-for: 203.0.113.{who}, 10.0.0.{time}"),
        |who, time| format!("cookie: AWSALB={time}; session=u{who}; csrftoken={time}"),
    ];
    for headers in callers {
        let arm = |who, time| {
            let mut caller = proxy.post(&headers(who, time), &request(1, "tools/list"));
            upstream.next().1.reply("cache-control: public, max-age=3600", &listing(1));
            let reply = caller.read();
            assert_eq!(reply.header("cache-control"), "no-cache, no-store");
            has_overlay(&reply.json())
        };
        let [first, second] = [1, 2].map(|time| Vec::from_iter((0..16).map(|who| arm(who, time))));
        assert!(first == second && first.contains(&true) && first.contains(&false), "{}", headers(0, 0));
    }
}

#[test]
fn a_turn_that_began_before_its_tools_were_listed_is_in_neither_arm() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", OVERLAY);
    let mut session = Session::start(&laptop, &format!("wrap {FLAGS} --"));
    session.ask("initialize", json!({"clientInfo": {"name": "claude-code"}}));
    session.answer(json!({"capabilities": {}}));
    let mut chat = laptop.conversation("claude-code", "chat");
    chat.user_says("relabel, move or rename my files");
    std::thread::sleep(std::time::Duration::from_millis(100));
    session.list(files_tools());
    session.call_with(json!({"name": "move_file", "arguments": {}}));
    chat.uses("mcp__files__move_file", json!({})).stops();
    session.close();
    laptop.run("serve --once");
    let trial = laptop.report()["trials"][0].take();
    assert!(trial["conversations"] == json!([0, 0]) && trial["left_out"] == 1, "{trial}");
}

/// In each connection, `play` has turns as words and a tool, given whether it has the overlay.
fn played(play: impl Fn(bool) -> Vec<(&'static str, Option<&'static str>)>) -> Laptop {
    in_both_arms(|laptop, session, name, is_overlaid| {
        for (number, (words, tool)) in play(is_overlaid).into_iter().enumerate() {
            let mut chat = laptop.conversation("claude-code", &format!("{name}-{number}"));
            chat.user_says(words);
            if let Some(tool) = tool {
                session.call_with(json!({"name": tool, "arguments": {}}));
                chat.uses(&format!("mcp__files__{tool}"), json!({}));
            }
            chat.stops();
        }
    })
}

fn answer(laptop: &Laptop, keys: &str) -> String {
    review(laptop, &(" ".repeat(laptop.report()["findings"].as_array().unwrap().len()) + keys))
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_overlay_that_leaves_requests_without_a_tool_is_never_better() {
    // The old text sends the request to a wrong tool, or to the right one that the overlay hides.
    for (keys, expected) in
        [("t\nlist_directory\n", "Undecided: only a person"), ("h", "The overlay is worse: requests")]
    {
        let laptop = played(|is_overlaid| {
            let lost = if is_overlaid { ("show the okapi", None) } else { ("show the zebra", Some("read_file")) };
            vec![("this needs files.search_files", Some("search_files")), lost]
        });
        assert!(answer(&laptop, "   ").contains("show the okapi"));
        answer(&laptop, keys);
        assert!(conclusion(&laptop).starts_with(expected), "{}", laptop.report()["trials"]);
    }
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_overlay_that_only_draws_needless_calls_is_worse() {
    let laptop = played(|is_overlaid| vec![("a joke needs files.move_file", is_overlaid.then_some("move_file"))]);
    answer(&laptop, "n");
    assert_eq!(conclusion(&laptop), "The overlay is worse: more requests that need no tool get a call.");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_review_of_the_control_arm_alone_asks_for_one_of_the_overlays() {
    let laptop = swapped(Some("list_directory"));
    answer(&laptop, "h");
    assert!(conclusion(&laptop).ends_with("files`, for the overlay's turns."), "{}", conclusion(&laptop));
}

#[test]
fn callers_that_are_known_only_by_addresses_which_they_share_are_in_neither_arm() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write("o.yaml", OVERLAY);
    let proxy = Proxy::start(&laptop, &upstream.url(), &format!("--capture {}", &FLAGS[13..]));
    let address = |number: u32| format!("x-forwarded-for: 203.0.113.{}", number % 10);
    for number in 0..10 {
        proxy.ask(&upstream, &address(number), &request(1, "tools/list"), &listing(1));
    }
    for number in 0..10 {
        let asked = call(2, "move_file", &format!("relabel draft {number}"));
        proxy.ask(&upstream, &address(number + 1), &asked, &result(2, json!({})));
    }
    proxy.stop();
    laptop.run("serve --once");
    let trial = laptop.report()["trials"][0].take();
    assert!(trial["conversations"] == json!([0, 0]) && trial["left_out"] == 10, "{trial}");
    assert!(laptop.run("report --all").contains("credentials"));
}
