-- The busted helper: `busted --helper=microtask.busted`. It runs each spec in a root scope, which
-- is how it knows the spec's own work from that of hooks.

require "microtask.claim"()
local busted = require "busted"
local check = require "microtask.check"
local driver = require("microtask.core").driver
local microtask = require "microtask"
local modules = require("microtask.core").modules
local runner = require("microtask.core").runner

if modules.shared.busted then
  return modules.shared.busted
end

local await = microtask.await

local DEFAULT_TIME_LIMIT_MS = 10000
local UNWIND_LIMIT_MS = 500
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
local function callAndAwait(fn)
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

---@param spec microtask.Spec
---@return string[] problems
local function findLeftovers(spec)
  local problems = drainCompletely(false)
  for _, item in ipairs(runner.inspectScope(spec.scope)) do
    problems[#problems + 1] = ("the spec left work behind (%s), %s"):format(
      item.kind,
      item.traceback
    )
  end
  return problems
end

---@param scope microtask.CancelScope
local function stopLeftovers(scope)
  scope:cancel(microtask.newError("AbortError", "the spec has ended"))
  runner.cancelTasks(scope)
  runner.setTimeLimit(UNWIND_LIMIT_MS)
  local deadline = driver.realNow() + UNWIND_LIMIT_MS
  repeat
    pcall(await, microtask.sleep(1))
  until #runner.inspectScope(scope) == 0 or driver.realNow() >= deadline
  if driver.realNow() >= deadline then
    microtask.defaultQueue:terminate()
  end
  runner.dropCalls(scope)
  runner.cancelTasks(scope)
end

---@param spec microtask.Spec
---@param hasLeftovers boolean
local function tidyUp(spec, hasLeftovers)
  if hasLeftovers then
    stopLeftovers(spec.scope)
  end
  drainCompletely(true)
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
    runner.callInScope(spec.scope, callAndAwait, body)
    runFinalizers(spec)
    problems = findLeftovers(spec)
    if #problems > 0 then
      local where = ("%s:%d: "):format(element.trace.short_src, element.trace.currentline)
      busted.fail(where .. table.concat(problems, "\n"), 0)
    end
  end
end

local wrappedHooks = setmetatable({}, { __mode = "k" })

--- Stops a hook on its way into busted, and registers a wrapper in its place.
---@param descriptor string
local function wrapHooks(descriptor)
  local channel = { "register", descriptor }
  busted.subscribe(channel, function(name, fn, ...)
    if wrappedHooks[fn] then
      return nil, true
    end
    local function hook()
      local _ <close> = limitTime()
      callAndAwait(fn)
      runner.drain(true)
    end
    wrappedHooks[hook] = true
    busted.publish(channel, name, hook, ...)
    return nil, false
  end, { priority = 1 })
end

---@param channel string[]
---@param listener fun(element: table)
local function listen(channel, listener)
  busted.subscribe(channel, function(element)
    listener(element)
    return nil, true
  end)
end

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
listen({ "test", "start" }, function(element)
  if element.descriptor == "it" then
    prepareSpec(element)
  end
end)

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

modules.shared.busted = helper
return helper
