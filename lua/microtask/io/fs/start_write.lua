-- How a call that writes a whole file begins its work.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local start = require "microtask.io.start"

---@type fun(signal: microtask.AbortSignal, resolve: function, reject: function, call: table)
local runInMainRealm = microtask.mainRealm:bind(function(signal, resolve, reject, call)
  microtask.withSignal(signal, table.unpack(call)):andThen(resolve, reject)
end)

--- Closing a realm stops even its shielded calls, which would leave a file half written, and its
--- turn taken for ever. So the work runs in the main realm, where that is an ordinary cancellation.
---@param ... any the function, and its arguments
---@return microtask.Promise
return function(...)
  if microtask.currentRealm() == microtask.mainRealm or microtask.isCancelled() then
    return start(...)
  end
  local call, controller = { ... }, microtask.AbortController.new()
  return lowlevel.noteSite(microtask.cancellable(function(resolve, reject)
    microtask.detach(runInMainRealm, controller.signal, resolve, reject, call)
    return function(reason)
      controller:abort(reason)
      return true
    end
  end))
end
