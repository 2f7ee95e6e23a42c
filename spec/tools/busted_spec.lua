-- The helper, as a project that uses it would see it.
local json = require "dkjson"
local support = require "spec.support.init"

local PRELUDE = 'local microtask = require "microtask"; '
  .. "local await, sleep = microtask.await, microtask.sleep; "

--- An output handler whose listeners do not return `nil, true`.
local FORGETFUL = [[return function(options)
  local handler = require "busted.outputHandlers.json"(options)
  for _, element in ipairs { "test", "file", "describe" } do
    require("busted").subscribe({ element, "start" }, type)
  end
  return handler
end]]

--- Returns, for the name of each spec, true if it passed and else its message.
local function verdicts(files, options)
  local directory <close> = support.directory()
  directory.write(".busted", 'return { _all = { helper = "microtask.busted" } }')
  directory.write("main.lua", support.readFile "spec/support/busted.lua")
  directory.write("forgetful.lua", FORGETFUL)
  for key, source in pairs(files) do
    directory.write(math.type(key) and key .. "_spec.lua" or key, PRELUDE .. source)
  end
  local command = "%s main.lua %s ."
  local result = directory.shell(
    command:format(
      support.lua,
      (options or ""):find "%-o " and options or "-o json " .. (options or "")
    )
  )
  assert.equal("", result.stderr)
  local report, byName = assert(json.decode(result.stdout)), {}
  for _, outcome in ipairs { "successes", "pendings", "failures", "errors" } do
    for _, entry in ipairs(report[outcome]) do
      byName[entry.name] = outcome == "successes" or entry.message
    end
  end
  return byName
end

describe("the busted helper", function()
  it("fails a spec that sleeps and then fails an assertion, at that line", function()
    local specs = verdicts {
      [[it("top-level", function() await(sleep(1))
          assert.equal(1, 2) end)
        it("async", microtask.async(function() await(sleep(1))
          assert.equal(1, 2) end))
        it("rejected", function() return microtask.spawn(function()
          error { message = "a table" } end) end)
        it("fine", function() return sleep(1) end)]],
    }
    support.contains(specs["top-level"], "1_spec.lua:2:")
    support.contains(specs.async, "1_spec.lua:4:")
    support.contains(specs.rejected, "1_spec.lua:6:")
    assert.is_true(specs.fine)
  end)

  it("fails only the spec that leaves work behind, in any order and across files", function()
    local leaks = [[
      it("rejection", function() microtask.Promise.reject "leaked" end)
      it("timer", function() microtask.setInterval(error, 1) end)
      it("call", function()
        microtask.named("nap", function() await(sleep(1e9)) error "late" end)
      end)
      it("detached", function() microtask.detach(await, sleep(1e9)) end)
      it("stubborn", function()
        microtask.spawn(function() while true do pcall(await, sleep(1)) end end)
      end)
      it("failing", function() microtask.setTimeout(error, 1) error "own error" end)
      it("clock", function() require("microtask.testing").virtualClock() end)
    ]]
    local fine = [[
      for index = 1, 5 do
        it("fine " .. index, function()
          await(sleep(3))
          microtask.run()
          assert.same({}, microtask.inspect())
          assert(microtask.now() % 1 ~= 0)
        end)
      end
    ]]
    local specs = verdicts({ leaks .. fine, (fine:gsub("fine", "other")) }, "--shuffle --seed=3")
    support.contains(specs.rejection, "leaked")
    support.contains(specs.failing, "own error")
    for _, name in ipairs { "timer", "call", "detached", "stubborn" } do
      support.contains(specs[name], "left work behind")
    end
    support.contains(specs.call, "\nduring nap")
    for index = 1, 5 do
      assert.same({ true, true }, { specs["fine " .. index], specs["other " .. index] })
    end
  end)

  it("awaits hooks and finally, and minds neither hooks' work nor unref'd timers", function()
    local specs = verdicts {
      [[local ready, heartbeat
        before_each(microtask.async(function()
          await(sleep(1))
          ready, heartbeat = true, microtask.setInterval(os.clock, 1)
        end))
        after_each(function() await(sleep(1)) heartbeat:cancel() end)
        it("hooks", function() assert(ready) end)
        it("unref", function() microtask.setInterval(os.clock, 1):unref() end)
        it("finally", function()
          local timer = microtask.setTimeout(error, 5000)
          finally(function() return sleep(1):andThen(function() timer:cancel() end) end)
        end)
        it("pending", function() pending "later" end)]],
    }
    support.contains(specs.pending, "later")
    specs.pending = nil
    assert.same({ hooks = true, unref = true, finally = true }, specs)
  end)

  it("runs .alua specs, and fails those that do not compile", function()
    local specs = verdicts {
      ["a_spec.alua"] = [[it("passes", async function() await sleep(1) end)
        it("fails", async function() await sleep(1) assert.equal(1, 2) end)]],
      ["b_spec.alua"] = "it(",
    }
    assert.is_true(specs.passes)
    support.contains(specs.fails, "a_spec.alua:2:")
    support.contains(specs["./b_spec.alua"], "b_spec.alua:1:")
  end)

  it("works behind an output handler that hides events from later listeners", function()
    local source = [[it("async", microtask.async(function() await(sleep(1)) error "late" end))]]
    support.contains(verdicts({ source }, "-o forgetful.lua").async, "late")
  end)

  it("lets after_each end what a spec has left, and runs it once", function()
    local specs = verdicts {
      [[local net, pooled, count = require "microtask.net", nil, 0
        local server
        after_each(function() count = count + 1 end)
        describe("pool", function()
          after_each(function() server:close() pooled:close() end)
          for index = 1, 2 do
            it(tostring(index), function()
              server = net.listen({ port = 0 }, function(stream) await(stream:readAll()) end)
              await(microtask.detach(function()
                pooled = await(net.connect { port = server.port })
                pooled:read():catch(type)
              end))
              if index == 2 then microtask.setTimeout(error, 60000) end
            end)
          end
        end)
        it("count", function() assert.equal(2, count) end)]],
    }
    assert.same({ true, true }, { specs["pool 1"], specs.count })
    support.contains(specs["pool 2"], "left work behind (timer)")
  end)

  it("does not let an after_each that ends nothing excuse a spec", function()
    local specs = verdicts {
      [[describe("empty", function()
          after_each(function() end)
          it("write", function() require("microtask.fs").writeFile("out", "x") end)
        end)
        describe("slow", function()
          after_each(function() await(sleep(20)) end)
          it("timer", function() microtask.setTimeout(function() error "late" end, 5) end)
        end)
        it("next", function() await(sleep(30)) end)]],
    }
    support.contains(specs["empty write"], "left work behind")
    support.contains(specs["slow timer"], "late")
    assert.is_true(specs.next)
  end)

  it("awaits an async describe", function()
    local specs = verdicts {
      [[describe("block", microtask.async(function()
          await(sleep(1))
          it("late", function() error "it ran" end)
        end))]],
    }
    support.contains(specs["block late"], "it ran")
  end)

  it("fails a spec or a hook whose pcall has caught another call's failure", function()
    local specs = verdicts {
      [[local function hide()
          microtask.setImmediate(error, "boom")
          local turn = microtask.nextTurn()
          pcall(await, turn) await(turn)
        end
        it("spec", hide)
        it("finally", function() finally(hide) end)
        it("own", function() assert(not pcall(await, microtask.Promise.reject "mine")) end)
        it("run", function() microtask.setTimeout(error, 1) assert(not pcall(microtask.run)) end)
        describe("hook", function() before_each(hide) it("spec", function() end) end)]],
    }
    for _, name in ipairs { "spec", "finally", "hook before_each" } do
      support.contains(specs[name], "boom")
    end
    assert.same({ true, true }, { specs.own, specs.run })
  end)

  it("fails a spec whose pcall has caught the time limit, even in a loop", function()
    local specs = verdicts {
      [[local function limit() require("microtask.busted").timeLimit(20) end
        it("once", function()
          limit()
          local timer <close> = microtask.setInterval(os.time, 1)
          pcall(await, microtask.Promise.new(type))
        end)
        it("for ever", function()
          limit()
          while true do xpcall(function() while true do pcall(await, sleep(1)) end end, type) end
        end)
        it("next", function() assert(not pcall(error)) await(sleep(1)) end)]],
    }
    support.contains(specs.once, "the time limit has passed")
    support.contains(specs["for ever"], "the time limit has passed")
    assert.is_true(specs.next)
  end)

  it("lets no listener that a spec has left hide the failure of a later one", function()
    local specs = verdicts {
      [[it("leaves", function()
          microtask.on("unhandledRejection", type)
          microtask.Promise.reject "heard"
        end)
        it("later", function() microtask.Promise.reject "boom" end)
        describe("hook", function()
          setup(function() microtask.on("unhandledRejection", type) end)
          it("spec", function() microtask.Promise.reject "heard" end)
        end)]],
    }
    support.contains(specs.later, "boom")
    assert.same({ true, true }, { specs.leaves, specs["hook spec"] })
  end)

  it("has a time limit in real time, for the run, a block or a spec", function()
    local specs = verdicts({
      [[local helper = require "microtask.busted"
        it("asleep", function() await(sleep(60000)) end)
        it("busy", function() local function go() microtask.queueMicrotask(go) end go() end)
        it("virtual", function()
          local _ <close> = require("microtask.testing").virtualClock()
          await(sleep(60000))
        end)
        it("own", function() helper.timeLimit(30000) await(sleep(300)) end)
        describe("block", function()
          helper.timeLimit(30000)
          it("spec", function() await(sleep(300)) end)
        end)
        it("after", function() await(sleep(60000)) end)]],
    }, "-Xhelper --time-limit=200")
    for _, name in ipairs { "asleep", "busy", "after" } do
      support.contains(specs[name], "the time limit has passed")
    end
    assert.same({ true, true, true }, { specs.virtual, specs.own, specs["block spec"] })
  end)
end)
