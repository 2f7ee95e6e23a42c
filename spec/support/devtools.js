// Reads a trace with DevTools' own engine, and prints its slices and arrows: node devtools.js FILE
const fs = require("fs");

async function main() {
  // The engine is written for a browser.
  globalThis.DOMRect ??= class {};
  const engine = await import(require.resolve("@paulirish/trace_engine"));
  const model = engine.TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(fs.readFileSync(process.argv[2], "utf8")).traceEvents);
  const trace = model.parsedTrace().data;
  const [thread] = [...trace.Renderer.processes.values()].flatMap(({ threads }) => [
    ...threads.values(),
  ]);
  const pathOf = (node) => (node.parent ? `${pathOf(node.parent)} > ` : "") + node.entry.name;
  const slices = thread.entries.filter(({ ph }) => ph === "X");
  console.log(
    JSON.stringify({
      slices: slices.map((slice) => pathOf(trace.Renderer.entryToNode.get(slice))),
      flows: trace.Flows.flows.map((flow) => flow.map(({ name }) => name).join(" -> ")),
    }),
  );
}

main();
