rockspec_format = "3.0"
package = "microtask"
version = "scm-1"

-- This file is for `luarocks make` in a checkout. scripts/pack writes those that fetch a source.
source = { url = "git+file://." }

description = {
  summary = "An async runtime for Lua 5.4 and 5.5 with JavaScript's promise and microtask model",
  license = "MIT",
  labels = { "async", "promise", "event-loop" },
}

dependencies = { "lua >= 5.4, < 5.6", "lpeg >= 1.0", "argparse >= 0.7", "dkjson >= 2.5", "penlight >= 1.13" }

local function forPlatform(flags, extension, libraries)
  local function compile(source, name)
    return ("$(CC) $(CFLAGS) $(LIBFLAG) %s %s -o %s.%s %s"):format(flags, source, name, extension, libraries)
  end
  return {
    build_command = compile("csrc/microtask.c", "core")
      .. " && "
      .. compile("csrc/worker/threads/threads.c", "threads"),
    install = {
      lib = {
        ["microtask.core"] = "core." .. extension,
        ["microtask.worker.threads"] = "threads." .. extension,
      },
    },
  }
end

-- The builtin type would install all of lua/, which holds the modules of every rock.
build = {
  type = "command",
  platforms = {
    unix = forPlatform("-pthread -I'$(LUA_INCDIR)'", "so", "-lm -ldl"),
    windows = forPlatform('-I"$(LUA_INCDIR)"', "dll", '"$(LUA_LIBDIR)/$(LUALIB)"'),
  },
  install = {
    bin = { microtask = "bin/microtask" },
    lua = {
      ["microtask.base.abort"] = "lua/microtask/base/abort.lua",
      ["microtask.base.check"] = "lua/microtask/base/check.lua",
      ["microtask.base.claim"] = "lua/microtask/base/claim.lua",
      ["microtask.base.dump"] = "lua/microtask/base/dump.lua",
      ["microtask.base.each"] = "lua/microtask/base/each.lua",
      ["microtask.base.globals"] = "lua/microtask/base/globals.lua",
      ["microtask.base.hooks"] = "lua/microtask/base/hooks.lua",
      ["microtask.base.map"] = "lua/microtask/base/map.lua",
      ["microtask.base.optional"] = "lua/microtask/base/optional.lua",
      ["microtask.base.poller"] = "lua/microtask/base/poller.lua",
      ["microtask.base.realm"] = "lua/microtask/base/realm.lua",
      ["microtask.base.realm.modules"] = "lua/microtask/base/realm/modules.lua",
      ["microtask.base.retry"] = "lua/microtask/base/retry.lua",
      ["microtask.base.waitlist"] = "lua/microtask/base/waitlist.lua",
      ["microtask.base.waits"] = "lua/microtask/base/waits.lua",
      ["microtask.base.weak"] = "lua/microtask/base/weak.lua",
      ["microtask.busted"] = "lua/microtask/busted.lua",
      ["microtask.busted.alua"] = "lua/microtask/busted/alua.lua",
      ["microtask.busted.hidden"] = "lua/microtask/busted/hidden.lua",
      ["microtask.busted.leftovers"] = "lua/microtask/busted/leftovers.lua",
      ["microtask.cli"] = "lua/microtask/cli.lua",
      ["microtask.cli.arguments"] = "lua/microtask/cli/arguments.lua",
      ["microtask.cli.exit"] = "lua/microtask/cli/exit.lua",
      ["microtask.cli.modules"] = "lua/microtask/cli/modules.lua",
      ["microtask.cli.patience"] = "lua/microtask/cli/patience.lua",
      ["microtask.cli.plain"] = "lua/microtask/cli/plain.lua",
      ["microtask.cli.repl"] = "lua/microtask/cli/repl.lua",
      ["microtask.cli.script"] = "lua/microtask/cli/script.lua",
      ["microtask.cli.session"] = "lua/microtask/cli/session.lua",
      ["microtask.cli.show"] = "lua/microtask/cli/show.lua",
      ["microtask.cli.standalone"] = "lua/microtask/cli/standalone.lua",
      ["microtask.cli.stops"] = "lua/microtask/cli/stops.lua",
      ["microtask.cli.terminal"] = "lua/microtask/cli/terminal.lua",
      ["microtask.cli.tracing"] = "lua/microtask/cli/tracing.lua",
      ["microtask.compiled"] = "lua/microtask/compiled.lua",
      ["microtask.fetch"] = "lua/microtask/fetch.lua",
      ["microtask.fs"] = "lua/microtask/fs.lua",
      ["microtask.http"] = "lua/microtask/http.lua",
      ["microtask.json"] = "lua/microtask/json.lua",
      ["microtask.lowlevel"] = "lua/microtask/lowlevel.lua",
      ["microtask.luasocket"] = "lua/microtask/luasocket.lua",
      ["microtask.net"] = "lua/microtask/net.lua",
      ["microtask.process"] = "lua/microtask/process.lua",
      ["microtask.syntax"] = "lua/microtask/syntax.lua",
      ["microtask.syntax.compiler"] = "lua/microtask/syntax/compiler.lua",
      ["microtask.syntax.grammar"] = "lua/microtask/syntax/grammar.lua",
      ["microtask.syntax.preamble"] = "lua/microtask/syntax/preamble.lua",
      ["microtask.syntax.report"] = "lua/microtask/syntax/report.lua",
      ["microtask.syntax.rewriter"] = "lua/microtask/syntax/rewriter.lua",
      ["microtask.syntax.tokens"] = "lua/microtask/syntax/tokens.lua",
      ["microtask.testing"] = "lua/microtask/testing.lua",
      ["microtask.testing.arrivals"] = "lua/microtask/testing/arrivals.lua",
      ["microtask.testing.explore"] = "lua/microtask/testing/explore.lua",
      ["microtask.testing.latencies"] = "lua/microtask/testing/latencies.lua",
      ["microtask.testing.run"] = "lua/microtask/testing/run.lua",
      ["microtask.testing.sampler"] = "lua/microtask/testing/sampler.lua",
      ["microtask.testing.schedule"] = "lua/microtask/testing/schedule.lua",
      ["microtask.testing.shrink"] = "lua/microtask/testing/shrink.lua",
      ["microtask.testing.story"] = "lua/microtask/testing/story.lua",
      ["microtask.testing.systematic"] = "lua/microtask/testing/systematic.lua",
      ["microtask.testing.verdict"] = "lua/microtask/testing/verdict.lua",
      ["microtask.trace"] = "lua/microtask/trace.lua",
      ["microtask.trace.chrome"] = "lua/microtask/trace/chrome.lua",
      ["microtask.trace.ending"] = "lua/microtask/trace/ending.lua",
      ["microtask.trace.log"] = "lua/microtask/trace/log.lua",
      ["microtask.trace.output"] = "lua/microtask/trace/output.lua",
      ["microtask.trace.page"] = "lua/microtask/trace/page.lua",
      ["microtask.trace.page.causes"] = "lua/microtask/trace/page/causes.js",
      ["microtask.trace.page.css"] = "lua/microtask/trace/page/page.css",
      ["microtask.trace.page.dom"] = "lua/microtask/trace/page/dom.js",
      ["microtask.trace.page.ending"] = "lua/microtask/trace/page/ending.js",
      ["microtask.trace.page.html"] = "lua/microtask/trace/page/page.html",
      ["microtask.trace.page.list"] = "lua/microtask/trace/page/list.js",
      ["microtask.trace.page.main"] = "lua/microtask/trace/page/main.js",
      ["microtask.trace.page.output"] = "lua/microtask/trace/page/output.js",
      ["microtask.trace.page.recording"] = "lua/microtask/trace/page/recording.js",
      ["microtask.trace.page.search"] = "lua/microtask/trace/page/search.js",
      ["microtask.trace.page.source"] = "lua/microtask/trace/page/source.js",
      ["microtask.trace.page.waiting"] = "lua/microtask/trace/page/waiting.js",
      ["microtask.trace.recorder"] = "lua/microtask/trace/recorder.lua",
      ["microtask.trace.sources"] = "lua/microtask/trace/sources.lua",
      ["microtask.trace.values"] = "lua/microtask/trace/values.lua",
      ["microtask.trace.words"] = "lua/microtask/trace/words.lua",
      ["microtask.types.core"] = "lua/microtask/types/core.lua",
      ["microtask.types.globals"] = "lua/microtask/types/globals.lua",
      ["microtask.types.public"] = "lua/microtask/types/public.lua",
      ["microtask.types.threads"] = "lua/microtask/types/threads.lua",
      ["microtask.worker"] = "lua/microtask/worker.lua",
      ["microtask.worker.copies"] = "lua/microtask/worker/copies.lua",
      ["microtask.worker.deadlines"] = "lua/microtask/worker/deadlines.lua",
      ["microtask.worker.functions"] = "lua/microtask/worker/functions.lua",
      ["microtask.worker.main"] = "lua/microtask/worker/main.lua",
      ["microtask.worker.outcome"] = "lua/microtask/worker/outcome.lua",
      ["microtask.worker.pool"] = "lua/microtask/worker/pool.lua",
      ["microtask.worker.thread"] = "lua/microtask/worker/thread.lua",
      microtask = "lua/microtask.lua",
      ["microtask.include.api"] = "csrc/include/microtask.h",
      ["microtask.include.module"] = "csrc/include/microtask_module.h",
    },
  },
  copy_directories = {},
}
