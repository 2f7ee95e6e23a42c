-- walk.lua FIRST_SEED COUNT: calls random public functions with random values, also from inside
-- handlers, hooks, `__gc` and `__close`. Errors are expected. A crash or a broken runtime is not.
local command = require("microtask.core").command
local microtask = require "microtask"
local ours = require "microtask.coroutine"
local runner = require("microtask.core").runner
local testing = require "microtask.testing"

local STEPS, POOL_SIZE, MAX_DEPTH = 400, 40, 4
local METHODS = {}
for name in
  ([[andThen catch finally status traceback next throw close run get policy setPolicy enqueue
  checkpoint runOne scope suppress onCompleted terminate stats eval call load bind queue setQueue
  deref register unregister cancel ref unref refresh spawn finish isCancelled onCancel abort onAbort
  send receive acquire]]):gmatch "%S+"
do
  METHODS[#METHODS + 1] = name
end
local WORDS = { "auto", "explicit", "scoped", "uncaughtError", "unhandledRejection", "longTask" }
local ODD_VALUES =
  { 0, 1, -1, 2.5, 0 / 0, math.huge, math.mininteger, false, "", "return 1", io.stdout }

local random = math.random
local pool, fuel, depth, cleanUps, succeeded = {}, 0, 0, {}, 0

local function pick(list)
  return list[random(#list)]
end

local function listFunctions()
  local names, functions = {}, {}
  for name, value in pairs(microtask) do
    names[#names + 1] = type(value) == "function" and name or nil
    for inner in pairs(type(value) == "table" and value or {}) do
      names[#names + 1] = name .. "." .. inner
    end
  end
  table.sort(names)
  for index, name in ipairs(names) do
    local outer, inner = name:match "^(%w+)%.?(%w*)$"
    functions[index] = inner == "" and microtask[outer] or microtask[outer][inner]
  end
  return functions
end
local FUNCTIONS = listFunctions()

local function keep(...)
  for index = 1, math.min(select("#", ...), 3) do
    local value = select(index, ...)
    local kind = type(value)
    if kind == "userdata" or kind == "table" or kind == "function" or kind == "thread" then
      pool[#pool < POOL_SIZE and #pool + 1 or random(POOL_SIZE)] = value
    end
  end
end

local step, anyValue

local function callback(...)
  keep(coroutine.running(), ...)
  local _ <close> = random(4) == 1 and setmetatable({}, { __close = step })
  for _ = 1, random(3) do
    step()
  end
  if fuel > 0 and random(3) == 1 then
    microtask.await(anyValue())
  end
  return (random(6) == 1 and error or select)(1, anyValue())
end

local MAKERS = {
  function()
    return pick(ODD_VALUES)
  end,
  function()
    return pick(WORDS)
  end,
  function()
    return { pick(pool), pick(pool) }
  end,
  function()
    return setmetatable({ andThen = callback }, { __gc = step, __call = callback })
  end,
  function()
    return { [pick { "init", "settled", "before", "after" }] = callback }
  end,
  function()
    return pick { { queue = pick(pool) }, { policy = pick(WORDS) }, { timeLimitMs = 1e4 } }
  end,
  function() end,
}

function anyValue()
  local roll = random(10)
  if fuel <= 0 then
    return nil
  end
  return roll <= 3 and callback or roll <= 7 and pick(pool) or (pick(MAKERS)())
end

local function arguments()
  return table.unpack({ anyValue(), anyValue(), anyValue() }, 1, random(0, 3))
end

local function field(object, name)
  return object[name]
end

local function callMethod()
  local object = pick(pool)
  for _ = 1, #METHODS do
    local ok, method = pcall(field, object, pick(METHODS))
    if ok and method then
      return method(random(8) == 1 and anyValue() or object, arguments())
    end
  end
  return object(arguments())
end

--- The real metatables are hidden from programs, so this goes further than they can.
local function callMetamethod()
  local object = pick(pool)
  local name = pick { "__index", "__newindex", "__close", "__tostring", "__concat" }
  return debug.getmetatable(object)[name](random(2) == 1 and object or anyValue(), arguments())
end

local function meddleWithCoroutine()
  for _ = 1, 8 do
    local thread = pick(pool)
    -- In Lua 5.5 a coroutine may close itself, which jumps over every protected call.
    if type(thread) == "thread" and thread ~= coroutine.running() then
      return pick { coroutine.resume, coroutine.close, ours.resume, ours.close }(
        thread,
        arguments()
      )
    end
  end
  return coroutine.yield()
end

local function callFunction()
  return pick(FUNCTIONS)(arguments())
end

local function callWithCallback()
  return pick(FUNCTIONS)(callback, arguments())
end

local function callInCoroutine()
  if random(2) == 1 then
    return ours.wrap(callback)(arguments())
  end
  return ours.resume(ours.create(pick(FUNCTIONS)), arguments())
end

local function collect()
  collectgarbage "step"
end

local MOVES = { callMethod, callMethod, callMethod, callFunction, callFunction, callWithCallback }
table.move(
  { callWithCallback, callMetamethod, meddleWithCoroutine, callInCoroutine, collect },
  1,
  5,
  #MOVES + 1,
  MOVES
)

local function note(ok, ...)
  succeeded = succeeded + (ok and 1 or 0)
  local first = ...
  local meta = getmetatable(first)
  local name = type(meta) == "table" and meta.__name
  if ok and (name == "Guard" or name == "Handle") then
    cleanUps[#cleanUps + 1] = first
  end
  keep(...)
end

function step()
  if fuel > 0 and depth < MAX_DEPTH then
    fuel, depth = fuel - 1, depth + 1
    note(pcall(pick(MOVES)))
    depth = math.max(depth - 1, 0)
  end
end

local function walk(seed)
  math.randomseed(seed)
  pool = { microtask.defaultQueue, microtask.mainRealm, microtask.Realm.new() }
  keep(microtask.Promise.withResolvers())
  keep(microtask.asyncGenerator(callback)(), microtask.Channel.new(), microtask.async(callback))
  fuel = STEPS
  while fuel > 0 do
    depth = 0
    -- A walk may well make an endless interval, and then run the loop.
    runner.setTimeLimit(2)
    step()
    pcall(microtask.step, 1)
  end
  runner.setTimeLimit()
end

local function assertStillWorks()
  for _, item in ipairs(cleanUps) do
    pcall(item.close or item.cancel, item)
  end
  cleanUps = {}
  microtask.setHook()
  microtask.mainRealm:setQueue(microtask.defaultQueue)
  assert(microtask.currentRealm() == microtask.mainRealm and not microtask.CancelScope.current())
  local queue = microtask.Queue.new { policy = "explicit" }
  local realm = microtask.Realm.new { queue = queue }
  local promise =
    realm:eval "return spawn(function() return await(1) + await(Promise.resolve(2)) end)"
  repeat
  until pcall(queue.checkpoint, queue) and queue:stats().size == 0
  assert(select(2, promise:status()) == 3, "the runtime no longer runs a simple call")
end

local _ <close> = testing.virtualClock()
microtask.on("suppressedError", tostring)
command.closeQuietly()
for seed = tonumber(arg[1]), arg[1] + arg[2] - 1 do
  walk(seed)
  assertStillWorks()
end
print(succeeded)
