-- The `microtask` command.

local commandCalls = require("microtask.core").command
local forgetModules = require "microtask.cli.modules"
local exit = require "microtask.cli.exit"
local mainFolder = require "microtask.base.main_folder"
local microtask = require "microtask"
local moduleFiles = require "microtask.base.module_files"
local modules = require("microtask.core").modules
local script = require "microtask.cli.script"
local syntax = require "microtask.syntax"

local FAILED, WRONG_USAGE = 1, 2

---@generic T
---@param result T?
---@param message string?
---@return T
local function orExit(result, message)
  return result or exit(FAILED, message)
end

---@param path string
---@return string source, string name
local function readSource(path)
  if path == "-" then
    return io.stdin:read "a", "=stdin"
  end
  return orExit(moduleFiles.read(path)), "@" .. path
end

---@param source string
---@param name string
---@return function? chunk, string? message
local function loadScript(source, name)
  return (name:find "%.lua$" and require "microtask.cli.plain" or syntax.load)(source, name)
end

---@param command microtask.Command
local function compile(command)
  local source, name = readSource(command.file)
  if name:find "%.lua$" then
    orExit(loadScript(source, name))
  end
  local lua = orExit(require "microtask.cli.standalone"(source, name))
  local file = command.output and orExit(io.open(command.output, "wb")) or io.stdout
  orExit(file:write(lua))
  orExit(file:flush())
end

---@param command microtask.Command
local function build(command)
  local ok, result = pcall(require "microtask.cli.build", command)
  if not ok then
    exit(FAILED, tostring(result))
  end
  for _, note in ipairs(result) do
    io.stderr:write("microtask: ", note, "\n")
  end
end

--- All the arguments of a built program are its script's.
---@param argv string[]
local function runBuilt(argv)
  local chunk = orExit(load(modules.embedded["[main]"], modules.embedded["[main label]"], "t"))
  script.prepare()
  script.run(function()
    chunk(table.unpack(argv))
  end)
end

---@param command microtask.Command
local function runScript(command)
  local source, name = command.eval, "=(command line)"
  if not source then
    source, name = readSource(command.file or "-")
  end
  local chunk, message = loadScript(source, name)
  local recording = (command.trace or command.profile) and require "microtask.cli.recording"
  if recording and not chunk then
    recording.saveSyntaxError(command, source, name, message or "")
  end
  chunk = orExit(chunk, message)
  script.run(function()
    if recording and command.trace then
      script.beforeExit(recording.startTrace(command, source, name))
    end
    if recording and command.profile then
      script.beforeExit(recording.startProfile(command.profile, source, name))
    end
    forgetModules()
    chunk(table.unpack(command.scriptArguments))
  end)
end

--- The executable holds no sources, so it looks for those of a rock.
---@return string folder that has `microtask.lua`, and so the modules and types of every rock
local function findModules()
  if modules.shared.executable then
    local path = package.searchpath("microtask", package.path)
    return orExit(path, "the types and headers come with the rocks: install them"):match "(.*)/"
  end
  return debug.getinfo(1, "S").source:match "^@(.*)[/\\]microtask[/\\]cli%.lua$" or "."
end

--- The rock installs them among its modules. In a checkout they are among the C sources.
---@return string folder
local function findHeaders()
  local folder = findModules()
  local templates = ("%s/microtask/include/?.h;%s/../csrc/include/?.h"):format(folder, folder)
  return orExit(package.searchpath("microtask", templates)):match "(.*)[/\\]"
end

--- Most runs name a script and no option of ours, and are spared the loading of argparse.
---@param argv string[]
---@return microtask.Command? command, string? usageError
local function parseArguments(argv)
  if argv[1] and argv[1] ~= "compile" and argv[1] ~= "build" and not argv[1]:find "^%-" then
    return { file = argv[1], scriptArguments = table.move(argv, 2, #argv, 1, {}) }
  end
  return require "microtask.cli.arguments"(argv)
end

---@param argv string[]
return function(argv)
  if modules.embedded["[main]"] then
    return runBuilt(argv)
  end
  local command, problem = parseArguments(argv)
  if not command then
    return exit(WRONG_USAGE, problem)
  elseif command.version then
    print("microtask " .. microtask.version)
  elseif command.cflags then
    print("-I" .. findHeaders())
  elseif command.types then
    print(findModules())
  elseif command.luarc then
    io.write(require "microtask.cli.luarc"(findModules()))
  elseif command.licenses then
    io.write(
      orExit(modules.embedded["[licenses]"], "only the executable holds other people's code")
    )
  elseif command.build then
    build(command)
  elseif command.compile then
    compile(command)
  else
    local name = command.file or argv[0]
    _G.arg = { [-1] = argv[0], [0] = name, table.unpack(command.scriptArguments) }
    local isFile = command.file and command.file ~= "-"
    mainFolder.given = isFile and mainFolder.of(command.file) or false
    script.prepare()
    if command.file or command.eval or not commandCalls.inputIsTerminal() then
      runScript(command)
    end
    local _ <close> = script.exitGuard
    local converse = require "microtask.cli.repl"
    forgetModules()
    exit(converse())
  end
  exit(0)
end
