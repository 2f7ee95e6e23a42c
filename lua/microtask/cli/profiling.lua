-- What `--profile` adds to a run of the command.

local exit = require "microtask.cli.exit"
local profile = require "microtask.profile"

local FAILED = 1

---@param path string
---@param source string the script's
---@param name string its chunk's
---@return fun() finish stops sampling, and writes the profile
return function(path, source, name)
  -- Better to fail now than after the run.
  local file <close>, problem = io.open(path, "ab")
  if not file then
    exit(FAILED, problem)
  end
  -- The script may change its folder, so the path is made absolute.
  path = require("microtask.core").command.realPath(path) or path
  local ok, result = pcall(profile.start, { sources = { [name:sub(2)] = source } })
  if not ok then
    exit(FAILED, tostring(result))
  end
  return function()
    result:stop()
    io.stdout:flush()
    result:save(path)
  end
end
