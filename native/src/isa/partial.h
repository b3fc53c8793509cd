// Partial loads and stores for the instruction sets that have no masks.
#pragma once

namespace tunery::TUNERY_ISA {

// Copies `Least` to `Most` bytes with two moves that may overlap, which is far cheaper than a call to memcpy.
template <int Least, int Most>
TUNERY_INLINE void copy_short(void* to, const void* from, int bytes) {
  constexpr int kUnit = Most / 2;
  if constexpr (kUnit > Least)
    if (bytes < kUnit) return copy_short<Least, kUnit>(to, from, bytes);
  if (bytes < kUnit || bytes > Most) return;
  std::memcpy(to, from, kUnit);
  std::memcpy(static_cast<char*>(to) + (bytes - kUnit), static_cast<const char*>(from) + (bytes - kUnit), kUnit);
}

// `Packed` holds kLanes elements.
template <class Packed>
TUNERY_INLINE Packed read_first(const void* from, int count) {
  if (count == kLanes) return read<Packed>(from);
  char bytes[sizeof(Packed)] = {};
  copy_short<sizeof(Packed) / kLanes, sizeof(Packed)>(bytes, from, count * int(sizeof(Packed) / kLanes));
  return read<Packed>(bytes);
}

template <class Packed>
TUNERY_INLINE void write_first(void* to, Packed value, int count) {
  if (count == kLanes) return write(to, value);
  char bytes[sizeof(Packed)] = {};
  write(bytes, value);
  copy_short<sizeof(Packed) / kLanes, sizeof(Packed)>(to, bytes, count * int(sizeof(Packed) / kLanes));
}

}  // namespace tunery::TUNERY_ISA
