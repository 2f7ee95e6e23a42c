---@meta microtask.io.codec
-- The JSON module, for the type checker. It serves `microtask.json` alone, and may change.

local codec = {}

---@class microtask.JsonCodec
---@field encode fun(value: any): string
---@field decode fun(text: string, null: any): any

---@param arrayMeta table
---@param objectMeta table
---@param marks table<table, table> one of those two, for a table with a metatable of its own
---@param integerMeta table gets the metamethods of the integers that are too large for Lua's
---@param integers table<string, userdata> those that exist, by their digits; its values are weak
---@param raise fun(problem: string, pathOrText: any, position: integer?)
---@param setShared function `lowlevel.setShared`, which adds to `integers`
---@return microtask.JsonCodec
function codec.bind(arrayMeta, objectMeta, marks, integerMeta, integers, raise, setShared) end

return codec
