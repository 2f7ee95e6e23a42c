-- `send` and `receive` on a stream socket that several calls can reach. LuaSocket's clients assume
-- that nothing else runs while they wait, and that no wait is given up. Where that is untrue
-- the socket is closed, since an error is better than a reply that was meant for another caller.

local lowlevel = require "microtask.lowlevel"
local methods = require "microtask.io.luasocket.methods"
local microtask = require "microtask"
local senders = require "microtask.io.luasocket.senders"

--- The `receive` that is in progress on each socket.
---@type table<userdata, microtask.luasocket.Call>
local receiving = setmetatable({}, { __mode = "k" })

--- For each socket with a `send` in progress: true, or a channel on which others wait for a turn.
---@type table<userdata, microtask.Channel|true>
local sending = setmetatable({}, { __mode = "k" })

local sharing = {}

--- A closed socket would still give what it had read ahead.
---@param call microtask.luasocket.Call
local function abandon(call)
  call.socket:close()
  pcall(call.originals.receive, call.socket, "*a")
end

--- Has the close be a reset, so that the peer does not take part of a message for all of it. Only
--- TCP objects have the option, so a spare one borrows the descriptor.
---@param call microtask.luasocket.Call
local function resetOnClose(call)
  local spare = require("socket.core").tcp()
  spare:setfd(call:descriptor())
  spare:setoption("linger", { on = true, timeout = 0 })
  spare:setfd(-1)
end

local receiverMeta = {}

---@param receiver {call: microtask.luasocket.Call}
---@param reason any
function receiverMeta.__close(receiver, reason)
  local call = receiver.call
  if receiving[call.socket] == call then
    receiving[call.socket] = nil
  end
  if call.isWaiting and senders.areStoppedBy(call.socket, reason) then
    abandon(call)
  end
end

--- One that has just been cancelled is given the time to unwind.
---@param call microtask.luasocket.Call
---@return microtask.luasocket.Call?
local function findOtherReceive(call)
  local other = receiving[call.socket]
  if other and call.canSuspend and other.inContext(microtask.isCancelled) then
    microtask.await(microtask.shield(microtask.nextTurn))
  end
  return receiving[call.socket]
end

local SECOND_RECEIVE = "%s: another receive is waiting on this socket, at %s. Either could get the "
  .. "other's data, so the socket has been closed: give each call a connection of its own"

---@param call microtask.luasocket.Call
---@param pattern any
---@param prefix any
---@return string? bytes, string? problem, string? partial
function sharing.receive(call, pattern, prefix)
  if not call.isSocket then
    return call:try(pattern, prefix)
  end
  local other = findOtherReceive(call)
  if other and call:descriptor() >= 0 then
    abandon(call)
    error(SECOND_RECEIVE:format(lowlevel.callSite() or "?", other.waitSite), 0)
  end
  local _ <close> = setmetatable({ call = call }, receiverMeta)
  lowlevel.setShared(receiving, call.socket, call)
  call:giveWay()
  return methods.receiveBytes(call, pattern, prefix)
end

---@param socket any
---@return boolean
function sharing.isInUse(socket)
  return receiving[socket] ~= nil or sending[socket] ~= nil
end

local senderMeta = {}

---@param sender {call: microtask.luasocket.Call, hasTurn: boolean}
function senderMeta.__close(sender)
  local call = sender.call
  if call.isWaiting then
    resetOnClose(call)
    abandon(call)
  end
  local line = sending[call.socket]
  if sender.hasTurn and (line == true or not line:trySend(true)) then
    sending[call.socket] = nil
  end
end

---@param line microtask.Channel
---@param ms number
---@return boolean hasTurn
local function awaitTurn(line, ms)
  local received = lowlevel.callOnProgramClock(microtask.timeout, ms, line.receive, line)
  local ok, reason = pcall(microtask.await, received)
  if not ok and (microtask.isCancelled() or reason.name ~= "TimeoutError") then
    error(reason, 0)
  end
  return ok
end

--- A `send` beside one that is waiting goes after it, or else their bytes would be mixed.
---@param call microtask.luasocket.Call
---@return boolean hasTurn or else its time is up
local function takeTurn(call)
  local line = sending[call.socket]
  if not line then
    lowlevel.setShared(sending, call.socket, true)
    return true
  elseif not call.canSuspend then
    return false
  elseif line == true then
    line = microtask.Channel.new()
    sending[call.socket] = line
  end
  return call:suspend(awaitTurn, line, call:msLeft())
end

---@param call microtask.luasocket.Call
---@param data any
---@param first any
---@param last any
---@return number? last, string? problem, number? lastSent
function sharing.send(call, data, first, last)
  if not call.isSocket then
    return call:try(data, first, last)
  end
  local sender <close> = setmetatable({ call = call, hasTurn = false }, senderMeta)
  senders.add(call.socket)
  call:giveWay()
  sender.hasTurn = takeTurn(call)
  if sender.hasTurn then
    return methods.sendBytes(call, data, first, last)
  end
  -- A send of no bytes checks the arguments, and says where this one would have begun.
  local before, problem, lastSent = call:try(data, first, 0)
  return nil, problem or "timeout", before or lastSent
end

return sharing
