-- The router: a tree of segments, which is searched with literals first.

require("microtask.lowlevel").hideFrames()
local check = require("microtask.lowlevel").check
local responses = require "microtask.http.responses"
local splitPath = require("microtask.http.wire").splitPath

---@class (private) microtask.Route
---@field pattern string
---@field handler microtask.HttpHandler
---@field names string[] of the parameters
---@field positions integer[] of their segments
---@field restFrom integer? the position of its `*`

---@class (private) microtask.RouteNode
---@field literals table<string, microtask.RouteNode>
---@field parameter microtask.RouteNode?
---@field rest microtask.RouteNode?
---@field routes table<string, microtask.Route> that end here, by method

---@return microtask.RouteNode
local function newNode()
  return { literals = {}, routes = {} }
end

---@param node microtask.RouteNode
---@param segment string
---@return microtask.RouteNode child
local function descend(node, segment)
  local holder, key = node.literals, segment ---@type table, string
  if segment == "*" or segment:find "^:" then
    holder, key = node, segment == "*" and "rest" or "parameter"
  end
  holder[key] = holder[key] or newNode()
  return holder[key]
end

---@param route microtask.Route
---@param segments string[]
---@return string? problem
local function noteParameters(route, segments)
  local isUsed = {}
  for position, segment in ipairs(segments) do
    local name = segment:match "^:(.*)"
    if segment:find("*", 1, true) and (segment ~= "*" or position < #segments) then
      return "may have '*' only as its whole last segment"
    elseif name and (isUsed[name] or not name:find "^[%w_]+$") then
      return "must give each parameter its own name, of letters, digits and '_'"
    elseif name then
      table.insert(route.names, name)
      table.insert(route.positions, position)
      isUsed[name] = true
    end
    route.restFrom = segment == "*" and position or nil
  end
end

---@param root microtask.RouteNode
---@param pattern any
---@param handler any
---@return string? problem
local function addRoute(root, pattern, handler)
  local method, path = tostring(pattern):match "^([%u_-]+) +(/.*)$"
  if not method or path:find "[?#]" then
    return "must be a method and a path, such as 'GET /users/:id'"
  elseif not check.isCallable(handler) then
    return "must have a function, not a " .. type(handler)
  end
  local route, node, segments =
    { pattern = pattern, handler = handler, names = {}, positions = {} }, root, splitPath(path)
  for _, segment in ipairs(segments) do
    node = descend(node, segment)
  end
  local twin = node.routes[method]
  node.routes[method] = route
  return noteParameters(route, segments)
    or twin and ("matches the same as '%s'"):format(twin.pattern)
end

--- Gives the best route of the method. The methods of other routes that match go into `allowed`.
---@param node microtask.RouteNode
---@param segments string[]
---@param position integer
---@param method string?
---@param allowed table<string, true>?
---@return microtask.Route?
local function search(node, segments, position, method, allowed)
  local segment = segments[position]
  if segment then
    local literal, parameter = node.literals[segment], segment ~= "" and node.parameter
    return literal and search(literal, segments, position + 1, method, allowed)
      or parameter and search(parameter, segments, position + 1, method, allowed)
      or node.rest and search(node.rest, segments, #segments + 1, method, allowed)
  elseif allowed then
    for other in pairs(node.routes) do
      allowed[other] = true
    end
  end
  return node.routes[method] or method == "HEAD" and node.routes.GET or nil
end

---@param root microtask.RouteNode
---@param segments string[]
---@return microtask.HttpResponse
local function answerUnrouted(root, segments)
  local allowed, methods = {}, {}
  search(root, segments, 1, nil, allowed)
  allowed.HEAD = allowed.HEAD or allowed.GET
  for method in pairs(allowed) do
    methods[#methods + 1] = method
  end
  table.sort(methods)
  if #methods == 0 then
    return responses.forStatus(404)
  end
  return responses.forStatus(405, { allow = table.concat(methods, ", ") })
end

---@param route microtask.Route
---@param segments string[]
---@return table<string, string>
local function collectParameters(route, segments)
  local names, positions = route.names, route.positions
  -- A table that is made with its first field need not grow for it.
  local params = names[1] and { [names[1]] = segments[positions[1]] } or {}
  for index = 2, #names do
    params[names[index]] = segments[positions[index]]
  end
  if route.restFrom then
    params["*"] = table.concat(segments, "/", route.restFrom)
  end
  return params
end

---@param routes table
---@return microtask.HttpHandler? router, string? problem
return function(routes)
  local root = newNode()
  for pattern, handler in pairs(routes) do
    local problem = addRoute(root, pattern, handler)
    if problem then
      return nil, ("the route '%s' %s"):format(tostring(pattern), problem)
    end
  end
  return function(request)
    -- An escaped slash is no boundary, and only the target as it was sent can show one.
    local url, path = request.url, request.path
    local isEscaped = url ~= path and url and url:find "^[^?]*%%2[Ff]"
    local segments = splitPath(isEscaped and url or path, isEscaped)
    local route = search(root, segments, 1, request.method)
    if not route then
      return answerUnrouted(root, segments)
    end
    request.params = collectParameters(route, segments)
    return route.handler(request)
  end
end
