-- The command line.

local argparse = require "argparse"
local isSameFile = require("microtask.core").command.isSameFile
local modules = require("microtask.core").modules

local USAGE = [=[
Usage: microtask [--trace[=OUT] [--trace-limit=N]] [--profile=OUT]
                 [FILE | -e CODE | -] [ARGS...]]=]

local EPILOG = [[
Everything after FILE is the script's. With no FILE on a terminal, it starts a REPL.
microtask compile FILE [-o OUT] writes the plain Lua for a .alua file.
microtask build FILE -o OUT writes one executable that runs FILE.

Exit status: 0; 1 for an error; 2 for wrong usage; 13 for an await that can never
end; 129, 130, 141 and 143 after SIGHUP, Ctrl-C, a closed output and SIGTERM.]]

local NO_RUNTIME = [[
build needs --runtime PATH, the stand-alone microtask executable to start from.
In microtask's sources, scripts/build-executable writes it to build/executable/microtask.]]

---@class microtask.Command
---@field build boolean?
---@field compile boolean?
---@field file string?
---@field output string?
---@field eval string?
---@field trace boolean|string?
---@field trace_limit integer?
---@field profile string?
---@field version boolean?
---@field cflags boolean?
---@field types boolean?
---@field luarc boolean?
---@field licenses boolean?
---@field runtime string?
---@field module string[]?
---@field assets string[]?
---@field scriptArguments string[]

---@param text string
---@return integer? count, string? problem
local function toCount(text)
  local count = math.tointeger(tonumber(text))
  return count and count > 0 and count or nil, "--trace-limit needs a whole number from 1"
end

---@return any parser
local function newRunParser()
  local parser =
    argparse("microtask", "Runs a .lua or .alua script, and then its event loop.", EPILOG)
  parser:usage(USAGE)
  parser:argument("file", "The script, or - for standard input."):args("?"):argname "FILE"
  parser:option("-e --eval", "Run this code."):argname("CODE"):overwrite(false)
  parser
    :option("--trace", "Trace the run on stderr, or as --trace=OUT to a .json, .html or text file.")
    :args("?")
    :argname "=OUT"
  parser
    :option("--trace-limit", "Keep the latest N events of the trace, by default 2000000.")
    :argname("N")
    :convert(toCount)
  parser:option("--profile", "Sample the CPU, and write a .cpuprofile file."):argname "OUT"
  parser:flag("-v --version", "Show the version and exit.")
  parser:flag("--cflags", "Show the compiler's flag that finds microtask.h, and exit.")
  parser:flag("--types", "Show the folder to give lua-language-server as a library, and exit.")
  parser:flag("--luarc", "Show a .luarc.json for lua-language-server, and exit.")
  parser:flag("--licenses", "Show the licences of all that the executable holds, and exit.")
  return parser
end

---@return any parser
local function newCompileParser()
  local parser = argparse("microtask compile", "Writes the plain Lua for a .alua file.")
  parser:argument("file", "The source, or - for standard input."):argname "FILE"
  parser:option("-o --output", "Write it here, and not to standard output."):argname "OUT"
  return parser
end

--- A shell's variable that is not set must not come to mean the script's whole folder.
---@param text string
---@return string? path, string? problem
local function toPath(text)
  return text ~= "" and text or nil, "a path cannot be empty"
end

---@return any parser
local function newBuildParser()
  local parser = argparse("microtask build", "Writes one executable that runs a script.")
  parser:argument("file", "The script."):argname "FILE"
  local output = parser:option("-o --output", "The executable to write."):argname "OUT"
  output:count(1):overwrite(false):convert(toPath)
  parser:option("--module", "Add a module whose name is computed."):argname("NAME"):count "*"
  local assets = parser:option("--assets", "Add a folder for microtask.assets."):argname "FOLDER"
  assets:count("*"):convert(toPath)
  parser:option("--runtime", "The microtask executable to start from."):argname "PATH"
  return parser
end

local SUBCOMMANDS = { build = newBuildParser, compile = newCompileParser }

--- argparse would take the script's options for ours, and FILE for the value of `--trace`.
---@param argv string[]
---@return string[] ours, string[] theirs
local function split(argv)
  local ours, index = {}, 1
  while argv[index] and argv[index]:find "^%-." and argv[index] ~= "--" do
    local option = argv[index]
    if (option == "-e" or option == "--eval") and argv[index + 1] then
      ours[#ours + 1] = "--eval=" .. argv[index + 1]
      return ours, table.move(argv, index + 2, #argv, 1, {})
    elseif (option == "--trace-limit" or option == "--profile") and argv[index + 1] then
      option, index = option .. "=" .. argv[index + 1], index + 1
    end
    ours[#ours + 1], index = option, index + 1
  end
  index = argv[index] == "--" and index + 1 or index
  table.move({ "--", argv[index] }, 1, 2, #ours + 1, ours)
  return ours, table.move(argv, index + 1, #argv, 1, {})
end

---@param parsed table
---@param source string?
---@return string?
local function findProfileProblem(parsed, source)
  local path, trace = parsed.profile, parsed.trace and parsed.trace[1]
  if path == "" then
    return "--profile= needs the name of a file"
  elseif not (parsed.file or parsed.eval) then
    return "--profile needs the name of a file, and then a script"
  elseif source and isSameFile(path, source) then
    return ("%s is the script itself, and would be overwritten"):format(path)
  elseif path:find "%.a?lua$" then
    return ("--profile would overwrite %s: it needs the name of a file to write"):format(path)
  elseif trace and (trace == path or isSameFile(trace, path)) then
    return "--trace and --profile cannot write the same file"
  end
end

---@param parsed table
---@return string?
local function findProblem(parsed)
  local output = parsed.output or parsed.trace and parsed.trace[1]
  local source = parsed.file == "-" and "/dev/stdin" or parsed.file
  if output and source and isSameFile(output, source) then
    return ("%s is the script itself, and would be overwritten"):format(output)
  elseif parsed.build and not parsed.runtime then
    return NO_RUNTIME
  elseif parsed.trace and parsed.trace[1] == "" then
    return "--trace= needs the name of a file"
  elseif parsed.trace and not (parsed.file or parsed.eval) then
    return "--trace needs a script"
  elseif parsed.trace_limit and not parsed.trace then
    return "--trace-limit needs --trace"
  elseif parsed.profile then
    return findProfileProblem(parsed, source)
  end
end

---@param argv string[]
---@return microtask.Command? command, string? usageError
return function(argv)
  local newParser = SUBCOMMANDS[argv[1]]
  local parser = (newParser or newRunParser)()
  local ours, theirs = table.move(argv, 2, #argv, 1, {}), {}
  if not newParser then
    ours, theirs = split(argv)
  end
  local ok, command = parser:pparse(ours)
  if ok and newParser then
    command[argv[1]], command.runtime = true, command.runtime or modules.shared.executable
  end
  local problem = not ok and command or findProblem(command)
  if problem then
    return nil, ("%s\n%s"):format(problem, parser:get_usage())
  end
  command.scriptArguments, command.trace = theirs, command.trace and (command.trace[1] or true)
  return command
end
