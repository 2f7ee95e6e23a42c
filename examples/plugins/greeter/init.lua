local words = require "words"

-- It hears of this plug-in's failures, and never of the host's.
require("microtask").on("unhandledRejection", log)

local hasWorkers = pcall(require, "microtask.worker")
log(words.greeting .. (hasWorkers and "" or ", and no workers for me"))
