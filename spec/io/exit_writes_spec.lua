-- What becomes of writes that nobody has awaited when the program exits.

local support = require "spec.support.init"

local PRELUDE = [[
  local microtask, fs = require "microtask", require "microtask.fs"
  local await, process = microtask.await, require "microtask.process"
]]

local ENDINGS = {
  ["os.exit"] = { support.command, "os.exit(0)" },
  ["os.exit that closes the state"] = { support.command, "os.exit(0, true)" },
  ["the end of a script that never runs the loop"] = { support.lua, "" },
}

local function run(directory, runner, source)
  directory.write("script.lua", PRELUDE .. source)
  local result = directory.shell("timeout -s KILL 50 " .. runner .. " script.lua")
  assert.equal(0, result.status, result.stderr)
  return result
end

for name, ending in pairs(ENDINGS) do
  local runner, exit = table.unpack(ending)

  describe(name, function()
    it("finishes the writes to an open file, and to stdout", function()
      local directory <close> = support.directory()
      local source = [[
        for _, stream in ipairs { await(fs.open("log", "w")), process.stdout } do
          stream:write "one "
          stream:write(("x"):rep(1 << 20))
          stream:write " three"
        end
      ]]
      directory.write("piped.sh", runner .. ' "$@" | cat')
      local result = run(directory, "sh piped.sh", source .. exit)
      local expected = "one " .. ("x"):rep(1 << 20) .. " three"
      assert.is_true(expected == support.readFile(directory.path .. "/log"))
      assert.is_true(expected == result.stdout)
    end)

    it("reports such a write that fails", function()
      local directory <close> = support.directory()
      local result = run(directory, runner, 'await(fs.open("/dev/full", "w")):write "x" ' .. exit)
      support.contains(result.stderr, "ENOSPC")
    end)

    for _, call in ipairs { 'fs.writeFile("old", new)', 'fs.copyFile("new", "old")' } do
      it("finishes " .. call .. " once it has begun to write in place", function()
        local directory <close> = support.directory()
        directory.write("old", ("o"):rep(9 << 20))
        directory.write("new", ("n"):rep(8 << 20))
        directory.shell "ln old link"
        local source = [[
          local new = ("n"):rep(8 << 20)
          %s
          repeat
            await(microtask.nextTurn())
            local file <close> = io.open "old"
          until file:read(1) == "n"
        ]]
        run(directory, runner, source:format(call) .. exit)
        assert.is_true(("n"):rep(8 << 20) == support.readFile(directory.path .. "/link"))
      end)
    end
  end)
end

describe("process.exit", function()
  it("does not wait for a detached write to a FIFO that nobody reads #slow", function()
    local directory <close> = support.directory()
    directory.shell "mkfifo fifo"
    run(directory, support.command, 'microtask.detach(fs.appendFile, "fifo", "x") process.exit()')
  end)
end)

describe("os.exit", function()
  it("cancels no request of the program's own, whose callback would fail #slow", function()
    local directory <close> = support.directory()
    local source = [[
      local uv = require "luv"
      local pipe = uv.new_pipe()
      pipe:open(uv.pipe({}, { nonblock = true }).write)
      pipe:write(("x"):rep(1 << 20), error)
      os.exit(0)
    ]]
    assert.equal("", run(directory, support.command, source).stderr)
  end)
end)
