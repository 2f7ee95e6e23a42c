-- A draft: a new file that takes the place of another once it is complete. Where the file system
-- allows, it has no name until then, so not even a process that is killed leaves it behind.

local Held = require "microtask.io.backend.held"
local failures = require "microtask.io.backend.failures"
local files = require "microtask.io.backend.files"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local posix = require "microtask.io.posix"
local randomDigits = require "microtask.io.backend.random"

local uv = handles.uv
local flag = uv.constants

local NAME_PATTERN = "^%.microtask%-" .. ("%x"):rep(16) .. "$"
local NEEDS_NAME = { ENOTSUP = true, EISDIR = true }

-- Only through /proc can an ordinary user give a name to a file that has none.
local CAN_LINK = uv.fs_access("/proc/self/fd", "R")

---@class microtask.Draft
---@field file microtask.Held
---@field path string? its temporary name, while it has one
---@field package isClosed boolean?
---@field private target string
local Draft = {}
local draftMeta = { __index = Draft, __close = lowlevel.close }

---@private
---@return string path
function Draft:chooseName()
  return files.folderOf(self.target) .. ".microtask-" .. randomDigits()
end

--- It does not wait, since a realm or a state that is closing cannot.
---@param self microtask.Draft
local function removeName(self)
  if self.isClosed and self.path then
    uv.fs_unlink(self.path)
  end
end

---@param self microtask.Draft
local function discard(self)
  self.isClosed = true
  removeName(self)
  lowlevel.close(self.file)
end

--- Closing the result removes the draft, unless it has taken its place.
---@param target string not a link
---@param name string for messages
---@return microtask.Draft
function Draft.new(target, name)
  local self = setmetatable({ target = target }, draftMeta)
  self.file = Held.new(name, function(descriptor)
    -- A thread may create the file after the draft has been closed.
    removeName(self)
    return uv.fs_close(descriptor)
  end)
  return lowlevel.own(self, discard)
end

---@param permissions integer which the umask narrows
function Draft:open(permissions)
  if CAN_LINK then
    local folder, unnamed = files.folderOf(self.target), flag.O_WRONLY | posix.O_TMPFILE
    files.unless(NEEDS_NAME, files.openAt, self.file, folder, unnamed, permissions)
  end
  if not self.file.value then
    self.path = self:chooseName()
    files.openAt(self.file, self.path, files.MODES.wx.flags, permissions)
  end
end

--- Gives it a name, which must be done before its file is closed.
---@param isFirst boolean no file was at the target, so it may get that name at once
function Draft:link(isFirst)
  local descriptor = self.file.value
  if self.path or isFirst and posix.link(descriptor, self.target) then
    return
  end
  self.path = self:chooseName()
  failures.checkErrno("write " .. self.file.name, posix.link(descriptor, self.path))
end

function Draft:takePlace()
  if self.path then
    files.rename(self.path, self.target, "write " .. self.file.name)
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
