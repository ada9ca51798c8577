// Fetches the page again, and swaps what has changed in the parts marked data-live.
// The server renders everything, so a reload, a second tab or another worker shows the same.
const regions = document.querySelectorAll("[data-live]");
const notice = document.getElementById("notice");
const offline = document.getElementById("offline");
const box = document.querySelector("textarea");
let timer;
let latest = 0; // answers can overtake each other, so only the latest request's is shown
let posting = false;

function update(region, fresh) {
  const parts = [...fresh.children];
  parts.forEach((part, place) => {
    const old = region.children[place];
    if (!old) region.append(part);
    else if (!old.isEqualNode(part)) old.replaceWith(part);
  });
  while (region.children.length > parts.length) region.lastElementChild.remove();
}

// Returns what went wrong, or "".
async function load(url, options) {
  const request = ++latest;
  clearTimeout(timer);
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.timeout(20_000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of regions) {
      const fresh = page.getElementById(region.id);
      if (fresh && request === latest) update(region, fresh);
    }
    return page.getElementById("notice").textContent;
  } catch {
    return "The desk cannot be reached. Try again in a moment.";
  } finally {
    const wait = document.querySelector(".working") ? 400 : 2000;
    if (request === latest) timer = setTimeout(refresh, wait);
  }
}

async function refresh() {
  const problem = await load(location.pathname);
  if (offline.textContent !== problem) offline.textContent = problem;
}

// The page is never left, and a message stays in the box until the desk has it.
async function post(event) {
  event.preventDefault();
  if (posting) return;
  posting = true;
  const body = new URLSearchParams(new FormData(event.target));
  const sent = box.value;
  const problem = await load(event.target.action, { method: "POST", body });
  notice.textContent = problem && body.has("text") ? `Not sent. ${problem}` : problem;
  if (!problem && body.has("text")) box.value = box.value.replace(sent, "");
  box.focus();
  posting = false;
}

if (regions.length) timer = setTimeout(refresh, 400);
if (box) {
  for (const id of ["say", "stop"]) document.getElementById(id).addEventListener("submit", post);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      document.getElementById("send").click();
    }
  });
  // A draft may hold a card number, so it is stored nowhere. The browser asks before it is lost.
  addEventListener("beforeunload", (event) => {
    if (box.value) event.preventDefault();
  });
}
