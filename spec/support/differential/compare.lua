-- Compares our order with Node's: compare.lua FIRST_SEED COUNT [MODE]. Exits 1 at a difference.
local generate = require "spec.support.differential.generate"
local microtask = require "microtask"

local Promise = microtask.Promise

local TICKS, BATCH = 12, 5000
local log, saved

local function show(value)
  if type(value) == "string" then
    return value:find "is nil, which would end the loop" and "nil item" or value
  elseif type(value) ~= "table" then
    return tostring(value)
  elseif value.name then
    return value.errors and "Aggregate" .. show(value.errors) or value.name
  elseif value.status then
    return value.status .. ":" .. show(value.value or value.reason)
  elseif value.done ~= nil then
    return tostring(value.done) .. ":" .. show(value.value)
  end
  local items = {}
  for index = 1, value.n or #value do
    items[index] = show(value[index])
  end
  return "[" .. table.concat(items, ",") .. "]"
end

local function note(value)
  log[#log + 1] = show(value)
end

local env = setmetatable({ note = note, error = error, pcall = pcall, select = select }, {
  __index = microtask,
})

function env.save(promise)
  saved[#saved + 1] = promise
  return promise
end

function env.recall(n)
  return #saved > 0 and saved[n % #saved + 1] or Promise.resolve(n)
end

function env.watch(promise)
  promise:andThen(note, function(reason)
    note("!" .. show(reason))
  end)
end

function env.defer(fn)
  return setmetatable({}, { __close = fn })
end

local function countTicks(tick)
  note("t" .. tick)
  if tick < TICKS then
    microtask.queueMicrotask(function()
      countTicks(tick + 1)
    end)
  end
end

microtask.on("unhandledRejection", function(reason)
  note("unhandled:" .. show(reason))
end)
microtask.on("rejectionHandled", function(promise)
  note("handled:" .. show((select(2, promise:status()))))
end)
microtask.on("suppressedError", function() end)

-- Each takes a program down other paths of the core, and must leave its order alone.
local MODES = {
  plain = function(program)
    program()
  end,
  context = function(program)
    microtask.AsyncLocal.new():run(1, program)
  end,
  scope = function(program)
    microtask.CancelScope.new():spawn(program)
  end,
  besideRealm = function(program)
    local realm = microtask.Realm.new { timeLimitMs = 1000 }
    program()
    return realm
  end,
  realm = function(program)
    microtask.Realm.new():call(program)
  end,
  traced = function(program)
    local recording = require("microtask.trace").start()
    program()
    return recording
  end,
}

local function logOf(source, mode)
  local program, guard = assert(load(source, "=program", "t", env)), nil
  log, saved = {}, {}
  microtask.setImmediate(function()
    countTicks(0)
    guard = MODES[mode](program)
  end)
  microtask.run()
  local _ <close> = guard
  return table.concat(log, " ")
end

local function compareBatch(first, last, mode)
  local path, sources = os.tmpname(), {}
  local file = assert(io.open(path, "w"))
  for seed = first, last do
    sources[seed] = { generate(seed) }
    file:write((sources[seed][2]:gsub("\n", " ")), "\n")
  end
  file:close()
  local node <close> = assert(io.popen("node spec/support/differential/run.js " .. path))
  local _ <close> = env.defer(function()
    os.remove(path)
  end)
  for seed = first, last do
    local lua, js = table.unpack(sources[seed])
    local ours, theirs = logOf(lua, mode), node:read "l"
    if ours ~= theirs then
      local report = "seed %d differs\n-- Lua\n%s\n// JavaScript\n%s\nours: %s\nNode: %s"
      return report:format(seed, lua, js, ours, theirs)
    end
  end
end

local first, count, mode = math.tointeger(arg[1]), math.tointeger(arg[2]), arg[3] or "plain"
for start = first, first + count - 1, BATCH do
  local difference = compareBatch(start, math.min(start + BATCH, first + count) - 1, mode)
  if difference then
    print(difference)
    os.exit(1)
  end
end
print(count .. " programs agree")
