// The panels of what waits after a step: jobs, tasks and suspended calls.
/* global byId, countUpTo, element, fillSome, getCauses, link, once, places, recording */
/* exported getWaiting */
"use strict";

const getWaiting = once(() => {
  const FIRST_CELLS = 12;
  const causes = getCauses();
  const { shapeOf, idOf, sizeOf, textOf } = recording;

  // The steps that changed each queue, and the realms that use it.
  const queues = new Map();
  for (let step = recording.first; step < recording.last; step++) {
    const { queue, realm } = shapeOf(step);
    if (!queue) continue;
    if (!queues.has(queue)) queues.set(queue, { name: queue, steps: [], realms: new Set() });
    queues.get(queue).steps.push(step);
    if (realm) queues.get(queue).realms.add(realm);
  }

  function drawCell(step, label) {
    const { source, at } = shapeOf(step);
    const text = [element("span", "", label), "\n", places.label(source ?? at)];
    const cell = element("li", "", ...(step < 0 ? text : [link({ step: step + 1 }, ...text)]));
    cell.title = recording.sentenceOf(step);
    return cell;
  }

  const drawJob = (step) => drawCell(step, `${idOf(step)}: ${shapeOf(step).kind}`);
  const drawCall = (step) => drawCell(step, textOf(step));
  const drawTask = (step) =>
    drawCell(step, `${shapeOf(step).kind} ${idOf(step)}${textOf(step) ? `: ${textOf(step)}` : ""}`);

  function drawQueue({ name, steps, realms }, jobs, current) {
    let index = countUpTo(steps, current) - 1;
    const size = sizeOf(steps[index]);
    while (index >= 0 && !shapeOf(steps[index]).capacity) index--;
    const capacity = index < 0 ? "" : ` of ${shapeOf(steps[index]).capacity}`;
    const cells = element("ul", "cells");
    fillSome(cells, jobs, FIRST_CELLS, drawJob);
    const users = realms.size > 0 ? ` (${[...realms].join(", ")})` : "";
    return element("div", "", element("h3", "", `${name}${users}: ${size}${capacity}`), cells);
  }

  function show(current) {
    const jobs = new Map();
    for (const step of causes.waitingAt("jobs", current)) {
      const { queue } = shapeOf(step);
      if (!jobs.has(queue)) jobs.set(queue, []);
      jobs.get(queue).push(step);
    }
    const known = [...queues.values()].filter(({ steps }) => steps[0] <= current);
    known.sort((a, b) => jobs.has(b.name) - jobs.has(a.name));
    fillSome(byId("queues"), known, FIRST_CELLS, (queue) =>
      drawQueue(queue, jobs.get(queue.name) ?? [], current),
    );
    fillSome(byId("tasks"), causes.waitingAt("tasks", current), FIRST_CELLS, drawTask);
    // The program's own calls come before the library's, which have no line.
    const calls = causes.waitingAt("calls", current);
    const [own, others] = [true, false].map((has) =>
      calls.filter((step) => Boolean(shapeOf(step).source) === has),
    );
    fillSome(byId("calls"), own.concat(others), FIRST_CELLS, drawCall);
  }

  return { show };
});
