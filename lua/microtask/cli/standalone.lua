-- What `microtask compile` writes: Lua that plain `lua` runs as the command would run its source.

local compiler = require "microtask.syntax.compiler"
local globals = require "microtask.base.globals"

--- A constant takes no register, so declaring one changes the bytecode only if the name is read as
--- a global. If the code assigns to that global, it has its own, and the declaration does not load.
--- Lua 5.5's `global` would hide the constant, so there the mere name has to do.
---@param code string
---@param bytecode string the code's, stripped
---@param name string
---@return boolean
local function readsGlobal(code, bytecode, name)
  if _VERSION ~= "Lua 5.4" and code:find "%f[%w_]global%f[^%w_]" then
    return code:find("%f[%w_]" .. name .. "%f[^%w_]") ~= nil
  end
  local shadowed = code:find(name, 1, true)
    and load(("local %s <const> = 0; "):format(name) .. code)
  return shadowed and string.dump(shadowed, true) ~= bytecode or false
end

---@param source string
---@param name string
---@return string? lua, string? message
return function(source, name)
  local compiled, message = compiler.compile(source, name)
  if not compiled then
    return nil, message
  end
  local used, bytecode = {}, string.dump(assert(load(compiled.code)), true)
  for global in pairs(globals) do
    if readsGlobal(compiled.code, bytecode, global) then
      used[#used + 1] = global
    end
  end
  if not compiled.firstForm and #used == 0 then
    return source
  end
  table.sort(used)
  return ('require "microtask.compiled"(_ENV, %q, ...); '):format(table.concat(used, " "))
    .. compiled.code
end
