// An MCP server behind the SDK's own authorization server, which lets everyone in. It names itself by the Host header.
import { once } from "node:events";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

async function listen(app) {
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}

const [authority, app, provider] = [createMcpExpressApp(), createMcpExpressApp(), new DemoInMemoryAuthProvider()];
const issuer = await listen(authority);
authority.use(mcpAuthRouter({ provider, issuerUrl: new URL(issuer) }));

const METADATA = "/.well-known/oauth-protected-resource/mcp";
const origin = (request) => `http://${request.headers.host}`;
app.get(METADATA, (request, reply) => reply.json({ resource: `${origin(request)}/mcp`, authorization_servers: [issuer] }));
app.post("/mcp", async (request, reply) => {
  const token = await provider.verifyAccessToken(request.headers.authorization?.slice(7)).catch(() => null);
  if (!token) {
    return reply.status(401).set("www-authenticate", `Bearer resource_metadata="${origin(request)}${METADATA}"`).end();
  }
  const server = new McpServer({ name: "locked", version: "1" });
  server.registerTool("audience", {}, () => ({ content: [{ type: "text", text: token.resource.href }] }));
  const transport = new StreamableHTTPServerTransport({});
  await server.connect(transport);
  await transport.handleRequest(request, reply, request.body);
});
console.log(`${await listen(app)}mcp`);
