-- A program's data files: from beside its main script, or from inside it once it is built.

local embedded = require("microtask.core").modules.embedded

local check = require "microtask.base.check"
local folders = require "microtask.packing.folders"
local mainFolder = require "microtask.base.main_folder"

local NOT_PACKED = "it is not in this program; give it to microtask build as --assets"

---@param name string
---@param list string the paths of all that was packed
---@return string? prefix
local function findPacked(name, list)
  for _, prefix in ipairs(select(2, folders.prefixOfPacked(name))) do
    if ("\0" .. list):find("\0" .. prefix .. "\0", 1, true) then
      return prefix
    end
  end
end

---@param name string
---@return table<string, string>
local function readPacked(name)
  local list, files = embedded["[assets]"], {}
  local prefix = findPacked(name, list) or folders.fail(name, "ENOENT", NOT_PACKED)
  for path in list:gmatch "([^\0]*)\0" do
    if path:sub(1, #prefix) == prefix then
      files[path:sub(#prefix + 1)] = embedded["[assets]" .. path]
    end
  end
  return files
end

--- Gives the bytes of each file below a folder, by its path from there, such as "css/site.css".
---@param name string the folder's
---@return table<string, string>
return function(name, ...)
  check.cString("assets", 1, name)
  check.noOptions("assets", 2, ...)
  if embedded["[main]"] then
    return readPacked(name)
  end
  return (folders.read(name:find "^/" and name or (mainFolder.get() or "./") .. name))
end
