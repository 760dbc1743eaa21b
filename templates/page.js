const PATIENCE = 8000;
const form = document.getElementById("view");
const isFile = form !== null && "file" in form.dataset;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The search in a file, which has no monitor to do it. It follows `search.rs`.

function termsOf(typed) {
  const pattern = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/['‘’`]/g, "['‘’`]");
  const terms = typed.split(/["“”„«»]/).flatMap((part, place) => {
    const words = part.split(/\s+/).map((word) => pattern(word.replace(/^['‘’`]+|['‘’`]+$/g, ""))).filter(Boolean);
    return place % 2 ? words.join("['‘’`]?\\s+['‘’`]?") : words;
  });
  return terms.filter(Boolean).map((term) => new RegExp(term, "giu"));
}

function beginsWord(text, at) {
  return at === 0 || !/^([a-zA-Z][a-z]|\d\d|[A-Z][A-Z](?![a-z]))/.test(text.slice(at - 1, at + 2));
}

function filterFile() {
  const chosen = new URLSearchParams(location.search);
  for (const name of ["q", "show", "finding"]) form.elements[name].value = chosen.get(name) ?? "";
  const { q, show, finding } = form.elements;
  const [terms, turns] = [termsOf(q.value), all(".turns > li")];
  const has = (text, term) => [...text.matchAll(term)].some(({ index }) => beginsWord(text, index));
  for (const turn of turns) {
    const { names, findings } = turn.dataset;
    const texts = [turn.querySelector(".said").textContent, names];
    const isWanted = (!show.value || turn.querySelector(`[data-${show.value}]`)) && findings.includes(finding.value);
    turn.hidden = !isWanted || !terms.every((term) => texts.some((text) => has(text, term)));
  }
  const shown = turns.filter((turn) => !turn.hidden).length;
  if (shown < turns.length) document.getElementById("count").textContent = `${shown} of this file's ${turns.length}`;
  document.getElementById("no-turns").hidden = shown > 0;
  const title = document.getElementById(`finding-${finding.value}`)?.querySelector("h3").textContent;
  document.getElementById("narrowed").hidden = !title;
  document.querySelector("#narrowed span").textContent = title;
}

// Saving labels and dismissals.

let saving = Promise.resolve();
const undoings = [];
const undo = () => undoings.pop()?.();

// Each change waits for the one before it, so that keys can be pressed faster than the monitor answers.
function enqueue(group, change) {
  group.ariaBusy = "true";
  saving = saving.then(change).finally(() => (group.ariaBusy = "false"));
}

function say(group, text, className = "soft") {
  Object.assign(group.querySelector("[role=status]"), { className, textContent: text });
}

// Without the user name that the page's own address may have, which `fetch` refuses.
const address = (path) => new URL(path, location.origin + location.pathname);

// What came of it is said in `group`, and stays there until that one is tried again.
async function save(group, path, body) {
  say(group, "Saving…");
  try {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const reply = await fetch(address(path), { ...request, signal: AbortSignal.timeout(PATIENCE) });
    if (!reply.ok) throw new Error((await reply.json()).error);
    say(group, "");
    refresh();
    return true;
  } catch (error) {
    const unanswered = ["TimeoutError", "TypeError"].includes(error.name);
    say(group, `Not saved: ${unanswered ? "the monitor did not answer. Try again." : error.message}`, "problem");
    return false;
  }
}

// A label is a tool's name, "" for none of the tools, or undefined if there is no label.
function showLabel(group) {
  const { label, server } = group.dataset;
  const [buttons, select] = [all("button", group), group.querySelector("select")];
  for (const button of buttons) button.ariaPressed = String(button.dataset.tool === label);
  const listed = all("template[data-server]").find((list) => list.dataset.server === server)?.content.children ?? [];
  const tools = new Set([...listed].map((option) => option.value).concat(label ?? []));
  for (const button of buttons) tools.delete(button.dataset.tool);
  select.replaceChildren(select.options[0], ...[...tools].map((tool) => new Option(tool, tool)));
  select.value = tools.has(label) ? label : "";
}

async function saveLabel(group, label) {
  const [turn, ...alike] = JSON.parse(group.dataset.turns);
  const body = { turn, alike, server: group.dataset.server, tool: label || null, remove: label === undefined };
  const isSaved = await save(group, "v1/labels", body);
  if (isSaved && label === undefined) delete group.dataset.label;
  else if (isSaved) group.dataset.label = label;
  showLabel(group);
  return isSaved;
}

function giveLabel(group, label) {
  enqueue(group, async () => {
    const before = group.dataset.label;
    if (await saveLabel(group, label)) undoings.push(() => (goTo(group), saveLabel(group, before)));
  });
}

async function saveDismissal(button, remove) {
  const isSaved = await save(button.parentElement, "v1/dismissals", { ...JSON.parse(button.dataset.dismissal), remove });
  if (isSaved) [button.ariaPressed, button.textContent] = [String(!remove), remove ? "Dismiss" : "Bring back"];
  return isSaved;
}

function toggleDismissal(button) {
  const [remove, { id }] = [button.ariaPressed === "true", button.closest(".finding")];
  // By then the finding has a new card, in another list.
  const takeBack = () => saveDismissal(document.querySelector(`#${id} [data-dismissal]`) ?? button, !remove);
  enqueue(button.parentElement, async () => (await saveDismissal(button, remove)) && undoings.push(takeBack));
}

// Keeping the counts and the findings true. The list of turns stays as it is, so that nothing moves under the reader.

let isStale = false;

async function refresh() {
  const count = document.getElementById("count");
  isStale = true;
  if (count.ariaBusy === "true") return;
  count.ariaBusy = "true";
  try {
    while (isStale) {
      isStale = false;
      const reply = await fetch(address(location.search), { headers: { accept: "text/html" } });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      const isSettled = fresh.getElementById("narrowed").hidden && !document.getElementById("narrowed").hidden;
      count.textContent = isSettled ? "of a finding that is now settled" : fresh.getElementById("count").textContent;
      if (!isStale) replaceAroundTurns(fresh);
    }
  } catch {
    count.textContent = "Saved, but the counts are out of date. Reload the page.";
  }
  count.ariaBusy = "false";
}

function replaceAroundTurns(fresh) {
  const turns = document.getElementById("turns");
  const placeOf = (fold) => `${fold.closest("[id]")?.id} ${all("details", fold.closest("[id]") ?? document).indexOf(fold)}`;
  const folds = () => all("details:not(#turns *)");
  const opened = new Set(folds().filter((fold) => fold.open).map(placeOf));
  const card = document.activeElement.closest(".finding");
  const cardsFromHere = card ? items().slice(items().indexOf(card)).filter((item) => item.id) : [];
  const { top } = turns.getBoundingClientRect();

  const parts = [...fresh.getElementById("turns").parentElement.children];
  const middle = parts.findIndex((part) => part.id === "turns");
  for (const part of [...turns.parentElement.children]) if (part !== turns) part.remove();
  turns.before(...parts.slice(0, middle));
  turns.after(...parts.slice(middle + 1));

  for (const fold of folds()) fold.open ||= opened.has(placeOf(fold));
  if (card) goTo(cardsFromHere.map(({ id }) => document.getElementById(id)).find((one) => one?.checkVisibility()));
  else if (top < innerHeight) scrollBy(0, turns.getBoundingClientRect().top - top);
}

// The keys of `routewatch review`.

const items = () => all(".finding, .label").filter((item) => item.checkVisibility());

function goTo(item) {
  if (!item) return;
  item.tabIndex = -1;
  item.focus({ preventScroll: true });
  item.closest(".turns > li")?.scrollIntoView({ block: "nearest" });
  item.scrollIntoView({ block: "nearest" });
}

function goPast(item) {
  const last = document.getElementById("last");
  const next = items()[items().indexOf(item) + 1];
  last.hidden = next !== undefined;
  goTo(next ?? last);
}

function isInSight(item) {
  const { top, bottom } = item.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// It returns whether the key meant anything.
function press(key, target) {
  const item = target.closest(".finding, .label, #last");
  if (key === "u") enqueue(item ?? document.body, undo);
  else if (key === "q") target.blur();
  // Space also presses a button and scrolls the page.
  else if (!"hstndbjk".includes(key) && !(key === " " && target === item)) return false;
  // Nothing is stored about an item that the reader cannot see to be selected.
  else if (!item || !isInSight(item)) {
    const fitting = items().filter((one) => "jk".includes(key) || one.matches("db".includes(key) ? ".finding" : ".label"));
    goTo(fitting.find(isInSight) ?? fitting[0]);
  } else if (key === "k") goTo(item.id === "last" ? items().at(-1) : items()[items().indexOf(item) - 1]);
  else if (item.id === "last") return false;
  else if (key === "j" || key === " ") goPast(item);
  else if (key === "t") item.querySelector("select")?.focus();
  else {
    const button = item.querySelector(`[data-keys*=${key}]`);
    const dismissal = item.querySelector(`[data-dismissal][aria-pressed=${key === "b"}]`);
    if (button) giveLabel(item, button.dataset.tool);
    else if (dismissal && "db".includes(key)) toggleDismissal(dismissal);
    else return false;
    goPast(item);
  }
  return true;
}

document.addEventListener("keydown", (event) => {
  const { target, key, ctrlKey, metaKey, altKey, repeat } = event;
  if (isFile || ctrlKey || metaKey || altKey || key.length !== 1 || target.matches("input, select")) return;
  if (repeat && !"jk ".includes(key)) return;
  if (press(key.toLowerCase(), target)) event.preventDefault();
});

// The search field and the lists. A browser reports a change for an arrow or a letter in a closed list, and for Escape
// in an open one. That is browsing, and only Enter or the pointer chooses.

const FIELDS = ".label select, [name=q], [name=show]";
// What has happened in the focused field: "keys", a change by them that is "pending", or one that is "chosen" without them.
let fieldState;

function choose(field) {
  const group = field.closest(".label");
  fieldState = "chosen";
  if (group) giveLabel(group, field.value || undefined);
  else form.requestSubmit(document.getElementById("search"));
}

function onField(type, handle) {
  document.addEventListener(type, (event) => {
    if (event.target.matches?.(FIELDS)) handle(event.target, event.target.closest(".label"), event);
  });
}

onField("pointerdown", () => (fieldState = undefined));

onField("keydown", (field, group, event) => {
  if (event.key === "Enter" && !event.isComposing && (fieldState === "pending" || field.name === "q")) {
    event.preventDefault();
    choose(field);
    if (group) goPast(group);
  } else if (fieldState !== "pending") fieldState = "keys";
});

onField("change", (field, group) => {
  if (field.name === "q") return;
  if (fieldState !== "keys" && fieldState !== "pending") return choose(field);
  fieldState = "pending";
  if (group) say(group, "Enter saves this, and Escape does not.");
});

// Of a key that closes an open list, the page sees only the release, after the change.
onField("keyup", (field, group, { key }) => {
  if (key === "Enter" && fieldState === "pending") choose(field);
  if (key !== "Escape" || !group) return;
  if (fieldState === "chosen") enqueue(group, undo);
  goTo(group);
});

onField("focusout", (field, group) => {
  if (group && fieldState === "pending") {
    showLabel(group);
    say(group, "");
  }
  fieldState = undefined;
});

// The second click of a double click would take the first back.
document.addEventListener("click", ({ target, detail }) => {
  if (detail > 1 || target.parentElement?.ariaBusy === "true") return;
  if (target.matches("[data-dismissal]")) toggleDismissal(target);
  else if (target.matches(".label button")) {
    giveLabel(target.parentElement, target.ariaPressed === "true" ? undefined : target.dataset.tool);
  } else if (target.matches(".long > button")) {
    const rest = target.previousElementSibling;
    rest.hidden = !rest.hidden;
    target.ariaExpanded = String(!rest.hidden);
  }
});

// The other servers of fifty turns can have a hundred thousand tools, so they get their lists once they are unfolded.
all(".label:not(.turns details *)").forEach(showLabel);
document.addEventListener("toggle", ({ target }) => all(".label", target).forEach(showLabel), true);

// After Back, a browser may show what was typed last, and not what the page was made with.
addEventListener("pageshow", () => {
  form?.reset();
  if (isFile) filterFile();
  else if (form?.elements.show?.value === "review" && !form.elements.q.value) goTo(document.querySelector(".label"));
});
