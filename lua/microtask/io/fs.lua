-- Files and directories.

require("microtask.lowlevel").hideFrames()
local errors = require "microtask.io.errors"
local files = require "microtask.io.backend.files"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newWatcher = require "microtask.io.fs.watcher"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"
local trees = require "microtask.io.fs.trees"

local await, check = microtask.await, lowlevel.check

local MAX_FILE_BYTES = 2 * 1024 * 1024 * 1024
local PERMISSION_BITS, MODE_BITS, TYPE_AND_MODE_BITS =
  tonumber("777", 8), tonumber("7777", 8), tonumber("177777", 8)

---@param path string
---@param mode string
---@param permissions? integer
---@return microtask.Stream
local function open(path, mode, permissions)
  local site = lowlevel.callSite()
  return streams.new(files.open(path, mode, permissions), site)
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

--- libuv's own copy cannot be cancelled, and removes the target when it fails.
---@param from string
---@param to string
local function copy(from, to)
  local what = ("copy %s to %s"):format(from, to)
  local original, identity = files.stat(what, from, true)
  if original.type == "directory" then
    error(errors.new(what, "EISDIR"))
  end
  local exists, old, oldIdentity = pcall(files.stat, what, to, true)
  if exists and identity == oldIdentity then
    return
  end
  local source <close> = open(from, "r")
  local target <close> = open(to, "w", original.mode & PERMISSION_BITS)
  -- Only its owner may change a file's permissions, and others may still write to it.
  if not exists or old.type == "file" then
    pcall(files.chmod, to, original.mode & PERMISSION_BITS)
  end
  await(source:pipeTo(target))
end

---@param fn function
---@param ... any
---@return any first
local function firstResult(fn, ...)
  return (fn(...))
end

---@class microtask.fs
local fs = {}

---@param path string
---@param mode? "r"|"r+"|"w"|"wx"|"a" a "b" in it is allowed, and changes nothing
---@return microtask.Promise<microtask.Stream> stream
function fs.open(path, mode)
  check.cString("open", 1, path)
  check.optional("open", 2, mode, "string")
  local plainMode = (mode or "r"):gsub("b", "", 1)
  check.that("open", 2, files.MODES[plainMode], "the modes are 'r', 'r+', 'w', 'wx' and 'a'")
  return start(open, path, plainMode)
end

---@param path string
---@param options? {maxBytes: number?}
---@return microtask.Promise<string> bytes
function fs.readFile(path, options)
  check.cString("readFile", 1, path)
  local maxBytes = check.maxBytes("readFile", 2, options, MAX_FILE_BYTES)
  return start(readWhole, path, maxBytes)
end

---@param path string
---@param data string
---@return microtask.Promise
function fs.writeFile(path, data)
  check.cString("writeFile", 1, path)
  check.type("writeFile", 2, data, "string")
  return start(writeWhole, path, "w", data)
end

---@param path string
---@param data string
---@return microtask.Promise
function fs.appendFile(path, data)
  check.cString("appendFile", 1, path)
  check.type("appendFile", 2, data, "string")
  return start(writeWhole, path, "a", data)
end

---@param path string
---@return microtask.Promise<microtask.Stat> stat a `microtask.Stat`
function fs.stat(path)
  check.cString("stat", 1, path)
  return start(firstResult, files.stat, "stat " .. path, path, true)
end

---@param path string
---@return microtask.Promise<string[]> names sorted
function fs.readdir(path)
  check.cString("readdir", 1, path)
  return start(firstResult, files.list, "readdir " .. path, path)
end

---@param path string
---@param options? {recursive: boolean?}
---@return microtask.Promise
function fs.mkdir(path, options)
  check.cString("mkdir", 1, path)
  options = check.options("mkdir", 2, options, { recursive = true })
  check.optional("mkdir", "recursive", options.recursive, "boolean")
  return start(options.recursive and path ~= "" and trees.make or files.mkdir, path)
end

---@param from string
---@param to string
---@return microtask.Promise
function fs.rename(from, to)
  check.cString("rename", 1, from)
  check.cString("rename", 2, to)
  return start(files.rename, from, to)
end

---@param path string
---@param options? {recursive: boolean?}
---@return microtask.Promise
function fs.remove(path, options)
  check.cString("remove", 1, path)
  options = check.options("remove", 2, options, { recursive = true })
  check.optional("remove", "recursive", options.recursive, "boolean")
  return start(trees.remove, path, options.recursive)
end

---@param path string
---@return microtask.Promise<microtask.Stat> stat a `microtask.Stat`, of a link itself
function fs.lstat(path)
  check.cString("lstat", 1, path)
  return start(firstResult, files.stat, "lstat " .. path, path, false)
end

---@param path string
---@return microtask.Promise<string> target
function fs.readlink(path)
  check.cString("readlink", 1, path)
  return start(files.readlink, path)
end

---@param target string what the link will point to
---@param path string
---@return microtask.Promise
function fs.symlink(target, path)
  check.cString("symlink", 1, target)
  check.cString("symlink", 2, path)
  return start(files.symlink, target, path)
end

---@param path string
---@return microtask.Promise<string> path absolute, and with no link in it
function fs.realpath(path)
  check.cString("realpath", 1, path)
  return start(files.realpath, path)
end

---@param path string
---@param mode integer|string as `stat` gives it, or octal digits such as "644"
---@return microtask.Promise
function fs.chmod(path, mode)
  check.cString("chmod", 1, path)
  local bits = type(mode) == "string"
      and mode:find "^0*[0-7]?[0-7][0-7][0-7]$"
      and tonumber(mode, 8)
    or math.type(mode) and math.tointeger(mode)
  check.that("chmod", 2, bits and bits & ~TYPE_AND_MODE_BITS == 0, "a mode expected, such as '644'")
  return start(files.chmod, path, bits & MODE_BITS)
end

---@param from string
---@param to string
---@return microtask.Promise
function fs.copyFile(from, to)
  check.cString("copyFile", 1, from)
  check.cString("copyFile", 2, to)
  return start(copy, from, to)
end

---@param prefix string six random characters are added to it
---@return microtask.Promise<string> path
function fs.mkdtemp(prefix)
  check.cString("mkdtemp", 1, prefix)
  return start(files.mkdtemp, prefix)
end

---@param folder string
---@return fun(): string?, string? iterator of each path and its type, which awaits
function fs.walk(folder)
  check.cString("walk", 1, folder)
  return trees.walk(folder)
end

--- Raises an IOError if the path cannot be watched.
---@param path string
---@return microtask.Watcher
function fs.watch(path)
  check.cString("watch", 1, path)
  return newWatcher(path)
end

return fs
