-- The calls that write one path take turns, in the order that they were made.
--
-- Each call is an operation, whose work runs outside its caller's realm. Closing a realm stops even
-- its shielded calls, and so would leave a file half written.
--
-- A write takes several turns of the loop, so a program that begins one in each frame would queue
-- them without end. Therefore the call whose turn it is may carry the data of those behind it.

local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"

local FINISHES_AT_EXIT = { finishesAtExit = true }

---@class microtask.Turn: microtask.FifoEntry
---@field data string?
---@field stopAtExit fun() for work that may never end, such as a write to a FIFO
---@field package write fun(turn: microtask.Turn)
---@field package kind string? calls of one kind can be done as one
---@field package line microtask.Fifo? the calls behind it, for as long as it may carry their data
---@field package group microtask.Turn[] itself, and those whose data it carries
---@field package scope microtask.CancelScope? of its work, once that has begun
---@field package cancellation {reason: any}?
---@field package resolve function
---@field package reject function
local Turn = {}
local turnMeta = { __index = Turn }

--- The calls that wait, for each path that is being written.
---@type table<string, microtask.Fifo>
local lines = {}

--- The work must then write all of this data, or none.
---@return string[] data its own, and that of the calls of its kind that wait right behind it
function Turn:gather()
  local data, line = { self.data }, self.line
  while line and line.count > 0 and line.next.kind == self.kind do
    local other = line:take()
    table.insert(self.group, other)
    table.insert(data, other.data)
  end
  return data
end

---@param turn microtask.Turn
local function awaitWork(turn)
  if turn.cancellation then
    error(turn.cancellation.reason, 0)
  end
  local scope, ended = microtask.CancelScope.new()
  turn.scope = scope
  scope:finish(scope:spawn(turn.write, turn))
  microtask.await(ended)
end

--- If it fails with the data of others, which may be the cause, each call tries again alone.
---@param turn microtask.Turn
---@param line microtask.Fifo?
local function perform(turn, line)
  turn.line, turn.group = line, { turn }
  local ok, reason = pcall(awaitWork, turn)
  local group = turn.group
  for _, member in ipairs(group) do
    if ok then
      member.resolve()
    elseif #group > 1 then
      perform(member)
    else
      member.reject(reason)
    end
  end
end

---@param key string
---@param line microtask.Fifo
local function serve(key, line)
  for turn in line.take, line do
    perform(turn, line)
  end
  lines[key] = nil
end

---@param key string
---@param turn microtask.Turn
---@return fun(reason: any): boolean stop
local function join(key, turn)
  local line = lines[key] or lowlevel.newFifo()
  line:push(turn)
  if not lines[key] then
    lowlevel.setShared(lines, key, line)
    lowlevel.callOutside(microtask.spawn, serve, key, line)
  end
  return function(reason)
    turn.cancellation = { reason = reason }
    if turn.scope then
      turn.scope:cancel(reason)
    end
    return not line:remove(turn)
  end
end

--- Calls `write` in the call's turn, unless an earlier call has done its work by then.
---@param path string
---@param write fun(turn: microtask.Turn)
---@param options {kind: string?, data: string?, key: string?} `key` by default is the path
---@return microtask.Promise
return function(path, write, options)
  return lowlevel.operation("write " .. path, function(resolve, reject, stopAtExit)
    local turn = {
      write = write,
      kind = options.kind,
      data = options.data,
      line = nil,
      group = nil,
      scope = nil,
      stopAtExit = stopAtExit,
      resolve = resolve,
      reject = reject,
    }
    return join(options.key or path, setmetatable(turn, turnMeta))
  end, FINISHES_AT_EXIT)
end
