local echoes = require "spec.endings.echoes"
local h2 = require "spec.support.h2_frames"
local http = require "microtask.http"
local microtask = require "microtask"
local net = require "microtask.net"
local serving = require "spec.endings.serving"

local await = microtask.await

-- The bytes reach the peer in JSON, so these have none above 127.
local PREFACE = h2.MAGIC .. h2.frame("SETTINGS", 0, 0, "")

local function handle(request)
  if request.path == "/large" then
    return echoes.large()
  elseif request.path == "/stream" then
    return { body = microtask.Channel.new() }
  end
  return "got " .. await(request:text())
end

local row = serving.newRow {
  listen = function(options, onClient)
    options.http2 = true
    return http.serve(options, function(request)
      onClient()
      return handle(request)
    end)
  end,
  question = PREFACE .. h2.head(1, "GET /"),
  clients = {
    ["an idle connection"] = PREFACE .. h2.head(1, "GET /"),
    ["streams of every kind"] = PREFACE
      .. h2.head(1, "POST /")
      .. h2.frame("DATA", 0, 1, "half")
      .. h2.head(3, "GET /large")
      .. h2.head(5, "GET /stream"),
  },
}

function row.probe(service, use)
  local client <close> = await(net.connect(serving.address(service.server, use)))
  await(client:write(PREFACE, h2.head(1, "GET /")))
  return await(client:readUntil "got ") ~= nil
end

return row
