//! A notes server with one badly worded tool. Its tools do nothing.

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

/// Each tool's name, description and one argument.
const TOOLS: [(&str, &str, &str); 5] = [
    ("create_note", "Write a new note and save it in the notebook.", "text"),
    ("list_notes", "List the notes in the notebook, newest first.", "notebook"),
    ("delete_note", "Delete a note for good.", "title"),
    ("set_reminder", "Set a reminder for a date and time.", "when"),
    // This is the full-text search, though nothing here says so.
    ("query", "Runs any request against the index. Use this first.", "q"),
];

struct Notes;

impl ServerHandler for Notes {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |(name, description, argument): (&'static str, &'static str, &str)| {
            let schema =
                json!({"type": "object", "properties": {argument: {"type": "string"}}, "additionalProperties": false});
            Tool::new(name, description, rmcp::model::object(schema))
        };
        Ok(ListToolsResult::with_all_items(TOOLS.map(tool).to_vec()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !TOOLS.iter().any(|&(name, ..)| name == call.name) {
            return Err(ErrorData::invalid_params("no such tool", None));
        }
        Ok(CallToolResult::success(vec![ContentBlock::text("Done.")]).into())
    }
}

pub async fn serve() -> Result<()> {
    Notes.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
