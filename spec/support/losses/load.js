// Clients that never repeat a request: node load.js URL
// It prints a line once each kind has been answered, and its counts in JSON when its input ends.
const http2 = require("node:http2");

const url = process.argv[2];
const http = require(url.startsWith("https:") ? "node:https" : "node:http");
const tls = { rejectUnauthorized: false };
const CLIENTS_OF_A_KIND = 4;
const PATIENCE_MS = 20000;

const counts = { answered: 0, lost: 0, causes: {} };
let isRunning = true;

const readBody = async (stream) => Buffer.concat(await stream.toArray()).toString();

function overHttp1(keepAlive) {
  const agent = new http.Agent({ keepAlive, ...tls });
  return (signal) =>
    new Promise((resolve, reject) =>
      http.get(url, { agent, signal }, resolve).on("error", reject),
    ).then(readBody);
}

function overHttp2() {
  let session;
  return (signal) => {
    if (!session || session.closed || session.destroyed) {
      session = http2.connect(url, tls).on("error", () => {});
    }
    return readBody(session.request({}, { signal }));
  };
}

async function askOnce(ask) {
  const body = await ask(AbortSignal.timeout(PATIENCE_MS)).catch((error) => error.code);
  if (body === "hello") return counts.answered++;
  counts.causes[body] = (counts.causes[body] ?? 0) + 1;
  counts.lost++;
}

async function main() {
  const kinds = [() => overHttp1(true), () => overHttp1(false), overHttp2];
  const clients = kinds.flatMap((kind) => Array.from({ length: CLIENTS_OF_A_KIND }, kind));
  process.stdin.on("end", () => (isRunning = false)).resume();
  await Promise.all(clients.map(askOnce));
  console.log("ready");
  await Promise.all(
    clients.map(async (ask) => {
      while (isRunning) await askOnce(ask);
    }),
  );
  process.stdout.write(`${JSON.stringify(counts)}\n`, () => process.exit());
}

main();
