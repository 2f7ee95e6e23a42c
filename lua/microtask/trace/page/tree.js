// Which calls have a row in the timeline, and in what order: a tree that folds, or longest first.
/* global calls, countUpTo */
/* exported tree */
"use strict";

const tree = (() => {
  const MOST_UNFOLDED = 20;
  const { all, childrenOf, count, parents } = calls;

  // A parent comes before its children. What is inside a request begins folded, if there is much.
  const [depths, isOpen, isInRequest] = [new Int32Array(count), [], []];
  for (const call of all) {
    depths[call] = parents[call] < 0 ? 0 : depths[parents[call]] + 1;
    isInRequest[call] = isInRequest[parents[call]] || calls.isRequest(call);
    isOpen[call] = count <= MOST_UNFOLDED || !isInRequest[call];
  }

  let isByLength = false;
  let rows, byLength;

  function listUnfolded() {
    const listed = [];
    const pending = [...childrenOf(-1)].reverse();
    while (pending.length > 0) {
      const call = pending.pop();
      const children = isOpen[call] ? childrenOf(call) : [];
      listed.push(call);
      for (let index = children.length - 1; index >= 0; index--) pending.push(children[index]);
    }
    return listed;
  }

  const sortByLength = () => [...all].sort((a, b) => calls.lengthOf(b) - calls.lengthOf(a));

  function setOpen(call, value) {
    if (isOpen[call] === value) return;
    isOpen[call] = value;
    rows = undefined;
  }

  function reveal(call) {
    for (let above = parents[call]; above >= 0; above = parents[above]) setOpen(above, true);
  }

  // Where a row stands, as a screen reader is told. `isOpen` is undefined if it cannot fold.
  function describe(index, call) {
    if (isByLength) return { depth: 0, rank: index + 1, siblings: count };
    return {
      depth: depths[call],
      rank: countUpTo(childrenOf(parents[call]), call),
      siblings: childrenOf(parents[call]).length,
      isOpen: childrenOf(call).length > 0 ? isOpen[call] : undefined,
    };
  }

  return {
    get rows() {
      return isByLength ? (byLength ??= sortByLength()) : (rows ??= listUnfolded());
    },
    get isByLength() {
      return isByLength;
    },
    set isByLength(value) {
      isByLength = value;
    },
    describe,
    setOpen,
    reveal,
  };
})();
