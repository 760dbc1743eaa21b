// Packs the launcher, and a package for each binary: node npm/pack.js FOLDER linux-x64=BINARY darwin-arm64=BINARY ...
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const manifest = fs.readFileSync(path.join(root, "Cargo.toml"), "utf8");
const field = (key) => manifest.match(new RegExp(`^${key} = "(.*)"`, "m"))?.[1];
const common = Object.fromEntries(["version", "description", "license", "repository"].map((key) => [key, field(key)]));
const [folder, ...binaries] = process.argv.slice(2);

function pack(about, files) {
  const draft = fs.mkdtempSync(path.join(os.tmpdir(), "routewatch-npm-"));
  fs.writeFileSync(path.join(draft, "package.json"), JSON.stringify({ ...about, ...common }, null, 2));
  for (const [name, source] of Object.entries({ ...files, LICENSE: path.join(root, "LICENSE") })) {
    fs.copyFileSync(source, path.join(draft, name));
    fs.chmodSync(path.join(draft, name), name.startsWith("routewatch") ? 0o755 : 0o644);
  }
  execFileSync("npm", ["pack", "--silent", "--pack-destination", path.resolve(folder)], { cwd: draft, stdio: "inherit" });
  fs.rmSync(draft, { recursive: true });
}

fs.mkdirSync(folder, { recursive: true });
const optionalDependencies = {};
for (const given of binaries) {
  const [, system, cpu, binary] = given.match(/^(linux|darwin|windows)-(\w+)=(.+)$/);
  const name = `routewatch-${system}-${cpu}`;
  const libc = system === "linux" ? ["glibc"] : undefined;
  const program = system === "windows" ? "routewatch.exe" : "routewatch";
  pack({ name, os: [system === "windows" ? "win32" : system], cpu: [cpu], libc }, { [program]: binary });
  optionalDependencies[name] = common.version;
}
pack(
  { name: "routewatch", type: "module", bin: "routewatch.js", engines: { node: ">=18" }, optionalDependencies },
  { "routewatch.js": path.join(root, "npm/routewatch.js"), "README.md": path.join(root, "README.md") },
);
