-- The methods that read and write.

local Call = require "microtask.io.luasocket.call"
local posix = require "microtask.io.posix"
local setShared = require("microtask.lowlevel").setShared
local waiting = require "microtask.io.luasocket.waiting"

--- What a cancelled `receive` had taken from each socket. The next one begins with it.
---@type table<userdata, string>
local unread = setmetatable({}, { __mode = "k" })

local methods = {}

--- Keeps `close` and `dirty` true to what is done here.
---@param class table<string, any>
---@param originals table<string, function>
function methods.replaceBookkeeping(class, originals)
  function class.close(socket)
    waiting.noteClosed(Call.finish("close", 1, pcall(originals.getfd, socket)))
    unread[socket] = nil
    return originals.close(socket)
  end
  function class.dirty(socket)
    return Call.finish("dirty", 1, pcall(originals.dirty, socket)) or unread[socket] ~= nil
  end
end

--- Takes a byte if there is one, without waiting, and leaves it for the next `receive`.
---@param call microtask.luasocket.Call of `receive`, on a socket that is not dirty
---@return boolean isFound a byte has come, or the end
function methods.lookAhead(call)
  call.canSuspend = true
  local byte, problem = call:try(1)
  setShared(unread, call.socket, byte)
  return not (problem == "timeout" or problem == "wantread")
end

--- For a method that does all of its work or none.
---@param mode "r"|"w"
---@return microtask.luasocket.Method
local function repeating(mode)
  return function(call, ...)
    call:giveWay()
    local results
    repeat
      results = table.pack(call:try(...))
    until results[1] or not call:wait(results[2], mode)
    return table.unpack(results, 1, results.n)
  end
end

methods.read, methods.write = repeating "r", repeating "w"

---@param call microtask.luasocket.Call
---@param data any
---@param first any
---@param last any
---@return number? last, string? problem, number? lastSent
function methods.sendBytes(call, data, first, last)
  local result, problem, lastSent = call:try(data, first, last)
  while not result and call:wait(problem, "w") do
    result, problem, lastSent = call:try(data, lastSent + 1, last)
  end
  return result, problem, lastSent
end

--- A `receive` that takes several tries. Its items are the pieces so far, without the prefix.
---@class microtask.luasocket.Receipt: {[integer]: string}
---@field socket any
---@field wanted number|"*l"|"*a" a number counts the bytes that are still missing

local receiptMeta = {}

---@param receipt microtask.luasocket.Receipt
---@param reason any
function receiptMeta.__close(receipt, reason)
  if reason ~= nil and receipt[1] then
    setShared(unread, receipt.socket, table.concat(receipt))
  end
end

---@param receipt microtask.luasocket.Receipt
---@param piece string
local function addPiece(receipt, piece)
  receipt[#receipt + 1] = piece ~= "" and piece or nil
  if math.type(receipt.wanted) then
    receipt.wanted = receipt.wanted - #piece
  end
end

---@param receipt microtask.luasocket.Receipt
---@return boolean isComplete
local function takeUnread(receipt)
  local bytes, wanted = unread[receipt.socket], receipt.wanted
  local last = wanted == "*l" and bytes:find("\n", 1, true)
  if math.type(wanted) and wanted <= #bytes then
    last = math.max(wanted --[[@as integer]], 0)
  end
  unread[receipt.socket] = last and last < #bytes and bytes:sub(last + 1) or nil
  local piece = bytes:sub(1, last or -1)
  addPiece(receipt, wanted == "*l" and piece:gsub("[\r\n]", "") or piece)
  return last and true or false
end

--- "*a" succeeds at the end of the stream if it has read anything, in whichever try. LuaSocket has
--- the same word for a reset, which fails it, so the system is asked first.
---@param call microtask.luasocket.Call
---@param receipt microtask.luasocket.Receipt
---@return string? problem
local function receiveRest(call, receipt)
  local problem
  repeat
    local mayEnd = receipt.wanted == "*a" and receipt[1] and call:descriptor() >= 0
    mayEnd = mayEnd and not posix.hasFailed(call:descriptor())
    local bytes, partial
    bytes, problem, partial = call:try(receipt.wanted)
    addPiece(receipt, bytes or partial)
    if mayEnd and problem == "closed" and partial == "" then
      return nil
    end
  until not call:wait(problem, "r")
  return problem
end

---@param pattern any
---@param prefix any
---@return number|"*l"|"*a"|nil wanted nil if LuaSocket would refuse either
local function findWanted(pattern, prefix)
  local count = tonumber(pattern)
  if not (type(prefix) == "string" or math.type(prefix)) then
    return nil
  elseif count then
    return count >= 0 and math.floor(count) - #tostring(prefix) or nil
  end
  if pattern == nil then
    return "*l"
  end
  return type(pattern) == "string" and pattern:match "^%*[la]" or nil
end

---@param call microtask.luasocket.Call
---@param pattern any
---@param prefix any
---@return string? bytes, string? problem, string? partial
function methods.receiveBytes(call, pattern, prefix)
  local socket = call.socket
  local wanted = findWanted(pattern, prefix == nil and "" or prefix)
  local isInPrefix = math.type(wanted) and wanted <= 0 and (prefix or "") ~= ""
  if not wanted or isInPrefix or not (call.canSuspend or unread[socket]) then
    return call:try(pattern, prefix)
  end
  local receipt <close> = setmetatable({ socket = socket, wanted = wanted }, receiptMeta)
  local isComplete = unread[socket] and takeUnread(receipt)
  local problem = not isComplete and receiveRest(call, receipt)
  local bytes = (prefix or "") .. (receipt[2] and table.concat(receipt) or receipt[1] or "")
  if problem then
    return nil, problem, bytes
  end
  return bytes, nil, nil
end

return methods
