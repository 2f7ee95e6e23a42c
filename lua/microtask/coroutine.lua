-- Lua's `coroutine` library, in whose coroutines `await` works.

return require("microtask.core").coroutine
