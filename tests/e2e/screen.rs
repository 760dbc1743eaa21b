//! What the embedded shadow answers at the edges of what it can read, and with other encoders.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;

const MULTILINGUAL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// Each answer as its outcome and its best tool.
pub fn answers(laptop: &Laptop, model: &str, tools: &Value, queries: &[&str]) -> Vec<String> {
    let lines: String = queries.iter().map(|query| format!("{}\n", json!({"query": query, "tools": tools}))).collect();
    let answers = succeed(laptop.command("route --batch --model").arg(model), lines.as_bytes());
    let answers = answers.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    answers.map(|answer| format!("{} {}", answer["outcome"], answer["best"]).replace('"', "")).collect()
}

fn outcomes(tools: &Value, queries: &[&str]) -> Vec<String> {
    let answers = answers(&Laptop::new().with_encoder(), "embedded", tools, queries);
    answers.iter().map(|answer| answer.split(' ').next().unwrap().to_owned()).collect()
}

const PLAIN: &str = "list the entries in this folder";
const CHAT: &str = "why is the sky blue";

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn what_it_cannot_read_is_unsure_and_never_none() {
    assert_eq!(outcomes(&files_tools(), &[PLAIN, CHAT]), ["tool", "none"]);
    let long = format!("{} Now {PLAIN}.", "Why is the sky blue, and why is grass green? ".repeat(40));
    let taken_back = format!("{} Actually, do none of that.", format!("{PLAIN}. ").repeat(50));
    let unreadable = [
        &long,
        &taken_back,
        "このフォルダの中身を見せて",
        "покажи содержимое папки",
        "zeig mir den Inhalt dieses Ordners",
        "che ore sono a Roma",
        "👍",
        "",
    ];
    assert_eq!(outcomes(&files_tools(), &unreadable), ["unsure"; 8]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_lone_tool_is_not_denied_the_requests_that_fit_it() {
    let tool = json!([{"name": "get_weather", "description": "Get the current weather for a city."}]);
    let answers = outcomes(&tool, &["Get the current weather for Paris", "is it raining in Oslo", CHAT]);
    assert!(answers[0] != "none" && answers[1] != "none" && answers[2] != "tool", "{answers:?}");
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_request_that_is_taken_back_or_is_only_code_gets_no_tool() {
    let queries = [
        "do not list the entries in this folder",
        "thanks, I listed the folder",
        "def list_directory(folder):\n    return []\nadd type hints",
    ];
    assert!(!outcomes(&files_tools(), &queries).contains(&"tool".into()));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn fenced_code_is_left_out_however_long() {
    let code = "for entry in list_directory(folder):\n    move_file(entry)\n".repeat(200);
    let answers = outcomes(
        &files_tools(),
        &[&format!("why is this so slow?\n```python\n{code}```"), &format!("```\n{code}```\n{PLAIN}")],
    );
    assert_ne!(answers[0], "tool");
    assert_eq!(answers[1], "tool");
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn none_needs_every_tool_described_in_words_that_it_can_read() {
    let mut tools = files_tools();
    tools.as_array_mut().unwrap().push(json!({"name": "x7"}));
    assert_eq!(outcomes(&tools, &[PLAIN, CHAT]), ["tool", "unsure"]);
    assert_eq!(outcomes(&json!([{"name": "q", "description": "自然科学の質問に答えます"}]), &[CHAT]), ["unsure"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn among_500_tools_it_finds_the_one_and_invents_none() {
    let things = "invoice order ticket parcel booking customer coupon review supplier contract lease vehicle patient \
                  lesson recipe song album survey poll badge meeting room device licence shift";
    let deeds = "create delete archive approve reject export print share rename copy lock unlock tag rate merge split \
                 restore assign audit pin";
    let mut tools = files_tools().as_array().unwrap().clone();
    for thing in things.split(' ') {
        tools.extend(
            deeds
                .split(' ')
                .map(|deed| json!({"name": format!("{deed}_{thing}"), "description": format!("{deed} one {thing}.")})),
        );
    }
    let answers =
        answers(&Laptop::new().with_encoder(), "embedded", &json!(tools), &[PLAIN, CHAT, "write a haiku about rain"]);
    assert_eq!(answers[0], "tool list_directory");
    assert!(!answers[1..].iter().any(|answer| answer.starts_with("tool")), "{answers:?}");
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_text_gets_the_same_vector_alone_and_in_a_batch_on_any_number_of_threads() {
    let evidence = |threads, queries: &[&str]| {
        let laptop = Laptop::new().with_encoder().with("ROUTEWATCH_SHADOW_THREADS", threads);
        let lines: String = queries.iter().map(|query| format!("{}\n", json!({"query": query, "tools": []}))).collect();
        let shown = succeed(&mut laptop.command("route --batch --evidence"), lines.as_bytes());
        serde_json::from_str::<Value>(shown.lines().last().unwrap()).unwrap()["evidence"]["request"].take()
    };
    let alone = evidence("1", &[PLAIN]);
    assert_eq!(alone, evidence("3", &[CHAT, &"many words ".repeat(90), "x", PLAIN]));
    // From onnxruntime, with the model in 32-bit floats.
    for (got, wanted) in alone
        .as_array()
        .unwrap()
        .iter()
        .zip([0.048, 0.056, -0.094, 0.025, 0.08, 0.068, 0.15, 0.05, -0.006, -0.044, 0.083, -0.022])
    {
        assert!((got.as_f64().unwrap() - wanted).abs() < 0.012, "{got} for {wanted}");
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
#[cfg(unix)]
fn a_multilingual_encoder_is_chosen_by_hub_name_or_folder_and_has_its_own_series() {
    let laptop = Laptop::new().with_encoder();
    let queries = ["このフォルダの中の項目を一覧表示して", "cambia el nombre de los archivos y directorios"];
    let by_name = answers(&laptop, &format!("embedded:{MULTILINGUAL}"), &files_tools(), &queries);
    assert!(by_name[0].ends_with(" list_directory") && by_name[1] == "tool move_file", "{by_name:?}");

    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("huggingface/hub");
    let snapshots = cache.join(format!("models--{}/snapshots", MULTILINGUAL.replace('/', "--")));
    std::os::unix::fs::symlink(snapshots.read_dir().unwrap().next().unwrap().unwrap().path(), laptop.path("mine"))
        .unwrap();
    let laptop = laptop.with("HF_HUB_OFFLINE", "1").with("ROUTEWATCH_SHADOW_MODEL", "embedded:~/mine");
    let mut session = laptop.connect("--capture");
    session.quote(queries[1], "move_file");
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow", "verdict"]), ["embedded:~/mine | agree"]);
}

#[test]
fn an_encoder_that_cannot_be_run_is_refused_with_the_cause() {
    let laptop = Laptop::new();
    let refusal = || laptop.fail("route --batch --model embedded:./model", 1);
    assert!(refusal().contains("neither a folder nor a hub name"));
    laptop.write("model/config.json", "\u{feff}{\"model_type\": \"mpnet\"}\r\n");
    assert!(refusal().contains("has no tokenizer.json"));
    laptop.write("model/tokenizer.json", "{}");
    laptop.write("model/model.safetensors", "version https://git-lfs.github.com/spec/v1");
    assert!(refusal().contains("model.safetensors is damaged"));
    laptop.write("model/model.safetensors", b"\x02\0\0\0\0\0\0\0{}");
    assert!(refusal().contains("only bert, roberta and xlm-roberta"));
}
