-- The busted helper: `busted --helper=microtask.busted`. It runs each spec in a root scope, which
-- is how it knows the spec's own work from that of hooks.

local busted = require "busted"
local check = require "microtask.base.check"
local hidden = require "microtask.busted.hidden"
local leftovers = require "microtask.busted.leftovers"
local mainFolder = require "microtask.base.main_folder"
local microtask = require "microtask"
local modules = require("microtask.core").modules
local runner = require("microtask.core").runner

local await = microtask.await

local DEFAULT_TIME_LIMIT_MS = 10000
local HOOKS = "before_each after_each strict_setup strict_teardown lazy_setup lazy_teardown"

---@return number
local function timeLimitFromArguments()
  for _, argument in ipairs(arg or {}) do
    local text = argument:match "^%-%-time%-limit=(.*)"
    if text then
      local ms = tonumber(text) or -1
      assert(ms >= 0, "--time-limit needs a number of milliseconds")
      return ms
    end
  end
  return DEFAULT_TIME_LIMIT_MS
end

-- One for the whole run, and one more for each file and `describe` that is open.
local timeLimits = { timeLimitFromArguments() }
local isRunning = false

---@param fn function
local function awaitResult(fn)
  local result = fn()
  if not microtask.Promise.is(result) then
    return
  end
  local ok, reason = pcall(await, result)
  if ok then
    return
  end
  -- busted's own failures name their line, and it knows them by their metatable.
  local isFromBusted = type(reason) == "table" and getmetatable(reason) and not reason.name
  error((isFromBusted or result:status() ~= "rejected") and reason or result:traceback(), 0)
end

---@param fn function
local function callAndAwait(fn)
  hidden.watch(awaitResult, fn)
end

---@return table guard
local function limitTime()
  isRunning = true
  runner.setTimeLimit(timeLimits[#timeLimits])
  return setmetatable({}, {
    __close = function()
      isRunning = false
      runner.setTimeLimit(nil)
    end,
  })
end

---@class (private) microtask.Spec
---@field scope microtask.CancelScope
---@field finalizers function[]
---@field removeListeners fun()? those for failures that it has added
---@field clocks table<microtask.VirtualClock, true> those that were open before it began

---@param spec microtask.Spec
local function runFinalizers(spec)
  while #spec.finalizers > 0 do
    runner.callInScope(spec.scope, callAndAwait, table.remove(spec.finalizers))
  end
end

--- Runs what is already queued, and returns the errors of that work.
---@param endsTurn boolean
---@return string[] problems
local function drainCompletely(endsTurn)
  local problems = {}
  runner.setTimeLimit(timeLimits[#timeLimits])
  repeat
    local ok, reason = pcall(runner.drain, endsTurn)
    problems[#problems + 1] = not ok and tostring(reason) or nil
  until ok or type(reason) ~= "table" or reason.name ~= "UncaughtError"
  return problems
end

--- What each hook's wrapper runs, and how it went if it has been run ahead of its turn.
---@type table<function, {run: function, outcome: table?}>
local hooks = setmetatable({}, { __mode = "k" })

--- busted counts a spec before it runs `after_each`, and those hooks may end the spec's work. So
--- they are run now, and only report when their turn comes.
---@param element table
---@param problems string[] gets the errors that the spec's work may have raised meanwhile
local function runAfterEachEarly(element, problems)
  local block = busted.parent(element)
  while block do
    for _, registered in ipairs(block.after_each or {}) do
      local hook = hooks[registered.run]
      if hook then
        local ok, reason = pcall(hook.run, false)
        local isUncaught = not ok and type(reason) == "table" and reason.name == "UncaughtError"
        problems[#problems + 1] = isUncaught and tostring(reason) or nil
        hook.outcome = { ok or isUncaught, reason }
      end
    end
    block = busted.parent(block)
  end
end

---@param spec microtask.Spec
---@param element table? if its hooks may have a chance to end what is left
---@return string[] problems
local function findLeftovers(spec, element)
  local problems = drainCompletely(false)
  local items = runner.inspectScope(spec.scope)
  if element and items[1] then
    runAfterEachEarly(element, problems)
    items = leftovers.listAfterHooks(spec.scope, #items)
  end
  for _, item in ipairs(items) do
    problems[#problems + 1] = ("the spec left work behind (%s), %s%s"):format(
      item.kind,
      item.traceback,
      item.name and "\nduring " .. item.name or ""
    )
  end
  return problems
end

---@param spec microtask.Spec
---@param hasLeftovers boolean
local function tidyUp(spec, hasLeftovers)
  if hasLeftovers then
    leftovers.stop(spec.scope)
  end
  drainCompletely(true)
  if spec.removeListeners then
    spec.removeListeners()
  end
  for clock in pairs(modules.shared.openClocks or {}) do
    if not spec.clocks[clock] then
      clock:close()
    end
  end
end

---@return microtask.Spec
local function newSpec()
  local clocks = {}
  for clock in pairs(modules.shared.openClocks or {}) do
    clocks[clock] = true
  end
  return { scope = runner.newRootScope(), finalizers = {}, clocks = clocks }
end

--- A spec that passes is finished inside its own function, where busted counts failures.
---@param element table
local function prepareSpec(element)
  local spec, body = newSpec(), element.run
  local problems

  element.env.finally(function()
    local _ <close> = limitTime()
    local ok, reason = pcall(runFinalizers, spec)
    tidyUp(spec, #(problems or findLeftovers(spec)) > 0)
    element.run = body
    return ok or error(reason, 0)
  end)
  function element.env.finally(fn)
    spec.finalizers[#spec.finalizers + 1] = fn
  end

  function element.run()
    local _ <close> = limitTime()
    runner.callInScope(spec.scope, function()
      local _ <close>, removeListeners = hidden.noteListeners()
      spec.removeListeners = removeListeners
      callAndAwait(body)
    end)
    runFinalizers(spec)
    problems = findLeftovers(spec, element)
    if #problems > 0 then
      local where = ("%s:%d: "):format(element.trace.short_src, element.trace.currentline)
      busted.fail(where .. table.concat(problems, "\n"), 0)
    end
  end
end

--- Stops a hook on its way into busted, and registers a wrapper in its place.
---@param descriptor string
local function wrapHooks(descriptor)
  local channel = { "register", descriptor }
  busted.subscribe(channel, function(name, fn, ...)
    if hooks[fn] then
      return nil, true
    end
    local hook = {}
    function hook.run(endsTurn)
      local _ <close> = limitTime()
      callAndAwait(fn)
      runner.drain(endsTurn)
    end
    local function wrapper()
      local outcome = hook.outcome
      hook.outcome = nil
      if not outcome then
        hook.run(true)
      elseif not outcome[1] then
        error(outcome[2], 0)
      end
    end
    hooks[wrapper] = hook
    busted.publish(channel, name, wrapper, ...)
    return nil, false
  end, { priority = 1 })
end

--- It goes first, since a listener that forgets to return true hides an event from those after it.
---@param channel string[]
---@param listener fun(element: table)
local function listen(channel, listener)
  busted.subscribe(channel, function(element)
    listener(element)
    return nil, true
  end, { priority = 1 })
end

-- The main script is busted itself, and the program's assets are not beside that.
mainFolder.given = false
require "microtask.busted.alua"()
for descriptor in HOOKS:gmatch "%S+" do
  wrapHooks(descriptor)
end
for _, block in ipairs { "file", "describe" } do
  listen({ block, "start" }, function()
    timeLimits[#timeLimits + 1] = timeLimits[#timeLimits]
  end)
  listen({ block, "end" }, function()
    timeLimits[math.max(#timeLimits, 2)] = nil
  end)
end
-- busted would never hear of the specs that an async `describe` adds after its first await.
listen({ "describe", "start" }, function(element)
  local body = element.run
  function element.run()
    element.run = body
    callAndAwait(body)
  end
end)
listen({ "test", "start" }, function(element)
  if element.descriptor == "it" then
    prepareSpec(element)
  end
end)

---@class microtask.busted
local helper = {}

--- Inside a spec or a hook, for the rest of that one. Elsewhere, for the `describe` or the file.
---@param ms number real milliseconds, or `math.huge`
function helper.timeLimit(ms)
  check.nonNegative("timeLimit", 1, ms)
  if isRunning then
    runner.setTimeLimit(ms)
  else
    timeLimits[#timeLimits] = ms
  end
end

return helper
