// Shows a recording one step at a time. The script's text is only ever set as `textContent`.
"use strict";

const MAX_CELLS = 16;
const STEPS_AROUND = 60;

const byId = (id) => document.getElementById(id);
const { events, sources, notice } = JSON.parse(byId("recording").textContent);
const steps = events.filter((event) => event.sentence);
let current = 0;
let shownFile;

function element(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function applyToQueue(queues, event) {
  if (!queues.has(event.queue)) {
    queues.set(event.queue, { jobs: new Map(), realms: new Set(), capacity: 8 });
  }
  const queue = queues.get(event.queue);
  queue.size = event.size;
  queue.capacity = event.capacity ?? queue.capacity;
  if (event.realm) queue.realms.add(event.realm);
  if (event.step === "queued") queue.jobs.set(event.id, event);
  else if (event.step === "terminated") queue.jobs.clear();
  else queue.jobs.delete(event.id);
}

// What is waiting, and what has been printed, after the steps so far.
function replay(last) {
  const state = { queues: new Map(), tasks: new Map(), calls: new Map(), output: "" };
  for (const event of steps.slice(0, last + 1)) {
    const { step, id } = event;
    if (event.queue) applyToQueue(state.queues, event);
    if (step === "scheduled") state.tasks.set(id, event);
    if (step === "unscheduled" || (step === "task" && event.kind !== "interval"))
      state.tasks.delete(id);
    if (step === "suspend") state.calls.set(id, event);
    if (step === "resume" || step === "end" || step === "settled") state.calls.delete(id);
    if (step === "printed") state.output += event.text;
    const isAboutCause = step === "queued" || step === "scheduled";
    state.place = (isAboutCause ? event.at : (event.source ?? event.at)) ?? state.place;
  }
  return state;
}

function cells(waiting, label, total = waiting.size) {
  const made = [...waiting.values()].slice(0, MAX_CELLS).map((event) => {
    const cell = element(
      "li",
      `${label(event)}\n${(event.source ?? event.at)?.replace(/.*\//, "") ?? ""}`,
    );
    cell.title = event.sentence;
    return cell;
  });
  if (total > made.length) made.push(element("li", `${total - made.length} more`));
  return made;
}

function drawQueue([name, { jobs, realms, size, capacity }]) {
  const ring = element("ul");
  ring.className = "cells";
  ring.append(...cells(jobs, (job) => `${job.id}: ${job.kind}`, size));
  while (ring.children.length < Math.min(capacity, MAX_CELLS)) ring.append(element("li"));
  return [element("h3", `${name} (${[...realms].join(", ")}): ${size} of ${capacity}`), ring];
}

function markCurrent(list, item) {
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!item) return;
  item.setAttribute("aria-current", "step");
  list.scrollTop = item.offsetTop - list.clientHeight / 2;
}

function drawSource(place = "") {
  const [, file = "", line] = place.match(/^(.*):(\d+)$/s) ?? [];
  const list = byId("source");
  if (file !== shownFile) {
    shownFile = file;
    byId("file").textContent = file;
    list.replaceChildren();
    const text = Object.hasOwn(sources, file) && sources[file];
    for (const code of text ? text.replace(/\r?\n$/, "").split(/\r\n|\n\r|\n|\r/) : []) {
      list.append(element("li", code || " "));
    }
  }
  markCurrent(list, list.children[line - 1]);
}

function drawSteps() {
  const first = Math.max(current - STEPS_AROUND, 0);
  const items = steps.slice(first, current + STEPS_AROUND).map((event, offset) => {
    const item = element("li", "  ".repeat(event.depth) + event.sentence);
    item.classList.toggle("later", first + offset > current);
    item.addEventListener("click", () => show(first + offset));
    return item;
  });
  byId("steps").replaceChildren(...items);
  markCurrent(byId("steps"), items[current - first]);
}

function show(index) {
  current = Math.max(Math.min(index, steps.length - 1), 0);
  const { queues, tasks, calls, output, place } = replay(current);
  byId("slider").value = current;
  byId("back").disabled = current === 0;
  byId("forward").disabled = current >= steps.length - 1;
  byId("position").textContent = `Step ${Math.min(current + 1, steps.length)} of ${steps.length}`;
  byId("sentence").textContent = steps[current]?.sentence ?? "Nothing happened.";
  byId("queues").replaceChildren(...[...queues].slice(0, MAX_CELLS).flatMap(drawQueue));
  byId("tasks").replaceChildren(
    ...cells(tasks, (task) => `${task.kind} ${task.id}${task.text ? `: ${task.text}` : ""}`),
  );
  byId("calls").replaceChildren(...cells(calls, (call) => `async call ${call.id}`));
  byId("output").textContent = output;
  byId("output").scrollTop = byId("output").scrollHeight;
  drawSource(place);
  drawSteps();
}

byId("notice").textContent = notice ?? "";
byId("notice").hidden = !notice;
byId("slider").max = Math.max(steps.length - 1, 0);
byId("slider").addEventListener("input", (event) => show(Number(event.target.value)));
byId("back").addEventListener("click", () => show(current - 1));
byId("forward").addEventListener("click", () => show(current + 1));
document.addEventListener("keydown", (event) => {
  const targets = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: steps.length };
  if (!(event.key in targets) || event.altKey || event.metaKey) return;
  event.preventDefault();
  show(targets[event.key]);
});
show(0);
