-- Hearing of changes to a file, or in a folder.

require("microtask.lowlevel").hideFrames()
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"

local uv = handles.uv

--- An editor saves a file by putting a new one in its place, and a watch on the old one would hear
--- no more. So a file is watched through its folder. libuv gives a change to the folder itself the
--- last part of the watched path as its name, and "." cannot be taken for an entry.
---@param path string
---@param onChange fun(name: string?) called from the poller, with no name for the path itself
---@return fun() stop
return function(path, onChange)
  local what = "watch " .. path
  handles.checkOpen()
  local folder, only = failures.check(what, uv.fs_realpath(path)), nil
  if failures.check(what, uv.fs_stat(folder)).type ~= "directory" then
    folder, only = folder:match "^(.*)/(.*)$"
  end
  local handle = handles.new "fs_event"
  local ok, message = handle:start(folder .. "/.", {}, function(_, name)
    if not only or name == only then
      onChange(not only and name ~= "." and name or nil)
    end
  end)
  if not ok then
    handles.close(handle)
    error(failures.fromLuv(what, message))
  end
  return function()
    handles.close(handle)
  end
end
