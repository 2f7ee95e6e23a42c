// Short names for lines of source, which still tell one plug-in's init.lua from another's.
/* global recording */
/* exported places */
"use strict";

const places = (() => {
  const split = (place) => place?.match(/^(.*):(\d+)$/s)?.slice(1) ?? [];

  // A realm's file is called "[realm] path", and keeps that prefix.
  function shorten(file, folderCount) {
    const [, realm = "", path] = file.match(/^(\[.*?\] )?(.*)$/s);
    return (
      realm +
      path
        .split(/[/\\]/)
        .slice(-1 - folderCount)
        .join("/")
    );
  }

  const namesakes = new Map();
  for (const file of Object.keys(recording.sources)) {
    namesakes.set(shorten(file, 0), (namesakes.get(shorten(file, 0)) ?? 0) + 1);
  }

  function label(place) {
    const [file, line] = split(place);
    if (!file) return place ?? "";
    return `${shorten(file, namesakes.get(shorten(file, 0)) > 1 ? 1 : 0)}:${line}`;
  }

  return { split, label };
})();
