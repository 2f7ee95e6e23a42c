// One row of the timeline: a call's name, its length and its bar.
/* global axis, calls, countUpTo, element, ending, places, spans, time, tree */
/* exported drawRow */
"use strict";

const drawRow = (() => {
  const [GRAIN_PX, LABEL_PX, MOST_INDENTS] = [3, 40, 12];
  const REMARKS = { rejected: "failed", cancelled: "cancelled", unfinished: "unfinished" };

  // Spans too short to see are drawn together, in the state that took most of their time. So the
  // work for a bar is bounded by its width, however many spans it has.
  function listPieces(call) {
    const { from, to, widthPx } = axis.read();
    const grainUs = ((to - from) / widthPx) * GRAIN_PX;
    const [pieces, last] = [[], calls.endSpanOf(call)];
    let first = calls.spanAfter(call, from - 1);
    while (first < last && spans.starts[first] <= to) {
      const grainEnd = countUpTo(spans.ends, spans.starts[first] + grainUs, first, last);
      const end = Math.max(grainEnd, first + 1);
      const totals = spans.totalsOf(first, end);
      const state = totals.indexOf(Math.max(...totals));
      const [isBrief, previous] = [grainEnd > first, pieces.at(-1)];
      if (isBrief && previous?.isBrief && previous.state === state) previous.end = end;
      else pieces.push({ first, end, state, isBrief });
      first = end;
    }
    return pieces;
  }

  function describePiece({ first, end, state }) {
    const length = time.length(spans.ends[end - 1] - spans.starts[first]);
    if (end - first > 1) return `${length}, mostly ${spans.CLASSES[state]}: zoom in for more`;
    const place = places.label(spans.placeOf(first));
    return `${length} ${spans.describe(first)}${place && `, at ${place}`}`;
  }

  function drawPiece(piece) {
    const { first, end, state } = piece;
    const left = Math.max(axis.shareOf(spans.starts[first]), 0);
    const width = Math.min(axis.shareOf(spans.ends[end - 1]), 1) - left;
    const drawn = element("span", spans.CLASSES[state]);
    if (end - first === 1 && state !== spans.QUEUED && width * axis.read().widthPx >= LABEL_PX) {
      drawn.append(state === spans.WAITING ? spans.whatOf(first) : spans.CLASSES[state]);
    }
    drawn.style.left = `min(${left * 100}%, 100% - 2px)`;
    drawn.style.width = `${width * 100}%`;
    drawn.title = describePiece(piece);
    drawn.dataset.span = first;
    return drawn;
  }

  function drawName(call, { depth, isOpen }, remark) {
    const realm = calls.realmOf(call) ?? "main";
    const text = element("span", "text", calls.nameOf(call));
    if (realm !== "main" && !text.textContent.includes(`[${realm}]`))
      text.append(element("small", "", ` in realm ${realm}`));
    const name = element(
      "span",
      "name",
      element("span", isOpen === undefined ? "leaf" : "fold"),
      text,
    );
    if (remark) name.append(element("small", `remark ${remark}`, remark));
    name.title = text.textContent;
    name.style.setProperty("--depth", Math.min(depth, MOST_INDENTS));
    return name;
  }

  return (index, selected) => {
    const call = tree.rows[index];
    const standing = tree.describe(index, call);
    const remark = ending.reportOf(call) ? "failed" : REMARKS[calls.outcomeOf(call)];
    const length = `${calls.isCut(call) ? "≥" : ""}${time.length(calls.lengthOf(call))}`;
    const name = drawName(call, standing, remark);
    const bar = element("span", "bar", ...listPieces(call).map(drawPiece));
    const row = element("div", "row", name, element("span", "length", length), bar);
    const totals = calls
      .totalsOf(call)
      .map((us, state) => `${time.length(us)} ${spans.CLASSES[state]}`);
    const attributes = {
      id: `call-${call + 1}`,
      role: "treeitem",
      "aria-label": `${[name.title, remark, length].filter(Boolean).join(", ")}: ${totals.join(", ")}`,
      "aria-selected": call === selected,
      "aria-expanded": standing.isOpen,
      "aria-level": standing.depth + 1,
      "aria-posinset": standing.rank,
      "aria-setsize": standing.siblings,
      "data-call": call,
    };
    for (const [key, value] of Object.entries(attributes)) {
      if (value !== undefined) row.setAttribute(key, value);
    }
    return row;
  };
})();
