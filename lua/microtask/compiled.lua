-- The output of `microtask compile` calls this on its first line. People keep that output, so this
-- module's name and arguments must never change.

require "microtask"
local debug = require "debug"
local globals = require "microtask.base.globals"
local modules = require("microtask.core").modules

--- Only the name in `arg` tells the script of `lua` from a module. With any other name the chunk is
--- treated as a module, and work that it leaves is reported when the state closes.
---@param source string the chunk's
---@return boolean
local function isScriptOfLua(source)
  local arguments = rawget(_G, "arg")
  return not modules.shared.isCommand
    and type(arguments) == "table"
    and source == "@" .. tostring(arguments[0])
end

--- A script is run again from its start, as the command runs one, and this call never returns.
---@param env table the chunk's
---@param names string the runtime's globals that it reads, with spaces between
---@param ... any the chunk's arguments
return function(env, names, ...)
  local caller = debug.getinfo(2, "fS")
  if isScriptOfLua(caller.source) then
    local script, arguments = require "microtask.cli.script", table.pack(...)
    script.prepare(true)
    script.run(function()
      caller.func(table.unpack(arguments, 1, arguments.n))
    end)
  end
  for name in names:gmatch "%S+" do
    rawset(env, name, rawget(env, name) or globals[name])
  end
end
