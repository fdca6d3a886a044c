// The protocols that Python code cannot speak by itself: DLPack, and before 3.12 the buffer protocol.

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <array>

#include "handles.hpp"

namespace tasuki::python {
namespace {

using int_pair = std::pair<int, int>;

/// A base class. Its buffer is that of the array which `_array()` gives.
struct array_buffer {};

int get_buffer(PyObject* self, Py_buffer* into, int flags) {
  PyObject* const array = PyObject_CallMethod(self, "_array", nullptr);
  if (array == nullptr) return -1;
  const int result = PyObject_GetBuffer(array, into, flags);
  Py_DECREF(array);
  return result;
}

/// `type` is DLPack's code and bits, and `device` its type and number. The result has `__dlpack__`.
template <class... Traits>
nb::object export_as(std::uintptr_t address, const std::vector<std::size_t>& shape, int_pair type,
                     int_pair device, nb::handle owner) {
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(type.first), static_cast<std::uint8_t>(type.second),
                                1};
  return nb::ndarray<nb::array_api, Traits...>(pointer_to<void>(address), shape.size(), shape.data(), owner,
                                               nullptr, dtype, device.first, device.second)
      .cast();
}

/// Another library's array, which lasts as long as this does.
struct imported_array {
  explicit imported_array(nb::handle capsule) {
    nb::ndarray<> writable;
    is_writable = nb::try_cast(capsule, writable, false);
    target = is_writable ? nb::ndarray<nb::ro>(writable) : nb::cast<nb::ndarray<nb::ro>>(capsule, false);
  }

  nb::ndarray<nb::ro> target;
  bool is_writable;
};

}  // namespace

void bind_arrays(nb::module_& module) {
  static std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {0, nullptr}}};
  nb::class_<array_buffer>(module, "ArrayBuffer", nb::type_slots(slots.data())).def(nb::init());
  module.def("export_writable", export_as<>);
  module.def("export_read_only", export_as<nb::ro>);

  using self = const imported_array&;
  const auto list_of = [](self array, const std::int64_t* first) {
    return std::vector(first, first + array.target.ndim());
  };
  nb::class_<imported_array>(module, "ImportedArray")
      .def(nb::init<nb::handle>())
      .def_ro("is_writable", &imported_array::is_writable)
      .def_prop_ro("address", [](self array) { return reinterpret_cast<std::uintptr_t>(array.target.data()); })
      .def_prop_ro("shape", [=](self array) { return list_of(array, array.target.shape_ptr()); })
      .def_prop_ro("strides", [=](self array) { return list_of(array, array.target.stride_ptr()); })
      .def_prop_ro("type", [](self array) {
        const nb::dlpack::dtype given = array.target.dtype();
        return int_pair(given.lanes == 1 ? given.code : -1, given.bits);
      });
}

}  // namespace tasuki::python
