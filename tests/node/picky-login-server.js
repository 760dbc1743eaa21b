// An MCP server with its own authorization server, as strict as hosted ones are. Its first argument, in JSON, sets its ways.
// Only the challenge to a POST names its metadata. The login page lets in whoever `&as=` names, and a call answers with
// that name. It prints what is revoked, and POST /expire ends every access token.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

const ways = { refreshes: true, issuerPath: "", challenges: ["initialize", "tools/call"], ...JSON.parse(process.argv[2]) };
const [clients, codes, tokens, grants] = [ways.clients, {}, ways.tokens, ways.grants].map((known) => new Map(Object.entries(known ?? {})));

function isClient(request, form) {
  const basic = request.headers.authorization && atob(request.headers.authorization.slice(6)).replaceAll("+", " ").split(":").map(decodeURIComponent);
  const [id, secret] = basic ?? [form.client_id, form.client_secret];
  const method = basic ? "client_secret_basic" : secret ? "client_secret_post" : "none";
  const isRight = clients.get(id)?.token_endpoint_auth_method === method && clients.get(id).client_secret === secret;
  if (!isRight) console.log("client refused");
  return isRight;
}

function call(request, origin, body) {
  if (request.method !== "POST") return [405];
  const { id, method, params } = JSON.parse(body);
  if (ways.key && request.headers["x-api-key"] === ways.key) return [200, { jsonrpc: "2.0", id, result: {} }];
  const grant = tokens.get(request.headers.authorization?.slice(7));
  if (!grant && ways.challenges.includes(method)) {
    const scope = ways.challengeScope ? `, scope="${ways.challengeScope}"` : "";
    return [401, {}, { "www-authenticate": [ways.otherChallenge ?? [], `Bearer resource_metadata="${origin}/about"${scope}`].flat() }];
  }
  const needed = params?.arguments?.needs;
  if (needed && !grant.scope?.split(" ").includes(needed)) {
    const challenge = `Bearer error="insufficient_scope", scope="${needed}"`;
    return [403, { jsonrpc: "2.0", id, error: { code: -32000, message: "Forbidden" } }, { "www-authenticate": challenge }];
  }
  return [200, { jsonrpc: "2.0", id, result: { content: [{ type: "text", text: `served as ${grant?.as}` }] } }];
}

function answer(request, body) {
  const origin = `${ways.tls ? "https" : "http"}://${request.headers.host}`;
  const url = new URL(request.url, origin);
  const form = Object.fromEntries(request.method === "GET" ? url.searchParams : new URLSearchParams(body));
  if (ways.gateway && request.headers["x-gateway-secret"] !== ways.gateway) return [403];
  switch (url.pathname) {
    case "/about":
      return [200, { resource: origin, authorization_servers: [origin + ways.issuerPath], scopes_supported: ways.resourceScopes }];
    case `/.well-known/oauth-authorization-server${ways.issuerPath}`:
      return [200, {
        issuer: origin + (ways.namedIssuerPath ?? ways.issuerPath),
        authorization_endpoint: `${origin}/as/authorize`,
        token_endpoint: `${origin}/as/token`,
        registration_endpoint: `${origin}/as/register`,
        revocation_endpoint: `${origin}/as/revoke`,
        code_challenge_methods_supported: ["S256"],
        token_endpoint_auth_methods_supported: ["client_secret_basic", "client_secret_post", "none"],
        scopes_supported: ["admin:org", "delete:all"],
        ...ways.metadata,
      }];
    case "/as/register": {
      const client = { ...JSON.parse(body), client_id: randomUUID(), ...ways.registers };
      if (ways.unregistrable && body.includes(ways.unregistrable)) return [400, { error: "invalid_client_metadata" }];
      clients.set(client.client_id, client);
      return [201, client];
    }
    case "/as/authorize": {
      if (!clients.get(form.client_id)?.redirect_uris.includes(form.redirect_uri)) return [400];
      if (form.scope?.split(" ").includes(ways.refusedScope)) {
        return [302, {}, { location: `${form.redirect_uri}?${new URLSearchParams({ error: "invalid_scope", state: form.state })}` }];
      }
      const code = randomUUID();
      codes.set(code, form);
      return [302, {}, { location: `${form.redirect_uri}?${new URLSearchParams({ code, state: form.state })}` }];
    }
    case "/as/token": {
      if (!isClient(request, form)) return [401, { error: "invalid_client" }];
      if (form.refresh_token && ways.renewalStatus) return [ways.renewalStatus];
      const grant = codes.get(form.code) ?? grants.get(form.refresh_token);
      if (!codes.delete(form.code) && !grants.delete(form.refresh_token)) return [400, { error: "invalid_grant" }];
      const [access_token, refresh_token] = [randomUUID(), ways.refreshes ? randomUUID() : undefined];
      tokens.set(access_token, grant);
      if (refresh_token) grants.set(refresh_token, grant);
      return [200, { access_token, refresh_token, expires_in: 3600, token_type: "Bearer", ...ways.tokenFields }];
    }
    case "/as/revoke":
      if (!isClient(request, form)) return [401, { error: "invalid_client" }];
      console.log(`revoked ${form.token_type_hint} of ${(tokens.get(form.token) ?? grants.get(form.token))?.as}`);
      return [200];
    case "/expire":
      tokens.clear();
      return [200];
    default:
      return url.pathname.toLowerCase().startsWith("/mcp") ? call(request, origin, body) : [404];
  }
}

async function serve(request, reply) {
  const [status, body, headers] = answer(request, await text(request));
  const plain = JSON.stringify(body ?? {});
  if (ways.compresses) reply.setHeader("content-encoding", "gzip");
  reply.writeHead(status, { "content-type": "application/json", ...headers }).end(ways.compresses ? gzipSync(plain) : plain);
}

const server = ways.tls ? https.createServer({ key: readFileSync("key.pem"), cert: readFileSync("cert.pem") }, serve) : http.createServer(serve);
server.listen(0, "127.0.0.1", () => console.log(`${ways.tls ? "https" : "http"}://127.0.0.1:${server.address().port}/mcp`));
