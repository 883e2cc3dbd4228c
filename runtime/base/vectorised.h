// Marks a function whose plain loops should use the widest common vectors.
#pragma once

// Compiled twice, and chosen when the program loads. AVX2 alone has no fused multiply-add, so both
// round alike. ThreadSanitizer would instrument the chooser, which runs before it has started.
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define WEFT_VECTORISED [[gnu::target_clones("avx2", "default"), gnu::flatten]]
#else
#define WEFT_VECTORISED
#endif
