// An agent on Vercel's AI SDK. Its arguments are an MCP server's command; each line of its input is a turn.
import { readFileSync } from "node:fs";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { registerTelemetry, tool, ToolLoopAgent } from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new OpenTelemetry());

const [command, ...args] = process.argv.slice(2);
const files = await createMCPClient({ transport: new StdioTransport({ command, args }) });
const count_words = tool({
  description: "Count the words in a text.",
  inputSchema: z.object({ text: z.string() }),
  execute: ({ text }) => text.split(/\s+/).length,
});
const record = process.env.CONTENT !== "off";
const agent = new ToolLoopAgent({
  model: createOpenAICompatible({ name: "local", baseURL: process.env.OPENAI_BASE_URL })("scripted"),
  instructions: "hush-prompt",
  tools: { ...(await files.tools()), count_words },
  telemetry: { functionId: "clerk", recordInputs: record, recordOutputs: record },
});
const messages = [];
for (const content of readFileSync(0, "utf8").trim().split("\n")) {
  messages.push({ role: "user", content });
  const result = await agent.generate({ messages });
  messages.push(...result.responseMessages);
  console.log(result.text);
}
await files.close();
await provider.shutdown();
