// The steps view: the current step, its neighbours, and the ways to move to another.
/* global LineList, byId, calls, element, fillSome, getCauses, getOutput, getWaiting, link */
/* global recording, running, source, stepLink, time, url */
/* exported steps */
"use strict";

const steps = (() => {
  const FIRST_LINKS = 3;
  const { last, sentenceOf, shapeOf, timeOf } = recording;
  let current = recording.ending.kind === "done" ? 0 : last;

  const list = new LineList(byId("steps"), (step) => {
    const { depth, step: name, kind } = shapeOf(step);
    const line = stepLink(step, "  ".repeat(depth) + sentenceOf(step));
    line.prepend(element("span", "when", time.moment(timeOf(step))));
    line.dataset.number = step + 1;
    line.classList.toggle("later", step > current);
    line.classList.toggle("choice", name === "chose");
    line.classList.toggle("departure", kind === "departure");
    line.classList.toggle("failed", name === "failed" || kind === "rejected");
    if (step === current) line.setAttribute("aria-current", "step");
    return line;
  });

  function drawLink(step) {
    const drawn = stepLink(step, sentenceOf(step));
    drawn.title = drawn.textContent;
    return drawn;
  }

  function sayWhen(step) {
    const call = running.callAt(step);
    const when = element("span", "", time.moment(timeOf(step)));
    if (call === undefined) return [when];
    return [when, link({ call: call + 1 }, `${calls.nameOf(call)}, on the timeline`)];
  }

  function show(step, fields = {}) {
    current = Math.max(Math.min(step, last), 0);
    byId("slider").value = current + 1;
    byId("back").disabled = current === 0;
    byId("forward").disabled = current === last;
    byId("position").textContent = `Step ${current + 1} of ${last + 1}`;
    byId("sentence").textContent = byId("sentence").title = sentenceOf(current);
    byId("when").replaceChildren(...sayWhen(current));
    fillSome(byId("causes"), getCauses().of(current), FIRST_LINKS, drawLink);
    fillSome(byId("effects"), getCauses().effectsOf(current), FIRST_LINKS, drawLink);
    getWaiting().show(current);
    source.show(current, fields.at);
    getOutput().show(current, fields.match);
    list.show(current);
  }

  function move(step) {
    show(step);
    url.replace({ step: current + 1 });
  }

  function open(fields) {
    const step = Number.parseInt(fields.step) - 1;
    show(Number.isNaN(step) ? current : step, fields);
  }

  const keys = {
    ArrowLeft: () => move(current - 1),
    ArrowRight: () => move(current + 1),
    Home: () => move(0),
    End: () => move(last),
  };
  byId("slider").max = last + 1;
  byId("slider").addEventListener("input", (event) => move(event.target.value - 1));
  byId("back").addEventListener("click", keys.ArrowLeft);
  byId("forward").addEventListener("click", keys.ArrowRight);
  document.body.style.setProperty("--digits", String(last + 1).length);
  list.setCount(last + 1);
  return { open, keys };
})();
