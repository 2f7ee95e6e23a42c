-- How a public call begins the async function that does its work.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

--- Nobody would hear of a rejection once the state is closing, so then this raises.
---@param fn function
---@param ... any
---@return microtask.Promise
return function(fn, ...)
  lowlevel.checkOpen()
  return lowlevel.noteSite(microtask.spawn(fn, ...))
end
