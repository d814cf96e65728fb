// Where the data comes from: the page itself in report.html, and the server under `stormproxy ui`.

const embedded = JSON.parse(document.getElementById("data").textContent);

/** `overview` is as viewer/overview.py makes it. `proxy` is the proxy's status, or an object with its `error`. */
const state = { overview: embedded?.overview, proxy: null, problem: "" };

class Disconnected extends Error {}

async function request(path, query = {}, options = {}) {
  const headers = { authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { headers, ...options });
  } catch {
    throw new Disconnected("The viewer has stopped, so this page is no longer updated. Run `stormproxy ui` again, and open the URL that it prints.");
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

/** In report.html, `{"$": 3}` stands for the fourth of the texts that many trials share. */
function stored(shelf, key) {
  if (!Object.hasOwn(shelf, key)) {
    throw new Error("This file does not hold that. To keep it small, a large run's passing trials are left out. `stormproxy ui FOLDER` shows them all.");
  }
  return JSON.parse(JSON.stringify(shelf[key]), (_, value) => (value?.$ === undefined ? value : embedded.texts[value.$]));
}

async function loadStory(id) {
  return embedded ? stored(embedded.stories, id) : request("story", { id });
}

/** `run` is `calls` for the trial's own, or `clean` for those of its clean run. */
async function loadCall(story, run, number) {
  const [id, own] = run === "clean" && story.clean?.trial ? [story.clean.trial, "calls"] : [story.id, run];
  return embedded ? stored(embedded.calls, `${id}/${own}/${number}`) : request("call", { id, run: own, number });
}
