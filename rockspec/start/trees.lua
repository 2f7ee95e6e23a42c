-- Puts LuaRocks' trees on Lua's paths, as `luarocks.loader` would, for the installed command.
-- It gives true if that leaves the loader nothing to do. In any doubt it gives false.

local VERSION = _VERSION:match "%d+%.%d+"
local HOME = os.getenv "HOME" or ""
local CONFIG = "/config-" .. VERSION .. ".lua"

---@param path string?
---@return string?
local function read(path)
  local file <close> = path and io.open(path, "rb")
  return file and file:read "a"
end

--- The system's configuration, and then the user's. The wrapper sets the first variable.
---@return string[] sources
local function readConfigs()
  local system = read((os.getenv "LUAROCKS_SYSCONFDIR" or "/etc/luarocks") .. CONFIG)
  local named = os.getenv("LUAROCKS_CONFIG_" .. VERSION:gsub("%.", "_"))
  local user = read(named or os.getenv "LUAROCKS_CONFIG")
    or read((os.getenv "XDG_CONFIG_HOME" or HOME .. "/.config") .. "/luarocks" .. CONFIG)
    or read(HOME .. "/.luarocks" .. CONFIG)
  return { system or "", user or "" }
end

--- Sets what the configuration sets, unless it reads a name that only LuaRocks can give.
---@param settings table
---@return boolean isUnderstood
local function configure(settings)
  local given = { home = HOME, lua_version = VERSION, os_getenv = os.getenv, variables = {} }
  for _, source in ipairs(readConfigs()) do
    local environment = setmetatable({}, {
      __index = function(_, name)
        return assert(given[name])
      end,
      __newindex = settings,
    })
    if not pcall(load(source, "=config", "t", environment) or error) then
      return false
    end
  end
  return true
end

---@param field "path"|"cpath"
---@param template string
local function append(field, template)
  if not (";" .. package[field] .. ";"):find(";" .. template .. ";", 1, true) then
    package[field] = package[field] .. ";" .. template
  end
end

--- The loader chooses among versions of a module, which a manifest has as a list of two or more.
---@param rocksFolder string
---@return boolean
local function hasChoices(rocksFolder)
  return (read(rocksFolder .. "/manifest") or ""):find '",%s*"' ~= nil
end

local settings = {
  lua_modules_path = "/share/lua/" .. VERSION,
  lib_modules_path = "/lib/lua/" .. VERSION,
  rocks_subdir = "/lib/luarocks/rocks-" .. VERSION,
}

---@param tree table as in `rocks_trees`
local function addTree(tree)
  local modules = tree.lua_dir or tree.root .. settings.lua_modules_path
  append("path", modules .. "/?.lua")
  append("path", modules .. "/?/init.lua")
  append("cpath", (tree.lib_dir or tree.root .. settings.lib_modules_path) .. "/?.so")
end

local isComplete = configure(settings) and settings.rocks_trees ~= nil
for _, tree in ipairs(isComplete and settings.rocks_trees or {}) do
  tree = type(tree) == "string" and { root = tree } or tree
  addTree(tree)
  isComplete = isComplete and not hasChoices(tree.rocks_dir or tree.root .. settings.rocks_subdir)
end

-- After `--deps-mode=none`, the wrapper does not name even the tree that it is in.
local ownRoot = debug.getinfo(1, "S").source:match "^@(.*)/lib/luarocks/"
if ownRoot then
  addTree { root = ownRoot }
end

return isComplete
