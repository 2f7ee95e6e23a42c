// workers.js WORKLOAD: the twin of workers.lua.
const { Worker, isMainThread, parentPort } = require("node:worker_threads");

async function start() {
  const worker = new Worker(__filename);
  let resolveReply;
  worker.on("message", (value) => resolveReply(value));
  const echo = (value) =>
    new Promise((resolve) => {
      resolveReply = resolve;
      worker.postMessage(value);
    });
  await echo(null);
  return echo;
}

async function time(times, work) {
  const began = performance.now();
  for (let count = 0; count < times; count++) await work();
  console.log((((performance.now() - began) * 1e6) / times).toFixed(0));
  process.exit();
}

const workloads = {
  async call() {
    const echo = await start();
    await time(20000, () => echo(null));
  },
  async records() {
    const records = Array.from({ length: 100000 }, (_, id) => ({
      id,
      name: "user" + id,
      score: id / 3,
      isActive: id % 2 === 0,
    }));
    const echo = await start();
    await time(3, () => echo(records));
  },
  start: () => time(20, start),
};

if (isMainThread) workloads[process.argv[2]]();
else parentPort.on("message", (value) => parentPort.postMessage(value));
