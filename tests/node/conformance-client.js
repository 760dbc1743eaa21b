// The client that the conformance suite starts: a host that runs `wrap --url`, and a user who runs each `login` that an
// error asks for. It speaks no HTTP itself, except as the browser. ROUTEWATCH names the program.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const { ROUTEWATCH, MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_PROTOCOL_VERSION: version = "2025-11-25" } = process.env;
const [url, context] = [process.argv.at(-1), JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}")];
const start = (words) => spawn(ROUTEWATCH, words, { stdio: ["pipe", "pipe", "inherit"], env: { ...process.env, SECRET: context.client_secret } });

async function logIn(scope) {
  const client = context.client_id
    ? ["--client-id", context.client_id, "--client-secret-env", "SECRET"]
    : ["--client-metadata-url", "https://conformance-test.local/client-metadata.json"];
  const login = start(["login", url, ...client, ...(scope ? ["--scope", scope] : [])]);
  createInterface(login.stdout).on("line", (line) => line.startsWith("  http") && fetch(line.trim()));
  if ((await once(login, "exit"))[0] !== 0) throw new Error("the login failed");
}

const wrap = start(["wrap", "--url", url]);
const send = (message) => wrap.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const waiting = [];
createInterface(wrap.stdout).on("line", (line) => {
  const message = JSON.parse(line);
  if (message.method === "elicitation/create") {
    const fields = Object.entries(message.params.requestedSchema.properties).map(([name, field]) => [name, field.default]);
    send({ id: message.id, result: { action: "accept", content: Object.fromEntries(fields) } });
  } else if (!message.method) {
    waiting[message.id](message);
  }
});

const [clientInfo, capabilities] = [{ name: "host", version: "1" }, { elicitation: {} }];
const hasSession = version < "2026";
const about = { protocolVersion: version, clientInfo, clientCapabilities: capabilities };
const _meta = hasSession ? undefined : Object.fromEntries(Object.entries(about).map(([key, value]) => [`io.modelcontextprotocol/${key}`, value]));

let logins = 0;
async function ask(method, params) {
  const { result, error } = await new Promise((settle) => send({ id: waiting.push(settle) - 1, method, params: { ...params, _meta } }));
  if (result?.resultType === "input_required") {
    const answers = Object.keys(result.inputRequests ?? {}).map((key) => [key, { action: "accept", content: { confirmed: true } }]);
    return ask(method, { ...params, inputResponses: Object.fromEntries(answers), requestState: result.requestState });
  }
  if (!error) return result;
  if (error.data?.supported?.includes(version)) return ask(method, params);
  if (!error.message.includes("`routewatch login") || ++logins > 3) throw new Error(error.message);
  await logIn(error.message.match(/--scope "(.*?)"/)?.[1]);
  return ask(method, params);
}

try {
  if (hasSession) {
    await ask("initialize", { protocolVersion: version, capabilities, clientInfo });
    send({ method: "notifications/initialized" });
  }
  const { tools = [] } = await ask("tools/list");
  const calls = context.toolCalls ?? {
    tools_call: [{ name: "add_numbers", arguments: { a: 1, b: 2 } }],
    "json-schema-ref-no-deref": [],
    "json-schema-2020-12-preservation": [{ name: "json_schema_echo", arguments: { schema: tools[0]?.inputSchema } }],
  }[scenario] ?? tools.map(({ name }) => ({ name, arguments: {} }));
  for (const call of calls) await ask("tools/call", call);
} finally {
  wrap.stdin.end();
  await once(wrap, "exit");
}
