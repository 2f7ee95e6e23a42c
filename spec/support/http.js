// The peer of the fetch specs: node http.js KEY CERTIFICATE. It prints its ports as JSON, and ends
// when its standard input does.
const fs = require("fs");
const http = require("http");
const https = require("https");
const zlib = require("zlib");

const MEGABYTE = Buffer.alloc(1 << 20, "x");
const counts = { requests: 0, hanging: 0, sent: 0 };

function pour(output, megabytes) {
  while (megabytes-- > 0) {
    counts.sent++;
    if (!output.write(MEGABYTE)) return output.once("drain", () => pour(output, megabytes));
  }
  output.end();
}

const routes = {
  users: (request, response, id) => response.end(JSON.stringify({ id: Number(id) })),
  counts: (request, response) => response.end(JSON.stringify(counts)),
  authorized: (request, response) => response.end(String(request.socket.authorized)),
  port: (request, response) => response.end(String(request.socket.remotePort)),
  text: (request, response, text) => response.end(Buffer.from(text, "hex")),
  pour: (request, response, megabytes) => pour(response, Number(megabytes)),
  drop: (request) => request.socket.destroy(),
  status: (request, response, status) => response.writeHead(Number(status)).end("status"),
  early: (request, response) => response.writeHead(413).end("too large"),
  echo(request, response) {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const { method, headers, url } = request;
      response.end(JSON.stringify({ method, headers, url, body: Buffer.concat(chunks) + "" }));
    });
  },
  sink(request, response) {
    let size = 0;
    request.on("data", (chunk) => (size += chunk.length));
    request.on("end", () => response.end(String(size)));
  },
  headers(request, response) {
    response.writeContinue();
    response.setHeader("Set-Cookie", ["a=1, 2", "b=2"]);
    response.writeHead(200, { "X-Twice": ["a", "b"], "X-Empty": "" }).end();
  },
  redirect(request, response, status, query) {
    request.resume().on("end", () => {
      response.writeHead(Number(status), { location: query.get("to") }).end("moved");
    });
  },
  hops(request, response, left) {
    response.writeHead(left > 0 ? 302 : 200, { location: `${left - 1}` }).end("landed");
  },
  packed(request, response, encoding, query) {
    const pack = { gzip: zlib.createGzip, deflate: zlib.createDeflate }[encoding]();
    pack.pipe(response.writeHead(200, { "content-encoding": encoding }));
    pour(pack, Number(query.get("megabytes")));
  },
  truncated(request, response, framing) {
    response.writeHead(200, framing === "length" ? { "content-length": 100 } : {});
    response.write("part", () => request.socket.destroy());
  },
  hang(request, response, when) {
    counts.hanging++;
    request.socket.on("close", () => counts.hanging--);
    if (when === "body") response.write("first");
  },
};

function route(request, response) {
  const url = new URL(request.url, "http://peer");
  const [, name, argument] = url.pathname.split("/");
  if (name !== "counts") counts.requests++;
  routes[name](request, response, argument, url.searchParams);
}

const [key, cert] = process.argv.slice(2).map((path) => fs.readFileSync(path));
const secure = { key, cert, ca: cert, requestCert: true, rejectUnauthorized: false };
const servers = [http.createServer(route), http.createServer(route)];
if (key) servers.push(https.createServer(secure, route));
const listening = servers.map((server) => new Promise((ok) => server.listen(0, "127.0.0.1", ok)));
Promise.all(listening).then(() =>
  console.log(JSON.stringify(servers.map((s) => s.address().port))),
);
process.stdin.resume().on("end", () => process.exit());
