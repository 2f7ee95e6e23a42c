-- The chunks that a trace or a profile has seen: a name of its own for each, and its text.

local check = require "microtask.base.check"
local debug = require "debug"
local embedded = require("microtask.core").modules.embedded
local findDefinedName = require "microtask.trace.definitions"

local MAX_BYTES, MAX_CHUNKS, MAX_FILES = 4 * 1024 * 1024, 10000, 1000
local CUT_NOTICE = "\n-- The page holds only the first 4 MiB of this file."

---@class microtask.TraceSources
---@field private texts table<string, string> of the chunks that are no files, by name
---@field private suffixes table<string, string> by a chunk's mark: what sets its name apart
---@field private versions table<string, table<string, string>> by name and then by text
---@field private counts table<string, integer> by name
---@field private functionNames table<string, table<integer, string>> by file and then by line
---@field private fileCount integer in `functionNames`
---@field private bytes integer
---@field private chunkCount integer
local Sources = {}
local sourcesMeta = { __index = Sources }

--- The rule for the option `sources`, which keeps a copy.
---@type microtask.Rule
function Sources.checkTexts(given, key)
  if type(given) ~= "table" then
    return check.rules.type "table"(given, key)
  end
  local texts = {}
  for name, text in pairs(given) do
    if type(name) ~= "string" or type(text) ~= "string" then
      return "text by name expected"
    end
    texts[name] = text
  end
  return nil, texts
end

---@param texts table<string, string>?
---@return microtask.TraceSources
function Sources.new(texts)
  local self =
    { texts = texts or {}, suffixes = {}, versions = {}, counts = {}, bytes = 0, chunkCount = 0 }
  self.functionNames, self.fileCount = {}, 0
  return setmetatable(self, sourcesMeta)
end

--- The second text that is compiled under a name is known as "name (2)".
---@param chunk function a realm's
---@param text string
function Sources:add(chunk, text)
  if self.chunkCount >= MAX_CHUNKS then
    return
  end
  local name, mark = debug.getinfo(chunk, "S").source:match "^.(.-)%z(.*)"
  local versions = self.versions[name] or {}
  local suffix = versions[text]
  if not suffix then
    self.counts[name] = (self.counts[name] or 0) + 1
    suffix = self.counts[name] > 1 and (" (%d)"):format(self.counts[name]) or ""
    if self.bytes + #text <= MAX_BYTES then
      self.texts[name .. suffix], versions[text], self.bytes = text, suffix, self.bytes + #text
    end
  end
  self.versions[name], self.suffixes[mark], self.chunkCount = versions, suffix, self.chunkCount + 1
end

---@param text string? with marked sources in it
---@return string?
function Sources:unmark(text)
  if not (text and text:find("\1", 1, true)) then
    return text
  end
  return (
    text:gsub("\1([^\1]*)\1", function(mark)
      return self.suffixes[mark] or self.chunkCount >= MAX_CHUNKS and " (not kept)" or ""
    end)
  )
end

---@param name string
---@return boolean
function Sources:isGiven(name)
  return self.texts[name] ~= nil
end

---@param name string
---@return string?
function Sources:read(name)
  if self.texts[name] or not name:find "%.a?lua$" then
    return self.texts[name]
  end
  local packed = embedded[name]
  local file <close> = not packed and require("io").open(name, "rb") or nil
  local text = packed or file and file:read(MAX_BYTES + 1)
  return text and #text > MAX_BYTES and text:sub(1, MAX_BYTES) .. CUT_NOTICE or text
end

---@param place string "file:line" where a function begins
---@return string?
function Sources:findFunctionName(place)
  local file, number = place:match "^(.*):(%d+)$"
  if file and not self.functionNames[file] then
    local names, count = {}, 0
    for line in (self:read(file) or ""):gmatch "([^\n]*)\n?" do
      count = count + 1
      names[count] = findDefinedName(line)
    end
    -- A program may load chunks under new names without end.
    if self.fileCount == MAX_FILES then
      self.functionNames, self.fileCount = {}, 0
    end
    self.functionNames[file], self.fileCount = names, self.fileCount + 1
  end
  return file and self.functionNames[file][tonumber(number)]
end

return Sources
