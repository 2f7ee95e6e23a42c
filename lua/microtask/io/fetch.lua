-- `fetch`: checking its arguments.

local bodies = require "microtask.io.bodies"
local headers = require "microtask.io.fetch.headers"
local json = require "microtask.io.json"
local lowlevel = require "microtask.lowlevel"
local sendAndFollow = require "microtask.io.fetch.redirects"
local start = require "microtask.io.start"

local check = lowlevel.check

local TEXT_OPTIONS = { "caFile", "certFile", "keyFile", "proxy" }
local OPTIONS = {
  method = true,
  headers = true,
  body = true,
  json = true,
  redirect = true,
  proxy = true,
  caFile = true,
  certFile = true,
  keyFile = true,
}
local USUAL_METHODS =
  { DELETE = true, GET = true, HEAD = true, OPTIONS = true, PATCH = true, POST = true, PUT = true }

---@param options table
---@param method string
---@return any body, string? problem
local function bodyOf(options, method)
  local body = options.body
  if body ~= nil and options.json ~= nil then
    return nil, "give either 'body' or 'json'"
  elseif (body ~= nil or options.json ~= nil) and (method == "GET" or method == "HEAD") then
    return nil, ("a %s has no body: give a 'method'"):format(method)
  elseif options.json ~= nil then
    local ok, text = pcall(json.encode, options.json)
    return text, not ok and "'json' cannot be encoded: " .. tostring(text) or nil
  elseif body == nil or type(body) == "string" or bodies.isSource(body) then
    return body
  end
  return nil, "'body' must be a string, a stream, a generator or a channel; a table goes in 'json'"
end

---@class microtask.FetchOptions
---@field method string?
---@field headers microtask.Headers?
---@field body any
---@field json any
---@field redirect ("follow"|"manual")?
---@field proxy string?
---@field caFile string?
---@field certFile string?
---@field keyFile string?

---@param url string
---@param options? microtask.FetchOptions
---@return microtask.Promise<microtask.Response> response a `microtask.Response`
local function fetch(url, options, ...)
  check.noOptions("fetch", 3, ...)
  check.cString("fetch", 1, url)
  options = check.options("fetch", 2, options, OPTIONS)
  local method, redirect =
    check.default(options.method, "GET"), check.default(options.redirect, "follow")
  check.that(
    "fetch",
    "method",
    type(method) == "string" and method:find(headers.TOKEN),
    "a word expected"
  )
  check.that(
    "fetch",
    "redirect",
    redirect == "follow" or redirect == "manual",
    "'follow' or 'manual' expected"
  )
  local plan = { followsRedirects = redirect == "follow", site = lowlevel.callSite() }
  plan.method = USUAL_METHODS[method:upper()] and method:upper() or method
  for _, name in ipairs(TEXT_OPTIONS) do
    check.cString("fetch", name, check.default(options[name], ""))
    plan[name] = options[name]
  end
  check.that("fetch", "keyFile", options.certFile or not options.keyFile, "it needs a 'certFile'")
  check.optional("fetch", "headers", options.headers, "table")
  local problem
  plan.headers, problem = headers.normalize(options.headers or {})
  check.that("fetch", "headers", not problem, problem or "")
  plan.body, problem = bodyOf(options, plan.method)
  check.that("fetch", 2, not problem, problem or "")
  if options.json ~= nil then
    plan.headers["content-type"] = plan.headers["content-type"] or "application/json"
  end
  return start(sendAndFollow, url, plan)
end

return fetch
