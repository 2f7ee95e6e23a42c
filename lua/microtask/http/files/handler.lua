-- The handler of `http.files`: from a request to the name of a file.

local names = require "microtask.http.files.names"
local percent = require("microtask.io.message").percent
local responses = require "microtask.http.responses"

--- It answers for a name that is public, and may await. It gives nil if the name is a folder's.
---@alias microtask.Site fun(request: microtask.HttpRequest, name: string): microtask.HttpResponse?

-- It stands in for a request, to learn whether a file is there without reading it.
local PROBE = { method = "HEAD", headers = { ["if-none-match"] = "*" } }

--- A page's relative links work only if its folder's URL ends in a slash. The location is relative,
--- so it holds behind a proxy that cuts off a prefix. With no slash or colon before its end, it
--- cannot name another site.
---@param url string as it was sent
---@return string? location nil if the URL has its slash
local function findLocation(url)
  local path, query = url:match "^([^?#]*)([^#]*)"
  local segment = path:match "^.*/(.+)$"
  if not segment or path:sub(-1) == "/" then
    return nil
  end
  return percent.encode(segment, "[^A-Za-z0-9%%._~-]") .. "/" .. percent.encode(query, "[^!-~]")
end

---@param site microtask.Site
---@param request microtask.HttpRequest
---@param path string from the site's root, with or without a slash at its start
---@param name string the same, without
---@return microtask.HttpResponse?
local function answerFolder(site, request, path, name)
  local index = (name == "" or name:sub(-1) == "/") and name .. "index.html"
    or name .. "/index.html"
  local location = path:sub(-1) ~= "/" and findLocation(request.url)
  if not location then
    return site(request, index)
  end
  local probed = site(PROBE --[[@as any]], index)
  if probed and probed.status == 304 then
    return responses.forStatus(301, { location = location })
  end
  return probed
end

---@param site microtask.Site
---@return microtask.HttpHandler
return function(site)
  return function(request)
    if request.method ~= "GET" and request.method ~= "HEAD" then
      return responses.forStatus(405, { allow = "GET, HEAD" })
    end
    local rest = request.params and request.params["*"]
    local name = rest or request.path:match "^/?(.*)"
    if not names.isPublic(name) then
      return responses.forStatus(404, {})
    end
    local mayBeFile = name ~= "" and name:sub(-1) ~= "/"
    local response = mayBeFile and site(request, name)
    if not response then
      response = answerFolder(site, request, rest or request.path, name)
    end
    return response or responses.forStatus(404, {})
  end
end
