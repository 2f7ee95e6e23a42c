-- The name that a function was defined with. Lua knows only what a caller has called it, which is
-- nothing for the body of an async function or after a tail call, and "fn" for many a callback.

local Sources = require "microtask.trace.sources"

--- What may come between `name =` and `function`, once a leading `microtask.` has gone.
local WRAPPERS = { [""] = true, async = true, ["async("] = true, ["asyncGenerator("] = true }

--- The word "function" in a string or a comment defines nothing.
---@param line string
---@return string
local function keepCode(line)
  local code = line:gsub("\\.", ""):gsub("([\"']).-%1", '""')
  return (code:gsub("%-%-%[(=*)%[.-%]%1%]", " "):gsub("%-%-.*", ""))
end

---@param line string
---@return string? name unless the line leaves any doubt
local function findName(line)
  local before, after = keepCode(line):match "^(.-)%f[%w_]function%f[^%w_](.*)"
  if not before or after:find "%f[%w_]function%f[^%w_]" then
    return nil
  end
  local assigned, wrapper = before:match "%f[%w_.]([%a_][%w_.]*)%s*=([^=]*)$"
  wrapper = wrapper and wrapper:gsub("%s", ""):gsub("^[%w_]+%.", "")
  return after:match "^[%s*]*([%a_][%w_.:]*)%s*%(" or WRAPPERS[wrapper] and assigned or nil
end

--- Such a line is made by a tool, and the patterns would be slow on it.
local MAX_LINE_BYTES = 300

---@param texts table<string, string> of the chunks that are no files, by name
---@return fun(chunk: string, line: integer): string? nameAt
return function(texts)
  local sources, linesByChunk = Sources.new(texts), {}
  return function(chunk, number)
    if not linesByChunk[chunk] then
      -- A realm's chunk is called "[realm] name".
      local text = sources:read(chunk) or sources:read(chunk:match "^%[.-%] (.*)" or "") or ""
      local lines = {}
      for line in text:gmatch "([^\n]*)\n?" do
        lines[#lines + 1] = #line <= MAX_LINE_BYTES and line or ""
      end
      linesByChunk[chunk] = lines
    end
    return findName(linesByChunk[chunk][number] or "")
  end
end
