// The twins of core.lua, for Node and QuickJS: core.js NAME [OPERATIONS]
/* global scriptArgs */
const [name, given] = globalThis.scriptArgs ? scriptArgs.slice(1) : process.argv.slice(2);
const operations = Number(given ?? 1e6);
const ready = Promise.resolve();
const later = globalThis.queueMicrotask ?? ((job) => void ready.then(job));
let done = 0;

function hundred(task) {
  const calls = [];
  for (let index = 0; index < 100; index++) calls.push(task());
  return Promise.all(calls);
}

const workloads = {};

workloads.microtask = () =>
  new Promise((finish) => {
    function job() {
      done += 1;
      if (done <= operations - 100) later(job);
      else if (done === operations) finish();
    }
    for (let index = 0; index < 100; index++) later(job);
  });

workloads.chain = async () => {
  const increment = (x) => x + 1;
  for (let round = 0; round < operations / 1000; round++) {
    let promise = Promise.resolve(0);
    for (let link = 0; link < 1000; link++) promise = promise.then(increment);
    const value = await promise;
    done += value;
  }
};

workloads.await = () => {
  const one = Promise.resolve(1);
  return hundred(async () => {
    for (let round = 0; round < operations / 100; round++) {
      const value = await one;
      done += value;
    }
  });
};

workloads.call = async () => {
  const identity = async (x) => x;
  for (let round = 0; round < operations; round++) {
    const value = await identity(1);
    done += value;
  }
};

workloads.nested = () => {
  const leaf = async (x) => await Promise.resolve(x);
  return hundred(async () => {
    for (let round = 0; round < operations / 100; round++) {
      const value = await leaf(1);
      done += value;
    }
  });
};

workloads.deferred = () =>
  hundred(async () => {
    for (let round = 0; round < operations / 100; round++) {
      let resolve;
      const promise = new Promise((r) => {
        resolve = r;
      });
      later(() => resolve(1));
      const value = await promise;
      done += value;
    }
  });

workloads.all = async () => {
  for (let round = 0; round < operations / 100; round++) {
    const items = [];
    for (let index = 0; index < 100; index++) items.push(Promise.resolve(1));
    const results = await Promise.all(items);
    done += results.length;
  }
};

workloads.error = async () => {
  const fail = async () => {
    throw new Error("no");
  };
  for (let round = 0; round < operations; round++) {
    try {
      await fail();
    } catch {
      done += 1;
    }
  }
};

const start = Date.now();
workloads[name]().then(() => {
  if (done !== operations) throw new Error(`${done} of ${operations} operations ran`);
  console.log((((Date.now() - start) * 1e6) / operations).toFixed(1));
});
