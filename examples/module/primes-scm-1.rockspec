-- Run `luarocks make` in this folder, with the `microtask` command on PATH.
rockspec_format = "3.0"
package = "primes"
version = "scm-1"

source = { url = "git+file://." }

dependencies = { "lua >= 5.4, < 5.6", "microtask" }

build = {
  type = "command",
  build_command = "$(CC) $(CFLAGS) $(LIBFLAG) -I'$(LUA_INCDIR)' \"`microtask --cflags`\""
    .. " primes.c -o primes.so -pthread",
  install = { lib = { primes = "primes.so" } },
}
