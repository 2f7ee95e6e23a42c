local microtask = require "microtask"
local support = require "spec.support.init"

local await, contains = microtask.await, support.contains

local LOCALS = "local sleep, spawn = microtask.sleep, microtask.spawn "

--- Begins a wait that never ends, and gives its promise.
local BEGIN = [[require("microtask.testing").virtualClock { silenceMs = 0 }
  local function begin(what)
    local promise = Promise.withResolvers()
    require("microtask.lowlevel").beginWait { what = what, promise = promise }
    return promise
  end
  local function wait(promise) await(promise) end
]]

local function dumpOf(source)
  return support.output(LOCALS .. source .. " io.write(microtask.dump()) os.exit(0)")
end

describe("dump", function()
  it("says when nothing waits", function()
    assert.equal("nothing is waiting\n", dumpOf "")
  end)

  it("shows the scopes as a tree, and counts what is alike", function()
    local text = dumpOf [[local channel = microtask.Channel.new()
      local function take() await(channel:receive()) end
      microtask.group(function(g)
        for _ = 1, 50 do microtask.timeout(5000, take) end
        await(microtask.sleep(5000))
      end)
    ]]
    assert.matches("\na scope\n  a call waits for a timer\n    script.lua:5: ", "\n" .. text)
    contains(
      text,
      "\n  a timeout of 5000 ms (50 alike)\n"
        .. "    a call waits for a channel or a semaphore\n      script.lua:2: "
    )
    assert(#text < 1000, text)
  end)

  it("knows a wait for a channel or a semaphore outside every scope", function()
    local text = dumpOf [[local empty, unread = microtask.Channel.new(), microtask.Channel.new()
      local lock = microtask.Semaphore.new(1)
      local held = await(lock:acquire())
      spawn(function() await(empty:receive()) end)
      spawn(function() await(microtask.Channel.select { empty }) end)
      spawn(function() await(unread:send(1)) end)
      spawn(function() await(lock:acquire()) end)
    ]]
    assert.equal(4, select(2, text:gsub("waits for a channel or a semaphore", "")), text)
  end)

  it("finds the scope of each of many calls that await one promise #large", function()
    local text = dumpOf [[local never = Promise.withResolvers()
      local function wait() await(never) end
      held = { never, microtask.spawn(wait) }
      microtask.group(function(g)
        for _ = 1, 20000 do g:spawn(wait) end
      end)
    ]]
    assert.matches("^a call waits for a promise\n", text)
    contains(text, "\n  a call waits for a promise (20000 alike)\n")
  end)

  it("says how long each call has waited, and gives a range for those that are alike", function()
    local text = dumpOf [[require("microtask.testing").virtualClock()
      local never = Promise.withResolvers()
      local function wait() await(never) end
      held = { never, spawn(wait) }
      await(sleep(1500))
      spawn(wait)
      spawn(function() await(sleep(100)) await(sleep(1e9)) end)
      await(sleep(250))
    ]]
    assert.matches(
      "a promise %(2 alike%)\n  script.lua:3: [^\n]*\n  waited 250 ms to 1.8 s\n",
      text
    )
    assert.matches("\n  script.lua:7: [^\n]*\n  waited 150 ms\n", text)
  end)

  it("does not count what a task computed before the await as waiting", function()
    local text = support.output [[local now, began = microtask.now, nil
      local never, release = Promise.withResolvers()
      microtask.setImmediate(microtask.async(function()
        local stop = now() + 200
        repeat until now() > stop
        began = now()
        await(never)
      end))
      microtask.run()
      print(microtask.inspect()[1].waitedMs - (now() - began))
      release()
      microtask.run()
    ]]
    assert.is_true(tonumber(text) < 100, text)
  end)

  it("times an await in a generator, a coroutine, and an AsyncLocal's run", function()
    local text = dumpOf [[require("microtask.testing").virtualClock()
      local function wait() await(sleep(1e9)) end
      microtask.asyncGenerator(function() return sleep(1e9) end)():next()
      spawn(require("microtask.coroutine").wrap(wait))
      spawn(function() microtask.AsyncLocal.new():run(1, wait) end)
      await(sleep(40))
    ]]
    assert.equal(3, select(2, text:gsub("waited 40 ms", "")), text)
  end)

  it("counts a wait from its await, after the loop has stood still #slow", function()
    local text = dumpOf [[await(sleep(0))
      repeat until microtask.now() > 300
      local start = microtask.now()
      spawn(function() await(sleep(1e9)) end)
      print(microtask.inspect()[1].waitedMs <= microtask.now() - start + 50)
    ]]
    assert.matches("^true\n", text)
  end)

  it("counts calls whose names differ, and names those that have waited longest", function()
    local text = dumpOf [[require("microtask.testing").virtualClock()
      local never = Promise.withResolvers()
      local function wait() await(never) end
      held = { never }
      for index = 1, 30 do
        microtask.named("item " .. index, microtask.timeout, math.huge, wait)
        await(sleep(10))
      end
    ]]
    contains(text, " (30 alike)\n  a call waits for a promise\n")
    contains(text, "\n    waited 10 ms to 300 ms\n    during item 1 (300 ms)\n    during item 2 (")
    contains(text, "during item 8 (230 ms)\n    and 22 more\n")
  end)

  it("names timers, calls that wait for their turn, and a name inside another", function()
    local text = dumpOf [[
      microtask.named("poll", microtask.setInterval, print, 1e9)
      microtask.named("outer", microtask.named, "middle", microtask.named, "inner", function()
        await()
      end)
    ]]
    assert.matches("where the timer was made\n  during poll\n", text)
    assert.matches("its turn\n[^\n]*\n  during inner, in outer\n", text)
  end)

  it("stays small when scopes nest deeply #large", function()
    local text = dumpOf [[
      local function nest(depth)
        await()
        await(depth > 0 and microtask.timeout(math.huge, nest, depth - 1) or microtask.sleep(5000))
      end
      microtask.spawn(nest, 2000)
      await(microtask.nextTurn())
    ]]
    assert(#text < 20000, #text)
  end)

  it("does not pass the subject of one wait off as that of all, and shows the oldest", function()
    local text = dumpOf(BEGIN .. [[
      for _, peer in ipairs { "b", "c", "a" } do
        spawn(wait, begin("read " .. peer))
        microtask.timeout(math.huge, wait, begin("write " .. peer))
        begin("open " .. peer)
        begin "close d"
        await(sleep(10))
      end
    ]])
    contains(text, "a call waits to read b (one of 3 alike)\n")
    contains(text, " (3 alike)\n  a call waits to write b (one of 3 alike)\n")
    contains(text, "I/O: open a (one of 3 alike)\n")
    contains(text, "I/O: close d (3 alike)\n")
  end)

  it("names the I/O for each of the calls that await it", function()
    local text = dumpOf(BEGIN .. "local read = begin 'read a' spawn(wait, read) spawn(wait, read)")
    assert.matches("^a call waits to read a %(2 alike%)\n", text)
  end)

  it("keeps the subject of a wait on one line, as inspect does", function()
    local text = dumpOf(BEGIN .. [[begin "open a\nb\27" print(microtask.inspect()[1].traceback)]])
    contains(text, "?: open a\\x0Ab\\x1B\nI/O: open a\\x0Ab\\x1B\n")
  end)

  it("names the I/O that a call waits for #unix", function()
    local near, far, _ <close> = require("spec.support.io").pair()
    local reading = microtask.spawn(function()
      await(near:readLine())
    end)
    contains(microtask.dump(), "a call waits to read " .. near.name .. "\n")
    far:write "\n"
    await(reading)
  end)
end)
