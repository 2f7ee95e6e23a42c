-- The protocol's own work, which belongs to no scope and no realm. If it raises, the link is cut.

local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local aside = {}

---@param link microtask.Link
---@param fn function
---@return function protected
function aside.protect(link, fn)
  return lowlevel.protect(fn, function(raised)
    link:cut(errors.fromRaised(link.what, raised))
  end)
end

--- Leaves to a completion what a callback of luv's must not do itself.
---@param link microtask.Link
---@param fn function
---@param ... any its arguments
function aside.queue(link, fn, ...)
  lowlevel.queueCompletion(aside.protect(link, fn), ...)
end

---@param link microtask.Link
---@param fn function
---@param ... any its arguments
function aside.spawn(link, fn, ...)
  lowlevel.callOutside(microtask.spawn, aside.protect(link, fn), ...)
end

--- Spawns it from a completion.
---@param link microtask.Link
---@param fn function
---@param ... any its arguments
function aside.spawnLater(link, fn, ...)
  aside.queue(link, aside.spawn, link, fn, ...)
end

return aside
