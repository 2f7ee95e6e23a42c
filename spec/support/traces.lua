-- Runs a script under `--trace`, and reads the data of its page.

local json = require "dkjson"
local support = require "spec.support.init"

local traces = {}

local STATES = { [0] = "running", "ready", "waiting" }

--- The timeline as a list of tables, after checking what its format promises.
local function listCalls(data)
  local texts, columns, spans = data.timeline.texts, data.timeline.calls, data.timeline.spans
  local calls, lastStep = {}, #data.shapeNumbers - data.earlyCount
  for index = 1, #columns.names do
    local call = { name = texts[columns.names[index] + 1], spans = {}, waits = {} }
    call.outcome, call.realm = texts[columns.outcomes[index] + 1], texts[columns.realms[index] + 1]
    call.parent = columns.parents[index] >= 0 and assert(calls[columns.parents[index] + 1]) or nil
    call.start, call.ms = spans.starts[columns.firstSpans[index] + 1], {}
    assert(index == 1 or call.start >= calls[index - 1].start, "calls are out of order")
    call.finish = call.start
    for at = columns.firstSpans[index] + 1, columns.firstSpans[index + 1] do
      assert(spans.starts[at] == call.finish and spans.ends[at] >= call.finish, "spans have a gap")
      assert(spans.steps[at] >= 0 and spans.steps[at] <= lastStep, "a span has no step")
      local state, what = STATES[spans.states[at]], texts[spans.whats[at] + 1]
      local awaited = texts[(columns.names[spans.awaited[at] + 1] or -1) + 1]
      table.insert(call.spans, { state = state, what = what, awaited = awaited })
      call.ms[state] = (call.ms[state] or 0) + (spans.ends[at] - call.finish) / 1000
      call.waits[#call.waits + 1], call.finish = what, spans.ends[at]
    end
    assert(call.spans[1], "a call has no span")
    calls[index], calls[call.name] = call, calls[call.name] or call
  end
  return calls
end

--- `calls` is a list, and also has the first of each name. `steps` has each one's shape and text.
function traces.read(html)
  local data =
    json.decode(html:match '<script id="recording" type="application/json">(.-)</script>')
  local columns = json.decode(html:match '<script id="step%-columns".->(.-)</script>')
  local steps, textCount = {}, 0
  for index, number in ipairs(data.shapeNumbers) do
    local shape = data.shapes[number + 1][1]
    textCount = textCount + (shape.hasText and 1 or 0)
    local text = shape.hasText and columns.texts[columns.textNumbers[textCount] + 1]
    steps[index - 1 - data.earlyCount] = setmetatable(
      { id = columns.ids[index], text = text },
      { __index = shape }
    )
  end
  assert(#columns.times == #columns.ids + 1, "a step has no time")
  return { ending = data.ending, calls = listCalls(data), steps = steps, html = html }
end

--- A script that has no `flags` may save `t.html` itself.
function traces.run(source, flags, files)
  local directory <close> = support.directory()
  directory.write("main.lua", 'local microtask = require "microtask" ' .. source)
  for name, text in pairs(files or {}) do
    directory.write(name, text)
  end
  local result =
    directory.shell(("%s %s main.lua"):format(support.command, flags or "--trace=t.html"))
  local html = directory.shell("cat t.html").stdout
  assert(html ~= "", result.stderr)
  local trace = traces.read(html)
  trace.result, trace.others = result, directory.shell("cat t.json t.txt").stdout
  return trace
end

return traces
