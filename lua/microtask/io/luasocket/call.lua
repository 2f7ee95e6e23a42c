-- One call of a socket's method: trying the real method, and waiting between tries for as long as
-- the socket's timeouts allow.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local waiting = require "microtask.io.luasocket.waiting"

--- LuaSec says which way it must wait.
local WANTED = { wantread = "r", wantwrite = "w" }

---@class microtask.luasocket.Call
---@field socket any
---@field name string the method's
---@field originals table<string, function> the real methods
---@field isSocket boolean or else the real method complains of it
---@field waitSite string? the "file:line" of the call, once it has had to wait
---@field isWaiting boolean? it stays true if the wait raises
---@field inContext (fun(fn: function): any)? calls in its scope, once it has had to wait
---@field canSuspend boolean or else the real method blocks, or has been told not to wait
---@field private start number
---@field isOverdue boolean?
local Call = {}
local callMeta = { __index = Call }

--- The timeouts of the sockets that have no `gettimeout`.
---@type table<userdata, {block: number?, total: number?}>
local timeouts = setmetatable({}, { __mode = "k" })

--- Has a complaint about an argument read as if the program had called the real function itself.
---@param name string
---@param shift 0|1 a method's `self` is not counted
---@param ok boolean
---@param ... any what `pcall` gave
---@return any ...
function Call.finish(name, shift, ok, ...)
  if ok then
    return ...
  elseif type(...) ~= "string" then
    error(..., 0)
  end
  local position, problem = (...):match "^bad argument #(%d+) to '[^']*' (.*)"
  local message = position
    and ("bad argument #%d to '%s' %s"):format(position - shift, name, problem)
  if position == "1" and shift == 1 then
    message = ("calling '%s' on bad self %s"):format(name, problem)
  end
  error(("%s: %s"):format(lowlevel.callSite() or "?", message or ...), 0)
end

--- Gives a copy of a class's methods, which has a `gettimeout` even if the class has none.
---@param class table<string, any>
---@return table<string, function> originals
function Call.keepOriginals(class)
  local originals = {}
  for name, method in pairs(class) do
    originals[name] = method
  end
  if originals.gettimeout then
    return originals
  end
  function class.settimeout(socket, seconds, mode)
    local result = Call.finish("settimeout", 1, pcall(originals.settimeout, socket, seconds, mode))
    lowlevel.setShared(timeouts, socket, timeouts[socket] or {})
    timeouts[socket][(mode or "b"):find "^b" and "block" or "total"] = tonumber(seconds)
    return result
  end
  function originals.gettimeout(socket)
    originals.getfd(socket)
    local set = timeouts[socket]
    return set and set.block or -1, set and set.total or -1
  end
  return originals
end

---@param originals table<string, function>
---@param name string
---@param socket any
---@return microtask.luasocket.Call
function Call.begin(originals, name, socket)
  local isSocket, block = pcall(originals.gettimeout, socket)
  local canSuspend = isSocket and block ~= 0 and lowlevel.canAwait()
  return setmetatable({
    socket = socket,
    name = name,
    originals = originals,
    isSocket = isSocket,
    canSuspend = canSuspend,
    start = lowlevel.programNow(),
  }, callMeta)
end

--- Every wait of a call goes through here.
---@param wait function which suspends
---@param ... any
---@return any result
function Call:suspend(wait, ...)
  if not self.waitSite then
    self.waitSite, self.inContext = lowlevel.callSite() or "?", lowlevel.captureContext()
  end
  self.isWaiting = true
  local result = wait(...)
  self.isWaiting = false
  return result
end

--- Lets the loop turn, if the task has been long. Each method does this before its first try.
function Call:giveWay()
  local turn = self.canSuspend and waiting.findTurn()
  if turn then
    self:suspend(microtask.await, turn)
    self:restartClock()
  end
end

function Call:restartClock()
  self.start, self.isOverdue = lowlevel.programNow(), false
end

---@return integer descriptor negative if the socket has none
function Call:descriptor()
  return math.floor(self.originals.getfd(self.socket))
end

---@param self microtask.luasocket.Call
---@param block number|false
---@param ... any
---@return any ...
local function endTry(self, block, ...)
  if block then
    self.originals.settimeout(self.socket, block)
  end
  return Call.finish(self.name, 1, ...)
end

--- Calls the real method, which does not wait if this call can suspend.
---@param ... any
---@return any ...
function Call:try(...)
  local block = self.canSuspend and self.originals.gettimeout(self.socket)
  if block then
    self.originals.settimeout(self.socket, 0)
  end
  return endTry(self, block, pcall(self.originals[self.name], self.socket, ...))
end

--- As in LuaSocket, either timeout bounds the whole call if it is the only one. With both, the
--- block timeout bounds each wait.
---@return number ms
function Call:msLeft()
  local block, total = self.originals.gettimeout(self.socket)
  local limit = total >= 0 and total or block >= 0 and block or math.huge
  local left = limit * 1000 - (lowlevel.programNow() - self.start)
  return math.max(block >= 0 and math.min(left, block * 1000) or left, 0)
end

--- Waits if that is what a try has asked for. There is one more try once the time is up, since a
--- busy loop may see its timer before it sees that the socket is ready.
---@param problem string? what the try gave
---@param mode "r"|"w" what "timeout" means
---@return boolean mustTryAgain
function Call:wait(problem, mode)
  local wanted = problem == "timeout" and mode or WANTED[problem]
  if not (wanted and self.canSuspend) or self.isOverdue then
    return false
  end
  local ms = self:msLeft()
  local what = self.name .. " on a socket of LuaSocket's"
  self.isOverdue = ms <= 0
    or not self:suspend(waiting.forAny, what, { [self:descriptor()] = wanted }, ms)
  return true
end

return Call
