-- The file system's calls. Each awaits its result, unless it gives a promise.

local Held = require "microtask.io.backend.held"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newFile = require "microtask.io.backend.file"
local request = require "microtask.io.backend.requests"
local socket = require "microtask.io.backend.socket"

local await, uv = microtask.await, handles.uv
local flag = uv.constants

local ENTRIES_AT_ONCE = 1024
local MAX_MS_BETWEEN_OPENS = 50
local FILE_PERMISSIONS, DIRECTORY_PERMISSIONS = tonumber("666", 8), tonumber("777", 8)
local SET_GROUP_ID = tonumber("2000", 8)
local MAX_LINKS = 40
local PROC_SUPER_MAGIC = 0x9fa0
local MISSING = { ENOENT = true }
local QUERY, CHANGE = {}, { hasEffect = true }
local MAKES_FOLDER = { hasEffect = true, options = { discard = uv.fs_rmdir } }
local CREATE = flag.O_WRONLY | flag.O_CREAT

local files = {
  FILE_PERMISSIONS = FILE_PERMISSIONS,
  OVERWRITE = CREATE,
  MODE_BITS = tonumber("7777", 8),
  ---@type table<string, {flags: integer, direction: "r"|"w"|"rw"}>
  MODES = {
    r = { flags = flag.O_RDONLY, direction = "r" },
    ["r+"] = { flags = flag.O_RDWR, direction = "rw" },
    w = { flags = CREATE | flag.O_TRUNC, direction = "w" },
    wx = { flags = CREATE | flag.O_EXCL, direction = "w" },
    a = { flags = CREATE | flag.O_APPEND, direction = "w" },
  },
}

---@param what string
---@param call function
---@param ... any
local function change(what, call, ...)
  await(request(what, CHANGE, call, ...))
end

---@param codes table<string, true>
---@param ok boolean
---@param ... any what `pcall` gave
---@return any ...
local function dropFailure(codes, ok, ...)
  if ok then
    return ...
  elseif microtask.isCancelled() or not codes[(...).code] then
    error(..., 0)
  end
end

--- Gives the results of a call, or none if it fails with one of these codes.
---@param codes table<string, true>
---@param fn function
---@param ... any
---@return any ...
function files.unless(codes, fn, ...)
  return dropFailure(codes, pcall(fn, ...))
end

---@param path string
---@return string folder with a slash at its end
function files.folderOf(path)
  return path:match "^.*/" or "./"
end

---@class microtask.Stat
---@field type "file"|"directory"|"link"|"fifo"|"socket"|"char"|"block"
---@field size integer
---@field mode integer
---@field uid integer
---@field gid integer
---@field mtimeMs number

---@param found table as luv gives it
---@return microtask.Stat
local function toStat(found)
  return {
    type = found.type,
    size = found.size,
    mode = found.mode,
    uid = found.uid,
    gid = found.gid,
    mtimeMs = found.mtime.sec * 1e3 + found.mtime.nsec / 1e6,
  }
end

---@param what string
---@param path string
---@param followsLink boolean
---@return microtask.Promise<microtask.Stat>
function files.describe(what, path, followsLink)
  return request(what, { convert = toStat }, followsLink and uv.fs_stat or uv.fs_lstat, path)
end

---@param what string
---@param path string
---@param followsLink boolean
---@return table stat as luv gives it
function files.stat(what, path, followsLink)
  return await(request(what, QUERY, followsLink and uv.fs_stat or uv.fs_lstat, path))
end

---@param what string
---@param path string
---@return table? stat nil if there is no such file
function files.find(what, path)
  return files.unless(MISSING, files.stat, what, path, true)
end

--- A thread that waited in `open` could never be cancelled, so it is told not to. A FIFO then
--- refuses a writer until it has a reader, and no event says when that is.
---@param file microtask.Held gets the descriptor
---@param path string
---@param flags integer
---@param permissions integer which the umask narrows
---@param onWait? fun() is called each time that a FIFO has no reader
function files.openAt(file, path, flags, permissions, onWait)
  local what, delayMs = "open " .. file.name, 1
  flags = flags | flag.O_NONBLOCK | flag.O_NOCTTY
  while true do
    local ok, reason = pcall(file.request, file, what, uv.fs_open, path, flags, permissions)
    if ok then
      return lowlevel.checkpoint()
    elseif
      microtask.isCancelled()
      or reason.code ~= "ENXIO"
      or files.stat(what, path, true).type ~= "fifo"
    then
      error(reason, 0)
    elseif onWait then
      onWait()
    end
    await(lowlevel.realClock:sleep(delayMs))
    delayMs = math.min(2 * delayMs, MAX_MS_BETWEEN_OPENS)
  end
end

--- Follows the links at the end of a path, to a name that need not exist. A link of /proc stands
--- for a file that is open, and not for the name that it shows, so that gives nil.
---@param path string
---@return string? target
function files.followLinks(path)
  for _ = 0, MAX_LINKS do
    local text = files.unless({ EINVAL = true, ENOENT = true }, await, files.readlink(path))
    if not text then
      return path
    end
    local folder = files.folderOf(path)
    if await(request("open " .. path, QUERY, uv.fs_statfs, folder)).type == PROC_SUPER_MAGIC then
      return nil
    end
    path = text:find "^/" and text or folder .. text
  end
end

--- The umask can only narrow the mode, so the file is never more open than it is meant to be.
---@param file microtask.Held stays unopened if there is a file already
---@param flags integer
---@param mode integer
local function create(file, flags, mode)
  local target = flags & flag.O_EXCL == 0 and files.followLinks(file.name) or file.name
  files.unless({ EEXIST = true }, files.openAt, file, target, flags | flag.O_EXCL, mode)
  if file.value then
    -- A file system that has no modes refuses this, and has ignored the mode in `open` too.
    uv.fs_fchmod(file.value, mode)
  end
end

---@param file microtask.Held whose name is the path
---@param flags integer
---@param mode? integer if it is created, whatever the umask
---@param onWait? fun() as for `openAt`
function files.open(file, flags, mode, onWait)
  if mode and flags & flag.O_CREAT ~= 0 and not files.find("open " .. file.name, file.name) then
    create(file, flags, mode)
  end
  if not file.value then
    files.openAt(file, file.name, flags, mode or FILE_PERMISSIONS, onWait)
  end
end

--- Opens a file to be written, unless it has gone. Linux can refuse one that another user has
--- planted in a folder such as /tmp, but does so only for a call that could create it.
---@param file microtask.Held
---@param stat table
function files.openOld(file, stat)
  files.unless(MISSING, files.open, file, stat.uid == uv.getuid() and flag.O_WRONLY or CREATE)
end

--- A FIFO or a terminal may keep a read waiting for ever, so those are polled.
---@param file microtask.Held gives up its descriptor
---@param direction "r"|"w"|"rw"
---@return microtask.Transport
function files.toTransport(file, direction)
  local kind = uv.guess_handle(file.value)
  local newTransport = (kind == "pipe" or kind == "tty") and socket.fromPipe or newFile
  return newTransport(file:take(), file.name, direction)
end

---@param path string
---@param callback function
---@return any request, string? message
local function openDirectory(path, callback)
  return uv.fs_opendir(path, callback, ENTRIES_AT_ONCE)
end

--- luv 1.44 leaks memory on each `fs_scandir`, so this reads the directory itself.
---@param what string
---@param path string
---@return string[] names sorted
---@return table<string, string?> types by name, where the file system gives them
function files.list(what, path)
  local directory <close> = Held.new(path, uv.fs_closedir)
  directory:request(what, openDirectory, path)
  local names, types = {}, {}
  repeat
    local entries = directory:request(what, uv.fs_readdir, directory.value) or {}
    for _, entry in ipairs(entries) do
      names[#names + 1], types[entry.name] =
        entry.name, entry.type ~= "unknown" and entry.type or nil
    end
  until #entries == 0
  lowlevel.checkpoint()
  table.sort(names)
  return names, types
end

---@param path string
---@return microtask.Promise<string> target
---@nodiscard
function files.readlink(path)
  return request("readlink " .. path, QUERY, uv.fs_readlink, path)
end

---@param path string
---@return microtask.Promise<string>
---@nodiscard
function files.realpath(path)
  return request("realpath " .. path, QUERY, uv.fs_realpath, path)
end

---@param target string
---@param path string
function files.symlink(target, path)
  change(("symlink %s to %s"):format(path, target), uv.fs_symlink, target, path, 0)
end

---@param path string
---@param mode integer
function files.chmod(path, mode)
  change("chmod " .. path, uv.fs_chmod, path, mode)
end

--- The umask may have narrowed the mode. A set-group-ID bit that the folder has inherited stays.
---@param path string
---@param mode integer
local function widenFolder(path, mode)
  local present = files.stat("mkdir " .. path, path, false).mode & files.MODE_BITS
  mode = mode | present & SET_GROUP_ID
  if present ~= mode then
    files.chmod(path, mode)
  end
end

---@param path string
---@param mode? integer
function files.mkdir(path, mode)
  change("mkdir " .. path, uv.fs_mkdir, path, mode or DIRECTORY_PERMISSIONS)
  if mode then
    await(microtask.shield(widenFolder, path, mode))
  end
end

--- Nobody would learn the name of one whose call is cancelled, so that is removed again.
---@param prefix string
---@return string path
function files.mkdtemp(prefix)
  return await(request("mkdtemp " .. prefix, MAKES_FOLDER, uv.fs_mkdtemp, prefix .. "XXXXXX"))
end

---@param from string
---@param to string
---@param what? string
function files.rename(from, to, what)
  change(what or ("rename %s to %s"):format(from, to), uv.fs_rename, from, to)
end

---@param what string
---@param path string
---@param isDirectory boolean
function files.remove(what, path, isDirectory)
  change(what, isDirectory and uv.fs_rmdir or uv.fs_unlink, path)
end

return files
