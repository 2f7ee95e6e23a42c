// Reads a trace with DevTools' own engine, and prints its slices and arrows: node devtools.js FILE
const fs = require("fs");

async function main() {
  // The engine is written for a browser.
  globalThis.DOMRect ??= class {};
  const engine = await import(require.resolve("@paulirish/trace_engine"));
  const model = engine.TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(fs.readFileSync(process.argv[2], "utf8")).traceEvents);
  const trace = model.parsedTrace().data;
  const [thread, ...lanes] = [...trace.Renderer.processes.values()].flatMap(({ threads }) => [
    ...threads.values(),
  ]);
  const pathOf = (node) => (node.parent ? `${pathOf(node.parent)} > ` : "") + node.entry.name;
  const listSlices = ({ entries }) =>
    entries
      .filter(({ ph }) => ph === "X")
      .map((slice) => pathOf(trace.Renderer.entryToNode.get(slice)));
  console.log(
    JSON.stringify({
      slices: listSlices(thread),
      calls: lanes.flatMap(listSlices),
      flows: trace.Flows.flows.map((flow) => flow.map(({ name }) => name).join(" -> ")),
    }),
  );
}

main();
