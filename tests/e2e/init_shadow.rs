//! How `init` and `doctor` offer a language model.

use serde_json::json;

use crate::harness::provider::{KEY, Provider};
use crate::harness::*;
use crate::providers::converse;

#[test]
fn init_offers_the_models_that_the_user_has_and_only_a_number_is_consent() {
    let provider = Provider::start();
    let laptop = Laptop::new()
        .with("ROUTEWATCH_SHADOW_MODEL", "")
        .with("PATH", "/usr/bin:/bin")
        .with("OLLAMA_HOST", &provider.url);
    let config = "# mine\r\n[shadow]\r\nmodel = 'lexical'\r\n";
    laptop.write(".routewatch/config.toml", config);
    let init = |flags: &str, answers: &[u8]| {
        provider.will_reply(200, json!({"models": [{"name": "nomic-embed-text"}, {"name": "qwen3:8b"}]}));
        laptop.write(".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "cat"}}}"#);
        succeed(
            laptop
                .command(&format!("init {flags}"))
                .env("ANTHROPIC_API_KEY", KEY)
                .env("ANTHROPIC_BASE_URL", &provider.url),
            answers,
        )
    };
    let shown = init("--yes", b"1\n");
    assert!(
        shown.contains("1. ollama:qwen3:8b: to Ollama at")
            && shown.contains("at most 300 requests")
            && !shown.contains(KEY),
        "{shown}"
    );
    init("", b"y\ny\n");
    assert_eq!(laptop.read(".routewatch/config.toml"), config);

    let number = shown.lines().find(|line| line.contains("claude-haiku-4-5")).unwrap().trim()[..1].to_owned();
    let retired = Provider::start();
    retired.will_reply(404, json!({"error": {"type": "not_found_error"}}));
    let mut command = laptop.command("init");
    command.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &retired.url).env("OLLAMA_HOST", "none://");
    assert!(succeed(&mut command, b"1\n").contains("does not work, so the shadow stays as it is"));
    assert_eq!(laptop.read(".routewatch/config.toml"), config);
    init("", format!("y\n{number}\n").as_bytes());
    assert!(laptop.read(".routewatch/config.toml").starts_with("# mine\r\n"));
    converse(&laptop, &[("plain", "a_b")]);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow", "verdict"]), ["claude-haiku-4-5 | agree"]);
}
