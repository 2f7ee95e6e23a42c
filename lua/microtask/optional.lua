-- Loads a module of the `microtask-io` rock, or says that the rock is missing.

require "microtask.claim"()
require "microtask"
local modules = require("microtask.core").modules

--- These modules own descriptors, so they must not be loaded anew when busted has forgotten them.
---@type table<string, any>
local kept = modules.shared.ioModules or {}
modules.shared.ioModules = kept

---@param name string
---@return any module
return function(name)
  for key, module in pairs(kept) do
    package.loaded[key] = module
  end
  local inner = "microtask.io." .. name
  if not (package.loaded[inner] or package.searchpath(inner, package.path)) then
    error(("microtask.%s needs the microtask-io rock: install it with LuaRocks"):format(name), 0)
  end
  local module = require(inner)
  for key, loaded in pairs(package.loaded) do
    kept[key] = tostring(key):find "^microtask%.io%." and loaded or nil
  end
  return module
end
