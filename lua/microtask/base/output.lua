-- Hearing what a program writes to standard output and standard error. The three functions that do
-- are wrapped for as long as anything listens.

local tap = require("microtask.core").observer.tap

---@alias microtask.OutputListener fun(text: string, stream: "stdout"|"stderr")

local output = {}

--- It is replaced and never changed, so a listener may remove itself.
---@type microtask.OutputListener[]
local listeners = {}

--- What puts each function back.
---@type fun()[]
local undo = {}

---@param stream "stdout"|"stderr"
---@param text string
function output.note(stream, text)
  for _, listener in ipairs(listeners) do
    listener(text, stream)
  end
end

--- Whether `write` gives a whole float its ".0" differs between releases of Lua, so Lua is asked.
---@param write function a file's
---@return fun(number: number): string
local function findNumberFormat(write)
  local file <close> = assert(io.tmpfile())
  write(file, 1.0):seek "set"
  return file:read "a" == "1.0" and tostring
    or function(number)
      return math.type(number) == "integer" and tostring(number) or ("%.14g"):format(number)
    end
end

--- `write` stops at the first argument that is neither a string nor a number.
---@param formatNumber fun(number: number): string
---@param ... any
---@return string
local function join(formatNumber, ...)
  local pieces = table.pack(...)
  local count = 0
  while type(pieces[count + 1]) == "string" or math.type(pieces[count + 1]) do
    count = count + 1
    pieces[count] = math.type(pieces[count]) and formatNumber(pieces[count]) or pieces[count]
  end
  return table.concat(pieces, "", 1, count)
end

--- Puts a function in the place of another. Whoever has taken a copy of it can go on using it.
---@param owner table
---@param name string
---@param wrapper function
local function replace(owner, name, wrapper)
  local original = owner[name]
  owner[name] = wrapper
  undo[#undo + 1] = function()
    owner[name] = owner[name] == wrapper and original or owner[name]
  end
end

local function wrap()
  local print, io = print, rawget(_G, "io")
  replace(_G, "print", function(...)
    local texts = table.pack(...)
    for index = 1, texts.n do
      texts[index] = tostring(texts[index])
    end
    output.note("stdout", table.concat(texts, "\t") .. "\n")
    return print(table.unpack(texts))
  end)
  if not io then
    return
  end
  local methods = getmetatable(io.stdout).__index
  local streams = { [io.stdout] = "stdout", [io.stderr] = "stderr" }
  local write, writeToFile, formatNumber = io.write, methods.write, nil
  local function formatLazily(number)
    formatNumber = formatNumber or findNumberFormat(writeToFile)
    return formatNumber(number)
  end
  local function noteWrite(file, ...)
    if listeners[1] and streams[file] then
      output.note(streams[file], join(formatLazily, ...))
    end
  end
  local function noteDefaultWrite(...)
    return noteWrite(io.output(), ...)
  end
  replace(io, "write", tap(noteDefaultWrite, write))
  replace(methods, "write", tap(noteWrite, writeToFile))
end

---@param listener microtask.OutputListener
---@return fun() remove
function output.listen(listener)
  if not listeners[1] then
    wrap()
  end
  local function entry(...)
    listener(...)
  end
  listeners = { entry, table.unpack(listeners) }
  return function()
    local others = {}
    for _, other in ipairs(listeners) do
      others[#others + 1] = other ~= entry and other or nil
    end
    listeners = others
    while not listeners[1] and undo[1] do
      table.remove(undo)()
    end
  end
end

return output
