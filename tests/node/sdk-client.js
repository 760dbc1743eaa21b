// The official client: sdk-client.js everything|login ADDRESS|COMMAND... It prints what it saw as JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [scenario, server, ...args] = process.argv.slice(2);
const client = new Client({ name: "sdk-client", version: "1" }, { capabilities: { sampling: {}, elicitation: {} } });
const call = async (name, values, options) =>
  (await client.callTool({ name, arguments: values }, undefined, options)).content.map(({ text }) => text).join("");

function transport(options) {
  if (!server.startsWith("http")) return new StdioClientTransport({ command: server, args, env: process.env });
  return new (server.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(server), options);
}

async function everything() {
  const sample = { role: "assistant", model: "m", content: { type: "text", text: "a sample" } };
  client.setRequestHandler(CreateMessageRequestSchema, () => sample);
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "an answer" } }));
  await client.connect(transport());
  const echo = (await client.listTools()).tools.find(({ name }) => name === "echo");
  const quote = echo.inputSchema.properties.routewatch_request ? { routewatch_request: "say hi" } : {};
  const { uri } = (await client.listResources()).resources[0];
  const [progress, cancel, slow] = [[], new AbortController(), "trigger-long-running-operation"];
  await call(slow, { duration: 0.6, steps: 3 }, { onprogress: (step) => progress.push(step.progress) });
  const aborts = { signal: cancel.signal, onprogress: () => cancel.abort() };
  await call(slow, { duration: 600, steps: 6000 }, aborts).catch(() => {});
  return {
    after_cancelling: await call("echo", { message: "on" }),
    echo: await call("echo", { message: "hi", ...quote }),
    resource: (await client.readResource({ uri })).contents[0].text.length > 0,
    prompt: (await client.getPrompt({ name: "simple-prompt" })).messages.length > 0,
    // The SDK drops a last step that comes together with the result.
    progress: progress.slice(0, 2),
    sampled: (await call("trigger-sampling-request", { prompt: "?" })).includes("a sample"),
    elicited: (await call("trigger-elicitation-request", {})).includes("an answer"),
  };
}

async function login() {
  const kept = {};
  const redirectUrl = "http://127.0.0.1/callback";
  const authProvider = {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => kept.client,
    saveClientInformation: (information) => (kept.client = information),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    redirectToAuthorization: async (url) => (kept.back = (await fetch(url, { redirect: "manual" })).headers.get("location")),
  };
  const first = transport({ authProvider });
  await client.connect(first).catch(() => first.finishAuth(new URL(kept.back).searchParams.get("code")));
  await client.connect(transport({ authProvider }));
  return { token_for: await call("audience", {}) };
}

console.log(JSON.stringify(await { everything, login }[scenario]()));
await client.close();
