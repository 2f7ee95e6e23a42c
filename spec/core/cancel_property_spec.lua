-- Random trees of scopes, cancelled at random ticks, must keep every invariant.
local microtask = require "microtask"
local support = require "spec.support.init"
local testing = require "microtask.testing"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local random, defer = math.random, support.defer

local PERMITS = 2
local SEEDS = tonumber(os.getenv "MICROTASK_SEEDS") or 1000

--- What one run has done. A `scope` below has a count of its open variables, and a parent.
local world

local actions

local function act(depth, scope)
  local function adjust(change)
    local each = scope
    while each do
      each.open, each = each.open + change, each.parent
    end
  end
  local isClosed = false
  adjust(1)
  local _ <close> = defer(function()
    world.violation = isClosed and "closed twice" or world.violation
    isClosed = true
    if random(4) == 1 then
      await(microtask.shield(await, microtask.detach(microtask.sleep, random(3))))
    end
    adjust(-1)
  end)
  for _ = 1, random(2) do
    actions[random(depth > 0 and #actions or actions.leaves)](depth - 1, scope)
  end
end

--- Runs `open(inner)`, whose promise is a scope's, and checks that scope as it settles.
local function inScope(parent, open)
  local inner = { open = 0, parent = parent }
  local promise = open(inner)
  -- The hook below looks at it in the very tick that it settles.
  world.scopes[promise] = inner
  return await(promise)
end

local function caught(ok, reason)
  if not ok and microtask.isCancellation(reason) then
    error(reason, 0)
  elseif not ok then
    world.seen[reason] = true
  end
end

local function afterTicks(ticks, fn)
  microtask.queueMicrotask(ticks == 0 and fn or function()
    afterTicks(ticks - 1, fn)
  end)
end

local function atRandomTime(fn)
  microtask.setTimeout(afterTicks, random(0, 6), random(0, 4), fn)
  if random(4) == 1 then
    afterTicks(random(0, 8), fn)
  end
end

local function receive(promise)
  local message = await(promise)
  world.received[message] = (world.received[message] or 0) + 1
end

actions = {
  leaves = 7,
  function()
    await(random(2) == 1 and microtask.sleep(random(5)) or nil)
  end,
  function()
    await(support.never())
  end,
  function()
    local message = {}
    await(world.channels[random(2)]:send(message))
    world.sent[message] = true
  end,
  function()
    receive(world.channels[random(2)]:receive())
  end,
  function()
    receive(microtask.Channel.select(world.channels))
  end,
  function()
    local _ <close> = await(world.semaphore:acquire())
    await(microtask.sleep(random(3)))
  end,
  function()
    if random(2) == 1 then
      local failure = { isFailure = true }
      world.raised[failure] = true
      error(failure)
    end
  end,
  function(depth, scope)
    inScope(scope, function(inner)
      return microtask.group(function(g)
        for _ = 1, random(3) do
          g:spawn(act, depth, inner)
        end
        atRandomTime(function()
          g:cancel { isCancel = true }
        end)
      end)
    end)
  end,
  function(depth, scope)
    caught(pcall(inScope, scope, function(inner)
      return microtask.timeout(random(0, 8), act, depth, inner)
    end))
  end,
  function(depth)
    await(microtask.shield(microtask.timeout, random(8), act, depth))
  end,
  function(depth, scope)
    local calls = { spawn(act, depth, scope), spawn(act, depth, scope) }
    for _, call in ipairs(calls) do
      call:catch(function(reason)
        world.seen[reason] = true
      end)
    end
    pcall(await, Promise[({ "all", "any", "race" })[random(3)]](calls))
    await(Promise.allSettled(calls))
  end,
  function(depth, scope)
    local generator = microtask.asyncGenerator(function()
      for index = 1, 2 do
        microtask.yield(act(depth, scope) or index)
      end
    end)
    for _ in microtask.each(generator()) do
      act(depth, scope)
    end
  end,
}

local function checkMessages()
  for _, channel in ipairs(world.channels) do
    channel:close()
    for message in microtask.each(channel) do
      receive(message)
    end
  end
  for message in pairs(world.sent) do
    assert(world.received[message] == 1, "a message was lost or doubled")
  end
  for message in pairs(world.received) do
    assert(world.sent[message], "a message arrived although its send failed")
  end
end

--- An inner timeout is a failure like any other to the scopes around it.
local function isOnlyCancellation(reason)
  for _, item in ipairs(reason.errors or {}) do
    if not isOnlyCancellation(item) then
      return false
    end
  end
  return reason.isCancel or reason.errors ~= nil
end

local function runWorld()
  world = { sent = {}, received = {}, raised = {}, seen = {}, scopes = {} }
  world.channels = { microtask.Channel.new(0), microtask.Channel.new(1) }
  world.semaphore = microtask.Semaphore.new(PERMITS)
  local suppressed <close> = support.heard "suppressedError"
  local root = { open = 0 }
  caught(pcall(await, microtask.timeout(random(5, 30), act, 4, root)))
  microtask.run()

  assert(not world.violation, world.violation)
  assert(root.open == 0, "a variable was never closed")
  assert(#microtask.inspect() == 0, "something still waits")
  checkMessages()
  for count = 1, PERMITS + 1 do
    assert((world.semaphore:acquire():status() == "fulfilled") == (count <= PERMITS), "permits")
  end
  local reported = {}
  for _, reason in ipairs(suppressed) do
    assert(not reported[reason], "a reason was suppressed twice")
    assert(not isOnlyCancellation(reason), "a cancellation was reported")
    reported[reason] = true
  end
  for failure in pairs(world.raised) do
    assert(world.seen[failure] or reported[failure], "a failure was lost")
  end
end

describe("random trees of scopes", function()
  it("close everything in time, and lose no message, permit or failure", function()
    local _ <close> = testing.virtualClock()
    local _ <close> = defer(microtask.promiseHooks {
      settled = function(promise)
        local scope = world.scopes[promise]
        if scope and scope.open > 0 then
          world.violation = "a scope settled before its variables were closed"
        end
      end,
    })
    for seed = 1, SEEDS do
      math.randomseed(seed)
      local ok, problem = pcall(runWorld)
      assert(ok, ("seed %d: %s"):format(seed, tostring(problem)))
    end
  end)
end)
