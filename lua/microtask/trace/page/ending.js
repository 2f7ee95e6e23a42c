// The banner that says how the run ended. Each line of code that it names is a link.
/* global byId, causes, element, fillSome, recording, stepLink */
"use strict";

(() => {
  const FIRST_ITEMS = 40;
  const { ending, idOf, last, shapeOf } = recording;

  // One line may raise many errors, and other promises pass each one on. The best step for a place
  // has the reason that ended the run, and is where the latest call ended with it.
  function rankRejection(step) {
    const reason = recording.textOf(step).replace(/^"|(\.\.\.)?"?$/g, "");
    let before = step - 1;
    while (before > 0 && shapeOf(before).step === "queued") before--;
    const endsCall = shapeOf(before).step === "end" && idOf(before) === idOf(step);
    return { step, endsCall, score: 2 * Boolean(ending.message?.includes(reason)) + endsCall };
  }

  const best = new Map();
  for (const step of recording.filter(
    (_, { kind, step }) => kind === "rejected" || step === "failed",
  )) {
    const [rank, rival] = [rankRejection(step), best.get(shapeOf(step).source)];
    if (!rival || rank.score + rank.endsCall > rival.score) best.set(shapeOf(step).source, rank);
  }
  const rejections = new Map([...best].map(([place, { step }]) => [place, step]));
  const stuck = causes.waitingAt("calls", last).filter((step) => step >= 0);
  const suspensions = new Map(stuck.map((step) => [shapeOf(step).source, step]));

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
  const endedRun = (text) =>
    ending.kind === "stopped" ? text.includes(ending.message) : ending.message?.includes(text);
  const reports = recording.filter(
    (step, shape) => shape.step === "failed" && !endedRun(recording.textOf(step)),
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
