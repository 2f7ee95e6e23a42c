-- The router: a tree of segments, which `findRoute` searches with literals first.

local findRoute = require("microtask.http.wire").findRoute
local lowlevel = require "microtask.lowlevel"
local responses = require "microtask.http.responses"

--- Its items are the names of its parameters, in order.
---@class microtask.Route
---@field [integer] string
---@field pattern string
---@field handler microtask.HttpHandler

--- It has a child by the text of each literal segment. The next three keys hold the child for a
--- parameter, the child for a `*`, and the routes that end here, by method.
---@alias microtask.RouteNode table
local PARAMETER, REST, ROUTES = 1, 2, 3

---@param node table
---@param key any
---@return table child
local function descend(node, key)
  node[key] = node[key] or {}
  return node[key]
end

--- Adds the nodes of a path to the tree, and its parameters to the route.
---@param node microtask.RouteNode
---@param route microtask.Route
---@param path string
---@return microtask.RouteNode? last, string? problem
local function addPath(node, route, path)
  local isUsed = {}
  for segment, after in path:gmatch "/([^/]*)()" do
    local name = segment:match "^:(.*)"
    if segment:find("*", 1, true) and (segment ~= "*" or after <= #path) then
      return nil, "may have '*' only as its whole last segment"
    elseif name and (isUsed[name] or not name:find "^[%w_]+$") then
      return nil, "must give each parameter its own name, of letters, digits and '_'"
    elseif name or segment == "*" then
      route[#route + 1], isUsed[name or "*"] = name or "*", true
    end
    node = descend(node, name and PARAMETER or segment == "*" and REST or segment)
  end
  return node
end

---@param root microtask.RouteNode
---@param methods table<string, true> of the routes so far
---@param pattern any
---@param handler any
---@return string? problem
local function addRoute(root, methods, pattern, handler)
  local method, path = tostring(pattern):match "^([%u_-]+) +(/[^?#]*)$"
  if not method then
    return "must be a method and a path, such as 'GET /users/:id'"
  elseif not lowlevel.check.isCallable(handler) then
    return "must have a function, not a " .. type(handler)
  end
  local route = { pattern = pattern, handler = lowlevel.inOwnRealm(handler) }
  local node, problem = addPath(root, route, path)
  if not node then
    return problem
  end
  local routes = descend(node, ROUTES)
  if routes[method] and routes[method].pattern:match "%S+" == method then
    return ("matches the same as '%s'"):format(routes[method].pattern)
  end
  routes[method], methods[method] = route, true
  if method == "GET" then
    routes.HEAD, methods.HEAD = routes.HEAD or route, true
  end
end

---@param root microtask.RouteNode
---@param methods table<string, true>
---@param ... any the path, as for `findRoute`
---@return microtask.HttpResponse
local function answerUnrouted(root, methods, ...)
  local allowed = {}
  for method in pairs(methods) do
    allowed[#allowed + 1] = findRoute(root, method, ...) and method or nil
  end
  if #allowed == 0 then
    return responses.forStatus(404)
  end
  table.sort(allowed)
  return responses.forStatus(405, { allow = table.concat(allowed, ", ") })
end

--- A handler in front of the router may have changed the path.
---@param target string
---@param path string
---@return boolean
local function isPathOf(target, path)
  local _, params = findRoute({ [REST] = { [ROUTES] = { GET = { "*" } } } }, "GET", target, true)
  return params ~= nil and "/" .. params["*"] == path
end

---@param routes table
---@return microtask.HttpHandler? router, string? problem
return function(routes)
  local root, methods = {}, {}
  for pattern, handler in pairs(routes) do
    local problem = addRoute(root, methods, pattern, handler)
    if problem then
      return nil, ("the route '%s' %s"):format(tostring(pattern), problem)
    end
  end
  return function(request)
    -- An escaped slash is no boundary, and only the target as it was sent can show one.
    local url, path = request.url, request.path
    local isTarget = url ~= path and url and url:find "^[^?]*%%2[Ff]" and isPathOf(url, path)
    path = isTarget and url or path
    local route, params = findRoute(root, request.method, path, isTarget)
    if not route then
      return answerUnrouted(root, methods, path, isTarget)
    end
    local handler = route.handler
    request.params, request._handler = params, handler
    return handler(request)
  end
end
