// With no argument, the server of fetch.lua. With URL REQUESTS AT_ONCE, its twin as a client.
const [url, requests, atOnce] = process.argv.slice(2);

async function work() {
  for (let i = 0; i < requests / atOnce; i++) {
    if ((await (await fetch(url)).text()) !== "hello") throw new Error("wrong body");
  }
}

if (url) {
  const start = performance.now();
  Promise.all(Array.from({ length: Number(atOnce) }, work)).then(() => {
    console.log(((performance.now() - start) * 1e6) / requests);
    process.exit();
  });
} else {
  const server = require("http").createServer((request, response) => response.end("hello"));
  server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
}
