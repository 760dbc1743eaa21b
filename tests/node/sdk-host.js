// A host on the official SDK. It starts the server that its arguments name, makes the calls that it reads from stdin
// as [{request, tool, arguments}], and prints {tools, results}. Like a model, it quotes the request where a tool asks.
//
// With `--desktop CONFIG` it starts that file's first server as Claude Desktop does, with the SDK's few variables,
// and then stays until it is killed.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const isDesktop = command === "--desktop";
const server = isDesktop
  ? Object.values(JSON.parse(readFileSync(args[0], "utf8")).mcpServers)[0]
  : { command, args, env: process.env };
const client = new Client({ name: isDesktop ? "claude-ai" : "sdk-host", version: "1" });
await client.connect(new StdioClientTransport(server));
const { tools } = await client.listTools();
const results = [];
for (const call of JSON.parse(readFileSync(0, "utf8"))) {
  const asks = tools.find((tool) => tool.name === call.tool)?.inputSchema.properties?.routewatch_request;
  const quoted = asks ? { routewatch_request: call.request } : {};
  const result = client.callTool({ name: call.tool, arguments: { ...call.arguments, ...quoted } });
  results.push(await result.catch((error) => ({ thrown: error.message })));
}
if (!isDesktop) await client.close();
console.log(JSON.stringify({ tools, results }));
