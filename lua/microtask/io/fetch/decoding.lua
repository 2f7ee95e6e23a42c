-- Undoing a response's Content-Encoding, only as fast as the body is read.

local curl = require "microtask.io.curl"

local FORMATS = { gzip = "gzip", ["x-gzip"] = "gzip", deflate = "deflate", br = "br" }
local MAX_LAYERS = 5

---@class microtask.Decoding
---@field private layers microtask.Decoder[] the outermost first
local Decoding = { ACCEPTED = "gzip, deflate, br" }
local decodingMeta = { __index = Decoding }

--- By the Fetch standard, a body with any coding that is not known is given as it came.
---@param header string
---@return microtask.Decoding? decoding, string? problem
function Decoding.new(header)
  local formats, layers = {}, {}
  for name in header:lower():gmatch "[^,%s]+" do
    if not FORMATS[name] and name ~= "identity" then
      return nil
    end
    formats[#formats + 1] = FORMATS[name]
  end
  if #formats > MAX_LAYERS then
    return nil, ("more than %d layers of compression"):format(MAX_LAYERS)
  end
  for index = #formats, 1, -1 do
    layers[#layers + 1] = curl.newDecoder(formats[index])
  end
  return layers[1] and setmetatable({ layers = layers }, decodingMeta)
end

--- Call this only once `pull` has given nil.
---@param bytes string
function Decoding:feed(bytes)
  self.layers[1]:feed(bytes)
end

--- Does one bounded step of the work, in the innermost layer that has any.
---@return string? piece perhaps empty; nil if it needs more input
---@return string? problem
function Decoding:pull()
  local layers = self.layers
  for index = #layers, 1, -1 do
    local piece, problem = layers[index]:pull()
    if problem or piece and index == #layers then
      return piece, problem
    elseif piece then
      layers[index + 1]:feed(piece)
      return ""
    end
  end
end

--- Frees the decoders, whose memory the collector does not see.
---@return boolean wasWhole
function Decoding:close()
  local wasWhole = true
  for _, layer in ipairs(self.layers) do
    wasWhole = wasWhole and layer:isWhole()
    layer:close()
  end
  return wasWhole
end

return Decoding
