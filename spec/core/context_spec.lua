local microtask = require "microtask"
local support = require "spec.support.init"

local AsyncLocal, Promise = microtask.AsyncLocal, microtask.Promise
local await, run, spawn = microtask.await, microtask.run, microtask.spawn

describe("an AsyncLocal", function()
  local id = AsyncLocal.new "none"

  it("has its value inside run, nil included, and its default outside", function()
    assert.same({ 1, 2, 3 }, { id:run(1, function(...)
      return id:get(), ...
    end, 2, 3) })
    assert.is_nil(id:run(1, id.run, id, nil, id.get, id))
    assert.equal(1, id:run(1, id.run, AsyncLocal.new(), 2, id.get, id))
    assert.is_false(pcall(id.run, id, 1, error))
    assert.equal("none", id:get())
  end)

  it("travels with every kind of job and timer", function()
    local seen = {}
    local function look()
      seen[#seen + 1] = id:get()
    end
    id:run("mine", function()
      microtask.queueMicrotask(look)
      microtask.Queue.new():enqueue(look)
      Promise.resolve():andThen(look):finally(look)
      Promise.reject():catch(look)
      Promise.resolve { andThen = look }
      microtask.nextTick(look)
      microtask.setTimeout(look, 0)
      microtask.setImmediate(look)
      microtask.requestAnimationFrame(look)
      microtask.asyncGenerator(look)():next()
      spawn(function()
        look(await(microtask.sleep(0)))
      end)
    end)
    run()
    assert.equal(("mine"):rep(12), table.concat(seen))
  end)

  it("is captured when a handler is attached, not at settlement", function()
    local promise, resolve = Promise.withResolvers()
    local function look()
      return id:get()
    end
    local inside, outside =
      id:run("attacher", promise.andThen, promise, look), promise:andThen(look)
    id:run("settler", resolve)
    id:run("drainer", function()
      microtask.defaultQueue:checkpoint()
      assert.equal("drainer", id:get())
    end)
    assert.same({ "attacher", "none" }, await(Promise.all { inside, outside }))
  end)

  it("allows await inside run, and does not leak to the caller", function()
    local promise = spawn(id.run, id, "inner", function()
      await(1)
      return id:get()
    end)
    assert.equal("none", id:get())
    assert.equal("inner", id:run("top", await, promise))
  end)

  it("in a generator is its request's, unless the body has set its own", function()
    local generator = microtask.asyncGenerator(function()
      microtask.yield(id:get())
      microtask.yield(id:get())
      id:run("own", function()
        microtask.yield(0)
        microtask.yield(id:get())
      end)
    end)()
    local values = {}
    for index = 1, 4 do
      values[index] = await(id:run(index, generator.next, generator)).value
    end
    assert.same({ 1, 2, 0, "own" }, values)
  end)
end)

describe("promise hooks", function()
  it("hear of creation and settlement, and bracket a reaction", function()
    local log, note = support.journal()
    local names, count = {}, 0
    local function hook(event)
      return function(promise, parent)
        if not names[promise] then
          count = count + 1
          names[promise] = count
        end
        note(event .. names[promise] .. (parent and " of " .. names[parent] or ""))
      end
    end
    local remove = microtask.promiseHooks {
      init = hook "init ",
      settled = hook "settled ",
      before = hook "before ",
      after = hook "after ",
    }
    Promise.resolve():andThen(note.later "handler")
    microtask.queueMicrotask(note.later "plain job")
    run()
    remove()
    await(Promise.resolve():andThen())
    assert.equal(
      "init 1, settled 1, init 2 of 1, before 2, handler, settled 2, after 2, plain job",
      table.concat(log, ", ")
    )
  end)

  it("may make promises, and fail, without disturbing the program", function()
    local errors <close> = support.heard "uncaughtError"
    local remove = microtask.promiseHooks {
      init = function()
        error(Promise.resolve())
      end,
    }
    local promise = Promise.resolve(1)
    remove()
    assert.equal(1, await(promise))
    assert.equal(1, #errors)
  end)

  it("refuse an unknown name or a hook that is no function", function()
    support.raises("unknown option 'resolve'", microtask.promiseHooks, { resolve = print })
    support.raises("option 'init'", microtask.promiseHooks, { init = true })
  end)
end)

describe("a finalizer that leaves a run suspended", function()
  it("does not harm the call that was being allocated", function()
    local output = support.output [[
      local id, hasFired = microtask.AsyncLocal.new(), false
      local function finalize()
        hasFired = true
        coroutine.wrap(id.run)(id, 1, coroutine.yield)
      end
      microtask.Realm.new()
      for _ = 1, 60 do
        microtask.queueMicrotask(function()
          hasFired = false
          setmetatable({}, { __gc = finalize })
          repeat microtask.spawn(type, 1) until hasFired
        end)
      end
      microtask.run()
      print(#microtask.inspect())
    ]]
    assert.equal("0\n", output)
  end)
end)

describe("a reason whose __tostring awaits", function()
  it("gets the error for an await that cannot suspend, also when a hook raises it", function()
    local result = support.script [[
      local reason = setmetatable({}, { __tostring = function() return await "text" end })
      local remove = microtask.promiseHooks { init = function() error(reason) end }
      Promise.withResolvers()
      remove()
      local rejected = Promise.reject(reason)
      rejected:catch(type)
      print(rejected:traceback())
      microtask.run()
    ]]
    support.contains(result.stderr, "cannot await inside a __tostring metamethod")
    support.contains(result.stdout, "cannot await inside a __tostring metamethod")
  end)
end)
