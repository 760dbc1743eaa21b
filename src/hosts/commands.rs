//! What is kept of a shell command: how often it ran each server's twin, and nothing else.

use serde_json::Value;

use super::{arguments, shell};
use crate::json::Node;
use crate::routing::model::hook::HostCall;
use crate::routing::model::twins::{self, Runs};

/// The tools with which hosts run commands, in lower case.
const SHELL_TOOLS: &str =
    "bash powershell shell shell_command exec_command exec run_shell_command run_in_terminal run_terminal_cmd";

/// There are none unless the call is to a host's own shell.
pub fn of_call(call: &HostCall, arguments: Option<Node>) -> Runs {
    let mut runs = Runs::new();
    if !call.is_mcp && SHELL_TOOLS.split(' ').any(|tool| tool.eq_ignore_ascii_case(&call.name)) {
        arguments::with_object(arguments, |input| {
            let command = input.get("command").or(input.get("cmd")).and_then(Node::value);
            runs = of_value(&command.unwrap_or_default());
        });
    }
    runs
}

/// A command is a line for a shell, or a list of a program and its arguments.
pub fn of_value(command: &Value) -> Runs {
    let mut runs = Runs::new();
    let mut count = |program: &str, arguments: &[&str]| {
        if let Some(twin) = twins::named(program, arguments) {
            *runs.entry(twin.into()).or_default() += 1;
        }
    };
    match command {
        Value::String(line) => shell::each_program(line, &mut count),
        Value::Array(words) => {
            // Only a word with a NUL cannot be quoted, and no system runs that.
            let line = shlex::try_join(words.iter().filter_map(Value::as_str)).unwrap_or_default();
            shell::each_program(&line, &mut count);
        }
        _ => {}
    }
    runs
}
