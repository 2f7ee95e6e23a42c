-- The folder of the program's main script, and the modules in it. It is no template of
-- `package.path`, since those come before every C module, and cannot have a `;` or a `?`.

local command = require("microtask.core").command
local moduleFiles = require "microtask.base.module_files"

local SEPARATOR = package.config:sub(1, 1)
local C_ENDING = SEPARATOR == "/" and ".so" or ".dll"
local ENDINGS = { ".lua", "/init.lua", ".alua", "/init.alua", C_ENDING }

local mainFolder = {}

--- False if the program has no script. A worker has its maker's.
---@type string|false|nil
mainFolder.given = nil

--- A link to a script leads to the script's own folder, and the answer outlasts a `chdir`.
---@param script string
---@return string? folder with a separator at its end, so that even the root's name is not empty
function mainFolder.of(script)
  return (command.realPath(script) or ""):match("^.*" .. SEPARATOR)
end

--- Plain `lua` has its own name below that of its script, if it has one.
---@return string?
function mainFolder.get()
  if mainFolder.given == nil then
    local arguments = rawget(_G, "arg")
    local script = type(arguments) == "table" and arguments[-1] and arguments[0]
    mainFolder.given = type(script) == "string" and mainFolder.of(script) or false
  end
  return mainFolder.given or nil
end

---@param folder string
---@param name string a module's
---@return string? path
function mainFolder.findModule(folder, name)
  local stem = folder .. name:gsub("%.", "/")
  for _, ending in ipairs(ENDINGS) do
    if command.realPath(stem .. ending) then
      return stem .. ending
    end
  end
end

--- As Lua has it, a hyphen in a name begins a version.
---@param name string a C module's
---@return string
function mainFolder.nameOpener(name)
  return "luaopen_" .. name:match("^[^-]*"):gsub("%.", "_")
end

---@param path string
---@param name string
---@return function? loader, string? message
local function loadModule(path, name)
  if path:find "%.lua$" then
    return loadfile(path)
  elseif path:find "%.alua$" then
    return moduleFiles.loadAlua(path)
  end
  return package.loadlib(path, mainFolder.nameOpener(name))
end

--- For `package.searchers`.
---@param name string
---@return function|string loader, string? path
function mainFolder.search(name)
  local folder = assert(mainFolder.get())
  local path = mainFolder.findModule(folder, name)
  if not path then
    return ("no module '%s' in the script's folder '%s'"):format(name, folder)
  end
  return moduleFiles.found(name, path, loadModule(path, name))
end

return mainFolder
