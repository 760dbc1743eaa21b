//! The official TypeScript and Python clients, through the proxy and the bridge to real servers.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::http::{Proxy, announced, outcomes};
use crate::harness::*;

const LANGUAGES: [&str; 2] = ["typescript", "python"];

/// `server` is an address or a command.
fn run_client(laptop: &Laptop, language: &str, scenario: &str, server: &[&str]) -> Value {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (program, script) = match language {
        "python" => (root.join("target/venv/bin/python"), root.join("tests/python/sdk_client.py")),
        _ => ("node".into(), node_file("sdk-client.js")),
    };
    let mut client = laptop.program(program);
    client.env("NO_PROXY", "127.0.0.1").arg(script).arg(scenario).args(server);
    serde_json::from_str(&succeed(&mut client, b"")).unwrap()
}

fn every_way(laptop: &Laptop, language: &str, scenario: &str, url: &str) -> Value {
    let direct = run_client(laptop, language, scenario, &[url]);
    let proxy = Proxy::start(laptop, url, "--capture");
    assert_eq!(run_client(laptop, language, scenario, &[&proxy.url]), direct, "{language} through the proxy");
    proxy.stop();
    let bridge = [ROUTEWATCH, "wrap", "--capture", "--name", "files", "--url", url];
    assert_eq!(run_client(laptop, language, scenario, &bridge), direct, "{language} through the bridge");
    direct
}

fn against_everything(transport: &str, path: &str) {
    let laptop = Laptop::plain();
    let mut server = laptop.program("node");
    server.arg("--import").arg(node_file("on-loopback.js")).arg(node_file("node_modules/.bin/mcp-server-everything"));
    let (_server, origin) = announced(&laptop, "server.log", server.arg(transport));
    for language in LANGUAGES {
        let wanted = json!({"echo": "Echo: hi", "resource": true, "prompt": true, "progress": [1, 2], "sampled": true, "elicited": true, "after_cancelling": "Echo: on"});
        assert_eq!(every_way(&laptop, language, "everything", &format!("{origin}{path}")), wanted);
    }
    assert_eq!(outcomes(&laptop), "ok=20 cancelled=4");
    assert_eq!(laptop.turn_fields(&["text"]).iter().filter(|text| *text == "say hi").count(), 4);
}

#[test]
#[ignore = "needs Node.js and Python; scripts/test runs it"]
fn every_feature_works_over_streamable_http() {
    against_everything("streamableHttp", "/mcp");
}

#[test]
#[ignore = "needs Node.js and Python; scripts/test runs it"]
fn every_feature_works_over_the_old_transport() {
    against_everything("sse", "/sse");
}

#[test]
#[ignore = "needs Node.js and Python; scripts/test runs it"]
fn the_newer_protocol_works_with_its_mirrored_headers() {
    let laptop = Laptop::plain();
    let answer = every_way(&laptop, "python", "modern", &fixtures::start());
    assert_eq!(answer, json!({"version": "2026-07-28", "arguments": {"region": "Zürich"}}));
    assert_eq!(laptop.turn_fields(&["host", "text"]), ["sdk-client | somewhere"; 2]);
    let checkup = text(&laptop.command("doctor").output().unwrap().stdout);
    assert!(checkup.contains("from sdk-client") && !checkup.contains("an unnamed host"), "{checkup}");
}

#[test]
#[ignore = "needs Node.js and Python; scripts/test runs it"]
fn an_oauth_login_works_through_the_proxy() {
    let laptop = Laptop::plain();
    let (_server, url) = announced(&laptop, "server.log", laptop.program("node").arg(node_file("oauth-server.js")));
    let proxy = Proxy::start(&laptop, &url, "--capture");
    for language in LANGUAGES {
        assert_eq!(run_client(&laptop, language, "login", &[&proxy.url]), json!({"token_for": proxy.url}));
    }
    proxy.stop();
    assert_eq!((outcomes(&laptop), laptop.read("proxy.log").lines().count()), ("ok=2".into(), 1));
}
