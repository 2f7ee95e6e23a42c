-- A game's scripts: actors that wait for frames, messages and each other, one in a plug-in.
local microtask = require "microtask"

local Promise, await, each = microtask.Promise, microtask.await, microtask.each

local FRAMES = 300

local PLUGIN = [[
  return async(function(nextFrame, frames)
    local score = 0
    for frame = 1, frames do
      score = score + await(Promise.resolve(frame):andThen(math.abs))
      await(nextFrame())
    end
    return score
  end)
]]

local route = microtask.asyncGenerator(function(steps)
  for step = 1, steps do
    microtask.yield { x = math.cos(step / 9), y = math.sin(step / 9) }
  end
end)

local function walk(actor, world)
  for direction in each(route(FRAMES)) do
    actor.x, actor.y = actor.x + direction.x * actor.speed, actor.y + direction.y * actor.speed
    if math.random(8) == 1 then
      await(world.events:send { kind = "moved", actor = actor })
    end
    await(world.frame)
  end
end

local function attack(actor, world)
  await(world.frame)
  assert(actor.speed > 0.2, "missed")
  return actor.speed
end

local function fight(actor, world)
  while true do
    local ok, damage = pcall(await, microtask.timeout(1000, attack, actor, world))
    actor.health = actor.health - (ok and damage or 0)
    await(Promise.race { world.frame, world.frame:andThen(tostring) })
  end
end

local function playFrames(world)
  for frame = 1, FRAMES + 50 do
    local advance = world.advance
    world.frame, world.advance = Promise.withResolvers()
    advance(frame)
    for _ = 1, 20 do
      microtask.queueMicrotask(function()
        world.particles = world.particles + 1
      end)
    end
    microtask.clearTimeout(microtask.setTimeout(error, 5000))
    await(frame % 50 == 0 and microtask.sleep(1) or microtask.nextTurn())
  end
end

local function playLevel()
  local world = { events = microtask.Channel.new(16), particles = 0, moves = 0 }
  world.frame, world.advance = Promise.withResolvers()
  local realm <close> = microtask.Realm.new()
  await(microtask.group(function(level)
    for number = 1, 100 do
      local actor = { x = 0, y = 0, speed = math.random(), health = 100 }
      level:spawn(number % 5 == 0 and fight or walk, actor, world)
    end
    level:spawn(function()
      for event in each(world.events) do
        world.moves = world.moves + (event.kind == "moved" and 1 or 0)
      end
    end)
    level:spawn(realm:eval(PLUGIN), microtask.nextTurn, FRAMES)
    playFrames(world)
    level:cancel()
  end))
  assert(world.moves > 0)
end

return function()
  math.randomseed(3)
  for _ = 1, 6 do
    playLevel()
  end
end
