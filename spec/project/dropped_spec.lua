-- An editor flags a dropped promise only if its function is marked `@nodiscard`.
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
  local promising = {}
  setup(function()
    for _, path in ipairs(support.lines "find lua -name '*.lua'") do
      addPromising(promising, path)
    end
  end)

  it("is marked @nodiscard, unless dropping the promise is its ordinary use", function()
    local reference, wrong = support.shell("cat docs/reference/*.md").stdout, {}
    for _, fn in ipairs(promising) do
      local word = fn.name:match "[%w_]+$"
      local isPublic = reference:find("[`.:]" .. word .. "[({]") and not has(PRIVATE, fn.name)
      local mayBeDropped = has(MAY_BE_DROPPED, word) or has(MAY_BE_DROPPED, fn.name)
      if isPublic and fn.isMarked == mayBeDropped then
        wrong[#wrong + 1] = fn.path .. " " .. fn.name
      end
    end
    assert(#wrong == 0, "add or remove ---@nodiscard:\n" .. table.concat(wrong, "\n"))
  end)

  it("is declared to return one, if the reference says what cancelling it does", function()
    local declared, rows, isWaiting = {}, 0, false
    for _, fn in ipairs(promising) do
      declared[fn.name:match "[%w_]+$"] = true
    end
    for line in support.shell("cat docs/reference/*.md").stdout:gmatch "(.-)\n" do
      isWaiting = line:find "^|" and (isWaiting or line:find "^| Call |.*| When .*cancelled |")
      local name = isWaiting and not line:find "| |$" and line:match "^|[^|]-([%w_]+)%([^|]*|"
      -- Two give their object at once. The third is a closure, which the file of mistakes covers.
      if name and not has(" listen new waitReadable ", name) then
        assert(declared[name], name .. " needs ---@return microtask.Promise")
        rows = rows + 1
      end
    end
    assert.is_true(rows > 10)
  end)
end)
