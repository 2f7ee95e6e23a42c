-- Deciding whether a response is compressed, and what its headers then are.

local codings = require "microtask.http.compression.codings"
local etags = require "microtask.http.compression.etags"
local lists = require("microtask.io.message").headers.lists
local readHeaders = require("microtask.io.message").headers.read

local TEXT_TYPES = {
  ["application/ecmascript"] = true,
  ["application/javascript"] = true,
  ["application/json"] = true,
  ["application/jsonl"] = true,
  ["application/x-javascript"] = true,
  ["application/x-ndjson"] = true,
  ["application/xml"] = true,
  ["application/yaml"] = true,
}
-- Each of these says something of the body's exact bytes.
local FINAL = { "content-encoding", "content-digest", "content-md5", "digest", "repr-digest" }
local NO_HEADERS = {}

local plan = { MIN_BYTES = 1024 }

--- What is kept of a request from before its handler ran.
---@class microtask.Wishes
---@field weights microtask.Weights
---@field held string? its `if-none-match`
---@field isForRange boolean
---@field isForHead boolean
---@field fileCoding string? that the file which was asked for would have in a 200

---@param headers table
---@param changes table<string, string|false> by lower-case name; false removes one
---@return table copy since a handler may give the same table to every client
local function change(headers, changes)
  local copy = {}
  for name, value in next, headers do
    if changes[name:lower()] == nil then
      copy[name] = value
    end
  end
  for name, value in pairs(changes) do
    copy[name] = value or nil
  end
  return copy
end

---@param contentType string
---@return boolean
local function isText(contentType)
  local name = contentType:match("^[ \t]*([^; \t]*)"):lower()
  return TEXT_TYPES[name]
    or (name:find "^text/" or name:find "%+json$" or name:find "%+xml$") ~= nil
end

---@param given table<string, string>
---@return boolean
local function mayTransform(given)
  for _, name in ipairs(FINAL) do
    if given[name] then
      return false
    end
  end
  return not lists((given["cache-control"] or ""):lower(), "no-transform")
end

---@param vary string?
---@return string
local function addToVary(vary)
  if not vary then
    return "accept-encoding"
  end
  local isCovered = lists(vary:lower(), "accept-encoding") or lists(vary, "*")
  return isCovered and vary or vary .. ", accept-encoding"
end

--- A string of another length than is stated counts as empty, and so the carrier will refuse it.
---@param stated string?
---@param body string|true|nil
---@param isForHead boolean whose response may state a length in the place of a body
---@return integer? size nil for a source that has stated none
local function findSize(stated, body, isForHead)
  local length = stated and tonumber(stated)
  if body == true then
    return length --[[@as integer?]]
  end
  local size = #(body or "")
  if isForHead and size == 0 then
    return length or 0 --[[@as integer]]
  end
  return (length or size) == size and size or 0
end

---@param wishes microtask.Wishes
---@param contentType string
---@param size integer
---@return string? coding
function plan.findFileCoding(wishes, contentType, size)
  local isWorthIt = size >= plan.MIN_BYTES and isText(contentType)
  return isWorthIt and codings.choose(wishes.weights, false) or nil
end

--- A 304 names the copy that the client holds. If it has sent only a date, that is the one that a
--- 200 would have been.
---@param wishes microtask.Wishes
---@param etag string
---@return string
local function findUnchangedEtag(wishes, etag)
  if wishes.fileCoding and not wishes.held then
    return etags.mark(etag, wishes.fileCoding)
  end
  return etags.findHeld(etag, wishes.held, wishes.weights)
end

--- After the first, it has the arguments of a carrier's `writeHead`.
---@param wishes microtask.Wishes
---@param status integer
---@param headers table?
---@param defaultType string?
---@param body string|true|nil
---@return table? headers to send
---@return "gzip"|"br"|nil coding
---@return integer? size of the body before it is compressed, if that is known
function plan.make(wishes, status, headers, defaultType, body)
  local given = readHeaders(headers or NO_HEADERS)
  if not given or status == 204 or status == 205 or not mayTransform(given) then
    return headers
  end
  local etag, changes = given.etag, { vary = addToVary(given.vary) }
  local contentType = given["content-type"] or defaultType or ""
  local size = findSize(given["content-length"], body, wishes.isForHead)
  local isPart = status == 206 or given["content-range"] ~= nil
  if status == 304 then
    changes.etag = etag and findUnchangedEtag(wishes, etag)
    if changes.etag ~= etag then
      changes["content-length"] = false
    end
    return change(headers or NO_HEADERS, changes)
  elseif not isText(contentType) or size and size < plan.MIN_BYTES and not isPart then
    return headers
  end
  local coding = not (isPart or wishes.isForRange) and codings.choose(wishes.weights, not size)
  if coding then
    changes["content-encoding"], changes.etag = coding, etag and etags.mark(etag, coding)
    changes["content-length"], changes["accept-ranges"] = false, false
  end
  return change(headers or NO_HEADERS, changes), coding or nil, size
end

return plan
