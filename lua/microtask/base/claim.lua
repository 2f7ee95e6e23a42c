-- Every module of the library begins by calling this. It marks the module's functions as the
-- library's, so that tracebacks hide them under any chunk name and in any bundle.

return require("microtask.core").modules.claim
