#include "core/params.h"

#include <algorithm>

namespace tunery {

Params::Params(Scalar scalar) : scalar_(std::move(scalar)), is_none_(false) {}
Params::Params(std::vector<Params> items, std::vector<std::string> names)
    : items_(std::move(items)), names_(std::move(names)), is_none_(false) {}
Params::Params(const Params&) = default;
Params::Params(Params&&) noexcept = default;
Params::~Params() = default;

const Params& Params::operator[](const char* name) const {
  const auto found = std::find(names_.begin(), names_.end(), name);
  if (found == names_.end()) throw std::invalid_argument(std::string("missing kernel parameter ") + name);
  return items_[found - names_.begin()];
}

bool Params::has(const char* name) const {
  return std::count(names_.begin(), names_.end(), name) && !(*this)[name].is_none_;
}

Index Params::integer() const { return std::get<Index>(scalar_); }

float Params::real() const {
  return std::holds_alternative<Index>(scalar_) ? float(integer()) : float(std::get<double>(scalar_));
}

const std::string& Params::text() const { return std::get<std::string>(scalar_); }

std::vector<Index> Params::integers() const {
  std::vector<Index> values;
  for (const Params& item : items_) values.push_back(item.integer());
  return values;
}

}  // namespace tunery
