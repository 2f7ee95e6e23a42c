local microtask = require "microtask"

local id = microtask.AsyncLocal.new "outside"
local paused, realm

before_each(function()
  paused, realm = microtask.Clock.new { rate = 0 }, microtask.Realm.new { name = "inside" }
  paused:advance(1e12)
end)

after_each(function()
  realm:close()
end)

-- Each way to call a function in a context of its own, and a test for being there.
local WAYS = {
  ["AsyncLocal:run"] = {
    function(fn, ...)
      return id:run("inside", fn, ...)
    end,
    function()
      return id:get() == "inside"
    end,
  },
  ["clock:run"] = {
    function(fn, ...)
      return paused:run(fn, ...)
    end,
    function()
      return microtask.now() == paused:now()
    end,
  },
  ["a bound function"] = {
    function(fn, ...)
      return realm:bind(fn)(...)
    end,
    function()
      return microtask.currentRealm() == realm
    end,
  },
}

for name, way in pairs(WAYS) do
  local enter, isInside = table.unpack(way)

  describe(name .. ", under Lua's own resume,", function()
    it("keeps its context to itself across yields, which pass all their values", function()
      local resume = coroutine.wrap(enter)
      local function body(...)
        return isInside(), coroutine.yield(isInside(), coroutine.yield(...))
      end
      assert.same(table.pack(1, nil), table.pack(resume(body, 1, nil)))
      assert.is_false(isInside())
      assert.same(table.pack(true, nil, 2), table.pack(resume(nil, 2)))
      assert.is_false(isInside())
      assert.same(table.pack(true, 3, nil), table.pack(resume(3, nil)))
      assert.is_false(isInside())
    end)

    it("leaves nothing with the resumer when it fails", function()
      local reason = {}
      local ok, raised = coroutine.resume(coroutine.create(enter), error, reason)
      assert.same({ false, true, false }, { ok, raised == reason, isInside() })
    end)

    it("closes its variables in its context", function()
      local thread, wasInside = coroutine.create(enter), nil
      coroutine.resume(thread, function()
        local _ <close> = setmetatable({}, {
          __close = function()
            wasInside = isInside()
          end,
        })
        coroutine.yield()
      end)
      assert.same({ true, true, false }, { coroutine.close(thread), wasInside, isInside() })
    end)

    it("can be resumed by microtask.coroutine next", function()
      local thread = coroutine.create(enter)
      coroutine.resume(thread, function()
        coroutine.yield()
        return isInside()
      end)
      assert.same({ true, true }, { require("microtask.coroutine").resume(thread) })
    end)

    describe("for a scheduler that resumes the running coroutine,", function()
      local waiting
      local function wait()
        waiting = coroutine.running()
        return coroutine.yield()
      end

      it("goes on to its caller, from any depth and any number of times", function()
        local sum = 0
        local thread = coroutine.create(function()
          for _ = 1, 300 do
            sum = sum + enter(id.run, id, "deeper", wait) + wait()
          end
          return "done"
        end)
        coroutine.resume(thread)
        for _ = 1, 599 do
          assert(coroutine.resume(waiting, 1))
          assert.is_false(isInside())
        end
        assert.same({ true, "done" }, { coroutine.resume(waiting, 1) })
        assert.same({ 600, "dead" }, { sum, coroutine.status(thread) })
      end)

      it("closes its caller too if it is closed, before its end or after", function()
        for resumes = 0, 1 do
          local closed = {}
          local function closer(label)
            return setmetatable({}, {
              __close = function()
                closed[#closed + 1] = label
              end,
            })
          end
          local thread = coroutine.create(function()
            local _ <close> = closer "caller"
            enter(id.run, id, "deeper", function()
              local _ <close> = closer "function"
              wait()
            end)
            coroutine.yield()
          end)
          coroutine.resume(thread)
          for _ = 1, resumes do
            assert(coroutine.resume(waiting))
          end
          assert(coroutine.close(waiting))
          assert.same({ "function", "caller" }, closed)
          assert.same({ "dead", false }, { coroutine.status(thread), isInside() })
        end
      end)

      it("raises its error in its caller, whose yields then reach the scheduler", function()
        coroutine.wrap(function()
          return coroutine.yield(pcall(enter, function()
            error(wait(), 0)
          end))
        end)()
        assert.same({ true, false, "no" }, { coroutine.resume(waiting, "no") })
        assert.same({ true, "last" }, { coroutine.resume(waiting, "last") })
      end)
    end)
  end)
end

describe("coroutines of Lua's own that take turns inside AsyncLocal:run", function()
  it("each keep their value, and leave each resumer its own", function()
    local function start(value)
      local resume = coroutine.wrap(id.run)
      resume(id, value, function()
        coroutine.yield()
        return id:get()
      end)
      return resume
    end
    local first, second = start "first", id:run("starter", start, "second")
    id:run("finisher", function()
      assert.same({ "first", "second", "finisher" }, { first(), second(), id:get() })
    end)
    assert.equal("outside", id:get())
  end)
end)
