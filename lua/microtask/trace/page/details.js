// The panel about the selected call: where its time went, and the way to its steps and source.
/* global breakDown, byId, calls, element, ending, fillSome, link, places, running */
/* global spans, stepLink, time */
/* exported details */
"use strict";

const details = (() => {
  const FIRST_ITEMS = 5;
  const OUTCOMES = {
    fulfilled: "took",
    rejected: "failed after",
    cancelled: "was cancelled after",
    unfinished: "was unfinished after",
  };

  const callLink = (call) => link({ call: call + 1 }, calls.nameOf(call));

  // The link keeps the call selected, and shows the line in the source panel.
  const sayPlace = (call, place, before = ", at ") =>
    place ? [before, link({ call: call + 1, at: place }, places.label(place))] : [];

  function drawItem(span, us, words) {
    const swatch = element("i", `swatch ${spans.CLASSES[spans.states[span]]}`);
    const step = stepLink(spans.stepOf(span), `step ${spans.stepOf(span) + 1}`);
    const length = element("b", "", time.length(us));
    return element("li", "", swatch, length, " ", element("span", "", ...words), " ", step);
  }

  // A call cannot go on while another runs, even if what it waits for has come.
  function sayRival(span) {
    const rival = spans.states[span] === spans.RUNNING ? undefined : running.callDuring(span);
    return rival === undefined ? [] : [", while ", callLink(rival), " ran"];
  }

  function drawPart(root, { us, count, call, span }) {
    const isWait = spans.states[span] === spans.WAITING;
    const words = [spans.describe(span)];
    if (isWait && count > 1) words.push(` (${count} times)`);
    if (isWait) words.push(...sayPlace(root, spans.placeOf(span)));
    if (call !== root) words.push(", in ", callLink(call));
    words.push(...sayRival(span));
    const item = drawItem(span, us, words);
    item.style.setProperty("--share", `${(us / calls.lengthOf(root)) * 100}%`);
    return item;
  }

  function drawSpan(call, span) {
    const inner = spans.awaited[span];
    const words = inner < 0 ? [spans.describe(span)] : ["waiting for ", callLink(inner)];
    words.push(...sayPlace(call, spans.placeOf(span)));
    return drawItem(span, spans.ends[span] - spans.starts[span], words);
  }

  function sayOrigin(call) {
    const [parent, realm] = [calls.parents[call], calls.realmOf(call) ?? "main"];
    return [
      stepLink(spans.stepOf(calls.firstSpanOf(call)), "Started"),
      calls.isCut(call)
        ? " before the oldest event that is kept"
        : ` ${time.length(calls.startOf(call))} into the run`,
      ...(parent < 0 ? [] : [" by ", callLink(parent)]),
      realm === "main" ? "" : `, in realm ${realm}`,
      ...sayPlace(call, calls.placeOf(call), ". Its code is at "),
    ];
  }

  function draw(call) {
    const [parts, report] = [breakDown(call), ending.reportOf(call)];
    const outcome = OUTCOMES[report ? "rejected" : calls.outcomeOf(call)];
    const first = calls.firstSpanOf(call);
    const own = Array.from({ length: calls.endSpanOf(call) - first }, (_, at) => first + at);
    const [ran, queued, waited] = calls.totalsOf(call).map(time.length);
    const length = `${calls.isCut(call) ? "at least " : ""}${time.length(calls.lengthOf(call))}`;
    byId("call-name").textContent = `${calls.nameOf(call)} ${outcome} ${length}`;
    byId("call-origin").replaceChildren(...sayOrigin(call));
    byId("call-report").replaceChildren(...(report ? ending.drawFailure(report) : []));
    byId("call-totals").textContent = `${ran} running, ${queued} queued, ${waited} waiting`;
    fillSome(byId("parts"), parts, FIRST_ITEMS, (part) => drawPart(call, part));
    fillSome(byId("spans"), own, FIRST_ITEMS, (span) => drawSpan(call, span));
    byId("details").scrollTop = 0;
    return (parts[0] && spans.placeOf(parts[0].span)) ?? calls.placeOf(call);
  }

  let shown, mainPlace;

  // Gives the place where most of the call's time went.
  function show(call) {
    if (call !== shown) [shown, mainPlace] = [call, draw(call)];
    return mainPlace;
  }

  return { show };
})();
