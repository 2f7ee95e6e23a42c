-- `async`, `await` and `yield` as syntax, for `.alua` files. This needs LPeg.

local check = require "microtask.base.check"
local embedded = require("microtask.core").modules.embedded
local moduleFiles = require "microtask.base.module_files"

---@class microtask.syntax
local syntax = {}

--- The grammar takes some milliseconds to build, so a program that compiles nothing is spared it.
---@param source string
---@param name string
---@return microtask.Compiled? compiled, string? message
local function compile(source, name)
  return require("microtask.syntax.compiler").compile(source, name)
end

---@param source string
---@param name? string the file's, for messages
---@return string? lua, string? message
function syntax.compile(source, name, ...)
  check.type("compile", 1, source, "string")
  check.optional("compile", 2, name, "string")
  check.noOptions("compile", 3, ...)
  local compiled, message = compile(source, name or "source")
  if not compiled then
    return nil, message
  end
  return compiled.firstForm and compiled.code or source
end

---@param source string
---@param name? string the file's, or a chunk name that begins with "@" or "="
---@return function? chunk, string? message
function syntax.load(source, name, ...)
  check.type("load", 1, source, "string")
  check.optional("load", 2, name, "string")
  check.noOptions("load", 3, ...)
  name = name or "=source"
  local compiled, message = compile(source, name)
  if not compiled then
    return nil, message
  end
  return load(compiled.code, name:find "^[=@]" and name or "@" .. name, "t")
end

---@param module string
---@return function|string loader, string? path
local function search(module)
  local path, tried = moduleFiles.findAlua(module, package.path)
  if not path then
    return tried or ""
  end
  return moduleFiles.found(module, path, moduleFiles.loadAlua(path))
end

--- Lets `require` find `.alua` files, where it finds no other. A built program reads none.
function syntax.install(...)
  check.noOptions("install", 1, ...)
  if embedded["[main]"] then
    return
  end
  for _, searcher in ipairs(package.searchers) do
    if searcher == search then
      return
    end
  end
  table.insert(package.searchers, search)
end

return syntax
