//! The loop from traffic to a proven repair, run from the manual's own text, and the GitHub Action's script.

use std::fs;
use std::path::Path;

use crate::harness::*;

fn shell(laptop: &Laptop, script: &str) -> std::process::Output {
    let path = format!("{}:{}", Path::new(ROUTEWATCH).parent().unwrap().display(), std::env::var("PATH").unwrap());
    feed(laptop.program("sh").args(["-ec", script]).env("PATH", path), b"")
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn the_tutorial_walks_the_loop_and_the_rate_drops() {
    let laptop = Laptop::new().with_encoder();
    for file in fs::read_dir(project_file("examples/notes")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), laptop.path(file.file_name().to_str().unwrap())).unwrap();
    }
    let manual = fs::read_to_string(project_file("docs/guides/tutorial.md")).unwrap();
    let mut blocks = manual.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let (exports, mut printed, mut codes) = (blocks.next().unwrap().1, String::new(), Vec::new());
    for (kind, block) in blocks {
        if kind == "sh" {
            let output = shell(&laptop, &format!("{exports}{block}"));
            printed = text(&output.stdout) + &text(&output.stderr);
            codes.push(output.status.code().unwrap());
        } else {
            block.lines().for_each(|line| assert!(printed.contains(line), "{line} is not in:\n{printed}"));
        }
    }
    assert_eq!(codes, [0, 0, 1, 0, 0, 0, 0]);

    let report = shell(&laptop, &format!("{exports}routewatch report --format json")).stdout;
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    let rates =
        ["control", "overlay"].map(|arm| report["trials"][0]["rates"]["disagreement"][arm]["ratio"].as_f64().unwrap());
    assert!(rates[0] > 0.3 && rates[1] == 0.0, "{rates:?}");
    // Only Wednesday's one correction is left.
    assert!(report["findings"].as_array().unwrap().iter().all(|finding| finding["kind"] == "corrected"), "{report}");
}

#[test]
#[ignore = "needs the encoder's model and Node.js; scripts/test runs it"]
fn the_action_writes_the_summary_and_exits_as_eval_did() {
    let laptop = Laptop::new().with_encoder();
    let server = format!("'{}' .", node_file("node_modules/.bin/mcp-server-filesystem").display());
    let act = |inputs: &[(&str, &str)]| {
        laptop.write("summary", "");
        let mut step = laptop.program(project_file("scripts/action"));
        step.env("GITHUB_STEP_SUMMARY", "summary").env("INPUT_PROGRAM", ROUTEWATCH).env("INPUT_SERVER", &server);
        step.env("INPUT_INTENTS", project_file("examples/filesystem.intents.yaml"))
            .env("INPUT_FAIL_ON_ESCALATION", "true");
        step.env("INPUT_BASELINE", project_file("examples/filesystem.baseline.json")).envs(inputs.iter().copied());
        (feed(&mut step, b"").status.code().unwrap(), laptop.read("summary"))
    };
    let (code, summary) = act(&[]);
    assert!(
        code == 0 && summary.contains("**No regression**") && summary.contains("**4 of 6 passed** with embedded"),
        "{summary}"
    );

    laptop.write("overlay.yaml", "tools: {directory_tree: {hide: true}}");
    let (code, summary) = act(&[("INPUT_OVERLAY", "overlay.yaml")]);
    assert!(code == 1 && summary.contains("| broke | tree "), "{summary}");

    let (code, summary) = act(&[("INPUT_MODEL", "lexical")]);
    assert!(
        code == 2 && summary.contains("could not be run") && summary.contains("pinned with the model embedded"),
        "{summary}"
    );
}
