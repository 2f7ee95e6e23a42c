// Drives a page in headless Chromium: node browser.js PAGE ACTION...
// The page is a file or a URL. An action is click:ID, key:NAME, slide:N, shot:FILE or await:PROMISE.
// After loading, and after each action, it prints one line of JSON with what the page shows. It
// speaks the DevTools protocol over a pipe.
const { spawn } = require("child_process");
const fs = require("fs");
const os = require("os");
const { pathToFileURL } = require("url");

const [page, ...actions] = process.argv.slice(2);
const profile = fs.mkdtempSync(`${os.tmpdir()}/chromium-`);
const flags = `--headless --disable-gpu --disable-quic --no-first-run --disable-sync
  --disable-background-networking --disable-component-update --remote-debugging-pipe`.split(/\s+/);
if (process.getuid() === 0) flags.push("--no-sandbox");
const chromium = spawn("chromium", [...flags, `--user-data-dir=${profile}`], {
  stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
});
chromium.on("close", () => fs.rmSync(profile, { recursive: true, force: true, maxRetries: 5 }));

const waiting = new Map();
const problems = [];
let lastId = 0;
let received = "";
let sessionId;

chromium.stdio[4].setEncoding("utf8").on("data", (text) => {
  const messages = (received + text).split("\0");
  received = messages.pop();
  for (const { id, method, params, result } of messages.map((message) => JSON.parse(message))) {
    if (method === "Runtime.exceptionThrown") problems.push(params.exceptionDetails);
    if (method === "Network.requestWillBeSent" && params.type !== "Document")
      problems.push(params.request.url);
    waiting.get(id ?? method)?.(result);
  }
});

const next = (key) => new Promise((resolve) => waiting.set(key, resolve));

function send(method, params) {
  chromium.stdio[3].write(JSON.stringify({ id: ++lastId, sessionId, method, params }) + "\0");
  return next(lastId);
}

async function evaluate(expression) {
  return (await send("Runtime.evaluate", { expression, returnByValue: true })).result.value;
}

const READ_PAGE = `{
  const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
  ({
    title: document.title, position: texts("#position")[0], sentence: texts("#sentence")[0],
    line: texts("#source [aria-current]")[0], queues: texts("#queues h3"),
    jobs: texts("#queues li:not(:empty)"), tasks: texts("#tasks li"), calls: texts("#calls li"),
    output: texts("#output")[0], notice: texts("#notice")[0],
  })
}`;

const perform = {
  await: (expression) => send("Runtime.evaluate", { expression, awaitPromise: true }),
  click: (id) => evaluate(`document.getElementById("${id}").click()`),
  key: (key) => send("Input.dispatchKeyEvent", { type: "keyDown", key }),
  slide: (value) => evaluate(`slider.value = ${value}; slider.dispatchEvent(new Event("input"))`),
  async shot(path) {
    fs.writeFileSync(path, (await send("Page.captureScreenshot")).data, "base64");
  },
};

async function main() {
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  for (const domain of ["Page", "Runtime", "Network"]) await send(`${domain}.enable`);
  await send("Emulation.setDeviceMetricsOverride", {
    width: 1280,
    height: 760,
    deviceScaleFactor: 1,
    mobile: false,
  });
  await Promise.all([
    next("Page.loadEventFired"),
    send("Page.navigate", { url: page.startsWith("http:") ? page : pathToFileURL(page).href }),
  ]);
  for (const action of [undefined, ...actions]) {
    const [, name, argument] = action?.match(/^(\w+):(.*)/) ?? [];
    await perform[name]?.(argument);
    console.log(JSON.stringify({ ...(await evaluate(READ_PAGE)), problems }));
  }
  sessionId = undefined;
  await send("Browser.close");
}

main();
