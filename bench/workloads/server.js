// The twin of server.lua, for Node and for Bun: server.js WORKLOAD [CERT_FILE [http2]]
/* global Bun */
const [workload, certFile, http2] = process.argv.slice(2);
const fs = require("fs");
const pem = certFile && fs.readFileSync(certFile);
const tls = pem && { cert: pem, key: pem };

const findUser = async (id) => ({ id, name: "Ada" });
const findId = (target) => /^\/users\/([^/?]+)/.exec(target)[1];

function serveOnNode() {
  const handlers = {
    hello(request, response) {
      response.setHeader("content-type", "text/plain; charset=utf-8");
      response.end("Hello, World!");
    },
    file(request, response) {
      response.setHeader("content-type", "application/octet-stream");
      fs.createReadStream(`build/bench${request.url}`).pipe(response);
    },
    async json(request, response) {
      const user = await findUser(findId(request.url));
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify(user));
    },
  };
  const options = { ...tls, keepAliveTimeout: 60000 };
  const server = http2
    ? require("http2").createSecureServer(options, handlers[workload])
    : require(tls ? "https" : "http").createServer(options, handlers[workload]);
  if (workload === "echo") {
    new (require("ws").WebSocketServer)({ server }).on("connection", (socket) => {
      socket.on("message", (data, binary) => socket.send(data, { binary })).on("error", () => {});
    });
  }
  server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
}

function serveOnBun() {
  const routes = {
    hello: { "/*": () => new Response("Hello, World!") },
    json: { "/users/:id": async (request) => Response.json(await findUser(request.params.id)) },
    echo: { "/*": (request, server) => void server.upgrade(request) },
  }[workload];
  const websocket = { message: (socket, message) => socket.send(message) };
  const options = { hostname: "127.0.0.1", port: 0, idleTimeout: 60, tls, routes, websocket };
  console.log(String(Bun.serve(options).port));
}

(typeof Bun === "undefined" ? serveOnNode : serveOnBun)();
