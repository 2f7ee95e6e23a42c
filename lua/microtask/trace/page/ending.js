// The banner that says how the run ended. Each line of code that it names is a link.
/* global byId, calls, element, fillSome, recording, running, stepLink */
/* exported ending */
"use strict";

const ending = (() => {
  const FIRST_ITEMS = 40;
  const { isStuck, last } = recording;
  const { kind, waiting, reported } = recording.ending;

  function drawFrames(frames, fallbackStep = last) {
    const list = element("ol", "frames");
    for (const { text, place, step } of frames) {
      const target = step >= 0 ? step : fallbackStep;
      list.append(element("li", "", place ? stepLink(target, text, place) : text));
    }
    return list;
  }

  function drawFailure({ message, frames, step }) {
    const said = message ? [element("p", "message", message)] : [];
    return [...said, drawFrames(frames, step >= 0 ? step : last)];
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
    drawFrames(frames),
  ];
  const drawReport = (report) => [
    stepLink(report.step >= 0 ? report.step : last, report.name ?? "A failure"),
    ...drawFailure(report),
  ];

  const choices = recording.filter((_, shape) => shape.kind === "departure");
  const waitCount = waiting.reduce((sum, { count }) => sum + count, 0);
  const remarks = [
    (kind === "done" || kind === "stopped") && waitCount > 0 && `Still waiting: ${waitCount}.`,
    reported.length > 0 && `Failures that it survived: ${reported.length}.`,
  ];

  byId("ending").className = kind;
  byId("verdict").append([recording.verdict, ...remarks.filter(Boolean)].join(" "));
  byId("explanation").append(...drawFailure(recording.ending));
  addPart("The schedule's departures from the natural order", choices, drawStep);
  // The banner is short, so what explains the ending comes first.
  if (isStuck) addPart("Still waiting", waiting, drawWait);
  addPart("Failures that it survived", reported, drawReport);
  if (!isStuck) addPart("Still waiting", waiting, drawWait);
  byId("explanation").append(stepLink(last, "Go to the end of the run"));

  // A request whose handler fails is still fulfilled, with a 500, so it is known by its name.
  const reports = new Map();
  for (const report of kind === "failure" ? [recording.ending, ...reported] : reported) {
    for (const call of [report, ...report.frames].map(({ step }) => running.callAt(step))) {
      if (call === undefined) continue;
      const hasFailed = calls.outcomeOf(call) === "rejected" || calls.nameOf(call) === report.name;
      if (hasFailed) reports.set(call, report);
    }
  }
  return { drawFailure, reportOf: (call) => reports.get(call) };
})();
