// Opens a page in Chromium and prints what it shows as JSON: browser.js URL [password=P] [search=WORDS] [label=TOOL].
// It uses only the keyboard. A fault is anything that the page loads, logs, runs unasked or lets overflow.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, ...rest] = process.argv.slice(2);
const steps = Object.fromEntries(rest.map((step) => step.split("=")));
const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid() !== 0,
  args: ["--no-proxy-server", "--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage({ httpCredentials: steps.password && { username: "", password: steps.password } });
const faults = [];
page.on("dialog", (dialog) => faults.push("a dialog") && dialog.dismiss());
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));

async function tabTo(name) {
  for (let presses = 0; presses < 500; presses++) {
    if ((await page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")) === name) return;
    await page.keyboard.press("Tab");
  }
  throw new Error(`Tab does not reach ${name}`);
}

await page.goto(url);
if (steps.search) {
  await tabTo("Search turns");
  await page.keyboard.type(steps.search);
  await Promise.all([url.startsWith("http") && page.waitForURL(/q=/), page.keyboard.press("Enter")]);
}
if (steps.label) {
  if ((await page.locator(".label").first().getByText(steps.label, { exact: true }).count()) === 0) {
    await tabTo("other…");
    await page.keyboard.press("Enter");
  }
  await tabTo(steps.label);
  await page.keyboard.press("Enter");
  await page.locator("[aria-pressed=true]").waitFor();
  await page.reload();
}
const seen = {
  text: await page.locator("body").innerText(),
  turns: await page.locator(".turns > li:visible").count(),
  pressed: await page.locator("[aria-pressed=true]").allTextContents(),
  backgrounds: [],
};
await page.setViewportSize({ width: 360, height: 740 });
for (const colorScheme of ["light", "dark"]) {
  await page.emulateMedia({ colorScheme });
  seen.backgrounds.push(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
}
if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) faults.push("it is wider than a phone");
if (await page.locator("#planted, img").count()) faults.push("text became markup");
await browser.close();
console.log(JSON.stringify({ ...seen, faults }));
