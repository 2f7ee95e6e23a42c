-- What every search for a module in a file shares: the command's, a realm's and a build's.

local moduleFiles = {}

--- Looks for an `.alua` file wherever a path would have a `.lua` file.
---@param name string a module's
---@param path string such as `package.path`
---@return string? file, string? tried
function moduleFiles.findAlua(name, path)
  local templates = {}
  for stem in (path .. ";"):gmatch "([^;]*)%.lua;" do
    templates[#templates + 1] = stem .. ".alua"
  end
  return package.searchpath(name, table.concat(templates, ";"))
end

---@param file string
---@return string? text, string? message
function moduleFiles.read(file)
  local input <close>, problem = require("io").open(file, "rb")
  if not input then
    return nil, "cannot open " .. problem
  end
  local text, reason = input:read "a"
  return text, reason and ("cannot read %s: %s"):format(file, reason)
end

--- Gives what a searcher returns for a file that it has found, or raises as Lua's own do.
---@param name string the module's
---@param file string
---@param loader function?
---@param message string? why there is no loader
---@return function loader, string file
function moduleFiles.found(name, file, loader, message)
  if not loader then
    error(("error loading module '%s' from file '%s':\n\t%s"):format(name, file, message), 0)
  end
  return loader, file
end

---@param file string
---@return function? chunk, string? message
function moduleFiles.loadAlua(file)
  local text, message = moduleFiles.read(file)
  if not text then
    return nil, message
  end
  return require("microtask.syntax").load(text, "@" .. file)
end

return moduleFiles
