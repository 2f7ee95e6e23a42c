---@meta
-- What the editor's plug-in writes in the place of the async forms. No such module exists to run.

local forms = {}

--- What an async function gives for a `return`.
---@generic T
---@param value? T|microtask.Promise<T>
---@return microtask.Promise<T>
function forms.promise(value, ...) end

--- What an async generator gives, whatever it returns.
---@return microtask.Generator
function forms.generator(...) end

forms.yield = require("microtask.types.public").yield

return forms
