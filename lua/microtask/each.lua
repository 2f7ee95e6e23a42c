-- `each`, which is JavaScript's `for await`, tick for tick.

require "microtask.claim"()
local Channel = require "microtask.channel"
local check = require "microtask.check"
local core = require "microtask.core"

local Promise, await, isCancelled = core.Promise, core.await, core.isCancelled

--- The state of one loop, and the value that the `for` closes.
---@class (private) microtask.Iteration
---@field source any
---@field length integer? if the source is a list
---@field position integer
---@field state "open"|"waiting"|"done"
local iterationMeta = {}

---@param iteration microtask.Iteration
---@param value any
---@return any value
local function deliver(iteration, value)
  iteration.state = "open"
  if value == nil then
    error(("each: item %d is nil, which would end the loop"):format(iteration.position), 3)
  end
  return value
end

---@param value any
---@return any
local first = core.essential(function(value)
  return value
end)

---@param iteration microtask.Iteration
---@return any
local function nextFromList(iteration)
  iteration.state, iteration.position = "waiting", iteration.position + 1
  local value = await(Promise.resolve(iteration.source[iteration.position]):andThen(first))
  if iteration.position <= iteration.length then
    return (deliver(iteration, value))
  end
  iteration.state = "done"
end

---@param iteration microtask.Iteration
---@return any
local function nextFromObject(iteration)
  -- A generator that never awaits would never notice.
  if isCancelled() then
    await()
  end
  iteration.state, iteration.position = "waiting", iteration.position + 1
  local result = await(iteration.source:next())
  if type(result) ~= "table" then
    error("each: 'next' must give a table such as {value=, done=}, not " .. type(result), 2)
  elseif not result.done then
    return (deliver(iteration, result.value))
  end
  iteration.state = "done"
end

---@param channel microtask.Channel
---@return any
local function nextFromChannel(channel)
  return (await(channel:receive()))
end

---@param source table|userdata
---@return microtask.Promise
local function close(source)
  if core.CancelScope.current() or isCancelled() then
    return core.shield(source.close, source)
  end
  return source:close()
end

--- Closing a generator unwinds its body with an error, which stands for a `return`.
---@param loopError any
---@return boolean
local function hasFailed(loopError)
  if type(loopError) == "table" then
    return rawget(loopError, "name") ~= "GeneratorClosed"
  end
  return loopError ~= nil
end

--- As in JavaScript, a source whose `next` has failed is not closed, and the loop's own error wins.
---@param iteration microtask.Iteration
---@param loopError any
function iterationMeta.__close(iteration, loopError)
  local source = iteration.source
  if iteration.state == "done" or iteration.state == "waiting" and not isCancelled() then
    return
  elseif iteration.length then
    return not isCancelled() and await()
  elseif source.close == nil then
    return
  elseif not hasFailed(loopError) then
    return await(close(source))
  end
  local closing = Promise.resolve(close(source))
  local ok, reason = pcall(await, closing)
  if not ok and not rawequal(reason, loopError) and closing:status() == "rejected" then
    core.reportSuppressed(closing)
  end
end

---@param source any
---@return boolean
local function hasNext(source)
  local kind = type(source)
  if kind == "userdata" and not Promise.is(source) or kind == "table" then
    local ok, method = pcall(function()
      return source.next
    end)
    return ok and check.isCallable(method)
  end
  return false
end

---@param source table|microtask.Generator|microtask.Channel
---@return function iterator, any state, nil, table? closing
local function each(source)
  if Channel.is(source) then
    return nextFromChannel, source
  end
  local iteration = setmetatable({ source = source, position = 0, state = "open" }, iterationMeta)
  if hasNext(source) then
    return nextFromObject, iteration, nil, iteration
  end
  local length, problem = core.listLength(source)
  check.that("each", 1, length, ("it has no 'next' method; %s"):format(problem))
  iteration.length = length
  return nextFromList, iteration, nil, iteration
end

return each
