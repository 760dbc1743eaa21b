//! A server whose tools do nothing. Claude Code is offered a question's tools through it, and the demo wraps it.

use std::path::Path;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

/// What Claude Code puts before the names of the stub's tools.
pub const PREFIX: &str = "mcp__s__";

struct Stub(Vec<Tool>);

impl ServerHandler for Stub {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.clone()))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResult::success(vec![ContentBlock::text("Done.")]).into())
    }
}

/// Serves on stdio the tools that a JSON file lists.
pub async fn serve(listing: &Path) -> Result<()> {
    Stub(serde_json::from_slice(&std::fs::read(listing)?)?).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
