local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local asyncGenerator, yield, each = microtask.asyncGenerator, microtask.yield, microtask.each
local defer, raises, reasonOf = support.defer, support.raises, support.reasonOf

local count = asyncGenerator(function(limit, onClose)
  local _ <close> = onClose and defer(onClose)
  for index = 1, limit do
    yield(index)
  end
  return "end"
end)

local function collect(source)
  local items = {}
  for item in each(source) do
    items[#items + 1] = item
  end
  return items
end

describe("an async generator", function()
  it("answers queued requests in order, and then stays done", function()
    local generator = count(1)
    assert.same(
      { { value = 1, done = false }, { value = "end", done = true }, { done = true } },
      await(Promise.all { generator:next(), generator:next(), generator:next() })
    )
  end)

  it("gets the value of next, and the error of throw, at its yield", function()
    local generator = asyncGenerator(function()
      return select(2, pcall(yield, yield "ready"))
    end)()
    generator:next()
    assert.equal("sent", await(generator:next "sent").value)
    assert.same({ value = "thrown", done = true }, await(generator:throw "thrown"))
  end)

  it("is closed by a value that pcall can catch", function()
    local generator = asyncGenerator(function()
      pcall(yield, 1)
      yield "refused"
    end)()
    generator:next()
    assert.same({ value = "refused", done = false }, await(generator:close "a"))
    assert.same({ value = "b", done = true }, await(generator:close "b"))
  end)

  it("never runs its body if it is closed or thrown into first", function()
    local closed, thrown = asyncGenerator(error)(), asyncGenerator(error)()
    assert.same({ value = 1, done = true }, await(closed:close(Promise.resolve(1))))
    assert.equal("no", reasonOf(thrown:throw "no"))
    assert.same({ done = true }, await(closed:next()))
    assert.same({ done = true }, await(thrown:next()))
  end)

  it("fails when it yields a rejected promise", function()
    local generator = asyncGenerator(yield)(Promise.reject "no")
    assert.equal("no", reasonOf(generator:next()))
    assert.same({ done = true }, await(generator:next()))
  end)

  it("can be asked for its next value from inside its own body", function()
    local generator, inner
    generator = asyncGenerator(function()
      inner = generator:next()
      yield(1)
      yield(2)
    end)()
    assert.equal(1, await(generator:next()).value)
    assert.equal(2, await(inner).value)
  end)

  it("nests 1,000 deep", function()
    local relay = asyncGenerator(function(source)
      for item in each(source) do
        yield(item)
      end
    end)
    local source = count(2)
    for _ = 1, 1000 do
      source = relay(source)
    end
    assert.same({ 1, 2 }, collect(source))
  end)

  it("is the only place for yield", function()
    raises("outside the body of an asyncGenerator", yield, 1)
    support.contains(reasonOf(spawn(yield, 1)), "outside the body")
  end)
end)

describe("each", function()
  it("reads an object that has receive until that gives nil, and does not close it", function()
    local left, seen = 2, {}
    local source = { close = error }
    function source.receive()
      left = left - 1
      return left >= 0 and microtask.spawn(table.unpack, { left, "kind" }) or nil
    end
    for message, kind in each(source) do
      seen[#seen + 1] = message .. kind
    end
    for item in each(setmetatable({ "item" }, { __index = { receive = error } })) do
      seen[#seen + 1] = item
    end
    assert.same({ "1kind", "0kind", "item" }, seen)
  end)

  it("awaits the items of a list, false among them", function()
    assert.same({ 1, false, 3 }, collect { 1, Promise.resolve(false), 3 })
    assert.equal("no", select(2, pcall(collect, { Promise.reject "no" })))
  end)

  it("reads any object whose next gives results", function()
    local source = { left = 2 }
    function source:next()
      self.left = self.left - 1
      return { value = self.left, done = self.left < 0 }
    end
    assert.same({ 1, 0 }, collect(source))
  end)

  it("closes the source, and waits for that, when the loop is left early", function()
    local log, note = support.journal()
    local function cleanUp()
      note(await(microtask.nextTurn()) or "closed")
    end
    await(spawn(function()
      for _ in each(count(5, cleanUp)) do -- luacheck: ignore 512
        break
      end
      note "after"
    end))
    assert.same({ "closed", "after" }, log)
  end)

  it("keeps the loop's own error when closing fails too", function()
    local suppressed <close> = support.heard "suppressedError"
    local source = count(5, function()
      error("closing", 0)
    end)
    assert.equal(
      "body",
      reasonOf(spawn(function()
        for _ in each(source) do
          error("body", 0)
        end
      end))
    )
    assert.equal("closing", suppressed[1])
  end)

  it("lets the source's failure to close reject the close of a generator around it", function()
    local source = count(5, function()
      error("closing", 0)
    end)
    local relay = asyncGenerator(function()
      for value in each(source) do
        yield(value)
      end
    end)()
    await(relay:next())
    assert.equal("closing", reasonOf(relay:close "unused"))
  end)

  it("raises for a nil item, and for what it cannot read", function()
    raises("item 2 is nil", collect, table.pack(1, nil))
    raises("item 1 is nil", collect, asyncGenerator(yield)())
    raises("#1 to 'each'", each, 5)
    raises("got a promise", each, Promise.resolve {})
    raises("'next' must give a table", collect, { next = os.clock })
  end)
end)

describe("a generator whose coroutine was closed by hand", function()
  it("is done once its request has been cancelled", function()
    local thread
    local generator = microtask.asyncGenerator(function()
      thread = coroutine.running()
      microtask.await(support.never())
    end)()
    local request = microtask.timeout(1, generator.next, generator)
    coroutine.close(thread)
    assert.equal("ClosedError", support.reasonOf(request).name)
    assert.same({ done = true }, microtask.await(generator:next()))
    assert.same({ done = true }, microtask.await(generator:close()))
  end)
end)
