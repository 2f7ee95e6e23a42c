-- The modules that a new worker inherits from its maker: those of the library that the maker has
-- found, wherever that was, and those in its `package.preload`. The worker looks for any other on
-- the maker's `package.path` and `package.cpath`. csrc/worker/threads/settings.c calls this.

local debug = require "debug"
local mainFolder = require "microtask.base.main_folder"
local modules = require("microtask.core").modules
local profiler = require("microtask.core").profiler

--- Every worker loads these, and its maker need not have. One with luv cannot go on without the
--- poller, and luv may have taken the last descriptor.
local STARTING_MODULES = {
  "microtask.worker.main",
  "microtask.base.globals",
  "microtask.base.poller",
  "microtask.base.prepare",
  "microtask.base.quit",
  "microtask.syntax",
}

--- The C modules that the library uses in workers. A host's own may not be safe on another thread.
local C_DEPENDENCIES = { luv = true, lpeg = true, ["socket.core"] = true }

local MAX_CHUNK_NAME_BYTES = 4096
local NOT_COPIED = ""

---@param name string
---@return boolean
local function isLibraryName(name)
  return name:find "^microtask%f[.\0]" ~= nil
end

---@param name string
---@param loader function
---@return string|function copy bytecode, a C function, or `NOT_COPIED`
local function copyLoader(name, loader)
  local info = debug.getinfo(loader, "Su")
  if info.what == "C" then
    local isSafe = info.nups == 0 and (isLibraryName(name) or C_DEPENDENCIES[name])
    return isSafe and loader or NOT_COPIED
  end
  local _, upvalue = debug.getupvalue(loader, 1)
  if info.nups > 1 or (info.nups == 1 and not rawequal(upvalue, _ENV)) then
    return NOT_COPIED
  end
  -- A bundle that was loaded with no name is named by all its text, which each dump would repeat.
  return string.dump(loader, info.what ~= "main" and #info.source > MAX_CHUNK_NAME_BYTES)
end

--- In the executable, every state has the library already.
---@param moduleName string the worker's
---@return table<string, function>
local function findLibraryLoaders(moduleName)
  if modules.shared.executable then
    return {}
  end
  for _, name in ipairs { moduleName, table.unpack(STARTING_MODULES) } do
    if isLibraryName(name) and not modules.loaders[name] then
      modules.search(name)
    end
  end
  return modules.loaders
end

---@param moduleName string the worker's
---@param inherited table<string, string|function> what the maker has left from its own maker
---@return string folder the main script's, or ""
---@return string makerId for `lowlevel.joinProfiles`
---@return table<string, string|function> copies by name
return function(moduleName, inherited)
  local copies = {}
  for _, loaders in ipairs { findLibraryLoaders(moduleName), package.preload } do
    for name, loader in pairs(loaders) do
      if type(name) == "string" and type(loader) == "function" and not copies[name] then
        copies[name] = copyLoader(name, loader)
      end
    end
  end
  for name, copy in pairs(inherited) do
    copies[name] = copies[name] or copy
  end
  return mainFolder.get() or "", tostring(profiler.id()), copies
end
