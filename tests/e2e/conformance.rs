//! The official conformance suite: a server directly and through the proxy, and `login` and `wrap --url` as a client.

use std::path::Path;
use std::process::Command;

use reqwest::Url;

use crate::harness::http::Proxy;
use crate::harness::*;

const STABLE: &str = "@modelcontextprotocol/conformance";
/// The pre-release, which has the scenarios of 2026-07-28.
const NEXT: &str = "conformance-next";

fn suite(laptop: &Laptop, package: &str) -> Command {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/node/bin/node");
    let mut suite = laptop.program(if own.exists() { own } else { "node".into() });
    suite.arg("--import").arg(Url::from_file_path(node_file("suite-on-loopback.js")).unwrap().as_str());
    suite.arg(node_file(&format!("node_modules/{package}/dist/index.js")));
    suite
}

/// The summary's line for each scenario, and its total.
fn results(laptop: &Laptop, url: &str) -> Vec<String> {
    let mut suite = suite(laptop, STABLE);
    suite.args(["server", "--suite", "all", "--url", url]);
    let shown = succeed(&mut suite, b"");
    shown.split_once("SUMMARY").unwrap().1.lines().filter(|line| line.contains("passed")).map(Into::into).collect()
}

#[test]
#[ignore = "needs Node.js 22; scripts/test runs it"]
fn every_scenario_ends_the_same_through_the_proxy() {
    let (laptop, server) = (Laptop::plain(), fixtures::start());
    let direct = results(&laptop, &server);
    assert_eq!((direct.len() - 1, direct.last().unwrap().as_str()), (32, "Total: 46 passed, 0 failed"));
    for flags in ["", "--capture"] {
        let proxy = Proxy::start(&laptop, &server, flags);
        assert_eq!(results(&laptop, &proxy.url), direct, "{flags}");
        proxy.stop();
    }
    assert!(laptop.turn_fields(&["calls"]).contains(&"[test_sampling]".into()));
}

/// Runs each client scenario that is no extension, in the newest protocol that it has. It returns how many passed
/// without a warning, and the names of the others.
fn client_results(package: &str) -> (usize, Vec<String>) {
    let listed = succeed(suite(&Laptop::plain(), package).args(["list", "--client"]), b"");
    let (mut passed, mut failed) = (0, Vec::new());
    for (scenario, versions) in listed.lines().filter_map(|line| line.strip_prefix("  - ")?.split_once(' ')) {
        if versions == "[extension]" {
            continue;
        }
        let laptop = Laptop::plain().with("ROUTEWATCH", ROUTEWATCH);
        // The suite splits its command at spaces, which a path may have.
        laptop.write("client.mjs", std::fs::read(node_file("conformance-client.js")).unwrap());
        let mut run = suite(&laptop, package);
        run.args(["client", "--command", "node client.mjs", "--scenario", scenario]);
        if versions.contains("2026-07-28") {
            run.args(["--spec-version", "2026-07-28"]);
        }
        let output = feed(&mut run, b"");
        let shown = text(&output.stdout) + &text(&output.stderr);
        if output.status.success() && shown.contains(" 0 failed, 0 warnings") {
            passed += 1;
        } else {
            eprintln!("{shown}");
            failed.push(scenario.into());
        }
    }
    (passed, failed)
}

#[test]
#[ignore = "needs Node.js 22; scripts/test runs it"]
fn login_and_wrap_pass_the_client_scenarios() {
    // That scenario's metadata names the wrong issuer. The pre-release corrects it.
    assert_eq!(client_results(STABLE), (22, vec!["auth/2025-03-26-oauth-metadata-backcompat".into()]));
}

#[test]
#[ignore = "needs Node.js 22; scripts/test runs it"]
fn login_and_wrap_pass_the_client_scenarios_of_the_newer_protocol() {
    // `wrap` hides no tool from the host.
    assert_eq!(client_results(NEXT), (37, vec!["http-invalid-tool-headers".into()]));
}
