-- A table after a call's own options, or given to a call that has none, must not be ignored.
local fetch = require "microtask.fetch"
local fs = require "microtask.fs"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

describe("a table of options in a place that has none", function()
  it("is refused", function()
    local request
    local server = web.serve(function(asked)
      request = asked
      return ""
    end)
    local response <close> = await(fetch(web.url(server)))
    local stream, udp, watcher = web.send(server), web.keep(net.udp()), web.keep(fs.watch ".")
    for _, case in ipairs {
      { fetch, web.url(server), {} },
      { response.text, response, {} },
      { response.json, response, {} },
      { request.text, request, {} },
      { request.json, request, {} },
      { request.form, request, {} },
      { stream.readLine, stream, {} },
      { stream.readUntil, stream, "x", {} },
      { stream.readAll, stream, {} },
      { stream.lines, stream, {} },
      { stream.startTls, stream, {} },
      { process.run, { "true" }, {} },
      { process.spawn, { "true" }, {} },
      { process.exit, "no status" },
      { http.websocket, print, {} },
      { http.connectWebSocket, web.url(server), {} },
      { net.udp, {} },
      { udp.close, udp },
      { watcher.next, watcher },
      { watcher.close, watcher },
    } do
      case[#case + 1] = { signal = true }
      support.raises("unknown option 'signal'", table.unpack(case))
    end
  end)

  it("is not seen in the error that closes a watcher or a UDP socket", function()
    local _, reason = pcall(function()
      local _ <close> = net.udp()
      local _ <close> = fs.watch "."
      error { status = 1 }
    end)
    assert.same({ status = 1 }, reason)
  end)
end)
