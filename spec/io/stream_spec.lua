local helpers = require "spec.support.io"
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, timeout = microtask.Promise, microtask.await, microtask.timeout
local pair, failsWith, raises, reasonOf =
  helpers.pair, helpers.failsWith, support.raises, support.reasonOf

local MEGABYTE = ("x"):rep(1 << 20)

helpers.forbidLeaks()

describe("a stream", function()
  it("carries any bytes, and gives nil at the end", function()
    local near, far, _ <close> = pair()
    await(near:write "a\0\255\r\n")
    await(near:shutdown())
    assert.equal("a\0\255\r\n", await(far:readAll()))
    assert.same(
      { nil, nil, "" },
      { await(far:read()), await(far:readLine()), await(far:readAll()) }
    )
    await(far:write "still open")
    assert.equal("still open", await(near:read()))
  end)

  it("reads exactly a count, and fewer only at the end", function()
    local near, far, _ <close> = pair()
    await(near:write "ab")
    local four = far:read(4)
    await(microtask.nextTurn())
    await(near:write "cdef")
    await(near:shutdown())
    assert.same({ "abcd", "", "ef" }, { await(four), await(far:read(0)), await(far:read(4)) })
    assert.is_nil(await(far:read(4)))
  end)

  it("gives a long line, a CRLF line and a last line whole", function()
    local near, far, _ <close> = pair()
    local long, lines = ("x"):rep(10000), {}
    near:write(long .. "\ncrlf\r\n\nlast")
    near:shutdown()
    for line in far:lines() do
      lines[#lines + 1] = line
    end
    assert.same({ long, "crlf", "", "last" }, lines)
  end)

  it("gives the same bytes however they are split and read #large", function()
    local Buffer = require "microtask.io.stream.buffer"
    math.randomseed(6)
    local buffer, model, delimiter = Buffer.new(), "", "\n"
    for _ = 1, 20000 do
      delimiter = math.random(20) > 1 and delimiter
        or ({ "\n", "ab", "b\ncd", "jab\n" })[math.random(4)]
      local length = buffer:find(delimiter)
      assert.equal(model:find(delimiter, 1, true), length and length + 1)
      local count = math.random(3) == 1 and (length and length + 1 or math.random(0, #model)) or 0
      if count > 0 then
        assert.equal(model:sub(1, count), buffer:take(count))
        model = model:sub(count + 1)
      elseif #model < 100 then
        local first = math.random(11)
        local chunk = ("ab\ncdefghij"):sub(first, math.random(first, 11))
        buffer:add(chunk)
        model = model .. chunk
      end
    end
  end)

  it("loses no byte to a cancelled read, whenever that comes", function()
    local near, far, _ <close> = pair()
    await(near:write "half")
    support.cancelAfter(helpers.roundTrip, far.readLine, far)
    await(near:write " a line\n")
    assert.equal("half a line", await(far:readLine()))
    for turns = 0, 3 do
      local controller = microtask.AbortController.new()
      local read = microtask.withSignal(controller.signal, far.read, far)
      await(near:write "x")
      for _ = 1, turns do
        await(microtask.nextTurn())
      end
      controller:abort()
      assert.equal("x", select(2, pcall(await, read)) == "x" and "x" or await(far:read()))
    end
  end)

  it("loses no byte to a read that is cancelled between their arrival and its turn", function()
    local near, far, _ <close> = pair()
    for _, text in ipairs { "the stream is not flowing yet", "now it is" } do
      local read
      reasonOf(microtask.group(function(g)
        read = far:read()
        near:write(text)
        require("microtask.lowlevel").queueCompletion(g.cancel, g)
        await(read)
      end))
      assert.same({ "rejected", text }, { read:status(), await(far:read()) })
    end
  end)

  it("refuses a second reader, and keeps the first", function()
    local near, far, _ <close> = pair()
    local first = far:read()
    raises("one reader at a time", far.readLine, far)
    near:write "x"
    assert.equal("x", await(first))
  end)

  it("rejects past its limit, loses nothing by that, and takes a higher one #heavy", function()
    local near, far, _ <close> = pair()
    await(near:write "0123456789\n")
    failsWith("EFBIG", "maxBytes", far:readLine { maxBytes = 9 })
    failsWith("EFBIG", "maxBytes", far:readAll { maxBytes = 9 })
    assert.equal("0123456789", await(far:readLine { maxBytes = 10 }))
    near:write(MEGABYTE:rep(17)):catch(function() end)
    failsWith("EFBIG", "16777216", far:readLine())
  end)

  it("counts no CR of a CRLF towards a line's limit, however the bytes arrive", function()
    local near, far, _ <close> = pair()
    local limit = { maxBytes = 3 }
    await(near:write "abc\r\n\r\ndef\r")
    assert.same({ "abc", "" }, { await(far:readLine(limit)), await(far:readLine(limit)) })
    local split = far:readLine(limit)
    helpers.letBytesFlow()
    await(near:write "\nghi\r")
    await(near:shutdown())
    assert.equal("def", await(split))
    failsWith("EFBIG", "maxBytes", far:readLine(limit))
    assert.equal("ghi\r", await(far:readLine()))
  end)

  it("holds a writer back until the reader goes on, and keeps writes in order #heavy", function()
    local near, far, _ <close> = pair()
    local writes = { near:write(MEGABYTE:rep(40)), near:write "end", near:shutdown() }
    await(far:read(1))
    local before = support.kilobytes()
    support.cancelAfter(helpers.letBytesFlow, await, writes[1])
    assert(support.kilobytes() - before < 1024)
    local rest = await(far:readAll())
    assert.same({ 40 * #MEGABYTE + 2, "end" }, { #rest, rest:sub(-3) })
    await(Promise.all(writes))
    failsWith("EPIPE", "shut down", near:write "more")
  end)

  it("lets timers fire during a loop that never has to wait", function()
    local near, far, _ <close> = pair()
    await(near:write(("\n"):rep(10000)))
    await(far:readLine())
    local count, fired = 0, false
    microtask.setTimeout(function()
      fired = true
    end)
    while not fired do
      count = count + #await(far:readLine()) + 1
    end
    assert(count < 100)
    assert.equal(
      "TimeoutError",
      reasonOf(timeout(0, function()
        while true do
          await(near:write "")
        end
      end)).name
    )
  end)

  it("drops a cancelled write that has not begun, and closes at one that has #heavy", function()
    local near, far, _ <close> = pair()
    local first = near:write(MEGABYTE:rep(20))
    reasonOf(timeout(1, near.write, near, "never"))
    await(far:read(20 * #MEGABYTE))
    await(first)
    near:write "next"
    assert.equal("next", await(far:read()))
    assert.equal("TimeoutError", reasonOf(timeout(5, near.write, near, MEGABYTE:rep(40))).name)
    assert.equal("ClosedError", reasonOf(near:write "x").name)
  end)

  it("never lets the peer take half of a write for a clean end", function()
    for _, stop in ipairs {
      function(stream)
        reasonOf(timeout(5, stream.write, stream, MEGABYTE:rep(40)))
      end,
      function(stream)
        stream:write(MEGABYTE:rep(40)):catch(type)
        stream:close()
      end,
    } do
      local near, far, _ <close> = pair()
      stop(near)
      failsWith("ECONNRESET", "read", far:readAll())
    end
  end)

  it("tells the peer of half a write even if the process is killed", function()
    local read, resolve = Promise.withResolvers()
    local child
    local server <close> = require("microtask.net").listen({ port = 0 }, function(stream)
      await(child.stdout:readLine())
      child:kill "SIGKILL"
      await(child:wait())
      resolve(reasonOf(stream:readAll()).code)
    end)
    child = helpers.startScript(([[
      await(net.connect { port = %d }):write(("x"):rep(40 << 20))
      print "begun"
      microtask.run()
    ]]):format(server.port))
    local _ <close> = child
    assert.equal("ECONNRESET", await(read))
    await(server:shutdown())
  end)

  it("ends cleanly after a write that had to wait #heavy", function()
    local near, far, _ <close> = pair()
    local all = far:readAll()
    await(near:write(MEGABYTE:rep(20)))
    near:close()
    assert.equal(20 * #MEGABYTE, #await(all))
  end)

  it("rejects with EPIPE once the peer has closed", function()
    local near, far, _ <close> = pair()
    far:close()
    failsWith(
      "EPIPE",
      "write 127.0.0.1:",
      microtask.spawn(function()
        while true do
          await(near:write "x")
        end
      end)
    )
  end)

  it("rejects what is waiting, and what comes later, when it is closed", function()
    local near, _, _ <close> = pair()
    local waiting = { near:read(), near:write(MEGABYTE:rep(40)) }
    await(near:close())
    for _, promise in ipairs { waiting[1], waiting[2], near:read(), near:write "x" } do
      assert.equal("ClosedError", reasonOf(promise).name)
    end
  end)

  it("writes every argument, and refuses a number in any place", function()
    local near, far, _ <close> = pair()
    await(near:write("key", "=", "value"))
    raises("gsub's second result", near.write, near, "n: ", 42)
    raises("bad argument #2 to 'write'", near.write, near, "a", 1, "b")
    raises("bad argument #3 to 'write'", near.write, near, "a", "b", 1)
    raises("bad argument #1 to 'write'", near.write, near)
    await(near:shutdown())
    assert.equal("key=value", await(far:readAll()))
  end)

  it("reads up to a delimiter that comes in pieces, within a limit", function()
    local near, far, _ <close> = pair()
    local head = far:readUntil("\r\n\r\n", { maxBytes = 4 })
    for byte in ("a\r\nb\r\n\r\n\r\n\r\nrest\r\n"):gmatch "." do
      await(near:write(byte))
      await(microtask.nextTurn())
    end
    await(near:shutdown())
    assert.same({ "a\r\nb", "" }, { await(head), await(far:readUntil "\r\n\r\n") })
    failsWith("EFBIG", "maxBytes", far:readUntil("\r\n\r\n", { maxBytes = 5 }))
    assert.equal("rest\r\n", await(far:readUntil "\r\n\r\n"))
    assert.is_nil(await(far:readUntil "x"))
    raises("is empty", far.readUntil, far, "")
  end)

  it("lets timers fire in a loop over lines, and keeps the rest when that is left", function()
    local near, far, _ <close> = pair()
    await(near:write(("a\n"):rep(10000) .. "rest"))
    await(near:shutdown())
    await(far:read(2))
    local count = 0
    reasonOf(timeout(0, function()
      for _ in far:lines() do
        count = count + 1
      end
    end))
    assert(count < 1000, count)
    assert.equal(("a\n"):rep(9999 - count) .. "rest", await(far:readAll()))
  end)

  it("fails only the read whose result memory cannot hold #large", function()
    if support.isSanitized then
      return pending "a sanitizer cannot start under a cap on memory"
    end
    local source = [[
      local run = require("microtask.process").run
      print(select(2, pcall(await, run { "head", "-c", "120000000", "/dev/zero" })).code)
      collectgarbage()
      io.write(await(run { "echo", "alive" }).stdout)
    ]]
    assert.equal("ENOMEM\nalive\n", support.output(source, "ulimit -v 200000; "))
  end)

  it("fails only the read whose buffer would take the last of the memory #large", function()
    if support.isSanitized then
      return pending "a sanitizer cannot start under a cap on memory"
    end
    local source = [[
      local fs, process = require "microtask.fs", require "microtask.process"
      local endless = { maxBytes = math.huge }
      local child <close> = process.spawn { "cat", "/dev/zero" }
      local file <close> = await(fs.open "/dev/zero")
      print(select(2, pcall(await, child.stdout:readAll(endless))).code)
      print(select(2, pcall(await, file:readLine(endless))).code)
      io.write(await(process.run { "echo", "alive" }).stdout)
    ]]
    assert.equal("ENOMEM\nENOMEM\nalive\n", support.output(source, "ulimit -v 300000; "))
  end)

  it("keeps no line while a loop waits for the next #heavy", function()
    local near, far, _ <close> = pair()
    local before, length = support.kilobytes(), nil
    local loop = microtask.spawn(function()
      for line in far:lines() do
        length = #line
      end
    end)
    await(near:write(MEGABYTE:rep(8), "\n"))
    helpers.eventually(function()
      return length
    end)
    local kept = support.kilobytes() - before
    near:close()
    await(loop)
    assert.is_true(kept < 1024, kept)
  end)

  it(
    "pipes with back-pressure, closes neither end, and loses nothing when cancelled #heavy",
    function()
      local source, from, _ <close> = pair()
      local to, sink, _ <close> = pair()
      local blocker = to:write(MEGABYTE:rep(20))
      await(source:write "first")
      support.cancelAfter(helpers.roundTrip, from.pipeTo, from, to)
      local writes = { source:write(MEGABYTE:rep(20)), source:shutdown() }
      local piped = from:pipeTo(to)
      assert.equal(MEGABYTE:rep(20) .. "first", await(sink:read(20 * #MEGABYTE + 5)))
      await(sink:read(20 * #MEGABYTE))
      assert.equal(20 * #MEGABYTE + 5, await(piped))
      await(Promise.all { blocker, to:write "open", table.unpack(writes) })
      raises("Stream expected", from.pipeTo, from, io.stdout)
    end
  )

  it("rejects after a reset, however late it is read, and even if a write heard first", function()
    for _, writesFirst in ipairs { false, true } do
      local near, far, _ <close> = pair()
      await(far:write "half")
      helpers.reset(far)
      helpers.roundTrip()
      if writesFirst then
        failsWith("EPIPE", "write", near:write "x")
      end
      failsWith("ECONNRESET", "read", near:readAll())
      assert.equal("half", await(near:read()))
    end
  end)

  it("takes nothing for a target that cannot be written", function()
    local near, far, _ <close> = pair()
    await(near:write "kept")
    await(near:shutdown())
    failsWith("EPIPE", "shut down", far:pipeTo(near))
    assert.equal("kept", await(far:readAll()))
  end)

  it("gives the system each write at once, however many came before", function()
    local near, far, _ <close> = pair()
    for _ = 1, 200 do
      near:write "x"
    end
    near:close()
    assert.equal(200, #await(far:readAll()))
  end)

  it("can be written after a shutdown that was withdrawn #heavy", function()
    local near, far, _ <close> = pair()
    local first = near:write(MEGABYTE:rep(20))
    reasonOf(timeout(1, near.shutdown, near))
    local second = near:write "more"
    assert.equal("more", await(far:read(20 * #MEGABYTE + 4)):sub(-4))
    await(Promise.all { first, second })
    failsWith("ESPIPE", "seek", near:seek())
  end)

  it("is listed by inspect while it waits", function()
    local near, _, _ <close> = pair()
    near:read()
    local found = {}
    for _, item in ipairs(microtask.inspect()) do
      found[item.kind] = item.traceback
    end
    assert.matches("spec/support/io.lua:%d+: read 127.0.0.1:%d+", found.io)
  end)

  it("raises at bad arguments", function()
    local near, _, _ <close> = pair()
    raises("bad argument #1 to 'write'", near.write, near, {})
    raises("bad argument #1 to 'read'", near.read, near, -1)
    raises("unknown option 'max'", near.readAll, near, { max = 1 })
    raises("with a colon", near.close)
  end)
end)

describe("a read that has lost a race", function()
  local abandon, letBytesFlow = support.abandon, helpers.letBytesFlow

  for _, method in ipairs { "read", "readLine" } do
    it("leaves the bytes to the next one, as a " .. method, function()
      local near, far, _ <close> = pair()
      for _, text in ipairs { "first", "second" } do
        abandon(far[method](far))
        await(near:write(text .. "\n"))
        letBytesFlow()
        assert.equal(text, await(far:readLine()))
      end
    end)
  end

  it("makes way for a new read, and begins again when the program returns", function()
    local near, far, _ <close> = pair()
    local abandoned = abandon(far:readUntil ";")
    local line = far:readLine()
    await(near:write "one\ntwo;three")
    assert.same({ "one", "two", "three" }, { await(line), await(abandoned), await(far:read()) })
  end)

  it("takes only what it asked for, after a read in a scope that was cancelled", function()
    local near, far, _ <close> = pair()
    local line = abandon(far:readLine())
    reasonOf(microtask.group(function(group)
      group:cancel()
      await(far:read())
    end))
    assert.equal("pending", line:status())
    local written = near:write "one\ntwo\n"
    assert.equal("one", await(line))
    assert.equal("two", await(far:readLine()))
    await(written)
  end)

  it("wins the next race if its bytes have come meanwhile", function()
    local near, far, _ <close> = pair()
    local line = abandon(abandon(far:readLine()))
    await(near:write "one\n")
    letBytesFlow()
    assert.equal("one", await(Promise.race { line, Promise.resolve "too late" }))
  end)

  it("goes on gathering, so a peer that must be read can take our writes #heavy", function()
    local near, far, _ <close> = pair()
    local echoed, sent = near:pipeTo(near), MEGABYTE:rep(32)
    local all = abandon(far:read(#sent))
    await(far:write(sent))
    await(far:shutdown())
    assert.same({ true, #sent }, { await(all) == sent, await(echoed) })
  end)

  it("rejects if the program returns after the stream has closed", function()
    local near, far, _ <close> = pair()
    local abandoned = abandon(far:read())
    await(near:write "one")
    letBytesFlow()
    await(far:close())
    assert.equal("ClosedError", reasonOf(abandoned).name)
  end)
end)
