use serde_json::{Value, json};

use super::*;
use crate::proxy::rewriter::{Awaited, Rewriter, Wanted};

const ALL: Wanted = Wanted { capture: true, overlay: true };

fn capture(required: bool) -> Rewriter {
    let capture = Some(Capture::new(&CaptureSettings { description: "D".into(), required }));
    Rewriter { capture, overlay: None, trial: None }
}

fn listed(schema: &Value, required: bool) -> Value {
    let reply =
        json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "t", "inputSchema": schema}]}}).to_string();
    let reply = capture(required).reply(reply.as_bytes(), ALL, |_| true).unwrap_or(reply.into());
    serde_json::from_slice::<Value>(&reply).unwrap()["result"]["tools"][0]["inputSchema"].clone()
}

fn closed(name: &str) -> Value {
    json!({"type": "object", "properties": {name: {"type": "number"}}, "required": [name], "additionalProperties": false})
}

#[test]
fn every_kind_of_schema_takes_the_argument_and_judges_the_rest_as_before() {
    let schemas = [
        closed("a"),
        json!({"type": "object", "additionalProperties": {"type": "number"}}),
        json!({"type": "object"}),
        json!({}),
        json!({"type": "object", "properties": {}, "required": [], "propertyNames": {"type": "string"}}),
        json!({"oneOf": [closed("a"), closed("b")]}),
        json!({"$ref": "#/$defs/A~1B%20C", "$defs": {"A/B C": closed("a")}}),
        json!({"anyOf": [{"$ref": "#/$defs/A"}, {"allOf": [{"$ref": "#/$defs/A"}]}], "$defs": {"A": closed("a")}}),
        json!({"allOf": [{"properties": {"a": {"type": "number"}}}], "unevaluatedProperties": false}),
        json!({"if": closed("a"), "then": true, "else": closed("b")}),
        json!({"patternProperties": {"^a$": {"type": "number"}}, "additionalProperties": false}),
        json!({"properties": {"a": {"$ref": "#/$defs/N"}}, "additionalProperties": false, "$defs": {"N": {"type": "number"}}}),
    ];
    let calls = [json!({}), json!({"a": 1}), json!({"b": 1}), json!({"a": "text"}), json!({"a": 1, "c": 1})];
    for schema in &schemas {
        let (optional, required) = (listed(schema, false), listed(schema, true));
        assert_eq!(optional["properties"][REQUEST_ARGUMENT], json!({"type": "string", "description": "D"}), "{schema}");
        assert_eq!(listed(&optional, false), optional, "a second proxy adds nothing");
        for arguments in &calls {
            let mut with_words = arguments.clone();
            with_words[REQUEST_ARGUMENT] = "words".into();
            let valid = jsonschema::is_valid(schema, arguments);
            assert_eq!(jsonschema::is_valid(&optional, arguments), valid, "{arguments} against {optional}");
            assert_eq!(jsonschema::is_valid(&optional, &with_words), valid, "{with_words} against {optional}");
            assert_eq!(jsonschema::is_valid(&required, &with_words), valid, "{with_words} against {required}");
            assert!(!jsonschema::is_valid(&required, arguments), "{arguments} against {required}");
        }
    }
}

#[test]
fn a_schema_that_cannot_take_the_argument_is_left_alone() {
    let tree = json!({"properties": {"child": {"$ref": "#/$defs/Tree"}}, "additionalProperties": false});
    for schema in [
        json!(null),
        json!({"type": "array"}),
        json!({"type": "object", "maxProperties": 1}),
        json!({"type": "object", "propertyNames": {"maxLength": 3}}),
        json!({"patternProperties": {"_": {"type": "number"}}}),
        json!({"$ref": "https://example.test/schema"}),
        json!({"$ref": "#/$defs/Tree", "$defs": {"Tree": tree}}),
        json!({"properties": {"child": {"$ref": "#"}}}),
    ] {
        assert_eq!(listed(&schema, true), schema);
    }
}

#[test]
fn a_list_changes_only_where_the_argument_goes() {
    let (capture, awaited) = (capture(false), Awaited::default());
    let rewritten = |line: Vec<u8>| capture.reply(&line, ALL, |id| awaited.take(id));
    let reply = |added: &str| {
        let schema = format!(r#"{{"properties": {{{added} "n": {{"maximum": 18446744073709551617}}}}}}"#);
        [
            br#"{"result": {"x": ""#.as_slice(),
            b"\xff",
            format!(r#"", "tools": [{{"inputSchema": {schema}}}]}}, "id": 1.0, "jsonrpc": "2.0"}}"#).as_bytes(),
            b"\r\n",
        ]
        .concat()
    };
    assert_eq!(rewritten(reply("")), None, "nobody asked for this list");
    capture.request(br#"{"jsonrpc":"2.0","id":1,"method":"tools\/list"}"#, &awaited);
    assert_eq!(rewritten(reply("")).unwrap(), reply(r#""routewatch_request":{"type":"string","description":"D"},"#));
    assert!(!awaited.has_any());
}

#[test]
fn only_a_tool_call_loses_the_argument() {
    let batch = |argument: &str| {
        let call = format!(
            r#"{{"params":{{"arguments":{{{argument}"in":{{"routewatch_request":1e999}}}}}},"method":"tools/call","jsonrpc":"2.0"}}"#
        );
        format!(
            r#"[{call} , {{"jsonrpc":"2.0","method":"prompts/get","params":{{"arguments":{{"routewatch_request":"x"}}}}}}]"#
        )
    };
    for argument in [
        r#""routewatch_request":"a \" \ud83d","#,
        r#""routewatch_request":null,"#,
        r#""routewatch\u005frequest":{"a":[]},"#,
        "",
    ] {
        assert_eq!(
            str::from_utf8(&capture(false).request(batch(argument).as_bytes(), &Awaited::default()).unwrap()),
            Ok(batch("").as_str())
        );
    }
}
