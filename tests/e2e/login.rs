//! `login` and `logout`, against the TypeScript SDK's authorization server.

use std::thread;

use serde_json::{Value, json};

use crate::harness::http::announced;
use crate::harness::*;

fn browser() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// The server's tokens last for `seconds`.
fn logged_in(seconds: &str) -> (Running, Laptop, String) {
    let laptop = Laptop::plain();
    let (server, url) =
        announced(&laptop, "server.log", laptop.program("node").arg(node_file("oauth-server.js")).arg(seconds));
    assert!(call(&laptop, &url).contains(&format!("run `routewatch login {url}`")));
    let (mut login, page) = announced(&laptop, "login.log", &mut laptop.command(&format!("login {url}")));
    let address = reqwest::Url::parse(&page).unwrap();
    let (_, back) = address.query_pairs().find(|(key, _)| key == "redirect_uri").unwrap();
    assert_eq!(browser().get(format!("{back}?code=forged&state=other")).send().unwrap().status(), 400);
    assert_eq!(browser().get(page).send().unwrap().status(), 200);
    assert!(login.exit().success(), "{}", laptop.read("login.log"));
    (server, laptop, url)
}

/// What the host gets, on both streams, for one call through a copy of `wrap` of its own.
fn call(laptop: &Laptop, url: &str) -> String {
    let about =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": about});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "audience"}});
    let output = feed(&mut laptop.command(&format!("wrap --url {url}")), format!("{hello}\n{call}\n").as_bytes());
    text(&output.stdout) + &text(&output.stderr)
}

fn is_let_in(laptop: &Laptop, url: &str) -> bool {
    call(laptop, url).contains(&format!(r#""text":"{url}""#))
}

fn refreshes(laptop: &Laptop) -> usize {
    laptop.read("server.log").matches("refreshed").count()
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn copies_share_one_refresh_and_the_tokens_stay_in_one_private_file_until_logout() {
    let (_server, laptop, url) = logged_in("3600");
    let revoke = |query: &str| browser().post(url.replace("/mcp", "/revoke") + query).send().unwrap();
    for round in 1..=2 {
        revoke("");
        thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| assert!(is_let_in(&laptop, &url)))));
        assert_eq!(refreshes(&laptop), round);
    }
    assert!(laptop.run(&format!("catalog locked --url {url}")).starts_with("Stored 1 tool of locked."));

    let files = laptop.stored();
    let file = files
        .iter()
        .find(|file| file.parent().unwrap().ends_with("logins") && file.extension().unwrap() == "json")
        .unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    let kept: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    for token in
        ["access_token", "refresh_token"].map(|key| kept["credentials"]["token_response"][key].as_str().unwrap())
    {
        let holders = files.iter().filter(|file| text(&std::fs::read(file).unwrap_or_default()).contains(token));
        assert_eq!(holders.collect::<Vec<_>>(), [file]);
        assert!(!(call(&laptop, &url) + &laptop.read("login.log")).contains(token));
    }

    revoke("?all");
    assert!(call(&laptop, &url).contains("cannot be renewed"));
    assert!(laptop.run(&format!("logout {url}")).starts_with("Deleted") && !file.exists());
    assert!(laptop.run(&format!("logout {url}")).starts_with("There is no login"));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_token_that_expires_is_renewed_and_no_call_fails() {
    let (_server, laptop, url) = logged_in("4");
    wait_until("a refresh", || {
        assert!(is_let_in(&laptop, &url));
        refreshes(&laptop) > 0
    });
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_client_that_was_registered_beforehand_logs_in_and_refreshes_with_its_secret() {
    let (_server, laptop, url) = logged_in("3600");
    let read = |request: reqwest::blocking::RequestBuilder| {
        serde_json::from_reader::<_, Value>(request.send().unwrap()).unwrap()
    };
    let about = read(browser().get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")));
    let port = ports::lasting_port();
    let wish = json!({"redirect_uris": [format!("http://127.0.0.1:{port}/callback")], "token_endpoint_auth_method": "client_secret_post"});
    let register = browser().post(format!("{}register", about["authorization_servers"][0].as_str().unwrap()));
    let client = read(register.header("content-type", "application/json").body(wish.to_string()));
    let [id, secret] = ["client_id", "client_secret"].map(|key| client[key].as_str().unwrap());

    let mut command = laptop.command(&format!("login {url} --client-id {id} --client-secret-env OWN --port {port}"));
    let (mut login, page) = announced(&laptop, "again.log", command.env("OWN", secret));
    assert!(page.contains(id) && browser().get(&page).send().unwrap().status() == 200);
    assert!(login.exit().success(), "{}", laptop.read("again.log"));
    browser().post(url.replace("/mcp", "/revoke")).send().unwrap();
    assert!(is_let_in(&laptop, &url) && refreshes(&laptop) == 1);
    assert!(laptop.run(&format!("logout {url}")).contains("and revoked them"));
    assert_eq!(laptop.read("server.log").matches("revoked").count(), 2);
}
