-- A program's data files: from beside its main script, or from inside it once it is built.

local embedded = require("microtask.core").modules.embedded

local check = require "microtask.base.check"
local folders = require "microtask.packing.folders"
local mainFolder = require "microtask.base.main_folder"

---@param name string
---@return table<string, string>
local function readPacked(name)
  local prefix, files = folders.prefixOfPacked(name), nil
  for path in (embedded["[assets]"] or ""):gmatch "([^\0]*)\0" do
    if path:sub(1, #prefix) == prefix then
      files = files or {}
      files[path:sub(#prefix + 1)] = embedded["[assets]" .. path]
    end
  end
  local cause = "it is not in this program; give it to microtask build as --assets"
  return files or folders.fail(name, "ENOENT", cause)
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
