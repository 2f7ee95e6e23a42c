// Where a call's time went. Time that it spent waiting for another call, or starting one, is put
// down to what that call did meanwhile, and so on down. So the parts name real causes, and add up
// to the call's length.
/* global calls, countUpTo, spans */
/* exported breakDown */
"use strict";

// Gives the parts, longest first. A part has its time, how many spans went into it, and the
// longest of those with its call.
function breakDown(root) {
  // By the call's name, and then by what it did. Most spans are no waits, and need no key built.
  const parts = new Map();

  function findPart(call, span) {
    const name = call === root ? undefined : calls.nameOf(call);
    const state = spans.states[span];
    const key = state === spans.WAITING ? `${spans.whatOf(span)}\n${spans.placeOf(span)}` : state;
    if (!parts.has(name)) parts.set(name, new Map());
    const named = parts.get(name);
    if (!named.has(key)) named.set(key, { us: 0, count: 0, longestUs: 0 });
    return named.get(key);
  }

  function add(call, span, us) {
    if (us <= 0) return;
    const part = findPart(call, span);
    part.us += us;
    part.count++;
    if (us > part.longestUs) Object.assign(part, { longestUs: us, call, span });
  }

  // A chain of calls may be deeper than the browser's stack, and in a deadlock it is a circle.
  const path = [];
  const onPath = new Set();
  function enter(call, from, to) {
    path.push({ call, from, to, span: calls.spanAfter(call, from) });
    onPath.add(call);
  }

  // The calls that ran inside a span, or else the one that it waited for, each with its time there.
  function listInner(call, span, to) {
    const awaited = spans.awaited[span];
    if (awaited >= 0) return [[awaited, calls.startOf(awaited), calls.endOf(awaited)]];
    if (spans.states[span] !== spans.RUNNING) return [];
    const [children, found] = [calls.childrenOf(call), []];
    let index = countUpTo(children, calls.countStartedBy(spans.starts[span] - 1) - 1);
    for (; calls.startOf(children[index]) < to; index++) {
      const first = calls.firstSpanOf(children[index]);
      if (spans.states[first] !== spans.RUNNING) continue;
      found.push([children[index], spans.starts[first], spans.ends[first]]);
    }
    return found;
  }

  function visit(call, span, from, to) {
    let ownUs = to - from;
    for (const [inner, innerStart, innerEnd] of listInner(call, span, to)) {
      const [start, end] = [Math.max(from, innerStart), Math.min(to, innerEnd)];
      if (end <= start || onPath.has(inner)) continue;
      enter(inner, start, end);
      ownUs -= end - start;
    }
    add(call, span, ownUs);
  }

  enter(root, calls.startOf(root), calls.endOf(root));
  while (path.length > 0) {
    const { call, from, to } = path.at(-1);
    const span = path.at(-1).span++;
    if (span < calls.endSpanOf(call) && spans.starts[span] < to) {
      visit(call, span, Math.max(from, spans.starts[span]), Math.min(to, spans.ends[span]));
    } else {
      onPath.delete(path.pop().call);
    }
  }
  return [...parts.values()].flatMap((named) => [...named.values()]).sort((a, b) => b.us - a.us);
}
