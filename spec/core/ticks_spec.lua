-- Tick 0 is synchronous code, and tick n the nth generation of jobs. The figures are V8's.
local microtask = require "microtask"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local asyncGenerator, yield, each = microtask.asyncGenerator, microtask.yield, microtask.each

--- Calls `action(mark)`, and returns the ticks at which `mark` was called.
local function ticksOf(action)
  local tick, marks = 0, {}
  local function count()
    tick = tick + 1
    if tick < 20 then
      microtask.queueMicrotask(count)
    end
  end
  microtask.queueMicrotask(count)
  action(function()
    marks[#marks + 1] = tick
  end)
  microtask.run()
  return marks
end

local function tickOf(makePromise, ...)
  local argument = ...
  return ticksOf(function(mark)
    makePromise(argument):andThen(mark, mark)
  end)[1]
end

local function returning(x)
  return function()
    return x
  end
end

local function thenable()
  return {
    andThen = function(_, resolve)
      resolve(1)
    end,
  }
end

local function combining(name)
  return function(x)
    return Promise[name] { x }
  end
end

local function pausedGenerator()
  local generator = asyncGenerator(yield)(1)
  generator:next()
  microtask.run()
  return generator
end

describe("ticks for a value, a settled promise and a thenable", function()
  local function row(name, expected, makePromise)
    it(name, function()
      local ticks = {}
      for index, x in ipairs { 1, Promise.resolve(1), thenable() } do
        ticks[index] = tickOf(makePromise, x)
      end
      assert.same(expected, ticks)
    end)
  end

  it("await resumes", function()
    for x, expected in pairs { [1] = 1, [Promise.resolve(1)] = 1, [thenable()] = 2 } do
      local ticks = ticksOf(function(mark)
        spawn(function()
          mark(await(x))
        end)
      end)
      assert.same({ expected }, ticks)
    end
  end)

  row("Promise.resolve", { 1, 1, 2 }, Promise.resolve)
  row("resolve in an executor", { 1, 3, 2 }, function(x)
    return Promise.new(function(resolve)
      resolve(x)
    end)
  end)
  row("async return", { 1, 3, 2 }, function(x)
    return spawn(returning(x))
  end)
  row("Promise.try", { 1, 3, 2 }, function(x)
    return Promise.try(returning(x))
  end)
  row("async return await", { 2, 2, 3 }, function(x)
    return spawn(await, x)
  end)
  row("a handler returns", { 2, 4, 3 }, function(x)
    return Promise.resolve():andThen(returning(x))
  end)
  row("a finally callback returns", { 4, 4, 5 }, function(x)
    return Promise.resolve():finally(returning(x))
  end)
  for _, name in ipairs { "all", "allSettled", "any", "race" } do
    row(name .. " of one", { 2, 2, 3 }, combining(name))
  end
  row("a generator yields", { 2, 2, 3 }, function(x)
    return asyncGenerator(yield)(x):next()
  end)
  row("a generator returns", { 2, 2, 3 }, function(x)
    return asyncGenerator(returning(x))():next()
  end)
  local paused = {}
  setup(function()
    paused = { pausedGenerator(), pausedGenerator(), pausedGenerator() }
  end)
  row("a paused generator is closed", { 2, 2, 3 }, function(x)
    return table.remove(paused):close(x)
  end)
end)

describe("ticks", function()
  it("a thenable's method is read at 0 and called at 1", function()
    local ticks = ticksOf(function(mark)
      local object = { andThen = mark }
      Promise.resolve(object)
      object.andThen = error
    end)
    assert.same({ 1 }, ticks)
  end)

  it("an outcome with no handler passes through at 2", function()
    assert.equal(2, tickOf(Promise.resolve(1).catch, Promise.resolve(1)))
    assert.equal(
      2,
      tickOf(function()
        return Promise.reject("no"):andThen(error)
      end)
    )
  end)

  it("a value that passes through is resolved again", function()
    local object = {}
    local passed = Promise.resolve(object):catch(error)
    object.andThen = thenable().andThen
    assert.equal(1, await(passed))
  end)

  it("empty combinators settle at 1, but race never does", function()
    assert.equal(1, tickOf(Promise.all, {}))
    assert.equal(1, tickOf(Promise.allSettled, {}))
    assert.equal(1, tickOf(Promise.any, {}))
    assert.is_nil(tickOf(Promise.race, {}))
  end)

  it("a promise resolved with itself, and a combinator with no list, reject at 1", function()
    local promise, resolve = Promise.withResolvers()
    resolve(promise)
    for _, rejected in ipairs { promise, Promise.all(), Promise.race(5) } do
      assert.equal("TypeError", select(2, rejected:status()).name)
      rejected:catch(function() end)
    end
    assert.equal(1, tickOf(returning(promise)))
    assert.equal(1, tickOf(Promise.any))
  end)

  it("next on an idle generator runs the body at 0", function()
    local ticks = ticksOf(function(mark)
      asyncGenerator(mark)():next()
    end)
    assert.same({ 0 }, ticks)
  end)

  it("a generator that ends with no value, or throws, settles at 1", function()
    for _, body in ipairs { function() end, error } do
      local generator = asyncGenerator(body)()
      assert.equal(1, tickOf(generator.next, generator))
    end
  end)

  it("closing a generator at a yield starts its clean-up at 1, and ends at 2", function()
    local onClose
    local generator = asyncGenerator(function()
      local _ <close> = setmetatable({}, {
        __close = function()
          onClose()
        end,
      })
      yield(1)
    end)()
    microtask.run(generator.next, generator)
    local ticks = ticksOf(function(mark)
      onClose = mark
      generator:close():andThen(mark)
    end)
    assert.same({ 1, 2 }, ticks)
  end)

  local twoYields = asyncGenerator(function()
    yield(1)
    yield(2)
  end)

  it("four requests queued on two yields settle at 2, 3, 3, 3", function()
    local ticks = ticksOf(function(mark)
      local generator = twoYields()
      for _ = 1, 4 do
        generator:next():andThen(mark)
      end
    end)
    assert.same({ 2, 3, 3, 3 }, ticks)
  end)

  local function ticksOfLoop(source)
    return ticksOf(function(mark)
      spawn(function()
        for _ in each(source) do
          mark()
        end
        mark()
      end)
    end)
  end

  it("each over a list of two runs at 2 and 4, and exits at 6", function()
    assert.same({ 2, 4, 6 }, ticksOfLoop { 1, 2 })
  end)

  it("each over a generator of two runs at 2 and 4, and exits at 5", function()
    assert.same({ 2, 4, 5 }, ticksOfLoop(twoYields()))
  end)
end)
