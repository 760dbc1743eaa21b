// Answers any call over TLS with its HTTP version and its arguments. It reads key.pem and cert.pem, and prints each connection.
import { readFileSync } from "node:fs";
import { createSecureServer } from "node:http2";
import { json } from "node:stream/consumers";

const options = { key: readFileSync("key.pem"), cert: readFileSync("cert.pem"), allowHTTP1: true };
const server = createSecureServer(options, async (request, reply) => {
  const { id, params } = await json(request);
  reply.setHeader("content-type", "application/json");
  reply.end(JSON.stringify({ jsonrpc: "2.0", id, result: { http: request.httpVersion, arguments: params.arguments } }));
});
server.on("secureConnection", () => console.log("connected"));
server.listen(0, "127.0.0.1", () => console.log(`https://127.0.0.1:${server.address().port}/mcp`));
