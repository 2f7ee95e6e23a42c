-- Records a run, and writes it as text, as Chrome's trace JSON, or as one HTML page.

require "microtask"
local Sources = require "microtask.trace.sources"
local State = require "microtask.trace.state"
local check = require "microtask.base.check"
local driver = require("microtask.core").driver
local observer = require("microtask.core").observer
local recordOutput = require "microtask.trace.output"
local recorder = require "microtask.trace.recorder"
local save = require "microtask.trace.save"
local words = require "microtask.trace.words"

local OPTIONS = {
  limit = { check.rules.count(1), default = 2000000 },
  sources = Sources.checkTexts,
}

---@class microtask.Recording
---@field package state microtask.TraceState
---@field package output microtask.TraceOutput
---@field package undo fun()[]
---@field package ending microtask.TraceEnding? once it has stopped
local Recording = {}
local recordingMeta = { __name = "Recording", __index = Recording }

function Recording:stop()
  check.self("stop", self, recordingMeta)
  self.output.collect()
  self.ending = self.ending or recorder.describeEnding(self.state)
  while #self.undo > 0 do
    table.remove(self.undo)()
  end
end

--- An error that leaves the recording's block is how its run ended.
---@param self microtask.Recording
---@param reason any
function recordingMeta.__close(self, reason)
  if reason ~= nil then
    local isDeadlock = type(reason) == "table" and rawget(reason, "name") == "DeadlockError"
    recorder.step(
      self.state,
      "ended",
      isDeadlock and "deadlock" or "failure",
      tostring(reason),
      true
    )
  end
  self:stop()
end

---@param self microtask.Recording
---@return microtask.TraceLog, microtask.TraceEnding, microtask.TraceSources
local function partsOf(self)
  self.output.collect()
  return self.state.log, self.ending or recorder.describeEnding(self.state), self.state.sources
end

---@return string
function Recording:text()
  check.self("text", self, recordingMeta)
  return words.account(partsOf(self))
end

---@return string
function Recording:json()
  check.self("json", self, recordingMeta)
  return require "microtask.trace.chrome"(partsOf(self))
end

---@return string
function Recording:html()
  check.self("html", self, recordingMeta)
  return require "microtask.trace.page"(partsOf(self))
end

---@param path string the extension .json or .html picks that format, and any other picks text
function Recording:save(path, ...)
  check.self("save", self, recordingMeta)
  check.cString("save", 1, path)
  check.noOptions("save", 2, ...)
  local formats = { json = self.json, html = self.html, htm = self.html }
  local format = formats[path:lower():match "%.(%a+)$"] or self.text
  save("trace", path, format(self))
end

---@class microtask.trace
local trace = {}

---@param options? {limit: integer?, sources: table<string, string>?}
---@return microtask.Recording
function trace.start(options)
  options = check.options("start", 1, options, OPTIONS)
  local sources = Sources.new(options.sources)
  local state = State.new(math.tointeger(options.limit) or math.maxinteger, sources)
  local self = setmetatable({ state = state, undo = {} }, recordingMeta)
  self.output = recordOutput(function(text, kind)
    recorder.step(state, "printed", text, kind)
  end)
  self.undo[1] = self.output.stop
  -- The unwinding of a script that has failed would bury the failure, and what was waiting then.
  local function noteStep(step, ...)
    if step == "unwinding" then
      return self:stop()
    elseif step == "task" then
      self.output.collect()
    end
    return recorder.step(state, step, ...)
  end
  self.undo[2] = observer.observe("step", noteStep)
  recorder.findWork(state)
  return driver.closeWithRealm(self, self.stop)
end

return trace
