//! `check` without a model: what it names, what it leaves alone, and the ways to give it a server.

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::*;

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

/// Each item as its level, its kind and its tools. The exit code must follow from the levels.
fn items_of(listing: Value) -> Vec<String> {
    let laptop = Laptop::new();
    laptop.write("tools.json", listing.to_string());
    let output = feed(&mut laptop.command("check --file tools.json --json"), b"");
    let checked: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    let shown = |item: &Value| {
        assert!(!item["cure"].as_str().unwrap().is_empty());
        format!("{} {} {}", item["level"], item["kind"], item["tools"]).replace('"', "")
    };
    let items = Vec::from_iter(checked["items"].as_array().unwrap().iter().map(shown));
    let has_error = items.iter().any(|item| item.starts_with("error"));
    assert_eq!((output.status.code(), &checked["passed"]), (Some(has_error.into()), &json!(!has_error)));
    items
}

fn items(tools: &[(&str, &str)]) -> Vec<String> {
    items_of(tools.iter().map(|(name, description)| tool(name, description)).collect())
}

#[test]
fn terse_templated_and_foreign_descriptions_pass() {
    let sound = [
        ("git_checkout", "Switches branches"),
        ("handle_dialog", "Handle a dialog"),
        ("get_user", "Get the user with this id from the directory of the organization."),
        ("get_users", "Get the users with this id from the directory of the organization."),
        ("push", "Copy a file to the container, keeping its owner, its mode and its times."),
        ("pull", "Copy a file from the container, keeping its owner, its mode and its times."),
        ("import_rows", "Convert CSV to JSON."),
        ("export_rows", "Convert JSON to CSV."),
        ("plus", "Compute x + y."),
        ("minus", "Compute x - y."),
        ("open_issue", "Bring a closed issue back."),
        ("close_issue", "Mark an open issue as done."),
        ("create_task", "Add a todo for today"),
        ("task_new", "Add a todo."),
        (
            "orders",
            "Find orders.\nArgs:\n    limit (int): How many. Deprecated, use size.\n- `by` - Sorts. Deprecated.",
        ),
        ("sweep", "Obsolete files are removed from the cache."),
        ("todo_list", "Todo: list what is still open."),
        ("filler", "Lorem ipsum generator for mock-ups."),
        ("list_packages", "List deprecated packages. The `scope` argument (deprecated) is ignored."),
        ("list_versions", "List a package's versions.\n  deprecated: whether to show withdrawn ones too"),
        ("write_file", "Create a file, or replace one."),
        ("create_file", "Write a file that is not there yet."),
        (
            "list_pages",
            "List a site's pages. Use next_cursor or use get_user, and use read-only keys. Use list_mode=all.",
        ),
        ("weather", "查询城市的天气"),
        ("members", "获取用户列表"),
        ("groups", "获取用户组列表"),
        ("kensaku", "ファイルを検索します"),
        ("khonha", "ค้นหาเอกสารตามคำสำคัญ"),
        ("ilgi", "파일 읽기"),
        ("khoj", "दस्तावेज़ खोजें"),
        ("poisk", "Ищет документы по словам"),
    ];
    assert_eq!(items(&sound), [""; 0]);
}

#[test]
fn a_description_that_says_nothing_is_named() {
    let cases: [(&str, &[&str]); 5] = [
        ("error no_description", &["", " \n", "...", "\u{200b}"]),
        ("error placeholder", &["TODO", "TODO: say what it sends", "Description goes here", "N/A", "{{description}}"]),
        (
            "error placeholder",
            &["No description provided.", "Lorem ipsum dolor sit amet.", "暂无描述", "[object Object]"],
        ),
        (
            "error thin",
            &[
                "Mail",
                "Does stuff.",
                "Hace cosas",
                "Tool 12",
                "send_mail",
                "The send_mail tool",
                "发送",
                "メール",
                "Отправка",
            ],
        ),
        ("warning thin", &["Send mail", "Sends mail.", "Execute send_mail"]),
    ];
    for (item, descriptions) in cases {
        for description in descriptions {
            assert_eq!(items(&[("send_mail", description)]), [format!("{item} [send_mail]")], "{description}");
        }
    }
}

#[test]
fn copies_and_swaps_are_named_in_pairs() {
    let (search, delete) = ("Search the team's documents by keyword.", "Delete a note for good.");
    let tools = [
        ("search_docs", search),
        ("export_docs", "search the team's  documents by keyword"),
        ("list_folders", delete),
        ("delete_note", "List the folders, newest first."),
        ("weather", "查询城市的天气"),
        ("news", "查询城市的天气。"),
        ("get_order", "Gets an order by its number."),
        ("order_details", "Fetch the order by its number"),
        ("find_city", "Look a city up by name, country, region and postal code."),
        ("search_city_v2", "Look a city up quickly by name, country, region and postal code."),
    ];
    let expected = [
        "error swapped [list_folders,delete_note]",
        "error twins [search_docs,export_docs]",
        "error twins [weather,news]",
        "warning twins [get_order,order_details]",
        "warning twins [find_city,search_city_v2]",
    ];
    assert_eq!(items(&tools), expected);
}

#[test]
fn aliases_are_one_warning_and_a_copy_under_a_longer_name_is_an_error() {
    let (search, page, user) = ("Search the wiki by keyword.", "Get a page's text.", "Get a user by id.");
    let mut tools = Vec::from(
        [("wiki_search", search), ("search", search), ("get_page", page), ("getPage", page), ("get_user", user)]
            .map(|(name, description)| tool(name, description)),
    );
    assert_eq!(items_of(json!(tools)), ["warning twins [wiki_search,get_page]"]);
    tools.push(tool("get_user_roles", user));
    tools[0]["inputSchema"]["properties"] = json!({"space": {}});
    assert_eq!(
        items_of(json!(tools)),
        ["error twins [wiki_search,search]", "error twins [get_user,get_user_roles]", "warning twins [get_page]"]
    );
}

#[test]
fn a_tool_says_in_many_ways_that_it_is_deprecated() {
    let descriptions = [
        "Obsolete: finds orders by customer.",
        "Finds orders by customer. This tool will be removed in version 3.",
        "Finds orders.\nArgs:\n    limit: How many.\n\nDeprecated: search instead.",
        "Déprécié : recherche les commandes.",
        "더 이상 사용되지 않음: 고객별 주문 검색",
    ];
    for description in descriptions {
        assert_eq!(items(&[("orders", description)]), ["warning deprecated [orders]"], "{description}");
    }
}

#[test]
fn deprecated_tools_and_advice_to_use_a_missing_one_are_warnings() {
    let tools = [
        tool("read", "Read a page (deprecated)."),
        tool("peek", "Deprecated tool. Reads a page."),
        tool("du", "【已弃用】读取页面"),
        tool("read_page", "Read one page. For many, use read_pages instead."),
    ];
    assert_eq!(
        items_of(json!({"tools": tools, "instructions": "Call `read_index` first."})),
        [
            "warning deprecated [read,peek,du]",
            "warning unlisted_tool [(instructions)]",
            "warning unlisted_tool [read_page]"
        ]
    );
}

#[test]
fn what_hosts_cut_or_drop_is_named() {
    let (long_name, long_text) = ("n".repeat(65), "很长的说明 ".repeat(700));
    let with_schema = |name: &str, schema: Value| json!({"name": name, "description": format!("Ship a parcel, {name}."), "inputSchema": schema});
    let large = json!({"Address": {"description": "a".repeat(5000), "items": {"$ref": "#/$defs/Address"}}});
    let tools = [
        tool("wordy", &long_text),
        tool(&long_name, "Count the parcels."),
        tool("track parcel", "Say where a parcel is."),
        tool("track parcel", "Say when a parcel comes."),
        with_schema("rootless", json!({"anyOf": []})),
        with_schema("either", json!({"type": "object", "anyOf": []})),
        json!({"name": "from_python", "description": "Weigh a parcel.", "input_schema": {"type": "object"}}),
        with_schema(
            "large",
            json!({"type": "object", "properties": {"to": {"$ref": "#/$defs/Address"}}, "$defs": large}),
        ),
        with_schema("unused", json!({"type": "object", "$defs": large})),
    ];
    let mut found = items_of(json!({"tools": tools, "instructions": long_text}));
    found.sort();
    let expected = [
        "error cut []",
        &format!("error cut [{long_name}]"),
        "error cut [rootless]",
        "error same_name [track parcel]",
        "warning cut [either]",
        "warning cut [large]",
        "warning cut [track parcel]",
        "warning cut [wordy]",
    ];
    assert_eq!(found, expected);
}

#[test]
fn five_thousand_tools_give_a_short_list() {
    let laptop = Laptop::new();
    let copy = |number: usize| tool(&format!("tool_{number}"), &format!("Ship parcel number {}.", number / 2));
    laptop.write("tools.json", (0..5000).map(copy).collect::<Value>().to_string());
    let (shown, _) = laptop.exit_with("check --file tools.json", 1);
    assert!(
        shown.lines().count() < 25 && shown.contains("2500 errors") && shown.contains("takes 128 tools"),
        "{shown}"
    );
}

#[test]
fn a_servers_text_stays_text() {
    let laptop = Laptop::new();
    let name = "<img src=x>\n# [a](b)\x1b[2J\u{9b}\u{202e}";
    laptop.write("tools.json", json!([tool(name, "")]).to_string());
    let (markdown, json) =
        (laptop.exit_with("check --file tools.json", 1).0, laptop.exit_with("check --file tools.json --json", 1).0);
    assert!(markdown.contains(r"\<img src=x\> \# \[a\](b)") && !markdown.contains(" <img"), "{markdown}");
    assert!(!format!("{markdown}{json}").contains(['\x1b', '\u{9b}', '\u{202e}']));
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["tools"][0]["name"], name);
}

#[test]
fn a_server_is_started_or_read_from_the_store_and_only_catalog_stores_it() {
    let laptop = Laptop::new();
    laptop.suite(json!([tool("ping", "Say whether the server is up."), tool("purge", "")]), "");
    laptop.write("overlay.yaml", "tools: {purge: {description: Delete a note for good.}}");
    let before = laptop.stored();
    assert!(laptop.exit_with("check -- logged-server", 1).0.contains("**error** No description: purge."));
    let mended = laptop.json("check --overlay overlay.yaml --server logged-server", 0);
    assert_eq!(mended["tools"], json!([{"name": "ping", "tokens": 24}, {"name": "purge", "tokens": 22}]));
    assert!(laptop.fail("check notes", 2).contains("no server has been recorded"));
    assert!(laptop.fail("check --file absent.json", 2).contains("there is no file"));
    assert!(laptop.fail("check -- no-such-server", 2).contains("cannot list the server's tools"));
    assert_eq!(laptop.stored(), before);

    laptop.run("catalog notes --file tools.json");
    assert_eq!(laptop.json("check notes", 1)["items"][0]["tools"], json!(["purge"]));
}

#[test]
fn a_remote_server_is_checked_with_its_key_and_its_refusal_is_told_once() {
    let upstream = Upstream::start();
    let url = upstream.url();
    std::thread::spawn(move || {
        for (asked, mut wire) in upstream.requests() {
            let message: Value = serde_json::from_slice(&asked.body).unwrap_or_default();
            let answer = |value| result(message["id"].clone(), value);
            let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "notes"}});
            match message["method"].as_str() {
                _ if asked.header("x-key") != "sesame" => wire.send("HTTP/1.1 401 No", ""),
                Some("initialize") => wire.reply("", &answer(hello)),
                Some("tools/list") => wire.reply("", &answer(json!({"tools": [tool("purge", "")]}))),
                Some(_) => wire.send("HTTP/1.1 202 Accepted", ""),
                None => wire.send("HTTP/1.1 405 No", ""),
            };
        }
    });
    let laptop = Laptop::new().with("KEY", "sesame");
    let checked = laptop.json(&format!("check --url {url}?token=hush --header x-key:${{KEY}}"), 1);
    assert_eq!((&checked["server"], &checked["items"][0]["tools"]), (&json!(url), &json!(["purge"])));
    let told = laptop.fail(&format!("check --url {url}"), 2);
    assert!(told.matches("wants a login").count() == 1 && !told.contains("JSON-RPC"), "{told}");
}

#[test]
#[cfg(unix)]
#[ignore = "needs Node.js; scripts/test runs it"]
fn without_intents_the_action_checks_the_reference_server() {
    let laptop = Laptop::new();
    let server = format!("'{}' .", node_file("node_modules/.bin/mcp-server-filesystem").display());
    let act = |input: &str, value: &str| {
        laptop.write("summary", "");
        let mut step = laptop.program(project_file("scripts/action"));
        step.env("GITHUB_STEP_SUMMARY", "summary").env("INPUT_PROGRAM", ROUTEWATCH).env("INPUT_SERVER", &server);
        (feed(step.env(input, value), b"").status.code().unwrap(), laptop.read("summary"))
    };
    let (code, summary) = act("INPUT_MODEL", "embedded");
    assert!(code == 0 && summary.contains("with 1 warning.") && summary.contains("pick it: read_file."), "{summary}");

    laptop.write("overlay.yaml", "tools: {move_file: {description: TODO}}");
    let (code, summary) = act("INPUT_OVERLAY", "overlay.yaml");
    assert!(code == 1 && summary.contains("placeholder: move_file."), "{summary}");

    let (code, summary) = act("INPUT_BASELINE", "baseline.json");
    assert!(code == 2 && summary.contains("could not be run"), "{summary}");
}
