-- The response for a file, whether that is on the disk or in memory.

local conditions = require "microtask.http.files.conditions"
local dates = require "microtask.http.files.dates"
local findType = require "microtask.http.files.media_types"
local responses = require "microtask.http.responses"

---@class microtask.Content
---@field size integer
---@field read fun(self, offset: integer, count: integer): string|microtask.Stream

--- Every response has `headers`, so that a handler can add to whichever it gets.
---@param request microtask.HttpRequest
---@param name string which gives the type
---@param content microtask.Content|microtask.Snapshot
---@param etag string
---@param modified integer? in seconds
---@return microtask.HttpResponse
return function(request, name, content, etag, modified)
  local asked, size, contentType = request.headers, content.size, findType(name)
  local noteFile = rawget(request, "_noteFile")
  if noteFile then
    noteFile(contentType, size)
  end
  local status = conditions.judge(asked, request.method, etag, modified)
  if status == 304 then
    return { status = 304, headers = { etag = etag } }
  elseif status then
    return responses.forStatus(status, {})
  end
  local first, last
  if request.method == "GET" then
    first, last = conditions.findRange(asked, size, etag, modified)
  end
  if first == false then
    return responses.forStatus(416, { ["content-range"] = "bytes */" .. size })
  end
  local count = first and last - first + 1 or size
  local body = content:read(first or 0, count)
  local headers = {
    ["accept-ranges"] = "bytes",
    ["content-length"] = count,
    ["content-range"] = first and ("bytes %d-%d/%d"):format(first, last, size),
    ["content-type"] = contentType,
    etag = etag,
    ["last-modified"] = modified and dates.format(modified),
    ["x-content-type-options"] = "nosniff",
  }
  return { status = first and 206 or 200, headers = headers, body = body }
end
