// A software model of VNNI's one instruction, for x86-64 Linux. It runs whenever the processor refuses `vpdpbusd`, so
// the kernels' own machine code is tested on one without VNNI. Anything but its plain forms on registers still crashes.
#define _GNU_SOURCE
#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

// The parts of the XSAVE area that hold vector registers, by their bits in its header.
enum { kXmm = 1, kYmmUpper = 2, kZmmUpper = 6, kLast16 = 7 };
enum { kHeaderOffset = 512, kOpcode = 0x50 };

static struct {
  unsigned offset, bytes;  // No bytes if the processor lacks it.
} parts[8] = {[kXmm] = {160, 256}};
static struct sigaction earlier;
_Atomic long modelled;  // How many instructions so far.

typedef struct {
  int length, sums, unsigned_bytes, signed_bytes, lanes;
} Instruction;

// Both prefixes hold the upper bits of register numbers inverted.
static int decode(const uint8_t* code, Instruction* to) {
  const int is_evex = code[0] == 0x62, length = is_evex ? 6 : 5;
  if (!is_evex && code[0] != 0xC4) return 0;
  const int map = code[1] & (is_evex ? 0x0F : 0x1F), width_and_prefix = code[2] & 0x83, modrm = code[length - 1];
  if (map != 2 || width_and_prefix != 1 || code[length - 2] != kOpcode || modrm >> 6 != 3) return 0;
  *to = (Instruction){length, (modrm >> 3 & 7) | (~code[1] >> 4 & 8), ~code[2] >> 3 & 15,
                      (modrm & 7) | (~code[1] >> 2 & 8), code[2] & 4 ? 8 : 4};
  if (!is_evex) return 1;
  to->sums |= ~code[1] & 16;
  to->unsigned_bytes |= ~code[3] << 1 & 16;
  to->signed_bytes |= ~code[1] >> 2 & 16;
  to->lanes = 4 << (code[3] >> 5 & 3);
  return !(code[3] & 0x97);  // No mask and no broadcast.
}

// Where one 32-bit lane of a register was saved. A part that is all zeros may not have been written out.
static void* lane_of(char* saved, int number, int lane) {
  const int part = number >= 16 ? kLast16 : lane >= 8 ? kZmmUpper : lane >= 4 ? kYmmUpper : kXmm;
  uint64_t* const written = (uint64_t*)(saved + kHeaderOffset);
  if (!(*written >> part & 1)) memset(saved + parts[part].offset, 0, parts[part].bytes);
  *written |= 1u << part;
  const int lanes = parts[part].bytes / 16 / 4;
  return saved + parts[part].offset + 4 * (number % 16 * lanes + lane % lanes);
}

static void on_illegal_instruction(int number, siginfo_t* unused, void* context) {
  mcontext_t* const state = &((ucontext_t*)context)->uc_mcontext;
  char* const saved = (char*)state->fpregs;
  Instruction found;
  if (!decode((const uint8_t*)state->gregs[REG_RIP], &found)) {
    sigaction(number, &earlier, NULL);
    return;
  }
  for (int lane = 0; lane < (parts[kZmmUpper].bytes ? 16 : 8); ++lane) {
    const uint8_t* const left = lane_of(saved, found.unsigned_bytes, lane);
    const int8_t* const right = lane_of(saved, found.signed_bytes, lane);
    uint32_t* const sum = lane_of(saved, found.sums, lane);
    const int products = left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3];
    *sum = lane < found.lanes ? *sum + products : 0;
  }
  state->gregs[REG_RIP] += found.length;
  ++modelled;
}

void start_model(void) {
  unsigned unused;
  for (int part = kYmmUpper; part <= kLast16; ++part)
    __cpuid_count(0xD, part, parts[part].bytes, parts[part].offset, unused, unused);
  const struct sigaction action = {.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO};
  sigaction(SIGILL, &action, &earlier);
}

void stop_model(void) { sigaction(SIGILL, &earlier, NULL); }
