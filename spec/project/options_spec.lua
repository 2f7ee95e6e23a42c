-- A table of options that a call does not take would otherwise have no effect, in silence.
local helpers = require "spec.support.io"
local http = require "microtask.http"
local json = require "microtask.json"
local microtask = require "microtask"
local net = require "microtask.net"
local process = require "microtask.process"
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

--- Each case is a function, and its arguments before the options.
local function expectRefusals(cases)
  for index, case in ipairs(cases) do
    case[#case + 1] = { signal = true }
    local _, problem = pcall(table.unpack(case))
    assert.matches("unknown option 'signal'", tostring(problem), nil, true, "case " .. index)
  end
end

describe("options that a call does not take", function()
  it("are refused by the base rock", function()
    local channel, lock = microtask.Channel.new(), microtask.Semaphore.new(1)
    local pool <close> = microtask.Pool.new { open = os.clock }
    local signal = microtask.AbortController.new().signal
    expectRefusals {
      { microtask.sleep, 1 },
      { microtask.group, print },
      { microtask.on, "longTask", print },
      { microtask.each, {} },
      { microtask.Promise.all, {} },
      { microtask.Promise.race, {} },
      { microtask.Channel.new, 1 },
      { microtask.Channel.select, { channel } },
      { microtask.Semaphore.new, 1 },
      { channel.receive, channel },
      { pool.stats, pool },
      { pool.close, pool },
      { lock.acquire, lock },
      { signal.onAbort, signal, print },
      { require("microtask.syntax").compile, "", "name" },
      { require("microtask.testing").choose, { 1 } },
    }
  end)

  it("are refused by the I/O rock", function()
    local near, far, _ <close> = helpers.pair()
    local server <close> = net.listen({ port = 0 }, print)
    local udp <close> = net.udp()
    local child <close> = process.spawn { "true" }
    expectRefusals {
      { net.connect, { port = 1 } },
      { net.listen, { port = 0 }, print },
      { net.bind, { port = 0 } },
      { net.lookup, "127.0.0.1" },
      { net.waitReadable, 0 },
      { server.close, server },
      { server.shutdown, server },
      { udp.send, udp, "", { port = udp.port } },
      { udp.receive, udp },
      { near.read, near, 1 },
      { near.pipeTo, near, far },
      { near.shutdown, near },
      { near.close, near },
      { child.wait, child },
      { child.kill, child, "SIGTERM" },
      { child.close, child },
      { process.onSignal, "SIGTERM", print },
    }
  end)

  it("are refused by the HTTP rock", function()
    local server = web.serve(function()
      return http.websocket(type)
    end)
    local socket = await(http.connectWebSocket(web.url(server)))
    expectRefusals {
      { http.serve, { port = 0 }, print },
      { http.router, {} },
      { socket.send, socket, "" },
      { socket.sendBinary, socket, "" },
      { socket.receive, socket },
      { socket.close, socket, 1000, "" },
    }
    await(socket:close())
  end)

  it("are not seen in a form's second value, or in the error that closes a server", function()
    local server = web.serve(function(request)
      return json.encode(await(request:form()))
    end)
    assert.equal('{"a":"1"}', web.ask(server, web.post "a=1&a=2").body)
    local _, reason = pcall(function()
      local _ <close> = net.listen({ port = 0 }, print)
      error { status = 1 }
    end)
    assert.same({ status = 1 }, reason)
  end)
end)

describe("a schema", function()
  local check = require("microtask.lowlevel").check
  local rules = check.rules
  local BASE = {
    size = { rules.count(1), default = 4 },
    tag = true,
    function(options)
      return options.size == 13 and "13 is unlucky" or nil
    end,
  }
  local SCHEMA = check.extend(BASE, {
    name = function(name)
      return nil, name:upper()
    end,
    words = rules.list("a list of words", check.isCString),
    log = rules.nested("a log", { level = { rules.nonNegative, default = 1 } }),
    function(options)
      return options.log and not options.name and "a log needs a name" or nil
    end,
  })
  local function make(options)
    return (check.options("make", 1, options, SCHEMA))
  end

  it("gives a copy with defaults and converted values, at every depth", function()
    local given = { name = "a", tag = false, log = {} }
    assert.same({ size = 4, name = "A", tag = false, log = { level = 1 } }, make(given))
    assert.same({ name = "a", tag = false, log = {} }, given)
    assert.same({ size = 4 }, make())
    assert.same({ size = 2 }, make(setmetatable({}, { __index = { size = 2 } })))
  end)

  it("names what is wrong, at the caller's line", function()
    for message, options in pairs {
      ["argument #1 to 'make' (table of options expected, got boolean)"] = false,
      ["argument #1 to 'make' (unknown option '1')"] = { "a" },
      ["option 'size' to 'make' (whole number from 1 expected, got boolean)"] = { size = false },
      ["argument #1 to 'make' ('words' must be a list of words)"] = { words = { 1 } },
      ["argument #1 to 'make' ('log' must be a table)"] = { log = true },
      ["option 'log' to 'make' (unknown option 'a' of a log)"] = { log = { a = 1 } },
      ["option 'log' to 'make' ('level': non-negative number expected, got -1)"] = {
        log = { level = -1 },
      },
      ["argument #1 to 'make' (13 is unlucky)"] = { size = 13 },
      ["argument #1 to 'make' (a log needs a name)"] = { log = {} },
    } do
      local caller = load("local make, options = ...; make(options)", "=caller")
      support.raises("caller:1: bad " .. message, caller, make, options)
    end
  end)
end)
