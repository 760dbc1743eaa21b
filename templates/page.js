const search = document.getElementById("search");
const turns = [...document.querySelectorAll(".turns > li")];

function filter() {
  const words = search.elements.q.value.toLowerCase().split(/\s+/);
  for (const turn of turns) {
    const facts = turn.querySelector(".facts").textContent.toLowerCase();
    const isWanted = !search.elements.disputed.checked || "disputed" in turn.dataset;
    turn.hidden = !isWanted || !words.every((word) => facts.includes(word));
  }
  document.getElementById("no-turns").hidden = turns.some((turn) => !turn.hidden);
}

function showAllTools(turn, more) {
  const all = [...document.querySelectorAll("template")].find(({ dataset }) => dataset.server === turn.dataset.server);
  const shown = [...turn.querySelectorAll("[data-tool]")].map(({ dataset }) => dataset.tool);
  const others = [...all.content.cloneNode(true).children].filter(({ dataset }) => !shown.includes(dataset.tool));
  const next = others[0] ?? more.previousElementSibling;
  more.replaceWith(...others);
  next.focus();
}

async function label(turn, button) {
  const status = document.getElementById("status");
  const remove = button.ariaPressed === "true";
  const body = { turn: Number(turn.dataset.turn), server: turn.dataset.server, tool: button.dataset.tool, remove };
  try {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const reply = await fetch(new URL("v1/labels", location.origin + location.pathname), request);
    if (!reply.ok) throw new Error((await reply.json()).error);
    for (const one of turn.querySelectorAll("[aria-pressed]")) one.ariaPressed = String(one === button && !remove);
    status.textContent = "";
  } catch (error) {
    status.textContent = `The label was not saved: ${error.message}`;
  }
}

search?.addEventListener("input", filter);
search?.addEventListener("submit", (event) => "live" in search.dataset || event.preventDefault());
for (const turn of turns) {
  turn.addEventListener("click", ({ target }) => {
    if (target.matches("[data-more]")) showAllTools(turn, target);
    else if (target.matches("button")) label(turn, target);
  });
}
