-- A handler that passes on what `fetch` has given it.
local fetch = require "microtask.fetch"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

local TEXT = ("some text "):rep(1000)
local COOKIES = { "a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT", "b=x, c=y" }

local function serveUpstream()
  local packed = await(process.run({ "gzip" }, { stdin = TEXT })).stdout
  return web.serve(function(request)
    local headers = { ["set-cookie"] = COOKIES, ["keep-alive"] = "timeout=1", upgrade = "h2c" }
    headers.connection, headers["content-type"] = "close", "text/x-own"
    headers["content-encoding"] = request.path == "/packed" and "gzip" or nil
    return { status = 201, headers = headers, body = request.path == "/packed" and packed or TEXT }
  end)
end

--- Asks twice on one connection, through a proxy that returns what `adapt` makes of the response.
local function askThrough(adapt, check)
  local upstream = serveUpstream()
  local stream = web.send(web.serve(function(request)
    return adapt(await(fetch(web.url(upstream, request.path))))
  end))
  for _, path in ipairs { "/packed", "/plain" } do
    await(stream:write(web.head("GET " .. path)))
    local response = web.read(stream)
    assert.same({ 201, table.concat(COOKIES, "\n"), "text/x-own" }, {
      response.status,
      response.headers["set-cookie"],
      response.headers["content-type"],
      response.headers["content-encoding"],
    })
    check(response)
  end
end

describe("a proxy's client gets what upstream meant", function()
  web.forbidLeaks()

  local function checkWhole(response)
    assert.same(
      { TEXT },
      { response.body, response.headers["keep-alive"], response.headers.upgrade }
    )
  end

  it("from the response itself", function()
    askThrough(function(response)
      return response
    end, checkWhole)
  end)

  it("from its status, headers and body", function()
    askThrough(function(response)
      return { status = response.status, headers = response.headers, body = response.body }
    end, checkWhole)
  end)

  it("from its headers, with a body that has been changed", function()
    askThrough(function(response)
      return { status = 201, headers = response.headers, body = await(response:text()) .. "!" }
    end, function(response)
      assert.equal(TEXT .. "!", response.body)
    end)
  end)

  it("from its headers, with a source that changes the body, or with no body", function()
    askThrough(function(response)
      local body = microtask.asyncGenerator(function()
        microtask.yield(await(response:text()) .. "!")
      end)
      return { status = 201, headers = response.headers, body = body() }
    end, function(response)
      assert.equal(TEXT .. "!", response.body)
    end)
    askThrough(function(response)
      local _ <close> = response
      return { status = 201, headers = response.headers }
    end, function(response)
      assert.equal("", response.body)
    end)
  end)

  it("with its length, for its own body and for a HEAD", function()
    local upstream = serveUpstream()
    local proxy = web.serve(function(request)
      local response = await(fetch(web.url(upstream), { method = request.method }))
      return request.method == "HEAD" and { headers = response.headers } or response
    end)
    local stream = web.send(proxy, web.head "HEAD /" .. web.head "GET /")
    for _, read in ipairs { web.readHead, web.read } do
      assert.equal(tostring(#TEXT), read(stream).headers["content-length"])
    end
  end)

  it("or else the handler is told that it has closed the response too soon", function()
    local heard <close> = support.heard "suppressedError"
    local upstream = serveUpstream()
    local proxy = web.serve(function()
      local response <close> = await(fetch(web.url(upstream)))
      return response
    end)
    assert.equal(500, web.ask(proxy, web.head "GET /").status)
    support.contains(heard[1], "<close>")
  end)

  it("from a copy of some of its headers", function()
    askThrough(function(response)
      local given = response.headers
      local headers =
        { ["set-cookie"] = given["set-cookie"], ["content-type"] = given["content-type"] }
      return { status = 201, headers = headers, body = response.body }
    end, checkWhole)
  end)
end)
