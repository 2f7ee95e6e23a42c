-- The files of certificates and keys, as they are now. One is read only if it may have changed.

local Cache = require "microtask.io.transport.tls.cache"
local smallFiles = require "microtask.io.backend.small_files"

local MAX_FILES = 64
-- OpenSSL finds a certificate in a folder by the hash of its subject.
local HASHED_NAME = "^%x+%.%d+$"

local known, knownFolders = Cache.new(MAX_FILES), Cache.new(MAX_FILES)

local files = {}

--- Gives the text, or raises an IOError.
---@param what string
---@param path string
---@return string
function files.read(what, path)
  local stamp, isSure = smallFiles.stamp(path)
  local last = known:get(path)
  if last and last.stamp == stamp then
    return last.text
  end
  local text = smallFiles.read(what, path)
  -- The same string is quicker to compare than an equal one.
  text = last and last.text == text and last.text or text
  known:put(path, { stamp = isSure and stamp, text = text })
  return text
end

--- A folder shows at once that a file has come or gone. To see one that was written in place, each
--- must be looked at, which is done at most once a second.
---@param folder string
---@return string stamp which changes with its certificates
function files.stampFolder(folder)
  local stamp, isSure = smallFiles.stamp(folder)
  local last, now = knownFolders:get(folder), os.time()
  if not (last and last.stamp == stamp and last.time == now) then
    last = { stamp = isSure and stamp, time = now, all = smallFiles.stampEach(folder, HASHED_NAME) }
    knownFolders:put(folder, last)
  end
  return last.all
end

return files
