-- `each`, which is JavaScript's `for await`, tick for tick.

local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local Promise, await, isCancelled = microtask.Promise, microtask.await, microtask.isCancelled
local forgetItem = driver.forgetItem

--- The state of one loop, and the value that the `for` closes.
---@class (private) microtask.Iteration
---@field source any
---@field giver any what is asked for the next item, unless the source is a list
---@field length integer? if the source is a list
---@field follow (fun(item: any): microtask.Promise)? if it is a list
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
local first = driver.essential(function(value)
  return value
end)

---@param item any
---@return microtask.Promise value
local function follow(item)
  return Promise.resolve(item):andThen(first)
end

--- A race takes as many ticks. It is slower, but it leaves the item when its realm closes.
---@param item any
---@return microtask.Promise value
local function followInRealm(item)
  return Promise.race { (Promise.resolve(item)) }
end

---@param iteration microtask.Iteration
---@return any
local function nextFromList(iteration)
  iteration.state, iteration.position = "waiting", iteration.position + 1
  local value = await(iteration.follow(iteration.source[iteration.position]))
  if iteration.position <= iteration.length then
    return (deliver(iteration, value))
  end
  iteration.state = "done"
end

---@param iteration microtask.Iteration
---@param last any
---@return any
local function nextFromObject(iteration, last)
  forgetItem(iteration, last)
  -- A generator that never awaits would never notice.
  if isCancelled() then
    await()
  end
  iteration.state, iteration.position = "waiting", iteration.position + 1
  local result = await(iteration.giver:next())
  if type(result) ~= "table" then
    error("each: 'next' must give a table such as {value=, done=}, not " .. type(result), 2)
  elseif not result.done then
    return (deliver(iteration, result.value))
  end
  iteration.state = "done"
end

---@param state {source: microtask.Channel}
---@param last any
---@return any
local function nextFromChannel(state, last)
  forgetItem(state, last)
  return (await(state.source:receive()))
end

--- Such a source is shared as a channel is, so the loop does not close it.
---@param state {source: {receive: fun(self): microtask.Promise}}
---@param last any
---@return any ...
local function nextFromReceiver(state, last)
  forgetItem(state, last)
  return await(state.source:receive())
end

--- A source whose method is a plug-in's code is replaced by one that calls it in that realm.
---@param source any
---@param name "next"|"receive"
---@return any source
local function inOwnRealm(source, name)
  if not driver.hasRealm(source[name]) then
    return source
  end
  local method = driver.bindToOwnRealm(source[name])
  return {
    [name] = function()
      return method(source)
    end,
  }
end

--- In a scope the source is closed under a shield. The shield's own promise would take more ticks
--- than JavaScript does, so the source's is returned in its place whenever there is one already.
---@param source table|userdata
---@return microtask.Promise
local function close(source)
  local closeSource = driver.asCleanUp(source.close)
  if not microtask.CancelScope.current() and not isCancelled() then
    return Promise.resolve(closeSource(source))
  end
  local closing
  local shielded = microtask.shield(function()
    closing = Promise.resolve(closeSource(source))
  end)
  return closing or microtask.shield(function()
    await(shielded)
    return closing
  end)
end

--- Waits for a source to close, whether or not the scope is cancelled in the meantime.
---@param closing microtask.Promise
---@return boolean ok, any reason
local function waitForClose(closing)
  local ok, reason = false, nil
  if not isCancelled() then
    ok, reason = pcall(await, closing)
  end
  if not ok and isCancelled() then
    return pcall(await, microtask.shield(await, closing))
  end
  return ok, reason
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
    return not isCancelled() and driver.canAwait() and await()
  elseif source.close == nil then
    return
  end
  local closing = close(source)
  local ok, reason = waitForClose(closing)
  if ok then
    return
  elseif not hasFailed(loopError) then
    error(reason, 0)
  elseif not rawequal(reason, loopError) and closing:status() == "rejected" then
    microtask.reportSuppressed(closing)
  end
end

---@param source table|microtask.Generator|microtask.Channel
---@return function iterator, any state, nil, table? closing
local function each(source, ...)
  check.noOptions("each", 2, ...)
  if microtask.Channel.is(source) then
    return nextFromChannel, { source = source }
  end
  local iteration = setmetatable({ source = source, position = 0, state = "open" }, iterationMeta)
  if check.hasMethod(source, "next") then
    iteration.giver = inOwnRealm(source, "next")
    return nextFromObject, iteration, nil, iteration
  end
  local length, problem = driver.listLength(source)
  -- A list whose class has a `receive` is still a list, if it has a first item to show for it.
  if check.hasMethod(source, "receive") and not (length and rawget(source, 1) ~= nil) then
    return nextFromReceiver, { source = inOwnRealm(source, "receive") }
  end
  check.that("each", 1, length, ("it has no 'next' or 'receive' method; %s"):format(problem))
  iteration.length = length
  iteration.follow = microtask.currentRealm() == microtask.mainRealm and follow or followInRealm
  return nextFromList, iteration, nil, iteration
end

return each
