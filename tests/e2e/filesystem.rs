//! The whole job with real parts: the official SDK's client, the reference filesystem server and the encoder.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;
use crate::harvest::{field, loaded};

fn calls(folder: &str) -> Value {
    let path = |name: &str| format!("{folder}/{name}");
    let call =
        |request: &str, tool: &str, arguments: Value| json!({"request": request, "tool": tool, "arguments": arguments});
    json!([
        call("read the contents of config.json for me", "read_text_file", json!({"path": path("config.json")})),
        call(
            "show me the files in this folder and how big each one is",
            "list_directory_with_sizes",
            json!({"path": folder})
        ),
        call("give me a recursive tree view of the whole project structure", "directory_tree", json!({"path": folder})),
        call(
            "find every file matching *.log anywhere under here",
            "search_files",
            json!({"path": folder, "pattern": "**/*.log"})
        ),
        call(
            "rename draft.txt to final.txt",
            "move_file",
            json!({"source": path("draft.txt"), "destination": path("final.txt")})
        ),
        call(
            "open screenshot.png so I can actually see the picture",
            "read_media_file",
            json!({"path": path("screenshot.png")})
        ),
        // Wrong on purpose: another tool, a lister first, a failing call, and a tool that is not there.
        call("show a recursive tree view of all files and directories", "list_allowed_directories", json!({})),
        call("search recursively for files matching the pattern *.json", "list_allowed_directories", json!({})),
        call(
            "search recursively for files matching the pattern *.json",
            "search_files",
            json!({"path": folder, "pattern": "*.json"})
        ),
        call("tell me a joke about penguins", "read_text_file", json!({"path": path("jokes.txt")})),
        call("zip it all up", "compress", json!({})),
    ])
}

fn run_host(laptop: &Laptop, prefix: &[&str]) -> Value {
    let _ = fs::remove_dir_all(laptop.path("project"));
    for name in ["config.json", "draft.txt", "screenshot.png", "logs/app.log"] {
        laptop.write(&format!("project/{name}"), name);
    }
    let folder = laptop.path("project");
    let mut host = laptop.program("node");
    host.arg(node_file("sdk-host.js"))
        .args(prefix)
        .arg(node_file("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"))
        .arg(&folder);
    serde_json::from_str(&succeed(&mut host, calls(folder.to_str().unwrap()).to_string().as_bytes())).unwrap()
}

#[test]
#[cfg_attr(unix, ignore = "needs the encoder's model, Node.js and Prometheus; scripts/test runs it")]
#[cfg_attr(windows, ignore = "needs the encoder's model and Node.js; scripts/test runs it")]
fn one_changed_entry_gives_rates_and_an_intents_file() {
    let laptop = Laptop::personal().with_encoder().with_autostart();
    let direct = run_host(&laptop, &[]);
    let mut wrapped = run_host(&laptop, &[ROUTEWATCH, "wrap", "--capture", "--"]);
    for tool in wrapped["tools"].as_array_mut().unwrap() {
        tool["inputSchema"]["properties"].as_object_mut().unwrap().remove("routewatch_request").unwrap();
    }
    assert_eq!(wrapped, direct);
    assert_eq!(direct["results"][0]["content"][0]["text"], "config.json");

    laptop.run("serve --once");
    let turns = laptop.turn_fields(&["server", "host", "source", "shadow", "verdict"]);
    let verdicts: Vec<&str> = turns[..9]
        .iter()
        .map(|turn| turn.strip_prefix("filesystem | sdk-host | argument | embedded | ").unwrap())
        .collect();
    assert!(verdicts[..6].iter().all(|verdict| ["agree", "unsure"].contains(verdict)), "{verdicts:?}");
    assert_eq!(verdicts[2..4], ["agree"; 2]);
    assert_eq!(verdicts[6..], ["disagree", "detour", "unclaimed"]);
    assert_eq!(turns[9..], ["filesystem | sdk-host | wire | null | null"]);

    let metrics = laptop.metrics();
    #[cfg(unix)]
    metrics.passes_promtool();
    let count = |verdict: &str| verdicts.iter().filter(|found| **found == verdict).count() as f64;
    let scored = 9.0 - count("unsure");
    let gauge = |name, side| metrics.sum(name, &format!("server=filesystem shadow=embedded source=argument {side}"));
    assert_eq!(gauge("scored_turns", ""), Some(scored));
    assert_eq!(gauge("disagreement_ratio", ""), Some(count("disagree") / scored));
    assert_eq!(gauge("detour_ratio", ""), Some(count("detour") / scored));
    assert_eq!(gauge("route_to_none_ratio", "side=shadow"), Some(count("unclaimed") / scored));
    assert_eq!(gauge("route_to_none_ratio", "side=host"), None);
    assert_eq!(gauge("unsure_ratio", ""), Some(count("unsure") / 9.0));
    assert_eq!(metrics.sum("tool_calls_total", "outcome=ok"), Some(9.0));
    assert_eq!(metrics.sum("tool_call_duration_seconds_count", ""), Some(11.0));

    laptop.run("harvest --output intents.yaml");
    let suite = loaded(&laptop, "intents.yaml");
    let agreed = laptop.turns().into_iter().filter(|turn| turn["verdict"] == "agree");
    let agreed: Vec<Value> = agreed.map(|turn| json!([turn["text"], turn["calls"][0]])).collect();
    let intents = suite["intents"].as_array().unwrap();
    assert!(intents.iter().all(|intent| agreed.contains(&json!([intent["query"], intent["expect"]]))), "{suite}");
    assert_eq!(field(&suite["unreviewed"], "expect"), vec!["-"; 8 - intents.len()]);
    assert_eq!(suite["in_context"][0]["after"], json!(["list_allowed_directories"]));
    crate::review::review(&laptop, &"h".repeat(9));
    laptop.run("harvest --output intents.yaml");
    assert_eq!(field(&loaded(&laptop, "intents.yaml")["intents"], "query").len(), 8);
    assert!(suite["server"].as_str().unwrap().contains("server-filesystem"));
}
