-- `fetch`: checking its arguments.

local bodies = require "microtask.io.message.bodies"
local headers = require "microtask.io.message.headers"
local json = require "microtask.io.json"
local lowlevel = require "microtask.lowlevel"
local sendAndFollow = require "microtask.io.fetch.redirects"
local start = require "microtask.io.start"
local tlsOptions = require "microtask.io.transport.tls.options"

local check, rules = lowlevel.check, lowlevel.check.rules

local USUAL_METHODS =
  { DELETE = true, GET = true, HEAD = true, OPTIONS = true, PATCH = true, POST = true, PUT = true }

---@type microtask.Rule
local function readMethod(method)
  if type(method) ~= "string" or not method:find(headers.TOKEN) then
    return "a word expected"
  end
  return nil, USUAL_METHODS[method:upper()] and method:upper()
end

local REDIRECT = rules.expect("'follow' or 'manual'", function(value)
  return value == "follow" or value == "manual"
end)
local BODY = rules.mustBe(
  "a string, a stream, a generator or a channel; a table goes in 'json'",
  function(value)
    return type(value) == "string" or bodies.isSource(value)
  end
)

---@type microtask.Rule
local function readForm(given)
  return require("microtask.io.fetch.form").read(given)
end

--- Leaves what is to be sent in `body`, unless it is a form.
---@type microtask.Rule
local function chooseBody(options)
  local hasBody, hasJson, method = options.body ~= nil, options.json ~= nil, options.method
  local hasForm = options.form ~= nil
  if hasBody and hasJson then
    return "give either 'body' or 'json'"
  elseif hasForm and (hasBody or hasJson) then
    return ("give either 'form' or '%s'"):format(hasBody and "body" or "json")
  elseif (hasBody or hasJson or hasForm) and (method == "GET" or method == "HEAD") then
    return ("a %s has no body: give a 'method'"):format(method)
  elseif hasJson then
    local ok, text = pcall(json.encode, options.json)
    if not ok then
      return "'json' cannot be encoded: " .. tostring(text)
    end
    options.body = text
  end
end

local OPTIONS = {
  method = { readMethod, default = "GET" },
  headers = rules.type "table",
  body = BODY,
  json = true,
  form = readForm,
  redirect = { REDIRECT, default = "follow" },
  proxy = rules.cString,
  caFile = rules.cString,
  certFile = rules.cString,
  keyFile = rules.cString,
  tlsOptions.findKeyProblem,
  chooseBody,
}

---@class microtask.FetchOptions
---@field method string?
---@field headers microtask.Headers?
---@field body any
---@field json any
---@field form table<string, any>? text, numbers, files, or lists of them
---@field redirect ("follow"|"manual")?
---@field proxy string?
---@field caFile string?
---@field certFile string?
---@field keyFile string?

---@param url string
---@param options? microtask.FetchOptions
---@return microtask.Promise<microtask.Response> response a `microtask.Response`
---@nodiscard
local function fetch(url, options, ...)
  check.noOptions("fetch", 3, ...)
  check.cString("fetch", 1, url)
  local plan = check.options("fetch", 2, check.default(options, {}), OPTIONS)
  local byName, problem = headers.normalize(plan.headers or {})
  check.that("fetch", "headers", not problem, problem or "")
  if plan.json ~= nil then
    byName["content-type"] = byName["content-type"] or "application/json"
  end
  plan.headers, plan.followsRedirects = byName, plan.redirect == "follow"
  plan.json, plan.site = nil, lowlevel.callSite()
  if plan.form then
    return start(require("microtask.io.fetch.form").send, url, plan)
  end
  return start(sendAndFollow, url, plan)
end

return fetch
