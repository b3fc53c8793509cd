// A tensor that a problem may lack.
#pragma once

#include <optional>

#include "core/kernel.h"

namespace tunery::TUNERY_ISA {

class Slot {
 public:
  explicit Slot(std::optional<Index> index) : index_(index.value_or(-1)) {}

  explicit operator bool() const { return index_ >= 0; }

  // Null where it is absent.
  template <class Element = char>
  Element* in(Addresses tensors) const {
    return index_ < 0 ? nullptr : reinterpret_cast<Element*>(tensors[index_]);
  }

 private:
  Index index_;
};

}  // namespace tunery::TUNERY_ISA
