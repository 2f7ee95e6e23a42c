// Searching the output, the calls and the steps. Enter goes to the next result.
/* global LineList, byId, calls, getOutput, link, marked, places, recording, time, url */
/* exported search */
"use strict";

const search = (() => {
  const [TYPING_MS, CHARACTERS_BEFORE] = [100, 24];
  const box = byId("search");
  let query, pattern, timer, chosen;
  let results = [];
  let isEditing = true;

  // A long line is shown from just before its match.
  const list = new LineList(byId("results"), (index) => {
    const { fields, text, kind } = results[index];
    const start = Math.max(text.search(pattern) - CHARACTERS_BEFORE, 0);
    const isLong = text.length * 8 > byId("results").clientWidth;
    const shown = isLong && start > 0 ? `…${text.slice(start)}` : text;
    const { 0: found = "", index: from = 0 } = pattern.exec(shown) ?? {};
    const line = link(fields, ...marked(shown, from, from + found.length));
    line.dataset.number = kind;
    if (index === chosen) line.setAttribute("aria-current", "true");
    return line;
  });

  function stepResult(step, at) {
    return { fields: { step: step + 1, at }, text: recording.sentenceOf(step), kind: step + 1 };
  }

  function callResult(call) {
    const text = `${calls.nameOf(call)}, ${time.length(calls.lengthOf(call))}`;
    return { fields: { call: call + 1 }, text, kind: "call" };
  }

  // The lines of source that a query such as "app.lua:12" names.
  function listPlaces() {
    const [name, line] = places.split(query.trim().toLowerCase());
    const isNamed = (file) =>
      ["/", "\\", " "].some((before) => ` ${file.toLowerCase()}`.endsWith(before + name));
    return name
      ? Object.keys(recording.sources)
          .filter(isNamed)
          .map((file) => `${file}:${line}`)
      : [];
  }

  // What a line wrote comes before its other steps. A line with no step is still shown.
  function findAt(place) {
    const found = recording.filter((_, { source, at }) => source === place || at === place);
    const isPrint = (step) => recording.shapeOf(step).step === "printed";
    found.sort((a, b) => isPrint(b) - isPrint(a));
    if (found.length > 0) return found.map((step) => stepResult(step, place));
    return [{ fields: { view: "steps", at: place }, text: `${place} has no step`, kind: "source" }];
  }

  // What the current view shows comes first.
  function findAll() {
    const [lines, named] = [getOutput().find(pattern), listPlaces()];
    if (named.length > 0) return named.flatMap(findAt).concat(lines);
    const found = calls.all.filter((call) => pattern.test(calls.nameOf(call))).map(callResult);
    const steps = recording
      .filter((step, shape) => shape.step !== "printed" && pattern.test(recording.sentenceOf(step)))
      .map((step) => stepResult(step));
    const isTimeline = document.body.dataset.view === "timeline";
    return isTimeline ? found.concat(lines, steps) : lines.concat(steps, found);
  }

  function update() {
    if (box.value === query) return;
    [query, chosen] = [box.value, -1];
    pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    results = query ? findAll() : [];
    byId("found").hidden = !query;
    byId("found-count").textContent = `Found: ${results.length}`;
    list.setCount(results.length);
    list.show(0);
  }

  function goToNext(isBackwards) {
    update();
    if (results.length === 0) return;
    chosen = (isBackwards ? Math.max(chosen, 0) - 1 + results.length : chosen + 1) % results.length;
    isEditing = false;
    list.show(chosen);
    url.go(results[chosen].fields);
  }

  box.addEventListener("input", () => {
    isEditing = true;
    clearTimeout(timer);
    timer = setTimeout(update, TYPING_MS);
  });
  box.addEventListener("pointerdown", () => (isEditing = true));
  box.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key === "Enter") goToNext(shiftKey);
    if (key !== "Escape") return;
    box.value = "";
    update();
  });

  // Once Enter has gone to a result, the arrow keys move on from there, until the query is edited.
  const wantsKey = ({ target, key }) =>
    target === box && (isEditing || !/^(Arrow|Home|End)/.test(key));
  return { wantsKey };
})();
