// Which step led to which, and from when until when each job, task and call waited.
/* global once, recording */
/* exported getCauses */
"use strict";

const getCauses = once(() => {
  const { first, last, shapeOf, idOf, causeIdOf } = recording;
  const NONE = -(2 ** 31);
  const newLinks = () => new Int32Array(last + 1).fill(NONE);
  // What a step happened inside or was queued by, and the earlier step that it follows from.
  const [parents, origins] = [newLinks(), newLinks()];

  const waits = { jobs: [], tasks: [], calls: [] };
  const open = { jobs: new Map(), tasks: new Map(), calls: new Map() };
  const runs = { jobs: new Map(), tasks: new Map() };
  const made = new Map();
  const BEGINS = { queued: "jobs", scheduled: "tasks", suspend: "calls" };
  const ENDS = {
    job: "jobs",
    skipped: "jobs",
    task: "tasks",
    unscheduled: "tasks",
    resume: "calls",
    settled: "calls",
  };

  function trackWaits(step, { step: name, kind, queue }) {
    const id = idOf(step);
    if (BEGINS[name]) {
      const wait = { from: step, until: last + 1 };
      waits[BEGINS[name]].push(wait);
      open[BEGINS[name]].set(id, wait);
    } else if (name === "terminated") {
      for (const wait of open.jobs.values()) {
        if (shapeOf(wait.from).queue === queue) wait.until = Math.min(wait.until, step);
      }
    } else if (open[ENDS[name]]?.has(id)) {
      const wait = open[ENDS[name]].get(id);
      origins[step] = wait.from;
      if (name === "task" && kind === "interval") return;
      wait.until = step;
      open[ENDS[name]].delete(id);
    }
  }

  function trackCauses(step, shape, inside) {
    const name = shape.step;
    if (shape.causeKind && name !== "unscheduled" && name !== "skipped") {
      const series = shape.causeKind === "job" ? runs.jobs : runs.tasks;
      parents[step] =
        (name in ENDS && origins[step] >= 0
          ? parents[origins[step]]
          : series.get(causeIdOf(step))) ?? NONE;
    } else if (shape.depth > 0) {
      parents[step] = inside[shape.depth - 1] ?? NONE;
    }
    if (name === "job" || name === "task") runs[ENDS[name]].set(idOf(step), step);
    if (name === "job" || name === "task") inside[shape.depth] = step;
    if (name === "checkpoint") inside[shape.depth] = parents[step];
    if (name === "made") made.set(idOf(step), step);
    if (name === "settled") origins[step] = made.get(idOf(step)) ?? NONE;
  }

  // The jobs of a promise's reactions are queued just before it is said to have settled.
  function trackReactions(step, { step: name, at, depth }) {
    if (name === "failed") origins[last] = recording.ending.kind === "failure" ? step : NONE;
    for (let job = step - 1; name === "settled" && job >= 0; job--) {
      const shape = shapeOf(job);
      if (shape.step !== "queued" || shape.kind === "callable") break;
      if (shape.at !== at || shape.depth !== depth) break;
      origins[job] = step;
    }
  }

  const inside = [];
  for (let step = first; step < last; step++) {
    const shape = shapeOf(step);
    trackWaits(step, shape);
    if (step < 0) continue;
    trackCauses(step, shape, inside);
    trackReactions(step, shape);
  }

  const isRun = (step) => ["job", "task"].includes(shapeOf(step).step);

  function effectsOf(step) {
    const effects = [];
    for (let job = step - 1; origins[job] === step; job--) effects.unshift(job);
    for (let later = step + 1; later <= last; later++) {
      if (origins[later] === step || (parents[later] === step && isRun(later))) effects.push(later);
    }
    return effects;
  }

  function waitingAt(series, step) {
    const found = [];
    for (const wait of waits[series]) {
      if (wait.from > step) break;
      if (wait.until > step) found.push(wait.from);
    }
    return found;
  }

  const of = (step) => [...new Set([parents[step], origins[step]])].filter((cause) => cause >= 0);
  return { of, effectsOf, waitingAt };
});
