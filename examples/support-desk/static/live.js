// Fetches the page again, and swaps what has changed in the parts marked data-live.
// The server renders everything, so a reload, a second tab or another worker shows the same.
const regions = document.querySelectorAll("[data-live]");
const offline = document.getElementById("offline");

function update(region, fresh) {
  const parts = [...fresh.children];
  parts.forEach((part, place) => {
    const old = region.children[place];
    if (!old) region.append(part);
    else if (!old.isEqualNode(part)) old.replaceWith(part);
  });
  while (region.children.length > parts.length) region.lastElementChild.remove();
}

async function refresh() {
  const response = await fetch(location.pathname);
  if (response.status === 401) return "You are signed out. Open your link again.";
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of regions) update(region, page.getElementById(region.id));
  return "";
}

async function keepFresh() {
  while (regions.length) {
    await new Promise((wake) => setTimeout(wake, document.getElementById("stop") ? 400 : 2000));
    offline.textContent = await refresh().catch(() => "The desk cannot be reached. Trying again…");
    offline.hidden = !offline.textContent;
  }
}

document.querySelector("textarea")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    document.getElementById("send")?.click();
  }
});
keepFresh();
