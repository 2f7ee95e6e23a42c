local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, run = microtask.Promise, microtask.await, microtask.run
local raises, reasonOf = support.raises, support.reasonOf

local function callable(fn)
  return setmetatable({}, {
    __call = function(_, ...)
      return fn(...)
    end,
  })
end

describe("a promise", function()
  it("runs its handlers in the order attached, after the code that attached them", function()
    local log, note = support.journal()
    local promise, resolve = Promise.withResolvers()
    for index = 1, 20 do
      promise:andThen(note.later(index))
    end
    resolve()
    note(0)
    run()
    for index = 0, 20 do
      assert.equal(index, log[index + 1])
    end
  end)

  it("runs a chain of two handlers before a zero timer", function()
    local log, note = support.journal()
    microtask.setTimeout(note.later "timer", 0)
    Promise.resolve():andThen(note.later "first"):andThen(note.later "second")
    run()
    assert.same({ "first", "second", "timer" }, log)
  end)

  it("keeps several values, with their nils and their count", function()
    assert.same(table.pack(nil, "why", nil), table.pack(await(Promise.resolve(nil, "why", nil))))
    assert.equal(0, select("#", await(Promise.resolve())))
    assert.equal(1, select("#", await(Promise.resolve(nil))))
    assert.same({ 2, 1 }, {
      await(Promise.resolve(1, 2):catch(error):andThen(function(a, b)
        return b, a
      end)),
    })
    assert.equal(5000, select("#", await(microtask.spawn(table.unpack, {}, 1, 5000))))
  end)

  it("adopts a promise only when it is the lone value", function()
    local inner = Promise.resolve(1)
    assert.equal(inner, Promise.resolve(inner))
    assert.equal(inner, (await(Promise.resolve(inner, 2))))
  end)

  it("hands over any reason unchanged", function()
    local reasons = table.pack(nil, false, 0, "text", {}, Promise.resolve(), print)
    -- Lua 5.5 raises a text in the place of nil.
    for index = support.isLua55 and 2 or 1, reasons.n do
      local reason = reasons[index]
      assert.equal(reason, reasonOf(Promise.reject(reason):andThen(print):finally(os.clock)))
      assert.equal(reason, reasonOf(microtask.spawn(error, reason, 0)))
    end
  end)

  it("heeds only the first call of its resolving functions", function()
    local slow, finish = Promise.withResolvers()
    local promise = Promise.new(function(resolve, reject)
      resolve(slow)
      reject "second"
      resolve "third"
      error "fourth"
    end)
    finish "first"
    assert.equal("first", await(promise))
  end)

  it("is rejected by an executor's error", function()
    assert.equal(
      "boom",
      reasonOf(Promise.new(function()
        error("boom", 0)
      end))
    )
  end)

  it("tells its status without being handled by that", function()
    local rejections <close> = support.heard "unhandledRejection"
    assert.same({ "pending" }, { support.never():status() })
    assert.same({ "fulfilled", 1, 2 }, { Promise.resolve(1, 2):status() })
    assert.same({ "rejected", "no" }, { Promise.reject("no"):status() })
    run()
    assert.same({ "no" }, { table.unpack(rejections) })
  end)

  it("suggests await when an unknown field is used", function()
    local promise = Promise.resolve { name = "x" }
    raises("did you forget to await", function()
      return promise.name
    end)
    raises("await", function()
      promise.name = 1
    end)
    raises("use andThen", function()
      return promise["then"]
    end)
  end)

  it("takes callable tables as handlers", function()
    assert.equal("1", await(Promise.resolve(1):andThen(callable(tostring))))
    assert.equal("2", await(Promise.try(callable(tostring), 2)))
  end)

  it("is told from other values by Promise.is", function()
    assert.is_true(Promise.is(Promise.resolve()))
    assert.is_false(Promise.is { andThen = print })
    assert.is_false(Promise.is(io.stdout))
    assert.is_false(Promise.is())
  end)
end)

describe("finally", function()
  it("keeps the outcome, and gets no arguments", function()
    local count
    local kept = Promise.resolve(1, 2):finally(function(...)
      count = select("#", ...)
      return "ignored"
    end)
    assert.same({ 1, 2 }, { await(kept) })
    assert.equal(0, count)
  end)

  it("waits for a pending promise that the callback returns", function()
    local gate, open = Promise.withResolvers()
    local chain = Promise.resolve(1):finally(function()
      return gate
    end)
    run()
    assert.equal("pending", chain:status())
    open()
    assert.equal(1, await(chain))
  end)

  it("takes the callback's failure", function()
    assert.equal(
      "new",
      reasonOf(Promise.reject("old"):finally(function()
        return Promise.reject "new"
      end))
    )
  end)
end)

describe("a thenable", function()
  local function andThen(_, resolve)
    resolve("a", "b")
  end

  it("is found through __index tables", function()
    local class = setmetatable({}, { __index = { andThen = andThen } })
    assert.same({ "a", "b" }, { await(setmetatable({}, { __index = class })) })
    assert.equal("a", (await { andThen = callable(andThen) }))
  end)

  it("is not a strict object, a cursor, or a table whose andThen cannot be called", function()
    local cyclic = {}
    setmetatable(cyclic, { __index = cyclic })
    local strict = setmetatable({}, { __index = error })
    for _, value in ipairs { strict, { next = error }, { andThen = 5 }, cyclic, io.stdout } do
      assert.is_true(rawequal(value, await(Promise.resolve(value))))
    end
  end)

  it("rejects by raising, unless it has already resolved", function()
    assert.equal(
      "boom",
      reasonOf {
        andThen = function()
          error("boom", 0)
        end,
      }
    )
    assert.equal(
      1,
      await {
        andThen = function(_, resolve)
          resolve(1)
          error "late"
        end,
      }
    )
  end)
end)

describe("combinators", function()
  it("all gives results in order, from plain values and promises", function()
    local pending, resolve = Promise.withResolvers()
    local all = Promise.all { 1, pending, 3, Promise.resolve(4, "dropped") }
    resolve(2)
    assert.same({ 1, 2, 3, 4 }, await(all))
  end)

  it("a result list has n only when it holds a nil", function()
    assert.same({ 1, nil, 3, n = 3 }, await(Promise.all { 1, Promise.resolve(), 3 }))
    assert.same({ 1, nil, n = 2 }, await(Promise.all(table.pack(1, nil))))
    assert.same({ false }, await(Promise.all(table.pack(false))))
  end)

  it("all takes the first rejection, and handles the rest", function()
    assert.equal("a", reasonOf(Promise.all { Promise.reject "a", Promise.reject "b" }))
  end)

  it("allSettled has every value and reason", function()
    assert.same(
      { { status = "fulfilled", value = 1 }, { status = "rejected", reason = "no" } },
      await(Promise.allSettled { 1, Promise.reject "no" })
    )
  end)

  it("any takes the first value, or else has every reason", function()
    assert.equal(2, await(Promise.any { Promise.reject "a", 2 }))
    local aggregate = reasonOf(Promise.any { Promise.reject "a", Promise.reject(nil) })
    assert.equal("AggregateError", aggregate.name)
    assert.same({ "a", nil, n = 2 }, aggregate.errors)
  end)

  it("race settles as its first item does", function()
    assert.equal(1, await(Promise.race { support.never(), 1, Promise.reject "late" }))
    assert.equal("no", reasonOf(Promise.race { Promise.reject "no", 1 }))
  end)

  it("a hole or a stray key rejects with a TypeError that names it", function()
    local hole = reasonOf(Promise.all { 1, nil, 3 })
    assert.equal("TypeError", hole.name)
    support.contains(hole.message, "hole at index 2")
    support.contains(reasonOf(Promise.race { 1, user = 2 }), "stray key 'user'")
    support.contains(reasonOf(Promise.all(Promise.resolve {})), "got a promise")
  end)

  it("the runtime's errors print and concatenate as text", function()
    local reason = reasonOf(Promise.any {})
    assert.equal("AggregateError: all promises were rejected", tostring(reason))
    assert.equal("<" .. tostring(reason) .. ">", "<" .. reason .. ">")
  end)
end)

describe("a wrong argument", function()
  it("raises an error that names the function and the argument, and changes nothing", function()
    local promise = Promise.resolve()
    raises("#1 to 'queueMicrotask' (function expected, got nil)", microtask.queueMicrotask, nil)
    raises("#1 to 'Promise.new' (function expected, got no value)", Promise.new)
    raises("#1 to 'Promise.try' (function expected, got Promise)", Promise.try, promise)
    raises("#1 to 'andThen'", promise.andThen, promise, false)
    raises("#2 to 'andThen'", promise.andThen, promise, print, "text")
    raises("#1 to 'catch'", promise.catch, promise, {})
    raises("#1 to 'finally'", promise.finally, promise, 1)
    raises("calling 'andThen' on bad self (Promise expected, got function)", promise.andThen, print)
    raises("#1 to 'async'", microtask.async, 1)
    raises("#1 to 'spawn'", microtask.spawn)
    raises("#1 to 'run'", run, "main")
    raises("#1 to 'sleep' (number expected, got string)", microtask.sleep, "5")
    raises("#1 to 'on' (one of 'uncaughtError'", microtask.on, "error", print)
    assert.equal(0, microtask.defaultQueue:stats().size)
  end)

  it("is blamed on the caller's line", function()
    raises(support.here(1), function()
      microtask.queueMicrotask(1)
    end)
    raises(support.here(1), function()
      microtask.timeout(-1, print)
    end)
  end)
end)

describe("the module", function()
  it("sets no global, and is the same when it is loaded again", function()
    local output = support.output [[
      print(rawget(_G, "microtask"), rawget(_G, "Promise"))
      for name in pairs(package.loaded) do
        if name:match "^microtask" then package.loaded[name] = nil end
      end
      print(require "microtask" == microtask)
    ]]
    assert.equal("nil\tnil\ntrue\n", output)
  end)
end)

describe("a combinator that has been decided", function()
  it("still counts as a handler of the items that lost", function()
    local heard <close> = support.heard "unhandledRejection"
    local loser, _, reject = Promise.withResolvers()
    assert.equal(1, await(Promise.race { loser, 1 }))
    reject "late"
    microtask.run()
    assert.same({}, { table.unpack(heard) })
  end)

  it("leaves the other reactions of a loser in their order", function()
    local gate, open = Promise.withResolvers()
    local log, note = support.journal()
    local winners, expected = {}, {}
    for index = 1, 50 do
      local winner, win = Promise.withResolvers()
      winners[index], expected[index] = win, index
      Promise.race { gate, winner }
      gate:andThen(note.later(index))
    end
    for step = 0, 199 do
      local place, winner, win = step * 7 % 50 + 1, Promise.withResolvers()
      winners[place]()
      winners[place] = win
      Promise.race { gate, winner }
      await()
    end
    open()
    await(gate)
    assert.same(expected, log)
  end)
end)
