-- Hearing what a program writes to standard output, by wrapping the three functions that do.

local tap = require("microtask.core").observer.tap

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
---@param undo fun()[]
---@param owner table
---@param name string
---@param wrapper function
local function replace(undo, owner, name, wrapper)
  local original = owner[name]
  owner[name] = wrapper
  undo[#undo + 1] = function()
    owner[name] = owner[name] == wrapper and original or owner[name]
  end
end

---@param undo fun()[] gets what puts each function back
---@param note fun(text: string)
return function(undo, note)
  local print, io = print, rawget(_G, "io")
  replace(undo, _G, "print", function(...)
    local texts = table.pack(...)
    for index = 1, texts.n do
      texts[index] = tostring(texts[index])
    end
    note(table.concat(texts, "\t") .. "\n")
    return print(table.unpack(texts))
  end)
  if not io then
    return
  end
  local methods, stdout = getmetatable(io.stdout).__index, io.stdout
  local write, writeToFile, formatNumber = io.write, methods.write, nil
  local function formatLazily(number)
    formatNumber = formatNumber or findNumberFormat(writeToFile)
    return formatNumber(number)
  end
  local function noteWrite(file, ...)
    return file == stdout and note(join(formatLazily, ...))
  end
  local function noteDefaultWrite(...)
    return noteWrite(io.output(), ...)
  end
  replace(undo, io, "write", tap(noteDefaultWrite, write))
  replace(undo, methods, "write", tap(noteWrite, writeToFile))
end
