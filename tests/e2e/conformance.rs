//! The official conformance suite, directly and through the proxy.

use std::path::Path;

use crate::harness::http::Proxy;
use crate::harness::*;

/// The summary's line for each scenario, and its total.
fn results(laptop: &Laptop, url: &str) -> Vec<String> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/node/bin/node");
    let mut suite = laptop.program(if own.exists() { own } else { "node".into() });
    suite.arg(node_file("node_modules/.bin/conformance")).args(["server", "--suite", "all", "--url", url]);
    let shown = succeed(&mut suite, b"");
    shown.split_once("SUMMARY").unwrap().1.lines().filter(|line| line.contains("passed")).map(Into::into).collect()
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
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
