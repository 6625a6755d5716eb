/* Loads, stores and atomics, each checked for alignment, bounds and races. */
#include <string.h>
#include <sys/mman.h>

#include "machine.h"

enum { READ, WRITE, MOST_REGIONS = 256 };

u64 changes;
static Shadow *shadows[MOST_REGIONS];

static u64 shadow_bytes(const Region *region) {
  return ((region->stop - region->start) / region->granule + 1) * sizeof(Shadow);
}

void open_memory(void) {
  if (launch->region_count > MOST_REGIONS) fault(0, 0, "too many tensors");
  for (int k = 0; launch->find_races && k < launch->region_count; k++) {
    void *pages = mmap(0, shadow_bytes(launch->regions + k), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) fault(0, 0, "no room to look for races: turn find_races off");
    shadows[k] = pages;
  }
}

void close_memory(void) {
  for (int k = 0; k < MOST_REGIONS && shadows[k]; k++) {
    munmap(shadows[k], shadow_bytes(launch->regions + k));
    shadows[k] = 0;
  }
}

/* Whether program order or a barrier puts `before` ahead of what a lane does now. */
static inline int ordered(const Touch *before, const Warp *warp, int lane) {
  if (!before->time) return 1;
  if (before->block != warp->block->number) return launch->has_fences;
  if (before->warp != warp->number) return before->time < warp->block->synced;
  return before->lane == lane || before->time < warp->synced;
}

static void conflict(const Touch *before, const Warp *warp, const Op *op, int lane, char *what) {
  launch->other_op = before->op;
  fault(warp, op, "race in %s memory: lane %d %s block %d, warp %d, lane %d (-1 is several)",
        op->flags & SHARED ? "shared" : "global", lane, what, before->block, before->warp,
        before->lane);
}

/* A write that changes nothing is no race: Triton stores a replicated number from each holder. */
static inline void note(Shadow *shadow, const Warp *warp, const Op *op, int lane, int way,
                        int differs) {
  int strong = !!(op->flags & STRONG);
  Touch touch = {now, warp->block->number, op - launch->ops, warp->number, lane, strong};
  Touch *write = &shadow->write, *read = &shadow->read;
  int follows_write = ordered(write, warp, lane), follows_read = ordered(read, warp, lane);
  if (!follows_write && !(strong && write->strong) && (way == READ || differs))
    conflict(write, warp, op, lane, way == READ ? "reads a write of" : "overwrites");
  if (way == WRITE) {
    if (!follows_read && !(strong && read->strong) && differs)
      conflict(read, warp, op, lane, "overwrites a read of");
    if (follows_write || differs) *write = touch;
    return;
  }
  if (!follows_read) {
    touch.strong &= read->strong;
    touch.lane = SEVERAL;
    if (read->warp != touch.warp) touch.warp = SEVERAL;
    if (read->block != touch.block) touch.block = SEVERAL;
  }
  *read = touch;
}

static int region_of(u64 address, u64 size) {
  static int last;
  for (int tried = 0; tried < launch->region_count; tried++, last++) {
    if (last >= launch->region_count) last = 0;
    const Region *region = launch->regions + last;
    if (address >= region->start && address < region->stop && size <= region->stop - address)
      return last;
  }
  return -1;
}

/* Copies `size` bytes between `data` and the device's memory. */
static inline void transfer(Warp *warp, const Op *op, int lane, u64 address, char *data, u32 size,
                            int way) {
  char *place;
  Shadow *shadow;
  u32 granule = 1;
  if (op->flags & SHARED) {
    u64 at = (u32)(address - SHARED_BASE);
    if (at + size > warp->block->shared_size)
      fault(warp, op, "out of bounds: lane %d, shared byte %d", lane, (int)at);
    place = warp->block->shared + at, shadow = warp->block->shadows + at;
  } else {
    int k = region_of(address, size);
    if (k < 0) fault(warp, op, "out of bounds: lane %d, address %#lx", lane, address);
    launch->bytes_moved += size;
    granule = launch->regions[k].granule, place = (char *)address;
    shadow = shadows[k] + ((address - launch->regions[k].start) >> __builtin_ctz(granule));
  }
  if (address & (size - 1))
    fault(warp, op, "misaligned: lane %d, %u bytes at %#lx", lane, size, address);
  int differs = way == WRITE && memcmp(place, data, size);
  for (u32 done = 0; launch->find_races && done < size; done += granule)
    note(shadow++, warp, op, lane, way, differs);
  changes += differs;
  way == WRITE ? memcpy(place, data, size) : memcpy(data, place, size);
}

/* A warp that keeps seeing the same answers, while no memory changes, is waiting. */
static void count_poll(Warp *warp, u64 signature) {
  int known = 0;
  for (int k = 0; k < POLLS_KEPT; k++) known |= warp->polls[k] == signature;
  if (!known) warp->polls[warp->poll_count++ % POLLS_KEPT] = signature;
  warp->repeats = !known ? 0 : warp->changes_seen == changes ? warp->repeats + 1 : 1;
  warp->changes_seen = changes;
}

void access_memory(Warp *warp, const Op *op, u32 mask) {
  int width = op->width, size = width * op->count, spare = 64 - 8 * width;
  u64 signature = 0;
  EACH_LANE(lane, mask) {
    u64 address = OPERAND(0)[lane] + op->offset, word = 0;
    char data[64 + 8];
    if (op->kind == STORE) {
      for (int k = 0; k < op->count; k++) memcpy(data + k * width, OPERAND(1 + k) + lane, 8);
      transfer(warp, op, lane, address, data, size, WRITE);
      continue;
    }
    transfer(warp, op, lane, address, data, size, READ);
    for (int k = 0; k < op->count; k++) {
      memcpy(&word, data + k * width, 8);
      word = op->flags & SIGNED ? (u64)((int64_t)(word << spare) >> spare) : word << spare >> spare;
      if (op->kind == ATOMIC) {  /* its operands: the old values, the arguments, and one for cas */
        Register old = {word}, b = {OPERAND(1 + op->count + k)[lane]}, new;
        Register c = {OPERAND(op->count == 1 ? 3 : 0)[lane]};
        op->function(new, old, b, c, c, 0);
        memcpy(data + k * width, new, width);
      }
      OPERAND(1 + k)[lane] = word;
    }
    if (op->kind == ATOMIC) transfer(warp, op, lane, address, data, size, WRITE);
    signature = (address * 0x9E3779B97F4A7C15) ^ word;
  }
  if (mask && op->kind != STORE && op->flags & STRONG) count_poll(warp, signature);
}

/* ldmatrix and stmatrix: lane 8k + r addresses row r of matrix k, which is 8 x 8 x 16 bits. */
void access_matrix(Warp *warp, const Op *op) {
  uint16_t rows[LANES][8];
  int storing = op->kind == STORE_MATRIX, turned = op->flags & TRANSPOSED;
  for (int row = 0; !storing && row < 8 * op->count; row++)
    transfer(warp, op, LANES, OPERAND(0)[row] + op->offset, (char *)rows[row], 16, READ);
  for (int k = 0; k < op->count; k++)
    for (int lane = 0; lane < LANES; lane++) {
      int row = lane / 4, column = lane % 4 * 2;
      uint16_t *low = turned ? &rows[8 * k + column][row] : &rows[8 * k + row][column];
      uint16_t *high = low + (turned ? 8 : 1);
      u64 *held = OPERAND(1 + k) + lane;
      if (storing) *low = *held, *high = *held >> 16;
      else *held = *low | (u32)*high << 16;
    }
  for (int row = 0; storing && row < 8 * op->count; row++)
    transfer(warp, op, LANES, OPERAND(0)[row] + op->offset, (char *)rows[row], 16, WRITE);
}
