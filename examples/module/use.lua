-- Uses the C module of this folder, once that is installed.
local microtask = require "microtask"
local primes = require "primes"

local await = microtask.await

print(await(primes.count(100000)))
print(select(2, pcall(await, microtask.timeout(10, primes.count, 1 << 40))).name)

--> 9592
--> TimeoutError
