// Zooming and panning the timeline with a wheel, a mouse or a finger.
/* global axis, byId */
/* exported watchPointer */
"use strict";

// It calls `draw` after a change, once for each frame.
function watchPointer(draw) {
  const [DRAG_PX, WHEEL_PX_TO_DOUBLE] = [4, 200];
  const [chart, ruler] = [byId("chart"), byId("ruler")];
  let frame, dragX;

  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => draw());
  }

  // A plain wheel over the rows is left to scroll them.
  function turnWheel(event) {
    const { deltaX, deltaY } = event;
    const { left, width } = ruler.getBoundingClientRect();
    if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) {
      axis.pan((deltaX || deltaY) / width);
    } else if (event.ctrlKey || event.metaKey || ruler.contains(event.target)) {
      axis.zoom(2 ** (-deltaY / WHEEL_PX_TO_DOUBLE), Math.max((event.clientX - left) / width, 0));
    } else {
      return;
    }
    event.preventDefault();
    redraw();
  }

  // The pointer is captured only once it has moved, so that a click still reaches its row.
  function drag({ buttons, clientX, pointerId }) {
    if (buttons !== 1 || dragX === undefined) return;
    if (!chart.hasPointerCapture(pointerId) && Math.abs(clientX - dragX) < DRAG_PX) return;
    chart.setPointerCapture(pointerId);
    axis.pan((dragX - clientX) / ruler.clientWidth);
    dragX = clientX;
    redraw();
  }

  chart.addEventListener("wheel", turnWheel, { passive: false });
  chart.addEventListener("pointermove", drag);
  chart.addEventListener("pointerdown", ({ target, clientX }) => {
    dragX = target.closest(".bar, #ruler") ? clientX : undefined;
  });
}
