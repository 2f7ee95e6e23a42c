// Making elements. The script's text is only ever set as text, never as markup.
/* exported byId, element, stepLink, fillSome */
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// With a place, the link shows that line in place of the step's own.
function stepLink(step, text, place) {
  const link = element("a", "", text);
  link.href = `#step=${step + 1}${place ? `&at=${encodeURIComponent(place)}` : ""}`;
  return link;
}

// Draws the first few items, and then a button that draws more.
function fillSome(parent, items, count, draw, from = 0) {
  const ITEMS_FOR_A_CLICK = 200;
  if (from === 0) parent.replaceChildren();
  const end = Math.min(from + count, items.length);
  for (let index = from; index < end; index++) parent.append(draw(items[index]));
  if (end === items.length) return;
  const more = element("button", "", `${items.length - end} more`);
  const holder = element(parent.matches("ul") ? "li" : "span", "more", more);
  more.addEventListener("click", () => {
    holder.remove();
    fillSome(parent, items, ITEMS_FOR_A_CLICK, draw, end);
  });
  parent.append(holder);
}
