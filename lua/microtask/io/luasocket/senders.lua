-- Which scopes have sent on each stream socket. A `receive` that one of them gives up leaves a
-- reply on its way, which the socket's next user would take for its own.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local MIN_LIMIT = 8

--- A scope that has ended belongs to its parent. So a send is kept as a function that calls in its
--- context, where the runtime can say which scope that is by now.
---@class microtask.luasocket.Senders
---@field contexts table<any, fun(fn: function, ...): any> by the owner that each had
---@field count integer
---@field limit integer the count at which those with one owner are merged

---@type table<userdata, microtask.luasocket.Senders>
local bySocket = setmetatable({}, { __mode = "k" })

local senders = {}

--- Outside every scope, code is cancelled together with its realm.
---@return any
local function currentOwner()
  return microtask.CancelScope.current() or microtask.currentRealm()
end

--- A connection may outlive millions of scopes, and must not keep them all.
---@param list microtask.luasocket.Senders
local function merge(list)
  local contexts, count = {}, 0
  for _, inContext in pairs(list.contexts) do
    local owner = inContext(currentOwner)
    if not (contexts[owner] or inContext(microtask.isCancelled)) then
      contexts[owner], count = inContext, count + 1
    end
  end
  list.contexts, list.count, list.limit = contexts, count, 2 * count + MIN_LIMIT
end

--- Notes that the current scope is sending.
---@param socket userdata
function senders.add(socket)
  local list, owner = bySocket[socket], currentOwner()
  if not list then
    list = { contexts = {}, count = 0, limit = MIN_LIMIT }
    lowlevel.setShared(bySocket, socket, list)
  end
  if not list.contexts[owner] then
    if list.count >= list.limit then
      merge(list)
    end
    list.count = list.count + 1
  end
  list.contexts[owner] = lowlevel.captureContext()
end

--- Whether the current scope has sent, or any other that this reason has cancelled.
---@param socket userdata
---@param reason any
---@return boolean
function senders.areStoppedBy(socket, reason)
  local list, owner = bySocket[socket], currentOwner()
  for _, inContext in pairs(list and list.contexts or {}) do
    if inContext(currentOwner) == owner or inContext(microtask.isCancellation, reason) then
      return true
    end
  end
  return false
end

return senders
