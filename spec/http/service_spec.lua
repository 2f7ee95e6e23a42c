-- Drives examples/service.alua as its users would.
local fetch = require "microtask.fetch"
local helpers = require "spec.support.io"
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local function startService(upstream, timeoutMs)
  local settings = ("PORT=0 TIMEOUT_MS=%d UPSTREAM=%s"):format(
    timeoutMs,
    web.url(web.serve(upstream))
  )
  local command = ("%s exec %s examples/service.alua"):format(settings, support.command)
  local child = web.keep(process.spawn { "sh", "-c", command })
  local url = await(child.stdout:readLine()):match "http://%S+"
  return child,
    url,
    function(path, options)
      local response = await(fetch(url .. path, options))
      local text = await(response:text())
      return response.status,
        response.ok and json.decode(text) or nil,
        response.headers["x-request-id"]
    end
end

describe("the example service", function()
  it("keeps notes, tells its listeners, and drains on SIGTERM", function()
    local asked, ask = microtask.Promise.withResolvers()
    local released, release = microtask.Promise.withResolvers()
    local child, url, call = startService(function(request)
      ask()
      await(released)
      return { json = { id = request.headers["x-request-id"] } }
    end, 60000)
    assert.same({ 200, {}, "1" }, { call "/notes" })
    local events <close> = await(fetch(url .. "/events"))
    local socket <close> = await(http.connectWebSocket(url .. "/chat"))
    local first, second = { id = 1, text = "é" }, { id = 2, text = "by socket" }
    assert.same(
      { 201, first, "4" },
      { call("/notes", { method = "POST", json = { text = "é" } }) }
    )
    await(socket:send "by socket")
    for _, note in ipairs { first, second } do
      assert.same(note, json.decode((await(socket:receive()))))
      assert.same(note, json.decode(await(events.body:readUntil "\n\n"):match "^data: (.*)"))
    end
    assert.same({ 200, second, "5" }, { call "/notes/2" })
    assert.equal(404, (call "/notes/x"))
    assert.equal(400, (call("/notes", { method = "POST", body = "{" })))
    assert.equal(422, (call("/notes", { method = "POST", json = 1 })))

    local inFlight = microtask.spawn(call, "/upstream")
    await(asked)
    child:kill "SIGTERM"
    assert.same({ nil, 1001 }, { await(socket:receive()), socket.closeCode })
    assert.equal("", await(events:text()))
    release()
    assert.same({ 200, { id = "9" }, "9" }, { await(inFlight) })
    local log = await(child.stdout:readAll())
    assert.same({ true, "" }, { await(child:wait()).ok, await(child.stderr:readAll()) })
    support.contains(log, "[4] added note 1\n[4] POST /notes 201\n[3] added note 2\n")
    support.contains(log, "[-] draining\n[9] GET /upstream 200\n[-] drained\n")
  end)

  it("gives up on a slow upstream, and closes its connection to it", function()
    local cancelled, cancel = microtask.Promise.withResolvers()
    local wasAsked = false
    local _, _, call = startService(function()
      wasAsked = true
      cancel(support.reasonOf(microtask.sleep(math.huge)))
      await()
    end, 100)
    -- On a busy machine the service may give up before it has even asked.
    helpers.eventually(function()
      assert.equal(504, (call "/upstream"))
      return wasAsked
    end)
    assert.equal("AbortError", await(cancelled).name)
  end)
end)
