-- `socket.connect`, `select` and `sleep`.

local Call = require "microtask.io.luasocket.call"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local waiting = require "microtask.io.luasocket.waiting"

local default = lowlevel.check.default

local CONSTRUCTORS = { unspec = "tcp", inet = "tcp4", inet6 = "tcp6" }

local functions = {}

---@param value any
---@return boolean
local function isText(value)
  return type(value) == "string" or math.type(value) ~= nil
end

--- As in LuaSocket, the family matters only to a local address.
---@param socket table the module
---@param host any
---@param port any
---@param ownHost any
---@param ownPort any
---@param family any
---@return any client, string? problem
local function connect(socket, host, port, ownHost, ownPort, family)
  local client, problem = socket[ownHost and CONSTRUCTORS[family] or "tcp"]()
  local isOpen = client
  local _ <close> = setmetatable({}, {
    __close = function(_, reason)
      if client and (reason ~= nil or not isOpen) then
        client:close()
      end
    end,
  })
  if isOpen and ownHost then
    isOpen, problem = client:bind(ownHost, ownPort or 0)
  end
  if isOpen then
    isOpen, problem = client:connect(host, port)
  end
  if isOpen then
    return client
  end
  return nil, problem
end

---@param socket any
---@return integer? descriptor nil if it is closed
local function descriptorOf(socket)
  local descriptor = socket.getfd and math.tointeger(socket:getfd())
  return descriptor and descriptor >= 0 and descriptor or nil
end

---@param interests microtask.Interests
---@param sockets any[]?
---@param mode "r"|"w"
---@return any[] open
local function addInterests(interests, sockets, mode)
  local open = {}
  for _, socket in ipairs(sockets or {}) do
    local descriptor = descriptorOf(socket)
    if descriptor then
      interests[descriptor] = (interests[descriptor] or mode) == mode and mode or "rw"
      open[#open + 1] = socket
    end
  end
  return open
end

--- A socket that was closed during the wait counts as ready, since a call on it would not block.
---@param sockets any[]
---@return table closed in the form that `select` gives
local function findClosed(sockets)
  local closed = {}
  for _, socket in ipairs(sockets) do
    if not descriptorOf(socket) then
      closed[#closed + 1] = socket
      closed[socket] = #closed + 0.0
    end
  end
  return closed
end

---@param original function
---@param readers any
---@param writers any
---@param seconds number
---@return any[] readable, any[] writable, "timeout"?
local function selectReady(original, readers, writers, seconds)
  local turn = waiting.findTurn()
  if turn then
    microtask.await(turn)
  end
  local deadline = seconds < 0 and math.huge or lowlevel.programNow() + seconds * 1000
  while true do
    local readable, writable, problem =
      Call.finish("select", 0, pcall(original, readers, writers, 0))
    local ms = deadline - lowlevel.programNow()
    if not problem then
      return readable, writable
    elseif ms <= 0 then
      return readable, writable, problem
    end
    local interests = {}
    readable, writable =
      addInterests(interests, readers, "r"), addInterests(interests, writers, "w")
    waiting.forAny("select on sockets of LuaSocket's", interests, ms)
    readable, writable = findClosed(readable), findClosed(writable)
    if readable[1] or writable[1] then
      return readable, writable
    end
  end
end

--- Each leaves bad arguments to the original, which complains of them.
---@param socket table the module
function functions.replace(socket)
  local realConnect, realSelect, realSleep = socket.connect, socket.select, socket.sleep

  function socket.connect(host, port, ownHost, ownPort, family)
    local areGood = isText(host)
      and isText(port)
      and isText(default(ownHost, ""))
      and isText(default(ownPort, ""))
    if areGood and CONSTRUCTORS[default(family, "unspec")] and lowlevel.canAwait() then
      return connect(socket, host, port, ownHost, ownPort, family)
    end
    return Call.finish("connect", 0, pcall(realConnect, host, port, ownHost, ownPort, family))
  end

  function socket.select(readers, writers, seconds)
    local limit = seconds == nil and -1 or tonumber(seconds)
    if limit and lowlevel.canAwait() then
      return selectReady(realSelect, readers, writers, limit)
    end
    return Call.finish("select", 0, pcall(realSelect, readers, writers, seconds))
  end

  function socket.sleep(seconds)
    local limit = tonumber(seconds)
    if limit and limit == limit and lowlevel.canAwait() then
      microtask.await(microtask.sleep(limit * 1000))
    else
      Call.finish("sleep", 0, pcall(realSleep, seconds))
    end
  end
end

return functions
