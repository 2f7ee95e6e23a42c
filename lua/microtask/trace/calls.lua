-- Which of the program's calls is running, what each is called, and which one started it.
--
-- Only a call with a name is on the timeline. A call of the library's has none, and what it starts
-- belongs to the program's call that it works for. A plain callback is on the timeline too, but
-- what it starts belongs to the call that set it up. So a timer that sets itself again is a row of
-- bars, and not a staircase.

local observer = require("microtask.core").observer
local values = require "microtask.trace.values"

---@class microtask.TraceCall: microtask.TraceNote
---@field parentSerial integer? not the parent itself, whose own parents would then be kept for ever
---@field labelSerial integer? of the named call or request that it is part of
---@field place string? "file:line" of its function
---@field realm string?
---@field isCallback boolean?
---@field isGenerator boolean?
---@field timer {what: string?, delay: number?, repeats: boolean}? that runs a callback
---@field wasCancelled boolean?

---@class microtask.TraceCalls
---@field top microtask.TraceCall
---@field private sources microtask.TraceSources
---@field private running (microtask.TraceCall|false)[] innermost last; false for nobody's code
---@field private labelled table<any, microtask.TraceCall> the call that each label is the name of
---@field private isOuter table<any, true> the label of the code that began the recording
---@field private names table<string, {name: string}> a cache, which each collection empties
---@field private count integer
local Calls = {}
local callsMeta = { __index = Calls }

local MAX_NAME_BYTES = 300

---@param sources microtask.TraceSources
---@return microtask.TraceCalls
function Calls.new(sources)
  local top = { id = 0, serial = 0, name = "the top level", realm = "main" }
  local labelled = setmetatable({}, { __mode = "k" })
  local self = { top = top, sources = sources, running = { top }, labelled = labelled, count = 0 }
  self.isOuter = setmetatable({}, getmetatable(labelled))
  self.names = setmetatable({}, { __mode = "v" })
  return setmetatable(self, callsMeta)
end

--- A recording may begin inside a request, whose name must not go to a call that it then starts.
---@param label any
function Calls:noteOuterLabel(label)
  if label ~= nil then
    self.isOuter[label] = true
  end
end

---@param call microtask.TraceCall|false|nil
---@return microtask.TraceCall?
local function ownerOf(call)
  return call and (call.name and not call.isCallback and call or call.owner) or nil
end

---@param call microtask.TraceCall
---@param name string
local function show(call, name)
  call.name, call.source, call.longest = name, nil, nil
  call.owner = call.isCallback and call.owner or nil
end

--- The first call that carries a label is the one that it names. A request is a table, and belongs
--- to no call, even if it is taken up just as the last on its connection ends.
---@private
---@param call microtask.TraceCall
---@param name string?
---@param label any
---@param isOld boolean? the call began before the recording did
function Calls:applyLabel(call, name, label, isOld)
  local named = self.labelled[label]
  if name and not named and (isOld or not self.isOuter[label]) then
    self.labelled[label], call.labelSerial = call, call.serial
    call.parentSerial = type(label) == "userdata" and call.parentSerial or nil
    show(call, values.shorten(name, MAX_NAME_BYTES))
  elseif named and named.serial ~= call.labelSerial then
    call.labelSerial, call.parentSerial = named.serial, named.serial
    call.owner = not call.name and named or nil
  end
end

---@private
---@param call microtask.TraceCall
---@param owner microtask.TraceCall?
---@param realm string?
function Calls:enrol(call, owner, realm)
  self.count = self.count + 1
  call.serial, call.owner, call.realm = self.count, owner, realm
  call.parentSerial, call.labelSerial = owner and owner.serial, owner and owner.labelSerial
end

---@param sources microtask.TraceSources
---@param place string
---@param noun string what to call a function that has no name
---@return string
local function nameFunction(sources, place, noun)
  if place:find ":0$" then
    return "the chunk " .. values.shortPlace(place:sub(1, -3))
  end
  local name, shortPlace = sources:findFunctionName(place), values.shortPlace(place)
  return name and ("%s (%s)"):format(name, shortPlace) or ("%s at %s"):format(noun, shortPlace)
end

---@param call microtask.TraceCall
---@return string
local function nounOf(call)
  return call.isGenerator and "the generator" or "the function"
end

--- The calls of one function share one name, which is made once.
---@private
---@param place string
---@param noun string
---@return string
function Calls:nameFunction(place, noun)
  local key = noun .. place
  local entry = self.names[key] or { name = nameFunction(self.sources, place, noun) }
  self.names[key] = entry
  return entry.name
end

--- The server labels a request only once its call has started.
---@return microtask.TraceCall? owner of what the running code starts
function Calls:findOwner()
  local call = self.running[#self.running]
  if call and call.serial and not call.name then
    self:applyLabel(call, observer.nameOf())
  end
  return ownerOf(call)
end

--- Hears of a call for the first time.
---@param note microtask.TraceNote
---@param realm string
---@param isNew boolean it has only now started, and not before the recording
---@param place string? of its function if it is new, unless that is the library's
---@param name string?
---@param label any
function Calls:add(note, realm, isNew, place, name, label)
  local call = note --[[@as microtask.TraceCall]]
  self:enrol(call, call.owner, realm)
  self:applyLabel(call, name, label, not isNew)
  call.place = place
  if isNew and place and not call.name then
    show(call, self:nameFunction(place, nounOf(call)))
  end
end

--- A call of the library's that runs the program's function, as that of `pool:use` does, is the
--- program's once it waits there. So is one that began before the recording did.
---@param call microtask.TraceCall
---@param place string?
---@param subject any its promise or its generator
function Calls:noteLine(call, place, subject)
  if place and not call.name then
    local start = self.sources:unmark(observer.functionOf(subject))
    call.place = start or call.place
    show(
      call,
      start and self:nameFunction(start, nounOf(call))
        or "the call that waits at " .. values.shortPlace(place)
    )
  end
  call.place = call.place or place
end

---@param owner microtask.TraceCall?
---@param place string
---@param noun string
---@param realm string?
---@return microtask.TraceCall
function Calls:newCallback(owner, place, noun, realm)
  local call = { id = 0, isCallback = true, place = place } --[[@as microtask.TraceCall]]
  self:enrol(call, owner, realm or place:match "^%[(.-)%] " or "main")
  show(call, self:nameFunction(place, noun))
  return call
end

---@param call microtask.TraceCall|false
function Calls:enter(call)
  self.running[#self.running + 1] = call
end

--- A generator resumes twice for one job, and a recording may begin inside a call.
---@param call microtask.TraceCall
---@return boolean
function Calls:isRunning(call)
  return self.running[#self.running] == call
end

---@return integer
function Calls:measureDepth()
  return #self.running
end

---@param depth integer as `measureDepth` gave it
function Calls:leaveTo(depth)
  for index = #self.running, depth + 1, -1 do
    self.running[index] = nil
  end
end

--- Sets whose code runs outside every job and task: the top level's, or nobody's.
---@param isTopLevel boolean
function Calls:setOutermost(isTopLevel)
  self.running[1] = isTopLevel and self.top
end

return Calls
