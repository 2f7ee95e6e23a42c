local microtask = require "microtask"
local support = require "spec.support.init"

local WeakRef, FinalizationRegistry = microtask.WeakRef, microtask.FinalizationRegistry

describe("a WeakRef", function()
  local function isAlive(ref)
    collectgarbage()
    return ref:deref() ~= nil
  end

  it("keeps its target from creation or deref until the checkpoint ends", function()
    local ref = WeakRef.new {}
    assert.is_true(isAlive(ref))
    microtask.defaultQueue:checkpoint()
    assert.is_false(isAlive(ref))

    local holder = { {} }
    ref = WeakRef.new(holder[1])
    microtask.defaultQueue:checkpoint()
    local seen
    microtask.queueMicrotask(function()
      holder[1] = ref:deref() and nil
    end)
    microtask.queueMicrotask(function()
      seen = isAlive(ref)
    end)
    microtask.run()
    assert.is_true(seen)
    assert.is_false(isAlive(ref))
  end)

  it("refuses what is never collected", function()
    support.raises("#1 to 'WeakRef.new'", WeakRef.new, "text")
  end)
end)

describe("a FinalizationRegistry", function()
  it("cleans up in a loop task, not a microtask", function()
    local log, note = support.journal()
    local kept = {}
    local registry = FinalizationRegistry.new(note)
    registry:register({}, "held")
    registry:register(kept, "still alive")
    collectgarbage()
    microtask.defaultQueue:checkpoint()
    assert.same({}, log)
    microtask.run()
    assert.same({ "held" }, log)
    assert.same({}, kept)
  end)

  it("forgets what is unregistered, even after the collection", function()
    local log, note = support.journal()
    local registry, early, late = FinalizationRegistry.new(note), {}, {}
    registry:register({}, "early", early)
    registry:register({}, "late", late)
    assert.is_true(registry:unregister(early))
    collectgarbage()
    assert.is_true(registry:unregister(late))
    assert.is_false(registry:unregister(late))
    microtask.run()
    assert.same({}, log)
    support.raises("the target itself", registry.register, registry, early, early)
  end)
end)
