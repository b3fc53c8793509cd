// Partial loads and stores for the instruction sets that have no masks.
#pragma once

namespace tunery::TUNERY_ISA {

// Copies at most 32 bytes with two moves that may overlap, which is far cheaper than a call to memcpy.
TUNERY_INLINE void copy_short(void* to, const void* from, int bytes) {
  const auto both_ends = [&](auto unit) {
    std::memcpy(to, from, unit);
    std::memcpy(static_cast<char*>(to) + bytes - unit, static_cast<const char*>(from) + bytes - unit, unit);
  };
  if (kVecBytes > 16 && bytes >= 16) return both_ends(std::integral_constant<int, 16>{});
  if (bytes >= 8) return both_ends(std::integral_constant<int, 8>{});
  if (bytes >= 4) return both_ends(std::integral_constant<int, 4>{});
  if (bytes >= 2) return both_ends(std::integral_constant<int, 2>{});
  if (bytes == 1) std::memcpy(to, from, 1);
}

// `Packed` holds kLanes elements.
template <class Packed>
TUNERY_INLINE Packed read_first(const void* from, int count) {
  if (count == kLanes) return read<Packed>(from);
  char bytes[kVecBytes] = {};
  copy_short(bytes, from, count * int(sizeof(Packed) / kLanes));
  return read<Packed>(bytes);
}

template <class Packed>
TUNERY_INLINE void write_first(void* to, Packed value, int count) {
  if (count == kLanes) return write(to, value);
  char bytes[kVecBytes] = {};
  write(bytes, value);
  copy_short(to, bytes, count * int(sizeof(Packed) / kLanes));
}

}  // namespace tunery::TUNERY_ISA
