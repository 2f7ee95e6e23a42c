-- Answering with a file from a table of bytes by path, as `microtask.assets` gives.

local answer = require "microtask.http.files.answer"
local responses = require "microtask.http.responses"
local wire = require "microtask.http.wire"

---@class microtask.Asset: microtask.Content
---@field bytes string
---@field etag string which depends on the bytes alone, and so is equal in every worker

local assets = {}

---@param asset microtask.Asset
---@param offset integer
---@param count integer
---@return string
local function read(asset, offset, count)
  return count == asset.size and asset.bytes or asset.bytes:sub(offset + 1, offset + count)
end

---@param bytes string
---@return microtask.Asset
local function newAsset(bytes)
  return { bytes = bytes, size = #bytes, etag = '"' .. wire.digest(bytes) .. '"', read = read }
end

--- The etags are made now, so that no request waits for one unless the table is changed later.
---@param files table<string, string>
---@return microtask.Site? site, string? problem
function assets.newSite(files)
  local known = {}
  for name, bytes in pairs(files) do
    if type(name) ~= "string" or type(bytes) ~= "string" then
      return nil, ("the asset '%s' must be a string at a path"):format(tostring(name))
    end
    known[name] = newAsset(bytes)
  end
  return function(request, name)
    local bytes, asset = files[name], known[name]
    if not bytes then
      known[name] = nil
      if files[name .. "/index.html"] then
        return nil
      end
      return responses.forStatus(404, {})
    elseif not asset or asset.bytes ~= bytes then
      asset = newAsset(bytes)
    end
    -- Equal strings compare at once only if they are the very same.
    known[name], asset.bytes = asset, bytes
    return answer(request, name, asset, asset.etag)
  end
end

return assets
