-- The option `form`: checking its fields, and making a body of them.

local bodies = require "microtask.io.message.bodies"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local percent = require "microtask.io.message.percent"
local randomDigits = require "microtask.io.backend.random"
local sendAndFollow = require "microtask.io.fetch.redirects"

local rules = lowlevel.check.rules

---@class microtask.FormField
---@field name string
---@field content any bytes, or a source
---@field filename string? only a file has this and the next
---@field type string?

local form = {}

local readFile = rules.nested("a file", {
  filename = { rules.cString, default = "blob" },
  type = {
    rules.mustBe("text with no control byte", function(value)
      return type(value) == "string" and not value:find "[\0-\8\10-\31\127]"
    end),
    default = "application/octet-stream",
  },
  bytes = rules.type "string",
  body = rules.mustBe("a string, a stream, a generator or a channel", function(value)
    return type(value) == "string" or bodies.isSource(value)
  end),
  function(file)
    if (file.bytes == nil) == (file.body == nil) then
      return "a file has either 'bytes' or 'body'"
    end
  end,
})

---@param name string
---@param value any
---@return string? problem, microtask.FormField? field
local function readField(name, value)
  if type(value) == "string" then
    return nil, { name = name, content = value }
  elseif math.type(value) and math.abs(value) < math.huge then
    return nil, { name = name, content = tostring(math.tointeger(value) or value) }
  elseif bodies.isSource(value) then
    return "a stream goes in the 'body' of a file"
  elseif type(value) ~= "table" or value[1] ~= nil then
    return "text, a finite number, a file or a list of them expected"
  end
  if value.type and value.headers and bodies.isStream(value.body) then
    -- It is a part of a request, which stays a plain field if it has come as one.
    if not value.filename then
      return nil, { name = name, content = value.body }
    end
    value = { filename = value.filename, type = value.type, body = value.body }
  end
  local problem, file = readFile(value, name)
  if problem then
    return problem
  end
  return nil,
    { name = name, content = file.bytes or file.body, filename = file.filename, type = file.type }
end

---@param name string
---@param given any one value, or a list of them
---@return string? problem, microtask.FormField[]? fields
local function readValues(name, given)
  local isList = type(given) == "table" and (given[1] ~= nil or next(given) == nil)
  local values, fields = isList and given or { given }, {}
  local length, listProblem = lowlevel.listLength(values)
  for index = 1, length or 0 do
    local problem, field = readField(name, values[index])
    if problem then
      return problem
    end
    fields[index] = field
  end
  return listProblem, fields
end

--- A table has no order, so the names are sorted. Those with files come last, so that a server
--- that streams them has the other fields first.
---@param byName table<string, microtask.FormField[]>
---@return microtask.FormField[]
local function putInOrder(byName)
  local names, hasFile, fields = {}, {}, {}
  for name, values in pairs(byName) do
    names[#names + 1] = name
    for _, field in ipairs(values) do
      hasFile[name] = hasFile[name] or field.filename and true
    end
  end
  table.sort(names, function(first, second)
    if hasFile[first] ~= hasFile[second] then
      return hasFile[second] == true
    end
    return first < second
  end)
  for _, name in ipairs(names) do
    table.move(byName[name], 1, #byName[name], #fields + 1, fields)
  end
  return fields
end

---@param given any
---@return string? problem, microtask.FormField[]? fields
function form.read(given)
  if type(given) ~= "table" then
    return "'form' must be a table of values by name"
  end
  local byName = {}
  for name, values in pairs(given) do
    if type(name) ~= "string" then
      return ("'form' has a name that is a %s, not a string"):format(type(name))
    end
    local problem, fields = readValues(name, values)
    if problem then
      return ("'form' has a bad field %q: %s"):format(name, problem)
    end
    byName[name] = fields
  end
  return nil, putInOrder(byName)
end

---@param text string
---@return string
local function encodeForUrl(text)
  return (percent.encode(text, "[^A-Za-z0-9*._ -]"):gsub(" ", "+"))
end

---@param fields microtask.FormField[] with no file
---@return string
local function joinForUrl(fields)
  local texts = {}
  for index, field in ipairs(fields) do
    texts[index] = encodeForUrl(field.name) .. "=" .. encodeForUrl(field.content)
  end
  return table.concat(texts, "&")
end

--- These are a browser's escapes, and one for NUL, which no header may hold.
---@param name string
---@return string
local function quote(name)
  return '"' .. percent.encode(name, '["\r\n\0]') .. '"'
end

---@param field microtask.FormField
---@return string
local function formatHead(field)
  local head = "Content-Disposition: form-data; name=" .. quote(field.name)
  if field.filename then
    head = ("%s; filename=%s\r\nContent-Type: %s"):format(head, quote(field.filename), field.type)
  end
  return head .. "\r\n\r\n"
end

---@param fields microtask.FormField[]
---@param boundary string
---@return any[] pieces text and sources by turns, with text at both ends
local function layOut(fields, boundary)
  local pieces, texts = {}, {}
  for _, field in ipairs(fields) do
    texts[#texts + 1] = "--" .. boundary .. "\r\n" .. formatHead(field)
    if type(field.content) == "string" then
      texts[#texts + 1] = field.content
    else
      pieces[#pieces + 1] = table.concat(texts)
      pieces[#pieces + 1], texts = field.content, {}
    end
    texts[#texts + 1] = "\r\n"
  end
  texts[#texts + 1] = "--" .. boundary .. "--\r\n"
  pieces[#pieces + 1] = table.concat(texts)
  return pieces
end

--- It does not wait.
---@param source any
local function closeSource(source)
  local closed = type(source) ~= "string" and bodies.close(source)
  if closed then
    closed:catch(function()
      microtask.reportSuppressed(closed)
    end)
  end
end

--- The sources of a multipart body that have not been sent yet. They are closed with this.
---@class (private) microtask.Unsent
---@field pieces any[]
---@field first integer
local unsentMeta = {}

---@param self microtask.Unsent
function unsentMeta.__close(self)
  while self.pieces[self.first] do
    self.first = self.first + 1
    closeSource(self.pieces[self.first - 1])
  end
end

local generate = microtask.asyncGenerator(function(unsent)
  local _ <close> = unsent
  for index, piece in ipairs(unsent.pieces) do
    if type(piece) == "string" then
      microtask.yield(piece)
    else
      for chunk in bodies.chunksOf(piece) do
        microtask.yield(chunk)
      end
      unsent.first = index + 1
      closeSource(piece)
    end
  end
end)

--- Puts the body and its type in the plan. A form with no source is text, which has a length, and
--- can be sent again after a redirect.
---@param plan microtask.Plan
---@param fields microtask.FormField[]
---@return microtask.Unsent? unsent
local function encode(plan, fields)
  local headers = plan.headers
  local isMultipart = (headers["content-type"] or ""):lower():find "^multipart/form%-data" ~= nil
  for _, field in ipairs(fields) do
    isMultipart = isMultipart or field.filename ~= nil or type(field.content) ~= "string"
  end
  if not isMultipart then
    headers["content-type"] = headers["content-type"] or "application/x-www-form-urlencoded"
    plan.body = joinForUrl(fields)
    return nil
  end
  -- Whoever could guess the boundary could put fields of their own inside a file.
  local boundary = "microtask-" .. randomDigits() .. randomDigits()
  local unsent = setmetatable({ pieces = layOut(fields, boundary), first = 1 }, unsentMeta)
  headers["content-type"] = "multipart/form-data; boundary=" .. boundary
  plan.body = unsent.pieces[2] and generate(unsent) or unsent.pieces[1]
  return unsent
end

--- Once the body has begun, its generator closes the sources. A fetch may fail before that.
---@param url string
---@param plan microtask.Plan
---@return microtask.Response
function form.send(url, plan)
  local unsent = encode(plan, assert(plan.form))
  local _ <close> = setmetatable({}, {
    __close = function(_, reason)
      if unsent and reason ~= nil then
        unsentMeta.__close(unsent)
      end
    end,
  })
  return sendAndFollow(url, plan)
end

return form
