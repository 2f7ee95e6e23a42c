// Reads a profile with DevTools' own model, and prints the ms of each path: node cpuprofile.js FILE
const fs = require("fs");

async function main() {
  const path = "@paulirish/trace_engine/models/cpu_profile/CPUProfileDataModel.js";
  const { CPUProfileDataModel } = await import(require.resolve(path));
  const model = new CPUProfileDataModel(JSON.parse(fs.readFileSync(process.argv[2], "utf8")));
  const pathOf = (node) => (node.depth > 0 ? `${pathOf(node.parent)} > ` : "") + node.functionName;
  // Its tables count hits, and its flame chart goes by the samples' times.
  const tree = {};
  const chart = {};
  model.forEachFrame(
    () => {},
    (depth, node, index, start, ms) => {
      tree[pathOf(node)] = node.total;
      chart[pathOf(node)] = (chart[pathOf(node)] ?? 0) + ms;
    },
  );
  console.log(JSON.stringify({ tree, chart }));
}

main();
