//! A real llama.cpp server as the shadow. Its model is tiny and is shown what to answer: this tests the protocol.

use std::fs::File;

use crate::harness::*;

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn calls_text_and_errors_from_llama_cpp_become_the_right_verdicts() {
    let (laptop, root) = (Laptop::plain(), env!("CARGO_MANIFEST_DIR"));
    let mut server = laptop.program("llama-server");
    server.args("--port 0 --threads 1 --temp 0 --ctx-size 768 --parallel 1 --jinja --api-key hush".split(' '));
    server.args(["--model", &format!("{root}/target/smollm2.gguf")]);
    server.args(["--chat-template-file", &format!("{root}/tests/llama/tools.jinja")]);
    server.stderr(File::create(laptop.path("llama.log")).unwrap());
    let _server = Running(server.spawn().expect("scripts/test sets llama-server up"));
    let url = wait_for("llama-server", || {
        Some(laptop.read("llama.log").split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
    });
    let laptop = laptop
        .with("ROUTEWATCH_SHADOW_MODEL", "openai:smollm2")
        .with("ROUTEWATCH_SHADOW_QUESTION", "call")
        .with("ROUTEWATCH_SHADOW_BASE_URL", &format!("{url}/v1"));

    let too_long = "the context has no room for all these words ".repeat(100);
    let turns = [
        ("Move or rename files and directories.", "move_file"),
        ("List the entries in a folder.", "read_file"),
        ("What is the capital of Spain?", "search_files"),
        (&too_long, "read_file"),
    ];
    let mut session = laptop.connect("");
    for (id, (text, tool)) in turns.into_iter().enumerate() {
        session.tell(serde_json::json!({"id": id, "session": id.to_string(), "text": text}), tool);
    }
    session.close();

    assert!(laptop.fail("serve --once", 1).contains("the key was refused"));
    let laptop = laptop.with("OPENAI_API_KEY", "hush");
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["shadow_pick", "verdict", "skipped"]),
        [
            "move_file | agree | null",
            "list_directory | disagree | null",
            "null | unclaimed | null",
            "null | null | error"
        ]
    );
    assert!(laptop.scrape_once().sum("shadow_tokens_total", "").unwrap() > 1000.0);
}
