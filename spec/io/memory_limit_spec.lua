-- The tables that the I/O rock keeps for all realms are charged to none of them.
local support = require "spec.support.init"

--- The host nearly fills a table of 2,048 places with `make`. Then small realms make it grow.
local PROGRAM = [[
  local json, fs = require "microtask.json", require "microtask.fs"
  %s
  local kept = {}
  for index = 1, 2040 do kept[index] = make(index) end
  for _ = 1, 10 do
    local globals = { make = make, kept = kept }
    local realm = require("microtask").Realm.new { memoryLimitBytes = 65536, globals = globals }
    realm:eval "for _ = 1, 2 do kept[#kept + 1] = make(#kept + 1) end"
  end
  print(#kept)
  io.stdout:flush()
  os.exit(0)
]]

describe("a realm's memory limit does not count the growth of the record of", function()
  for name, source in pairs {
    ["JSON's marks"] = "local function make() return json.array(setmetatable({}, {})) end",
    ["JSON's large integers"] = [[
      local function make(index) return json.decode(("9"):rep(20) .. index) end]],
    ["streams"] = [[
      local streams = require "microtask.io.stream"
      local function make() return streams.new { name = "nothing", close = type } end]],
    ["responses that may be passed on"] = [[
      local relay = require "microtask.io.message.relay"
      local function make(index)
        local response = { headers = { ["set-cookie"] = "a, " .. index }, body = {} }
        relay.note(response, { "a", tostring(index) })
        return response
      end]],
    ["files that are being written"] = [[
      local function make(index)
        return fs.writeFile("/dev/null/" .. index, ""):catch(type)
      end]],
  } do
    it(name, function()
      assert.equal("2060\n", support.output(PROGRAM:format(source)))
    end)
  end
end)

describe("a realm's memory limit", function()
  it("does not count the system's authorities, though it is the first to need them", function()
    local source = [[
      local file <close> = assert(io.open(os.getenv "SSL_CERT_FILE", "w"))
      assert(file:write(("#\n"):rep(100000))):flush()
      local globals = { prepare = require("microtask.io.transport.tls.options").load }
      local realm = require("microtask").Realm.new { memoryLimitBytes = 65536, globals = globals }
      print(realm:eval "return prepare({}, false) ~= nil")
    ]]
    local path = os.tmpname()
    finally(function()
      os.remove(path)
    end)
    assert.equal("true\n", support.output(source, ("SSL_CERT_FILE=%s "):format(path)))
  end)
end)
