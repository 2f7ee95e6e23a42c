// The stretch of time that the timeline shows, and its ruler.
/* global byId, calls, element, time */
/* exported axis */
"use strict";

const axis = (() => {
  const [LEAST_US, TICK_PX, LABEL_PX] = [10, 90, 44];
  const start = calls.startOf(0);
  const end = calls.all.reduce((us, call) => Math.max(us, calls.endOf(call)), start + LEAST_US);
  let [from, to, widthPx] = [start, end, 1];

  function set(newFrom, newTo) {
    const length = Math.min(Math.max(newTo - newFrom, LEAST_US), end - start);
    from = Math.min(Math.max(newFrom, start), end - length);
    to = from + length;
  }

  // The time at `anchor`, a share of the width, stays where it is.
  function zoom(factor, anchor) {
    const length = Math.max((to - from) / factor, LEAST_US);
    const newFrom = from + (to - from - length) * anchor;
    set(newFrom, newFrom + length);
  }

  // Shows a call, with margins that are each so many times its length.
  function frame(call, margins) {
    const margin = calls.lengthOf(call) * margins;
    set(calls.startOf(call) - margin, calls.endOf(call) + margin);
  }

  const shareOf = (us) => (us - from) / (to - from);
  const pan = (share) => set(from + (to - from) * share, to + (to - from) * share);

  function bringIntoView(call) {
    const [first, last] = [shareOf(calls.startOf(call)), shareOf(calls.endOf(call))];
    if (first > 1 || last < 0) pan(first - 0.1);
  }

  function drawRuler() {
    const ruler = byId("ruler");
    widthPx = Math.max(ruler.clientWidth, 1);
    const leastUs = Math.max((to - from) * Math.min(TICK_PX / widthPx, 0.45), 1);
    const apart = time.roundUp(leastUs);
    ruler.replaceChildren();
    for (
      let us = Math.ceil(from / apart) * apart;
      (1 - shareOf(us)) * widthPx > LABEL_PX;
      us += apart
    ) {
      const tick = ruler.appendChild(element("span", "", time.moment(us, apart)));
      tick.style.left = `${shareOf(us) * 100}%`;
    }
    const { style } = byId("timeline");
    style.setProperty("--tick-gap", `${(apart / (to - from)) * widthPx}px`);
    style.setProperty("--first-tick", `${shareOf(Math.ceil(from / apart) * apart) * widthPx}px`);
  }

  return {
    read: () => ({ from, to, widthPx, isWhole: to - from >= end - start }),
    reset: () => set(start, end),
    set,
    zoom,
    pan,
    frame,
    shareOf,
    bringIntoView,
    drawRuler,
  };
})();
