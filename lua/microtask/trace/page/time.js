// Times in words. The recording counts microseconds.
/* exported time */
"use strict";

const time = (() => {
  // A virtual clock makes hours common.
  const LONG_UNITS = [
    ["h", 3600e6],
    ["min", 60e6],
  ];

  // The unit of ticks that are so far apart.
  const unitFor = (apartUs) => LONG_UNITS.find(([, unitUs]) => apartUs >= unitUs) ?? ["s", 1e6];

  // The least round length of time that is no shorter.
  function roundUp(us) {
    const [, unitUs] = unitFor(us);
    const power = Math.round(10 ** Math.floor(Math.log10(us / unitUs)) * unitUs);
    const rounded = [1, 2, 5, 10].find((factor) => factor * power >= us) * power;
    // 100 seconds would be labelled in minutes, of which they are no round number.
    return unitFor(rounded)[1] === unitUs ? rounded : unitFor(rounded)[1];
  }

  // Three digits, in the unit that suits them.
  function length(us) {
    if (us < 999.5) return `${Math.round(us)} µs`;
    if (us < 999500) return `${(us / 1e3).toPrecision(3)} ms`;
    const [unit, unitUs] = LONG_UNITS.find(([, each]) => us >= 2 * each) ?? ["s", 1e6];
    return `${us < 100 * unitUs ? (us / unitUs).toPrecision(3) : Math.round(us / unitUs)} ${unit}`;
  }

  // A time since the recording began, with digits enough to tell it from one that far away.
  function moment(us, apartUs = 1) {
    const [unit, unitUs] = us >= 1e6 || apartUs >= 1e5 ? unitFor(apartUs) : ["ms", 1e3];
    const decimals = Math.max(Math.ceil(Math.log10(unitUs / apartUs) - 1e-9), 0);
    return `${(us / unitUs).toFixed(decimals)} ${unit}`;
  }

  return { length, moment, roundUp };
})();
