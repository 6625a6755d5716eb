/* What the C expressions in `semantics.py` are written in. Registers hold 64 bits. */
#include <math.h>
#include <stdint.h>

typedef uint8_t u8, b8, pred;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef unsigned __int128 u128;
typedef __int128 s128;
typedef float f32;
typedef double f64;

enum { EXACT, NOISY, HIGH, LOW };

static inline f32 as_f32(u32 bits) { return (union { u32 bits; f32 x; }){bits}.x; }
static inline f64 as_f64(u64 bits) { return (union { u64 bits; f64 x; }){bits}.x; }
static inline u32 bits_f32(f32 x) { return (union { f32 x; u32 bits; }){x}.bits; }
static inline u64 bits_f64(f64 x) { return (union { f64 x; u64 bits; }){x}.bits; }
static inline u32 result_f32(f32 x) { return x != x ? 0x7FFFFFFF : bits_f32(x); }
static inline f32 flush(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
static inline f64 upper_half(f64 x) { return as_f64(bits_f64(x) & ~0xFFFFFFFFul); }

static inline f64 least(f64 a, f64 b) { return b != b || a < b || (a == b && signbit(a)) ? a : b; }
static inline f64 most(f64 a, f64 b) { return b != b || a > b || (a == b && !signbit(a)) ? a : b; }

static inline f64 ulp(f32 x) { return as_f32(bits_f32(x) & 0x7F800000) * 0x1p-23; }

/* `exact`, off by up to `bound`. As in hardware, the same argument gives the same result. */
static inline f64 approximate(f64 exact, f64 bound, int error) {
  if (error == EXACT || !isfinite((f32)exact) || exact == 0) return exact;
  u64 hash = bits_f64(exact) * 0x9E3779B97F4A7C15;
  hash = (hash ^ hash >> 31) * 0xD6E8FEB86659FD93;
  return exact + bound * (error == HIGH ? 1 : error == LOW ? -1 : (s64)hash * 0x1p-63);
}

/* The error is 0 where the result is a power of two. */
static inline f64 within(f64 ulps, f64 exact, int error) {
  return bits_f64(exact) << 12 ? approximate(exact, ulps * ulp(exact), error) : exact;
}

static inline f64 approximate_log2(f64 x, int error) {
  f64 exact = log2(x);
  return approximate(exact, 0x1p-22 * (x > 0.5 && x < 2 ? 1 : fabs(exact)), error);
}

static inline u64 field(u64 a, u32 start, u32 length, u32 width, int is_signed) {
  start &= 255, length &= 255;
  u32 top = start + length - 1 < width - 1 ? start + length - 1 : width - 1;
  u64 sign = is_signed && length ? -(a >> top & 1) : 0;
  u32 kept = start >= width || !length ? 0 : top - start + 1;
  u64 mask = kept == 64 ? ~0ul : (1ul << kept) - 1;
  return (a >> (start & 63) & mask) | (sign & ~mask);
}

static inline u64 insert(u64 a, u64 b, u32 start, u32 length) {
  start &= 255, length &= 255;
  if (start > 63) return b;
  u64 mask = (length > 63 ? ~0ul : (1ul << length) - 1) << start;
  return (b & ~mask) | (a << start & mask);
}

static inline u32 permute(u32 a, u32 b, u32 selectors) {
  u32 out = 0;
  for (int k = 0; k < 4; k++, selectors >>= 4) {
    u8 byte = ((u64)b << 32 | a) >> 8 * (selectors & 7);
    out |= (u32)(u8)(selectors & 8 ? (s8)byte >> 7 : byte) << 8 * k;
  }
  return out;
}

static inline u32 truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 out = 0;
  for (int k = 0; k < 8; k++)
    if (table >> k & 1) out |= (k & 4 ? a : ~a) & (k & 2 ? b : ~b) & (k & 1 ? c : ~c);
  return out;
}
