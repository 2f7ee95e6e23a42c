-- The calls that write one path take turns, in the order that they were made.
--
-- A write takes several turns of the loop, so a program that begins one in each frame would queue
-- them without end. Therefore the call whose turn it is may carry the data of those behind it.

local microtask = require "microtask"

local await = microtask.await

---@class (private) microtask.Turn
---@field line {lock: microtask.Semaphore, last: microtask.Turn?}
---@field kind string? calls of one kind can be done as one
---@field data string?
---@field permit microtask.Promise
---@field next microtask.Turn?
---@field wasCarried microtask.Promise? once another has taken its data: whether that one succeeded

--- A line lasts while a call refers to it.
local lines = setmetatable({}, { __mode = "v" })

local turnMeta = {}

--- The line may refer to a turn for long after it has ended, and must not keep its data.
---@param turn microtask.Turn
function turnMeta.__close(turn)
  turn.data = nil
end

---@param key string
---@param kind string?
---@param data string?
---@return microtask.Turn
local function join(key, kind, data)
  local line = lines[key] or { lock = microtask.Semaphore.new(1) }
  local turn = { line = line, kind = kind, data = data, permit = line.lock:acquire() }
  if line.last then
    line.last.next = turn
  end
  lines[key], line.last = line, turn
  return setmetatable(turn, turnMeta)
end

---@param turn microtask.Turn
---@param outcome microtask.Promise
---@return string[] data its own, and that of the calls of its kind that wait right behind it
local function gather(turn, outcome)
  local data, other = { turn.data }, turn.next
  while other and other.kind == turn.kind and not other.wasCarried do
    if other.permit:status() == "pending" then
      data[#data + 1], other.wasCarried = other.data, outcome
    end
    other = other.next
  end
  return data
end

--- If it fails with the data of others, which may be the cause, each call is left to try alone.
---@param turn microtask.Turn
---@param write fun(gather: fun(): string[])
local function lead(turn, write)
  local outcome, settle = microtask.Promise.withResolvers()
  local count = 1
  local ok, reason = pcall(write, function()
    local data = gather(turn, outcome)
    count = #data
    return data
  end)
  settle(ok)
  if not ok and (count == 1 or microtask.isCancelled()) then
    error(reason, 0)
  elseif not ok then
    write(function()
      return { turn.data }
    end)
  end
end

--- Awaits the call's turn, and then calls `write`, unless an earlier call has done its work.
---@param key string
---@param write fun(gather: fun(): string[]) must write all that it gathers, or nothing
---@param kind? string
---@param data? string
return function(key, write, kind, data)
  local turn <close> = join(key, kind, data)
  local hasTurn, result = pcall(await, turn.permit)
  local _ <close> = hasTurn and result or nil
  if turn.wasCarried and await(microtask.shield(await, turn.wasCarried)) then
    return
  elseif not hasTurn then
    error(result, 0)
  end
  lead(turn, write)
end
