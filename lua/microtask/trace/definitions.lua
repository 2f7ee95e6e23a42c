-- The name that a function was defined with. Lua knows only what a caller has called it, which is
-- nothing for the body of an async function or after a tail call, and "fn" for many a callback.

--- What may come between `name =` and `function`, once a leading `microtask.` has gone.
local WRAPPERS = { [""] = true, async = true, ["async("] = true, ["asyncGenerator("] = true }

--- A longer line is made by a tool, and the patterns would be slow on it.
local MAX_LINE_BYTES = 500

--- The word "function" in a string or a comment defines nothing.
---@param line string
---@return string
local function keepCode(line)
  local code = line:gsub("\\.", ""):gsub("([\"']).-%1", '""')
  return (code:gsub("%-%-%[(=*)%[.-%]%1%]", " "):gsub("%-%-.*", ""))
end

---@param line string
---@return string? name unless the line leaves any doubt
return function(line)
  if #line > MAX_LINE_BYTES or not line:find("function", 1, true) then
    return nil
  end
  local before, after = keepCode(line):match "^(.-)%f[%w_]function%f[^%w_](.*)"
  if not before or after:find "%f[%w_]function%f[^%w_]" then
    return nil
  end
  local assigned, wrapper = before:match "%f[%w_.]([%a_][%w_.]*)%s*=([^=]*)$"
  wrapper = wrapper and wrapper:gsub("%s", ""):gsub("^[%w_]+%.", "")
  return after:match "^[%s*]*([%a_][%w_.:]*)%s*%(" or WRAPPERS[wrapper] and assigned or nil
end
