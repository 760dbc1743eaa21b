//! Proxy replicas, monitors and workers around one PostgreSQL.

use serde_json::json;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::http::*;
use crate::harness::postgres::{PASSWORD, Postgres};
use crate::harness::provider::{Provider, Said};
use crate::harness::traffic::Traffic;
use crate::harness::*;

pub fn member(database: &Postgres) -> Laptop {
    Laptop::new().with("ROUTEWATCH_STORE_URL", &database.url())
}

#[test]
#[ignore = "needs PostgreSQL and Prometheus; scripts/test runs it"]
fn replicas_share_turns_and_their_monitors_show_each_total_once() {
    let (database, upstream) = (Postgres::start(), Upstream::start());
    let homes = [member(&database), member(&database)];
    let mut monitors = std::thread::scope(|scope| {
        homes.each_ref().map(|home| scope.spawn(|| home.serve())).map(|one| one.join().unwrap())
    });
    let proxies = homes.each_ref().map(|home| Proxy::start(home, &upstream.url(), "--capture"));
    let callers = [
        "mcp-session-id: one",
        "authorization: Bearer two",
        "authorization: Bearer three",
        "x-forwarded-for: 10.0.0.4",
    ];
    for (number, caller) in callers.iter().enumerate() {
        proxies[0].ask(&upstream, caller, &request(1, "tools/list"), &listing(1));
        for (step, tool) in ["list_directory", "move_file", "read_file"].iter().enumerate() {
            // Replicas' calls are put in order by their times, which are in whole milliseconds.
            std::thread::sleep(std::time::Duration::from_millis(2));
            proxies[(number + step) % 2].ask(
                &upstream,
                caller,
                &call(1, tool, "rename my files"),
                &result(1, json!({})),
            );
        }
    }
    proxies.into_iter().for_each(Proxy::stop);
    homes.iter().for_each(|home| drop(home.run("serve --once")));
    assert_eq!(homes[1].turn_fields(&["calls", "verdict"]), ["[list_directory,move_file,read_file] | detour"; 4]);
    assert!(!homes[0].path(".routewatch/store.db").exists());

    let over_all = |name| homes.iter().filter_map(|home| home.metrics().sum(name, "")).sum::<f64>();
    assert_eq!(
        ["turns_total", "tool_calls_total", "scored_turns", "exports_store"].map(over_all),
        [4.0, 12.0, 4.0, 1.0]
    );
    homes.iter().for_each(|home| home.metrics().passes_promtool());
    homes[0].run("stop");
    assert!(monitors[0].exit().success());
    let successor = homes[1].metrics();
    assert_eq!(successor.sum("turns_total", "handover=1"), Some(4.0));
    successor.passes_promtool();
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_monitor_leaves_connections_that_have_gone_silent() {
    let (database, front) = (Postgres::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let real = database.url().split(['@', '/']).nth(3).unwrap().to_owned();
    let url = database.url().replace(&real, &front.local_addr().unwrap().to_string()) + "?sslmode=disable";
    // The connections that were made before the count went up stay open for the monitor, and carry nothing any more.
    // The database loses them, as a new primary has none of the old one's locks.
    static FAILOVERS: AtomicUsize = AtomicUsize::new(0);
    static SILENCED: AtomicUsize = AtomicUsize::new(0);
    // The pool sends this as it takes a connection back, and again as it gives it out, so the second of two ends a rest.
    // A connection goes silent only then: a query that is under way is given up only after a quarter of an hour.
    const PING: &[u8] = b"S\0\0\0\x04";
    std::thread::spawn(move || {
        for client in front.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&real) else { return };
            let made = FAILOVERS.load(Ordering::Relaxed);
            let copy = |stream: &TcpStream| stream.try_clone().unwrap();
            for (mut from, mut to) in [(copy(&client), copy(&server)), (copy(&server), copy(&client))] {
                let server = copy(&server);
                std::thread::spawn(move || {
                    let (mut buffer, mut pings, mut is_silent) = ([0; 8192], 0, false);
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        pings = if buffer[..length] == *PING { pings + 1 } else { 0 };
                        is_silent |= pings == 2 && made != FAILOVERS.load(Ordering::Relaxed);
                        if is_silent {
                            SILENCED.fetch_add(1, Ordering::Relaxed);
                            let _ = server.shutdown(std::net::Shutdown::Both);
                        } else if to.write_all(&buffer[..length]).is_err() {
                            break;
                        }
                    }
                });
            }
        }
    });
    let (home, reader) = (Laptop::new().with("ROUTEWATCH_STORE_URL", &url), member(&database));
    let (_monitor, mut session) = (home.serve(), home.connect("--capture"));
    home.metrics();
    FAILOVERS.fetch_add(1, Ordering::Relaxed);
    wait_until("a connection to go silent", || SILENCED.load(Ordering::Relaxed) > 0);
    session.quote("rename it", "move_file");
    session.close();
    wait_until("the verdict", || reader.turn_fields(&["verdict"]) == ["agree"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn an_outage_stalls_no_call_and_loses_none() {
    let (database, upstream) = (Postgres::start(), Upstream::start());
    let (home, late) = (member(&database), member(&database));
    let (_monitor, proxy) = (home.serve(), Proxy::start(&home, &upstream.url(), "--capture"));
    let ask = |n: u32| {
        proxy.ask(&upstream, "", &call(1, "move_file", &format!("rename {n}")), &result(1, json!({"n": n}))).1.json()
    };
    let turn = json!({"id": "told", "text": "hello", "servers": ["files"]});
    proxy.ask(&upstream, "", &request(1, "tools/list"), &listing(1));
    let mut sent = 0;
    for _ in 0..3 {
        for is_up in [true, false] {
            (sent..sent + 10).for_each(|n| assert_eq!(ask(n)["result"]["n"], n));
            sent += 10;
            database.control(if is_up { "stop" } else { "start" });
        }
    }
    database.control("stop");
    assert_eq!(home.post_turns(&turn).0, 503);
    let refusal = home.fail("report", 2);
    assert!(refusal.contains("Check that the database runs") && !refusal.contains(PASSWORD), "{refusal}");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| late.serve());
        wait_until("a monitor to say that it waits", || {
            late.read("serve.log").contains("waiting: cannot open the store")
        });
        database.control("start");
        waiting.join().unwrap()
    });
    wait_until("the monitor to recover", || home.post_turns(&turn).0 == 200);
    proxy.stop();
    home.run("serve --once");
    let metrics = home.metrics();
    assert_eq!(
        ["turns_total", "tool_calls_total", "events_dropped_total"].map(|name| metrics.sum(name, "")),
        [61.0, 60.0, 0.0].map(Some)
    );
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_killed_workers_turn_passes_to_another_machine() {
    let (database, (release, released)) = (Postgres::start(), std::sync::mpsc::channel::<()>());
    let (asked, has_been_asked) = std::sync::mpsc::channel();
    let model = Provider::scripted(move |_| {
        let _ = (asked.send(()), released.recv());
        Said::call("move_file")
    });
    let worker = || model.serve(member(&database)).with("ROUTEWATCH_SHADOW_MODEL", "ollama:small");
    let (doomed, heir) = (worker(), worker());
    doomed.connect("").close();
    let monitor = doomed.serve();
    doomed.post_turns(json!(Traffic::seeded(1).repeat(6, &["rename {}"], &[&["move_file"]]).turns));
    has_been_asked.recv().unwrap();
    drop((monitor, release));
    heir.run("serve --once");
    assert_eq!(heir.turn_fields(&["verdict"]), ["agree"; 6]);
    assert_eq!(heir.scrape_once().sum("replays_total", ""), Some(6.0));
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn tls_is_verified_and_a_password_is_never_shown() {
    let database = Postgres::start();
    let with = |url: String| Laptop::new().with("ROUTEWATCH_STORE_URL", &url);
    let verified = format!("{}?sslmode=verify-full", database.url());
    let laptop = with(format!("{verified}&sslrootcert={}/data/server.crt", database.folder.display()));
    let _monitor = laptop.serve();
    assert_eq!(
        database.sql(
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_addr IS NOT NULL"
        ),
        "t"
    );
    for (url, cause) in [
        (verified, "certificate"),
        (database.url().replace("hush@", "hush2@"), "password authentication failed"),
        (database.url().replace("postgres:", "mysql:"), "use postgres://"),
    ] {
        let error = with(url).fail("serve", 2);
        assert!(error.contains(cause) && !error.contains(PASSWORD), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_purge_leaves_no_trace_in_the_tables_files() {
    let database = Postgres::start();
    let laptop = member(&database);
    let mut host = laptop.connect("--capture");
    host.quote("rename xylophone", "move_file").quote("rename accordion", "move_file");
    host.close();
    laptop.run("serve --once");
    database.sql("ANALYZE");
    assert_eq!(laptop.run("purge --text xylophone --yes"), "Deleted 1 turn.\n");
    database.sql("CHECKPOINT");
    let holds = |word| {
        feed(laptop.program("grep").args(["-rq", word]).arg(database.folder.join("data/base")), b"").status.success()
    };
    assert!(holds("accordion") && !holds("xylophone"));
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_command_without_the_url_leaves_the_teams_spool_alone() {
    let (database, laptop) = (Postgres::start(), Laptop::new());
    let in_team = |line| succeed(laptop.command(line).env("ROUTEWATCH_STORE_URL", database.url()), b"");
    in_team("serve --once");
    let mut host = laptop.connect("--capture");
    host.quote("rename it", "move_file");
    host.close();
    assert!(laptop.exit_with("report", 0).1.contains("this home records in postgres://"));
    assert!(laptop.fail("serve --once", 2).contains("to leave the team"));
    database.sql("CREATE SCHEMA other");
    let other = format!("{}?options=-c%20search_path%3Dother", database.url());
    succeed(laptop.command("report").env("ROUTEWATCH_STORE_URL", other), b"");
    in_team("serve --once");
    assert_eq!(database.sql("SELECT text FROM turns"), "rename it");
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_database_or_a_role_that_cannot_do_the_job_is_refused() {
    let database = Postgres::start();
    member(&database).run("serve --once");
    database.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    database.sql("CREATE ROLE guest LOGIN PASSWORD 'x'; GRANT ALL ON ALL TABLES IN SCHEMA public TO guest");
    let with = |query: &str| Laptop::new().with("ROUTEWATCH_STORE_URL", &format!("{}?{query}", database.url()));
    assert!(with("dbname=latin").fail("report", 2).contains("its encoding is LATIN1"));
    assert!(with("user=guest&password=x").fail("purge --yes", 2).contains("only the role that owns the tables"));
    let missing = with("dbname=absent").fail("report", 2);
    assert!(missing.matches("does not exist").count() == 1 && !missing.contains("at line"), "{missing}");
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_purge_also_takes_what_still_waits_in_another_homes_spool() {
    let database = Postgres::start();
    let (away, own) = (member(&database), member(&database));
    let say = |texts: &[&str]| {
        let mut session = away.connect("--capture");
        texts.iter().for_each(|text| _ = session.quote(text, "move_file"));
        session.close();
    };
    say(&["rename the Zanzibar lease", "rename the budget"]);
    own.run("purge --yes --text zanzibar");
    say(&["rename the new Zanzibar map"]);
    assert_eq!(away.turn_fields(&["text"]), ["rename the budget", "rename the new Zanzibar map"]);
    assert!(!database.sql("SELECT notice FROM purges").to_lowercase().contains("zanzibar"));
    own.run("purge --yes");
    assert!(!database.sql("SELECT notice FROM purges").contains("phrases"));
}

/// A PgBouncer in front of the database, with its default settings but for `more`, and the URL that leads through it.
fn pgbouncer(database: &Postgres, more: &str) -> (Running, String) {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;

    let (port, mut url) = (ports::lasting_port(), reqwest::Url::parse(&database.url()).unwrap());
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_file = users\n{more}",
        url.port().unwrap()
    );
    std::fs::write(database.folder.join("pgbouncer.ini"), settings).unwrap();
    std::fs::write(database.folder.join("users"), format!("\"team\" \"{PASSWORD}\"\n")).unwrap();
    let mut command = std::process::Command::new("pgbouncer");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    // It refuses to run as root, as the database does.
    command
        .args(["--quiet", "pgbouncer.ini"])
        .current_dir(&database.folder)
        .uid(database.folder.metadata().unwrap().uid());
    let pooler = Running(command.spawn().unwrap());
    wait_until("PgBouncer", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    url.set_port(Some(port)).unwrap();
    (pooler, url.into())
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer; scripts/test runs it"]
fn pgbouncer_works_as_it_comes_and_is_refused_if_it_pools_transactions() {
    let database = Postgres::start();
    let (_pooler, url) = pgbouncer(&database, "");
    let laptop = Laptop::new().with("ROUTEWATCH_STORE_URL", &url);
    let (_monitor, mut host) = (laptop.serve(), laptop.connect("--capture"));
    host.quote("rename the harp", "move_file").quote("rename the oboe", "move_file");
    host.close();
    wait_until("the verdicts", || laptop.metrics().sum("scored_turns", "") == Some(2.0));
    laptop.run("purge --yes --text harp");
    assert_eq!(laptop.turn_fields(&["text", "verdict"]), ["rename the oboe | agree"]);

    for more in ["", "ignore_startup_parameters = extra_float_digits"] {
        let (_pooler, url) = pgbouncer(&database, &format!("pool_mode = transaction\n{more}"));
        assert!(Laptop::new().with("ROUTEWATCH_STORE_URL", &url).fail("turns", 2).contains("pool_mode=session"));
    }
}
