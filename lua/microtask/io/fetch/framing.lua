-- What a response's headers say of the length and the coding of its body.

local Decoding = require "microtask.io.fetch.decoding"

-- These have no body, or only a part of the coded bytes, which cannot be decoded.
local UNDECODED_STATUSES = { [204] = true, [206] = true, [304] = true }
local ALWAYS_FITS_DIGITS = 18

local framing = {}

--- RFC 9110 lets one length be repeated. libcurl would take the last, up to its first letter.
---@param stated string
---@return string? length
local function findLength(stated)
  if #stated <= ALWAYS_FITS_DIGITS and stated:find "^[1-9]%d*$" then
    return stated
  end
  local length
  for item in (stated .. ","):gmatch "([^,]*)," do
    local digits = item:match "^[ \t]*(%d+)[ \t]*$"
    local number = digits and math.type(tonumber(digits)) == "integer" and tonumber(digits)
    if not number or length and length ~= number then
      return nil
    end
    length = number
  end
  return tostring(length)
end

--- Leaves one length, or none if the body comes in chunks.
---@param headers table<string, string>
---@return string? problem
local function checkLength(headers)
  local lengths, codings = headers["content-length"], headers["transfer-encoding"]
  local coding = codings and codings:lower()
  if coding == "chunked" then
    headers["content-length"] = nil
  elseif coding and coding ~= "identity" then
    return "the response has a transfer-encoding other than chunked"
  elseif lengths then
    headers["content-length"] = findLength(lengths)
    if not headers["content-length"] then
      return "the content-length is not one whole number"
    end
  end
end

--- Makes the headers true of the body as its reader will get it.
---@param head microtask.Head
---@param method string
---@return microtask.Decoding? decoding, string? problem
function framing.read(head, method)
  local headers = head.headers
  local problem, codings = checkLength(headers), headers["content-encoding"]
  if problem or not codings or method == "HEAD" or UNDECODED_STATUSES[head.status] then
    return nil, problem
  end
  local decoding, tooMany = Decoding.new(codings)
  if decoding then
    headers["content-encoding"], headers["content-length"] = nil, nil
  end
  return decoding, tooMany
end

return framing
