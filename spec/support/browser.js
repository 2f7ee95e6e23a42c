// Drives pages in a headless browser: node browser.js chromium|firefox-esr ACTION...
// An action is open:PAGE, click:SELECTOR, key:NAME, slide:N, type:TEXT, width:PX[xPX],
// shot:FILE, attach:FILE, submit:SELECTOR, await:PROMISE, time:KEY[,KEY], row:NAME, wheel:SELECTOR,
// drag:SELECTOR or scheme:dark. After each, it prints one line of JSON with what the page shows.
const { execFileSync } = require("child_process");
const puppeteer = require("puppeteer-core");

const [program, ...actions] = process.argv.slice(2);
const problems = [];

function readPage() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((found) => found.textContent);
  const isCut = (found) => found.scrollWidth > found.clientWidth + 1;
  // Whether the middle of an element is neither outside the window, nor clipped, nor covered.
  const isInView = (found) => {
    const { x, y, width, height } = found.getClientRects()[0] ?? {
      x: -1,
      y: -1,
      width: 0,
      height: 0,
    };
    return found.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  const WATCHED = ["#back", "#forward", "#causes a", "#calls li", "#output mark", "#results mark"];
  WATCHED.push("#fit-all", ".row[aria-selected=true]", "#parts li");
  return {
    view: document.body.dataset.view,
    inView: Object.fromEntries(WATCHED.map((each) => [each, all(each).slice(0, 1).some(isInView)])),
    rows: texts(".row .text"),
    selected: all(".row[aria-selected=true]").map((row) => ({
      name: row.querySelector(".text").textContent,
      label: row.getAttribute("aria-label"),
      level: Number(row.getAttribute("aria-level")),
      expanded: row.getAttribute("aria-expanded"),
      isActive: row.closest("[role=tree]").getAttribute("aria-activedescendant") === row.id,
      pieces: [...row.querySelectorAll(".bar > *")].map((piece) => piece.title),
    }))[0],
    parts: texts("#parts li > span"),
    heading: texts("#call-name")[0],
    ticks: texts("#ruler span"),
    report: texts("#call-report")[0],
    when: texts("#when")[0],
    files: texts("#file option"),
    streams: all("#output .pieces").map(
      (line) => `${line.dataset.stream ?? "stdout"} ${line.textContent}`,
    ),
    title: document.title,
    hash: location.hash,
    position: texts("#position")[0],
    sentence: texts("#sentence")[0],
    verdict: texts("#verdict")[0],
    explanation: texts("#explanation")[0],
    links: texts("#explanation a"),
    causes: texts("#causes a"),
    effects: texts("#effects a"),
    file: all("#file")[0]?.value,
    line: texts("#source [aria-current]")[0],
    lineNumber: all("#source [aria-current]")[0]?.dataset.number,
    departures: texts("#steps .departure"),
    queues: texts("#queues h3"),
    jobs: texts("#queues li"),
    tasks: texts("#tasks li"),
    calls: texts("#calls li"),
    output: texts("#output a:not(.later)").join(""),
    results: texts("#results a"),
    notice: texts("#notice")[0],
    isCut: all("html, .cells li").some(isCut),
  };
}

// Gives the longest that one of some keys took, pressed in turn, with the layout that it causes.
function timeKeys(keys) {
  let longest = 0;
  for (let count = 0; count < 20; count++) {
    const [key, start] = [keys[count % keys.length], performance.now()];
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    document.body.getBoundingClientRect();
    longest = Math.max(longest, performance.now() - start);
  }
  return longest;
}

const actionsOf = (page) => ({
  async open(place) {
    await page.goto("about:blank");
    problems.length = 0;
    const start = performance.now();
    await page.goto(/^https?:/.test(place) ? place : `file://${place}`);
    return performance.now() - start;
  },
  await: (expression) => page.evaluate(expression),
  click: (selector) => page.click(selector),
  attach: async (path) => (await page.$("input[type=file]")).uploadFile(path),
  submit: (selector) =>
    Promise.all([page.waitForNavigation(), page.click(selector)]).then(() => {}),
  key: (key) => page.keyboard.press(key),
  type: (text) => page.type("#search", text),
  width(size) {
    const [width, height = 760] = size.split("x").map(Number);
    return page.setViewport({ width, height });
  },
  scheme: (value) => page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]),
  row: (name) => page.click(`.row .name[title^="${name}"] .text`),
  async wheel(selector) {
    await page.hover(selector);
    await page.mouse.wheel({ deltaY: -200 });
    await page.waitForFunction(() => location.hash.includes("from="));
  },
  async drag(selector) {
    const { x, y, width, height } = await (await page.$(selector)).boundingBox();
    await page.mouse.move(x + width / 2, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + width / 4, y + height / 2, { steps: 2 });
    await page.mouse.up();
  },
  shot: (path) => page.screenshot({ path, fullPage: true }).then(() => {}),
  time: (keys) => page.evaluate(timeKeys, keys.split(",")),
  slide: (value) =>
    page.evaluate(`slider.value = ${value}; slider.dispatchEvent(new Event("input"))`),
});

async function drive(browser) {
  const page = await browser.newPage();
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => {
    const isOwn = request.isNavigationRequest() || request.url().startsWith("data:");
    if (!isOwn) problems.push(request.url());
  });
  await page.setViewport({ width: 1280, height: 760 });
  for (const action of actions) {
    const [, name, argument] = action.match(/^(\w+):(.*)/s);
    const result = await actionsOf(page)[name](argument);
    // A link takes effect in a later task.
    await page.evaluate(
      () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))),
    );
    console.log(JSON.stringify({ ...(await page.evaluate(readPage)), result, problems }));
  }
}

async function main() {
  const isChromium = program === "chromium";
  const browser = await puppeteer.launch({
    browser: isChromium ? "chrome" : "firefox",
    executablePath: execFileSync("sh", ["-c", 'command -v "$0"', program]).toString().trim(),
    acceptInsecureCerts: true,
    args: isChromium && process.getuid() === 0 ? ["--no-sandbox"] : [],
  });
  await drive(browser).finally(() => browser.close());
}

main();
