// Node's clients and servers, as peers of ours: node peers.js NAME [PORT]
const assert = require("assert");
const http = require("http");
const http2 = require("http2");
const { once } = require("events");
const { WebSocket, WebSocketServer } = require("ws");

const [name, port] = process.argv.slice(2);
const url = `127.0.0.1:${port}`;

async function readAll(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return Buffer.concat(chunks).toString();
}

const peers = {
  // Our server echoes each body.
  async httpClient() {
    const agent = new http.Agent({ keepAlive: true });
    for (const headers of [{}, { expect: "100-continue" }]) {
      const request = http.request(`http://${url}`, { method: "PUT", agent, headers });
      const answered = once(request, "response");
      if (headers.expect) await once(request, "continue");
      request.write("é");
      request.end("a");
      const [response] = await answered;
      console.log(await readAll(response), request.reusedSocket);
    }
    agent.destroy();
    const body = "x".repeat(2e6);
    const response = await fetch(`http://${url}`, { method: "POST", body });
    console.log((await response.text()) === body);
  },

  // Our server echoes each body, and tells in a header what it saw of the request.
  async http2Client() {
    const session = http2.connect(`https://${url}`, { rejectUnauthorized: false });
    const asked = { ":method": "PUT", ":authority": "a:1", cookie: ["a=1", "b=2"] };
    const request = session.request(
      { ...asked, expect: "100-continue" },
      { waitForTrailers: true },
    );
    const answered = once(request, "response");
    await once(request, "continue");
    request.on("wantTrailers", () => request.sendTrailers({ late: "1" })).end("é");
    const [{ date, ...headers }] = await answered;
    console.log(JSON.stringify({ headers, hasDate: Boolean(date), body: await readAll(request) }));
    session.close();
  },

  // Our server echoes each message.
  async webSocketClient() {
    const socket = new WebSocket(`ws://${url}`, ["a", "b"]);
    await once(socket, "open");
    socket.send("é", { fin: false });
    socket.ping("p");
    console.log(socket.protocol, String((await once(socket, "pong"))[0]));
    socket.send("!");
    console.log(String((await once(socket, "message"))[0]));
    const bytes = require("crypto").randomBytes(300000);
    socket.send(bytes);
    assert.deepStrictEqual(await once(socket, "message"), [bytes, true]);
    socket.close(4000);
    console.log((await once(socket, "close"))[0]);
  },

  async webSocketServer() {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0, perMessageDeflate: true });
    await once(server, "listening");
    console.log(server.address().port);
    const [socket] = await once(server, "connection");
    socket.on("message", (data, binary) => socket.send(data, { binary }));
    socket.on("pong", (data) => console.log(String(data)));
    socket.ping("p");
    console.log((await once(socket, "close")).join(" "));
    server.close();
  },

  // Our server pings it, until it freezes.
  async pingedClient() {
    const socket = new WebSocket(`ws://${url}`);
    for (let count = 0; count < 3; count++) await once(socket, "ping");
    socket.send("three pings");
    await once(socket, "message");
    process.kill(process.pid, "SIGSTOP");
  },

  // Our client does the same.
  async pingedServer() {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    await once(server, "listening");
    console.log(server.address().port);
    const [socket] = await once(server, "connection");
    for (let count = 0; count < 3; count++) await once(socket, "ping");
    socket.send("three pings");
    await once(socket, "message");
    process.kill(process.pid, "SIGSTOP");
  },

  // It answers with what its handler saw, as the one in peers_spec.lua does.
  async mirror() {
    const server = http.createServer({ joinDuplicateHeaders: true }, async (request, response) => {
      const { method, url, headers } = request;
      const query = Object.fromEntries([...new URL(`http://host${url}`).searchParams].reverse());
      const path = decodeURIComponent(url.split("?")[0]);
      const body = await readAll(request).catch(() => null);
      response.end(JSON.stringify({ method, url, path, query, headers, body }));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    console.log(server.address().port);
  },
};

peers[name]();
