-- Has busted load `.alua` specs. It passes over a file that none of its loaders knows, in silence.

local busted = require "busted"
local moduleFiles = require "microtask.base.module_files"
local syntax = require "microtask.syntax"

--- What follows the first C function is busted's own.
---@param info {traceback: string}
---@return table info
local function trimTrace(_, info)
  info.traceback = info.traceback:gsub("\n%s*%[C%].*", "\n")
  return info
end

return function()
  local loader = require "busted.modules.files.lua"
  local match, load = loader.match, loader.load
  function loader.match(core, path)
    return path:find "%.alua$" ~= nil or match(core, path)
  end
  function loader.load(core, path)
    if not path:find "%.alua$" then
      return load(core, path)
    end
    local chunk, message = moduleFiles.loadAlua(path)
    if not chunk then
      busted.publish({ "error", "file" }, { descriptor = "file", name = path }, nil, message, {})
    end
    return chunk, trimTrace
  end
  syntax.install()
end
