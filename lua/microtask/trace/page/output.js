// The output panel. Each piece of a line leads to the step that wrote it.
/* global LineList, byId, countUpTo, element, link, marked, once, recording */
/* exported getOutput */
"use strict";

const getOutput = once(() => {
  // A line has its stream ("stderr", "worker" or none), its text, and the pieces of that.
  const lines = [];
  const [unfinished, lastLineOfStep] = [new Map(), new Map()];
  for (const step of recording.filter((_, shape) => shape.step === "printed")) {
    const stream = recording.shapeOf(step).kind;
    for (const text of recording.textOf(step).match(/[^\n]*\n|[^\n]+/g) ?? []) {
      const index = unfinished.get(stream) ?? lines.push({ stream, text: "", pieces: [] }) - 1;
      lines[index].pieces.push({ step, text, offset: lines[index].text.length });
      lines[index].text += text;
      unfinished.set(stream, text.endsWith("\n") ? undefined : index);
      lastLineOfStep.set(step, index);
    }
  }

  const starts = lines.map(({ pieces }) => pieces[0].step);
  let current, match;
  const list = new LineList(byId("output"), (index) => {
    const line = element("div", "pieces");
    if (lines[index].stream) line.dataset.stream = lines[index].stream;
    const [, from, to] = match[0] === index ? match : [index, 0, 0];
    for (const { step, text, offset } of lines[index].pieces) {
      const piece = link({ step: step + 1 }, ...marked(text, from - offset, to - offset));
      piece.classList.toggle("later", step > current);
      if (step === current) piece.setAttribute("aria-current", "step");
      line.append(piece);
    }
    return line;
  });
  list.setCount(lines.length);

  function scrollSideways() {
    const box = byId("output");
    const wanted = box.querySelector("mark") ?? box.querySelector("[aria-current]");
    const left = wanted?.offsetLeft ?? 0;
    box.scrollLeft = left < box.clientWidth * 0.6 ? 0 : left - box.clientWidth / 3;
  }

  // A match is "line-from-to", as `find` gives it.
  function show(step, matchText = "") {
    [current, match] = [step, matchText ? matchText.split("-").map(Number) : []];
    list.show(match[0] ?? lastLineOfStep.get(step) ?? Math.max(countUpTo(starts, step) - 1, 0));
    scrollSideways();
  }

  // Each line that matches, with the step that wrote the start of the match.
  function find(pattern) {
    return lines.flatMap(({ stream, text, pieces }, index) => {
      const found = pattern.exec(text);
      if (!found) return [];
      const { step } = pieces.findLast(({ offset }) => offset <= found.index);
      const match = [index, found.index, found.index + found[0].length].join("-");
      const fields = { step: step + 1, match };
      return { fields, text: text.replace(/\n$/, ""), kind: stream ?? "output" };
    });
  }

  return { show, find };
});
