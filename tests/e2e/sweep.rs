use serde_json::{Value, json};

use crate::eval::MODELS;
use crate::harness::provider::{Provider, Said};
use crate::harness::*;

fn rows(sweep: &Value) -> Vec<String> {
    let row = |point: &Value| {
        let cells = [
            &point["kind"],
            &point["decoys"],
            &point["strict"]["passed"],
            &point["lenient"]["passed"],
            &point["unsure"],
        ];
        cells.map(|cell| cell.to_string().replace('"', "")).join(" ")
    };
    sweep["points"].as_array().unwrap().iter().map(row).collect()
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_model_that_is_told_of_a_decoy_may_try_again() {
    // It works through the tools that have the right description, from the top.
    let model = Provider::scripted(|asked| {
        let mut fitting = asked.tools.iter().filter(|(_, description)| description.starts_with("Move"));
        Said::call(&fitting.nth(asked.refusals).unwrap().0)
    });
    let laptop = model.serve(Laptop::new());
    laptop.suite(files_tools(), "intents: [{query: rename a, expect: move_file}, {query: hi, expect: none}]");
    for name in MODELS {
        let sweep = laptop.json(&format!("sweep intents.yaml --model {name} --samples 1 --decoys 8,4"), 0);
        assert_eq!(
            rows(&sweep),
            ["near_duplicate 4 0 1 0", "near_duplicate 8 0 0 0", "unrelated 4 1 1 0", "unrelated 8 1 1 0"]
        );
        assert_eq!(sweep["points"][0]["takenBy"], json!({"MOVE_FILE": 1}));
    }
    let names: Vec<Value> =
        model.take_requests()[0]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect();
    assert_eq!(names, ["MOVE_FILE", "move_files", "move_file_v2", "move_file_internal", "move_file"]);
    assert!(!laptop.read("server.log").contains("tools/call"));

    let markdown = laptop.run("sweep intents.yaml --model gpt-5-mini --plot plot.svg");
    let bar = format!("        4 {}   0%", "░".repeat(40));
    assert!(markdown.contains(&bar) && markdown.contains("| near-duplicates | 20  | 0 of 1 (≥ 0%) |"), "{markdown}");
    assert!(markdown.contains("no real decoys") && markdown.contains("Left out: 1 intent"));
    let read =
        "import xml.etree.ElementTree as x\nprint(x.parse('plot.svg').findall('.//{*}polyline')[1].get('points'))";
    assert_eq!(succeed(laptop.program("python3").args(["-c", read]), b"").trim(), "24,0 72,0 120,150 168,150 216,150");
}

#[test]
fn the_other_wrapped_servers_are_the_real_decoys() {
    let laptop = Laptop::new();
    laptop.connect("").close();
    let mut drive = Session::start(&laptop, "wrap --name drive --");
    let tool = |name, description| json!({"name": name, "description": description});
    drive.list(json!([
        tool("move_file", "Rename a cloud document, or rename a shared cloud document."),
        tool("quota", "Space left."),
        tool("share", "Invite.")
    ]));
    drive.close();
    laptop.suite(files_tools(), "intents: [{query: rename the shared cloud document, expect: move_file}]");
    let sweep = laptop.json("sweep intents.yaml --decoys 4", 0);
    assert_eq!(rows(&sweep), ["near_duplicate 4 0 0 1", "unrelated 4 1 1 0", "wrapped 3 0 1 0"]);
    assert!(
        sweep["points"][2]["takenBy"] == json!({"drive__move_file": 3})
            && sweep["notes"][0] == "The real decoys are 3 tools of drive."
    );
    assert!(laptop.fail("sweep intents.yaml --against nothing", 2).contains("choose from drive, files"));
}
