// Making elements. The script's text is only ever set as text, never as markup.
/* global url */
/* exported byId, element, link, stepLink, marked, fillSome */
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// A link to another view of the page. `main.js` says what the fields mean.
function link(fields, ...children) {
  const made = element("a", "", ...children);
  made.href = url.hashOf(fields);
  return made;
}

// With a place, the link shows that line in place of the step's own.
const stepLink = (step, text, place) => link({ step: step + 1, at: place }, text);

// The pieces of a text, with the part between two offsets highlighted.
function marked(text, from, to) {
  if (to <= 0 || from >= text.length || from === to) return [text];
  const start = Math.max(from, 0);
  return [text.slice(0, start), element("mark", "", text.slice(start, to)), text.slice(to)];
}

// Draws the first few items, and then a button that draws more.
function fillSome(parent, items, count, draw, from = 0) {
  const ITEMS_FOR_A_CLICK = 200;
  if (from === 0) parent.replaceChildren();
  const end = Math.min(from + count, items.length);
  for (let index = from; index < end; index++) parent.append(draw(items[index]));
  if (end === items.length) return;
  const more = element("button", "", `${items.length - end} more`);
  const holder = element(parent.matches("ul, ol") ? "li" : "span", "more", more);
  more.addEventListener("click", () => {
    holder.remove();
    fillSome(parent, items, ITEMS_FOR_A_CLICK, draw, end);
  });
  parent.append(holder);
}
