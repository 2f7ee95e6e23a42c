// The recording, as `page.lua` writes it. A step is a number from 0, and the last is the ending.
// Those below 0 were dropped, and are here only because they began a wait that went on.
/* global byId */
/* exported recording, countUpTo, once */
"use strict";

// Gives a function that makes a value when it is first wanted. A long run has a million steps, and
// the view that the page opens on should not wait for what only another needs.
function once(make) {
  let made;
  return () => (made ??= make());
}

const recording = (() => {
  const data = JSON.parse(byId("recording").textContent);
  const { earlyCount, ending } = data;
  const shapes = data.shapes.map(([shape, template]) => ({ ...shape, template }));
  const last = data.shapeNumbers.length - earlyCount;
  const firstPlace = (frames) => frames?.find((frame) => frame.place)?.place;
  const isStuck = ending.kind === "deadlock" || ending.kind === "stopped";
  const endingShape = {
    step: "ending",
    depth: 0,
    template: data.verdict,
    source:
      firstPlace(ending.frames) ?? (isStuck ? firstPlace(ending.waiting[0]?.frames) : undefined),
  };

  const shapeOf = (step) => shapes[data.shapeNumbers[step + earlyCount]] ?? endingShape;
  const getColumns = once(() => {
    const columns = JSON.parse(byId("step-columns").textContent);
    // Each time is written as its difference from the one before.
    for (let at = 1; at < columns.times.length; at++) columns.times[at] += columns.times[at - 1];
    return columns;
  });
  const idOf = (step) => getColumns().ids[step + earlyCount];
  const causeIdOf = (step) => getColumns().causeIds[step + earlyCount];
  const sizeOf = (step) => getColumns().sizes[step + earlyCount];
  const timeOf = (step) => getColumns().times[step + earlyCount];

  // `textNumbers` has an entry only for a step that has a text.
  const getTextIndexes = once(() => {
    let count = 0;
    return new Int32Array(data.shapeNumbers).map((shape) => (shapes[shape].hasText ? count++ : -1));
  });
  function textOf(step) {
    const { texts, textNumbers } = getColumns();
    return texts[textNumbers[getTextIndexes()[step + earlyCount]]];
  }

  const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r" };
  // A mark that turns text around would turn the rest of a sentence too.
  const withoutTurns = (text) =>
    text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
  const oneLine = (text) =>
    withoutTurns(text)
      .replace(/\n$/, "")
      .replace(/\p{Cc}/gu, (c) => ESCAPES[c] ?? `\\${c.charCodeAt(0)}`);

  // The output panel has the whole of a long line, and the sentence must go on to its place.
  function quoteOf(step) {
    const MOST_QUOTED = 80;
    const text = textOf(step);
    const isLong = shapeOf(step).step === "printed" && text.length > MOST_QUOTED + 1;
    return oneLine(isLong ? `${text.slice(0, MOST_QUOTED).replace(/\p{Cs}$/u, "")}…` : text);
  }

  const FILLERS = [null, idOf, causeIdOf, sizeOf, quoteOf];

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

  const { verdict, notice, sources, timeline } = data;
  timeline.texts = timeline.texts.map(withoutTurns);
  return {
    first: -earlyCount,
    last,
    ending,
    isStuck,
    verdict,
    notice,
    sources,
    timeline,
    timeOf,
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

// The index after the last of some numbers, which are in order, that is no more than a limit.
function countUpTo(numbers, limit, low = 0, high = numbers.length) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
