-- Streams against a peer that splits, stalls, half-closes and resets at random points, while reads
-- are cancelled or abandoned at random times. The seed fixes the choices, and the system adds
-- timing of its own.
local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"

local await, random = microtask.await, math.random

helpers.forbidLeaks()

local function randomText()
  local pieces = {}
  for index = 1, random(0, 40) do
    pieces[index] = ({
      "\n",
      "\r\n",
      "\r",
      "--",
      "-",
      index .. ("x"):rep(random(3) == 1 and random(30000) or 1),
    })[random(6)]
  end
  return table.concat(pieces)
end

local function pause()
  for _ = 1, random(0, 3) do
    support.turns(random(20) == 1 and 20 or 1)
  end
end

local function misbehave(peer, text, ending)
  local sent, last = 0, ending == "reset" and random(0, #text) or #text
  while sent < last do
    local size = math.min(last - sent, random(random(2) == 1 and 8 or 40000))
    await(peer:write(text:sub(sent + 1, sent + size)))
    sent = sent + size
    pause()
  end
  if ending == "reset" then
    return helpers.reset(peer)
  end
  await(peer[ending](peer))
end

--- Each gives a read, what that should give, and how many bytes it takes from what is left.
local READS = {
  function(stream, left)
    local count = random(0, 50)
    return stream:read(count), (count == 0 or left ~= "") and left:sub(1, count) or nil, count
  end,
  function(stream, left)
    local line, after = left:match "^([^\n]*)\n()"
    return stream:readLine(),
      line and line:gsub("\r$", "") or left ~= "" and left or nil,
      after and after - 1 or #left
  end,
  function(stream, left)
    local at = left:find("--", 1, true)
    return stream:readUntil "--",
      at and left:sub(1, at - 1) or left ~= "" and left or nil,
      at and at + 1 or #left
  end,
  function(stream, left)
    return stream:readAll(), left, #left
  end,
}

--- Begins a read that loses a race, unless it is quick. The program may come back to it later.
local function abandonRead(stream, left)
  local read, expected, size = READS[random(3)](stream, left)
  local hasWon, result = pcall(await, microtask.Promise.race { read, microtask.Promise.resolve(0) })
  pause()
  if hasWon and result == 0 and random(2) == 1 or not pcall(await, read) then
    return left
  end
  assert(await(read) == expected, "the bytes differ after a race")
  return left:sub(size + 1)
end

--- Returns what is left of the text, or nil once the stream has ended.
local function readOnce(stream, left, ending)
  local controller, read, expected, size = microtask.AbortController.new(), nil, nil, nil
  local kind = READS[random(20) == 1 and 4 or random(5) % 4]
  local scoped = microtask.withSignal(controller.signal, function()
    read, expected, size = (kind or stream.read)(stream, kind and left or nil)
    return read
  end)
  scoped:catch(function() end)
  if random(2) == 1 then
    pause()
    controller:abort "cancelled"
  end
  pcall(await, scoped)
  local status, result = read:status()
  if status == "rejected" then
    assert(
      result == "cancelled" or ending == "reset" and result.code == "ECONNRESET",
      tostring(result)
    )
    return result == "cancelled" and left or nil
  elseif not kind then
    size = #(result or left)
    expected = left ~= "" and left:sub(1, math.max(size, 1)) or nil
  end
  assert(result == expected, "the bytes differ")
  assert(result or ending ~= "reset", "a reset was read as a clean end")
  return result and kind ~= READS[4] and left:sub(size + 1) or nil
end

describe("a stream with a peer that misbehaves", function()
  it("gives the right bytes or a rejection, and leaves no descriptor #heavy", function()
    for seed = 1, support.isSanitized and 30 or 300 do
      math.randomseed(seed)
      local near, far, _ <close> = helpers.pair()
      local left, ending = randomText(), ({ "shutdown", "close", "reset" })[seed % 3 + 1]
      local peer = microtask.spawn(misbehave, far, left, ending)
      local ok, problem = pcall(function()
        while left do
          left = readOnce(near, random(3) == 1 and abandonRead(near, left) or left, ending)
        end
      end)
      assert(ok, ("seed %d: %s"):format(seed, problem))
      await(peer)
    end
  end)

  it("sends exactly the writes that were fulfilled, or else ends with a reset #heavy", function()
    for seed = 1, support.isSanitized and 5 or 40 do
      math.randomseed(seed)
      local near, far, _ <close> = helpers.pair()
      local writes = {}
      for index = 1, 12 do
        local data = string.char(64 + index):rep(random(4) == 1 and random(3000000) or random(100))
        local ms = random(3) == 1 and random(0, 3) or math.huge
        writes[index] = { data = data, promise = microtask.timeout(ms, near.write, near, data) }
        writes[index].promise:catch(function() end)
      end
      near:shutdown():catch(function() end)
      await(microtask.sleep(random(0, 3)))
      local chunks = {}
      local isWhole = pcall(function()
        for chunk in require("microtask.io.message.bodies").chunksOf(far) do
          chunks[#chunks + 1] = chunk
        end
      end)
      local received = table.concat(chunks)
      for index, write in ipairs(writes) do
        local part, rest = received:match("^(" .. string.char(64 + index) .. "*)(.*)")
        local isFulfilled = pcall(await, write.promise)
        local isCutHere = not isWhole and rest == ""
        assert(part == (isFulfilled and write.data or "") or isCutHere, "seed " .. seed)
        received = rest
      end
      assert.equal("", received)
    end
  end)
end)
