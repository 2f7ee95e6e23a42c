// Searching the output and the steps. Enter goes to the next result.
/* global LineList, byId, output, recording, stepLink */
"use strict";

(() => {
  const TYPING_MS = 100;
  let everything, query, timer, chosen;
  let results = [];

  const list = new LineList(byId("results"), (index) => {
    const { step, text, kind } = results[index];
    const line = stepLink(step, text);
    line.dataset.number = kind;
    if (index === chosen) line.setAttribute("aria-current", "true");
    return line;
  });

  function search() {
    const wanted = byId("search").value.toLowerCase();
    if (wanted === query) return;
    everything ??= output.listLines().map((line) => ({ ...line, kind: "output" }));
    const isMatch = (text) => text.toLowerCase().includes(wanted);
    const lines = wanted ? everything.filter(({ text }) => isMatch(text)) : [];
    const steps = wanted
      ? recording.filter(
          (step, shape) => shape.step !== "printed" && isMatch(recording.sentenceOf(step)),
        )
      : [];
    results = lines.concat(
      steps.map((step) => ({ step, text: recording.sentenceOf(step), kind: step + 1 })),
    );
    [query, chosen] = [wanted, -1];
    byId("found").hidden = !wanted;
    byId("found-count").textContent =
      `Found: ${lines.length} in the output, ${steps.length} in the steps`;
    list.setCount(results.length);
    list.show(0);
  }

  byId("search").addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS);
  });
  byId("search").addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    search();
    if (results.length === 0) return;
    chosen = event.shiftKey ? Math.max(chosen, 0) - 1 + results.length : chosen + 1;
    chosen %= results.length;
    list.show(chosen);
    location.hash = `step=${results[chosen].step + 1}`;
  });
})();
