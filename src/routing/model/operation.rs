//! Tools whose name hides the real choice: an operation in an argument such as `method`, or another tool that a
//! dispatcher runs.

use std::collections::HashSet;
use std::fmt;

use serde_json::Value;

use super::catalog::{Catalog, Tool};
use super::hook::ArgumentKey;
use super::text::split_name;
use crate::routing::stored;

/// The arguments in which servers put an operation, the likeliest first. Others, such as `type`, hold a mere setting.
const OPERATION_ARGUMENTS: [&str; 7] = ["method", "action", "operation", "op", "command", "subcommand", "cmd"];
/// A `method` that is one of these is part of a web request, and no choice among the server's functions.
const HTTP_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// The arguments in which a dispatcher takes the name of the tool to run, and those in which it takes that tool's own.
const TARGET_ARGUMENTS: [&str; 8] =
    ["tool", "toolname", "toolid", "toolslug", "name", "command", "operation", "actionname"];
const FORWARDED_ARGUMENTS: [&str; 13] = [
    "arguments",
    "args",
    "params",
    "parameters",
    "input",
    "inputs",
    "toolinput",
    "toolargs",
    "toolarguments",
    "toolparams",
    "argsjson",
    "argumentsjson",
    "bodyschema",
];
const DISPATCHING_VERBS: [&str; 7] = ["call", "dispatch", "exec", "execute", "invoke", "run", "use"];
/// A tool whose name has one of these takes another tool's name and parameters without running it.
const MANAGING_VERBS: [&str; 13] = [
    "add",
    "configure",
    "create",
    "define",
    "describe",
    "get",
    "log",
    "record",
    "register",
    "report",
    "track",
    "update",
    "validate",
];
/// What dispatchers call the things that they run. A name that ends otherwise, as `run_script` does, runs something else.
const DISPATCHED: [&str; 7] = ["tool", "tools", "mcp", "operation", "operations", "action", "actions"];
const ACCESS_WORDS: [&str; 4] = ["api", "read", "write", "destructive"];
/// The verbs of the tool with which a model finds what a dispatcher can run.
const FINDING_VERBS: [&str; 4] = ["search", "find", "discover", "list"];

/// An argument that chooses what a tool does, and the values that its schema lists.
#[derive(Debug, PartialEq)]
pub struct Operations<'a> {
    pub argument: &'a str,
    pub names: Vec<&'a str>,
}

/// Whether an argument of this name may hold an operation or a dispatcher's tool, in a schema that is not at hand.
pub fn may_hold_choice(argument: &str) -> bool {
    OPERATION_ARGUMENTS.iter().chain(&TARGET_ARGUMENTS).any(|name| is_called(argument, name))
        || is_operation_id(argument)
}

/// Whether an argument of this name may hold the arguments that a dispatcher passes on.
pub fn may_be_forwarded(argument: &str) -> bool {
    FORWARDED_ARGUMENTS.iter().any(|name| is_called(argument, name))
}

/// The edge compares each call's arguments by these, so nothing is allocated.
fn letters(argument: &str) -> impl DoubleEndedIterator<Item = u8> {
    argument.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
}

fn is_called(argument: &str, name: &str) -> bool {
    letters(argument).eq(name.bytes())
}

fn is_operation_id(argument: &str) -> bool {
    let ending = "operationid";
    letters(argument).rev().take(ending.len()).eq(ending.bytes().rev())
}

/// The strings that a schema allows, if it lists them: as an `enum`, as a union of constants, or behind a reference.
/// Each part of the schema is read once, however many references lead to it.
fn listed_values<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Vec<&'a str> {
    let (mut values, mut known, mut visited) = (Vec::new(), HashSet::new(), HashSet::new());
    schemas.reverse();
    while let Some(schema) = schemas.pop() {
        if visited.insert(std::ptr::from_ref(schema)) {
            let own = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
            values.extend(own.filter_map(Value::as_str).filter(|value| known.insert(*value)));
            schemas.extend(branches(schema).chain(referred(schema, root)).rev());
        }
    }
    values
}

fn referred<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn has_word(words: &str, wanted: &[&str]) -> bool {
    words.split(' ').any(|word| wanted.contains(&word))
}

/// Whether a description says something like "executes any MCP tool".
fn says_it_runs_tools(description: &str) -> bool {
    let words = split_name(description).replace("this tool", "this");
    let words: Vec<&str> = words.split(' ').collect();
    let is_verb = |word: &str| word != "use" && DISPATCHING_VERBS.contains(&word.trim_end_matches('s'));
    (0..words.len())
        .any(|at| is_verb(words[at]) && words[at..].iter().take(5).any(|word| ["tool", "tools"].contains(word)))
}

fn branches(schema: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

impl Tool {
    /// Its arguments, with those of each branch where its schema is a union.
    pub fn arguments(&self) -> impl Iterator<Item = (&String, &Value)> {
        let schemas = std::iter::once(&self.input_schema).chain(branches(&self.input_schema));
        schemas.filter_map(|schema| schema["properties"].as_object()).flatten()
    }

    /// The strings that the schema lists for one argument.
    pub fn values_of(&self, argument: &str) -> Vec<&str> {
        let schemas = self.arguments().filter(|(name, _)| *name == argument).map(|(_, schema)| schema);
        listed_values(schemas.collect(), &self.input_schema)
    }

    pub fn operations(&self) -> Option<Operations<'_>> {
        OPERATION_ARGUMENTS.into_iter().find_map(|wanted| {
            let (argument, _) = self.arguments().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            let names = self.values_of(argument);
            let is_http = names.iter().all(|name| HTTP_METHODS.iter().any(|method| method.eq_ignore_ascii_case(name)));
            (names.len() > 1 && !is_http).then_some(Operations { argument, names })
        })
    }

    pub fn has_operation(&self, operation: &str) -> bool {
        self.operations().is_some_and(|operations| operations.names.contains(&operation))
    }

    /// The argument that names the tool to run, if this tool may be one that only runs others, and whether its own
    /// listing leaves no doubt of that.
    pub fn dispatch_argument(&self) -> Option<(&str, bool)> {
        // One that runs several tools at once takes a list of calls.
        let items =
            self.arguments().map(|(_, list)| referred(&list["items"], &self.input_schema).unwrap_or(&list["items"]));
        let within = items.filter_map(|item| item["properties"].as_object()).map(|own| own.iter().collect());
        std::iter::once(self.arguments().collect()).chain(within).find_map(|own: Vec<_>| self.dispatches_by(&own))
    }

    fn dispatches_by<'a>(&self, arguments: &[(&'a String, &'a Value)]) -> Option<(&'a str, bool)> {
        let find = |is_wanted: &dyn Fn(&str) -> bool| arguments.iter().copied().find(|(name, _)| is_wanted(name));
        let (_, forwarded) = find(&may_be_forwarded)?;
        let takes = |kind| std::iter::once(forwarded).chain(branches(forwarded)).any(|schema| schema["type"] == kind);
        let named = |wanted| Some((wanted, find(&|name| is_called(name, wanted))?));
        let by_id = find(&is_operation_id).map(|found| ("operationid", found));
        let (kind, (argument, schema)) = by_id.or_else(|| TARGET_ARGUMENTS.into_iter().find_map(named))?;
        let (name, description) = (split_name(&self.name), self.description.as_deref().unwrap_or_default());
        // The first verb decides, as in `log_tool_call`.
        let verb = name.split(' ').find(|word| DISPATCHING_VERBS.contains(word) || MANAGING_VERBS.contains(word));
        let has_verb = verb.is_some_and(|verb| DISPATCHING_VERBS.contains(&verb));
        let target = split_name(schema["description"].as_str().unwrap_or_default());
        let runs_tools = has_word(&format!("{name} {target}").replace("this tool", ""), &["tool", "tools"])
            || says_it_runs_tools(description);
        // A shell's `command` comes with a list of `args`, and a script's `name` says nothing of tools.
        let (may_be, is_sure) = match kind {
            "command" => (description.to_lowercase().contains("command router") || named("learn").is_some(), true),
            "operationid" if has_word(&name, &["api"]) => (true, true),
            "operationid" | "operation" | "name" | "actionname" => {
                let is_generic = self.has_generic_name();
                (has_verb && (runs_tools || is_generic), runs_tools || (is_generic && has_word(&name, &["mcp"])))
            }
            _ => {
                let is_gateway = has_word(&name, &["gateway", "proxy", "router"]) || says_it_runs_tools(description);
                (has_verb || (verb.is_none() && (is_gateway || !takes("string") || takes("object"))), true)
            }
        };
        (may_be && !takes("array") && self.operations().is_none()).then_some((argument, is_sure))
    }

    fn has_generic_name(&self) -> bool {
        let name = split_name(&self.name);
        let last = name.rsplit(' ').next().unwrap_or_default();
        DISPATCHING_VERBS.contains(&last) || DISPATCHED.contains(&last) || ACCESS_WORDS.contains(&last)
    }

    /// Whether the tool's name alone does not say what a call to it does.
    pub fn hides_choice(&self) -> bool {
        self.operations().is_some() || self.dispatch_argument().is_some()
    }
}

/// Whose argument a value is: the called tool's, or that of the tool to which a dispatcher forwards it.
#[derive(Debug, Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Own,
    Forwarded,
}

/// Stands for the argument's name where the API gives a value alone.
pub const ANY_ARGUMENT: &str = "";

stored! {
    /// What a call's arguments chose. A value is in clear only once a catalogue has listed it, since any other may be
    /// the user's data.
    Chosen {
        /// Keyed hashes of the arguments that may hold a choice. They go when the catalogue is at hand.
        hashes: Vec<String>,
        /// The tool that a dispatcher ran.
        tool: Option<String>,
        operation: Option<String>,
    }
}

impl Chosen {
    pub fn add(&mut self, key: &ArgumentKey, level: Level, argument: &str, value: &str) {
        self.hashes.push(key.hash(&[level.into(), argument, value]));
    }

    pub fn is_pending(&self) -> bool {
        !self.hashes.is_empty()
    }

    pub fn is_known(&self) -> bool {
        self.tool.is_some() || self.operation.is_some()
    }

    pub fn is_empty(&self) -> bool {
        !self.is_pending() && !self.is_known()
    }

    /// Replaces the hashes with the listed values that they stand for, if the catalogue has the tool that was called.
    pub fn resolve(&mut self, key: &ArgumentKey, catalog: &Catalog, called: &str) {
        let Some(mut tool) = catalog.tool(called).filter(|_| self.is_pending()) else { return };
        let hashes = std::mem::take(&mut self.hashes);
        let holds = |level: Level, argument: &str, value: &str| {
            [argument, ANY_ARGUMENT].iter().any(|argument| hashes.contains(&key.hash(&[level.into(), argument, value])))
        };
        let mut level = Level::Own;
        if let Some((argument, _)) = tool.dispatch_argument() {
            let Some(target) = catalog.tools().iter().find(|target| holds(level, argument, &target.name)) else {
                return;
            };
            self.tool = Some(target.name.clone());
            (tool, level) = (target, Level::Forwarded);
        }
        if let Some(Operations { argument, names }) = tool.operations() {
            self.operation = names.into_iter().find(|name| holds(level, argument, name)).map(Into::into);
        }
    }
}

/// A tool, with one of its operations where that is known. Verdicts, labels and findings write it as `tool(operation)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice<'a> {
    pub tool: &'a str,
    pub operation: Option<&'a str>,
}

impl<'a> Choice<'a> {
    pub fn parse(name: &'a str) -> Self {
        match name.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((tool, operation)) if !tool.is_empty() && !tool.ends_with(' ') && !operation.is_empty() => {
                Self { tool, operation: Some(operation) }
            }
            _ => Self { tool: name, operation: None },
        }
    }

    /// Whether the two may be the same. An operation that is not known may be any.
    pub fn matches(self, other: Choice) -> bool {
        self.tool == other.tool && self.operation.zip(other.operation).is_none_or(|(one, other)| one == other)
    }
}

impl fmt::Display for Choice<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.operation {
            Some(operation) => write!(out, "{}({operation})", self.tool),
            None => out.write_str(self.tool),
        }
    }
}

impl Catalog {
    /// Whether a tool only runs others. Where its listing leaves a doubt, the server must have a way to find those.
    pub fn is_dispatcher(&self, tool: &Tool) -> bool {
        let finds_tools = |other: &Tool| {
            let name = split_name(&other.name);
            has_word(&name, &FINDING_VERBS) && (!name.contains(' ') || has_word(&name, &DISPATCHED))
        };
        tool.dispatch_argument().is_some_and(|(_, is_sure)| is_sure || self.tools().iter().any(finds_tools))
    }

    /// The tool that a name such as `issue_read` or `issue_read(get)` stands for, if the catalogue has that choice.
    pub fn tool_of(&self, name: &str) -> Option<&Tool> {
        self.tool(name).or_else(|| {
            let Choice { tool, operation } = Choice::parse(name);
            self.tool(tool).filter(|tool| operation.is_some_and(|operation| tool.has_operation(operation)))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn tool(name: &str, description: &str, schema: Value) -> Tool {
        Tool { name: name.into(), description: Some(description.into()), input_schema: schema, ..Tool::default() }
    }

    #[test]
    fn operations_are_read_from_each_form_of_schema_and_settings_are_none() {
        let names = |schema| tool("t", "", schema).operations().map(|found| found.names.join(" "));
        for schema in [
            json!({"properties": {"method": {"enum": ["get", "close"]}}}),
            json!({"properties": {"Action": {"oneOf": [{"const": "get"}, {"const": "close"}]}}}),
            json!({"properties": {"op": {"$ref": "#/$defs/Op"}}, "$defs": {"Op": {"enum": ["get", "close", null]}}}),
            json!({"anyOf": [{"properties": {"action": {"const": "get"}}}, {"properties": {"action": {"enum": ["close"]}}}]}),
        ] {
            assert_eq!(names(schema).as_deref(), Some("get close"));
        }
        for schema in [
            json!({"properties": {"type": {"enum": ["png", "jpeg"]}}}),
            json!({"properties": {"method": {"enum": ["GET", "POST"]}}}),
            json!({"properties": {"command": {"type": "string"}}}),
            json!({"properties": {"action": {"$ref": "#/properties/action"}}}),
        ] {
            assert_eq!(names(schema), None);
        }
    }

    #[test]
    fn a_dispatcher_is_told_from_a_shell_and_from_a_tool_that_takes_a_name() {
        let argument = |name, description, target: &str, (rest, kind): (&str, &str)| {
            let schema = json!({"properties": {target: {"type": "string"}, rest: {"type": kind}}});
            tool(name, description, schema).dispatch_argument().map(|(argument, _)| argument.to_owned())
        };
        let object = ("arguments", "object");
        assert_eq!(argument("mcp-exec", "", "name", object).as_deref(), Some("name"));
        assert!(argument("executeWrite", "Runs an operation that was found.", "name", ("inputs", "object")).is_some());
        assert!(argument("execute", "", "operation", ("params", "object")).is_some());
        assert!(argument("storage", "A command router.", "command", ("parameters", "object")).is_some());
        assert!(argument("gateway", "", "tool_name", ("toolArgs", "string")).is_some());
        assert_eq!(argument("run_job", "Use this tool to start a job.", "name", object), None);
        assert_eq!(argument("register_tool", "", "tool_name", ("parameters", "object")), None);
        assert_eq!(argument("executeRead", "Runs a tool that only reads.", "name", object).as_deref(), Some("name"));
        assert_eq!(argument("invoke", "", "toolName", object).as_deref(), Some("toolName"));
        assert!(argument("api_read", "", "api_operation_id", ("parameters", "object")).is_some());
        assert_eq!(argument("run_command", "A shell tool.", "command", ("args", "array")), None);
        assert_eq!(argument("run_workflow", "Starts a workflow.", "name", ("inputs", "object")), None);
        assert_eq!(argument("create_tool", "", "name", ("parameters", "object")), None);
    }

    #[test]
    fn a_part_that_many_references_lead_to_is_read_once() {
        // There are 2^64 ways to the last part, so following each of them would never end.
        let mut parts = Vec::new();
        for next in 1..=64 {
            parts.push(json!({"anyOf": vec![json!({"$ref": format!("#/parts/{next}")}); 2]}));
        }
        parts.push(json!({"enum": ["get", "put"]}));
        let tool = tool("t", "", json!({"properties": {"action": {"$ref": "#/parts/0"}}, "parts": parts}));
        assert_eq!(tool.values_of("action"), ["get", "put"]);
    }

    #[test]
    fn a_tool_that_runs_something_other_than_tools_is_no_dispatcher() {
        let is_dispatcher = |name, about, properties: Value, companion| {
            let own = tool(name, about, json!({"properties": properties}));
            Catalog::new(vec![own.clone(), tool(companion, "", json!({}))]).is_dispatcher(&own)
        };
        let text = json!({"type": "string"});
        for (name, about, properties) in [
            ("execute_graphql", "Execute a GraphQL operation.", json!({"operation": {}, "params": {}})),
            ("run_workflow", "Run a workflow. Returns the operation status.", json!({"name": {}, "inputs": {}})),
            ("run_script", "Run a script on the MCP server.", json!({"name": {}, "args": text})),
            ("cancel_operation", "", json!({"operation_id": {}, "params": {}})),
            ("track_usage", "", json!({"tool": {}, "input": text})),
            ("log_tool_call", "", json!({"tool": {}, "input": {}})),
        ] {
            assert!(!is_dispatcher(name, about, properties, "list_operations"), "{name}");
        }
        let calls = json!({"type": "array", "items": {"properties": {"tool_slug": text, "arguments": {}}}});
        for (name, about, properties) in [
            ("call_tool_write", "", json!({"name": text, "args_json": text})),
            ("COMPOSIO_MULTI_EXECUTE_TOOL", "", json!({"tools": calls})),
            ("execute_action", "Executes a tool.", json!({"action_name": text, "body_schema": text})),
        ] {
            assert!(is_dispatcher(name, about, properties, "search_files"), "{name}");
        }
        let execute = |companion| is_dispatcher("execute", "", json!({"operation": {}, "params": {}}), companion);
        assert!(execute("search") && !execute("search_files"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_choice_is_read_as_it_was_written(tool in "[a-z_.-]{1,9}", operation in prop::option::of("\\PC{1,9}")) {
            let choice = Choice { tool: &tool, operation: operation.as_deref() };
            let written = choice.to_string();
            prop_assert_eq!(Choice::parse(&written), choice);
        }
    }
}
