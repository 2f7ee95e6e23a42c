local microtask = require "microtask"
local support = require "spec.support.init"

--- The lines of script.lua that a text names after "stack traceback:", in order.
local function linesIn(text)
  support.lacks(text, "microtask")
  local lines = {}
  for line in text:match("stack traceback:.*"):gmatch "\tscript%.lua:(%d+):" do
    lines[#lines + 1] = tonumber(line)
  end
  return lines
end

local FAILING = [[local function helper() error "boom" end
  local inner = async(function() await(microtask.sleep(0)) helper() end)
  local middle = async(function() await(Promise.all { 1, inner() }) end)
  local outer = async(function() await(microtask.timeout(1000, middle)) end)
]]

describe("an async traceback", function()
  it("of an uncaught error has every user frame and none of ours #rock", function()
    local result = support.script(FAILING .. "await(outer())")
    assert.equal(1, result.status)
    support.contains(result.stderr, "script.lua:1: boom")
    support.contains(result.stderr, "in upvalue 'helper'")
    assert.same({ 1, 2, 3, 4, 5 }, linesIn(result.stderr))
  end)

  it("of an unhandled rejection, or of a callback's error, leads to the line #rock", function()
    assert.same(
      { 1, 2, 3, 4 },
      linesIn(support.script(FAILING .. "outer() microtask.run()").stderr)
    )
    local result = support.script(FAILING .. "microtask.setTimeout(helper) microtask.run()")
    assert.same({ 1 }, linesIn(result.stderr))
  end)

  it("goes through groups, retries, any and a reason that is raised again #rock", function()
    local result = support.script(FAILING .. [[local function careful()
        local _, reason = pcall(await, microtask.retry(inner))
        await(1) error(reason, 0)
      end
      await(Promise.any { microtask.group(function(g) g:spawn(careful) end) })
    ]])
    assert.same({ 1, 2, 7, 9 }, linesIn(result.stderr))
  end)

  it("from xpcall begins where the reason was first raised", function()
    local output =
      support.output(FAILING .. "print(select(2, xpcall(await, microtask.traceback, outer())))")
    assert.same({ 1, 2, 3, 4, 5 }, linesIn(output))
  end)

  it("of running code goes on through its callers, and then those that await it", function()
    local output = support.output [[local leaf = async(function()
        print(microtask.traceback "first")
        await(microtask.sleep(0))
        print(microtask.traceback "second")
      end)
      local caller = async(function()
        local promise = microtask.group(function(g) g:spawn(leaf) end)
        await(Promise.race { promise:andThen() })
      end)
      await(caller())
    ]]
    local first, second = output:match "(first.*)(second.*)"
    assert.same({ 2, 7, 7, 10 }, linesIn(first))
    assert.same({ 4, 8, 10 }, linesIn(second))
  end)

  it("of a promise says where it waits, or where it was rejected", function()
    local output =
      support.output(FAILING .. [[local promise = microtask.spawn(function() await(inner()) end)
      print(promise:traceback())
      pcall(await, promise)
      print("@" .. promise:traceback())
    ]])
    local waiting, rejected = output:match "(.*)@(.*)"
    assert.same({ 2, 5 }, linesIn(waiting))
    assert.same({ 1, 2, 5 }, linesIn(rejected))
  end)

  it("ends for calls that await each other, and is cut short when huge", function()
    local output = support.output [[
      local a, b
      a = microtask.spawn(function() await() await(b) end)
      b = microtask.spawn(function() await() await(a) end)
      microtask.run()
      local function deep(n) await(n > 0 and microtask.spawn(deep, n - 1) or Promise.reject()) end
      local failed = microtask.spawn(deep, 2000)
      pcall(await, failed)
      print(#a:traceback() < 500, #failed:traceback() < 20000, failed:traceback():match "skipping")
    ]]
    assert.equal("true\ttrue\tskipping\n", output)
  end)

  it("leaves a message that is not text alone, as debug.traceback does", function()
    local reason = {}
    assert.equal(reason, microtask.traceback(reason))
  end)

  it("is given for each suspended call by inspect", function()
    local gate, open = microtask.Promise.withResolvers()
    local line = support.here(2)
    microtask.spawn(function()
      microtask.await(gate)
    end)
    local paused = microtask.asyncGenerator(microtask.yield)(1)
    microtask.await(paused:next())
    local items = microtask.inspect()
    open()
    assert.same({ 1, "async" }, { #items, items[1].kind })
    support.contains(items[1].traceback, line)
  end)
end)

describe("failures with equal reasons", function()
  local Promise, await = microtask.Promise, microtask.await

  local function countLines(text)
    return select(2, text:gsub("\n", ""))
  end

  for name, reason in pairs { string = "not found", table = {} } do
    for way, fail in pairs {
      ["Promise.reject"] = Promise.reject,
      ["an executor"] = function()
        return Promise.new(function()
          error(reason, 0)
        end)
      end,
      ["a callee"] = function()
        return microtask.spawn(error, reason, 0)
      end,
      ["a callee that awaits ours"] = function()
        return microtask.spawn(await, Promise.reject(reason))
      end,
    } do
      it(("do not pile up for a %s from %s"):format(name, way), function()
        local lines = {}
        await(microtask.spawn(function()
          for round = 1, 50 do
            local failed = fail(reason)
            pcall(await, failed)
            lines[round] = countLines(failed:traceback())
          end
        end))
        assert.is_true(math.max(table.unpack(lines)) <= 2 * lines[1] + 2)
      end)
    end
  end

  it("are one failure even if the call that passes it on reuses the coroutine", function()
    local origin = support.here(2)
    local failed = microtask.spawn(function()
      error {}
    end)
    local passed = microtask.spawn(function()
      return Promise.reject(select(2, pcall(await, failed)))
    end)
    support.reasonOf(passed)
    support.contains(passed:traceback(), origin)
  end)

  it("are one failure when an object is caught and given to reject", function()
    local origin
    local passed = microtask.spawn(function()
      local _, reason = pcall(
        await,
        microtask.spawn(function()
          origin = support.here(1)
          error {}
        end)
      )
      return Promise.reject(reason)
    end)
    support.reasonOf(passed)
    support.contains(passed:traceback(), origin)
  end)
end)

describe("traceback, given one of the runtime's errors", function()
  it("returns it, and has it print where the work was waiting", function()
    local waitedAt
    local work = microtask.timeout(1, function()
      waitedAt = support.here(1)
      microtask.await(microtask.sleep(1e5))
    end)
    local _, reason = xpcall(microtask.await, microtask.traceback, work)
    assert.same({ "TimeoutError", "timed out after 1 ms" }, { reason.name, reason.message })
    assert.matches("^TimeoutError: timed out after 1 ms\nstack traceback:", tostring(reason))
    support.contains(reason, waitedAt)
    support.contains(reason, support.here(-4))
    assert.equal(1, select(2, work:traceback():gsub("stack traceback:", "")))
  end)
end)

describe("a failure in none of the program's frames shows the line that began it", function()
  for _, statement in ipairs {
    'require("microtask.fs").writeFile("/no/such", "x")',
    'require("microtask.fs").readFile("/no/such"):andThen(print)',
    'require("microtask.net").connect { path = "/no/such" }',
    'require("microtask.process").run { "/no/such" }',
    'microtask.retry(require("microtask.fetch"), { attempts = 1 })',
    'microtask.map({ "/", "/no/such" }, require("microtask.fs").stat, { concurrency = 1 })',
    "microtask.timeout(1, microtask.sleep, 1e5)",
  } do
    it("for " .. statement .. (statement:find "require" and " #unix" or ""), function()
      local result = support.script("\n" .. statement .. "\nmicrotask.run()")
      support.contains(result.stderr, "unhandled rejection")
      support.contains(result.stderr, "script.lua:2: where it began")
    end)
  end
end)
