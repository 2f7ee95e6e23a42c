-- Programs that say what they print: a line that begins with `-->` is expected output.
local assert = require "luassert"
local support = require "spec.support.init"

local programs = {}

--- A script whose text would harm a page or a terminal that took it for more than text.
programs.AWKWARD = ([==[
local name = "</script><script>document.title = 'run'</script> \"'\255\27[2J" -- <!-- BAD
local realm = require("microtask").Realm.new { name = name }
realm:eval("queueMicrotask(function() end) --</script>", name)
Promise.resolve(name):andThen(print)
]==]):gsub("BAD", "\255")

function programs.expectedOutput(source)
  local lines = {}
  for line in ("\n" .. source):gmatch "\n%-%-> ?([^\n]*)" do
    lines[#lines + 1] = line .. "\n"
  end
  return table.concat(lines)
end

--- Runs the source as a file of that name, beside a copy of `folder` if there is one, and compares
--- all that it prints.
function programs.assertPrints(runner, name, source, folder)
  local directory <close> = support.directory()
  if folder and require("lfs").attributes(folder) then
    support.shell(("cp -r %s %s"):format(folder, directory.path))
  end
  directory.write(name, source)
  assert.same(
    { stdout = programs.expectedOutput(source), stderr = "", status = 0 },
    directory.shell(runner .. " " .. name)
  )
end

--- An example must work under the command and, if it is plain Lua, without it.
function programs.assertExampleWorks(path, source)
  local name, folder = path:match "[^/]+$", path:match "(.*)%."
  assert.not_equal("", programs.expectedOutput(source))
  programs.assertPrints(support.command, name, source, folder)
  if name:find "%.lua$" then
    programs.assertPrints(support.lua, name, source, folder)
  end
end

--- The Lua blocks of a page of Markdown, each with its `line`, file `name` and `source`.
function programs.blocksOf(text)
  local blocks = {}
  for position, language, source in text:gmatch "()```(a?lua)[^\n]*\n(.-)```" do
    local _, breaks = text:sub(1, position):gsub("\n", "")
    blocks[#blocks + 1] = { line = breaks + 1, name = "main." .. language, source = source }
  end
  return blocks
end

function programs.assertBlockWorks(block)
  assert(require("microtask.syntax").compile(block.source))
  if programs.expectedOutput(block.source) ~= "" then
    programs.assertPrints(support.command, block.name, block.source)
  end
end

return programs
