// The frame of the page: its header, its addresses, its keys, and the polling that keeps it up to date.

const KINDS = { run: "Run", hunt: "Hunt", audit: "Audit", gameday: "Game day", session: "Session", live: "Proxy" };
const VIEWS = { findings: findingsView, trials: trialsView, calls: callsView, map: mapsView, details: detailsView, gameday: gameDayView, live: liveView };
const POLL_MILLISECONDS = 1000;

const [main, dialog] = ["main", "dialog"].map((id) => document.getElementById(id));
const [subject, controls, tabs, banners] = [el("span.subject"), el("span"), el("nav", { "aria-label": "Pages" }), el("div", { role: "status" })];
const announcement = el("div", { role: "alert" });
const progressBar = el("div.progress");
let current = null;

function parseAddress() {
  const [path, search = ""] = location.hash.replace(/^#\/?/, "").split("?");
  const parts = path.split("/").filter(Boolean).map((part) => new URLSearchParams(`x=${part}`).get("x"));
  const { kind, findings } = state.overview;
  const home = kind === "live" ? "live" : kind === "gameday" && !findings.length ? "gameday" : "findings";
  return [Object.hasOwn(VIEWS, parts[0]) ? parts : [home], Object.fromEntries(new URLSearchParams(search))];
}

/** The part of an address that names the page, without the call that may be open over it. */
function pageOf(parts) {
  return parts.slice(0, parts[0] === "calls" ? 1 : 2);
}

function drawHeader() {
  const { overview, proxy, problem } = state;
  const pages = overview && [
    proxy && ["live", "Live"],
    ["findings", "Findings", overview.findings.length],
    overview.game_day && ["gameday", "Game day"],
    ["trials", `${capitalised(overview.unit)}s`, overview.trials.length],
    overview.exchanges != null && ["calls", "Calls", overview.exchanges],
    overview.unit === "trial" && ["map", "Map"],
    ["details", "Details"],
  ];
  const tab = ([name, text, count]) =>
    el("a", { href: address([name]), "aria-current": name === current?.parts[0] && "page" }, text, count != null && el("span.count", count.toLocaleString("en")));
  redraw(tabs, pages?.filter(Boolean).map(tab));
  redraw(subject, overview && `${KINDS[overview.kind]} ${overview.name}`);
  redraw(controls, proxy && stopButton());
  redraw(banners, problem && el("p.banner.bad", sign("bad"), el("span", withCode(problem))));
  const progress = !problem && overview?.progress;
  const bar = progress?.state !== "stopped" && el("progress", { value: progress?.share, "aria-label": "Progress" });
  redraw(progressBar, progress && el(`p.banner.${bar ? "" : "unknown"}`, bar || sign("unknown"), progress.text));
}

function announce(shade, text) {
  const dismiss = el("button", { onclick: () => announcement.replaceChildren() }, "Dismiss");
  announcement.replaceChildren(el(`p.banner.${shade}`, sign(shade), el("span", withCode(text)), dismiss));
}

function refresh() {
  drawHeader();
  current?.view.update();
}

async function showDialog(loading) {
  const wanted = location.hash;
  const { title, actions, body } = await loading.catch((error) => ({ title: "This call cannot be shown", body: el("p", withCode(error.message)) }));
  if (wanted !== location.hash) return;
  const close = el("button", { onclick: () => dialog.close() }, "Close");
  const content = el("div.dialog-body", { tabindex: 0, role: "group", "aria-label": "The call" }, body);
  dialog.replaceChildren(el("div.dialog-head", el("h2", { id: "dialog-title" }, title), el("span.actions", actions, close)), content);
  if (!dialog.open) dialog.showModal();
  content.focus();
}

function navigate() {
  const [parts, query] = parseAddress();
  const isSamePage = current && address(pageOf(parts), query) === address(pageOf(current.parts), current.query);
  if (isSamePage) {
    current.parts = parts;
  } else {
    const isFirst = !current;
    const view = (parts[0] === "trials" && parts[1] ? storyView : VIEWS[parts[0]])(parts, query);
    current = { parts, query, view };
    document.title = `${view.title} · stormproxy`;
    main.replaceChildren(view.node);
    refresh();
    scrollTo(0, 0);
    if (!isFirst) main.focus({ preventScroll: true });
    view.shown?.();
  }
  const call = current.view.dialog?.(parts);
  if (call) showDialog(call);
  else dialog.close();
}

function onDialogClosed() {
  if (!dialog.open && current.parts.length > pageOf(current.parts).length) location.hash = address(pageOf(current.parts), current.query);
}

function onKey(event) {
  const isTyping = event.target.matches("input, select");
  if (event.ctrlKey || event.metaKey || event.altKey || !current) return;
  if (isTyping && event.key !== "Enter") return;
  const rows = dialog.open ? [] : [...main.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "Enter" && event.target.id === "search") rows[0]?.focus();
  else if (step && dialog.open) [...dialog.querySelectorAll(".dialog-head a")].find((link) => link.text.includes(step > 0 ? "Next" : "Previous"))?.click();
  else if (step) rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  else if (event.key === "/" && !dialog.open) focusSearch();
  else if (/^[1-9]$/.test(event.key)) tabs.children[event.key - 1]?.click();
  else return;
  event.preventDefault();
}

function focusSearch() {
  if (!document.getElementById("search")) {
    location.hash = address(["trials"]);
    navigate();
  }
  document.getElementById("search").focus();
}

function themeButton() {
  const root = document.documentElement;
  function toggle() {
    const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
    root.dataset.theme = isDark ? "light" : "dark";
  }
  return el("button", { onclick: toggle, "aria-label": "Switch between light and dark" }, "◐");
}

async function poll() {
  let isNew = false;
  try {
    const { overview, problem, has_proxy: hasProxy } = await request("overview", { version: state.overview?.version });
    if (hasProxy && !state.overview) pollProxy();
    Object.assign(state, { overview: overview ?? state.overview, problem });
    isNew = Boolean(overview);
  } catch (error) {
    state.problem = error.message;
    if (!current) main.replaceChildren(el("h1", "Nothing can be shown"));
  }
  if (state.overview && !current) navigate();
  else if (isNew) refresh();
  else drawHeader();
  setTimeout(poll, POLL_MILLISECONDS);
}

/** This is apart from `poll`, so that a proxy that does not answer holds nothing else up. */
async function pollProxy() {
  try {
    state.proxy = await request("proxy");
  } catch (error) {
    state.proxy = { error: error.message };
  }
  if (current?.view.followsProxy) refresh();
  else drawHeader();
  setTimeout(pollProxy, POLL_MILLISECONDS);
}

function start() {
  const key = (keys, meaning) => el("span", keys.map((name) => el("kbd", name)), ` ${meaning}`);
  const brand = el("a.brand", { href: "#/" }, "stormproxy");
  document.getElementById("top").append(el("div.masthead", brand, subject, controls, themeButton()), tabs, banners, progressBar, announcement);
  document.getElementById("keys").append(key(["j", "k"], "next and previous"), key(["Enter"], "open"), key(["Esc"], "close"), key(["/"], "search"), key(["1", "2", "3"], "pages"));
  addEventListener("hashchange", () => state.overview && navigate());
  addEventListener("keydown", onKey);
  dialog.addEventListener("close", onDialogClosed);
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  if (embedded) return navigate();
  main.replaceChildren(el("h1", "Loading…"));
  poll();
}

start();
