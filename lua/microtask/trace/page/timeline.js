// The timeline view: the selected call, and the buttons and keys that change what is shown.
/* global LineList, axis, byId, calls, details, drawRow, source, spans, tree, url, watchPointer */
/* exported timeline */
"use strict";

const timeline = (() => {
  const [ROW_PX, ZOOM, PAN] = [24, 2, 0.2];
  const box = byId("rows");
  let selected, place;

  const list = new LineList(box, (index) => drawRow(index, selected), {
    linePx: ROW_PX,
    mostDrawnWhole: 200,
  });

  function readFields() {
    const { from, to, isWhole } = axis.read();
    const stretch = isWhole ? {} : { from: Math.round(from), to: Math.round(to) };
    const order = tree.isByLength ? "longest" : undefined;
    return { view: "timeline", call: selected + 1, order, ...stretch, at: place };
  }

  // With the index of a row, it scrolls to that.
  function paint(index = -1) {
    byId("longest").setAttribute("aria-pressed", tree.isByLength);
    list.setCount(tree.rows.length);
    // The ruler must be as wide as the bars, beside which there may be a scroll bar.
    byId("heads").style.paddingRight = `${box.offsetWidth - box.clientWidth}px`;
    axis.drawRuler();
    list.show(index);
  }

  function draw(index) {
    paint(index);
    url.replace(readFields());
  }

  function select(call, newPlace) {
    [selected, place] = [call, newPlace];
    const mainPlace = details.show(call);
    source.show(spans.stepOf(calls.firstSpanOf(call)), place ?? mainPlace ?? null);
    tree.reveal(call);
    axis.bringIntoView(call);
    draw(tree.rows.indexOf(call));
    box.setAttribute("aria-activedescendant", `call-${call + 1}`);
  }

  function moveBy(count) {
    const { rows } = tree;
    select(rows[Math.min(Math.max(rows.indexOf(selected) + count, 0), rows.length - 1)]);
  }

  const isOpen = (call) => tree.describe(0, call).isOpen;

  function fold(call, value) {
    tree.setOpen(call, value);
    select(call);
  }

  function goOut() {
    if (isOpen(selected)) fold(selected, false);
    else if (!tree.isByLength && calls.parents[selected] >= 0) select(calls.parents[selected]);
  }

  function goIn() {
    if (isOpen(selected)) moveBy(1);
    else fold(selected, true);
  }

  // Zooming keeps in view what can be seen of the selected call.
  function zoom(factor) {
    const [first, last] = [calls.startOf(selected), calls.endOf(selected)].map(axis.shareOf);
    const isInView = first <= 1 && last >= 0;
    axis.zoom(factor, isInView ? (Math.max(first, 0) + Math.min(last, 1)) / 2 : 0.5);
  }

  function toggleOrder() {
    tree.isByLength = !tree.isByLength;
    if (!tree.isByLength) return select(selected);
    box.scrollTop = 0;
    axis.reset();
  }

  const goToStep = (span) => url.go({ step: spans.stepOf(span) + 1 });
  const rowsInView = () => Math.floor(box.clientHeight / ROW_PX);

  // Each button's id, its keys and what it does.
  const BUTTONS = [
    ["longest", ["l"], toggleOrder],
    ["zoom-in", ["+", "="], () => zoom(ZOOM)],
    ["zoom-out", ["-"], () => zoom(1 / ZOOM)],
    ["earlier", ["Shift+ArrowLeft"], () => axis.pan(-PAN)],
    ["later", ["Shift+ArrowRight"], () => axis.pan(PAN)],
    ["fit-call", ["f"], () => axis.frame(selected, 0.05)],
    ["fit-all", ["0"], axis.reset],
  ];
  const keys = {
    ArrowUp: () => moveBy(-1),
    ArrowDown: () => moveBy(1),
    PageUp: () => moveBy(-rowsInView()),
    PageDown: () => moveBy(rowsInView()),
    Home: () => moveBy(-Infinity),
    End: () => moveBy(Infinity),
    ArrowLeft: goOut,
    ArrowRight: goIn,
    Enter: () => goToStep(calls.firstSpanOf(selected)),
  };
  for (const [id, names, change] of BUTTONS) {
    const act = () => {
      change();
      draw();
    };
    byId(id).addEventListener("click", act);
    for (const name of names) keys[name] = act;
  }

  box.addEventListener("click", ({ target, detail: clicks }) => {
    const row = target.closest(".row");
    if (!row) return;
    const [call, span] = [Number(row.dataset.call), target.dataset.span];
    if (target.matches(".fold")) fold(call, !isOpen(call));
    else if (clicks > 1) goToStep(span ?? calls.firstSpanOf(call));
    else select(call, span && spans.placeOf(span));
  });
  watchPointer(draw);

  // A change of height, as when search results appear, must not hide the selected row.
  let heightPx;
  new ResizeObserver(() => {
    if (box.clientWidth > 0)
      paint(box.clientHeight === heightPx ? -1 : tree.rows.indexOf(selected));
    heightPx = box.clientHeight;
  }).observe(box);

  // The first view is of the slowest call, near enough that its bar can be read.
  function selectFirst() {
    selected = calls.slowest;
    tree.setOpen(selected, true);
    const { from, to } = axis.read();
    if (calls.lengthOf(selected) < (to - from) / 10) axis.frame(selected, 2);
  }

  // A URL with `view` and `call` is the whole state. Any other keeps the order and the zoom.
  function open(fields) {
    if (selected === undefined && !fields.call) selectFirst();
    if (fields.view && fields.call) {
      tree.isByLength = fields.order === "longest";
      const [from, to] = [Number(fields.from), Number(fields.to)];
      if (Number.isFinite(to - from)) axis.set(from, to);
      else axis.reset();
    }
    const call = Number.parseInt(fields.call) - 1;
    select(call >= 0 && call < calls.count ? call : (selected ?? 0), fields.at);
    if (!document.activeElement.matches("input")) box.focus({ preventScroll: true });
    if (fields.at && !fields.view) byId("source").scrollIntoView({ block: "nearest" });
  }

  return { open, keys };
})();
