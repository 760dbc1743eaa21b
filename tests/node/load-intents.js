// Loads an intents file, fails if it breaks a rule of the format, and prints it as JSON.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parse } from "yaml";

const path = process.argv[2];
const text = readFileSync(path, "utf8");
const suite = path.endsWith(".json") ? JSON.parse(text) : parse(text);
if (!path.endsWith(".json")) assert.deepEqual(parse(text, { version: "1.1" }), suite);

const isText = (value) => typeof value === "string" && value.trim() !== "";
assert(suite.server === undefined || isText(suite.server), "server is a command line");
assert([undefined, "host", "select"].includes(suite.mode), "mode is host or select");
assert(Object.values(suite.tiers ?? {}).every((tier) => ["read", "write", "destructive"].includes(tier)));
assert(Array.isArray(suite.intents) && suite.intents.length > 0, "intents is a list, and not empty");
for (const intent of suite.intents) {
  assert(isText(intent.query) && isText(intent.expect), "an intent has a query and an expect");
  assert([intent.id, intent.note].every((value) => value === undefined || isText(value)));
  assert(suite.mode !== "select" || intent.expect !== "none", "mode select cannot expect none");
}
const ids = suite.intents.map((intent, place) => intent.id ?? `intent-${place + 1}`);
assert.equal(new Set(ids).size, ids.length, "ids are unique");
console.log(JSON.stringify(suite));
