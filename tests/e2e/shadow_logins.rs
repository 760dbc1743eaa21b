//! Hosts' own programs as language models.

use crate::harness::*;
use crate::real_hosts::run_apart;

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn claude_code_as_the_shadow_gets_the_tools_and_the_text_and_nothing_of_the_users() {
    let laptop = Laptop::plain().with("ROUTEWATCH_SHADOW_SAMPLES", "1");
    laptop.write(".claude/CLAUDE.md", "hush-memory");
    laptop.write(".claude.json", r#"{"mcpServers": {"hush-server": {"command": "cat"}}}"#);
    laptop.write("plans.txt", "hush-attachment");
    laptop.run("init --yes");
    let mention = format!("what is in @{} today?", laptop.path("plans.txt").display());
    let mut session = laptop.connect("--capture");
    session.quote(&mention, "read_file").quote("rename draft.txt to final.txt", "move_file");
    session.close();

    let sent = run_apart(&laptop, "claude_as_shadow.py", &[ROUTEWATCH]);
    assert_eq!(
        laptop.turn_fields(&["shadow", "verdict"]),
        ["claude-code:haiku | unclaimed", "claude-code:haiku | agree"]
    );
    assert!(sent.contains(&mention) && !sent.contains("hush"), "{sent}");
    let requests: Vec<serde_json::Value> = serde_json::from_str(&sent).unwrap();
    let tools = ["list_directory", "move_file", "read_file", "search_files"].map(|tool| format!("mcp__s__{tool}"));
    assert_eq!(
        requests.iter().map(|request| crate::harvest::field(&request["tools"], "name")).collect::<Vec<_>>(),
        [tools.clone(), tools]
    );
    assert!(text(&feed(&mut laptop.command("doctor"), b"").stdout).contains("none has fired yet"));
    laptop.fail("import", 2);
}
