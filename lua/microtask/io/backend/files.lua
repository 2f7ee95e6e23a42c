-- The file system's calls. Each awaits its result.

require("microtask.lowlevel").hideFrames()
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local newFile = require "microtask.io.backend.file"
local requests = require "microtask.io.backend.requests"
local socket = require "microtask.io.backend.socket"
local timers = require "microtask.io.backend.timers"

local await, uv = microtask.await, handles.uv
local flag = uv.constants

local ENTRIES_AT_ONCE = 1024
local MAX_MS_BETWEEN_OPENS = 50
local FILE_PERMISSIONS, DIRECTORY_PERMISSIONS = tonumber("666", 8), tonumber("777", 8)
local CREATE = flag.O_WRONLY | flag.O_CREAT

local files = {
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
  await(requests.change(what, nil, call, ...))
end

---@class microtask.Stat
---@field type "file"|"directory"|"link"|"fifo"|"socket"|"char"|"block"
---@field size integer
---@field mode integer
---@field uid integer
---@field gid integer
---@field mtimeMs number

---@param what string
---@param path string
---@param followsLink boolean
---@return microtask.Stat
---@return string identity the same for every name of one file
function files.stat(what, path, followsLink)
  local found = await(requests.query(what, followsLink and uv.fs_stat or uv.fs_lstat, path))
  local stat = {
    type = found.type,
    size = found.size,
    mode = found.mode,
    uid = found.uid,
    gid = found.gid,
    mtimeMs = found.mtime.sec * 1e3 + found.mtime.nsec / 1e6,
  }
  return stat, found.dev .. ":" .. found.ino
end

--- A thread that waited in `open` could never be cancelled, so it is told not to. A FIFO then
--- refuses a writer until it has a reader, and no event says when that is.
---@param path string
---@param flags integer
---@param permissions integer
---@return integer descriptor
local function openDescriptor(path, flags, permissions)
  local what, delayMs = "open " .. path, 1
  flags = flags | flag.O_NONBLOCK | flag.O_NOCTTY
  while true do
    local ok, result =
      pcall(await, requests.change(what, uv.fs_close, uv.fs_open, path, flags, permissions))
    if ok then
      return result
    elseif
      microtask.isCancelled()
      or result.code ~= "ENXIO"
      or files.stat(what, path, true).type ~= "fifo"
    then
      error(result, 0)
    end
    await(timers.sleep(what, delayMs))
    delayMs = math.min(2 * delayMs, MAX_MS_BETWEEN_OPENS)
  end
end

--- A FIFO or a terminal may keep a read waiting for ever, so those are polled.
---@param path string
---@param mode string one of MODES
---@param permissions? integer if it is created
---@return microtask.Transport
function files.open(path, mode, permissions)
  local descriptor = openDescriptor(path, files.MODES[mode].flags, permissions or FILE_PERMISSIONS)
  local kind = uv.guess_handle(descriptor)
  local newTransport = (kind == "pipe" or kind == "tty") and socket.fromPipe or newFile
  return newTransport(descriptor, path, files.MODES[mode].direction)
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
  local directory = await(requests.change(what, uv.fs_closedir, openDirectory, path))
  local function release()
    if handles.releasesLast[release] then
      handles.releasesLast[release] = nil
      uv.fs_closedir(directory)
    end
  end
  handles.releasesLast[release] = true
  -- An error can end the top level's await while a thread is still reading.
  local reading = microtask.Promise.resolve()
  local _ <close> = setmetatable({}, {
    __close = function()
      return reading:status() == "pending" or release()
    end,
  })
  local names, types = {}, {}
  repeat
    reading = requests.change(what, nil, uv.fs_readdir, directory)
    local entries = await(reading) or {}
    for _, entry in ipairs(entries) do
      names[#names + 1], types[entry.name] =
        entry.name, entry.type ~= "unknown" and entry.type or nil
    end
  until #entries == 0
  table.sort(names)
  return names, types
end

---@param path string
---@return string target
function files.readlink(path)
  return await(requests.query("readlink " .. path, uv.fs_readlink, path))
end

---@param path string
---@return string
function files.realpath(path)
  return await(requests.query("realpath " .. path, uv.fs_realpath, path))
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

---@param path string
function files.mkdir(path)
  change("mkdir " .. path, uv.fs_mkdir, path, DIRECTORY_PERMISSIONS)
end

--- Nobody would learn the name of one whose call is cancelled, so that is removed again.
---@param prefix string
---@return string path
function files.mkdtemp(prefix)
  return await(
    requests.change("mkdtemp " .. prefix, uv.fs_rmdir, uv.fs_mkdtemp, prefix .. "XXXXXX")
  )
end

---@param from string
---@param to string
function files.rename(from, to)
  change(("rename %s to %s"):format(from, to), uv.fs_rename, from, to)
end

---@param what string
---@param path string
---@param isDirectory boolean
function files.remove(what, path, isDirectory)
  change(what, isDirectory and uv.fs_rmdir or uv.fs_unlink, path)
end

return files
