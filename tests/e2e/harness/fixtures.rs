//! A server on rmcp with the tools, resources and prompts that the official conformance suite asks for.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

const TOOLS: &str = "test_simple_text test_image_content test_audio_content test_embedded_resource \
    test_multiple_content_types test_tool_with_logging test_error_handling test_tool_with_progress test_sampling \
    test_elicitation test_elicitation_sep1034_defaults test_elicitation_sep1330_enums";
const PROMPTS: &str =
    "test_simple_prompt test_prompt_with_arguments test_prompt_with_embedded_resource test_prompt_with_image";

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn words(text: impl ToString) -> Value {
    json!({"type": "text", "text": text.to_string()})
}

fn media(kind: &str, format: &str) -> Value {
    json!({"type": kind, "data": "AAAA", "mimeType": format!("{kind}/{format}")})
}

fn embedded(uri: &Value) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "A resource."}})
}

fn form(tool: &str) -> Value {
    let titled = json!([{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]);
    match tool {
        "test_elicitation_sep1034_defaults" => json!({
            "name": {"type": "string", "default": "John Doe"},
            "age": {"type": "integer", "default": 30},
            "score": {"type": "number", "default": 95.5},
            "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
            "verified": {"type": "boolean", "default": true},
        }),
        "test_elicitation_sep1330_enums" => json!({
            "untitledSingle": {"type": "string", "enum": ["a", "b"]},
            "titledSingle": {"type": "string", "oneOf": titled},
            "legacyEnum": {"type": "string", "enum": ["a", "b"], "enumNames": ["A", "B"]},
            "untitledMulti": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
            "titledMulti": {"type": "array", "items": {"anyOf": titled}},
        }),
        _ => json!({"username": {"type": "string"}, "email": {"type": "string"}}),
    }
}

async fn ask(context: &Context, method: &str, params: Value) -> Value {
    words(json!(context.peer.send_request(typed(json!({"method": method, "params": params}))).await.unwrap()))
}

async fn notify_thrice(context: &Context, method: &str, params: impl Fn(u32) -> Value) -> Value {
    for step in [0, 50, 100] {
        context.peer.send_notification(typed(json!({"method": method, "params": params(step)}))).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    words("Done.")
}

struct Fixtures;

#[allow(deprecated, reason = "the suite tests the older protocol's logging and subscriptions")]
impl ServerHandler for Fixtures {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(typed(
            json!({"tools": {}, "prompts": {}, "resources": {"subscribe": true}, "logging": {}, "completions": {}}),
        ))
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Answer<ListToolsResult> {
        let plain = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
        let modern = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
            "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
            "additionalProperties": false,
        });
        let tools = TOOLS.split(' ').map(|name| (name, plain.clone())).chain([("json_schema_2020_12_tool", modern)]);
        Ok(ListToolsResult::with_all_items(
            tools.map(|(name, schema)| Tool::new(name, "A fixture.", object(schema))).collect(),
        ))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
        Some(Tool::new(name.to_owned(), "A fixture.", object(schema)))
    }

    async fn call_tool(&self, call: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        let (arguments, resource) = (json!(call.arguments), embedded(&"test://embedded-resource".into()));
        let content = match call.name.as_ref() {
            _ if arguments.get("routewatch_request").is_some() => {
                return Err(ErrorData::invalid_params("captured", None));
            }
            "test_image_content" => vec![media("image", "png")],
            "test_audio_content" => vec![media("audio", "wav")],
            "test_embedded_resource" => vec![resource],
            "test_multiple_content_types" => vec![words("Three."), media("image", "png"), resource],
            "test_tool_with_logging" => {
                vec![
                    notify_thrice(&context, "notifications/message", |step| json!({"level": "info", "data": step}))
                        .await,
                ]
            }
            "test_tool_with_progress" => {
                let progress =
                    |step| json!({"progressToken": context.meta.get_progress_token(), "progress": step, "total": 100});
                vec![notify_thrice(&context, "notifications/progress", progress).await]
            }
            "test_sampling" => {
                let messages = json!([{"role": "user", "content": words(&arguments["prompt"])}]);
                vec![ask(&context, "sampling/createMessage", json!({"messages": messages, "maxTokens": 100})).await]
            }
            tool if tool.starts_with("test_elicitation") => {
                let schema = json!({"type": "object", "properties": form(tool)});
                vec![ask(&context, "elicitation/create", json!({"message": "Who?", "requestedSchema": schema})).await]
            }
            _ => vec![words(arguments)],
        };
        let content = typed(content.into());
        Ok(if call.name == "test_error_handling" {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }

    async fn list_resources(&self, _: Option<PaginatedRequestParams>, _: Context) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(typed(
            json!([{"uri": "test://static-text", "name": "text", "description": "A text."}]),
        )))
    }

    async fn read_resource(&self, read: ReadResourceRequestParams, _: Context) -> Answer<ReadResourceResponse> {
        let content = match read.uri.as_str() {
            uri @ "test://static-binary" => json!({"uri": uri, "mimeType": "image/png", "blob": "AAAA"}),
            uri => json!({"uri": uri, "mimeType": "text/plain", "text": format!("The text of {uri}.")}),
        };
        Ok(ReadResourceResult::new(vec![typed(content)]).into())
    }

    async fn list_prompts(&self, _: Option<PaginatedRequestParams>, _: Context) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(
            PROMPTS.split(' ').map(|name| typed(json!({"name": name, "description": "A fixture."}))).collect(),
        ))
    }

    async fn get_prompt(&self, prompt: GetPromptRequestParams, _: Context) -> Answer<GetPromptResponse> {
        let arguments = json!(prompt.arguments);
        let content = match prompt.name.as_str() {
            "test_prompt_with_embedded_resource" => embedded(&arguments["resourceUri"]),
            "test_prompt_with_image" => media("image", "png"),
            _ => words(arguments),
        };
        Ok(GetPromptResult::new(vec![typed(json!({"role": "user", "content": content}))]).into())
    }

    async fn set_level(&self, _: SetLevelRequestParams, _: Context) -> Answer<()> {
        Ok(())
    }

    async fn subscribe(&self, _: SubscribeRequestParams, _: Context) -> Answer<()> {
        Ok(())
    }

    async fn unsubscribe(&self, _: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        Ok(())
    }
}

/// Returns its address. It runs until the tests end.
pub fn start() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let sessions = Arc::new(LocalSessionManager::default());
            let service = StreamableHttpService::new(|| Ok(Fixtures), sessions, StreamableHttpServerConfig::default());
            axum::serve(
                tokio::net::TcpListener::from_std(listener).unwrap(),
                axum::Router::new().nest_service("/mcp", service),
            )
            .await
        })
    });
    url
}
