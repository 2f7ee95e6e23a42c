// The current step: its sentence, its neighbours, its URL, and the ways to move to another.
/* global LineList, byId, causes, fillSome, output, recording, source, stepLink, waiting */
"use strict";

(() => {
  const FIRST_LINKS = 3;
  const RETRY_MS = 1000;
  const { last, sentenceOf, shapeOf } = recording;
  let current, retry;

  const steps = new LineList(byId("steps"), (step) => {
    const { depth, step: name, kind } = shapeOf(step);
    const line = stepLink(step, "  ".repeat(depth) + sentenceOf(step));
    line.dataset.number = step + 1;
    line.classList.toggle("later", step > current);
    line.classList.toggle("choice", name === "chose");
    line.classList.toggle("departure", kind === "departure");
    line.classList.toggle("failed", name === "failed" || kind === "rejected");
    if (step === current) line.setAttribute("aria-current", "step");
    return line;
  });

  function show(step, place) {
    current = Math.max(Math.min(step, last), 0);
    byId("slider").value = current + 1;
    byId("back").disabled = current === 0;
    byId("forward").disabled = current === last;
    byId("position").textContent = `Step ${current + 1} of ${last + 1}`;
    byId("sentence").textContent = sentenceOf(current);
    const drawLink = (other) => stepLink(other, sentenceOf(other));
    fillSome(byId("causes"), causes.of(current), FIRST_LINKS, drawLink);
    fillSome(byId("effects"), causes.effectsOf(current), FIRST_LINKS, drawLink);
    waiting.show(current);
    source.show(current, place);
    output.show(current);
    steps.show(current);
  }

  // Browsers refuse, or ignore, a URL that changes as fast as a held key repeats.
  function updateUrl() {
    const hash = `#step=${current + 1}`;
    clearTimeout(retry);
    try {
      history.replaceState(null, "", hash);
    } catch {
      // The next try will do.
    }
    if (location.hash !== hash) retry = setTimeout(updateUrl, RETRY_MS);
  }

  function move(step) {
    show(step);
    updateUrl();
  }

  function followUrl() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const step = Number.parseInt(fields.get("step")) - 1;
    const opening = recording.ending.kind === "done" ? 0 : last;
    show(Number.isNaN(step) ? opening : step, fields.get("at") ?? undefined);
  }

  byId("notice").textContent = recording.notice ?? "";
  byId("notice").hidden = !recording.notice;
  byId("slider").max = last + 1;
  byId("slider").addEventListener("input", (event) => move(event.target.value - 1));
  byId("back").addEventListener("click", () => move(current - 1));
  byId("forward").addEventListener("click", () => move(current + 1));
  document.addEventListener("keydown", (event) => {
    const targets = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last };
    if (!(event.key in targets) || event.altKey || event.metaKey) return;
    if (event.target.matches("#search, select")) return;
    event.preventDefault();
    move(targets[event.key]);
  });
  window.addEventListener("hashchange", followUrl);
  document.body.style.setProperty("--digits", String(last + 1).length);
  steps.setCount(last + 1);
  followUrl();
})();
