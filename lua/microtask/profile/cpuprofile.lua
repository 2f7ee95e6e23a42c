-- V8's `.cpuprofile`, which DevTools, speedscope and VS Code open.
--
-- The format has one thread, and its readers differ: some count a node's hits, and others add up
-- the time before each sample, or after it. So the threads are laid end to end, and all of the time
-- is cut into samples of one length, on which every reader agrees.

local validUtf8 = require("microtask.trace.words").validUtf8

--- A sample lasts 1 ms, or longer if there would be more than this many.
local MAX_SAMPLES = 200000

--- Some readers take a time of 0 for none.
local START_TIME = 1000000

--- A branch of any other kind is called by that, in brackets.
local TITLES = { worker = "(worker %s)", realm = "(realm %s)", name = "%s", ["C function"] = "%s" }

---@class (private) microtask.ProfileNode
---@field id integer
---@field title string
---@field chunk string?
---@field line integer from 0, or -1 for none
---@field children integer[]
---@field hits integer
---@field hitsByLine table<integer, integer>

---@param text string
---@return string
local function quote(text)
  local escaped = validUtf8(text):gsub('[\0-\31"\\]', function(character)
    return ("\\u%04x"):format(character:byte())
  end)
  return '"' .. escaped .. '"'
end

--- A realm's chunk is called "[realm] name", whether that is a module's path or came from `eval`.
--- A name with no folder, such as "init.lua", may be that of some unrelated file.
---@param sources microtask.TraceSources
---@param chunk string
---@param line integer
---@return string?
local function findDefinedName(sources, chunk, line)
  local name = chunk:match "^%[.-%] (.*)"
  if name and not sources:isGiven(chunk) and (sources:isGiven(name) or name:find "[/\\]") then
    chunk = name
  end
  return sources:findFunctionName(chunk .. ":" .. line)
end

--- A function has one name wherever it is, so that readers add up its nodes.
---@param branches microtask.ProfileBranch[]
---@param sources microtask.TraceSources
---@return fun(branch: microtask.ProfileBranch): string titleOf
local function newTitles(branches, sources)
  local titles = {}
  for _, branch in ipairs(branches) do
    if branch.kind == "function" then
      local key = branch.line .. ":" .. branch.text
      titles[key] = titles[key]
        or branch.line == 0 and "(main chunk)"
        or findDefinedName(sources, branch.text --[[@as string]], branch.line)
        or branch.called
    end
  end
  return function(branch)
    if branch.kind == "function" then
      return titles[branch.line .. ":" .. branch.text] or ""
    end
    local title = TITLES[branch.kind]
    return title and title:format(branch.text) or ("(%s)"):format(branch.kind)
  end
end

--- A line has no node of its own, but that of its function.
---@param branches microtask.ProfileBranch[]
---@param sources microtask.TraceSources
---@return microtask.ProfileNode[] nodes by id
---@return table<integer, microtask.ProfileNode> nodeOf by the index of a branch
local function makeNodes(branches, sources)
  local titleOf, nodes = newTitles(branches, sources), {}
  local function addNode(title)
    local node = { id = #nodes + 1, title = title, line = -1, hits = 0 }
    node.children, node.hitsByLine, nodes[node.id] = {}, {}, node
    return node
  end
  local nodeOf = { [0] = addNode "(root)" }
  for index, branch in ipairs(branches) do
    local parent = nodeOf[branch.parent]
    local node = branch.kind == "line" and parent or addNode(titleOf(branch))
    if branch.kind == "function" then
      node.chunk, node.line = branch.text, math.max(branch.line - 1, 0)
    end
    if node ~= parent then
      table.insert(parent.children, node.id)
    end
    nodeOf[index] = node
  end
  return nodes, nodeOf
end

--- Calls `visit` for what has left the timeline, and then for the samples of each thread in turn.
---@param branches microtask.ProfileBranch[]
---@param timeline number[]
---@param visit fun(branch: integer, ms: number)
local function visitInOrder(branches, timeline, visit)
  for index, branch in ipairs(branches) do
    visit(index, branch.earlierMs)
  end
  local lanes, startsByLane = {}, {}
  for start = 1, #timeline, 3 do
    local lane = timeline[start + 1]
    if not startsByLane[lane] then
      lanes[#lanes + 1], startsByLane[lane] = lane, {}
    end
    table.insert(startsByLane[lane], start)
  end
  table.sort(lanes)
  for _, lane in ipairs(lanes) do
    for _, start in ipairs(startsByLane[lane]) do
      visit(timeline[start] --[[@as integer]], timeline[start + 2])
    end
  end
end

---@param branches microtask.ProfileBranch[]
---@param timeline number[]
---@return integer microseconds
local function chooseSampleLength(branches, timeline)
  local totalMs = 0
  for _, branch in ipairs(branches) do
    totalMs = totalMs + branch.earlierMs
  end
  for index = 3, #timeline, 3 do
    totalMs = totalMs + timeline[index]
  end
  return math.max(math.ceil(totalMs / MAX_SAMPLES), 1) * 1000
end

--- What a branch has left over goes towards its next sample. Each begins with a different part of
--- one, spread evenly, or a thousand branches with a tenth of a sample each would all get none.
---@param branches microtask.ProfileBranch[]
---@param timeline number[]
---@param nodeOf table<integer, microtask.ProfileNode>
---@param length integer of a sample
---@return string ids each followed by a comma
---@return integer count
local function cutSamples(branches, timeline, nodeOf, length)
  local GOLDEN_RATIO = 0.618033988749895
  local runs, total, leftOver = {}, 0, {}
  visitInOrder(branches, timeline, function(index, ms)
    local share = (leftOver[index] or index * GOLDEN_RATIO % 1) + ms * 1000 / length
    local count, node, branch = math.floor(share), nodeOf[index], branches[index]
    leftOver[index] = share - count
    if count > 0 and branch then
      runs[#runs + 1] = (node.id .. ","):rep(count)
      total, node.hits = total + count, node.hits + count
      if branch.kind == "line" then
        node.hitsByLine[branch.line] = (node.hitsByLine[branch.line] or 0) + count
      end
    end
  end)
  return table.concat(runs), total
end

---@param node microtask.ProfileNode
---@return string
local function formatTicks(node)
  local ticks = {}
  for line in pairs(node.hitsByLine) do
    ticks[#ticks + 1] = line
  end
  table.sort(ticks)
  for index, line in ipairs(ticks) do
    ticks[index] = ('{"line":%d,"ticks":%d}'):format(line, node.hitsByLine[line])
  end
  return table.concat(ticks, ",")
end

local NODE = '{"id":%d,"callFrame":{"functionName":%s,"scriptId":"%d","url":%s,"lineNumber":%d,'
  .. '"columnNumber":%d},"hitCount":%d,"children":[%s],"positionTicks":[%s]}'

---@param nodes microtask.ProfileNode[]
---@return string
local function formatNodes(nodes)
  local texts, scriptIds = {}, { [""] = 0 }
  for id, node in ipairs(nodes) do
    local chunk = node.chunk or ""
    scriptIds[chunk] = scriptIds[chunk] or id
    texts[id] = NODE:format(
      id,
      quote(node.title),
      scriptIds[chunk],
      quote(chunk),
      node.line,
      math.min(node.line, 0),
      node.hits,
      table.concat(node.children, ","),
      formatTicks(node)
    )
  end
  return table.concat(texts, ",\n")
end

local FILE = '{"nodes":[%s],\n"startTime":%d,"endTime":%d,\n"samples":[%s],\n"timeDeltas":[%s]}\n'

--- Gives the index of the root's branch "(program)", which is added if there is none.
---@param branches microtask.ProfileBranch[]
---@return integer
local function findProgram(branches)
  for index, branch in ipairs(branches) do
    if branch.kind == "program" and branch.parent == 0 then
      return index
    end
  end
  branches[#branches + 1] = { kind = "program", parent = 0, line = 0, earlierMs = 0 }
  return #branches
end

--- Readers cannot tell how long the last sample is, and some refuse a file with none. So each file
--- ends with one more, which is the program's.
---@param sources microtask.TraceSources
---@param branches microtask.ProfileBranch[]
---@param timeline number[]
---@return string
return function(sources, branches, timeline)
  local program = findProgram(branches)
  local nodes, nodeOf = makeNodes(branches, sources)
  local length = chooseSampleLength(branches, timeline)
  local ids, count = cutSamples(branches, timeline, nodeOf, length)
  local last = nodeOf[program]
  last.hits = last.hits + 1
  local endTime, deltas = START_TIME + (count + 1) * length, (length .. ","):rep(count) .. length
  return FILE:format(formatNodes(nodes), START_TIME, endTime, ids .. last.id, deltas)
end
