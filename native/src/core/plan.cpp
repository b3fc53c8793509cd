#include "core/plan.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "core/builds.h"
#include "params/kernels.h"

namespace py = pybind11;

namespace tunery {

namespace {

[[noreturn]] void throw_outdated(const std::string& name) {
  throw std::invalid_argument("the C++ module was built with another " + name + "; generate its params and rebuild it");
}

// The place of `name` among the space-separated `names`.
std::size_t place_among(std::string_view names, const std::string& name) {
  for (std::size_t place = 0, begin = 0, end = 0; begin < names.size(); ++place, begin = end + 1) {
    end = std::min(names.find(' ', begin), names.size());
    if (names.substr(begin, end - begin) == name) return place;
  }
  throw_outdated(name);
}

// A model plans at call time, and Python finds an interned name without hashing or comparing it. `name` is a literal.
py::object attribute(py::handle value, const char* name) {
  static std::unordered_map<const char*, PyObject*> interned;  // The GIL guards it.
  PyObject*& known = interned[name];
  if (!known && !(known = PyUnicode_InternFromString(name))) throw py::error_already_set();
  return py::getattr(value, known);
}

std::string class_name(py::handle value) { return attribute(py::type::of(value), "__name__").cast<std::string>(); }

// Copies a Python value into the C++ type that native/tools/generate_params.py gives it.
struct Reader {
  template <class T>
  static void read(py::handle value, T& to) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      to = value.cast<T>();
    } else if constexpr (std::is_enum_v<T>) {
      to = T(place_among(member_names(T{}), attribute(value, "_name_").cast<std::string>()));
    } else {
      std::size_t fields = 0;
      to.for_each_field([&](const char* name, auto& field) {
        read(attribute(value, name), field);
        ++fields;
      });
      if (fields != py::len(attribute(value, "__dataclass_fields__"))) throw_outdated(class_name(value));
    }
  }

  template <class T>
  static void read(py::handle value, std::optional<T>& to) {
    if (!value.is_none()) read(value, to.emplace(T{}));
  }

  template <class T>
  static void read(py::handle value, std::vector<T>& to) {
    for (const py::handle item : value) read(item, to.emplace_back());
  }

  template <class T, std::size_t Length>
  static void read(py::handle value, std::array<T, Length>& to) {
    if (py::len(value) != Length) throw std::invalid_argument("a kernel's parameter has the wrong number of axes");
    T* next = to.data();
    for (const py::handle item : value) read(item, *next++);
  }

  template <class... Kernels>
  static void read(py::handle value, std::variant<Kernels...>& to) {
    std::variant<Kernels...> blanks[] = {Kernels{}...};
    to = std::move(blanks[place_among(kKernelParamsNames, class_name(value))]);
    std::visit([&](auto& params) { read(value, params); }, to);
  }
};

// It lets a kernel ignore block padding, which the next stage zeroes. The stages share their scratch.
class Sequence : public Kernel {
 public:
  explicit Sequence(std::vector<std::unique_ptr<Kernel>> stages) : stages_(std::move(stages)) {}

  Index scratch_bytes() const override {
    Index most = 0;
    for (const auto& stage : stages_) most = std::max(most, stage->scratch_bytes());
    return most;
  }

  void run(Addresses tensors, const char*, char* scratch) const override {
    for (const auto& stage : stages_) stage->run(tensors, nullptr, scratch);
  }

 private:
  std::vector<std::unique_ptr<Kernel>> stages_;
};

}  // namespace

std::shared_ptr<Kernel> plan(const std::string& isa, const py::sequence& stages) {
  MakeKernel* const make_kernel = maker_for(isa);
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const py::handle stage : stages) {
    AnyKernelParams any;
    Reader::read(stage, any.params);
    kernels.push_back(make_kernel(any));
  }
  if (kernels.size() == 1) return std::move(kernels[0]);
  return std::make_shared<Sequence>(std::move(kernels));
}

}  // namespace tunery
