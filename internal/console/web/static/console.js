// Every page works without this file. It keeps pages fresh and adds keys.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Times are counted on the server's clock, which is the one that expires a call.
let skew = Number(document.body.dataset.now) - Date.now();

function span(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 48 * 3600) return `${Math.floor(s / 3600)} h`;
  return `${Math.floor(s / 86400)} d`;
}

function tick() {
  const now = Date.now() + skew;
  for (const time of all("time.ago, time.left")) {
    const ahead = Date.parse(time.dateTime) - now;
    const text = time.classList.contains("ago") ? `${span(-ahead)} ago` : `${span(ahead)} left`;
    if (time.textContent !== text) time.textContent = text;
  }
}

// A region marked data-live is replaced when the server draws it differently.
// The request that an approver reads is never in such a region.
const drawn = new Map();

function signature(region) {
  const copy = region.cloneNode(true);
  for (const time of all("time", copy)) time.textContent = "";
  return copy.innerHTML;
}

function update(page) {
  const focused = document.activeElement?.id;
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh || signature(fresh) === drawn.get(region.id)) continue;
    drawn.set(region.id, signature(fresh));
    const known = new Set(all("[data-row]", region).map((row) => row.id));
    const typed = all("textarea[id]", region).filter((box) => box.value);
    region.replaceChildren(...fresh.childNodes);
    for (const row of all("[data-row]", region)) row.classList.toggle("arrived", !known.has(row.id));
    for (const box of typed) {
      const again = document.getElementById(box.id);
      if (!again) continue;
      again.value = box.value;
      again.closest("details")?.setAttribute("open", "");
    }
  }
  if (focused && document.activeElement === document.body) document.getElementById(focused)?.focus({ preventScroll: true });
  document.title = page.title;
  skew = Number(page.body.dataset.now) - Date.now();
}

// The server holds each request until something changes or a few seconds pass.
async function follow(address) {
  const offline = document.getElementById("offline");
  let seen = document.body.dataset.seen;
  for (const region of all("[data-live]")) drawn.set(region.id, signature(region));
  for (;;) {
    try {
      const answer = await fetch(address, { headers: { "Countersign-Seen": seen }, signal: AbortSignal.timeout(30000) });
      if (answer.status === 401) return location.reload();
      if (!answer.ok) throw new Error(answer.statusText);
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      seen = page.body.dataset.seen;
      update(page);
      offline.hidden = true;
      await pause(500);
    } catch {
      offline.hidden = false;
      await pause(2000);
    }
    // A hidden tab asks seldom: a browser has few connections for each host.
    for (let waited = 0; document.hidden && waited < 60; waited++) await pause(500);
  }
}

function move(by) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
}

// A key follows a link, opens a form or moves the focus. None decides a call.
function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const target = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (event.key === "j" || event.key === "k") {
    move(event.key === "j" ? 1 : -1);
  } else if (target?.matches("a")) {
    target.click();
  } else if (target) {
    const details = target.closest("details");
    details?.setAttribute("open", "");
    (details?.querySelector("textarea") ?? target).focus();
  } else {
    return;
  }
  event.preventDefault();
}

document.addEventListener("keydown", press);
setInterval(tick, 1000);
if (document.body.dataset.follow) follow(document.body.dataset.follow);

// A sign-in link keeps its secret after the #, where no server or log sees it.
const linkField = document.getElementById("link-secret");
if (linkField && location.hash.length > 1) {
  linkField.value = location.hash.slice(1);
  linkField.closest("label").hidden = true;
  history.replaceState(null, "", location.pathname);
}
