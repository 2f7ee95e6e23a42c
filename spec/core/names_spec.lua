local microtask = require "microtask"
local nameOf = require("microtask.core").observer.nameOf
local support = require "spec.support.init"

local await, named, sleep, spawn =
  microtask.await, microtask.named, microtask.sleep, microtask.spawn

describe("named", function()
  it("starts a call at once, with its arguments, and leaves the caller's name alone", function()
    local inside
    local call = named("sum", function(a, b)
      inside = nameOf()
      await(sleep(0))
      return a + b, nameOf()
    end, 1, 2)
    assert.same({ "sum", "sum" }, { inside, (nameOf(call)) })
    assert.is_nil((nameOf()))
    assert.same({ 3, "sum" }, { table.unpack({ await(call) }, 1, 2) })
  end)

  it("names the timers, jobs, calls and scopes that the call starts, with one label", function()
    local labels = {}
    local function note()
      table.insert(labels, (select(2, nameOf())))
    end
    local call = named("work", function()
      microtask.setTimeout(note, 0)
      microtask.queueMicrotask(note)
      microtask.nextTick(note)
      spawn(note)
      await(microtask.timeout(1e6, note))
      await(microtask.shield(note))
      await(sleep(1):andThen(note))
    end)
    await(call)
    assert.equal(7, #labels)
    for _, label in ipairs(labels) do
      assert.equal(select(2, nameOf(call)), label)
    end
    assert.not_equal(labels[1], select(2, nameOf(named("work", type, 1))))
  end)

  it("is in the report of each kind of failure, after the outermost name", function()
    local text = support.output [[
      microtask.on("uncaughtError", function(_, _, report) print(report) end)
      microtask.on("suppressedError", function(_, report) print(report) end)
      microtask.on("unhandledRejection", function(_, promise) print(promise:traceback()) end)
      local named, setTimeout, sleep = microtask.named, microtask.setTimeout, microtask.sleep
      named("timer", setTimeout, function() error "1" end, 0)
      named("outer", function() named("dropped", function() error "2" end) end)
      named("group", microtask.group, function(g)
        g:spawn(function() pcall(await, sleep(1e9)) error "3" end)
        error "4"
      end):catch(type)
      await(sleep(1))
      print(select(2, pcall(await, named("stuck", function() await(Promise.new(type)) end))))
    ]]
    for _, names in ipairs { "timer", "outer\nduring dropped", "group", "stuck" } do
      support.contains(text, "\nduring " .. names .. "\n")
    end
  end)

  it("is in what inspect lists", function()
    local scope = microtask.CancelScope.new()
    scope
      :spawn(named, "nap", function()
        await(sleep(1e9))
      end)
      :catch(type)
    local kinds = {}
    for _, item in ipairs(microtask.inspect()) do
      kinds[item.kind] = kinds[item.kind] or item.name
    end
    assert.same({ async = "nap", timer = "nap" }, kinds)
    scope:cancel()
    await(sleep(0))
  end)

  it("does not reach what a pool opens", function()
    local pool <close> = microtask.Pool.new {
      open = function()
        return { name = nameOf() }
      end,
    }
    local function look(resource)
      return resource.name, (nameOf())
    end
    assert.same({ nil, "borrower" }, { await(named("borrower", pool.use, pool, look)) })
  end)

  it("keeps a name to one line of UTF-8", function()
    local name = nameOf(named("a\n\27[2J\0é\xC2\x9B\xFF€\xE2\x82", type, 1))
    assert.equal([[a\x0A\x1B[2J\x00é\xC2\x9B\xFF€\xE2\x82]], name)
  end)

  it("refuses a name that is no string, and a function that cannot be called", function()
    assert.error_matches(function()
      named(print)
    end, "bad argument #1 to 'named' %(string expected, got function%)")
    assert.error_matches(function()
      named("x")
    end, "bad argument #2 to 'named' %(function expected")
  end)
end)
