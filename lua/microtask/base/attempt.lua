-- Calling a function whose failure has no caller to go to, such as a close by the collector.

local driver = require("microtask.core").driver
local microtask = require("microtask.core").public

local Promise = microtask.Promise

--- A failure that is known already is reported at once, since no job may ever run again.
---@param promise microtask.Promise
local function reportIfRejected(promise)
  local function report()
    microtask.reportSuppressed(promise)
  end
  promise:catch(report)
  if promise:status() == "rejected" then
    report()
  end
end

--- What `fn` raises, or what a promise that it gives rejects with, becomes a `suppressedError`.
---@param fn function
---@param ... any
return function(fn, ...)
  local ok, result = pcall(fn, ...)
  if not ok then
    driver.callOutside(reportIfRejected, driver.callOutside(Promise.reject, result))
  elseif result and Promise.is(result) then
    driver.callOutside(reportIfRejected, result)
  end
end
