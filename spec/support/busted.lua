-- Debian's `busted` command means Lua 5.1. This is the same program, for whichever Lua runs it.
require "busted.runner" { standalone = false }
