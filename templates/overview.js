// The table of servers, and the commands. The folds themselves need no script.

// A link may lead into something that is folded away.
function reveal(id) {
  const target = document.getElementById(id);
  if (!target) return;
  if (id === "turns") document.body.classList.add("with-turns");
  if (target.matches("#other-servers ~ *")) document.querySelector("#other-servers details").open = true;
  if (target.matches(".server")) target.querySelector("details").open = true;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

async function copyCommand(button) {
  const [command, status] = ["code", "[role=status]"].map((part) => button.parentElement.querySelector(part));
  for (const earlier of document.querySelectorAll(".command [role=status]")) earlier.textContent = "";
  try {
    await navigator.clipboard.writeText(command.textContent);
    status.textContent = "Copied";
  } catch {
    // A page that another machine serves without TLS has no clipboard.
    getSelection().selectAllChildren(command);
    status.textContent = "Selected, for you to copy";
  }
}

document.addEventListener("click", ({ target }) => {
  const [link, row] = [target.closest("a[href^='#']"), target.closest(".server > .row")];
  if (target.matches("[data-copy]")) copyCommand(target);
  else if (link) reveal(link.hash.slice(1));
  else if (row && !target.closest("summary") && getSelection().isCollapsed) row.querySelector("summary").click();
});

function followAddress() {
  const chosen = new URLSearchParams(location.search);
  if (["q", "show", "finding", "page"].some((name) => chosen.get(name))) reveal("turns");
  reveal(location.hash.slice(1));
}

addEventListener("hashchange", followAddress);
followAddress();
