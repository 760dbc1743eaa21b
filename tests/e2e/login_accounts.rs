//! Whose a login is, what it asks for, and how it gets on with a strict server.

use std::fs;

use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::http::announced;
use crate::harness::ports::lasting_port;
use crate::harness::*;

struct Service {
    _process: Running,
    laptop: Laptop,
    url: String,
}

impl Service {
    /// `ways` are those of `picky-login-server.js`.
    fn start(ways: Value) -> Self {
        Self::on(Laptop::plain(), ways)
    }

    fn on(laptop: Laptop, ways: Value) -> Self {
        let mut server = laptop.program("node");
        server.arg(node_file("picky-login-server.js")).arg(ways.to_string());
        let (_process, url) = announced(&laptop, "server.log", &mut server);
        Self { _process, laptop, url }
    }

    fn browser(&self) -> reqwest::blocking::Client {
        let trusted = reqwest::Certificate::from_pem_bundle(self.laptop.read("cert.pem").as_bytes()).unwrap();
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap()
    }

    /// `entry` is what follows the server's address. It returns the scopes that were asked for.
    fn log_in(&self, entry: &str, person: &str) -> Option<String> {
        let mut command = self.laptop.command(&format!("login {}{entry}", self.url));
        let (mut login, page) = announced(&self.laptop, "login.log", command.env("OWN", "s3cret+/ &"));
        let status = self.browser().get(format!("{page}&as={person}")).send().unwrap().status();
        assert!(status == 200 && login.exit().success(), "{status}: {}", self.laptop.read("login.log"));
        Url::parse(&page).unwrap().query_pairs().find(|(key, _)| key == "scope").map(|(_, scope)| scope.into())
    }

    /// The answer to a call, or its error.
    fn call_with(&self, entry: &str, arguments: Value) -> String {
        let params = json!({"name": "who", "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let mut wrap = self.laptop.command(&format!("wrap --url {}{entry}", self.url));
        let reply: Value = serde_json::from_str(&succeed(&mut wrap, format!("{call}\n").as_bytes())).unwrap();
        reply["result"]["content"][0]["text"].as_str().or(reply["error"]["message"].as_str()).unwrap().into()
    }

    fn call(&self, entry: &str) -> String {
        self.call_with(entry, json!({}))
    }

    fn log_out(&self, entry: &str) -> String {
        self.laptop.run(&format!("logout {}{entry}", self.url))
    }

    fn expire_tokens(&self) {
        self.browser().post(self.url.replace("/mcp", "/expire")).send().unwrap();
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn each_entry_is_served_by_its_own_login_and_by_no_other() {
    let service = Service::start(json!({}));
    let entries = [
        "",
        "?site=staging",
        "?site=Staging",
        "/",
        "/a",
        "/A",
        "#work",
        " --header 'X-Team: a'",
        " --header 'X-Team: b'",
        " --header 'X-Team: a' --header 'X-Api-Key: k'",
    ];
    for (person, entry) in entries.iter().enumerate() {
        assert!(service.call(entry).contains("(401)"), "{entry}");
        service.log_in(entry, &person.to_string());
    }
    service.expire_tokens();
    for (person, entry) in entries.iter().enumerate() {
        assert_eq!(service.call(entry), format!("served as {person}"));
    }
    assert_eq!(service.call(" --header 'x-api-key:k' --header 'x-team: ${TEAM:-a}'"), "served as 9");

    assert!(service.log_out("#work").contains("revoked them.\nIts other entries have 6 logins."));
    assert!(service.laptop.read("server.log").ends_with("revoked refresh_token of 6\nrevoked access_token of 6\n"));
    assert!(service.call("#work").contains(&format!("`routewatch login \"{}#work\"`", service.url)));
    assert_eq!(service.call(""), "served as 0");
    assert_eq!(service.log_out(" --all").matches("Deleted").count(), 6);
    assert_eq!(service.call("/a"), "served as 4");
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn the_cure_names_the_query_and_the_headers_without_their_values() {
    let service = Service::start(json!({}));
    let entry = "?k=hush --header 'X-Team: hush'";
    let (told, command) = (service.call(entry), format!("login \"{}?…\" --header \"x-team: …\"", service.url));
    assert!(told.contains(&command) && !told.contains("hush"), "{told}");
    assert!(service.laptop.fail(&command, 2).contains("own values"));
    service.log_in(entry, "ann");
    assert!(!service.laptop.read("login.log").contains("hush"));
    assert!(!service.laptop.stored().iter().any(|file| text(&fs::read(file).unwrap_or_default()).contains("hush")));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn init_puts_no_two_entries_on_one_login() {
    let service = Service::start(json!({}));
    let entry = |more: &str| json!({"type": "http", "url": format!("{}{more}", service.url)});
    let mut servers = json!({"home": entry(""), "work": entry(""), "site": entry("?site=b"), "team": entry("")});
    servers["team"]["headers"] = json!({"X-Team": "a"});
    let wrapped = || {
        let config: Value = serde_json::from_str(&service.laptop.read(".claude.json")).unwrap();
        ["home", "work", "site", "team"].map(|name| config["mcpServers"][name]["command"].is_string())
    };
    service.laptop.write(".claude.json", json!({"mcpServers": servers}).to_string());
    service.log_in("", "ann");
    let shown = service.laptop.run("init --yes");
    assert!(
        shown.matches("another entry has the same address").count() == 2 && shown.contains("`--header`"),
        "{shown}"
    );
    assert_eq!(wrapped(), [false; 4]);

    servers["work"] = entry("#work");
    service.laptop.write(".claude.json", json!({"mcpServers": servers}).to_string());
    service.log_in("#work", "bob");
    service.log_in(" --header 'X-Team: a'", "cyd");
    service.laptop.run("init --yes");
    assert_eq!(wrapped(), [true, true, false, true]);
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn init_puts_no_two_entries_of_different_files_on_one_login() {
    let service = Service::start(json!({}));
    let config = |name: &str| json!({"mcpServers": {name: {"type": "http", "url": service.url}}}).to_string();
    let laptop = &service.laptop;
    service.log_in("", "ann");
    laptop.write(".claude.json", config("personal"));
    laptop.write(".cursor/mcp.json", config("work"));
    assert_eq!(laptop.run("init --yes").matches("another entry has the same address").count(), 2);
    assert!(laptop.run("init --yes --host cursor").contains("leave work: another entry"));

    laptop.write(".cursor/mcp.json", "{}");
    let in_project = |project: &str| {
        laptop.write(&format!("{project}/.mcp.json"), config(project));
        succeed(laptop.command("init --yes --project").current_dir(laptop.path(project)), b"")
    };
    assert_eq!(in_project("work").matches("another entry has the same address").count(), 2);
    laptop.write(".claude.json", "{}");
    assert!(in_project("work").contains("wrap work"));
    assert!(in_project("hobby").contains("leave hobby: another entry"));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn init_takes_a_header_for_a_key_only_if_it_spares_the_login() {
    let is_wrapped = |service: &Service, headers: Value| {
        let entry = json!({"type": "http", "url": service.url, "headers": headers});
        service.laptop.write(".claude.json", json!({"mcpServers": {"a": entry}}).to_string());
        succeed(service.laptop.command("init --dry-run").env("KEY", "right"), b"").contains("wrap a\n")
    };
    let service = Service::start(json!({"key": "right", "challenges": ["initialize", "ping"]}));
    for (name, value, is_key) in [
        ("X-Project-Key", "ENG", false),
        ("X-Api-Key", "wrong", false),
        ("X-Api-Key", "${UNSET}", false),
        ("Authorization", "${UNSET:-}", false),
        ("Authorization", "Bearer ${UNSET:-}", false),
        ("Authorization", "Bearer ${env:UNSET}", false),
        ("X-Api-Key", "${KEY}", true),
        ("Authorization", "Bearer ${KEY:-}", true),
        ("Authorization", "Bearer ${input:token}", true),
    ] {
        assert_eq!(is_wrapped(&service, json!({name: value})), is_key, "{name}: {value}");
    }
    service.log_in(" --header 'X-Project-Key: ENG'", "ann");
    assert!(is_wrapped(&service, json!({"X-Project-Key": "ENG"})));

    for challenged in ["ping", "tools/call"] {
        let service = Service::start(json!({"gateway": "s", "challenges": [challenged]}));
        assert!(!is_wrapped(&service, json!({"X-Gateway-Secret": "s"})), "{challenged}");
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn the_cure_marks_what_it_leaves_out_of_a_path_and_login_refuses_the_marks() {
    let service = Service::start(json!({}));
    for (entry, rest) in [("/acme/web", ""), ("/acme/web?a=b", "?…"), ("/acme/web --header 'Authorization: x'", "")] {
        let (told, command) = (service.call(entry), format!("login \"{}/…/…{rest}\"", service.url));
        assert!(told.contains(&format!("{command}`, with this entry's own values")), "{told}");
        assert!(service.laptop.fail(&command, 2).contains("own values"));
    }
    assert!(service.laptop.fail(&format!("login {}/[redacted]", service.url), 2).contains("own values"));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_login_is_made_and_renewed_where_the_server_bends_the_rules() {
    let offline = json!({"scopes_supported": ["offline_access"]});
    for ways in [
        json!({"tokenFields": {"expires_in": "3600"}}),
        json!({"tokenFields": {"expires_in": 3599.5, "scope": ["read"]}}),
        json!({"issuerPath": "/organizations/v2.0", "namedIssuerPath": "/{tenantid}/v2.0"}),
        json!({"unregistrable": "refresh_token"}),
        json!({"unregistrable": "offline_access", "challengeScope": "read", "metadata": offline}),
        json!({"refusedScope": "offline_access", "challengeScope": "read", "metadata": offline}),
    ] {
        let service = Service::start(ways.clone());
        service.log_in("", "ann");
        service.expire_tokens();
        // The second page of a login does not name the person.
        assert!(service.call("").starts_with("served as"), "{ways}");
    }
    let service = Service::start(json!({"refreshes": false, "tokenFields": {"expires_in": "7200"}}));
    service.log_in("", "ann");
    assert!(service.laptop.read("login.log").contains("ends in 2h."));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_failure_of_the_authority_is_told_with_its_cause() {
    let service = Service::start(json!({"issuerPath": "/common/v2.0", "namedIssuerPath": "/{tenantid}/other"}));
    let told = service.laptop.fail(&format!("login {}", service.url), 2);
    assert!(told.contains("issuer mismatch") && !told.contains("--allow-private"), "{told}");

    let offline = json!({"scopes_supported": ["offline_access"]});
    let service = Service::start(json!({"refusedScope": "read", "challengeScope": "read", "metadata": offline}));
    let (mut login, page) =
        announced(&service.laptop, "login.log", &mut service.laptop.command(&format!("login {}", service.url)));
    service.browser().get(page).send().unwrap();
    assert!(!login.exit().success() && service.laptop.read("login.log").contains("refused: invalid_scope"));

    let service = Service::start(json!({"renewalStatus": 503}));
    service.log_in("", "ann");
    service.expire_tokens();
    let told = service.call("");
    assert!(told.contains("503 Service Unavailable") && told.contains("If that lasts"), "{told}");
}

/// A server that knows the login which the released program wrote. Only the port in the file is changed.
fn with_released_login() -> Service {
    let name = |url: &str| format!("{}.v1.json", hex::encode(&Sha256::digest(url)[..8]));
    let read = |name: &str| fs::read_to_string(project_file("tests/fixtures/released/logins").join(name)).unwrap();
    let written = read(&name(read("address.txt").trim()));
    let credentials = serde_json::from_str::<Value>(&written).unwrap()["credentials"].take();
    let [client, issuer, access, refresh] =
        ["/client_id", "/issuer", "/token_response/access_token", "/token_response/refresh_token"]
            .map(|path| credentials.pointer(path).unwrap().as_str().unwrap());
    let service = Service::start(json!({
        "clients": {client: {"token_endpoint_auth_method": "none"}},
        "tokens": {access: {"as": "ann"}},
        "grants": {refresh: {"as": "ann"}},
    }));
    let moved = written.replace(issuer, service.url.trim_end_matches("/mcp"));
    service.laptop.write(&format!(".routewatch/logins/{}", name(&service.url)), moved);
    service
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_login_of_the_released_version_is_used_renewed_and_revoked() {
    for entry in ["", "?site=a", " --header 'X-Team: a'"] {
        let service = with_released_login();
        assert_eq!(service.call(entry), "served as ann");
        service.expire_tokens();
        assert_eq!(service.call(entry), "served as ann");
        assert!(service.log_out(entry).ends_with("revoked them.\n") && service.call(entry).contains("(401)"));
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_login_of_the_released_version_is_not_shared_between_entries() {
    let service = with_released_login();
    assert_eq!(service.call("?site=a"), "served as ann");
    for entry in ["?site=b", "?site=a", "#work"] {
        assert!(service.call(entry).contains("(401)"), "{entry}");
    }
    assert_eq!(service.call(""), "served as ann");

    for entry in ["", "?site=a"] {
        let service = with_released_login();
        service.log_in(entry, "bob");
        assert_eq!(service.call(entry), "served as bob");
        service.log_out(entry);
        assert!(service.call(entry).contains("(401)"), "{entry}");
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn it_asks_for_the_scopes_of_the_challenge_or_else_of_the_resource_or_else_for_none() {
    let asked = |ways| Service::start(ways).log_in("", "ann");
    assert_eq!(asked(json!({"challengeScope": "read", "resourceScopes": ["read", "write"]})).unwrap(), "read");
    assert_eq!(asked(json!({"resourceScopes": ["read", "write"]})).unwrap(), "read write");
    assert_eq!(asked(json!({})), None);
    for other in [r#"DPoP algs="a, Bearer b", scope="admin:org""#, r#"Bearer error_description="no scope=admin:org""#] {
        assert_eq!(asked(json!({"otherChallenge": other, "challengeScope": "read"})).unwrap(), "read");
        assert_eq!(asked(json!({"otherChallenge": other})), None);
    }
    let offline = json!({"scopes_supported": ["admin:org", "offline_access"]});
    assert_eq!(asked(json!({"challengeScope": "read", "metadata": offline})).unwrap(), "read offline_access");
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_missing_scope_is_named_and_added_to_the_earlier_ones() {
    let service = Service::start(json!({"challengeScope": "read"}));
    service.log_in("", "ann");
    let needing = |scope: &str| service.call_with("", json!({"needs": scope}));
    assert!(needing("files:write").contains(&format!("`routewatch login {} --scope \"files:write\"`", service.url)));
    assert!(!needing("$(date)").contains("date"));
    assert_eq!(service.log_in(" --scope files:write", "ann").unwrap(), "read files:write");
    assert_eq!(needing("files:write"), "served as ann");
    assert_eq!(service.log_in("", "ann").unwrap(), "read files:write");
    service.log_out("");
    assert_eq!(service.log_in(" --scope other", "ann").unwrap(), "other");
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn the_login_is_found_and_renewed_whichever_request_is_challenged() {
    for first in ["initialize", "tools/list", "tools/call"] {
        let service =
            Service::start(json!({"challenges": [first, "tools/call"], "challengeScope": "read", "issuerPath": "/as"}));
        if first == "tools/call" {
            assert!(service.call("").contains("(401)"));
        }
        assert_eq!(service.log_in("", "ann").unwrap(), "read");
        service.expire_tokens();
        assert_eq!(service.call(""), "served as ann");
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn the_secret_is_sent_as_the_registration_says() {
    for method in ["client_secret_post", "client_secret_basic"] {
        let client = json!({"token_endpoint_auth_method": method, "client_secret": "a+b"});
        let service = Service::start(json!({"registers": client}));
        service.log_in("", "ann");
        service.expire_tokens();
        assert_eq!(service.call(""), "served as ann");
        assert!(service.log_out("").contains("revoked them") && !service.laptop.read("server.log").contains("refused"));
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_client_that_was_registered_by_hand_works_and_serves_the_next_login_too() {
    for (method, path) in [("client_secret_post", "/oauth/back"), ("client_secret_basic", "")] {
        let back = format!("http://localhost:{}{path}", lasting_port());
        let client =
            json!({"token_endpoint_auth_method": method, "client_secret": "s3cret+/ &", "redirect_uris": [back]});
        let service = Service::start(json!({"clients": {"mine": client}, "metadata": {"registration_endpoint": null}}));
        assert!(service.laptop.fail(&format!("login {}", service.url), 2).contains("give --client-id"));
        service.log_in(&format!(" --client-id mine --client-secret-env OWN --redirect-uri {back}"), "ann");
        service.log_in(" --scope more", "bob");
        service.expire_tokens();
        assert_eq!(service.call(""), "served as bob");
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_metadata_document_is_the_client_only_where_the_server_reads_such() {
    let (document, port) = ("https://127.0.0.1/client.json", lasting_port());
    let client =
        json!({"token_endpoint_auth_method": "none", "redirect_uris": [format!("http://127.0.0.1:{port}/callback")]});
    for is_read in [true, false] {
        let metadata = json!({"client_id_metadata_document_supported": is_read});
        let service = Service::start(json!({"clients": {document: client}, "metadata": metadata}));
        service.log_in(&format!(" --client-metadata-url {document} --port {port}"), "ann");
        assert_eq!(service.laptop.read("login.log").contains("client.json"), is_read);
        service.expire_tokens();
        assert_eq!(service.call(""), "served as ann");
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_login_that_cannot_be_renewed_or_revoked_says_so() {
    let service = Service::start(json!({"refreshes": false, "metadata": {"revocation_endpoint": null}}));
    service.log_in("", "ann");
    assert!(service.laptop.read("login.log").contains("no refresh token, so this login ends in 1h."));
    service.expire_tokens();
    assert!(service.call("").contains("gave no refresh token. Run `routewatch login"));
    assert!(service.log_out("").contains("not revoked: the server offers no way"));
}

#[cfg(unix)]
#[test]
#[ignore = "needs Node.js and OpenSSL; scripts/test runs it"]
fn login_renewal_and_logout_trust_the_authority_that_calls_trust() {
    let laptop = Laptop::plain().with("NODE_EXTRA_CA_CERTS", "cert.pem");
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    succeed(laptop.program("openssl").args(make.split_whitespace()), b"");
    let service = Service::on(laptop, json!({"tls": true}));
    service.log_in("", "ann");
    service.expire_tokens();
    assert_eq!(service.call(""), "served as ann");
    assert!(service.log_out("").contains("revoked them"));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_server_that_compresses_every_reply_is_logged_in_to_and_renews_its_token() {
    let service = Service::start(json!({"compresses": true}));
    service.log_in("", "ann");
    service.expire_tokens();
    assert_eq!(service.call(""), "served as ann");
}
