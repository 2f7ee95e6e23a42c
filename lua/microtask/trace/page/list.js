// A scrolling list of lines. Of a long one, only those in view are elements.
/* global element */
/* exported LineList */
"use strict";

class LineList {
  // No browser scrolls much further, so past this a pixel of scrolling stands for several.
  static MAX_PX = 8e6;

  // A list that is drawn whole can be searched by the browser.
  constructor(box, drawLine, { linePx = 20, mostDrawnWhole = 500 } = {}) {
    Object.assign(this, { box, drawLine, linePx, mostDrawnWhole, count: 0 });
    this.lines = element("div", "drawn");
    this.space = element("div", "space", this.lines);
    box.append(this.space);
    box.style.setProperty("--line-height", `${linePx}px`);
    const follow = () => this.count > this.mostDrawnWhole && box.clientWidth > 0 && this.draw();
    box.addEventListener("scroll", follow);
    new ResizeObserver(follow).observe(box);
  }

  setCount(count) {
    this.count = count;
    this.space.style.height = `${Math.min(count * this.linePx, LineList.MAX_PX)}px`;
  }

  // How many pixels of lines go by for each pixel of scrolling.
  get scale() {
    const fullPx = this.count * this.linePx;
    const viewPx = this.box.clientHeight;
    return fullPx > LineList.MAX_PX ? (fullPx - viewPx) / (LineList.MAX_PX - viewPx) : 1;
  }

  draw() {
    const isWhole = this.count <= this.mostDrawnWhole;
    const top = this.box.scrollTop * this.scale;
    const first = isWhole ? 0 : Math.floor(top / this.linePx);
    const shown = isWhole ? this.count : Math.ceil(this.box.clientHeight / this.linePx) + 1;
    const length = Math.max(Math.min(shown, this.count - first), 0);
    this.lines.style.top = `${this.box.scrollTop - top + first * this.linePx}px`;
    this.lines.replaceChildren(...Array.from({ length }, (_, at) => this.drawLine(first + at)));
  }

  // Scrolls only if the line is out of view, so that a line that was clicked stays put.
  show(index) {
    const { box, scale } = this;
    const offset = index * this.linePx - box.scrollTop * scale;
    if (index >= 0 && (offset < 0 || offset > box.clientHeight - this.linePx)) {
      box.scrollTop = (index * this.linePx - box.clientHeight / 2) / scale;
    }
    this.draw();
  }
}
