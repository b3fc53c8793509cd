// The plain data that a solver hands to a kernel's constructor: a tree of numbers, strings, lists and named fields.
// One generic form means that a new kernel needs no bindings. Solvers validate; a lookup that fails here is their bug.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/dtype.h"

namespace tunery {

class Params {
 public:
  using Scalar = std::variant<std::monostate, Index, double, std::string>;

  Params() = default;
  explicit Params(Scalar scalar);
  // A list has no names; a record has one per item.
  Params(std::vector<Params> items, std::vector<std::string> names);
  Params(const Params&);
  Params(Params&&) noexcept;
  ~Params();

  const Params& operator[](const char* name) const;
  // False for a field that is missing or None.
  bool has(const char* name) const;
  const std::vector<Params>& items() const { return items_; }

  Index integer() const;
  bool flag() const { return integer() != 0; }
  float real() const;
  const std::string& text() const;
  DType dtype() const { return parse_dtype(text()); }
  std::vector<Index> integers() const;

 private:
  Scalar scalar_;
  std::vector<Params> items_;
  std::vector<std::string> names_;
  bool is_none_ = true;
};

}  // namespace tunery
