-- A draft: a new file that takes the place of another once it is complete. Where the file system
-- allows, it has no name until then, so not even a process that is killed leaves it behind.

local failures = require "microtask.io.backend.failures"
local files = require "microtask.io.backend.files"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local newFile = require "microtask.io.backend.file"
local posix = require "microtask.io.posix"

local uv = handles.uv
local flag = uv.constants

local NAME_PATTERN = "^%.microtask%-" .. ("%x"):rep(16) .. "$"

-- Only through /proc can an ordinary user give a name to a file that has none.
local CAN_LINK = uv.fs_access("/proc/self/fd", "R")

---@class microtask.Draft
---@field transport microtask.File
---@field path string? its temporary name, while it has one
---@field private target string
local Draft = {}
local draftMeta = { __index = Draft }

---@private
---@return string path
function Draft:chooseName()
  local name = (".microtask-%016x"):format(string.unpack("j", assert(uv.random(8))))
  return files.folderOf(self.target) .. name
end

--- It does not wait, since a realm or a state that is closing cannot.
---@param self microtask.Draft
local function discard(self)
  if self.path then
    uv.fs_unlink(self.path)
  end
end

---@param self microtask.Draft
function draftMeta.__close(self)
  lowlevel.close(self)
end

--- Closing the result removes the draft, unless it has taken its place.
---@param target string not a link
---@return microtask.Draft
function Draft.new(target)
  return lowlevel.own(setmetatable({ target = target }, draftMeta), discard)
end

--- A thread may create the file after the draft has been closed.
---@private
---@param what string
---@param permissions integer
---@return integer descriptor
function Draft:openWithName(what, permissions)
  local path = self:chooseName()
  local function release(descriptor)
    uv.fs_close(descriptor)
    uv.fs_unlink(path)
  end
  local flags = files.MODES.wx.flags
  local descriptor = files.openDescriptor(what, path, flags, permissions, { release = release })
  self.path = path
  return descriptor
end

---@param name string for messages
---@param permissions integer which the umask narrows
---@return microtask.File
function Draft:open(name, permissions)
  local what, unnamed = "open " .. name, flag.O_WRONLY | posix.O_TMPFILE
  local descriptor = CAN_LINK
    and files.unless(
      { ENOTSUP = true, EISDIR = true },
      files.openDescriptor,
      what,
      files.folderOf(self.target),
      unnamed,
      permissions
    )
  self.transport = newFile(descriptor or self:openWithName(what, permissions), name, "w")
  return self.transport
end

--- Gives it a name, which must be done before its file is closed.
---@param isFirst boolean no file was at the target, so it may get that name at once
function Draft:link(isFirst)
  local descriptor = self.transport.descriptor --[[@as integer]]
  if self.path or isFirst and posix.link(descriptor, self.target) then
    return
  end
  self.path = self:chooseName()
  local ok, errno = posix.link(descriptor, self.path)
  if not ok then
    error(failures.fromErrno("write " .. self.transport.name, errno))
  end
end

function Draft:takePlace()
  if self.path then
    files.rename(self.path, self.target, "write " .. self.transport.name)
    self.path = nil
  end
end

--- Whether a change in a folder is one of a draft, of any process. The system reports a write to a
--- file with no name under "#" and the number of its inode.
---@param folder string
---@param name string
---@param isWrite boolean?
---@return boolean
function Draft.explains(folder, name, isWrite)
  if isWrite and name:find "^#%d+$" then
    return not uv.fs_lstat(folder .. "/" .. name)
  end
  return name:find(NAME_PATTERN) ~= nil
end

return Draft
