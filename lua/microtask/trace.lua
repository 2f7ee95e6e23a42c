-- Records a run, and writes it as text, as Chrome's trace JSON, or as one HTML page.

require "microtask.claim"()
require "microtask"
local Recorder = require "microtask.trace.recorder"
local check = require "microtask.check"
local observer = require("microtask.core").observer
local words = require "microtask.trace.words"

local DEFAULT_LIMIT = 100000
local OPTIONS = { limit = true, sources = true }

---@class microtask.Recording
---@field package recorder microtask.Recorder
---@field package undo fun()[]
local Recording = {}
local recordingMeta = { __name = "Recording", __index = Recording }

function Recording:stop()
  check.self("stop", self, recordingMeta)
  while #self.undo > 0 do
    table.remove(self.undo)()
  end
end

recordingMeta.__close = Recording.stop

---@return string
function Recording:text()
  check.self("text", self, recordingMeta)
  return words.account(self.recorder:list())
end

---@return string
function Recording:json()
  check.self("json", self, recordingMeta)
  return require "microtask.trace.chrome"(self.recorder:list())
end

---@return string
function Recording:html()
  check.self("html", self, recordingMeta)
  local events, dropped = self.recorder:list()
  return require "microtask.trace.page"(events, dropped, self.recorder.sources)
end

---@param path string the extension .json or .html picks that format, and any other picks text
function Recording:save(path)
  check.self("save", self, recordingMeta)
  check.cString("save", 1, path)
  local formats = { json = self.json, html = self.html, htm = self.html }
  local contents = (formats[path:lower():match "%.(%a+)$"] or self.text)(self)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(contents))
  assert(file:flush())
end

--- Puts a function in the place of another. Whoever has taken a copy of it can go on using it.
---@param self microtask.Recording
---@param owner table?
---@param name string
---@param makeWrapper fun(original: function): function
local function wrap(self, owner, name, makeWrapper)
  local original = owner and rawget(owner, name)
  if owner and original then
    local wrapper = makeWrapper(original)
    owner[name] = wrapper
    self.undo[#self.undo + 1] = function()
      owner[name] = owner[name] == wrapper and original or owner[name]
    end
  end
end

---@param self microtask.Recording
local function recordOutput(self)
  local function note(text)
    return self.undo[1] and self.recorder:printed(text)
  end
  wrap(self, _G, "print", function(print)
    return function(...)
      local values = table.pack(...)
      for index = 1, values.n do
        values[index] = tostring(values[index])
      end
      note(table.concat(values, "\t") .. "\n")
      return print(table.unpack(values))
    end
  end)
  wrap(self, rawget(_G, "io"), "write", function(write)
    return function(...)
      local isText, text = pcall(table.concat, { ... })
      if isText and io.output() == io.stdout then
        note(text)
      end
      return write(...)
    end
  end)
end

local trace = {}

---@param options? {limit: integer?, sources: table<string, string>?}
---@return microtask.Recording
function trace.start(options)
  options = check.options("start", 1, options, OPTIONS)
  local limit, sources = check.default(options.limit, DEFAULT_LIMIT), {}
  check.count("start", "limit", limit, 1)
  check.optional("start", "sources", options.sources, "table")
  for name, text in pairs(options.sources or {}) do
    check.that(
      "start",
      "sources",
      type(name) == "string" and type(text) == "string",
      "text by name expected"
    )
    sources[name] = text
  end
  local recorder = Recorder.new(math.tointeger(limit) or math.maxinteger, sources)
  local self = setmetatable({ recorder = recorder, undo = {} }, recordingMeta)
  for event, method in pairs {
    step = recorder.step,
    init = recorder.made,
    settled = recorder.settled,
  } do
    self.undo[#self.undo + 1] = observer.observe(event, function(...)
      return method(recorder, ...)
    end)
  end
  recordOutput(self)
  return self
end

return trace
