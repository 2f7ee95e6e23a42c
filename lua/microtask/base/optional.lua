-- Loads a module of the I/O or HTTP rock, or says that the rock is missing.

require "microtask"
local modules = require("microtask.core").modules

---@param name string
---@param rock? "http" if it is not the I/O rock
---@return any module
return function(name, rock)
  local inner = rock and "microtask.http.public" or "microtask.io." .. name
  local ok, result = pcall(require, inner)
  if ok then
    return result
  elseif modules.search(inner) then
    error(result, 0)
  end
  local problem = "microtask.%s needs the microtask-%s rock: install it with LuaRocks"
  error(problem:format(name, rock or "io"), 0)
end
