//! The page's table of servers and its findings, in Chromium, on a desktop and on the narrowest phone.

use serde_json::{Value, json};

use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::page::{SCREENS, address, saved, sound, visit};

const WORST: &str = "server-38";

/// 41 servers with the same tools. Twelve are never called, and the host goes wrong in 40% of the turns of one.
fn with_many_servers() -> (Running, Laptop) {
    let laptop = Laptop::plain();
    let names = Vec::from_iter((1..=41).map(|number| format!("server-{number:02}")));
    for name in &names {
        let mut session = Session::start(&laptop, &format!("wrap --name {name} --"));
        session.list(files_tools());
        session.close();
    }
    let monitor = laptop.serve();
    let (unused, used) = names.split_at(12);
    let mut traffic = Traffic::seeded(4);
    for (days_ago, name) in (0..12).cycle().zip(used) {
        if name == WORST {
            traffic.ordinary(24, 0, None).repeat(16, &["rename my {}"], &[&["read_file"]]);
        } else {
            traffic.ordinary(4, 0, None);
        }
        for turn in &mut traffic.turns {
            turn["servers"] = json!([std::slice::from_ref(name), if name == WORST { &[] } else { unused }].concat());
            turn["calls"][0]["server"] = json!(name);
        }
        traffic.write_history(&laptop, days_ago);
    }
    laptop.run("import past");
    laptop.run("serve --once");
    laptop.run("replay --since 30d");
    (monitor, laptop)
}

fn command_of(report: &Value, server: &str) -> String {
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["server"] == server);
    finding.unwrap()["command"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn among_41_servers_the_worst_is_marked_on_the_first_screen_and_the_rest_is_folded_away() {
    let (_monitor, laptop) = with_many_servers();
    laptop.run("pause");
    let (live, file) = (format!("{}?since=30d", address(&laptop)), saved(&laptop, "--since 30d"));
    for screen in SCREENS {
        for url in [&live, &file] {
            let seen = visit(&laptop, url, &[screen]);
            let text = sound(&seen);
            assert_eq!(seen["marked"], json!([WORST]), "{screen}: {text}");
            assert!(seen["height"].as_u64().unwrap() < 3500 && seen["turns"] == 0, "{screen}: {seen}");
            for part in ["1 of 41 servers needs attention", "40% of 40", "is confused with", "10 more like it"] {
                assert!(text.contains(part), "{part}: {text}");
            }
            assert_eq!(text.matches("and never called").count(), 2, "{text}");
            assert!(!text.contains("sends no instructions") && !text.contains("95% interval"), "{text}");
        }

        let opened = visit(&laptop, &live, &[screen, &format!("press={WORST}")]);
        assert_eq!(sound(&opened).matches("decided").count(), 1);
        assert!(sound(&opened).contains("40% 16 of 40"), "{opened}");
        assert_eq!(visit(&laptop, &live, &[screen, &format!("row={WORST}")])["height"], opened["height"]);

        // The last unused server's finding is folded away, and so is the row that it links to.
        let linked = visit(&laptop, &file, &[screen, "unfold=10 more like it", "jump=server-12"]);
        assert!(sound(&linked).contains("server-12 (4 tools)") && sound(&linked).contains("server-41"), "{linked}");
        let back = visit(&laptop, &format!("{file}#server-server-12"), &[screen, "jump=server-12 was connected"]);
        assert_eq!(sound(&back).matches("and never called").count(), 13);
    }
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_finding_ends_in_a_command_that_a_button_copies() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let report = Traffic::seeded(5).ordinary(20, 0, None).repeat(8, &["rename my {}"], &[&["read_file"]]).send(&laptop);
    let command = command_of(&report, "files");
    let press = format!("press=Copy {command}");
    for (screen, url) in SCREENS.into_iter().zip([address(&laptop), saved(&laptop, "")]) {
        let seen = visit(&laptop, &url, &[screen, &press, "paste"]);
        assert!(sound(&seen).contains(&format!("{command}\nCopied")), "{seen}");
        assert_eq!(seen["fields"]["q"], command);

        let seen = visit(&laptop, &url, &[screen, "noClipboard", &press]);
        assert!(sound(&seen).contains("Selected, for you to copy") && seen["selected"] == command, "{seen}");
    }
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn what_is_no_problem_is_shown_only_when_it_is_asked_for() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(6);
    traffic.ordinary(20, 0, None).repeat(8, &["rename my {}"], &[&["list_directory", "move_file"]]).send(&laptop);
    for screen in SCREENS {
        let seen = visit(&laptop, &address(&laptop), &[screen]);
        assert!(!sound(&seen).contains("is a step on the way") && seen["turns"] == 0 && seen["marked"] == json!([]));
        let steps = [screen, "unfold=no wording problem", "press=Show the latest turns"];
        let seen = visit(&laptop, &address(&laptop), &steps);
        assert!(sound(&seen).contains("is a step on the way") && seen["turns"] == 28, "{seen}");
    }
}
