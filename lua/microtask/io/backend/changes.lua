-- Hearing of changes to a file, or in a folder.

local Draft = require "microtask.io.backend.draft"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"

local uv = handles.uv

-- By default the system keeps 16,384 events. It drops any more, and libuv does not say so. We do
-- not see those for a watch that has ended, so half as many already count as a full queue.
local FULL_QUEUE = 8192

--- Each watcher's `onChange`, and the same with protection.
---@type table<function, fun()>
local listeners = {}
local eventsInPoll = 0

local function resetCount()
  eventsInPoll = 0
end

--- One poll empties the queue, which all watchers share. If it was full, each may have missed some.
local function countEvent()
  eventsInPoll = eventsInPoll + 1
  if eventsInPoll == 1 then
    lowlevel.queueCompletion(resetCount)
  elseif eventsInPoll == FULL_QUEUE then
    for _, listener in pairs(listeners) do
      listener()
    end
  end
end

--- An editor saves a file by putting a new one in its place, and a watch on the old one would hear
--- no more. So a file is watched through its folder. libuv gives a change to the folder itself the
--- last part of the watched path as its name, and "." cannot be taken for an entry.
---@param path string
---@param onChange fun(name: string?, isLast: boolean?) has no name for the path itself
---@param onError fun(raised: any) hears if that raises
---@return fun() stop
return function(path, onChange, onError)
  local what = "watch " .. path
  local folder, only = failures.check(what, uv.fs_realpath(path)), nil
  if failures.check(what, uv.fs_stat(folder)).type ~= "directory" then
    folder, only = folder:match "^(.*)/(.*)$"
  end
  local function onEvent(_, name, events)
    if name == "." and not events.change then
      onChange(nil, true)
    elseif name == only or not only and not Draft.explains(folder, name, events.change) then
      onChange(not only and name ~= "." and name or nil)
    end
    countEvent()
  end
  local handle = handles.new "fs_event"
  failures.checkStart(
    what,
    handle,
    handle:start(folder .. "/.", {}, lowlevel.protect(onEvent, onError))
  )
  lowlevel.setShared(listeners, onChange, lowlevel.protect(onChange, onError))
  return function()
    listeners[onChange] = nil
    handles.close(handle)
  end
end
