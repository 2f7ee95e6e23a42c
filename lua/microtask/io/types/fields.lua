---@meta microtask.io.fields
-- Headers by lower-case name, for the type checker. It serves the I/O rock, and may change.

local fields = {}

--- For a bad header it gives false, a format, and the name.
---@param given microtask.Headers
---@return table<string, string>|false firstValues
---@return any repeats a table with all the values of each name that has several, if any has
---@return any name
function fields.readTable(given) end

---@param head string a first line, and then the headers
---@return table<string, string> firstValues, table<string, string[]>? repeats
function fields.readHead(head) end

return fields
