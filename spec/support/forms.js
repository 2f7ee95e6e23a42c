// Node's FormData, as a peer of ours: node forms.js 1.1|2 URL, or node forms.js serve
const http = require("http");
const http2 = require("http2");
const { once } = require("events");

function newForm() {
  const form = new FormData();
  form.append('a"é', "1");
  form.append('a"é', "2");
  form.append("file", new Blob(["\r\n--é".repeat(50000)], { type: "a/b" }), 'x/"é".txt');
  return form;
}

// A form has each quote in a name as %22, which Debian 12's Node 18 leaves as it is.
const withQuotes = (name) => name.replaceAll("%22", '"');

const peers = {
  async 1.1(url) {
    console.log(await (await fetch(url, { method: "POST", body: newForm() })).text());
  },

  // Node's fetch has no HTTP/2, so it only encodes the form.
  async 2(url) {
    const encoded = new Response(newForm());
    const session = http2.connect(url);
    const type = encoded.headers.get("content-type");
    const request = session.request({ ":method": "POST", "content-type": type });
    request.end(Buffer.from(await encoded.arrayBuffer()));
    request.on("end", () => session.close()).pipe(process.stdout);
  },

  // Answers with a list of the entries.
  async serve() {
    const server = http.createServer(async (request, response) => {
      const options = { method: "POST", headers: request.headers, body: request, duplex: "half" };
      const entries = [];
      for (const [name, value] of await new Request("http://test/", options).formData()) {
        const isFile = typeof value !== "string";
        const rest = isFile ? [withQuotes(value.name), value.type, await value.text()] : [value];
        entries.push([withQuotes(name), ...rest]);
      }
      response.setHeader("connection", "close").end(JSON.stringify(entries));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    console.log(server.address().port);
  },
};

peers[process.argv[2]](process.argv[3]);
