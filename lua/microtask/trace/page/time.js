// Times in words. The recording counts microseconds.
/* exported time */
"use strict";

const time = (() => {
  // Three digits, in the unit that suits them.
  function length(us) {
    if (us < 999.5) return `${Math.round(us)} µs`;
    if (us < 999500) return `${(us / 1e3).toPrecision(3)} ms`;
    return us < 1e8 ? `${(us / 1e6).toPrecision(3)} s` : `${Math.round(us / 1e6)} s`;
  }

  // A time since the recording began, with digits enough to tell it from one that far away.
  function moment(us, apartUs = 1) {
    const [unit, unitUs] = us >= 1e6 || apartUs >= 1e5 ? ["s", 1e6] : ["ms", 1e3];
    const decimals = Math.max(Math.ceil(Math.log10(unitUs / apartUs) - 1e-9), 0);
    return `${(us / unitUs).toFixed(decimals)} ${unit}`;
  }

  return { length, moment };
})();
