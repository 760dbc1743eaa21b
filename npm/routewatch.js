#!/usr/bin/env node
// Runs the binary from this platform's package. It gets the host's own pipes, so no message passes through Node.js.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";

const isWindows = process.platform === "win32";
const name = `routewatch-${isWindows ? "windows" : process.platform}-${process.arch}`;

function fail(problem) {
  // A hook that fails can block the user's prompt.
  if (process.argv[2] === "hook") process.exit(0);
  console.error(`routewatch: ${problem}`);
  process.exit(127);
}

function find() {
  try {
    return createRequire(import.meta.url).resolve(`${name}/routewatch${isWindows ? ".exe" : ""}`);
  } catch {
    return fail(`the package ${name} is not installed. Install again with optional dependencies, or build routewatch with cargo.`);
  }
}

const program = find();
const words = process.argv.slice(2);
if (process.execve && !isWindows) process.execve(program, [program, ...words], process.env);

const child = spawn(program, words, { stdio: "inherit", windowsHide: true });
const signals = isWindows ? ["SIGINT"] : ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
// On Windows Ctrl-C reaches the child by itself, and `kill` would leave it no time to finish.
for (const signal of signals) process.on(signal, () => isWindows || child.kill(signal));
child.on("error", (error) => fail(`cannot start ${program}: ${error.message}`));
child.on("exit", (code, signal) => {
  if (!signal) process.exit(code);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
});
