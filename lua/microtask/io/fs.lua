-- Files and directories.

local Held = require "microtask.io.backend.held"
local errors = require "microtask.io.errors"
local files = require "microtask.io.backend.files"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newWatcher = require "microtask.io.fs.watcher"
local opened = require "microtask.io.backend.opened"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"
local trees = require "microtask.io.fs.trees"
local writing = require "microtask.io.fs.writing"

local await, check, rules = microtask.await, lowlevel.check, lowlevel.check.rules

local TYPE_AND_MODE_BITS = tonumber("177777", 8)
local REOPEN = "this stream takes no more writes, so reopen the file to go on"

---@param path string
---@param mode string
---@param permissions? integer
---@return microtask.Stream
local function open(path, mode, permissions)
  local site, how = lowlevel.callSite(), files.MODES[mode]
  local file <close> = Held.new(path)
  files.open(file, how.flags, permissions)
  local transport = files.toTransport(file, how.direction) --[[@as microtask.File]]
  transport.advice = REOPEN
  return streams.new(transport, site)
end

--- A small file needs no stream, unless it has another size than it states.
---@param path string
---@param maxBytes number
---@return string
local function readWhole(path, maxBytes)
  local file <close> = Held.new(path)
  files.open(file, files.MODES.r.flags)
  local size = opened.sizeOf(file)
  if size and size > maxBytes then
    error(errors.tooLarge("read " .. path, maxBytes))
  end
  local bytes = size and opened.readSmall(file, size)
  if bytes and #bytes == size then
    return bytes
  end
  local stream <close> = streams.new(files.toTransport(file, "r"), lowlevel.callSite())
  if bytes and bytes ~= "" then
    stream.reader:receive(bytes)
  end
  return await(stream:readAll { maxBytes = maxBytes })
end

---@param path string
---@return string[] names
local function listNames(path)
  return (files.list("readdir " .. path, path))
end

--- Lua has no octal numbers. As bits, 644 would be a sticky file that its owner cannot read, and
--- 400 a file that its group may write.
---@param number number
---@return boolean
local function looksOctal(number)
  return (number >= 512 and number <= 777) or number == 400 or number == 440 or number == 444
end

--- A mode is as `stat` gives it, or octal digits such as "644". This converts it to its bits.
---@type microtask.Rule
local function readMode(mode)
  local bits
  if type(mode) == "string" then
    bits = mode:find "^0*[0-7]?[0-7][0-7][0-7]$" and tonumber(mode, 8)
  elseif math.type(mode) and not looksOctal(mode) then
    bits = math.tointeger(mode)
  end
  if not bits or bits & ~TYPE_AND_MODE_BITS ~= 0 then
    return "a mode expected, such as '644' in quotes"
  end
  return nil, bits & files.MODE_BITS
end

local OPEN_OPTIONS = { mode = readMode }
local WRITE_OPTIONS = { mode = readMode, sync = rules.type "boolean" }
local MKDIR_OPTIONS = { mode = readMode, recursive = rules.type "boolean" }
local REMOVE_OPTIONS = { recursive = rules.type "boolean" }
local WALK_OPTIONS = { skip = rules.callable, onError = rules.callable }

--- A count comes after the text from `gsub`, and an index after the item from `map`.
---@param options any
---@return any options
local function withoutCount(options)
  if math.type(options) ~= "integer" then
    return options
  end
end

---@class microtask.fs
local fs = {}

---@param path string
---@param mode? "r"|"r+"|"w"|"wx"|"a" a "b" in it is allowed, and changes nothing
---@param options? {mode: integer|string?}
---@return microtask.Promise<microtask.Stream> stream
---@nodiscard
function fs.open(path, mode, options, ...)
  check.cString("open", 1, path)
  check.optional("open", 2, mode, "string")
  local plainMode = (mode or "r"):gsub("b", "", 1)
  check.that("open", 2, files.MODES[plainMode], "the modes are 'r', 'r+', 'w', 'wx' and 'a'")
  options = check.options("open", 3, withoutCount(options), OPEN_OPTIONS)
  check.noOptions("open", 4, ...)
  return start(open, path, plainMode, options.mode)
end

---@param path string
---@param options? {maxBytes: number?}
---@return microtask.Promise<string> bytes
---@nodiscard
function fs.readFile(path, options, ...)
  check.cString("readFile", 1, path)
  local maxBytes = check.maxBytes("readFile", 2, options, writing.MAX_FILE_BYTES)
  check.noOptions("readFile", 3, ...)
  return start(readWhole, path, maxBytes)
end

---@param path string
---@param data string|microtask.Stream a stream is read to its end, and left open
---@param options? {mode: integer|string?, sync: boolean?}
---@return microtask.Promise
---@nodiscard
function fs.writeFile(path, data, options, ...)
  check.cString("writeFile", 1, path)
  local isData = type(data) == "string" or streams.is(data)
  check.that("writeFile", 2, isData, "stream or string expected, got " .. type(data))
  options = check.options("writeFile", 3, withoutCount(options), WRITE_OPTIONS)
  check.noOptions("writeFile", 4, ...)
  return writing.write(path, data, options)
end

---@param path string
---@param data string
---@param options? {mode: integer|string?, sync: boolean?}
---@return microtask.Promise
---@nodiscard
function fs.appendFile(path, data, options, ...)
  check.cString("appendFile", 1, path)
  check.type("appendFile", 2, data, "string")
  options = check.options("appendFile", 3, withoutCount(options), WRITE_OPTIONS)
  check.noOptions("appendFile", 4, ...)
  return writing.append(path, data, options)
end

---@param path string
---@return microtask.Promise<microtask.Stat> stat a `microtask.Stat`
---@nodiscard
function fs.stat(path, ...)
  check.cString("stat", 1, path)
  check.noOptions("stat", 2, ...)
  return files.describe("stat " .. path, path, true)
end

---@param path string
---@return microtask.Promise<string[]> names sorted
---@nodiscard
function fs.readdir(path, ...)
  check.cString("readdir", 1, path)
  check.noOptions("readdir", 2, ...)
  return start(listNames, path)
end

---@param path string
---@param options? {recursive: boolean?, mode: integer|string?}
---@return microtask.Promise
---@nodiscard
function fs.mkdir(path, options, ...)
  check.cString("mkdir", 1, path)
  options = check.options("mkdir", 2, options, MKDIR_OPTIONS)
  check.noOptions("mkdir", 3, ...)
  local make = options.recursive and path ~= "" and trees.make or files.mkdir
  return start(make, path, options.mode)
end

---@param from string
---@param to string
---@return microtask.Promise
---@nodiscard
function fs.rename(from, to, ...)
  check.cString("rename", 1, from)
  check.cString("rename", 2, to)
  check.noOptions("rename", 3, ...)
  return start(files.rename, from, to)
end

---@param path string
---@param options? {recursive: boolean?}
---@return microtask.Promise
---@nodiscard
function fs.remove(path, options, ...)
  check.cString("remove", 1, path)
  options = check.options("remove", 2, options, REMOVE_OPTIONS)
  check.noOptions("remove", 3, ...)
  return start(trees.remove, path, options.recursive)
end

---@param path string
---@return microtask.Promise<microtask.Stat> stat a `microtask.Stat`, of a link itself
---@nodiscard
function fs.lstat(path, ...)
  check.cString("lstat", 1, path)
  check.noOptions("lstat", 2, ...)
  return files.describe("lstat " .. path, path, false)
end

---@param path string
---@return microtask.Promise<string> target
---@nodiscard
function fs.readlink(path, ...)
  check.cString("readlink", 1, path)
  check.noOptions("readlink", 2, ...)
  return files.readlink(path)
end

---@param target string what the link will point to
---@param path string
---@return microtask.Promise
---@nodiscard
function fs.symlink(target, path, ...)
  check.cString("symlink", 1, target)
  check.cString("symlink", 2, path)
  check.noOptions("symlink", 3, ...)
  return start(files.symlink, target, path)
end

---@param path string
---@return microtask.Promise<string> path absolute, and with no link in it
---@nodiscard
function fs.realpath(path, ...)
  check.cString("realpath", 1, path)
  check.noOptions("realpath", 2, ...)
  return files.realpath(path)
end

---@param path string
---@param mode integer|string as `stat` gives it, or octal digits such as "644"
---@return microtask.Promise
---@nodiscard
function fs.chmod(path, mode, ...)
  check.cString("chmod", 1, path)
  local problem, bits = readMode(mode)
  check.that("chmod", 2, not problem, problem or "")
  check.noOptions("chmod", 3, ...)
  return start(files.chmod, path, bits)
end

---@param from string
---@param to string
---@return microtask.Promise
---@nodiscard
function fs.copyFile(from, to, ...)
  check.cString("copyFile", 1, from)
  check.cString("copyFile", 2, to)
  check.noOptions("copyFile", 3, ...)
  return writing.copy(from, to)
end

---@param prefix string six random characters are added to it
---@return microtask.Promise<string> path
---@nodiscard
function fs.mkdtemp(prefix, ...)
  check.cString("mkdtemp", 1, prefix)
  check.noOptions("mkdtemp", 2, ...)
  return start(files.mkdtemp, prefix)
end

---@class microtask.WalkOptions
---@field skip (fun(path: string, type: string): any)? leaves out an entry, and all below it
---@field onError fun(reason: microtask.Error)? hears of each folder that cannot be read

---@param folder string
---@param options? microtask.WalkOptions
---@return fun(): string?, string? iterator of each path and its type, which awaits
function fs.walk(folder, options, ...)
  check.cString("walk", 1, folder)
  options = check.options("walk", 2, withoutCount(options), WALK_OPTIONS)
  check.noOptions("walk", 3, ...)
  return trees.walk(folder, options.skip, options.onError)
end

--- Raises an IOError if the path cannot be watched.
---@param path string
---@return microtask.Watcher
function fs.watch(path, ...)
  check.cString("watch", 1, path)
  check.noOptions("watch", 2, ...)
  return newWatcher(path)
end

return fs
