local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local support = require "spec.support.init"

local Promise, await, own = microtask.Promise, microtask.await, lowlevel.own

local function collect()
  collectgarbage()
  collectgarbage()
end

--- A resource of a scope in a realm, with each of the ways to end it.
local function newOwned(close)
  local realm, owned = microtask.Realm.new(), {}
  local scope = realm:call(microtask.CancelScope.new)
  realm:call(scope.spawn, scope, function()
    owned[1] = own({}, close, { endsWith = "scope" })
  end)
  scope:finish(Promise.resolve())
  return {
    close = function()
      lowlevel.close(owned[1])
    end,
    cancel = function()
      scope:cancel()
    end,
    ["realm close"] = function()
      realm:close()
    end,
    collection = function()
      owned[1] = nil
      collect()
    end,
  }
end

describe("lowlevel.own", function()
  for _, first in ipairs { "close", "cancel", "realm close", "collection" } do
    it("closes once, outside its realm and scope, if the first ending is a " .. first, function()
      local log, note = support.journal()
      local endings = newOwned(function()
        note(microtask.currentRealm() == microtask.mainRealm and not microtask.isCancelled())
      end)
      endings[first]()
      assert.same({ true }, log)
      for _, ending in pairs(endings) do
        ending()
      end
      assert.same({ true }, log)
    end)
  end

  it("never closes what has been disowned", function()
    local log, note = support.journal()
    local realm = microtask.Realm.new()
    local resource = realm:call(own, {}, note, { what = "hold it" })
    lowlevel.disown(resource)
    lowlevel.close(resource)
    realm:close()
    assert.same({}, log)
    support.lacks(microtask.dump(), "hold it")
  end)

  it("ends with the realm, or the listener's, and not with the scope, by default", function()
    local log, note = support.journal()
    local realm, scope = microtask.Realm.new(), microtask.CancelScope.new()
    local kept = {
      await(scope:spawn(own, { "scope" }, note)),
      realm:call(own, { "state" }, note, { endsWith = "state" }),
      realm:call(own, { "realm" }, note),
      own({ "listener" }, note, { listener = realm:eval "return function() end" }),
    }
    scope:cancel()
    realm:close()
    table.sort(log, function(first, second)
      return first[1] > second[1]
    end)
    assert.same({ kept[3], kept[4] }, log)
  end)

  it("closes at once in a scope that is cancelled, with the reason", function()
    local scope, heard = microtask.CancelScope.new(), nil
    scope:spawn(function()
      scope:cancel "enough"
      own({}, function(_, reason)
        heard = reason
      end, { endsWith = "scope" })
    end)
    assert.equal("enough", heard)
  end)

  it("has a cancelled scope, and each closer, wait for a close that takes time", function()
    local closed, finishClosing = Promise.withResolvers()
    local scope, ended = microtask.CancelScope.new()
    local resource = await(scope:spawn(own, {}, function()
      return closed
    end, { endsWith = "scope", what = "hold it" }))
    local first = lowlevel.close(resource)
    scope:cancel()
    scope:finish(Promise.resolve())
    local all = { first, lowlevel.close(resource), ended }
    await(microtask.nextTurn())
    for _, promise in ipairs(all) do
      assert.equal("pending", promise:status())
    end
    support.contains(microtask.dump(), "hold it")
    finishClosing()
    await(Promise.all(all))
    support.lacks(microtask.dump(), "hold it")
  end)

  it("tells the caller of a close that fails, or else suppressedError", function()
    local heard <close> = support.heard "suppressedError"
    local function raise()
      error("raised", 0)
    end
    local function reject()
      return Promise.reject "rejected"
    end
    support.raises("raised", lowlevel.close, own({}, raise))
    assert.equal("rejected", support.reasonOf(lowlevel.close(own({}, reject))))
    newOwned(raise).cancel()
    newOwned(reject).collection()
    await(microtask.nextTurn())
    assert.same({ "raised", "rejected" }, { table.unpack(heard) })
  end)

  it("is not closed by the realm of an earlier owner", function()
    local log, note = support.journal()
    local realm = microtask.Realm.new()
    local resource = realm:call(own, {}, note)
    lowlevel.disown(resource)
    own(resource, note)
    realm:close()
    assert.same({}, log)
  end)

  it("leaves to a slow close what was collected together with its resource", function()
    local log, note = support.journal()
    local closed, finishClosing = Promise.withResolvers()
    local slow = {}
    own({ own({}, note.later "inner") }, function(outer)
      slow.inUse = outer[1]
      return closed
    end)
    collect()
    assert.same({ {}, {} }, { log, slow.inUse })
    finishClosing()
    await(closed)
    slow.inUse = nil
    collect()
    assert.same({ "inner" }, log)
  end)

  it("does not wait for a close that is the code of a closed realm", function()
    local realm = microtask.Realm.new()
    local close = realm:eval "return function() return (Promise.withResolvers()) end"
    local _ = realm:call(own, {}, close, { what = "hold it" })
    realm:close()
    support.lacks(microtask.dump(), "hold it")
  end)

  it("does not take the state for closing when closes by the collector own more", function()
    local source = [[
      local lowlevel = require "microtask.lowlevel"
      local function ignore() end
      local function close() lowlevel.own({}, ignore) end
      for _ = 1, 100000 do lowlevel.own({}, close) end
      lowlevel.checkOpen()
    ]]
    assert.equal("", support.output(source))
  end)

  it("reports a close or a step that fails as the state closes", function()
    local closing = support.script 'kept = require("microtask.lowlevel").own({}, error)'
    support.contains(closing.stderr, "suppressed error")
    local step = 'require("microtask.lowlevel").atExit("deliver", function() error "no peer" end)'
    support.contains(support.script(step).stderr, "no peer")
  end)

  it("may cancel a scope when a running call closes the state", function()
    local source = [[
      local scope = microtask.CancelScope.new()
      kept = require("microtask.lowlevel").own({}, function() scope:cancel() print "closed" end)
      microtask.spawn(os.exit, 3, true)
    ]]
    assert.same({ status = 3, stdout = "closed\n", stderr = "" }, support.script(source))
  end)

  local ENDINGS = {
    ["the script's end"] = "",
    ["os.exit"] = "os.exit(0)",
    ["os.exit that closes the state"] = "os.exit(0, true)",
  }
  for name, ending in pairs(ENDINGS) do
    it("closes the newest first at " .. name, function()
      local source = [[
        local own = require("microtask.lowlevel").own
        kept = {}
        for index = 1, 3 do
          kept[index] = own({}, function() io.write(index) end, { endsWith = "state" })
        end
      ]]
      local directory <close> = support.directory()
      directory.write("script.lua", source .. ending)
      local result = directory.shell(support.command .. " script.lua")
      assert.same({ "321", "" }, { result.stdout, result.stderr })
    end)
  end

  it("refuses what cannot be owned", function()
    support.raises("table or userdata expected", own, "name", print)
    support.raises("it is owned already", own, own({}, tostring), print)
    support.raises("'endsWith'", own, {}, print, { endsWith = "never" })
    support.raises("'scoped'", own, {}, print, { scoped = true })
    support.raises("'stop', 'close', 'deliver' or 'release'", lowlevel.atExit, "soon", print)
  end)
end)
