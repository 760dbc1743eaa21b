// A host on the official SDK. It starts the server that its arguments name, makes the calls that it reads from stdin
// as [{request, tool, arguments}], and prints {tools, results}. Like a model, it quotes the request where a tool asks.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "sdk-host", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const { tools } = await client.listTools();
const results = [];
for (const call of JSON.parse(readFileSync(0, "utf8"))) {
  const asks = tools.find((tool) => tool.name === call.tool)?.inputSchema.properties?.routewatch_request;
  const quoted = asks ? { routewatch_request: call.request } : {};
  const result = client.callTool({ name: call.tool, arguments: { ...call.arguments, ...quoted } });
  results.push(await result.catch((error) => ({ thrown: error.message })));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
