local clients = require "spec.support.clients"
local http = require "microtask.http"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)

local function newRouter(...)
  local routes = {}
  for _, pattern in ipairs { ... } do
    routes[pattern] = function(request)
      return { json = { pattern, request.params } }
    end
  end
  return http.router(routes)
end

clients.describe("the router", function(client)
  local function routed(server, line)
    local response = client.ask(server, line)
    return response.status == 200 and require("microtask.json").decode(response.body)
      or { response.status, response.headers.allow }
  end

  it("prefers a literal to a parameter, and that to a star, and goes back at a dead end", function()
    local server = client.serve(
      newRouter(
        "GET /",
        "GET /u/me",
        "GET /u/:id",
        "GET /u/*",
        "GET /u/:name/posts/:n",
        "PUT /u/:key"
      )
    )
    assert.same({ "GET /", {} }, routed(server, "GET /?x=/u"))
    assert.same({ "GET /u/me", {} }, routed(server, "GET /u/m%65"))
    assert.same({ "GET /u/:id", { id = "a b" } }, routed(server, "GET /u/a%20b"))
    assert.same(
      { "GET /u/:name/posts/:n", { name = "me", n = "2" } },
      routed(server, "GET /u/me/posts/2")
    )
    assert.same({ "GET /u/*", { ["*"] = "me/posts" } }, routed(server, "GET /u/me/posts"))
    assert.same({ "GET /u/*", { ["*"] = "" } }, routed(server, "GET /u/"))
    assert.same({ "PUT /u/:key", { key = "me" } }, routed(server, "PUT /u/me"))
  end)

  it("splits segments before it decodes them, and decodes them once", function()
    local server = client.serve(newRouter("GET /:a", "GET /a/b"))
    assert.same({ "GET /:a", { a = "a/b" } }, routed(server, "GET /a%2Fb"))
    assert.same({ "GET /:a", { a = "a/%2f" } }, routed(server, "GET http://host/a%2f%252f"))
    assert.same({ "GET /:a", { a = "a%2Fb" } }, routed(server, "GET /a%252Fb"))
  end)

  it("follows a path that a handler in front of it has changed", function()
    local route = newRouter "GET /files/*"
    local server = client.serve(function(request)
      request.path = request.path:gsub("^/api", "")
      return route(request)
    end)
    assert.same({ "GET /files/*", { ["*"] = "a/b" } }, routed(server, "GET /api/files/a%2Fb"))
  end)

  it("answers 404, 405 with every method that would do, and HEAD from GET", function()
    local server = client.serve(newRouter("GET /a/b", "PUT /a/:x", "DELETE /a/*", "POST /c"))
    for _, line in ipairs { "GET /", "GET /a", "GET /c/", "GET //c", "OPTIONS *" } do
      assert.same({ 404 }, routed(server, line), line)
    end
    assert.same({ 405, "DELETE, GET, HEAD, PUT" }, routed(server, "POST /a/b"))
    assert.same({ 405, "POST" }, routed(server, "GET /c"))
    assert.equal(200, client.send(server, "HEAD /a/b"):readHead().status)
  end)

  it("runs a route in the realm that it belongs to", function()
    local microtask = require "microtask"
    local realm <close> = microtask.Realm.new { name = "plug-in" }
    local handler =
      realm:load "return function() return require('microtask').currentRealm().name end"()
    assert.equal("plug-in", client.ask(client.serve(handler), "GET /").body)
    assert.equal(
      "plug-in",
      client.ask(client.serve(http.router { ["GET /"] = handler }), "GET /").body
    )
  end)
end)

describe("the router", function()
  it("refuses a route that is malformed, or that another hides", function()
    support.raises("must be a method and a path", newRouter, "/a")
    support.raises("must be a method and a path", newRouter, "get /a")
    support.raises("only as its whole last segment", newRouter, "GET /*/a")
    support.raises("its own name", newRouter, "GET /:a/:a")
    support.raises("its own name", newRouter, "GET /:file.json")
    support.raises("matches the same as", newRouter, "GET /:a", "GET /:b")
    support.raises("must have a function", http.router, { ["GET /"] = "text" })
  end)
end)
