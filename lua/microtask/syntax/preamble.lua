-- A file may begin with a byte order mark and a `#!` line, which `load` does not take.

---@param source string
---@return integer start of the code
---@return string comment that can stand for the `#!` line
return function(source)
  local first = source:find "^\239\187\191" and 4 or 1
  local shebang = source:match("^#[^\r\n]*", first) or ""
  return first + #shebang, shebang ~= "" and "--" .. shebang or ""
end
