// Node as a client of files and of compression: node files.js URL FILE. It checks the first against
// the second, in both versions of HTTP.
const assert = require("assert");
const zlib = require("zlib");

const url = new URL(process.argv[2]);
const bytes = require("fs").readFileSync(process.argv[3]);
const decoders = { gzip: zlib.gunzipSync, br: zlib.brotliDecompressSync };

async function readAll(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return Buffer.concat(chunks);
}

async function askHttp1(headers) {
  const response = await new Promise((ok) => require("http").get(url, { headers }, ok));
  return { ...response.headers, status: response.statusCode, body: await readAll(response) };
}

async function askHttp2(headers) {
  const session = require("http2").connect(url.origin);
  const stream = session.request({ ":path": url.pathname, ...headers });
  const head = await new Promise((ok) => stream.on("response", ok));
  const body = await readAll(stream);
  session.close();
  return { ...head, status: head[":status"], body };
}

async function main() {
  for (const ask of [askHttp1, askHttp2]) {
    for (const [coding, decode] of Object.entries(decoders)) {
      const got = await ask({ "accept-encoding": coding });
      assert(got["content-encoding"] === coding && decode(got.body).equals(bytes));
      const again = await ask({ "accept-encoding": coding, "if-none-match": got.etag });
      assert.strictEqual(again.status, 304);
    }
    const end = await ask({ "accept-encoding": "gzip", range: "bytes=-2000" });
    assert(end.status === 206 && end.body.equals(bytes.subarray(-2000)));
    assert(Date.parse(end["last-modified"]) <= Date.parse(end.date));
  }
  console.log("ok");
}

main();
