-- Our files and our compression, as other people's clients see them.
local certificates = require "spec.support.certificates"()
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)

local function run(...)
  local result = microtask.await(process.run { ... })
  assert(result.ok, result.stderr)
  return result.stdout
end

local function serveText()
  local folder, text = web.keep(support.directory()), support.readFile("README.md"):rep(50)
  folder.write("docs/index.html", text)
  return web.serve(http.files(folder.path), { compress = true, http2 = true }), folder, text
end

--- A WAV file of silence. All but its head is a hole, and takes no room.
local function writeSilence(path, seconds)
  local rate, file <close> = 96000, assert(io.open(path, "wb"))
  local size = seconds * rate * 4
  file:write(string.pack("<c4I4c8I4", "RIFF", size + 36, "WAVEfmt ", 16))
  file:write(string.pack("<I2I2I4I4I2I2c4I4", 1, 2, rate, rate * 4, 4, 16, "data", size))
  file:seek("cur", size - 1)
  file:write "\0"
  return size
end

describe("files are served, and compressed, for", function()
  web.forbidLeaks()

  it("curl, which follows, decodes, resumes and revalidates", function()
    local server, folder, text = serveText()
    local url, saved = web.url(server, "/docs/"), folder.path .. "/saved"
    for _, version in ipairs { "--http1.0", "--http1.1", "--http2-prior-knowledge" } do
      local function curl(...)
        return run("curl", "-sS", "--noproxy", "*", version, ...)
      end
      assert.equal(url, curl("-o", saved, "-w", "%{redirect_url}", url:sub(1, -2)))
      local size = curl("--compressed", "-o", saved, "-w", "%{size_download}", url)
      assert.is_true(support.readFile(saved) == text and tonumber(size) < #text // 10)
      curl("-r", "0-99999", "-o", saved, url)
      curl("-C", "-", "-R", "-o", saved, url)
      assert.is_true(support.readFile(saved) == text)
      assert.equal("304", curl("-z", saved, "-w", "%{http_code}", url))
    end
  end)

  it("Node", function()
    local server, folder = serveText()
    local file = folder.path .. "/docs/index.html"
    assert.equal("ok\n", run("node", "spec/support/files.js", web.url(server, "/docs/"), file))
  end)

  support.needing("chromium", it)("Chromium, which seeks in a sound #slow #large", function()
    local folder = web.keep(support.directory())
    local size = writeSilence(folder.path .. "/long.wav", 1000)
    folder.write("app/index.html", [[<!doctype html><script src="seek.js"></script>]])
    folder.write("app/seek.js", (" "):rep(2000) .. [[
      const audio = new Audio("../long.wav");
      audio.onloadedmetadata = () => (audio.currentTime = 900);
      const ended = new Promise((resolve) => (audio.onseeked = audio.onerror = resolve)).then(
        () => (document.title = `${audio.currentTime} of ${audio.duration}`));
    ]])
    local files, farthest = http.files(folder.path), {}
    local function handle(request)
      local first = tonumber((request.headers.range or ""):match "%d+") or 0
      farthest[request.version] = math.max(farthest[request.version] or 0, first)
      return files(request)
    end
    local plain = web.serve(handle, { compress = true })
    local secure = web.serve(handle, { compress = true, tls = certificates.server() })
    local views = run(
      "node",
      "spec/support/browser.js",
      "chromium",
      "open:" .. web.url(plain, "/app"),
      "await:ended",
      "open:" .. web.url(secure, "/app", "https"),
      "await:ended"
    )
    local first, second = views:match "\n([^\n]+)\n[^\n]+\n([^\n]+)\n$"
    assert.equal("900 of 1000", json.decode(first).title)
    assert.equal("900 of 1000", json.decode(second).title)
    assert.is_true(farthest["1.1"] > size * 0.8 and farthest["2"] > size * 0.8)
  end)
end)
