-- A build tool: each target waits for those that it needs, and steps share a cache and a few slots.
local microtask = require "microtask"

local Promise, async, await = microtask.Promise, microtask.async, microtask.await

local function newGraph(size)
  local targets = {}
  for number = 1, size do
    local needs = {}
    for index = 1, math.min(number - 1, math.random(0, 12)) do
      needs[index] = math.random(number - 1)
    end
    targets[number] = { name = "unit" .. number, needs = needs, cost = math.random(20) }
  end
  return targets
end

--- An old interface, which takes a callback.
local function readStamp(target, callback)
  microtask.queueMicrotask(function()
    callback(target.cost % 17 == 0 and "unreadable" or nil, #target.name)
  end)
end

local function stampOf(target)
  return Promise.new(function(resolve, reject)
    readStamp(target, function(problem, stamp)
      return problem and reject(problem) or resolve(stamp)
    end)
  end)
end

local function weigh(stamp)
  return stamp * 3 % 11
end

local function buildAll(targets)
  local built, slots, settings = {}, microtask.Semaphore.new(8), Promise.resolve { level = 2 }
  local optionsFor = async(function(target)
    return target.cost > 10 and await(settings).level or 0
  end)
  local cached = async(function(target)
    return target.cost % 3 == 0
  end)
  local compile = async(function(target, inputs)
    local _ <close> = target.cost > 15 and await(slots:acquire()) or nil
    local size = await(optionsFor(target))
    for _, input in ipairs(inputs) do
      size = (size + await(input)) % 1000
    end
    return size
  end)
  local build = async(function(target)
    local inputs = {}
    for index, need in ipairs(target.needs) do
      inputs[index] = built[need]
    end
    await(Promise.all(inputs))
    local stamp = await(stampOf(target):andThen(weigh):andThen(weigh):catch(string.len))
    return await(cached(target)) and stamp or await(compile(target, inputs))
  end)
  for number, target in ipairs(targets) do
    built[number] = build(target)
  end
  return await(Promise.allSettled(built))
end

return function()
  math.randomseed(2)
  for _ = 1, 400 do
    local targets = newGraph(math.random(50, 400))
    assert(#buildAll(targets) == #targets)
  end
end
