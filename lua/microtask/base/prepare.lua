-- What a state of our own gets, whether it is the command's or a worker's.

local command = require("microtask.core").command
local coroutine = require("microtask.core").coroutine
local globals = require "microtask.base.globals"
local mainFolder = require "microtask.base.main_folder"
local modules = require("microtask.core").modules

---@param keepsGlobals? boolean those that are there already
return function(keepsGlobals)
  command.installAllocator()
  for name, value in pairs(globals) do
    _G[name] = keepsGlobals and rawget(_G, name) or value
  end
  rawset(_G, "coroutine", coroutine)
  package.loaded.coroutine = coroutine
  rawset(os, "execute", command.execute)
  require("microtask.syntax").install()
  if mainFolder.get() and not modules.embedded["[main]"] then
    table.insert(package.searchers, mainFolder.search)
  end
end
