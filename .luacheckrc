std = "lua54"
max_line_length = 100
files["spec"] = { std = "+busted" }
files["lua/**/types/*.lua"] = { unused_args = false, unused = false }
files["examples/embed/scripts"] = {
  read_globals = { "Promise", "await", "loadAsset", "say", "setInterval", "setTimeout", "sleep" },
}
files["examples/plugins"] = { read_globals = { "await", "log", "sleep", "spawn" } }
files["lua/microtask/types/globals.lua"] = { allow_defined_top = true, ignore = { "131" } }
