-- Loads a module of the I/O or HTTP rock, or says that the rock is missing.

require "microtask.base.claim"()
require "microtask"
local modules = require("microtask.core").modules

--- These modules own descriptors, so they must not be loaded anew when busted has forgotten them.
---@type table<string, any>
local kept = modules.shared.ioModules or {}
modules.shared.ioModules = kept

---@param name string
---@param rock? "http" if it is not the I/O rock
---@return any module
return function(name, rock)
  for key, module in pairs(kept) do
    package.loaded[key] = module
  end
  local inner = rock and "microtask.http.public" or "microtask.io." .. name
  if not (package.loaded[inner] or package.searchpath(inner, package.path)) then
    local problem = "microtask.%s needs the microtask-%s rock: install it with LuaRocks"
    error(problem:format(name, rock or "io"), 0)
  end
  local module = require(inner)
  for key, loaded in pairs(package.loaded) do
    local folder = tostring(key):match "^microtask%.(%l+)%."
    kept[key] = (folder == "io" or folder == "http") and loaded or nil
  end
  return module
end
