-- The fields of a multipart form that has arrived whole.

---@class microtask.FormFile
---@field filename string
---@field type string
---@field bytes string

---@param parser microtask.MultipartParser
---@param text string
---@param blame fun(reason: any, status: integer) raises a fault of the client's
---@return table<string, string|microtask.FormFile> firstValues
---@return table<string, (string|microtask.FormFile)[]> allValues
return function(parser, text, blame)
  local firstValues, allValues, bytes = {}, {}, ""
  local part ---@type microtask.Part
  parser:feed(text)
  parser:feed(nil)
  for event, value, status in parser.pull, parser do
    if event == "part" then
      part, bytes = value, ""
    elseif event == "bytes" then
      bytes = bytes .. value
    elseif event == "partEnd" then
      local name, filename = assert(part.name), part.filename
      local field = filename and { filename = filename, type = part.type, bytes = bytes } or bytes
      firstValues[name], allValues[name] = firstValues[name] or field, allValues[name] or {}
      table.insert(allValues[name], field)
    elseif event == "failure" then
      blame(value, status)
    else
      break
    end
  end
  return firstValues, allValues
end
