/* The state of the simulated device. `structures.py` mirrors Op, Region and Launch. */
#include <stdint.h>

typedef uint64_t u64;
typedef uint32_t u32;

enum { LANES = 32, MOST_WARPS = 32, SHARED_BASE = 1024, POLLS_KEPT = 16 };
enum { COMPUTE, BRANCH, EXIT, TRAP, LOAD, STORE, ATOMIC,
       /* From here on, all lanes of a warp take part. */
       SHUFFLE, REDUCE, WARP_SYNC, BLOCK_SYNC, LOAD_MATRIX, STORE_MATRIX };
enum { SHARED = 1, STRONG = 2, SIGNED = 4, TRANSPOSED = 8, NEGATED = 16 };
enum { UP, DOWN, BFLY, IDX };
/* The first registers. After them come the parameters, the constants, and then all others. */
enum { TID, LANE_ID, WARP_ID, NTID, CTAID, NCTAID = CTAID + 3, SPECIALS = NCTAID + 3 };

typedef u64 Register[LANES];
typedef void Function(u64 *out, const u64 *a, const u64 *b, const u64 *c, const u64 *d, int error);

typedef struct {
  Function *function;
  int64_t offset;  /* added to an address; a branch's target; a shuffle's mode */
  int32_t kind, flags, guard, width, count;
  int32_t operands[9];  /* a memory access has its address first */
} Op;

typedef struct { u64 start, stop, granule; } Region;

typedef struct {
  const Op *ops;
  const u64 *constants;
  const int32_t *parameter_sizes;
  const Region *regions;
  u64 seed, executed, bytes_moved;
  int32_t register_count, constant_count, parameter_count, region_count;
  int32_t threads, resident, error, find_races, has_fences;
  int32_t fault_op, other_op;
  char fault[256];
} Launch;

/* Who last touched a granule of memory. SEVERAL stands for more than one block, warp or lane. */
enum { SEVERAL = -1 };
typedef struct { u32 time; int32_t block, op; int8_t warp, lane, strong; } Touch;
typedef struct { Touch write, read; } Shadow;

typedef struct Warp {
  struct Block *block;
  Register *registers;
  int number, pc, lane_pcs[LANES];
  u32 alive, parked, served, synced;
  int diverged, waiting, pace, repeats;
  u64 polls[POLLS_KEPT], poll_count, changes_seen;
} Warp;

typedef struct Block {
  int number, running, waiting;
  u32 synced, shared_size;
  char *shared;
  Shadow *shadows;
  Warp warps[MOST_WARPS];
} Block;

extern Launch *launch;
extern u32 now;      /* advances at each barrier */
extern u64 changes;  /* counts the writes that changed memory */

#define EACH_LANE(lane, mask) \
  for (u32 rest_ = (mask), lane; rest_ && (lane = __builtin_ctz(rest_), 1); rest_ &= rest_ - 1)
#define OPERAND(k) (warp->registers[op->operands[k]])

_Noreturn void fault(const Warp *warp, const Op *op, const char *format, ...);
void run_grid(const u32 grid[3], u32 threads, u32 shared_size, void **parameters);
void open_memory(void);
void close_memory(void);
void access_memory(Warp *warp, const Op *op, u32 mask);
void access_matrix(Warp *warp, const Op *op);
