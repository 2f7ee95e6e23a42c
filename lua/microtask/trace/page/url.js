// The part of the URL after "#", which holds the state of the view as named fields.
/* exported url */
"use strict";

const url = (() => {
  const RETRY_MS = 1000;
  let retry;

  function hashOf(fields) {
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    return `#${new URLSearchParams(given)}`;
  }

  // Browsers refuse, or ignore, a URL that changes as fast as a held key repeats.
  function replace(fields) {
    const hash = hashOf(fields);
    clearTimeout(retry);
    try {
      history.replaceState(null, "", hash);
    } catch {
      // The next try will do.
    }
    if (location.hash !== hash) retry = setTimeout(replace, RETRY_MS, fields);
  }

  function go(fields) {
    location.hash = hashOf(fields);
  }

  window.addEventListener("hashchange", () => clearTimeout(retry));
  const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { hashOf, read, replace, go };
})();
