-- Slips that a newcomer makes. Each must raise an error that names it.
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, spawn = microtask.Promise, microtask.await, microtask.spawn
local contains, raises = support.contains, support.raises

for place, call in pairs {
  ["at the top level"] = await,
  ["in an async call"] = function(...)
    return await(spawn(await, ...))
  end,
} do
  describe("await " .. place, function()
    it("refuses a function with arguments after it", function()
      raises("await(f(x))", call, print, 1)
      assert.equal(print, call(print))
    end)

    it("refuses a promise after its first argument", function()
      raises("Promise.all", call, Promise.resolve(1), Promise.resolve(2))
      raises("bad argument #3", call, 1, 2, Promise.resolve(3))
    end)

    it("takes other further arguments", function()
      local promise, resolve, reject = Promise.withResolvers()
      resolve "value"
      assert.same({ "value" }, { call(promise, resolve, reject) })
      assert.same({ 1, print }, { call(1, print) })
    end)
  end)
end

describe("a colon in place of a dot", function()
  for path, argument in pairs {
    ["Promise.all"] = {},
    ["Promise.allSettled"] = {},
    ["Promise.any"] = {},
    ["Promise.race"] = {},
    ["Promise.new"] = print,
    ["Promise.try"] = print,
    ["Promise.resolve"] = 1,
    ["Promise.reject"] = 1,
    ["Promise.is"] = 1,
    ["AsyncLocal.new"] = 1,
    ["Channel.new"] = 1,
    ["Channel.is"] = 1,
    ["Channel.select"] = {},
    ["Semaphore.new"] = 1,
    ["Queue.new"] = {},
    ["Realm.new"] = {},
    ["WeakRef.new"] = {},
    ["FinalizationRegistry.new"] = print,
    ["microtask.await"] = Promise.resolve(),
    ["microtask.spawn"] = print,
    ["microtask.sleep"] = 1,
    ["microtask.each"] = {},
    ["microtask.map"] = {},
    ["microtask.retry"] = print,
  } do
    it("is named for " .. path, function()
      local owner, name = path:match "(.*)%.(.*)"
      local namespace = microtask[owner] or microtask
      local message = raises("with a dot, not a colon", namespace[name], namespace, argument)
      contains(message, name)
    end)
  end
end)

describe("Promise.any of an empty list", function()
  it("has its line in the traceback", function()
    local line, failed = support.here(), Promise.any {}
    support.reasonOf(failed)
    contains(failed:traceback(), line)
  end)
end)

describe("a call in place of its function", function()
  it("is named by spawn, whatever it has returned", function()
    raises("spawn(f, x)", spawn, Promise.resolve())
    raises("spawn(f, x)", spawn, nil)
  end)

  it("is named wherever it has returned a promise", function()
    local promise = Promise.resolve()
    for _, name in ipairs { "async", "shield", "detach", "group", "retry", "setTimeout" } do
      raises("pass f itself", microtask[name], promise)
    end
    raises("pass f itself", promise.andThen, promise, promise)
  end)
end)

describe("a promise in place of its value", function()
  it("is named as an argument", function()
    raises("forget to await", microtask.sleep, Promise.resolve(1))
    raises("forget to await", microtask.Realm.new, Promise.resolve {})
  end)

  it("is named in a <close> variable, unless another error leaves the block", function()
    local function hold(problem)
      local _ <close> = microtask.nextTurn()
      assert(not problem, problem)
    end
    raises("<close> variable holds a promise: did you forget to await it?", hold)
    raises("earlier", hold, "earlier")
    microtask.run()
  end)
end)
