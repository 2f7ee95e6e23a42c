// The calls of the run. Each is a number from 0, and its life is a row of spans without gaps.
/* global countUpTo, recording */
/* exported calls, spans */
"use strict";

const spans = (() => {
  const { texts, spans: columns } = recording.timeline;
  const { states, starts, ends, steps, awaited } = columns;
  const [RUNNING, QUEUED, WAITING] = [0, 1, 2];

  // For each state, the time spent in it by all the spans before an index.
  const sums = [RUNNING, QUEUED, WAITING].map((state) => {
    const sum = new Float64Array(states.length + 1);
    for (let span = 0; span < states.length; span++) {
      sum[span + 1] = sum[span] + (states[span] === state ? ends[span] - starts[span] : 0);
    }
    return sum;
  });

  const whatOf = (span) => texts[columns.whats[span]] ?? "a promise";
  function describe(span) {
    if (states[span] === WAITING) return `waiting for ${whatOf(span)}`;
    return states[span] === RUNNING ? "running" : "ready, but queued";
  }

  // Spans of one kind are in the same state, and if they wait, for the same thing at the same line.
  function kindOf(span) {
    if (states[span] !== WAITING) return states[span];
    return WAITING + (columns.whats[span] + 1) * (texts.length + 1) + columns.places[span] + 1;
  }

  return {
    RUNNING,
    QUEUED,
    WAITING,
    CLASSES: ["running", "queued", "waiting"],
    states,
    starts,
    ends,
    steps,
    awaited,
    whatOf,
    describe,
    kindOf,
    placeOf: (span) => texts[columns.places[span]],
    stepOf: (span) => Math.max(steps[span], 0),
    totalsOf: (first, end) => sums.map((sum) => sum[end] - sum[first]),
  };
})();

const calls = (() => {
  const { texts, calls: columns } = recording.timeline;
  const TOP_LEVEL = 0;
  const { parents } = columns;
  const count = parents.length;
  const all = Array.from(parents.keys());

  const firstSpanOf = (call) => columns.firstSpans[call];
  const endSpanOf = (call) => columns.firstSpans[call + 1];
  const starts = all.map((call) => spans.starts[firstSpanOf(call)]);
  const startOf = (call) => starts[call];
  const endOf = (call) => spans.ends[endSpanOf(call) - 1];
  const lengthOf = (call) => endOf(call) - startOf(call);
  const nameOf = (call) => texts[columns.names[call]].trim() || "(a blank name)";
  const outcomeOf = (call) => texts[columns.outcomes[call]];
  const isCut = (call) => columns.areCut[call] === 1;
  const isRequest = (call) => /^[A-Z]+ [/*]/.test(nameOf(call));

  // The first span of a call that ends after a time, or else the index after its last.
  const spanAfter = (call, us) => countUpTo(spans.ends, us, firstSpanOf(call), endSpanOf(call));

  // The calls that each has started, in order. Those that none started are under -1.
  const families = new Map();
  for (const call of all) {
    if (!families.has(parents[call])) families.set(parents[call], []);
    families.get(parents[call]).push(call);
  }

  const longestOf = (some) =>
    some.length > 0 ? some.reduce((a, b) => (lengthOf(b) > lengthOf(a) ? b : a)) : undefined;

  // A request that is running when a good run's recording ends is the one that has made it.
  const isRecorder = (call) =>
    recording.ending.kind === "done" &&
    outcomeOf(call) === "unfinished" &&
    spans.states[endSpanOf(call) - 1] === spans.RUNNING;

  // What a reader has most likely come for. The top level and a call that never ends are long
  // in any service, and say little. But in a script, the top level may be all that is slow.
  function findSlowest() {
    const finished = all.filter((call) => call !== TOP_LEVEL && outcomeOf(call) !== "unfinished");
    const inner = longestOf(finished);
    const isMostOfRun = lengthOf(inner) > lengthOf(TOP_LEVEL) / 2;
    const fallback = isMostOfRun || outcomeOf(TOP_LEVEL) === "unfinished" ? inner : TOP_LEVEL;
    return (
      longestOf(all.filter((call) => isRequest(call) && !isRecorder(call))) ?? fallback ?? TOP_LEVEL
    );
  }

  return {
    count,
    all,
    parents,
    slowest: findSlowest(),
    firstSpanOf,
    endSpanOf,
    spanAfter,
    startOf,
    endOf,
    lengthOf,
    nameOf,
    outcomeOf,
    isCut,
    isRequest,
    countStartedBy: (us) => countUpTo(starts, us),
    childrenOf: (call) => families.get(call) ?? [],
    ofSpan: (span) => countUpTo(columns.firstSpans, span) - 1,
    placeOf: (call) => texts[columns.places[call]],
    realmOf: (call) => texts[columns.realms[call]],
    totalsOf: (call) => spans.totalsOf(firstSpanOf(call), endSpanOf(call)),
  };
})();
