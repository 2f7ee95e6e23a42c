// The banner that says how the run ended. Each line of code that it names is a link.
/* global byId, element, fillSome, recording, stepLink */
"use strict";

(() => {
  const FIRST_ITEMS = 40;
  const { ending, last, shapeOf } = recording;

  // The latest step at each place that rejected a promise, and that suspended a call.
  const [rejections, suspensions] = [new Map(), new Map()];
  for (let step = 0; step < last; step++) {
    const { step: name, kind, source } = shapeOf(step);
    if (kind === "rejected" || name === "failed") {
      // A report comes after the rejection that it is about, which is the better step.
      if (name !== "failed" || !rejections.has(source)) rejections.set(source, step);
    }
    if (name === "suspend") suspensions.set(source, step);
  }

  // The frames between two headings are one call's, and share the step of the innermost.
  function drawFrames(frames, steps) {
    const list = element("ol", "frames");
    let step;
    for (const { text, place } of frames) {
      if (text.startsWith("(...")) step = undefined;
      if (place) step ??= steps.get(place) ?? last;
      list.append(element("li", "", place ? stepLink(step, text, place) : text));
    }
    return list;
  }

  function addPart(title, items, draw) {
    if (items.length === 0) return;
    const list = element("ul");
    fillSome(list, items, FIRST_ITEMS, (item) => element("li", "", ...draw(item)));
    byId("explanation").append(element("h2", "", title), list);
  }

  const drawStep = (step) => [stepLink(step, recording.sentenceOf(step))];
  const drawWait = ({ title, count, frames }) => [
    count > 1 ? `${title} (${count} alike)` : title,
    drawFrames(frames, suspensions),
  ];

  const choices = recording.filter((_, shape) => shape.kind === "departure");
  const reports = recording.filter(
    (step, shape) => shape.step === "failed" && !ending.message?.includes(recording.textOf(step)),
  );
  const waitCount = ending.waiting.reduce((sum, { count }) => sum + count, 0);
  const remarks = [
    ending.kind === "done" && waitCount > 0 && `Still waiting: ${waitCount}.`,
    reports.length > 0 && `Failures that it survived: ${reports.length}.`,
  ];

  byId("ending").className = ending.kind;
  byId("ending").open = ending.kind !== "done";
  byId("verdict").append([recording.verdict, ...remarks.filter(Boolean)].join(" "));
  if (ending.message) byId("explanation").append(element("p", "message", ending.message));
  byId("explanation").append(drawFrames(ending.frames, rejections));
  addPart("The schedule's departures from the natural order", choices, drawStep);
  addPart("Still waiting", ending.waiting, drawWait);
  addPart("Failures that it survived", reports, drawStep);
  byId("explanation").append(stepLink(last, "Go to the end of the run"));
})();
