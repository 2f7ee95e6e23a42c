-- Whoever is given a table of headers judges it by one rule.
local fetch = require "microtask.fetch"
local http = require "microtask.http"
local microtask = require "microtask"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local REFUSED = {}

--- Each sends `x` with that value, and gives what the other side has read.
local senders = {}

local function askWith(send, value)
  local seen
  local server = web.serve(function(request)
    seen = request.headers.x
    return request.headers.upgrade and http.websocket(type)
      or { headers = { connection = "close" } }
  end)
  local isSent, answer = pcall(send, web.url(server), { headers = { x = value } })
  if not isSent then
    return REFUSED
  end
  web.keep(await(answer))
  return seen
end

function senders.fetch(value)
  return askWith(fetch, value)
end

function senders.connectWebSocket(value)
  return askWith(http.connectWebSocket, value)
end

function senders.handler(value)
  local _ <close> = support.heard "suppressedError"
  local server = web.serve(function()
    return { headers = { x = value } }
  end)
  local response <close> = await(fetch(web.url(server), { headers = { connection = "close" } }))
  return not response.ok and REFUSED or response.headers.x
end

describe("the value of a header", function()
  web.forbidLeaks()

  for name, send in pairs(senders) do
    it("is judged by the one rule for " .. name, function()
      for index, case in ipairs {
        { 4 / 2, "2" },
        { 2 ^ 53, "9007199254740992" },
        { -0.5, "-0.5" },
        { "a\té", "a\té" },
        { "", "" },
        { { "a", 6 / 2 }, "a, 3" },
        { {}, nil },
        { 0 / 0, REFUSED },
        { math.huge, REFUSED },
        { true, REFUSED },
        { "\1", REFUSED },
        { "\127", REFUSED },
        { { "a", "\r" }, REFUSED },
        { { "a", nil, "b" }, REFUSED },
        { { key = "a" }, REFUSED },
        { { { "a" } }, REFUSED },
      } do
        assert.equal(case[2], send(case[1]), "case " .. index)
      end
    end)
  end

  it("may be a list of cookies, or a length from a division, in a request", function()
    local server = web.serve(function(request)
      return { headers = { connection = "close" }, body = request.headers.cookie }
    end)
    local headers = { cookie = { "a=1", "b=2" }, ["content-length"] = 4 / 2 }
    local response =
      await(fetch(web.url(server), { method = "PUT", headers = headers, body = "ab" }))
    assert.equal("a=1; b=2", await(response:text()))
  end)
end)
