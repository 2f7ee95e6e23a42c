-- A worker replaces three functions of `coroutine`, so that it can be stopped inside one. Each case
-- runs here and there, and must give the same.
local microtask = require "microtask"
local worker = require "microtask.worker"

local await = microtask.await

local CASES = {
  ["passes values both ways"] = [[
    local next = coroutine.wrap(function(...) return "end", coroutine.yield(...) end)
    return table.pack(next(1, nil, 3, nil)), table.pack(next(false, nil))]],
  ["passes no values"] = [[return select("#", coroutine.wrap(function() end)())]],
  ["adds the caller's place to a wrapped error"] = [[
    local fail = coroutine.wrap(error)
    return { pcall(function() fail "a" end) }, { pcall(function() fail() end) }]],
  ["leaves an error that is no string alone"] = [[return pcall(coroutine.wrap(error), { 1 })]],
  ["closes a wrapped coroutine that fails"] = [[
    return pcall(coroutine.wrap(function()
      local _ <close> = setmetatable({}, { __close = function(_, e) error(e .. " again") end })
      error "once"
    end))]],
  ["refuses to resume the running coroutine"] = [[
    local again
    again = coroutine.wrap(function()
      return { pcall(again) }, coroutine.resume(coroutine.running())
    end)
    return again()]],
  ["names itself in a bad argument's error"] = [[
    return { pcall(function() coroutine.resume(1) end) },
      { pcall(function() coroutine.wrap() end) }, { pcall(function() coroutine.close "a" end) }]],
  ["closes a coroutine in each state"] = [[
    local new, failed = coroutine.create(print), coroutine.create(error)
    local suspended = coroutine.create(coroutine.yield)
    coroutine.resume(failed, "a") coroutine.resume(suspended)
    return { coroutine.close(new) }, { coroutine.close(failed) }, { coroutine.close(suspended) },
      coroutine.wrap(function()
        return coroutine.wrap(pcall)(coroutine.close, (coroutine.running()))
      end)()]],
  ["closes itself, where Lua allows that"] = [[
    return { coroutine.resume(coroutine.create(function() coroutine.close() end)) },
      { coroutine.resume(coroutine.create(function() coroutine.close(coroutine.running()) end)) }]],
}

local function evaluate(source)
  return table.pack(assert(load(source, "=case"))())
end

describe("a worker's coroutine library", function()
  for name, source in pairs(CASES) do
    it(name, function()
      assert.same(evaluate(source), await(worker.run(evaluate, source)))
    end)
  end

  for name, step in pairs {
    wrap = "coroutine.wrap(nest)()",
    resume = "coroutine.resume(coroutine.create(nest))",
  } do
    it("nests as deep by " .. name, function()
      local source = ([[local depth = 0
        local function nest() depth = depth + 1 %s end
        pcall(nest)
        return depth]]):format(step)
      assert.is_true(await(worker.run(evaluate, source))[1] > 0.9 * evaluate(source)[1])
    end)
  end
end)
