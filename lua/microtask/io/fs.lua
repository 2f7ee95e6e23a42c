-- Files and directories.

require "microtask.claim"()
local check = require "microtask.check"
local driver = require("microtask.core").driver
local fileStream = require "microtask.io.backend.file"
local microtask = require "microtask"
local request = require "microtask.io.backend.requests"
local socket = require "microtask.io.backend.socket"
local uv = require("microtask.poller").uv

local await, flag = microtask.await, uv.constants

---@param fn function
---@param ... any
---@return microtask.Promise
local function spawn(fn, ...)
  return driver.noteSite(microtask.spawn(fn, ...))
end

local MAX_FILE_BYTES = 2 * 1024 * 1024 * 1024
local FILE_PERMISSIONS, DIRECTORY_PERMISSIONS = tonumber("666", 8), tonumber("777", 8)
local CREATE = flag.O_WRONLY | flag.O_CREAT
local MODES = {
  r = flag.O_RDONLY,
  w = CREATE | flag.O_TRUNC,
  wx = CREATE | flag.O_EXCL,
  a = CREATE | flag.O_APPEND,
}

--- A thread that waited for a FIFO or a terminal could never be cancelled, so those are polled.
---@param path string
---@param mode string
---@return microtask.Stream
local function open(path, mode)
  local what, site, flags = "open " .. path, driver.callerSource(), MODES[mode] | flag.O_NONBLOCK
  local descriptor =
    await(request.change(what, uv.fs_close, uv.fs_open, path, flags, FILE_PERMISSIONS))
  local kind = uv.guess_handle(descriptor)
  local newStream = (kind == "pipe" or kind == "tty") and socket.pipeStream or fileStream
  return newStream(descriptor, mode == "r" and "r" or "w", path, site)
end

---@param path string
---@param maxBytes number
---@return string
local function readWhole(path, maxBytes)
  local file <close> = open(path, "r")
  return await(file:readAll { maxBytes = maxBytes })
end

---@param path string
---@param mode string
---@param data string
local function writeWhole(path, mode, data)
  local file <close> = open(path, mode)
  await(file:write(data))
end

---@class microtask.Stat
---@field type "file"|"directory"|"link"|"fifo"|"socket"|"char"|"block"
---@field size integer
---@field mode integer
---@field uid integer
---@field gid integer
---@field mtimeMs number

---@param path string
---@return microtask.Stat
local function stat(path)
  local found = await(request.query("stat " .. path, uv.fs_stat, path))
  return {
    type = found.type,
    size = found.size,
    mode = found.mode,
    uid = found.uid,
    gid = found.gid,
    mtimeMs = found.mtime.sec * 1e3 + found.mtime.nsec / 1e6,
  }
end

---@param path string
---@return string[]
local function readdir(path)
  local names = {}
  for name in uv.fs_scandir_next, await(request.query("readdir " .. path, uv.fs_scandir, path)) do
    names[#names + 1] = name
  end
  return names
end

---@param what string
---@param call function
---@param ... any
local function change(what, call, ...)
  await(request.change(what, nil, call, ...))
end

---@param path string
local function makeDirectory(path)
  change("mkdir " .. path, uv.fs_mkdir, path, DIRECTORY_PERMISSIONS)
end

---@param path string
local function makeDirectories(path)
  for stop in path:gmatch "[^/]+()" do
    local prefix = path:sub(1, stop - 1)
    local ok, reason = pcall(makeDirectory, prefix)
    if not ok and (microtask.isCancelled() or not pcall(stat, prefix .. "/")) then
      error(reason, 0)
    end
  end
end

--- A link is removed, and never followed.
---@param path string
---@param isRecursive boolean?
local function remove(path, isRecursive)
  local what = "remove " .. path
  path = path:match "^(.*[^/])/*$" or path
  if await(request.query(what, uv.fs_lstat, path)).type ~= "directory" then
    return change(what, uv.fs_unlink, path)
  end
  for _, name in ipairs(isRecursive and readdir(path) or {}) do
    remove(path .. "/" .. name, true)
  end
  change(what, uv.fs_rmdir, path)
end

local fs = {}

---@param path string
---@param mode? "r"|"w"|"wx"|"a" a "b" in it is allowed, and changes nothing
---@return microtask.Promise stream
function fs.open(path, mode)
  check.cString("open", 1, path)
  check.optional("open", 2, mode, "string")
  local plainMode = (mode or "r"):gsub("b", "", 1)
  check.that("open", 2, MODES[plainMode], "the modes are 'r', 'w', 'wx' and 'a'")
  return spawn(open, path, plainMode)
end

---@param path string
---@param options? {maxBytes: number?}
---@return microtask.Promise bytes
function fs.readFile(path, options)
  check.cString("readFile", 1, path)
  local maxBytes = check.maxBytes("readFile", 2, options, MAX_FILE_BYTES)
  return spawn(readWhole, path, maxBytes)
end

---@param path string
---@param data string
---@return microtask.Promise
function fs.writeFile(path, data)
  check.cString("writeFile", 1, path)
  check.type("writeFile", 2, data, "string")
  return spawn(writeWhole, path, "w", data)
end

---@param path string
---@param data string
---@return microtask.Promise
function fs.appendFile(path, data)
  check.cString("appendFile", 1, path)
  check.type("appendFile", 2, data, "string")
  return spawn(writeWhole, path, "a", data)
end

---@param path string
---@return microtask.Promise stat a `microtask.Stat`
function fs.stat(path)
  check.cString("stat", 1, path)
  return spawn(stat, path)
end

---@param path string
---@return microtask.Promise names sorted
function fs.readdir(path)
  check.cString("readdir", 1, path)
  return spawn(readdir, path)
end

---@param path string
---@param options? {recursive: boolean?}
---@return microtask.Promise
function fs.mkdir(path, options)
  check.cString("mkdir", 1, path)
  options = check.options("mkdir", 2, options, { recursive = true })
  check.optional("mkdir", "recursive", options.recursive, "boolean")
  return spawn(options.recursive and path ~= "" and makeDirectories or makeDirectory, path)
end

---@param from string
---@param to string
---@return microtask.Promise
function fs.rename(from, to)
  check.cString("rename", 1, from)
  check.cString("rename", 2, to)
  return spawn(change, ("rename %s to %s"):format(from, to), uv.fs_rename, from, to)
end

---@param path string
---@param options? {recursive: boolean?}
---@return microtask.Promise
function fs.remove(path, options)
  check.cString("remove", 1, path)
  options = check.options("remove", 2, options, { recursive = true })
  check.optional("remove", "recursive", options.recursive, "boolean")
  return spawn(remove, path, options.recursive)
end

return fs
