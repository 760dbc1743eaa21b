// Opens a page in Chromium, takes some steps there, and prints what it then shows as JSON: browser.js URL [STEP=VALUE...].
// A fault is anything that the page loads, logs, runs unasked or lets overflow.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const PHONE = { width: 360, height: 740 };
const [url, ...rest] = process.argv.slice(2);
const wanted = rest.map((step) => step.split("="));
const password = wanted.find(([name]) => name === "password")?.[1];
const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid() !== 0,
  args: ["--no-proxy-server", "--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage({ httpCredentials: password && { username: "", password } });
const faults = [];
page.on("dialog", (dialog) => faults.push("a dialog") && dialog.dismiss());
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.text().startsWith("Failed to load resource") || faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(url.split(/[?#]/)[0]) || faults.push(request.url()));

async function tabTo(name) {
  for (let presses = 0; presses < 500; presses++) {
    if ((await page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")) === name) return;
    await page.keyboard.press("Tab");
  }
  throw new Error(`Tab does not reach ${name}`);
}

const loading = (action) => Promise.all([page.waitForEvent("load"), action()]);
const saved = () => page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
const button = (name, place = 0) => page.getByRole("button", { name, exact: true }).nth(place);

async function enter(field, words) {
  await tabTo(field);
  await page.keyboard.type(words);
  await loading(() => page.keyboard.press("Enter"));
}

const looks = [];
const shown = (selector) => page.locator(`${selector}:visible`).allTextContents();
const pressed = () => page.locator(".label [aria-pressed=true], .label option:checked:not([value=''])").allTextContents();

const steps = {
  // Notes what the list of turns shows now, so that one visit can tell a whole story.
  look: async () => {
    const [text, count] = await Promise.all(["body", "#count"].map((part) => page.locator(part).innerText()));
    looks.push({ text, count, said: await shown(".said"), servers: await shown(".pair > small:first-child"), pressed: await pressed() });
    if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) faults.push("it is wider than its window");
  },
  width: (width) => page.setViewportSize({ ...PHONE, width: Number(width) }),
  key: (name) => page.keyboard.press(name).then(saved),
  keys: (letters) => page.keyboard.type(letters).then(saved),
  find: (words) => steps.type(words).then(() => loading(() => page.keyboard.press("Enter"))),
  tools: () => page.getByLabel("Another tool").first().click(),
  others: () => page.locator(".turns summary:visible").first().click(),
  more: async () => {
    for (const more of await page.locator(".long > button:visible").all()) await more.click();
  },
  password: () => {},
  phone: () => page.setViewportSize(PHONE),
  search: (words) => enter("Search turns", words),
  since: (words) => enter("Since", words),
  type: (words) => page.getByLabel("Search turns").fill(words),
  show: (which) => loading(() => page.getByLabel("Which turns").selectOption(which)),
  link: (text) => loading(() => page.getByRole("link", { name: text }).first().click()),
  submit: (name) => loading(() => button(name).click()),
  unfold: (words = "dismissed") => page.locator("summary", { hasText: words }).first().click(),
  // A link to a part of the same page.
  jump: (text) => page.getByRole("link", { name: text }).first().click(),
  row: (server) => page.locator(".row", { hasText: server }).locator("td:visible").last().click(),
  everything: () => page.evaluate("document.querySelectorAll('details:not(#turns *)').forEach((fold) => (fold.open = true))"),
  paste: () => page.getByLabel("Search turns").press("ControlOrMeta+v"),
  noClipboard: () => page.evaluate("delete Navigator.prototype.clipboard"),
  reload: () => page.reload(),
  back: () => page.goBack(),
  press: (name) => tabTo(name).then(() => page.keyboard.press("Enter")).then(saved),
  second: (name) => button(name, 1).click().then(saved),
  double: (name) => button(name).dblclick({ delay: 60 }).then(saved),
  other: (tool) => page.getByLabel("Another tool").first().selectOption(tool).then(saved),
  fumble: () => page.getByLabel("Another tool").first().dblclick().then(() => page.keyboard.press("Escape")),
  // The next request to save something gets no answer.
  hang: () => page.route("**/v1/**", () => {}, { times: 1 }),
  desktop: () => page.setViewportSize({ width: 1280, height: 800 }),
  narrow: () => page.setViewportSize({ width: 320, height: 640 }),
  picture: (path) => page.screenshot({ path, fullPage: true }),
};

// No chart may be squashed, and no figure may need scrolling sideways.
async function checkLayout() {
  const { width } = page.viewportSize();
  const parts = page.locator(":is(.chart, .chart text, .dates span, .periods a, .result, .plain td, .row > *, .command *):visible");
  const boxes = await parts.evaluateAll((all) => all.map((part) => [part.textContent, part.matches(".chart"), part.getBoundingClientRect()]));
  for (const [text, isChart, { left, right, height }] of boxes) {
    if (left < 0 || right > width) faults.push(`out of sight: ${text}`);
    if (isChart && height < 80) faults.push("a low chart");
  }
  if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) faults.push(`it is wider than ${width} pixels`);
}

// The servers whose rows are wholly on the first screen, and have a mark.
const MARKED = `[...document.querySelectorAll(".row")]
  .filter((row) => row.checkVisibility() && row.getBoundingClientRect().bottom + scrollY <= innerHeight)
  .filter((row) => getComputedStyle(row).boxShadow !== "none" && row.querySelector(".badge"))
  .map((row) => row.querySelector("th").textContent)`;

await page.goto(url);
for (const [name, value] of wanted) await steps[name](value);
await checkLayout();
const seen = {
  text: await page.locator("body").innerText(),
  query: new URL(page.url()).search,
  fields: await page.evaluate("Object.fromEntries(new FormData(document.forms.view))"),
  turns: await page.locator(".turns > li:visible").count(),
  pressed: await pressed(),
  looks,
  problems: await page.locator(".turns > li:has(.problem) .said q").allTextContents(),
  marked: await page.evaluate(MARKED),
  height: await page.evaluate("document.documentElement.scrollHeight"),
  selected: await page.evaluate("getSelection().toString().trim()"),
  backgrounds: [],
};
await page.setViewportSize(PHONE);
for (const colorScheme of ["light", "dark"]) {
  await page.emulateMedia({ colorScheme });
  seen.backgrounds.push(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
}
await checkLayout();
if (await page.locator("#planted, img").count()) faults.push("text became markup");
await browser.close();
console.log(JSON.stringify({ ...seen, faults }));
