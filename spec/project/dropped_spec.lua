-- An editor flags a dropped promise only if its function is marked `@nodiscard`.
local markdown = require "spec.support.markdown"
local support = require "spec.support.init"

--- These start or end work that goes on by itself, so a program often has no use for the promise.
--- A WebSocket's `send` is made to be dropped, as in a broadcast: its failure is then not reported.
local MAY_BE_DROPPED = [[
  andThen catch close detach finally named noteSite operations.start shutdown spawn
  WebSocket:send WebSocket:sendBinary
]]

--- These are private, and only share a name with a public call.
local PRIVATE = [[
  Link:write Member:stop Output:write Reader:read Writer:write pings.send read sending.send stop
  writing.write
]]

--- These have another name in the source, may give nil, or are closures, which the file of mistakes
--- covers.
local UNSEEN = " inbox:expect lowlevel.operation net.waitReadable net.waitWritable "

local function has(list, word)
  return list:gsub("\n", " "):find(" " .. word .. " ", 1, true) ~= nil
end

--- Adds the functions of a file that are declared to return a promise, and whether each is marked.
local function addPromising(found, path)
  local comments = ""
  for line in io.lines(path) do
    local name = line:match "^function ([%w_.:]+)"
      or line:match "^local function ([%w_]+)"
      or line:match "^([%w_]+%.[%w_.]+) = "
    local field = line:match "^%-%-%-@field (%w+) fun%(.*%): microtask%.Promise"
    local isPromising = comments:find "@return microtask%.Promise%f[^%w?]"
      or comments:find "@type fun%b(): microtask%.Promise"
    if field or name and isPromising then
      local isMarked = not field and comments:find "@nodiscard" ~= nil
      found[#found + 1] = { path = path, name = field or name, isMarked = isMarked }
    end
    comments = line:find "^%-%-%-" and comments .. line .. "\n" or ""
  end
end

describe("a call of the reference that returns a promise", function()
  local entries, promising = markdown.entries(), {}
  setup(function()
    for _, path in ipairs(support.lines "find lua -name '*.lua'") do
      addPromising(promising, path)
    end
  end)

  it("is marked @nodiscard, unless dropping the promise is its ordinary use", function()
    local described, wrong = {}, {}
    for _, entry in ipairs(entries) do
      described[entry.name:match "[%w_]+$"] = true
    end
    for _, fn in ipairs(promising) do
      local word = fn.name:match "[%w_]+$"
      local isPublic = described[word] and not has(PRIVATE, fn.name)
      local mayBeDropped = has(MAY_BE_DROPPED, word) or has(MAY_BE_DROPPED, fn.name)
      if isPublic and fn.isMarked == mayBeDropped then
        wrong[#wrong + 1] = fn.path .. " " .. fn.name
      end
    end
    assert(#wrong == 0, "add or remove ---@nodiscard:\n" .. table.concat(wrong, "\n"))
  end)

  it("is declared to return one, if its signature says so", function()
    local declared, count, wrong = {}, 0, {}
    for _, fn in ipairs(promising) do
      declared[fn.name:match "[%w_]+$"] = true
    end
    for _, entry in ipairs(entries) do
      if entry.givesPromise and not has(UNSEEN, entry.name) then
        count = count + 1
        wrong[#wrong + 1] = not declared[entry.name:match "[%w_]+$"] and entry.name or nil
      end
    end
    assert(#wrong == 0, "add ---@return microtask.Promise:\n" .. table.concat(wrong, "\n"))
    assert.is_true(count > 50)
  end)
end)
