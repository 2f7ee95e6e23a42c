-- Answering with a file from the disk.

local Snapshot = require("microtask.io.message").loadSnapshot()
local answer = require "microtask.http.files.answer"
local dates = require "microtask.http.files.dates"
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local names = require "microtask.http.files.names"
local percent = require("microtask.io.message").percent
local responses = require "microtask.http.responses"
local utf8 = require "utf8"

-- Any other failure, such as EMFILE, says nothing about the file, and a cache must not keep it.
local STATUSES = {
  EACCES = 403,
  EISDIR = 404,
  ELOOP = 404,
  ENAMETOOLONG = 404,
  ENOENT = 404,
  ENOTDIR = 404,
  ENXIO = 404,
  EPERM = 403,
}
local MAY_BE_LINK = { ELOOP = true, ENOTDIR = true }
local NS_PER_SECOND = 1000000000
-- A large odd number, by which each part of an etag changes all of it.
local MIXER = 0x9E3779B97F4A7C15

local disk = {}

--- Gives the code of a failure that has a status, and raises any other.
---@param fn function
---@param ... any
---@return any result, string? code
local function try(fn, ...)
  local ok, result = pcall(fn, ...)
  if ok then
    return result
  end
  lowlevel.checkpoint()
  if type(result) ~= "table" or not STATUSES[result.code] then
    error(result, 0)
  end
  return nil, result.code
end

--- A size and a time of modification can be equal in two versions, as when a build fixes its times.
---@param file microtask.Snapshot
---@return string
local function makeEtag(file)
  local mixed = ((file.inode * MIXER + file.modifiedNs) * MIXER + file.changedNs) * MIXER
  return ('"%x-%x"'):format(file.size, mixed)
end

--- The server closes a body that it sends, but the handler may fail or choose another response.
---@param request microtask.HttpRequest
---@param body microtask.Stream
local function closeWithRequest(request, body)
  -- A test may give a plain table for the request.
  local carrier = request._carrier --[[@as {exchange: microtask.ServerExchange}?]]
  if carrier then
    carrier.exchange:afterRequest(request, function()
      body:close()
    end)
  end
end

---@param request microtask.HttpRequest
---@param name string
---@param file microtask.Snapshot?
---@param code string? why there is no file
---@return microtask.HttpResponse
local function answerWith(request, name, file, code)
  if not file then
    return responses.forStatus(STATUSES[code], {})
  end
  local _ <close> = file
  -- A time of 0 stands for none, and RFC 9110 forbids one in the future.
  local modified = math.min(file.modifiedNs // NS_PER_SECOND, dates.now())
  local response = answer(request, name, file, makeEtag(file), modified > 0 and modified or nil)
  if type(response.body) == "table" then
    closeWithRequest(request, response.body)
  end
  return response
end

--- By RFC 6266: a name in plain ASCII for every client, and the exact one for those that know how.
---@param name string
---@return string
local function formatAttachment(name)
  local plain = name:gsub('["%%\\\0-\31\127-\255]', "_")
  local header = ('attachment; filename="%s"'):format(plain)
  if plain == name or not utf8.len(name) then
    return header
  end
  return header .. "; filename*=UTF-8''" .. percent.encode(name, "[^A-Za-z0-9._-]")
end

---@param request microtask.HttpRequest
---@param path string
---@param attachment string? the name to save it as
---@return microtask.HttpResponse
function disk.answerPath(request, path, attachment)
  if not lowlevel.check.isCString(path) then
    return answerWith(request, path, nil, "ENOENT")
  end
  local response = answerWith(request, path, try(Snapshot.open, path))
  if attachment and response.status < 300 then
    response.headers["content-disposition"] = formatAttachment(attachment)
  end
  return response
end

--- Nothing is told of what lies outside, not even that it may not be read. The path that is opened
--- has no links, so one that is changed meanwhile leads nowhere.
---@param folder string
---@param name string
---@return microtask.Snapshot? file, string? code
local function openThroughLinks(folder, name)
  local root = try(Snapshot.resolve, folder)
  local target = root and try(Snapshot.resolve, root .. "/" .. name)
  if not (root and target) then
    return nil, "ENOENT"
  elseif target == root then
    return nil, "EISDIR"
  end
  local prefix = root == "/" and root or root .. "/"
  local realName = target:sub(#prefix + 1)
  if target:sub(1, #prefix) ~= prefix or not names.isPublicTarget(realName) then
    return nil, "ENOENT"
  end
  return try(Snapshot.open, realName, root)
end

---@param folder string
local function reportIfMissing(folder)
  if select(2, try(Snapshot.resolve, folder)) == "ENOENT" then
    local reason = errors.new("serve the files of " .. folder, "ENOENT", "there is no such folder")
    local failed = microtask.Promise.reject(reason)
    failed:catch(errors.ignore)
    microtask.reportSuppressed(failed)
  end
end

--- The folder is looked up for each request, so it may be a link that a deploy switches, or appear
--- later. A typing mistake would then be only 404s, so the first of those looks for the folder.
---@param folder string
---@return microtask.Site
function disk.newSite(folder)
  local hasLooked = false
  return function(request, name)
    local file, code = try(Snapshot.open, name, folder)
    if MAY_BE_LINK[code] then
      file, code = openThroughLinks(folder, name)
    end
    if code == "EISDIR" then
      return nil
    elseif code == "ENOENT" and not hasLooked then
      hasLooked = true
      reportIfMissing(folder)
    end
    return answerWith(request, name, file, code)
  end
end

return disk
