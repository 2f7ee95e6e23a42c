-- The one way to own a resource. Its `close` runs once, at the first of these: a call of
-- `lowlevel.close`, the cancellation of its scope, the close of its realm, its collection, and the
-- end of the state.

local attempt = require "microtask.base.attempt"
local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local exit = require "microtask.base.exit"
local microtask = require("microtask.core").public
local waits = require "microtask.base.waits"

---@class microtask.OwnOptions
---@field endsWith "scope"|"realm"|"state"|nil the current one of these; by default the realm
---@field listener function? the resource also ends with the realm of this function
---@field what string? with this, it keeps the loop alive until it has closed, and `dump` lists it

---@alias microtask.Close fun(resource: any, reason: any): microtask.Promise?

---@class (private) microtask.Ownership: microtask.Wait
---@field resource table|userdata|false until it has closed
---@field close microtask.Close|false until it has been called
---@field serial integer
---@field closed microtask.Promise? what `close` gave
---@field leaveScope fun()?
---@field wasPutOff boolean? the collector has found it once already

local NO_OPTIONS = {}
local WEAK_VALUES = { __mode = "v" }
local OPTIONS = {
  endsWith = check.rules.mustBe("'scope', 'realm' or 'state'", function(value)
    return value == "scope" or value == "realm" or value == "state"
  end),
  listener = check.rules.callable,
  what = check.rules.type "string",
}

--- A driver gives the same table each time, which is then checked only once.
local checkedOptions = setmetatable({}, { __mode = "k" })

--- A record is reachable only through its resource, so it is finalized when that is dropped.
---@type table<any, microtask.Ownership>
local records = setmetatable({}, { __mode = "k" })
local serial = 0

--- How many closes have given a promise that has yet to settle.
local closingCount = 0

---@param record microtask.Ownership
local function release(record)
  -- Its finalizer would find nothing to do, and would only keep the resource for one more cycle.
  record.close, record.resource = false, false
  setmetatable(record, nil)
  if record.what then
    waits.finish(record)
  end
  if record.leaveScope then
    record.leaveScope()
  end
end

--- A close that is a plug-in's code cannot go on after that plug-in has closed.
---@param record microtask.Ownership
---@param close microtask.Close
---@param closed microtask.Promise
local function releaseAfter(record, close, closed)
  local function onEnded()
    if record.resource then
      closingCount = closingCount - 1
      release(record)
    end
  end
  record.closed, closingCount = closed, closingCount + 1
  if record.what then
    -- The wait now belongs to no spec, since it ends by itself.
    waits.begin(record)
  end
  closed:andThen(onEnded, onEnded)
  driver.closeWithRealm(onEnded, onEnded, close)
end

---@param record microtask.Ownership
---@param reason any
---@return microtask.Promise? closed
local function runClose(record, reason)
  local close = record.close --[[@as microtask.Close]]
  record.close = false
  local ok, result = pcall(driver.callTimed, close, close, record.resource, reason)
  if ok and result and microtask.Promise.is(result) then
    releaseAfter(record, close, result)
    return result
  end
  release(record)
  if not ok then
    error(result, 0)
  end
end

--- For the endings that have no caller to tell of a failure. A close always runs outside every
--- scope and realm, so that what has ended the resource cannot cut it short.
---@param record microtask.Ownership
---@param reason any
local function closeAndReport(record, reason)
  if record.close then
    attempt(driver.callOutside, runClose, record, reason)
  end
end

local recordMeta = {}

--- The collector finds a resource together with those that only it holds, and the newest first. If
--- its close takes time, that may still need them, so they are looked at again in the next cycle.
---@param record microtask.Ownership
function recordMeta.__gc(record)
  if closingCount > 0 and record.close and not record.wasPutOff then
    record.wasPutOff = true
    setmetatable(record, recordMeta)
    return exit.renewGuard()
  end
  closeAndReport(record)
end

--- The scope holds the record weakly, or a resource that has been dropped would last as long as it.
--- Unless it has been collected, the scope waits for `leaveScope`.
---@param weak {[1]: microtask.Ownership?}
---@return fun(reason: any): boolean stop for `cancellable`
local function newScopeStop(weak)
  return function(reason)
    local record = weak[1]
    if record then
      closeAndReport(record, reason)
    end
    return record ~= nil
  end
end

---@param record microtask.Ownership
local function joinScope(record)
  local isCancelled, reason = microtask.isCancelled()
  if isCancelled then
    return closeAndReport(record, reason)
  end
  local _ = microtask.cancellable(function(resolve)
    record.leaveScope = resolve
    return newScopeStop(setmetatable({ record }, WEAK_VALUES))
  end)
end

local ownership = {}

--- If its scope or realm has ended already, `close` is called at once.
---@generic T: table|userdata
---@param resource T
---@param close fun(resource: T, reason: any): microtask.Promise? has a reason only if cancelled
---@param options? microtask.OwnOptions
---@return T resource
function ownership.own(resource, close, options)
  -- The full checks are made only if these quick ones fail, since each connection comes here.
  if type(resource) ~= "table" or type(close) ~= "function" or records[resource] then
    local isObject = type(resource) == "table" or type(resource) == "userdata"
    check.that("own", 1, isObject, "table or userdata expected")
    check.that("own", 1, not (records[resource] and records[resource].close), "it is owned already")
    check.callable("own", 2, close)
  end
  if options == nil then
    options = NO_OPTIONS
  elseif not checkedOptions[options] then
    checkedOptions[options] = check.options("own", 3, options, OPTIONS) and true
  end
  serial = serial + 1
  local record = setmetatable({ resource = resource, close = close, serial = serial }, recordMeta)
  driver.setShared(records, resource, record)
  exit.renewGuard()
  if options.what then
    record.what, record.site = options.what, driver.callerSource()
    waits.begin(record)
  end
  if options.endsWith == "scope" then
    joinScope(record)
  end
  if options.endsWith ~= "state" then
    driver.closeWithRealm(record, closeAndReport, options.listener)
  end
  return resource
end

--- Does nothing more if the resource has ended already.
---@param resource any
---@param reason? any for its `close`
---@return microtask.Promise? closed if `close` gave a promise, one that settles as that does
function ownership.close(resource, reason)
  local record = records[resource]
  if not record then
    return nil
  end
  if record.close then
    driver.callOutside(runClose, record, reason)
  end
  local closed = record.closed
  if closed and closed:status() ~= "fulfilled" then
    -- The caller gets a promise of its own context, where a failure that it ignores is reported.
    return closed:andThen()
  end
  return closed
end

--- For a resource that has ended by itself, or has passed to another owner: `close` will not run.
---@param resource any
function ownership.disown(resource)
  local record = records[resource]
  if record and record.close then
    release(record)
  end
end

exit.add("close", function()
  local open = {}
  for _, record in pairs(records) do
    open[#open + 1] = record.close and record or nil
  end
  table.sort(open, function(first, second)
    return first.serial > second.serial
  end)
  for _, record in ipairs(open) do
    closeAndReport(record)
  end
end)

return ownership
