// The one Python module: plan a kernel, pack its weights, bind it to addresses, call it.
// It trusts its arguments; tunery.native checks every config and array first.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>

#include "core/blueprint.h"
#include "core/builds.h"
#include "core/fingerprint.h"
#include "core/kernel.h"
#include "core/memory.h"
#include "core/plan.h"
#include "core/program.h"
#include "core/rest.h"

namespace py = pybind11;

namespace tunery {
namespace {

std::shared_ptr<Kernel> plan_for_target(const std::string& isa, const py::sequence& stages, int target_threads) {
  const std::shared_ptr<Kernel> kernel = plan(isa, stages);
  for (const py::handle stage : stages)
    kernel->config_threads = std::max(kernel->config_threads, stage.attr("threads").cast<int>());
  kernel->target_threads = std::max(target_threads, kernel->config_threads);
  return kernel;
}

// How many threads the plan keeps busy on average, if it says.
std::optional<double> busy_threads(const Kernel& kernel) {
  const Workload workload = kernel.workload();
  return workload.longest > 0 ? std::optional(workload.total / workload.longest) : std::nullopt;
}

std::vector<char*> to_pointers(const std::vector<std::uintptr_t>& addresses) {
  std::vector<char*> pointers;
  for (const std::uintptr_t address : addresses) pointers.push_back(reinterpret_cast<char*>(address));
  return pointers;
}

std::shared_ptr<Buffer> pack(const Kernel& kernel, const std::vector<std::uintptr_t>& addresses) {
  const py::gil_scoped_release unlocked;
  auto packed = std::make_shared<Buffer>(kernel.packed_bytes());
  const TeamSize team(kernel.target_threads);
  kernel.pack(to_pointers(addresses).data(), packed->data());
  return packed;
}

struct BoundCall {
  std::shared_ptr<Kernel> kernel;
  std::shared_ptr<Buffer> packed;
  std::vector<char*> tensors;
  Index scratch_bytes;
  py::object owners;
};

// A bare CPython function, since pybind11's dispatch would cost more than a small kernel.
PyObject* call_bound(PyObject* capsule, PyObject*) {
  const auto& call = *static_cast<const BoundCall*>(PyCapsule_GetPointer(capsule, nullptr));
  char* scratch;
  try {
    scratch = thread_scratch(call.scratch_bytes);
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
  PyThreadState* const state = PyEval_SaveThread();
  const TeamSize team(call.kernel->target_threads);
  call.kernel->run(call.tensors.data(), call.packed->data(), scratch);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

py::object bind(std::shared_ptr<Kernel> kernel, const std::vector<std::uintptr_t>& addresses,
                std::shared_ptr<Buffer> packed, py::object owners) {
  static PyMethodDef method{"run", call_bound, METH_NOARGS, "Runs the kernel on the arrays that it was bound to."};
  const Index scratch_bytes = kernel->scratch_bytes();
  thread_scratch(scratch_bytes);
  const py::capsule capsule(
      new BoundCall{std::move(kernel), std::move(packed), to_pointers(addresses), scratch_bytes, std::move(owners)},
      [](void* call) { delete static_cast<BoundCall*>(call); });
  PyObject* const function = PyCFunction_New(&method, capsule.ptr());
  if (!function) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(function);
}

py::object call_with_team_at_rest(int size, const py::function& function) {
  py::object result;
  with_team_at_rest(size, [&] { result = function(); });
  return result;
}

// Scratch holds whatever the thread's last kernel left there. NaNs expose a kernel that reads it before writing.
void poison_scratch(Index bytes) {
  if (bytes > 0) std::memset(thread_scratch(bytes), 0xFF, bytes);
}

}  // namespace
}  // namespace tunery

PYBIND11_MODULE(_core, module) {
  using namespace tunery;
  py::class_<Buffer, std::shared_ptr<Buffer>>(module, "Packed")
      .def_property_readonly("nbytes", &Buffer::size)
      .def("tobytes", [](const Buffer& packed) { return py::bytes(packed.data(), packed.size()); });
  py::class_<Kernel, std::shared_ptr<Kernel>>(module, "Kernel")
      .def_property_readonly("packed_bytes", &Kernel::packed_bytes)
      .def_property_readonly("scratch_bytes", &Kernel::scratch_bytes)
      .def_property_readonly("busy_threads", &busy_threads)
      .def("pack", &pack)
      .def("bind", &bind);
  py::class_<Program>(module, "Program").def("run", &Program::run, py::call_guard<py::gil_scoped_release>());
  py::class_<Blueprint>(module, "Blueprint")
      .def(py::init<Index, std::vector<Index>>())
      .def("append", &Blueprint::append)
      .def("program", &Blueprint::program);
  py::class_<Fingerprint>(module, "Fingerprint")
      .def(py::init<std::vector<Fingerprint::Span>>())
      .def("__call__", &Fingerprint::operator());
  module.def("plan", &plan_for_target, py::arg("isa"), py::arg("stages"), py::arg("target_threads") = 1);
  module.def("supported_isas", &runnable_isas);
  module.def("call_with_team_at_rest", &call_with_team_at_rest);
  module.def("poison_scratch", &poison_scratch);
#ifdef __clang__
  module.attr("COMPILER") = "clang";
  module.attr("COMPILER_VERSION") = std::to_string(__clang_major__) + "." + std::to_string(__clang_minor__);
#else
  module.attr("COMPILER") = "gcc";
  module.attr("COMPILER_VERSION") = std::to_string(__GNUC__) + "." + std::to_string(__GNUC_MINOR__);
#endif
}
