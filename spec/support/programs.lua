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

--- Makes a directory that has a block's files, and a copy of its `folder` if there is one.
function programs.prepare(block)
  local directory = support.directory()
  for name, text in pairs(block.files or {}) do
    directory.write(name, text)
  end
  if block.folder and require("lfs").attributes(block.folder) then
    support.shell(("cp -r %s %s"):format(block.folder, directory.path))
  end
  return directory
end

--- Runs the source as a file of that name, and compares all that it prints.
function programs.assertPrints(runner, name, source, block)
  local directory <close> = programs.prepare(block or {})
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
  programs.assertPrints(support.command, name, source, { folder = folder })
  if name:find "%.lua$" then
    programs.assertPrints(support.lua, name, source, { folder = folder })
  end
end

--- The Lua blocks of a page of Markdown, each with its `line`, file `name` and `source`. One that
--- begins with a file's name is among the `files` of itself and of those after it.
function programs.blocksOf(text)
  local blocks, files = {}, {}
  for position, language, source in text:gmatch "()```(a?lua)[^\n]*\n(.-)```" do
    local _, breaks = text:sub(1, position):gsub("\n", "")
    local name = source:match "^%-%- ([%w_]+%.lua)\n" or "main." .. language
    files[name] = source
    local block = { line = breaks + 1, name = name, source = source, files = {} }
    for known, contents in pairs(files) do
      block.files[known] = contents
    end
    blocks[#blocks + 1] = block
  end
  return blocks
end

function programs.assertBlockWorks(block)
  assert(require("microtask.syntax").compile(block.source))
  if block.name:find "_spec" then
    local directory <close> = programs.prepare(block)
    local line = "%s %s/spec/support/busted.lua --helper=microtask.busted -o TAP %s"
    local result = directory.shell(line:format(support.lua, support.root, block.name))
    assert.matches("^ok 1 ", result.stdout)
  elseif programs.expectedOutput(block.source) ~= "" then
    programs.assertPrints(support.command, block.name, block.source, block)
  end
end

return programs
