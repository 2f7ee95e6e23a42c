-- Child processes, two at a time. The results keep the order of the input, and a timeout kills.
local microtask = require "microtask"
local process = require "microtask.process"
local await = microtask.await

local COMMANDS = {
  { "sleep", "60" },
  { "echo", "an argument; never a shell" },
  { "sh", "-c", "exit 3" },
  { "no-such-program" },
}

local function describe(argv)
  local ok, result = pcall(await, microtask.timeout(1000, process.run, argv))
  if not ok then
    local reason = result --[[@as microtask.Error]]
    return reason.code or reason.name
  end
  return result.ok and result.stdout:match "[^\n]*" or ("exit status " .. result.code)
end

for index, text in ipairs(await(microtask.map(COMMANDS, describe, { concurrency = 2 }))) do
  print(COMMANDS[index][1] .. ": " .. text)
end

--> sleep: TimeoutError
--> echo: an argument; never a shell
--> sh: exit status 3
--> no-such-program: ENOENT
