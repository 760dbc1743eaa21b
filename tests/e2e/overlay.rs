use serde_json::{Value, json};

use crate::harness::*;

const OVERLAY: &str = "\u{feff}# Mine\r\ntools:\r\n  move_file: >\r\n    Relabel\r\n    a \"file\".\r\n  read_file:\r\n    hide: true\r\n";

#[test]
fn only_the_named_places_change_and_the_shadow_sees_what_the_host_saw() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", OVERLAY);
    laptop.connect("").close();
    let mut host = Session::start(&laptop, "wrap --name files --overlay o.yaml --");
    host.ask("tools/list", json!({}));
    let list = |tools: &str| format!("{{\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {{\"tools\": [ {tools} ]}}}}\r\n");
    let sent = list(r#"{"name": "move_file", "description": "Old.", "x": 1.50}, {"name": "read_file"}, {"name": "z"}"#);
    let shown = list(r#"{"name": "move_file", "description": "Relabel a \"file\".", "x": 1.50}, {"name": "z"}"#);
    assert_eq!(text(&host.server_sends(sent)), shown);

    assert_eq!(host.list(files_tools()).as_array().unwrap().len(), 3);
    let call = json!({"name": "read_file", "arguments": {"routewatch_request": "for a proxy further on"}});
    assert_eq!(host.ask("tools/call", call.clone()), call);
    host.tell(json!({"id": "1", "text": "relabel it"}), "move_file");
    host.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]).last().unwrap(), "agree");
    assert_eq!(laptop.scrape_once().sum("catalog_version", "server=files"), Some(3.0));
}

#[test]
fn it_warns_when_the_servers_own_text_has_changed() {
    let laptop = Laptop::new();
    let listed = |description: &str| {
        let mut host = Session::start(&laptop, "wrap --capture --overlay o.yaml --");
        let tools = json!([{"name": "a", "description": description, "inputSchema": {}}]);
        host.list(tools.clone());
        let shown = host.list(tools);
        assert!(
            shown[0]["description"] == "Mine."
                && shown[0]["inputSchema"]["properties"]["routewatch_request"].is_object()
        );
        host.close()
    };
    laptop.write("o.yaml", "tools: {a: Mine.}");
    assert_eq!([listed("First."), listed("First."), listed("Mine.")], ["", "", ""]);
    assert_eq!(
        listed("Second.").matches("`a` has changed since its entry was written, and is now \"Second.\"").count(),
        1
    );

    laptop.write("o.yaml", "tools: {a: {description: Mine., was: Second.}}");
    assert!(listed("Second.").is_empty() && listed("First.").contains("has changed"));
    laptop.write("o.yaml", "tools: {a: Mine., b: Gone.}");
    assert!(listed("First.").contains("lists no tool `b`"));
}

#[test]
fn a_bad_overlay_never_keeps_the_server_from_its_host() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", "tools:\n  move_file:\n    hidden: true");
    for (path, cause) in
        [("o.yaml", "o.yaml line 3: there is no key `hidden`"), ("gone.yaml", "there is no file gone.yaml")]
    {
        let mut host = Session::start(&laptop, &format!("wrap --overlay {path} --"));
        assert_eq!(host.list(files_tools()), files_tools());
        assert!(host.close().contains(cause));
    }
    let entry = json!({"command": ROUTEWATCH, "args": ["wrap", "--overlay", "~/o.yaml", "--", "true"]});
    laptop.write(".cursor/mcp.json", json!({"mcpServers": {"files": entry}}).to_string());
    assert!(laptop.exit_with("doctor", 1).0.contains("its overlay is not applied"));
    laptop.suite(Value::Null, "intents: [{query: a, expect: b}]");
    assert!(laptop.fail("eval intents.yaml --overlay o.yaml", 2).contains("o.yaml line 3"));
}

#[test]
fn instructions_and_parameters_are_replaced_in_either_era_and_recorded_so() {
    let laptop = Laptop::new();
    laptop.write(
        "o.yaml",
        "Instructions: |\r\n  For files.\r\ntools:\r\n  a:\r\n    parameters: {path: Where., gone: x}\r\n",
    );
    for (method, own) in [
        ("initialize", json!({"capabilities": {}})),
        ("server/discover", json!({"capabilities": {}, "instructions": "Old."})),
    ] {
        let mut host = Session::start(&laptop, "wrap --name files --overlay o.yaml --");
        host.ask(method, json!({}));
        assert_eq!(host.answer(own), json!({"capabilities": {}, "instructions": "For files."}));
        let shown =
            host.list(json!([{"name": "a", "description": "Own.", "inputSchema": {"properties": {"path": {}}}}]));
        assert_eq!(
            shown,
            json!([{"name": "a", "description": "Own.", "inputSchema": {"properties": {"path": {"description": "Where."}}}}])
        );
        assert!(host.close().contains("`a` has no parameter `gone`"));
    }
    assert_eq!(laptop.scrape_once().sum("catalog_version", "server=files"), Some(1.0));
}
