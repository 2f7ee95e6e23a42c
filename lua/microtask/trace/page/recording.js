// The recording, as `page.lua` writes it. A step is a number from 0, and the last is the ending.
// Those below 0 were dropped, and are here only because they began a wait that went on.
/* global byId */
/* exported recording, countUpTo */
"use strict";

const recording = (() => {
  const data = JSON.parse(byId("recording").textContent);
  const { earlyCount, ending } = data;
  const shapes = data.shapes.map(([shape, template]) => ({ ...shape, template }));
  const last = data.ids.length - earlyCount;
  const firstPlace = (frames) => frames?.find((frame) => frame.place)?.place;
  const isStuck = ending.kind === "deadlock";
  const endingShape = {
    step: "ending",
    depth: 0,
    template: data.verdict,
    source: firstPlace(isStuck ? ending.waiting[0]?.frames : ending.frames),
  };

  const shapeOf = (step) => shapes[data.shapeNumbers[step + earlyCount]] ?? endingShape;
  const idOf = (step) => data.ids[step + earlyCount];
  const causeIdOf = (step) => data.causeIds[step + earlyCount];
  const sizeOf = (step) => data.sizes[step + earlyCount];

  const texts = new Map();
  for (let step = -earlyCount; step < last; step++) {
    if (shapeOf(step).hasText) texts.set(step, data.texts[texts.size]);
  }

  const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r" };
  const oneLine = (text) =>
    text.replace(/\n$/, "").replace(/\p{Cc}/gu, (c) => ESCAPES[c] ?? `\\${c.charCodeAt(0)}`);
  const FILLERS = [null, idOf, causeIdOf, sizeOf, (step) => oneLine(texts.get(step))];

  function sentenceOf(step) {
    const shape = shapeOf(step);
    shape.pieces ??= shape.template.split(/((?=\p{ASCII})\p{Cc})/u);
    let sentence = shape.pieces[0];
    for (let index = 1; index < shape.pieces.length; index += 2) {
      sentence += FILLERS[shape.pieces[index].charCodeAt(0)](step) + shape.pieces[index + 1];
    }
    return sentence;
  }

  // The step that queues something is about the line that does so, not the code that will run.
  function placeOf(step) {
    const { step: name, source, at } = shapeOf(step);
    return name === "queued" || name === "scheduled" ? at : (source ?? at);
  }

  function filter(isWanted) {
    const found = [];
    for (let step = 0; step <= last; step++) if (isWanted(step, shapeOf(step))) found.push(step);
    return found;
  }

  const { verdict, notice, sources } = data;
  const textOf = (step) => texts.get(step);
  return {
    first: -earlyCount,
    last,
    ending,
    verdict,
    notice,
    sources,
    shapeOf,
    idOf,
    causeIdOf,
    sizeOf,
    textOf,
    sentenceOf,
    placeOf,
    filter,
  };
})();

// How many of some steps, which are in order, are no later than this one.
function countUpTo(steps, step) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle] <= step) low = middle + 1;
    else high = middle;
  }
  return low;
}
