// Runs the programs in a file, one a line, and prints the log of each.
const { readFileSync } = require("node:fs");

const TICKS = 12;
let log, saved;

function show(value) {
  if (typeof value === "number" || typeof value === "string") return String(value);
  if (value === undefined) return "nil";
  if (value instanceof AggregateError) return `Aggregate${show(value.errors)}`;
  if (value instanceof Error) return value.name;
  if (Array.isArray(value)) return `[${value.map(show)}]`;
  if (value.status) return `${value.status}:${show(value.value ?? value.reason)}`;
  return `${value.done}:${show(value.value)}`;
}

const note = (value) => void log.push(show(value));
const names = {
  note,
  nextTick: process.nextTick,
  save: (promise) => (saved.push(promise), promise),
  recall: (n) => saved[n % saved.length] ?? Promise.resolve(n),
  watch: (promise) => promise.then(note, (reason) => note(`!${show(reason)}`)),
  attempt: (fn) => (Promise.try ? Promise.try(fn) : new Promise((resolve) => resolve(fn()))),
};

function countTicks(tick) {
  note(`t${tick}`);
  if (tick < TICKS) queueMicrotask(() => countTicks(tick + 1));
}

const reasons = new WeakMap();
process.on("unhandledRejection", (reason, promise) => {
  reasons.set(promise, reason);
  note(`unhandled:${show(reason)}`);
});
process.on("rejectionHandled", (promise) => note(`handled:${show(reasons.get(promise))}`));

const programs = readFileSync(process.argv[2], "utf8").trim().split("\n");
const logs = [];
let index = 0;

process.on("beforeExit", () => {
  if (log) logs.push(log.join(" "));
  log = undefined;
  if (index === programs.length) {
    process.removeAllListeners("beforeExit");
    return console.log(logs.join("\n"));
  }
  const program = new Function(...Object.keys(names), programs[index++]);
  [log, saved] = [[], []];
  setImmediate(() => {
    countTicks(0);
    program(...Object.values(names));
  });
});
