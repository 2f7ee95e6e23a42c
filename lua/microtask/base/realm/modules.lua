-- A realm's own `require` and `package`. They work as Lua's do, with three searchers: the realm's
-- `package.preload`, its `package.path`, and then the host's `require`.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local moduleFiles = require "microtask.base.module_files"

--- A module of the host's outlives the realm that first asks for it, and so must its timers.
local callAsHost = driver.captureContext()

---@param load function the realm's
---@param path string
---@param mode string?
---@param ... table? another `_ENV`
---@return function? chunk, string? message
local function loadFile(load, path, mode, ...)
  local text, message = moduleFiles.read(path)
  if text and path:find "%.alua$" then
    text, message = require("microtask.syntax").compile(text, path)
  end
  if not text then
    return nil, message
  end
  return load(text, path, mode, ...)
end

---@param own table the realm's `package`
---@return function
local function newPreloadSearcher(own)
  return function(name)
    return own.preload[name] or ("no field package.preload['%s']"):format(name), ":preload:"
  end
end

---@param own table
---@param loadfile function the realm's
---@return function
local function newPathSearcher(own, loadfile)
  return function(name)
    local path, tried = package.searchpath(name, own.path)
    path = path or moduleFiles.findAlua(name, own.path)
    if not path then
      return tried
    end
    return moduleFiles.found(name, path, loadfile(path))
  end
end

---@param name string
---@return function|string loader or else where the host has looked
---@return string? detail
local function searchHost(name)
  local ok, result = pcall(callAsHost, require, name)
  if ok then
    return function()
      return result
    end, ":host:"
  end
  local preface = ("module '%s' not found:\n\t"):format(name)
  local _, last = tostring(result):find(preface, 1, true)
  return last and tostring(result):sub(last + 1) or error(result, 0)
end

---@param own table
---@param name string
---@return function loader, any detail
local function findLoader(own, name)
  local misses = { ("module '%s' not found:"):format(name) }
  for _, searcher in ipairs(own.searchers) do
    local loader, detail = searcher(name)
    if type(loader) == "function" then
      return loader, detail
    end
    misses[#misses + 1] = type(loader) == "string" and loader or nil
  end
  error(table.concat(misses, "\n\t"), 3)
end

---@param own table
---@return function require
local function newRequire(own)
  local loaded, isLoading = own.loaded, {}
  return function(name)
    check.cString("require", 1, name)
    if loaded[name] then
      return loaded[name]
    elseif isLoading[name] then
      error(("module '%s' is required again while it is loading"):format(name), 2)
    end
    local loader, detail = findLoader(own, name)
    isLoading[name] = true
    local _ <close> = setmetatable({}, {
      __close = function()
        isLoading[name] = nil
      end,
    })
    local module = loader(name, detail)
    loaded[name] = check.default(module, check.default(loaded[name], true))
    return loaded[name], detail
  end
end

--- Gives a realm's globals their own `require`, `package`, `loadfile` and `dofile`.
---@param env table with the realm's `load`
---@param path string
---@param libraryNames string those that `env` has copies of
return function(env, path, libraryNames)
  local own = { path = path, config = package.config, searchpath = package.searchpath }
  own.preload, own.loaded = {}, { _G = env, package = own }
  for name in libraryNames:gmatch "%S+" do
    own.loaded[name] = env[name]
  end
  local load = env.load
  local function loadfile(file, ...)
    check.cString("loadfile", 1, file)
    return loadFile(load, file, ...)
  end
  own.searchers = { newPreloadSearcher(own), newPathSearcher(own, loadfile), searchHost }
  local function dofile(file)
    local chunk, message = loadfile(file)
    return (chunk or error(message, 2))()
  end
  env.package, env.require = own, newRequire(own)
  -- A host that has removed these two does not get them back.
  env.loadfile, env.dofile = env.loadfile and loadfile, env.dofile and dofile
end
