-- Runs the C programs of spec/host and examples/embed, which scripts/test builds.
local support = require "spec.support.init"

local BUILD = assert(os.getenv "MICROTASK_BUILD", "run scripts/test")

local function run(line)
  local result = support.shell(BUILD .. "/" .. line)
  assert.same({ "", 0 }, { result.stderr, result.status })
  return result.stdout
end

describe("the C API:", function()
  for _, program in ipairs { "spec/host/api", "spec/host/hosting" } do
    for name in run(program):gmatch "%S+" do
      it((name:gsub("_", " ")), function()
        run(program .. " " .. name)
      end)
    end
  end

  it("eight states on eight threads post to each other", function()
    assert.equal("8 states got 500 messages each\n", run "spec/host/threads")
  end)

  -- A sanitizer's own locks do not survive a fork, and the tag keeps this from those runs.
  it("the child of a fork closes its state, whatever another thread was doing #slow", function()
    run "spec/host/threads fork"
  end)

  it("the library has the header's functions, and exports nothing else", function()
    local declared = {}
    for name in support.readFile("csrc/include/microtask.h"):gmatch "\n[%w_]+ %*?([%w_]+)%(" do
      declared[#declared + 1] = name
    end
    declared[#declared + 1] = "luaopen_microtask_worker_threads"
    table.sort(declared)
    local function exports(file)
      local line =
        "nm --extern-only --defined-only -j %s/%s | grep -v '^__\\|:$\\|^$' | LC_ALL=C sort"
      return support.lines(line:format(BUILD, file))
    end
    assert.same(declared, exports "libmicrotask.a")
    assert.same({ "luaopen_microtask_core" }, exports "microtask/core.so -D")
  end)

  it("a module has a macro for each function of the header", function()
    local macros = support.readFile "csrc/include/microtask_module.h"
    for name in support.readFile("csrc/include/microtask.h"):gmatch "\n[%w_]+ %*?(mt_[%w_]+)%(" do
      assert(name == "mt_open" or macros:find("#define " .. name .. "(", 1, true), name)
    end
  end)
end)

describe("under hostile conditions", function()
  it("a failed allocation breaks nothing", function()
    local runs = run "spec/host/allocation spec/host/everything.lua 3 17"
    assert.is_true(tonumber(runs) > 300)
  end)

  it("a promise whose work meets a failed allocation still settles", function()
    assert.is_true(tonumber((run "spec/host/allocation spec/host/settling.lua 0 1 work")) > 300)
  end)

  it("a failed allocation loses no waiter, message or permit", function()
    -- A report goes to stderr when even its listener runs out of memory.
    local output = run "spec/host/allocation spec/host/passing.lua 0 1 work 2>&1"
    assert.is_true(tonumber(output:match "(%d+)%s*$") > 300)
  end)

  it("each allocation of the workers' copier may fail", function()
    assert.is_true(tonumber((run "spec/host/copier")) > 150)
  end)

  it("a random walk over the API breaks nothing", function()
    for seed = 100, 2000, 100 do
      local result = support.shell(("%s spec/support/walk.lua %d 3"):format(support.lua, seed))
      assert(result.status == 0, ("seed %d: %s"):format(seed, result.stderr))
      assert.is_true(tonumber(result.stdout) > 200)
    end
  end)
end)

describe("the example game", function()
  local output

  setup(function()
    output = run "examples/embed/game examples/embed/scripts/*.lua"
  end)

  it("pauses, slows down, and outlives a script that spins and one that leaks", function()
    local story = output:gsub("\n  [^\n]*", "")
    assert.equal(
      [[
host: hoarder.lua ended with a timer that leaks
host: stuck.lua ended with a loop left behind
frame   0,    0 ms: hero: got hero.png (8192 bytes) and sword.png (9216 bytes)
host: 10 frames at speed 1
host: UncaughtError: TimeoutError: realm 'stuck.lua' ran past its time limit of 200 ms
frame   5,  100 ms: hero: step 1
frame   9,  180 ms: guard: at the gate
frame  10,  200 ms: hero: step 2
host: 50 frames at speed 0
host: 40 frames at speed 0.25
frame  80,  300 ms: hero: step 3
frame  92,  360 ms: guard: at the tower
host: guard.lua ended with nothing to report
frame 100,  400 ms: hero: step 4
host: 100 frames at speed 1
host: UncaughtError: MemoryError: realm 'hoarder.lua' went past its memory limit of 1000000 bytes
host: hero.lua ended with a treasure
]],
      story
    )
  end)

  it("shows each plug-in's time and memory, in the pause and at the end", function()
    local paused, ended = {}, {}
    for name, ms, kB, timers in output:gmatch "  (%l+)%.lua +(%S+) ms +(%d+) kB, timers: (%d+)" do
      local rows = paused[name] and ended or paused
      rows[name] = { ms = tonumber(ms), kB = tonumber(kB), timers = tonumber(timers) }
    end
    assert.is_true(paused.stuck.ms >= 200)
    assert.is_true(paused.hoarder.kB >= 400 and paused.hero.kB < 100)
    assert.is_true(ended.hoarder.kB < 100)
    assert.same({ 1, 0 }, { paused.hoarder.timers, ended.hoarder.timers })
  end)
end)
