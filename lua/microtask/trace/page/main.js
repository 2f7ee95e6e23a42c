// Shows the view that the URL names, and gives it the keys. The URL's fields, which count from 1:
//   view      "steps" or "timeline". A `step` or a `call` implies it.
//   step      the current step, with `match` for a stretch of the output to highlight
//   call      the selected call, with `order`, and `from` and `to` in microseconds
//   at        the "file:line" to show in the source panel
/* global byId, calls, recording, search, steps, timeline, url */
"use strict";

(() => {
  const NOTICEABLE_US = 100000;
  const views = { steps, timeline };
  const { kind, reported } = recording.ending;
  let current;

  // A run that failed, or in which nothing took long, is better told by its steps.
  function chooseFirstView() {
    const { slowest } = calls;
    if (kind === "failure" || kind === "deadlock") return "steps";
    const isLong =
      kind === "done" && calls.all.some((call) => calls.lengthOf(call) >= NOTICEABLE_US);
    return isLong || calls.isRequest(slowest) ? "timeline" : "steps";
  }

  function chooseView(fields) {
    if (fields.step || fields.view === "steps") return "steps";
    return fields.call || fields.view === "timeline" ? "timeline" : chooseFirstView();
  }

  // The timeline needs the room more, so each view remembers whether the banner is open.
  const isBannerOpen = {
    steps: kind !== "done" || reported.length > 0,
    timeline: reported.length > 0,
  };

  function switchTo(name) {
    if (current) isBannerOpen[current] = byId("ending").open;
    byId("ending").open = isBannerOpen[name];
    document.body.dataset.view = current = name;
    for (const each of Object.keys(views)) {
      byId(`to-${each}`).setAttribute("aria-current", each === name && "page");
    }
    window.scrollTo(0, 0);
  }

  function followUrl() {
    const fields = url.read();
    const name = chooseView(fields);
    if (name !== current) switchTo(name);
    views[name].open(fields);
  }

  document.addEventListener("keydown", (event) => {
    const [{ key, target }, { keys }] = [event, views[current]];
    const name = event.shiftKey && key.startsWith("Arrow") ? `Shift+${key}` : key;
    if (event.altKey || event.metaKey || event.ctrlKey || !Object.hasOwn(keys, name)) return;
    if (target.matches("select") || search.wantsKey(event)) return;
    if (key === "Enter" && target.matches("a, button, summary")) return;
    event.preventDefault();
    keys[name]();
  });
  window.addEventListener("hashchange", followUrl);
  byId("notice").textContent = recording.notice ?? "";
  byId("notice").hidden = !recording.notice;
  followUrl();
})();
