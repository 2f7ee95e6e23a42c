local support = require "spec.support.init"
local traces = require "spec.support.traces"

local contains, lacks, run = support.contains, support.lacks, traces.run

local SAVE =
  [[ recording:stop() recording:save "t.html" recording:save "t.json" recording:save "t.txt"]]

local function listSteps(recorded, name)
  local found = {}
  for index = 0, #recorded.steps do
    local step = recorded.steps[index]
    found[#found + 1] = step.step == name and step or nil
  end
  return found
end

local function findPlace(frames)
  for _, frame in ipairs(frames) do
    if frame.place then
      return frame.place, frame.step
    end
  end
end

describe("a trace's ending #unix", function()
  it("links a failure by promise, when a call that was caught raised the same", function()
    for _, delays in ipairs { { 1, 5 }, { 5, 1 } } do
      local recorded = run(([[local function get(ms) await(sleep(ms)) error "no" end
        local function outer(ms) await(microtask.named("fatal", get, ms)) end
        local fatal, caught = spawn(outer, %d), microtask.named("caught", get, %d)
        await(Promise.allSettled { fatal, caught })
        await(fatal)]]):format(table.unpack(delays)))
      local texts = {}
      for _, frame in ipairs(recorded.ending.frames) do
        texts[#texts + 1] = frame.place and frame.place .. " " .. recorded.steps[frame.step].text
      end
      contains(texts[1], "main.lua:1 (fatal) is rejected")
      contains(texts[2], "main.lua:2 (outer (main.lua:2)) is rejected")
      contains(texts[3], "main.lua:5 main.lua:1: no")
      assert.same({}, recorded.ending.reported)
    end
  end)

  for _, signal in ipairs { "INT", "TERM" } do
    local kill = ("io.popen('sleep 0.05; kill -%s $PPID')"):format(signal)

    it("lists what waited when SIG" .. signal .. " stopped a hang", function()
      local ending = run([[setInterval(function() end, 10)
        microtask.named("reader", function() await(microtask.Channel.new():receive()) end)
        child = ]] .. kill .. [[ await(Promise.withResolvers())]]).ending
      assert.equal("stopped", ending.kind)
      assert.equal("The top level waits for a promise made at main.lua:3", ending.waiting[1].title)
      assert.equal("reader waits for a message from a channel", ending.waiting[2].title)
      assert.equal("main.lua:2", (findPlace(ending.waiting[2].frames)))
    end)

    it("has the line of a spin that SIG" .. signal .. " stopped", function()
      local ending = run(
        "await(spawn(function() await(nil)\nchild = " .. kill .. " while true do end end))"
      ).ending
      assert.same({ "stopped", "main.lua:2" }, { ending.kind, (findPlace(ending.frames)) })
    end)
  end

  it("has the line of os.exit, and what waited then", function()
    for status, kind in pairs { [0] = "done", [3] = "stopped" } do
      local ending =
        run(("setTimeout(function()\nos.exit(%d) end, 1)\nawait(sleep(1e5))"):format(status)).ending
      assert.same({ kind, "main.lua:2" }, { ending.kind, (findPlace(ending.frames)) })
      assert.equal("The top level waits for a timer of 100000 ms", ending.waiting[1].title)
    end
  end)

  it("does not list the timer of an idle pool as waiting", function()
    local ending = run([[pool = microtask.Pool.new { open = function() return {} end }
      await(pool:use(function() await(sleep(1)) end))]]).ending
    assert.same({ "done", {} }, { ending.kind, ending.waiting })
  end)

  it("is good if a failure or a deadlock was caught", function()
    local recorded = run([[local recording = require("microtask.trace").start()
      setTimeout(error, 1, "in a timer")
      assert(not pcall(microtask.run))
      assert(not pcall(await, (Promise.withResolvers())))]] .. SAVE, "")
    assert.same({ "done", {} }, { recorded.ending.kind, recorded.ending.waiting })
    assert.equal("in a timer", recorded.ending.reported[1].message)
    assert.equal("done", run("pcall(await, (Promise.withResolvers())) print 'on'").ending.kind)
  end)

  it("lists a handler's failure with its request and traceback", function()
    local recorded = run [[local http, fetch = require "microtask.http", require "microtask.fetch"
      local function load() await(nil) error "boom" end
      local server <close> = await(http.serve({ host = "127.0.0.1", port = 0 }, function()
        await(spawn(load))
      end))
      assert(await(fetch(("http://127.0.0.1:%d/item/3?a=1"):format(server.port))).status == 500)]]
    local report = recorded.ending.reported[1]
    assert.same(
      { "done", "GET /item/3", "main.lua:2: boom" },
      { recorded.ending.kind, report.name, report.message }
    )
    assert.equal("main.lua:2: boom, during GET /item/3", recorded.steps[report.step].text)
    local place, step = findPlace(report.frames)
    assert.equal("main.lua:2", place)
    contains(recorded.steps[step].text, "(load (main.lua:2)) is rejected")
    assert.equal("rejected", recorded.calls["GET /item/3"].outcome)
  end)
end)

describe("a trace's steps #unix", function()
  it("have the top level wait and go on as a call does", function()
    local recorded = run "await(sleep(1))\nprint 'after'"
    assert.equal("the top level waits for a timer of 1 ms", listSteps(recorded, "suspend")[1].text)
    local job = listSteps(recorded, "job")[1]
    assert.equal("timer", job.causeKind)
    assert.equal(job.depth + 1, listSteps(recorded, "resume")[1].depth)
    assert.equal(job.depth + 1, listSteps(recorded, "printed")[1].depth)
  end)

  it("have the output of streams, of stderr and of workers", function()
    local recorded = run(
      [[local process, worker = require "microtask.process", require "microtask.worker"
      await(process.stdout:write "one\n")
      await(process.stderr:write "two\n")
      io.stderr:write("three", "\n")
      local helper <close> = worker.spawn "helper"
      await(helper:call "greet")
      await(worker.run(function() io.write "six\n" end))
      print "seven"]],
      nil,
      { ["helper.lua"] = "print 'four' return { greet = function() print 'five' end }" }
    )
    local lines = {}
    for index, step in ipairs(listSteps(recorded, "printed")) do
      lines[index] = (step.kind and step.kind .. " " or "") .. step.text
    end
    assert.equal(
      "one\nstderr two\nstderr three\nworker four\nworker five\nworker six\nseven\n",
      table.concat(lines)
    )
    assert.equal("one\nfour\nfive\nsix\nseven\n", recorded.result.stdout)
  end)

  it("have the output of a worker that was running already, and of its own workers", function()
    local recorded = run([[local worker = require "microtask.worker"
      await(worker.run(function() print "early" end))
      local recording = require("microtask.trace").start()
      await(worker.run(function()
        await(require("microtask.worker").run(function() print "late" end))
      end))]] .. SAVE, "")
    local printed = listSteps(recorded, "printed")
    assert.same({ 1, "late\n" }, { #printed, printed[1].text })
  end)

  it("have no control sequence, however the writes split it", function()
    local recorded = run [[
      local text = "\27[1;31mré\27[0m\27]8;;http://a\27\\d\27]0;title\a\27(B\a\0!\r\n1\r2\t\27[K\n"
      for size = 1, #text do
        for at = 1, #text, size do io.write(text:sub(at, at + size - 1)) end
      end
      error("\27[31mbad\27[0m", 0)]]
    local pieces = {}
    for index, step in ipairs(listSteps(recorded, "printed")) do
      pieces[index] = step.kind == nil and step.text or ""
    end
    assert.equal("", (table.concat(pieces):gsub("réd!\n1\n2\t\n", "")))
    contains(table.concat(pieces), "réd")
    assert.equal("bad", recorded.ending.message)
  end)

  it("name the realm of each plug-in's init.lua", function()
    local calls = run([[for _, name in ipairs { "chat", "map" } do
        local realm = microtask.Realm.new { name = name }
        realm:eval("spawn(function() await(nil) end)", "plugins/init.lua")
      end]]).calls
    assert.equal("chat", calls["the function at [chat] init.lua:1"].realm)
    assert.equal("map", calls["the function at [map] init.lua:1"].realm)
  end)
end)

describe("a trace's values #unix", function()
  it("are shown for a program that cannot reach the network", function()
    contains(run([[Promise.resolve("in" .. "side", 7)]]).html, [[\"inside\", 7]])
  end)

  -- The page holds the script's source, so each sentinel is made as it runs.
  it("hold nothing of a request, served or fetched, that was not printed", function()
    local recorded = run([[local recording = require("microtask.trace").start()
      local http, fetch = require "microtask.http", require "microtask.fetch"
      local net = require "microtask.net"
      local secret, pin = ("sentinel"):upper(), 9876 * 10000 + 5432
      local echo = async(function(...) await(nil) return ... end)
      microtask.on("suppressedError", function() end)
      microtask.on("unhandledRejection", function() end)
      local routes = {
        text = function(request) return echo(await(request:text())) end,
        json = function(request) return { json = await(request:json()) } end,
        form = function(request) return echo(await(request:form()).message) end,
        line = function(request) return request.body:readLine() end,
        query = function(request) return echo(tonumber(request.query.pin)):andThen(tostring) end,
        header = function(request) return echo(request.headers.token, request.url) end,
        fail = function(request) error { name = request.query.q, message = request.url } end,
        raise = function(request) Promise.reject(request.url) error(await(request:text())) end,
        moved = function() return { status = 302, headers = { location = "/text?" .. secret } } end,
        socket = function()
          return http.websocket(function(socket) await(socket:send(await(socket:receive()))) end)
        end,
      }
      local server <close> = await(http.serve({ host = "127.0.0.1", port = 0 }, function(request)
        return routes[request.path:sub(2)](request)
      end))
      local query = ("?q=%s&pin=%d"):format(secret, pin)
      local function url(path)
        local user = secret .. ":" .. secret
        return ("http://%s@127.0.0.1:%d/%s%s#%s"):format(user, server.port, path, query, secret)
      end
      local headers = { token = secret, ["content-type"] = "application/x-www-form-urlencoded" }
      for path in pairs(routes) do
        local body = path == "json" and ('"%s"'):format(secret) or "message=" .. secret
        await(await(fetch(url(path), { method = "POST", body = body, headers = headers })):text())
      end
      pcall(await, await(fetch(url("text"), { method = "POST", body = secret })):json())
      local socketUrl = ("ws://127.0.0.1:%d/socket%s"):format(server.port, query)
      local socket <close> = await(http.connectWebSocket(socketUrl))
      await(socket:send(secret))
      assert(await(socket:receive()) == secret)
      local raw <close> = await(net.connect { host = "127.0.0.1", port = server.port })
      local request = "POST http://X@a/text?X HTTP/1.1\r\nhost: a\r\ncontent-length: 8\r\n\r\nX"
      await(raw:write((request:gsub("X", secret))))
      repeat until await(raw:readLine()) == ""
      pcall(await, fetch("no url " .. secret))
      pcall(await, microtask.group(function(group)
        group:spawn(fetch, url("text"))
        error(secret)
      end))
      local quoted = ("a body\nstack traceback:\n\tX:1: in X\nduring X"):gsub("X", secret)
      microtask.on("uncaughtError", function() end)
      setTimeout(error, 0, quoted)
      await(sleep(1))
      print "shown"
      pcall(function()
        local _ <close> = recording
        fetch(url("text")):catch(type)
        error(quoted)
      end)]] .. SAVE, "")
    assert.equal(0, recorded.result.status, recorded.result.stderr)
    for _, text in ipairs { recorded.html, recorded.others } do
      for _, part in ipairs {
        "POST /form",
        "a fetch of POST http://127.0.0.1:",
        "WebSocket",
        "shown",
      } do
        contains(text, part)
      end
      assert.is_nil(text:match "[^\n]?[^\n]?SENTINEL")
      lacks(text, "98765432")
    end
  end)
end)
