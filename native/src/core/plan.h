// Turns the dataclasses of tunery.native.params into a kernel.
#pragma once

#include <pybind11/pytypes.h>

#include <memory>
#include <string>

#include "core/kernel.h"

namespace tunery {

// Several stages run one after another on the same tensors, and none of them may pack.
std::shared_ptr<Kernel> plan(const std::string& isa, const pybind11::sequence& stages);

}  // namespace tunery
