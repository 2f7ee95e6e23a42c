-- Writes that nobody awaits, to a peer that does not read.
local helpers = require "spec.support.io"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local Promise, await = microtask.Promise, microtask.await

local MEGABYTE = ("x"):rep(1 << 20)

--- Connects, and makes those writes. Gives the peer's end, and a promise of all the writes.
local function flood(count, bytes)
  local near, far, closer = helpers.pair()
  web.keep(closer)
  local writes = {}
  for index = 1, count do
    writes[index] = near:write(bytes)
  end
  local written = Promise.all(writes)
  written:catch(type)
  return far, written, near
end

local function floodWebSocket()
  local ended, resolve = Promise.withResolvers()
  local server = web.serve(function()
    return http.websocket(function(socket)
      for _ = 1, 100000 do
        socket:send(("x"):rep(100))
      end
      resolve(support.reasonOf(microtask.sleep(math.huge)), socket.closeCode)
    end)
  end)
  web.send(server, web.upgradeHead())
  return ended
end

describe("a connection whose writes pile up #slow", function()
  web.forbidLeaks()

  -- The cases wait side by side, since each takes the same 5 seconds.
  it("is cut only if its peer takes nothing, or falls ever further behind", function()
    local _, little = flood(15, MEGABYTE)
    local _, lone = flood(1, MEGABYTE:rep(40))
    local slowPeer, slow = flood(60, MEGABYTE)
    local stalledPeer, stalled = flood(40, MEGABYTE)
    local laggingPeer, lagging, producer = flood(140, MEGABYTE)
    local subscriberCut = floodWebSocket()
    local allCut = Promise.allSettled { stalled, lagging, subscriberCut }
    while allCut:status() == "pending" do
      producer:write(MEGABYTE:rep(2)):catch(type)
      pcall(await, laggingPeer:read(#MEGABYTE))
      await(slowPeer:read(#MEGABYTE))
      await(microtask.sleep(500))
    end
    helpers.failsWith("ETIMEDOUT", "16 MiB", stalled)
    helpers.failsWith("ETIMEDOUT", "128 MiB", lagging)
    helpers.failsWith("ECONNRESET", "read", stalledPeer:readAll())
    local reason, closeCode = await(subscriberCut)
    assert.same({ "ETIMEDOUT", 1006 }, { reason.code, closeCode })
    assert.same(
      { "pending", "pending", "pending" },
      { little:status(), lone:status(), slow:status() }
    )
  end)
end)
