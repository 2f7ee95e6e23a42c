---@meta microtask.http.encoder
-- The C module that compresses: csrc/http/encoder.c.

local encoder = {}

--- The collector does not see its memory, so close it. It has `<close>`.
---@class microtask.Encoder
local Encoder = {}

--- Gives the output so far, which may be empty. "finish" closes it, and so does a lack of memory.
---@param bytes string at most 16 MiB
---@param step "go on"|"flush"|"finish" after "flush", all the input so far can be decoded
---@return string
function Encoder:add(bytes, step) end

function Encoder:close() end

---@param coding "gzip"|"br"
---@param isSparing? boolean it holds less memory, and compresses less well
---@return microtask.Encoder
function encoder.new(coding, isSparing) end

return encoder
