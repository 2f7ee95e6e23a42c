local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, Queue, Realm = microtask.Promise, microtask.Queue, microtask.Realm
local raises = support.raises

local function nothing() end

describe("a queue's ring", function()
  it("starts at 8, and doubles only when full", function()
    local queue = Queue.new { policy = "explicit" }
    for size = 1, 40 do
      queue:enqueue(nothing)
      local capacity = math.max(8, 1 << math.ceil(math.log(size, 2)))
      assert.same({ size = size, capacity = capacity, finished = 0 }, queue:stats())
    end
  end)

  it("shrinks only when the collector runs, while it is over twice the size", function()
    local queue = Queue.new { policy = "explicit" }
    collectgarbage "stop"
    finally(function()
      collectgarbage "restart"
    end)
    for _ = 1, 1000 do
      queue:enqueue(nothing)
    end
    for _ = 1, 980 do
      queue:runOne()
    end
    assert.equal(1024, queue:stats().capacity)
    collectgarbage()
    assert.equal(32, queue:stats().capacity)
    queue:checkpoint()
    collectgarbage()
    assert.equal(8, queue:stats().capacity)
  end)

  it("removes a job before running it", function()
    local queue, size = Queue.new(), nil
    queue:enqueue(function()
      size = queue:stats().size
    end)
    queue:checkpoint()
    assert.equal(0, size)
  end)

  it("agrees with a plain list through random pushes, pops and collections", function()
    for seed = 1, 10 do
      math.randomseed(seed)
      local queue, pushed, ran = Queue.new { policy = "explicit" }, 0, 0
      local function push()
        pushed = pushed + 1
        local expected = pushed
        queue:enqueue(function()
          ran = ran + 1
          assert(ran == expected, "seed " .. seed)
          if expected % 97 == 0 then
            collectgarbage "step"
          end
        end)
      end
      for _ = 1, 100 do
        local action = math.random(20)
        for _ = 1, action < 20 and math.random(40) or 0 do
          local _ = action <= 10 and push() or action > 10 and queue:runOne()
        end
        if action == 20 then
          collectgarbage()
        end
        local stats = queue:stats()
        assert.equal(pushed - ran, stats.size)
        assert(stats.capacity >= math.max(8, stats.size))
        assert(stats.capacity & (stats.capacity - 1) == 0)
      end
      queue:checkpoint()
      assert.equal(pushed, ran)
    end
  end)
end)

describe("a checkpoint", function()
  local log, note, queue, realm

  local function use(policy)
    queue = Queue.new { policy = policy }
    realm = Realm.new { queue = queue, globals = { note = note } }
  end

  before_each(function()
    log, note = support.journal()
    use "explicit"
  end)

  it("runs the jobs that jobs queue, and counts them", function()
    queue:enqueue(function()
      queue:enqueue(nothing)
    end)
    assert.equal(2, queue:checkpoint())
    assert.equal(0, queue:checkpoint())
    assert.is_false(queue:runOne())
    assert.equal(2, queue:stats().finished)
  end)

  it("is skipped while its own queue drains, but a job may drain another", function()
    local other = Queue.new()
    other:enqueue(nothing)
    queue:enqueue(function()
      note { queue:checkpoint(), queue:runOne(), other:checkpoint() }
    end)
    queue:enqueue(nothing)
    queue:checkpoint()
    assert.same({ { 0, false, 1 } }, log)
  end)

  it("is skipped under suppression, whose end does not drain", function()
    use "scoped"
    queue:enqueue(nothing)
    do
      local _ <close> = queue:suppress()
      queue:scope():close()
      assert.equal(0, queue:checkpoint())
    end
    assert.equal(1, queue:checkpoint())
  end)

  it("under auto follows the outermost call, even one that fails", function()
    use "auto"
    realm:call(function()
      realm:eval "queueMicrotask(note.later 'job')"
      note "inner call returned"
    end)
    raises("boom", realm.eval, realm, "queueMicrotask(note.later 'after error') error 'boom'")
    assert.same({ "inner call returned", "job", "after error" }, log)
  end)

  it("under auto does not follow a call made from a task", function()
    use "auto"
    microtask.setImmediate(function()
      realm:eval "queueMicrotask(note.later 'job')"
      note "returned"
    end)
    microtask.run()
    assert.same({ "returned", "job" }, log)
  end)

  it("under explicit happens only on request, and a running scope blocks it", function()
    realm:eval "queueMicrotask(note.later 'job')"
    microtask.run()
    local guard = queue:scope()
    assert.equal(0, queue:checkpoint())
    guard:close()
    assert.same({}, log)
    assert.equal(1, queue:checkpoint())
  end)

  it("under scoped happens when the outermost running scope closes", function()
    use "scoped"
    do
      local _ <close> = queue:scope()
      do
        local _ <close> = queue:scope()
        realm:eval "queueMicrotask(note.later 'job')"
      end
      note "inner closed"
    end
    assert.same({ "inner closed", "job" }, log)
  end)

  it("is neither made nor blocked by a scope that does not run", function()
    use "scoped"
    queue:enqueue(nothing)
    queue:scope({ run = false }):close()
    local _ <close> = queue:scope { run = false }
    assert.equal(1, queue:checkpoint())
  end)

  it("by the loop reaches a queue once it becomes auto or is no longer suppressed", function()
    queue:enqueue(note.later "job")
    queue:setPolicy "auto"
    assert.equal("auto", queue:policy())
    local guard = queue:suppress()
    microtask.run()
    assert.same({}, log)
    guard:close()
    microtask.run()
    assert.same({ "job" }, log)
  end)

  it("calls completed callbacks when performed, even if empty or terminated", function()
    queue:onCompleted(note.later "completed")
    queue:checkpoint()
    queue:enqueue(function()
      queue:terminate()
    end)
    queue:checkpoint()
    local _ <close> = queue:suppress()
    queue:checkpoint()
    assert.same({ "completed", "completed" }, log)
  end)

  it("lets completed callbacks change their list from the next round on", function()
    local removeFirst, removeSecond
    removeFirst = queue:onCompleted(function()
      removeFirst()
      removeSecond()
      queue:onCompleted(note.later "third")
    end)
    removeSecond = queue:onCompleted(note.later "second")
    queue:checkpoint()
    queue:checkpoint()
    assert.same({ "second", "third" }, log)
  end)

  it("leaves a job that a completed callback queues for the next one", function()
    queue:onCompleted(function()
      queue:enqueue(nothing)
    end)
    assert.equal(0, queue:checkpoint())
    assert.equal(1, queue:checkpoint())
  end)

  it("reports a failing job and goes on; a failing handler only rejects", function()
    local _ <close> = support.defer(microtask.on("uncaughtError", function(reason, where)
      note { reason, where == realm }
    end))
    local derived = realm:eval [[
      queueMicrotask(function() error("job", 0) end)
      local derived = Promise.resolve():andThen(function() error("handler", 0) end)
      derived:catch(note)
      return derived
    ]]
    queue:checkpoint()
    assert.same({ { "job", true }, "handler" }, log)
    assert.equal("rejected", derived:status())
  end)

  it("raises a job's error if nobody listens, and keeps the rest queued", function()
    queue:enqueue(error)
    queue:enqueue(nothing)
    assert.equal("UncaughtError", select(2, pcall(queue.checkpoint, queue)).name)
    assert.equal(1, queue:checkpoint())
  end)

  it("when terminated drops every job, settles nothing and leaves the queue usable", function()
    queue:enqueue(function()
      queue:terminate()
      queue:enqueue(note.later "next time")
      note(queue:checkpoint())
    end)
    local derived = realm:eval "return Promise.resolve():andThen(function() note 'dropped' end)"
    assert.equal(1, queue:checkpoint())
    assert.equal(1, queue:checkpoint())
    assert.same({ 0, "next time" }, log)
    assert.equal("pending", derived:status())
  end)

  it("made by hand reports rejections, if there is a listener", function()
    Promise.reject "no"
    microtask.defaultQueue:checkpoint()
    local rejections <close> = support.heard "unhandledRejection"
    microtask.defaultQueue:checkpoint()
    assert.equal("no", rejections[1])
  end)

  it("survives bad input", function()
    raises("'auto', 'explicit', 'scoped' expected, got 'eager'", Queue.new, { policy = "eager" })
    raises("bad option 'policy' to 'Queue.new'", Queue.new, { policy = 1 })
    raises("unknown option 'polcy'", Queue.new, { polcy = "auto" })
    raises("#1 to 'setPolicy'", queue.setPolicy, queue, "never")
    raises("unknown option 'runs'", queue.scope, queue, { runs = false })
    raises("boolean for 'run'", queue.scope, queue, { run = 0 })
    raises("#1 to 'enqueue'", queue.enqueue, queue)
    local outer, inner = queue:suppress(), queue:suppress()
    inner:close()
    inner:close()
    queue:enqueue(nothing)
    assert.equal(0, queue:checkpoint())
    outer:close()
    assert.equal(1, queue:checkpoint())
  end)
end)
