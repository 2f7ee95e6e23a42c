// Which call was running at a step, or through a stretch of time.
/* global calls, countUpTo, once, recording, spans */
/* exported running */
"use strict";

const running = (() => {
  const { last, timeOf } = recording;
  const { starts, ends, states, steps } = spans;

  // A call runs inside the one that starts it, so of two runs that overlap, the later is inside.
  const runs = Array.from(states.keys()).filter((span) => states[span] === spans.RUNNING);
  runs.sort((a, b) => steps[a] - steps[b] || a - b);
  const runStarts = runs.map((run) => starts[run]);

  // For each run, the latest end among it and those before it.
  let latest = 0;
  const latestEnds = runs.map((run) => (latest = Math.max(latest, ends[run])));

  const getSpansOfSteps = once(() => {
    const spansOfSteps = new Int32Array(last + 1).fill(-1);
    const open = [];
    for (let step = 0, next = 0; step < last; step++) {
      while (steps[runs[next]] <= step) open.push(runs[next++]);
      while (ends[open.at(-1)] < timeOf(step)) open.pop();
      spansOfSteps[step] = open.at(-1) ?? -1;
    }

    // The step that suspends a call, or queues it, is that call's, whichever was running.
    const STATES_BEGUN = { suspend: [spans.QUEUED, spans.WAITING], queued: [spans.QUEUED] };
    for (let span = 0; span < states.length; span++) {
      const begun = STATES_BEGUN[recording.shapeOf(steps[span]).step];
      if (begun?.includes(states[span])) spansOfSteps[steps[span]] = span;
    }
    return spansOfSteps;
  });

  function callAt(step) {
    const span = getSpansOfSteps()[step];
    return span >= 0 ? calls.ofSpan(span) : undefined;
  }

  // The innermost call that ran without a break for most of a span, if one did. Such a run takes
  // in the span's middle, so those that start after that, or have all ended by then, are left out.
  function callDuring(span) {
    const overlap = (run) => Math.min(ends[run], ends[span]) - Math.max(starts[run], starts[span]);
    const half = (ends[span] - starts[span]) / 2;
    const middle = starts[span] + half;
    const near = runs.slice(countUpTo(latestEnds, middle), countUpTo(runStarts, middle));
    const run = near.findLast((each) => overlap(each) > half);
    return run === undefined ? undefined : calls.ofSpan(run);
  }

  return { callAt, callDuring };
})();
