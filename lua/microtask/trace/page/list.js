// A scrolling list of lines. Of a long one, only those in view are elements.
/* global element */
/* exported LineList */
"use strict";

class LineList {
  static LINE_PX = 20;
  static MOST_DRAWN_WHOLE = 500;
  // No browser scrolls much further, so past this a pixel of scrolling stands for several.
  static MAX_PX = 8e6;

  constructor(box, drawLine) {
    this.box = box;
    this.drawLine = drawLine;
    this.count = 0;
    this.lines = element("div", "drawn");
    this.space = element("div", "space", this.lines);
    box.append(this.space);
    const follow = () => this.count > LineList.MOST_DRAWN_WHOLE && this.draw();
    box.addEventListener("scroll", follow);
    new ResizeObserver(follow).observe(box);
  }

  setCount(count) {
    this.count = count;
    this.space.style.height = `${Math.min(count * LineList.LINE_PX, LineList.MAX_PX)}px`;
  }

  // How many pixels of lines go by for each pixel of scrolling.
  get scale() {
    const fullPx = this.count * LineList.LINE_PX;
    const viewPx = this.box.clientHeight;
    return fullPx > LineList.MAX_PX ? (fullPx - viewPx) / (LineList.MAX_PX - viewPx) : 1;
  }

  draw() {
    const { LINE_PX, MOST_DRAWN_WHOLE } = LineList;
    const isWhole = this.count <= MOST_DRAWN_WHOLE;
    const top = this.box.scrollTop * this.scale;
    const first = isWhole ? 0 : Math.floor(top / LINE_PX);
    const shown = isWhole ? this.count : Math.ceil(this.box.clientHeight / LINE_PX) + 1;
    const length = Math.max(Math.min(shown, this.count - first), 0);
    this.lines.style.top = `${this.box.scrollTop - top + first * LINE_PX}px`;
    this.lines.replaceChildren(...Array.from({ length }, (_, at) => this.drawLine(first + at)));
  }

  // Scrolls only if the line is out of view, so that a line that was clicked stays put.
  show(index) {
    const { box, scale } = this;
    const offset = index * LineList.LINE_PX - box.scrollTop * scale;
    if (index >= 0 && (offset < 0 || offset > box.clientHeight - LineList.LINE_PX)) {
      box.scrollTop = (index * LineList.LINE_PX - box.clientHeight / 2) / scale;
    }
    this.draw();
  }
}
