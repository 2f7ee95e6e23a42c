-- The trace's page, in real browsers.
local json = require "dkjson"
local support = require "spec.support.init"

local contains = support.contains

local LONG_FOLDER = "a-folder-whose-name-is-so-long-that-lua-would-cut-the-path-of-a-file-in-it"

local SCRIPTS = {
  order = support.readFile "examples/order.lua",
  awkward = require("spec.support.programs").AWKWARD,
  failure = ([[package.path = "%s/?.lua;" .. package.path
    local load = async(function()
      await(require("parser")())
    end)
    await(sleep(1))
    await(load())]]):format(LONG_FOLDER),
  nap = "await(sleep(1))",
  timer = "setTimeout(function()\n error 'late'\nend, 1)",
  shared = [[local function get(name, ms)
      await(sleep(ms)) error("cannot get " .. name .. "\nstack traceback:\n\tnap.lua:1: quoted")
    end
    local fatal = Promise.all { spawn(get, "fatal", 1) }
    fatal:catch(type)
    pcall(await, spawn(get, "harmless", 5))
    await(fatal)]],
  stuck = [[local function wait(promise) await(promise) end
    local stuck = spawn(wait, (Promise.withResolvers()))
    await(spawn(wait, sleep(1)))
    load("await(nil)", "=caf\u{85}")()
    await(stuck)]],
  stopped = [[local function consume() await(require("microtask").Channel.new():receive()) end
    setInterval(os.time, 10)
    child = io.popen "sleep 0.05; kill -TERM $PPID"
    await(spawn(consume))]],
  broken = "print 'fine'\nx = = 1",
  deadlock = [[local microtask = require "microtask"
    for index = 1, 30 do
      spawn(load("await(...)", "=stuck" .. index), microtask.Channel.new():receive())
    end
    for _ = 1, 20 do microtask.Queue.new { policy = "explicit" }:enqueue(print) end
    for _ = 1, 200 do await(nil) end
    await(Promise.withResolvers())]],
  chunks = [[local realm = require("microtask").Realm.new { name = "r" }
    realm:eval("print 'one'", "same")
    realm:eval("print 'two'", "same")]],
  output = [[io.write(10 / 2, " ", 7):write(" chained\n")
    io.stdout:write(("x"):rep(1500), "\u{1F600}\240\159") io.write "\152\128\n"
    io.stderr:write ""]],
  explored = [[local testing = require "microtask.testing"
    pcall(testing.explore, function()
      local slow = testing.latency "slow"
      await(testing.latency "fast")
      assert(slow:status() == "fulfilled")
    end, { trace = "explored.html" })]],
  service = support.readFile "spec/support/slow_service.lua",
  pieces = [[spawn(function() await(sleep(1)) end)
    await(nil)
    io.write(("x"):rep(600)) io.write " nee" io.write "dle "
    io.write "\27[3" io.write "1mred\27[0m\n"
    print(("y"):rep(600))]],
  streams = [[io.write "out "
    io.stderr:write "warning\n"
    print "put"
    await(require("microtask.worker").run(function() print "far" end))]],
  plugins = [[for _, name in ipairs { "chat", "map" } do
      local realm = require("microtask").Realm.new { name = name }
      realm:eval("spawn(function() await(sleep(1)) end) -- " .. name, "init.lua")
    end]],
  route = [[local named = require("microtask").named
    named("GET /early", function() await(sleep(60)) end)
    named("GET /trace", function()
      local recording <close> = require("microtask.trace").start()
      await(named("GET /quick", function() await(nil) end))
      await(sleep(100))
      recording:stop()
      recording:save "route.html"
    end)]],
  circle = [[local first
    local second = spawn(function() await(nil) await(first) end)
    first = spawn(function() await(second) end)
    await(sleep(5))
    await(first)]],
  busy = [[local function nap() await(sleep(1)) end
    local function spin() local start = os.clock() repeat until os.clock() > start + 0.1 end
    local napping = spawn(nap)
    spawn(spin)
    await(napping)]],
  chain = [[local function descend(depth)
      await(nil)
      await(depth < 12000 and spawn(descend, depth + 1) or sleep(100))
    end
    await(spawn(descend, 1))]],
  hours = [[local _ <close> = require("microtask.testing").virtualClock()
    local named = require("microtask").named
    named("", function() await(sleep(600e3)) end)
    await(named("a\u{202E}b", function() await(sleep(72 * 3600e3)) end))]],
  markup = [[await(require("microtask").named("<img src=x.png>&amp;", function()
      await(sleep(1))
    end))]],
  long = ("\n"):rep(12000) .. [[for n = 1, 5000 do await(nil) print("line " .. n) end]],
}

local directory, outputs = nil, {}

lazy_setup(function()
  directory = support.directory()
  directory.shell("mkdir " .. LONG_FOLDER)
  directory.write(
    LONG_FOLDER .. "/parser.lua",
    "return async(function()\n  await(nil)\n  error 'bad header'\nend)"
  )
  for name, source in pairs(SCRIPTS) do
    directory.write(name .. ".lua", source)
    local flags = (name == "explored" or name == "route") and "" or ("--trace=%s.html"):format(name)
    flags = name == "deadlock" and flags .. " --trace-limit=100" or flags
    local line = ("%s %s %s.lua 1000"):format(support.command, flags, name)
    outputs[name] = directory.shell(line).stdout
  end
end)

lazy_teardown(function()
  local _ <close> = directory
end)

--- Each scene is a page, its actions, and a check of the view after opening and after each action.
local scenes = {}

local function scene(title, page, actions, check)
  local resizes = table.concat(actions):find "width:" ~= nil
  scenes[#scenes + 1] =
    { title = title, page = page, actions = actions, check = check, resizes = resizes }
end

scene(
  "steps by buttons, keys and the slider",
  "order",
  { "click:#forward", "key:ArrowRight", "key:ArrowLeft", "click:#back", "slide:13", "key:End" },
  function(views)
    assert.equal("The run ended well.", views[1].verdict)
    contains(views[1].sentence, "schedule immediate")
    contains(views[2].line, "setTimeout")
    contains(views[3].sentence, "make promise 1")
    assert.same(
      { views[2], views[1].sentence, "#step=2" },
      { views[4], views[5].sentence, views[4].hash }
    )
    local scriptEnd, last = views[6], views[7]
    contains(scriptEnd.line, "2 the script runs")
    assert.same({ 2, 3, 1 }, { #scriptEnd.jobs, #scriptEnd.tasks, #scriptEnd.calls })
    contains(scriptEnd.calls[1], "order.lua:6")
    assert.equal(
      "1 an async function starts at once\n2 the script runs to its end\n",
      scriptEnd.output
    )
    assert.same({ {}, {}, {}, outputs.order }, { last.jobs, last.tasks, last.calls, last.output })
    assert.is_nil(last.line)
  end
)

scene("leads from output to its step, its cause and back, and from a line", "order", {
  "click:#output .pieces:last-child a",
  "click:#causes a",
  "click:#causes a",
  "click:#effects a",
  "click:#source a[data-number='6']",
}, function(views)
  contains(views[2].sentence, 'print "7 an immediate')
  contains(views[3].sentence, "run immediate")
  contains(views[4].sentence, "schedule immediate")
  assert.equal(views[3].hash, views[5].hash)
  assert.equal("6", views[6].lineNumber)
end)

scene(
  "leads from a promise to the job that it has queued",
  "nap",
  { "type:is fulfilled", "key:Enter", "click:#effects a" },
  function(views)
    contains(views[4].sentence, "queue job 1")
    assert.equal(views[3].sentence, views[4].causes[2])
  end
)

scene("shows a script's text as text", "awkward", { "key:End" }, function(views)
  assert.not_equal("run", views[2].title)
  contains(views[2].output, "</script><script>")
end)

scene(
  "opens on the line that raised, with a link to each await",
  "failure",
  { "click:.frames li:nth-child(4) a", "click:.frames li:last-child a", "width:400" },
  function(views)
    local file = LONG_FOLDER .. "/parser.lua"
    assert.same(
      { "The run failed.", file, "  error 'bad header'" },
      { views[1].verdict, views[1].file, views[1].line }
    )
    assert.same({ "failure.lua", "3" }, { views[2].file, views[2].lineNumber })
    contains(views[2].sentence, 'parser.lua:3: bad header"')
    assert.same({ "6", false }, { views[3].lineNumber, views[4].isCut })
  end
)

scene("links to the call that failed, of many", "shared", { "click:.frames a" }, function(views)
  assert.same({ "shared.lua", "2" }, { views[1].file, views[1].lineNumber })
  contains(
    views[2].sentence,
    '(get (shared.lua:1)) is rejected with "shared.lua:2: cannot get fatal'
  )
end)

scene(
  "links to the call that is stuck, of many",
  "stuck",
  { "click:#explanation ul > li:nth-child(2) a", "type:caf", "key:Enter" },
  function(views)
    contains(views[2].sentence, "wait (stuck.lua:1) waits for a promise made at stuck.lua:2")
    contains(views[4].sentence, "caf")
  end
)

scene("opens on what waited when a signal stopped it", "stopped", {}, function(views)
  assert.matches("^The run was stopped. Still waiting: %d+.$", views[1].verdict)
  contains(views[1].explanation, "SIGTERMStill waitingThe top level waits for consume")
  assert.equal("4", views[1].lineNumber)
end)

scene("opens on a syntax error", "broken", {}, function(views)
  assert.same({ "The run failed.", "2" }, { views[1].verdict, views[1].lineNumber })
end)

scene("opens on a timer's failure", "timer", {}, function(views)
  contains(views[1].explanation, "timer.lua:2: late")
  assert.equal("2", views[1].lineNumber)
end)

scene(
  "shows a deadlock with all that waits, however early it began",
  "deadlock",
  { "click:#calls button", "click:#queues > .more button", "width:400", "width:960" },
  function(views)
    contains(views[1].verdict, "deadlock")
    contains(views[1].notice, "latest 100 events")
    contains(views[1].explanation, "The top level waits for a promise made at deadlock.lua:7")
    contains(views[1].explanation, "waits for a message from a channelstuck30:1")
    assert.same({ "7", 31, 21 }, { views[1].lineNumber, #views[2].calls, #views[3].queues })
    assert.same({ false, false }, { views[4].isCut, views[5].isCut })
  end
)

scene(
  "gives each of two chunks of one name its own text",
  "chunks",
  { "key:ArrowRight" },
  function(views)
    assert.same({ "print 'one'", "print 'two'" }, { views[1].line, views[2].line })
  end
)

scene("has the very output of the run", "output", { "key:End" }, function(views)
  assert.equal(outputs.output, views[2].output)
end)

scene("marks the choices of a schedule", "explored", {}, function(views)
  assert.same(
    { "The run failed.", "5", 1 },
    { views[1].verdict, views[1].lineNumber, #views[1].departures }
  )
  contains(views[1].departures[1], '"fast" settles at 0 ms, ahead of latency "slow"')
end)

scene(
  "finds any line of 5,000 jobs, and draws their spans as a few pieces",
  "long",
  { "type:line 4999", "key:Enter", "click:#when a" },
  function(views)
    assert.same({ "", { "line 4999" } }, { views[1].notice, views[3].results })
    assert.same(
      { 'print "line 4999" at long.lua:12001', "12001" },
      { views[3].sentence, views[3].lineNumber }
    )
    assert.equal("line 4999\n", views[3].output:sub(-10))
    assert.is_true(#views[4].selected.pieces > 0 and #views[4].selected.pieces < 500)
  end
)

scene("opens at the step of its URL", "order.html#step=3", {}, function(views)
  contains(views[1].sentence, "make promise 1")
end)

scene(
  "finds the piece of a long line that has a word, and steps on from there",
  "pieces",
  { "type:needle", "key:Enter", "key:ArrowRight", "key:End" },
  function(views)
    contains(views[3].sentence, 'print " nee"')
    assert.is_true(views[3].inView["#output mark"] and views[3].inView["#results mark"])
    contains(views[4].sentence, 'print "dle "')
    contains(views[5].output, " needle red\n")
  end
)

scene(
  "finds a file and line, and keeps its controls in view beside a long sentence",
  "pieces",
  { "type:pieces.lua:5", "key:Enter", "width:1366x650", "width:375x650" },
  function(views)
    assert.matches('^print "y+…" at pieces.lua:5$', views[3].sentence)
    for index = 4, 5 do
      for _, selector in ipairs { "#back", "#forward", "#causes a", "#calls li" } do
        assert(views[index].inView[selector], selector)
      end
      assert.is_false(views[index].isCut)
    end
  end
)

scene("tells the streams of output apart", "streams", {}, function(views)
  assert.same({ "stdout out put\n", "stderr warning\n", "worker far\n" }, views[1].streams)
end)

scene("names the realm of each init.lua", "plugins", {}, function(views)
  assert.same({ "[chat] init.lua", "[map] init.lua" }, views[1].files)
end)

scene(
  "opens a service on its slow request, with the cause",
  "service.html#",
  { "width:1366x650", "width:375x740" },
  function(views)
    assert.same({ "timeline", "GET /item/3" }, { views[1].view, views[1].selected.name })
    assert.matches("^GET /item/3, .* running, .* queued, .* waiting$", views[1].selected.label)
    assert.matches("^waiting for .*/stock/3, at service.lua:21, in ", views[1].parts[1])
    contains(views[1].line, "await(fetch(")
    for index = 2, 3 do
      for _, selector in ipairs { "#fit-all", ".row[aria-selected=true]", "#parts li" } do
        assert(views[index].inView[selector], selector)
      end
      assert.is_false(views[index].isCut)
    end
  end
)

scene("shows a handler's 500", "service.html#", { "type:GET /cart", "key:Enter" }, function(views)
  assert.matches("GET /cart.*field 'cart'.*service.lua:38", views[1].explanation)
  contains(views[3].selected.label, "GET /cart, failed")
  assert.matches("field 'cart'.*service.lua:38: in ", views[3].report)
end)

scene(
  "leads from a wait to its step, and back to the bar",
  "service.html#",
  { "click:#parts li > a", "click:#when a", "key:Enter" },
  function(views)
    assert.same({ "steps", "21" }, { views[2].view, views[2].lineNumber })
    assert.matches("^[%d.]+ m?s", views[2].when)
    contains(views[3].selected.name, "service.lua:20")
    assert.same({ "steps", "20" }, { views[4].view, views[4].lineNumber })
  end
)

scene(
  "folds and walks the tree by keys, and sorts it",
  "service.html#",
  { "key:ArrowRight", "key:ArrowLeft", "key:ArrowLeft", "key:ArrowLeft", "key:l", "key:Home" },
  function(views)
    local request, child = views[1].selected, views[2].selected
    assert.same({ request.level + 1, true }, { child.level, child.isActive })
    assert.same({ "true", "GET /item/3" }, { request.expanded, views[3].selected.name })
    assert.equal("false", views[4].selected.expanded)
    assert.equal("GET /item/3", views[6].rows[2])
    contains(views[7].hash, "order=longest")
  end
)

scene(
  "zooms and pans, and keeps that in its URL",
  "service.html#",
  { "wheel:#ruler", "drag:#ruler", "click:#zoom-in", "click:#earlier", "key:0" },
  function(views)
    local from, lengths = {}, {}
    for index = 2, 5 do
      local first, last = views[index].hash:match "from=(%d+)&to=(%d+)"
      from[index], lengths[index] = tonumber(first), last - first
    end
    assert.is_true(from[3] > from[2] and from[5] < from[4])
    assert.near(lengths[2] / 2, lengths[5], 2)
    assert.equal(views[1].hash, views[6].hash)
  end
)

scene(
  "opens the timeline as its URL has it",
  "service.html#view=timeline&call=2&order=longest&from=1000&to=90000",
  {},
  function(views)
    assert.matches("^#view=timeline&call=2&order=longest&from=%d+&to=%d+$", views[1].hash)
  end
)

scene(
  "opens past the request that recorded, and knows what began earlier",
  "route.html#",
  { "row:GET /quick" },
  function(views)
    contains(views[1].heading, "GET /early took at least ")
    contains(views[1].selected.label, "GET /early, ≥")
    assert.matches("^GET /quick took %d", views[2].heading)
  end
)

scene("accounts for calls that wait for each other", "circle.html#call=2", {}, function(views)
  contains(table.concat(views[1].parts), "at circle.lua:3, in ")
end)

scene("shows a call's name as text", "markup.html#call=1", { "row:<img" }, function(views)
  assert.equal("<img src=x.png>&amp;", views[2].selected.name)
end)

scene(
  "counts in hours, and keeps odd names readable",
  "hours.html#",
  { "key:ArrowUp" },
  function(views)
    assert.equal("a\\u{202e}b took 72.0 h", views[1].heading)
    assert.same({ "0 h", "20 h" }, { views[1].ticks[1], views[1].ticks[2] })
    assert.equal("(a blank name) took 10.0 min", views[2].heading)
  end
)

scene("puts a run down to the call inside it, and a delay to its cause", "busy.html#call=1", {
  "row:nap",
}, function(views)
  assert.equal("running, in spin (busy.lua:2)", views[1].parts[1])
  assert.matches("while spin %(busy.lua:2%) ran$", views[2].parts[1])
end)

scene(
  "follows a chain of 12,000 calls to its end",
  "chain.html#call=1",
  { "key:End" },
  function(views)
    contains(table.concat(views[1].parts, "\n"), "a timer of 100 ms, at chain.lua:3")
    assert.same({ 12001, true }, { views[2].selected.level, #views[2].rows < 50 })
  end
)

local BROWSERS = { "chromium", "firefox-esr" }

--- A browser takes seconds to start, so one goes through every scene.
local function writeCommand(browser)
  local words = { "node spec/support/browser.js", browser }
  for _, each in ipairs(scenes) do
    local page = each.page:find "#" and each.page or each.page .. ".html#view=steps"
    words[#words + 1] = support.quote(("open:%s/%s"):format(directory.path, page))
    for _, action in ipairs(each.actions) do
      words[#words + 1] = support.quote(action)
    end
    if each.resizes then
      words[#words + 1] = "width:1280"
    end
  end
  return table.concat(words, " ")
end

--- A browser mostly waits for its next frame, so they all play at once.
local function playAll()
  local lines = {}
  for _, browser in ipairs(BROWSERS) do
    local path = ("%s/%s"):format(directory.path, browser)
    lines[#lines + 1] = ("%s >%s.out 2>%s.err &"):format(writeCommand(browser), path, path)
  end
  support.shell(table.concat(lines, "\n") .. " wait")
end

local function readViews(browser)
  local path = ("%s/%s"):format(directory.path, browser)
  local nextLine, views = support.readFile(path .. ".out"):gmatch "[^\n]+", {}
  local errors = support.readFile(path .. ".err")
  for _, each in ipairs(scenes) do
    views[each] = {}
    for index = 1, #each.actions + 1 do
      views[each][index] = json.decode((assert(nextLine(), errors)))
    end
    if each.resizes then
      nextLine()
    end
  end
  return views
end

local hasPlayed = false

for _, browser in ipairs(BROWSERS) do
  describe(("the page, in %s, #slow"):format(browser), function()
    local itInBrowser = support.needing(browser, it)
    local ok, views
    for _, each in ipairs(scenes) do
      itInBrowser(each.title, function()
        if not hasPlayed then
          hasPlayed = true
          playAll()
        end
        if ok == nil then
          ok, views = pcall(readViews, browser)
        end
        assert(ok, views)
        assert.same({}, views[each][#views[each]].problems)
        each.check(views[each])
      end)
    end
  end)
end
