//! Agents on four real frameworks send their traces to the monitor. They have a scripted model and the reference
//! filesystem server; `tests/agents/run_agent.py` has what they are told and what they call.

use crate::harness::*;
use crate::privacy::holds;

const PYDANTIC: &str = "pydantic_agent.py";
const OPENAI: &str = "openai_agent.py";
const LANGGRAPH: &str = "langgraph_agent.py";
const VERCEL: &str = "vercel_agent.js";

/// Has the agent take its four turns, with `wrapper` before its server's command.
fn converse(laptop: Laptop, agent: &str, wrapper: &[&str]) -> Laptop {
    let address = format!("127.0.0.1:{}", ports::lasting_port());
    // The monitor has the exporter's variables too, as when both start from one shell.
    let laptop = laptop
        .with("ROUTEWATCH_MONITOR_LISTEN", &address)
        .with("ROUTEWATCH_MONITOR_TOKEN", "a-long-random-text")
        .with("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{address}"))
        .with("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20a-long-random-text");
    let _monitor = laptop.serve();
    let mut command = laptop.program(project_file("target/agents/bin/python"));
    command
        .arg(project_file("tests/agents/run_agent.py"))
        .arg(agent)
        .args(wrapper)
        .arg("node")
        .arg(node_file("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"))
        .arg(".");
    succeed(&mut command, b"");
    laptop.run("serve --once");
    assert!(!holds(&laptop, "hush"), "an argument, a result, the system prompt or a reply is stored");
    laptop
}

/// `server` is the name that the filesystem's tools come under. The agent's own tool is under its name, `clerk`.
fn check(agent: &str, wrapper: &[&str], server: &str) -> Laptop {
    let laptop = Laptop::plain().with_encoder();
    // Most MCP clients pass few of their variables on to a server.
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    let laptop = converse(laptop, agent, wrapper);

    let turns = laptop.turn_fields(&["server", "text", "calls", "verdict"]);
    let of = |server: &str| Vec::from_iter(turns.iter().filter_map(|turn| turn.strip_prefix(&format!("{server} | "))));
    let is_apart = server != "clerk";
    let second = if is_apart { "[get_file_info]" } else { "[get_file_info,count_words]" };
    assert_eq!(
        of(server),
        [
            "find every file matching *.log | [search_files] | agree",
            &format!("get the file info of result.log | {second} | agree"),
            "show a recursive tree of the project | [] | missed",
            "create a directory called attic | [read_text_file] | disagree",
        ],
        "{turns:#?}"
    );
    let count = if is_apart { 8 } else { 4 };
    assert_eq!(laptop.turn_fields(&["source", "agent", "model"]), vec!["trace | clerk | scripted-1"; count]);
    assert!(of("clerk")[1].contains("count_words]"), "{turns:#?}");

    let report = laptop.report();
    let servers = report["servers"].as_array().unwrap();
    let total = |key: &str| servers.iter().map(|server| server["use"][key].as_u64().unwrap()).sum::<u64>();
    assert_eq!((total("calls"), total("failed")), (4, 1));
    assert!(!laptop.run("report").contains("no instructions"), "a trace cannot show that");
    let checkup = laptop.run("doctor");
    assert!(!checkup.contains("Traces come") && !checkup.contains("no traffic yet"), "{checkup}");
    laptop
}

fn check_wrapped(agent: &str) {
    let laptop = check(agent, &[ROUTEWATCH, "wrap", "--name", "disk", "--"], "disk");
    let _monitor = laptop.serve();
    assert_eq!(laptop.metrics().sum("tool_calls_total", "server=disk"), Some(3.0));
}

fn check_without_content(agent: &str, variables: &[(&str, &str)], switch: &str) {
    let laptop = variables.iter().fold(Laptop::plain(), |laptop, (name, value)| laptop.with(name, value));
    let laptop = converse(laptop, agent, &[]);
    let (checkup, _) = laptop.exit_with("doctor", 1);
    assert!(checkup.contains("without the user's words") && checkup.contains(switch), "{checkup}");
    assert!(laptop.turns().iter().all(|turn| turn["verdict"].is_null()));
}

#[test]
#[ignore = "needs the encoder's model, Python and Node.js; scripts/test runs it"]
fn pydantic_ai() {
    check(PYDANTIC, &[], "files");
    check_without_content(PYDANTIC, &[("CONTENT", "off")], "include_content=True");
}

#[test]
#[ignore = "needs the encoder's model, Python and Node.js; scripts/test runs it"]
fn openai_agents_sdk() {
    check(OPENAI, &[], "clerk");
    let hidden = [("OPENINFERENCE_HIDE_INPUTS", "true"), ("OPENINFERENCE_HIDE_OUTPUTS", "true")];
    check_without_content(OPENAI, &hidden, "OPENINFERENCE_HIDE_INPUTS");
}

#[test]
#[ignore = "needs the encoder's model, Python and Node.js; scripts/test runs it"]
fn langgraph() {
    check(LANGGRAPH, &[], "clerk");
    check_without_content(LANGGRAPH, &[("TRACELOOP_TRACE_CONTENT", "false")], "TRACELOOP_TRACE_CONTENT=true");
}

#[test]
#[ignore = "needs the encoder's model, Python and Node.js; scripts/test runs it"]
fn vercels_ai_sdk() {
    check(VERCEL, &[], "clerk");
    check_without_content(VERCEL, &[("CONTENT", "off")], "recordInputs: true");
}

#[test]
#[ignore = "needs the encoder's model, Python and Node.js; scripts/test runs it"]
fn a_wrapped_servers_calls_count_once_where_the_agent_sends_it_traceparent() {
    check_wrapped(PYDANTIC);
}

#[test]
#[ignore = "needs the encoder's model, Python and Node.js; scripts/test runs it"]
fn a_wrapped_servers_calls_count_once_where_the_agent_sends_it_no_traceparent() {
    check_wrapped(VERCEL);
}
