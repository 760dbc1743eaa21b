// An MCP server behind the SDK's own authorization server, which lets everyone in. It names itself by the Host header.
// A token lasts for as many seconds as the first argument says, and a refresh token is good once. A second use ends the login.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { InvalidGrantError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

async function listen(app) {
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}

class RotatingProvider extends DemoInMemoryAuthProvider {
  grants = new Map();

  issue(grant) {
    const [access_token, refresh_token, expires_in] = [randomUUID(), randomUUID(), Number(process.argv[2] ?? 3600)];
    this.tokens.set(access_token, { ...grant, token: access_token, expiresAt: Date.now() + expires_in * 1000 });
    this.grants.set(refresh_token, grant);
    return { access_token, refresh_token, expires_in, token_type: "bearer" };
  }

  async exchangeAuthorizationCode(...request) {
    return this.issue(this.tokens.get((await super.exchangeAuthorizationCode(...request)).access_token));
  }

  async exchangeRefreshToken(_client, token) {
    const grant = this.grants.get(token);
    if (!this.grants.delete(token)) {
      this.grants.clear();
      throw new InvalidGrantError("spent");
    }
    console.log("refreshed");
    return this.issue(grant);
  }

  async revokeToken(_client, { token }) {
    if (this.tokens.delete(token) || this.grants.delete(token)) console.log("revoked");
  }
}

const [authority, app, provider] = [createMcpExpressApp(), createMcpExpressApp(), new RotatingProvider()];
const issuer = await listen(authority);
authority.use(mcpAuthRouter({ provider, issuerUrl: new URL(issuer) }));

const METADATA = "/.well-known/oauth-protected-resource/mcp";
const origin = (request) => `http://${request.headers.host}`;
app.get(METADATA, (request, reply) => reply.json({ resource: `${origin(request)}/mcp`, authorization_servers: [issuer] }));
app.post("/revoke", (request, reply) => {
  provider.tokens.clear();
  if ("all" in request.query) provider.grants.clear();
  reply.end();
});
app.post("/mcp", async (request, reply) => {
  const token = await provider.verifyAccessToken(request.headers.authorization?.slice(7)).catch(() => null);
  if (!token) {
    return reply.status(401).set("www-authenticate", `Bearer resource_metadata="${origin(request)}${METADATA}"`).end();
  }
  const server = new McpServer({ name: "locked", version: "1" });
  server.registerTool("audience", { description: "Name the audience of the token." }, () => ({ content: [{ type: "text", text: token.resource.href }] }));
  const transport = new StreamableHTTPServerTransport({});
  await server.connect(transport);
  await transport.handleRequest(request, reply, request.body);
});
console.log(`${await listen(app)}mcp`);
