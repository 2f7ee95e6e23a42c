-- Our forms and cookies against other people's.
local certificates = require "spec.support.certificates"()
local clients = require "spec.support.clients"
local fetch = require "microtask.fetch"
local json = require "microtask.json"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local CONTENT = ("\r\n--é"):rep(50000)
local ODD_COOKIE = ' "é"; 100%,\r\n'

local function run(argv)
  local result = await(process.run(argv))
  assert(result.ok, result.stderr)
  return result.stdout
end

local function listParts(request)
  local entries = {}
  for part in microtask.each(request:parts()) do
    local bytes = await(part.body:readAll())
    local entry = part.filename and { part.name, part.filename, part.type, bytes }
    entries[#entries + 1] = entry or { part.name, bytes }
  end
  return entries
end

local function answerWithParts(request)
  return { json = listParts(request) }
end

clients.describe("the server", function(client)
  local ENTRIES = { { 'a"é', "1" }, { 'a"é', "2" }, { "file", '"é".txt', "a/b", CONTENT } }

  local function curl(...)
    local version = client.http2 and "--http2-prior-knowledge" or "--http1.1"
    return run { "curl", "-sS", "--noproxy", "*", version, ... }
  end

  it("reads curl's form", function()
    local directory <close> = support.directory()
    local file = ("file=@%s;type=a/b"):format(directory.write('"é".txt', CONTENT))
    local url = web.url(client.serve(answerWithParts))
    assert.same(ENTRIES, json.decode(curl("-F", 'a"é=1', "-F", 'a"é=2', "-F", file, url)))
  end)

  it("reads Node's FormData", function()
    local url = web.url(client.serve(answerWithParts))
    assert.same(ENTRIES, json.decode(run { "node", "spec/support/forms.js", client.version, url }))
  end)

  it("has curl keep a cookie, and delete it", function()
    local directory <close> = support.directory()
    local jar = directory.path .. "/jar"
    local url = web.url(client.serve(function(request)
      return { body = request.cookies.a or "none", cookies = { a = request.query.a or false } }
    end))
    for _, step in ipairs { { "?a=%22%20;%0A", "none" }, { "", '" ;\n' }, { "", "none" } } do
      assert.equal(step[2], curl("-b", jar, "-c", jar, url .. step[1]))
    end
  end)

  support.needing("chromium", it)("has Chromium submit a file, and keep a cookie #slow", function()
    local page = [[<!doctype html><meta charset="utf-8">
      <form method="post" enctype="multipart/form-data"><input name='a"é' value="1">
      <input type="file" name="file"><input type="file" name="none"><button>Send</button></form>]]
    local directory <close> = support.directory()
    local seen
    local server = web.serve(function(request)
      if request.method == "POST" then
        seen = { request.version, request.cookies, listParts(request) }
      end
      local cookies = { ["__Host-a"] = ODD_COOKIE }
      return { headers = { ["content-type"] = "text/html" }, body = page, cookies = cookies }
    end, { tls = certificates.server(), http2 = client.http2 or false })
    run {
      "node",
      "spec/support/browser.js",
      "chromium",
      "open:" .. web.url(server, "/", "https"),
      "attach:" .. directory.write('"é".txt', CONTENT),
      "submit:button",
    }
    local entries = {
      { 'a"é', "1" },
      { "file", '"é".txt', "text/plain", CONTENT },
      { "none", "", "application/octet-stream", "" },
    }
    assert.same({ client.version, { ["__Host-a"] = ODD_COOKIE }, entries }, seen)
  end)
end)

describe("fetch", function()
  it("sends forms that Node's formData reads", function()
    local child = web.keep(process.spawn { "node", "spec/support/forms.js", "serve" })
    local url = web.url { port = tonumber(await(child.stdout:readLine())) }
    local function post(form)
      return await(await(fetch(url, { method = "POST", form = form })):json())
    end
    assert.same({ { "a&é", "1 +" }, { "a&é", "2" } }, post { ["a&é"] = { "1 +", 2 } })
    local file = { filename = '"é".txt', type = "a/b", body = web.generate(CONTENT, "!") }
    assert.same(
      { { 'z"é', "1" }, { "file", '"é".txt', "a/b", CONTENT .. "!" } },
      post { ['z"é'] = "1", file = file }
    )
  end)
end)
