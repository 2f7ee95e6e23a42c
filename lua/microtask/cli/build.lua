-- `microtask build`: a copy of the executable, with a program in its archive.

local Elf = require "microtask.packing.elf"
local Program = require "microtask.packing.program"
local archive = require "microtask.packing.archive"
local folders = require "microtask.packing.folders"
local isSameFile = require("microtask.core").command.isSameFile
local microtask = require "microtask"

local EXECUTABLE_MODE = tonumber("777", 8)

--- The code that `.alua` compiles to is for the runtime of the same version.
---@param path string
---@return microtask.Elf runtime, table<string, string> entries
local function readRuntime(path)
  local elf = Elf.parse(folders.readFile(path))
  local entries = elf and archive.decode(elf:readArchive())
  if not (elf and entries) then
    error(path .. " is not microtask's executable, or has been cut short", 0)
  elseif entries["[main]"] then
    error(path .. " is a built program, and not microtask's own executable", 0)
  elseif entries["[version]"] ~= microtask.version then
    local problem = "%s is microtask %s, but this is %s: have that one build the program"
    error(problem:format(path, entries["[version]"], microtask.version), 0)
  end
  return elf, entries
end

---@param path string
---@param inputs string[]
local function checkOutput(path, inputs)
  local found = folders.loadLuv().fs_stat(path)
  if found and found.type ~= "file" then
    error(("cannot write %s: it is there, and is no plain file"):format(path), 0)
  end
  for _, input in ipairs(inputs) do
    if isSameFile(path, input) then
      error(("%s is one of the inputs, and would be overwritten"):format(input), 0)
    end
  end
end

---@param uv any
---@param descriptor integer
---@param pieces string[]
---@return any ok, string? message
local function writePieces(uv, descriptor, pieces)
  for _, rest in ipairs(pieces) do
    while rest ~= "" do
      local count, message = uv.fs_write(descriptor, rest, -1)
      if not count then
        return nil, message
      end
      rest = rest:sub(count + 1)
    end
  end
  return uv.fs_fsync(descriptor)
end

--- Keeps signals from ending the process, until the result is closed.
---@param uv any
---@return table
local function ignoreSignals(uv)
  local handles = {}
  for index, name in ipairs { "sighup", "sigint", "sigterm", "sigxfsz" } do
    handles[index] = uv.new_signal()
    handles[index]:start(name, function() end)
  end
  return setmetatable(handles, {
    __close = function()
      for _, handle in ipairs(handles) do
        handle:close()
      end
      -- luv crashes if the state is closed while a handle is still closing.
      uv.run "nowait"
    end,
  })
end

--- The new file takes the old one's place only when it is whole, and the old one may be running.
---@param path string
---@param pieces string[]
local function writeExecutable(path, pieces)
  local uv = folders.loadLuv()
  -- Writing takes a moment, and to end in the middle would leave the draft behind.
  local _ <close> = ignoreSignals(uv)
  local draft = ("%s.microtask-%d-%d"):format(path:match ".*/" or "", uv.os_getpid(), os.time())
  local descriptor, message = uv.fs_open(draft, "wx", EXECUTABLE_MODE)
  local ok = descriptor
  if descriptor then
    ok, message = writePieces(uv, descriptor, pieces)
    uv.fs_close(descriptor)
    if ok then
      ok, message = uv.fs_rename(draft, path)
    end
    uv.fs_unlink(draft)
  end
  if not ok then
    error(("cannot write %s: %s"):format(path, folders.describe(message)), 0)
  end
end

--- It raises what has gone wrong, and has then written nothing.
---@param command microtask.Command
---@return string[] notes
return function(command)
  local runtime, entries = readRuntime(command.runtime)
  local program = Program.new(entries, runtime.machine)
  program:addScript(command.file)
  for _, name in ipairs(command.module) do
    if not program:addModule(name) then
      local problem = "module '%s' was not found on LUA_PATH or LUA_CPATH, or beside the script"
      error(problem:format(name), 0)
    end
  end
  program:addAssets(command.assets)
  table.insert(program.inputs, command.runtime)
  checkOutput(command.output, program.inputs)
  local pieces, size = archive.encode(entries)
  table.insert(pieces, 1, runtime:makeRoomForArchive(size))
  writeExecutable(command.output, pieces)
  return program.notes
end
