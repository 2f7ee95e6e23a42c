// The output panel. Each piece of a line leads to the step that wrote it.
/* global LineList, byId, countUpTo, element, recording, stepLink */
/* exported output */
"use strict";

const output = (() => {
  const lines = [];
  let isAtLineStart = true;
  for (const step of recording.filter((_, shape) => shape.step === "printed")) {
    for (const text of recording.textOf(step).match(/[^\n]*\n|[^\n]+/g) ?? []) {
      if (isAtLineStart) lines.push([]);
      lines.at(-1).push({ step, text });
      isAtLineStart = text.endsWith("\n");
    }
  }

  const starts = lines.map((pieces) => pieces[0].step);
  let current;
  const list = new LineList(byId("output"), (index) => {
    const line = element("div", "pieces");
    for (const { step, text } of lines[index]) {
      const piece = line.appendChild(stepLink(step, text));
      piece.classList.toggle("later", step > current);
      if (step === current) piece.setAttribute("aria-current", "step");
    }
    return line;
  });
  list.setCount(lines.length);

  function show(step) {
    current = step;
    list.show(Math.max(countUpTo(starts, step) - 1, 0));
  }

  const textOf = (pieces) =>
    pieces
      .map(({ text }) => text)
      .join("")
      .replace(/\n$/, "");
  return {
    show,
    listLines: () => lines.map((pieces) => ({ step: pieces[0].step, text: textOf(pieces) })),
  };
})();
