-- A regular file as it was when it was opened, for a server. It gives no byte of a later version:
-- once the file has changed, reading fails.
--
-- A trip through the thread pool costs far more than serving a small file. So the pool only does
-- what would wait for the disk, and what the kernel has in memory is opened and read at once.

local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local files = require "microtask.io.backend.files"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newFile = require "microtask.io.backend.file"
local posix = require "microtask.io.posix"
local streams = require "microtask.io.stream"
local uv = require("microtask.io.backend.handles").uv

local await = microtask.await

local SMALL_BYTES = 64 * 1024
-- Two changes within one tick of a file system's clock leave the same time.
local TICK_MS = 20

---@class microtask.Snapshot
---@field name string its path
---@field size integer
---@field modifiedNs integer
---@field changedNs integer when anything about it last changed, which no program can set
---@field inode integer
---@field package descriptor integer|false
---@field package stat table? as luv gives it, once it is being streamed
local Snapshot = {}
local snapshotMeta = { __index = Snapshot, __close = lowlevel.close }

---@param self microtask.Snapshot
local function close(self)
  if self.descriptor then
    uv.fs_close(self.descriptor)
    self.descriptor = false
  end
end

---@param self microtask.Snapshot
local function takeStamp(self)
  local size, modifiedNs, changedNs, inode = posix.stampFile(self.descriptor --[[@as integer]])
  if not size then
    error(failures.fromErrno("open " .. self.name, modifiedNs))
  end
  self.size, self.modifiedNs, self.changedNs, self.inode = size, modifiedNs, changedNs, inode
end

--- Owns and stamps it. A file that has only just changed could change again unseen, so its tick is
--- waited out.
---@param self microtask.Snapshot
local function settle(self)
  lowlevel.own(self, close)
  takeStamp(self)
  local seconds, microseconds = uv.gettimeofday()
  local ageMs = seconds * 1e3 + microseconds / 1e3 - self.changedNs / 1e6
  if math.abs(ageMs) < TICK_MS then
    await(lowlevel.realClock:sleep(TICK_MS - ageMs))
    takeStamp(self)
  end
end

--- Awaits, if need be. It raises an IOError: EISDIR for a folder, ENXIO for anything else that is
--- no regular file, and ELOOP or ENOTDIR for a link below the root.
---@param path string
---@param root? string a folder that the path starts from, and below which no link is followed
---@return microtask.Snapshot
function Snapshot.open(path, root)
  local name = root and root .. "/" .. path or path
  if not posix.isCached(name) then
    -- This brings the path into memory. If it fails, so will the opening.
    pcall(files.stat, "open " .. name, name, true)
  end
  lowlevel.checkpoint()
  local self = setmetatable({ name = name, descriptor = false }, snapshotMeta)
  self.descriptor = failures.checkErrno("open " .. name, posix.openRegular(path, root))
  local ok, reason = pcall(settle, self)
  if not ok then
    close(self)
    error(reason, 0)
  end
  return self
end

--- Awaits the path with every link followed.
---@param path string
---@return string
function Snapshot.resolve(path)
  return await(files.realpath(path))
end

--- A program that writes to a file can put its time of modification back, but not its time of
--- change. That also moves for what leaves the bytes alone, so those causes are ruled out first.
---@param self microtask.Snapshot
---@param descriptor integer
---@return boolean
local function hasChanged(self, descriptor)
  local size, modifiedNs, changedNs = posix.stampFile(descriptor)
  if size ~= self.size or modifiedNs ~= self.modifiedNs then
    return true
  elseif changedNs == self.changedNs then
    return false
  end
  local old, new = self.stat, uv.fs_stat(self.name)
  self.changedNs, self.stat = changedNs, uv.fs_fstat(descriptor)
  for _, field in ipairs { "ino", "nlink", "mode", "uid", "gid" } do
    if not (old and new) or old[field] ~= new[field] then
      return false
    end
  end
  return true
end

--- The transport of a part of a snapshot. It is also what its file hands bytes to.
---@class (private) microtask.SnapshotPart: microtask.Transport, microtask.Receiver
---@field snapshot microtask.Snapshot
---@field file microtask.File
---@field left integer how many bytes are still to come
---@field reader microtask.Receiver
local Part = { isReadable = true }
local partMeta = { __index = Part }

function Part:resume(reader)
  if self.left == 0 then
    return reader:finish()
  end
  self.reader = reader
  self.file:resume(self)
end

function Part.pause() end

function Part:receive(chunk)
  if hasChanged(self.snapshot, self.file.descriptor) then
    return self:finish()
  end
  chunk = #chunk > self.left and chunk:sub(1, self.left) or chunk
  self.left = self.left - #chunk
  self.reader:receive(chunk)
end

--- No more is asked of the file than it had, so its end means that it has shrunk.
function Part:finish(failure)
  self.reader:finish(failure or errors.new(self.what, "ESTALE", "it has changed while it was sent"))
end

function Part:close()
  return self.file:close()
end

---@param self microtask.Snapshot
---@param offset integer
---@param count integer
---@return microtask.Stream
local function toStream(self, offset, count)
  local descriptor, name = self.descriptor, self.name
  ---@cast descriptor integer
  self.stat = uv.fs_fstat(descriptor)
  posix.seek(descriptor, "set", offset)
  local file = newFile(descriptor, name, "r")
  self.descriptor = false
  local part = { name = name, what = "read " .. name, snapshot = self, file = file, left = count }
  return streams.new(setmetatable(part, partMeta), lowlevel.callSite())
end

--- It may be called once. A stream takes the descriptor, and must be closed by itself.
---@param offset integer
---@param count integer
---@return string|microtask.Stream bytes a string if they are few, and in memory
function Snapshot:read(offset, count)
  local descriptor = self.descriptor --[[@as integer]]
  local bytes = count <= SMALL_BYTES and posix.readCached(descriptor, offset, count)
  if bytes and select(3, posix.stampFile(descriptor)) == self.changedNs then
    return bytes
  end
  return toStream(self, offset, count)
end

return Snapshot
