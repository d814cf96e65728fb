// Node loads this before the agent, because stormproxy adds it to NODE_OPTIONS.
// It puts the relay in front of each server that an MCP client starts, and says where calls are made and
// where a hung agent is waiting.
"use strict";

const VARIABLE = "STORMPROXY_PROBE";
// Only the caller shows that a child is an MCP server. These are the official clients and their copies.
const MCP_CLIENT = /Stdio\w*Transport\w*\.start\b|@modelcontextprotocol\/.*stdio/;
const FRAMES_READ = 8;
const FRAMES_KEPT = 50;
const SHORTEST_SLEEP_MS = 500;

const text = process.env[VARIABLE];
if (text) install(JSON.parse(text));

function install(settings) {
  const childProcess = require("node:child_process");
  const spawn = childProcess.spawn;
  childProcess.spawn = function (...given) {
    try {
      if (MCP_CLIENT.test(callers())) given = withRelay(settings, ...given) ?? given;
    } catch (error) {
      report(settings, `The probe could not put the relay in front of an MCP server (${error.message}).`);
    }
    return spawn.apply(this, given);
  };
  require("node:module").syncBuiltinESMExports();
  if (settings.stacks) answerRequestsForStacks(settings.stacks);
  if (require("node:fs").existsSync(settings.callers ?? "")) noteCallers(settings.callers);
}

// Writes down the stack of each fetch, for as long as stormproxy keeps the file.
function noteCallers(file) {
  const fs = require("node:fs");
  globalThis.fetch &&= new Proxy(globalThis.fetch, {
    apply(target, self, given) {
      try {
        const [request, options] = given;
        const method = (options?.method ?? request.method ?? "GET").toUpperCase();
        const entry = { call: `${method} ${new URL(request.url ?? request).pathname}`, node: new Error().stack };
        fs.appendFileSync(file, `${JSON.stringify(entry)}\n`, { flag: fs.constants.O_WRONLY | fs.constants.O_APPEND });
      } catch {
        // The call goes ahead without a note.
      }
      return Reflect.apply(target, self, given);
    },
  });
}

// A waiting Node process has no stack, so one is kept for each fetch and each long timer.
function answerRequestsForStacks(file) {
  // With the usual ten frames, a crash inside a framework would show none of the user's code.
  Error.stackTraceLimit = Math.max(Error.stackTraceLimit, FRAMES_KEPT);
  let latest = null;
  const unanswered = new Set();
  const { fetch, setTimeout } = globalThis;
  globalThis.fetch &&= new Proxy(fetch, {
    apply(...call) {
      const sent = (latest = { at: new Error(), sleeping: false });
      unanswered.add(sent);
      return Reflect.apply(...call).finally(() => unanswered.delete(sent));
    },
  });
  globalThis.setTimeout = new Proxy(setTimeout, {
    apply(target, self, given) {
      // A sleep hands the timer a promise's own `resolve`, which is a built-in function with no name.
      const isSleep = given[1] >= SHORTEST_SLEEP_MS && given[0]?.name === "" && /native code/.test(given[0]);
      if (isSleep) latest = { at: new Error(), sleeping: true };
      return Reflect.apply(target, self, given);
    },
  });
  process.on("SIGURG", () => {
    // Of fetches that were made in parallel, the last may well have been answered.
    const wait = latest?.sleeping ? latest : ([...unanswered].pop() ?? latest);
    const dump = { node: String(wait?.at.stack ?? " "), sleeping: wait?.sleeping };
    require("node:fs").appendFileSync(file, `${JSON.stringify(dump)}\n`);
  });
}

function callers() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = FRAMES_READ;
  const stack = String(new Error().stack);
  Error.stackTraceLimit = limit;
  return stack;
}

function withRelay(settings, command, words, options) {
  if (!Array.isArray(words)) [words, options] = [[], options ?? words];
  const env = options?.env ?? process.env;
  // A command that does not exist must fail in the client, as it would without the probe.
  const canRun = require("node:fs").existsSync(settings.hold) || exists(command, env, options?.cwd);
  if (options?.shell || !canRun) return null;
  const [relay, ...relayWords] = settings.relay;
  return [relay, [...relayWords, command, ...words], { ...options, env: { ...env, [VARIABLE]: text } }];
}

function exists(command, env, cwd) {
  const path = require("node:path");
  const folders = command.includes(path.sep) ? [""] : (env.PATH ?? "/usr/bin:/bin").split(path.delimiter);
  const base = cwd instanceof URL ? require("node:url").fileURLToPath(cwd) : (cwd ?? "");
  return folders.some((folder) => require("node:fs").existsSync(path.resolve(base, folder, command)));
}

function report(settings, line) {
  try {
    require("node:fs").appendFileSync(settings.report, `${line.replace(/\s+/g, " ")}\n`);
  } catch {
    console.error(`stormproxy: ${line}`);
  }
}
