local microtask = require "microtask"
local support = require "spec.support.init"
local worker = require "microtask.worker"

local await, random, sleep = microtask.await, math.random, microtask.sleep
local service = require "spec.support.service"

local EXPECTED = { TimeoutError = true, ClosedError = true, Planned = true }

local WORK = {
  "return ...",
  "await(sleep(math.random(0, 4))) return ...",
  "require('spec.support.service').spin(math.random(0, 3)) return ...",
  "await(sleep(0)) error(require('microtask').newError('Planned', ''))",
  "require('spec.support.service').note('slow to unwind', 3) return ...",
}

--- A call gives its own reply, or fails in one of the ways that were planned.
local function callAtRandom(w, token)
  await(sleep(random(0, 10)))
  local source, ms = WORK[random(#WORK)], random(2) == 1 and random(0, 5) or 60000
  local call = random(4) == 1 and microtask.timeout(ms, worker.run, service.eval, source, { token })
    or microtask.timeout(ms, w.call, w, "eval", source, { token })
  local ok, result = pcall(await, call)
  assert(ok and result[1] == token or EXPECTED[result.name], result)
  return ok and "replied" or result.name
end

local function useAndClose(outcomes)
  local w = worker.spawn "spec.support.service"
  await(random(3) > 1 and w:call "echo")
  local calls = {}
  for token = 1, 30 do
    calls[token] = microtask.spawn(callAtRandom, w, token)
  end
  await(sleep(random(0, 25)))
  await(w:close())
  for _, outcome in ipairs(await(microtask.Promise.all(calls))) do
    outcomes[outcome] = true
  end
end

describe("workers that are cancelled and closed at random times", function()
  it("settle every call with its own reply or a planned failure", function()
    local outcomes, heard <close> = {}, support.heard "suppressedError"
    for seed = 1, 8 do
      math.randomseed(seed)
      await(microtask.map({ outcomes, outcomes, outcomes }, useAndClose))
    end
    assert.same(
      { replied = true, TimeoutError = true, ClosedError = true, Planned = true },
      outcomes
    )
    for _, reason in ipairs(heard) do
      assert.equal("Planned", reason.name)
    end
  end)
end)
