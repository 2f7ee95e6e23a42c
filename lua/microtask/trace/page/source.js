// The source panel. A line that has steps leads to the next of them.
/* global LineList, byId, countUpTo, element, places, recording, stepLink */
/* exported source */
"use strict";

const source = (() => {
  const stepsByPlace = new Map();
  for (let step = 0; step <= recording.last; step++) {
    const place = recording.placeOf(step);
    if (!stepsByPlace.has(place)) stepsByPlace.set(place, []);
    stepsByPlace.get(place).push(step);
  }

  let file, lines, current, shownPlace;

  function nextStepAt(place) {
    const steps = stepsByPlace.get(place);
    return steps && (steps[countUpTo(steps, current)] ?? steps[0]);
  }

  const list = new LineList(byId("source"), (index) => {
    const place = `${file}:${index + 1}`;
    const [step, code] = [nextStepAt(place), lines[index] || " "];
    const line = step === undefined ? element("div", "", code) : stepLink(step, code);
    line.dataset.number = index + 1;
    if (place === shownPlace) line.setAttribute("aria-current", "step");
    return line;
  });

  function open(name) {
    file = name;
    const isKnown = Object.hasOwn(recording.sources, name);
    const text = isKnown ? recording.sources[name] : "(The recording has no text for this chunk.)";
    lines = text
      .replace(/^\ufeff/, "")
      .replace(/\r?\n$/, "")
      .split(/\r\n|\n\r|\n|\r/);
    if (![...byId("file").options].some((option) => option.value === name)) addOption(name);
    byId("file").value = byId("file").title = name;
    byId("source").style.setProperty("--digits", String(lines.length).length);
    list.setCount(lines.length);
  }

  const addOption = (name) => byId("file").append(new Option(name, name));
  Object.keys(recording.sources).sort().forEach(addOption);
  byId("file").addEventListener("change", () => {
    open(byId("file").value);
    list.show(0);
  });

  function show(step, place = recording.placeOf(step)) {
    [current, shownPlace] = [step, place];
    const [name = file ?? byId("file").value, line = 0] = places.split(place);
    if (name !== file) open(name);
    list.show(line - 1);
  }

  return { show };
})();
