// Where a call's time went. Time that it spent waiting for another call, or starting one, is put
// down to what that call did meanwhile, and so on down. So the parts name real causes, and add up
// to the call's length.
/* global calls, countUpTo, spans */
/* exported breakDown */
"use strict";

// Gives the parts, longest first. A part has its time, how many spans went into it, and the
// longest of those with its call.
function breakDown(root) {
  // By the call's name, and then by the kind of span.
  const parts = new Map();

  function findPart(call, span) {
    const name = call === root ? undefined : calls.nameOf(call);
    const kind = spans.kindOf(span);
    if (!parts.has(name)) parts.set(name, new Map());
    const named = parts.get(name);
    if (!named.has(kind)) named.set(kind, { us: 0, count: 0, longestUs: 0, call, span });
    return named.get(kind);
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
  const isOnPath = new Uint8Array(calls.count);

  // Gives how much time that call is to account for.
  function enter(call, from, to) {
    if (to <= from || isOnPath[call]) return 0;
    path.push({ call, from, to, span: calls.spanAfter(call, from) });
    isOnPath[call] = 1;
    return to - from;
  }

  // Enters the call that a span waited for, or else those that ran inside it, and gives their time.
  function enterInner(call, span, from, to) {
    const awaited = spans.awaited[span];
    if (awaited >= 0) {
      return enter(
        awaited,
        Math.max(from, calls.startOf(awaited)),
        Math.min(to, calls.endOf(awaited)),
      );
    }
    if (spans.states[span] !== spans.RUNNING) return 0;
    const children = calls.childrenOf(call);
    let index = countUpTo(children, calls.countStartedBy(spans.starts[span] - 1) - 1);
    let us = 0;
    for (; index < children.length && calls.startOf(children[index]) < to; index++) {
      const first = calls.firstSpanOf(children[index]);
      if (spans.states[first] !== spans.RUNNING) continue;
      us += enter(
        children[index],
        Math.max(from, spans.starts[first]),
        Math.min(to, spans.ends[first]),
      );
    }
    return us;
  }

  function visit(call, span, from, to) {
    add(call, span, to - from - enterInner(call, span, from, to));
  }

  enter(root, calls.startOf(root), calls.endOf(root));
  while (path.length > 0) {
    const top = path[path.length - 1];
    const { call, from, to } = top;
    const span = top.span++;
    if (span < calls.endSpanOf(call) && spans.starts[span] < to) {
      visit(call, span, Math.max(from, spans.starts[span]), Math.min(to, spans.ends[span]));
    } else {
      isOnPath[path.pop().call] = 0;
    }
  }
  return [...parts.values()].flatMap((named) => [...named.values()]).sort((a, b) => b.us - a.us);
}
