const PATIENCE = 8000;
const form = document.getElementById("view");

// A file has no monitor to search for it, so it applies the choices in its address itself.
function filterFile() {
  const chosen = new URLSearchParams(location.search);
  for (const name of ["q", "show", "finding"]) form.elements[name].value = chosen.get(name) ?? "";
  const { q, show, finding } = form.elements;
  const words = q.value.toLowerCase().split(/\s+/).filter(Boolean);
  const begins = (text, word) => text.split(word).slice(0, -1).some((before) => !/[a-z]$/.test(before));
  const turns = [...document.querySelectorAll(".turns > li")];
  for (const turn of turns) {
    const { searched, findings, disputed } = turn.dataset;
    const isWanted = (show.value !== "disputed" || disputed !== undefined) && findings.includes(finding.value);
    turn.hidden = !isWanted || !words.every((word) => begins(searched, word));
  }
  const shown = turns.filter((turn) => !turn.hidden).length;
  if (shown < turns.length) document.getElementById("count").textContent = `${shown} of this file's ${turns.length}`;
  document.getElementById("no-turns").hidden = shown > 0;
  const title = document.getElementById(`finding-${finding.value}`)?.querySelector("h3").textContent;
  document.getElementById("narrowed").hidden = !title;
  document.querySelector("#narrowed span").textContent = title;
}

// What came of it is said in `group`, and stays there until that one is tried again.
async function save(group, path, body) {
  const status = group.querySelector("[role=status]");
  [group.ariaBusy, status.className, status.textContent] = ["true", "soft", "Saving…"];
  try {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const address = new URL(path, location.origin + location.pathname);
    const reply = await fetch(address, { ...request, signal: AbortSignal.timeout(PATIENCE) });
    if (!reply.ok) throw new Error((await reply.json()).error);
    status.textContent = "";
    return true;
  } catch (error) {
    const unanswered = ["TimeoutError", "TypeError"].includes(error.name);
    status.className = "problem";
    status.textContent = `Not saved: ${unanswered ? "the monitor did not answer. Try again." : error.message}`;
    return false;
  } finally {
    group.ariaBusy = "false";
  }
}

async function label(group, control, tool, remove) {
  const { turns, server } = group.closest("li").dataset;
  const [turn, ...alike] = JSON.parse(turns);
  const select = group.querySelector("select");
  if (group.ariaBusy !== "true" && (await save(group, "v1/labels", { turn, alike, server, tool, remove }))) {
    for (const one of group.querySelectorAll("button")) one.ariaPressed = String(one === control && !remove);
    for (const one of select.options) one.defaultSelected = control === select && one.value === tool;
  }
  select.value = [...select.options].find((one) => one.defaultSelected)?.value ?? "";
}

async function dismiss(button) {
  const [group, remove] = [button.parentElement, button.ariaPressed === "true"];
  const body = { ...JSON.parse(button.dataset.dismissal), remove };
  if (group.ariaBusy !== "true" && (await save(group, "v1/dismissals", body))) {
    [button.ariaPressed, button.textContent] = [String(!remove), remove ? "Dismiss" : "Bring back"];
  }
}

// The second click of a double click would take the first back.
document.addEventListener("click", ({ target, detail }) => {
  if (detail > 1) return;
  if (target.matches("[data-dismissal]")) dismiss(target);
  else if (target.matches(".label button")) {
    label(target.parentElement, target, target.dataset.tool, target.ariaPressed === "true");
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".label select")) label(target.parentElement, target, target.value, !target.value);
  else if (target.name === "show") form.requestSubmit(document.getElementById("search"));
});

form?.elements.q?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit(document.getElementById("search"));
});

// After Back, a browser may show what was typed last, and not what the page was made with.
addEventListener("pageshow", () => {
  form?.reset();
  if (form && "file" in form.dataset) filterFile();
});
