-- Samples the CPU time of this state and its workers, and writes it as V8's `.cpuprofile`.

require "microtask"
local check = require "microtask.base.check"
local cpuprofile = require "microtask.profile.cpuprofile"
local driver = require("microtask.core").driver
local profiler = require("microtask.core").profiler

local OPTIONS = {
  intervalMs = {
    check.rules.mustBe("a number from 1 to 1000", function(value)
      return math.type(value) and value >= 1 and value <= 1000
    end),
    default = 4,
  },
  limit = { check.rules.count(1), default = 200000 },
  sources = { check.rules.type "table", default = {} },
}

---@class microtask.Profile
---@field package handle userdata
---@field package sources table<string, string>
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
  return cpuprofile(self.sources, profiler.read(self.handle))
end

---@param path string
function Profile:save(path, ...)
  check.self("save", self, profileMeta)
  check.cString("save", 1, path)
  check.noOptions("save", 2, ...)
  local contents = self:json()
  local file <close>, problem = require("io").open(path, "wb")
  if not file then
    error("cannot save the profile: " .. problem, 0)
  end
  -- With no buffer, the one write tells of a full disk.
  file:setvbuf "no"
  local isWritten, reason = file:write(contents)
  if not isWritten then
    error(("cannot save the profile: %s: %s"):format(path, reason), 0)
  end
end

---@class microtask.profile
local profile = {}

---@param options? {intervalMs: number?, limit: integer?, sources: table<string, string>?}
---@return microtask.Profile
function profile.start(options)
  options = check.options("start", 1, options, OPTIONS)
  local sources = {}
  for name, text in pairs(options.sources) do
    local isText = type(name) == "string" and type(text) == "string"
    check.that("start", "sources", isText, "text by name expected")
    sources[name] = text
  end
  local handle, problem = profiler.start(options.intervalMs, options.limit)
  if not handle then
    error("cannot start a profile: " .. problem, 2)
  end
  local self = setmetatable({ handle = handle, sources = sources }, profileMeta)
  return driver.closeWithRealm(self, self.stop)
end

return profile
