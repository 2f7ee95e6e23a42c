/* The only file that names a compiler's extensions. Each has a plain C fallback. */
#ifndef MICROTASK_COMPILER_H
#define MICROTASK_COMPILER_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Shared between files, hidden from users. `microtask.c` makes it `static`. */
#ifndef INTERNAL
#define INTERNAL extern
#endif

#ifdef MICROTASK_DEBUG
#define INVARIANT(condition) assert(condition)
#else
#define INVARIANT(condition) ((void)0)
#endif

#ifdef __GNUC__
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))
#define NOT_INLINED __attribute__((noinline))
#define COLD __attribute__((noinline, cold))
#define PREFETCH(address) __builtin_prefetch(address)
/* A signal handler sees the writes before this ahead of those after it. It is no instruction. */
#define SIGNAL_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#else
#define UNLIKELY(condition) (condition)
#define HOT static inline
#define NOT_INLINED
#define COLD
#define PREFETCH(address) ((void)0)
#ifdef _MSC_VER
#include <intrin.h>
#define SIGNAL_FENCE() _ReadWriteBarrier()
#else
#define SIGNAL_FENCE() ((void)0)
#endif
#endif

/* It watches only the blocks of `malloc`, and looks for pointers only in those. */
#ifdef __SANITIZE_ADDRESS__
#define HAS_ADDRESS_SANITIZER true
#else
#define HAS_ADDRESS_SANITIZER false
#endif

#if defined(_WIN32)
#define EXPORTED __declspec(dllexport)
#elif defined(__GNUC__)
#define EXPORTED __attribute__((visibility("default")))
#else
#define EXPORTED
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define BEGIN_HIDDEN _Pragma("GCC visibility push(hidden)")
#define END_HIDDEN _Pragma("GCC visibility pop")
#else
#define BEGIN_HIDDEN
#define END_HIDDEN
#endif

#if defined(__GNUC__) && !defined(__clang__) && defined(__ELF__) && !defined(MICROTASK_LUA_BRIDGE)
#define NO_STUB __attribute__((noplt))
#endif

#endif
