-- Samples the CPU time of this state and its workers, and writes it as V8's `.cpuprofile`.

require "microtask"
local Sources = require "microtask.trace.sources"
local check = require "microtask.base.check"
local cpuprofile = require "microtask.profile.cpuprofile"
local driver = require("microtask.core").driver
local profiler = require("microtask.core").profiler
local save = require "microtask.trace.save"

local OPTIONS = {
  intervalMs = {
    check.rules.mustBe("a number from 1 to 1000", function(value)
      return math.type(value) and value >= 1 and value <= 1000
    end),
    default = 4,
  },
  limit = { check.rules.count(1), default = 200000 },
  sources = Sources.checkTexts,
}

---@class microtask.Profile
---@field package handle userdata
---@field package sources table<string, string>?
local Profile = {}
local profileMeta = { __name = "Profile", __index = Profile }

function Profile:stop()
  check.self("stop", self, profileMeta)
  profiler.stop(self.handle)
end

profileMeta.__close = Profile.stop

---@return string
function Profile:json()
  check.self("json", self, profileMeta)
  return cpuprofile(Sources.new(self.sources), profiler.read(self.handle))
end

---@param path string
function Profile:save(path, ...)
  check.self("save", self, profileMeta)
  check.cString("save", 1, path)
  check.noOptions("save", 2, ...)
  save("profile", path, self:json())
end

---@class microtask.profile
local profile = {}

---@param options? {intervalMs: number?, limit: integer?, sources: table<string, string>?}
---@return microtask.Profile
function profile.start(options)
  options = check.options("start", 1, options, OPTIONS)
  local handle, problem = profiler.start(options.intervalMs, options.limit)
  if not handle then
    error("cannot start a profile: " .. problem, 2)
  end
  local self = setmetatable({ handle = handle, sources = options.sources }, profileMeta)
  return driver.closeWithRealm(self, self.stop)
end

return profile
