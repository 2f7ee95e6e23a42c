local microtask = require "microtask"
local support = require "spec.support.init"

local await, contains = microtask.await, support.contains

local function dumpOf(source)
  return support.output(source .. " io.write(microtask.dump()) os.exit(0)")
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
