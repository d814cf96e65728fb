// Builds elements. A string always becomes a text node, so traffic is never read as markup.

const SIGNS = { bad: "✕", unknown: "?", fair: "~", good: "✓" };
const PAGE_ROWS = 100;

/** `el("a.big", {href}, ...children)`. The attributes may be left out, and children that are absent are skipped. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** Replaces a region's content, and keeps what the user had opened and focused in it. */
function redraw(region, ...children) {
  const fresh = el("div", children);
  const folds = (root) => [...root.querySelectorAll("details[data-key]")];
  const wasOpen = new Map(folds(region).map((fold) => [fold.dataset.key, fold.open]));
  for (const fold of folds(fresh)) fold.open = wasOpen.get(fold.dataset.key) ?? fold.open;
  const [old, next] = [region, fresh].map((root) => [...root.childNodes]);
  if (old.length === next.length && old.every((node, at) => node.isEqualNode(next[at]))) return;
  const nameOf = (node) => `${node.tagName} ${node.getAttribute("href") ?? node.textContent}`;
  const focused = region.contains(document.activeElement) && nameOf(document.activeElement);
  region.replaceChildren(...next);
  if (focused) {
    const controls = [...region.querySelectorAll("a, button, summary")];
    controls.find((node) => nameOf(node) === focused)?.focus({ preventScroll: true });
  }
}

/** The address of a view, such as `#/trials/p1-baseline?q=refund`. */
function address(parts, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

function sign(shade) {
  return el("span.sign", { "aria-hidden": "true" }, SIGNS[shade]);
}

function badge(shade, text) {
  return el(`span.badge.${shade}`, sign(shade), text);
}

function faultTag(name) {
  return el("span.fault", el("span", { "aria-hidden": "true" }, "↯\u00a0"), name);
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const rest = Math.round(seconds) % 60;
  return `${Math.floor(Math.round(seconds) / 60)} min${rest ? ` ${rest} s` : ""}`;
}

/** Our own messages put commands between backticks. */
function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? el("code", part) : part));
}

function emptyState(title, advice) {
  return el("div.empty", el("p.title", title), el("p", withCode(advice)));
}

function fields(pairs) {
  const filled = Object.entries(pairs).filter(([, value]) => value && value.length !== 0);
  return el("dl", filled.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

function command(text) {
  const code = el("code", text);
  async function copy({ target }) {
    // Selecting it helps where the browser allows no access to the clipboard.
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text).then(() => (target.textContent = "Copied"), () => {});
    setTimeout(() => (target.textContent = "Copy"), 2000);
  }
  return el("div.command", code, el("button", { onclick: copy, "aria-live": "polite" }, "Copy"));
}

/** A table that may be wider than the page. It takes the focus, so that the keyboard can scroll it. */
function table(label, headings, rows, kind = "figures") {
  const head = el("thead", el("tr", headings.map((text) => el(text ? "th" : "td", { scope: text && "col" || null }, text))));
  const body = rows.map(([first, ...rest]) => el("tr", el("th", { scope: "row" }, first), rest.map((cell) => el("td", cell))));
  return el("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, el(`table.${kind}`, head, el("tbody", body)));
}

function moreButton(left, onclick) {
  return left > 0 && el("p.more", el("button", { onclick }, "Show more"), ` ${left.toLocaleString("en")} are not shown.`);
}
