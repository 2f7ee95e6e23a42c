// workers.js WORKLOAD: the twin of workers.lua.
const {
  MessageChannel,
  Worker,
  isMainThread,
  parentPort,
  workerData,
} = require("node:worker_threads");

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

async function time(times, work, operations = times) {
  const began = performance.now();
  for (let count = 0; count < times; count++) await work();
  console.log((((performance.now() - began) * 1e6) / operations).toFixed(0));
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
  async messages() {
    const { port1, port2 } = new MessageChannel();
    const worker = new Worker(__filename, { workerData: port2, transferList: [port2] });
    await new Promise((resolve) => worker.once("message", resolve));
    const count = 300000;
    const receiveAll = () =>
      new Promise((resolve) => {
        port1.on("message", (message) => message.id === count && resolve());
        worker.postMessage(count);
      });
    await time(1, receiveAll, count);
  },
  start: () => time(20, start),
};

function produce(port) {
  parentPort.on("message", (count) => {
    for (let id = 1; id <= count; id++) port.postMessage({ id, name: "user" });
  });
  parentPort.postMessage(null);
}

if (isMainThread) workloads[process.argv[2]]();
else if (workerData) produce(workerData);
else parentPort.on("message", (value) => parentPort.postMessage(value));
