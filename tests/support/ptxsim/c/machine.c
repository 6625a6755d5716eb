/* Runs a grid. A warp's lanes move in lock step, and a seeded scheduler interleaves the warps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

enum { PATIENCE = 64, LONGEST_TURN = 1 << 26, GARBAGE = 0x7B };

Launch *launch;
u32 now;
static jmp_buf escape;
static u64 random_state;

static u32 draw(void) {
  random_state = random_state * 6364136223846793005 + 1442695040888963407;
  return random_state >> 32;
}

void fault(const Warp *warp, const Op *op, const char *format, ...) {
  va_list rest;
  va_start(rest, format);
  int length = vsnprintf(launch->fault, sizeof launch->fault - 48, format, rest);
  va_end(rest);
  if (warp) sprintf(launch->fault + length, ", in block %d, warp %d", warp->block->number, warp->number);
  if (op) launch->fault_op = op - launch->ops;
  longjmp(escape, 1);
}

static void fill(u64 *target, u64 value) {
  for (int lane = 0; lane < LANES; lane++) target[lane] = value;
}

static void shuffle(Warp *warp, const Op *op) {
  Register out;
  for (int lane = 0; lane < LANES; lane++) {
    int b = OPERAND(2)[lane] & 31, clamp = OPERAND(3)[lane] & 31, segment = OPERAND(3)[lane] >> 8 & 31;
    int least = lane & segment, most = least | (clamp & ~segment), mode = op->offset;
    int source = mode == UP ? lane - b : mode == DOWN ? lane + b
               : mode == BFLY ? lane ^ b : least | (b & ~segment);
    int valid = mode == UP ? source >= most : source <= most;
    out[lane] = OPERAND(1)[valid ? source : lane];
  }
  memcpy(OPERAND(0), out, sizeof out);
}

static void reduce(Warp *warp, const Op *op) {
  Register own, other;
  memcpy(own, OPERAND(1), sizeof own);
  for (int step = 1; step < LANES; step *= 2) {
    for (int lane = 0; lane < LANES; lane++) other[lane] = own[lane ^ step];
    op->function(own, own, other, other, other, 0);
  }
  memcpy(OPERAND(0), own, sizeof own);
}

static void release_barrier(Block *block) {
  if (!block->waiting || block->waiting < block->running) return;
  block->waiting = 0, block->synced = ++now;
  for (int k = 0; k < MOST_WARPS; k++) block->warps[k].waiting = 0, block->warps[k].synced = now;
}

static void cooperate(Warp *warp, const Op *op, u32 mask) {
  int members = op->kind == SHUFFLE ? 4 : op->kind == REDUCE ? 2 : op->kind == WARP_SYNC ? 0 : -1;
  if (mask != ~0u || (members >= 0 && (u32)OPERAND(members)[0] != ~0u))
    fault(warp, op, "not modelled: a collective of only some lanes (%#x)", mask);
  switch (op->kind) {
  case SHUFFLE: shuffle(warp, op); break;
  case REDUCE: reduce(warp, op); break;
  case WARP_SYNC: warp->synced = ++now; break;
  case BLOCK_SYNC: warp->waiting = 1, warp->block->waiting++, release_barrier(warp->block); break;
  default: access_matrix(warp, op);
  }
}

/* After a split the hindmost lanes run first, and lanes wait for the others at a collective. */
static u32 choose_lanes(Warp *warp) {
  u32 chosen = 0, free = warp->alive & ~warp->parked;
  if (!free) fault(warp, launch->ops + warp->pc, "deadlock: lanes wait at different collectives");
  warp->pc = INT32_MAX;
  EACH_LANE(lane, free) if (warp->lane_pcs[lane] < warp->pc) warp->pc = warp->lane_pcs[lane];
  EACH_LANE(lane, warp->alive) chosen |= (u32)(warp->lane_pcs[lane] == warp->pc) << lane;
  if (chosen == warp->alive) warp->diverged = 0, warp->parked = 0;
  return chosen;
}

static u32 guarded(const Warp *warp, const Op *op) {
  u32 mask = 0;
  for (int lane = 0; lane < LANES; lane++) mask |= (warp->registers[op->guard][lane] & 1) << lane;
  return op->flags & NEGATED ? ~mask : mask;
}

/* Runs until the warp ends, waits, or has made `accesses` accesses to global memory. */
static void run_warp(Warp *warp, int accesses) {
  u64 limit = launch->executed + LONGEST_TURN;
  while (warp->alive && !warp->waiting && accesses > 0) {
    u32 active = warp->diverged ? choose_lanes(warp) : warp->alive, jumping = 0;
    const Op *op = launch->ops + warp->pc;
    u32 mask = op->guard < 0 ? active : active & guarded(warp, op);
    if (op->kind == COMPUTE) {
      Register out;
      op->function(mask == ~0u ? OPERAND(0) : out, OPERAND(1), OPERAND(2), OPERAND(3), OPERAND(4),
                   launch->error);
      if (mask != ~0u) EACH_LANE(lane, mask) OPERAND(0)[lane] = out[lane];
    } else if (op->kind == BRANCH) {
      jumping = mask;
      if (launch->executed > limit) fault(warp, op, "deadlock: a loop that never looks at memory");
    } else if (op->kind == EXIT) {
      warp->alive &= ~mask;
    } else if (op->kind == TRAP) {
      char *message = mask ? (char *)OPERAND(0)[__builtin_ctz(mask)] : 0;
      if (mask) fault(warp, op, message ? "assertion failed: %.150s" : "trap", message);
    } else if (op->kind < SHUFFLE) {
      /* The lanes of one access need not reach memory together. */
      int global = !(op->flags & SHARED), torn = global && !warp->served && draw() % 16 == 0;
      mask &= torn ? draw() : ~warp->served;
      access_memory(warp, op, mask);
      warp->served = torn ? mask : 0;
      if (torn) return;
      accesses = warp->repeats && op->flags & STRONG ? 0 : accesses - global;
    } else if (warp->diverged) {
      warp->parked |= active;
      continue;
    } else if (mask) {
      cooperate(warp, op, mask);
    }
    launch->executed++;
    if (warp->diverged || (jumping && jumping != active)) {
      EACH_LANE(lane, active) warp->lane_pcs[lane] = jumping >> lane & 1 ? op->offset : warp->pc + 1;
      warp->diverged = 1;
      if (op->kind == EXIT) warp->parked = 0;
    } else {
      warp->pc = jumping ? op->offset : warp->pc + 1;
    }
  }
}

static void start_block(Block *block, int number, const u32 grid[3], int warps) {
  u32 place[3] = {number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]};
  block->number = number, block->running = warps, block->waiting = 0, block->synced = 0;
  memset(block->shared, GARBAGE, block->shared_size);
  memset(block->shadows, 0, block->shared_size * sizeof(Shadow));
  for (int k = 0; k < warps; k++) {
    Register *registers = block->warps[k].registers;
    block->warps[k] = (Warp){block, registers, k, .alive = ~0u, .pace = 1 << draw() % 8};
    for (int axis = 0; axis < 3; axis++) fill(registers[CTAID + axis], place[axis]);
  }
}

static void set_up_registers(Register *registers, int warp, const u32 grid[3], void **parameters) {
  memset(registers, GARBAGE, launch->register_count * sizeof(Register));
  for (int lane = 0; lane < LANES; lane++)
    registers[TID][lane] = warp * LANES + lane, registers[LANE_ID][lane] = lane;
  fill(registers[WARP_ID], warp), fill(registers[NTID], launch->threads);
  for (int axis = 0; axis < 3; axis++) fill(registers[NCTAID + axis], grid[axis]);
  registers += SPECIALS;
  for (int k = 0; k < launch->parameter_count; k++) {
    u64 value = 0;
    memcpy(&value, parameters[k], launch->parameter_sizes[k]);
    fill(*registers++, value);
  }
  for (int k = 0; k < launch->constant_count; k++) fill(*registers++, launch->constants[k]);
}

static void check_for_deadlock(Warp **warps, int count) {
  Warp *polling = 0;
  for (int k = 0; k < count; k++) {
    if (!warps[k]->alive || warps[k]->waiting) continue;
    if (warps[k]->repeats < PATIENCE || warps[k]->changes_seen != changes) return;
    polling = warps[k];
  }
  fault(polling, launch->ops + polling->pc, "deadlock: every resident warp waits");
}

/* Blocks start in a scrambled order: CUDA promises none. */
static void schedule(Warp **warps, int per_block, int seats, u64 total, const u32 grid[3]) {
  u64 first = draw() % total, stride = draw() % 2 ? 2147483659 : total - 1, started = 0;
  for (int seat = 0; seat < seats; seat++)
    start_block(warps[seat * per_block]->block, (first + started++ * stride) % total, grid, per_block);
  for (int count = seats * per_block; count;) {
    int k = draw() % count;
    Warp *warp = warps[k];
    Block *block = warp->block;
    if (!warp->alive) continue;
    run_warp(warp, 1 + draw() % warp->pace);
    if (warp->alive) {
      if (warp->repeats >= PATIENCE) check_for_deadlock(warps, count);
    } else if (--block->running) {
      release_barrier(block);
    } else if (started < total) {
      start_block(block, (first + started++ * stride) % total, grid, per_block);
    } else {
      count -= per_block;
      memmove(warps + k / per_block * per_block, warps + count, per_block * sizeof *warps);
    }
  }
}

/* Kept between launches, since fresh pages are slow. */
static char *work_space(u64 size) {
  static char *space;
  static u64 capacity;
  if (size > capacity) free(space), space = aligned_alloc(64, capacity = (size + 63) & -64);
  if (!space) capacity = 0, fault(0, 0, "no room for so many resident blocks");
  return space;
}

void run_grid(const u32 grid[3], u32 threads, u32 shared_size, void **parameters) {
  if (!setjmp(escape)) {
    u64 total = (u64)grid[0] * grid[1] * grid[2];
    if (threads != (u32)launch->threads || total > INT32_MAX || grid[1] > 65535 || grid[2] > 65535)
      fault(0, 0, "invalid launch: %u x %u x %u blocks of %u", grid[0], grid[1], grid[2], threads);
    int per_block = threads / LANES, seats = total < (u64)launch->resident ? (int)total : launch->resident;
    u64 file = launch->register_count * sizeof(Register), shared = (shared_size + 63) & -64;
    u64 head = (sizeof(Block) + 63) & -64, size = head + shared * (1 + sizeof(Shadow)) + per_block * file;
    char *space = work_space(seats * (size + per_block * sizeof(Warp *)));
    Warp **warps = (Warp **)(space + seats * size);
    for (int seat = 0; seat < seats; seat++) {
      char *next = space + seat * size;
      Block *block = (Block *)next;
      *block = (Block){.shared_size = shared_size, .shared = next + head};
      block->shadows = (Shadow *)(next + head + shared);
      for (int k = 0; k < per_block; k++) {
        Warp *warp = warps[seat * per_block + k] = block->warps + k;
        warp->block = block, warp->registers = (Register *)(next + size - (k + 1) * file);
        set_up_registers(warp->registers, k, grid, parameters);
      }
    }
    now = 1, random_state = launch->seed * 0x9E3779B97F4A7C15 + 1;
    open_memory();
    schedule(warps, per_block, seats, total, grid);
  }
  close_memory();
}
