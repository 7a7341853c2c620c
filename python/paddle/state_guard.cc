#include "python/paddle/state_guard.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "python/errors.h"
#include "python/paddle/bindings.h"

namespace canela::python {
namespace {

using Kind = StateGuard::Kind;

PyTypeObject* as_type(nb::handle object) { return reinterpret_cast<PyTypeObject*>(object.ptr()); }

// Calls `visit` with each object that is guarded, or with null for an absent one, until it says no.
bool each_referent(Kind kind, nb::handle object, nb::handle key, const auto& visit) {
  switch (kind) {
    case Kind::entries: {
      PyObject* name = nullptr;
      PyObject* value = nullptr;
      for (Py_ssize_t position = 0; PyDict_Next(object.ptr(), &position, &name, &value) != 0;) {
        if (!visit(name) || !visit(value)) return false;
      }
      return true;
    }
    case Kind::entry:
      return visit(PyDict_GetItem(object.ptr(), key.ptr()));
    case Kind::items: {
      if (PyList_Check(object.ptr())) {
        return std::ranges::all_of(
            std::span(PySequence_Fast_ITEMS(object.ptr()), PyList_GET_SIZE(object.ptr())), visit);
      }
      const nb::object iterator = owned(as_type(key)->tp_iter(object.ptr()));
      return std::ranges::all_of(iterator, visit, &nb::handle::ptr);
    }
    case Kind::slot: {
      const nb::object value =
          nb::steal(Py_TYPE(key.ptr())->tp_descr_get(key.ptr(), object.ptr(), nullptr));
      if (!value.is_valid()) PyErr_Clear();
      return visit(value.ptr());
    }
    case Kind::attributes:
      return true;
  }
  return false;
}

// The interpreter gives a class a new version whenever it or a base changes. 0 is no version.
unsigned version_of(Kind kind, nb::handle object) {
  return kind == Kind::attributes ? as_type(object)->tp_version_tag : 1;
}

std::uint64_t word_at(const void* address) {
  std::uint64_t word = 0;
  std::memcpy(&word, address, sizeof(word));
  return word;
}

// Later versions of Python no longer keep a dict's version up to date.
const void* address_of_stamp([[maybe_unused]] Kind kind, [[maybe_unused]] nb::handle object,
                             [[maybe_unused]] nb::handle key) {
#if PY_VERSION_HEX < 0x030C0000
  if (kind == Kind::entries || kind == Kind::entry)
    return &reinterpret_cast<PyDictObject*>(object.ptr())->ma_version_tag;
  if (kind != Kind::slot || !Py_IS_TYPE(key.ptr(), &PyGetSetDescr_Type)) return nullptr;
  const std::string_view name = reinterpret_cast<PyGetSetDescrObject*>(key.ptr())->d_getset->name;
  if (name == "__class__") return static_cast<const void*>(&object.ptr()->ob_type);
  if (name != "__dict__") return nullptr;
  PyObject** const dict = _PyObject_GetDictPtr(object.ptr());
  const auto is_there = [&](PyObject* given) {
    return dict != nullptr && given != nullptr && given == *dict;
  };
  if (each_referent(kind, object, key, is_there)) return static_cast<const void*>(dict);
#endif
  return nullptr;
}

}  // namespace

void StateGuard::add(Kind kind, nb::handle object, nb::handle key) {
  // Looking a name up gives the class a version.
  if (kind == Kind::attributes) nb::hasattr(object, "__init__");
  Check check{kind, nb::borrow(object), nb::borrow(key), {}, version_of(kind, object)};
  each_referent(kind, object, key, [&](PyObject* referent) {
    check.expected.push_back(nb::borrow(referent));
    return true;
  });
  checks_.push_back(std::move(check));
  const void* address = address_of_stamp(kind, object, key);
  stamps_.push_back({address, address == nullptr ? 0 : word_at(address)});
}

bool StateGuard::holds() const {
  return std::ranges::all_of(checks_, [&](const Check& check) {
    constexpr std::size_t kAhead = 24;
    const std::size_t position = &check - checks_.data();
    __builtin_prefetch(stamps_[std::min(position + kAhead, stamps_.size() - 1)].address);
    const Stamp& stamp = stamps_[position];
    if (stamp.address != nullptr && word_at(stamp.address) == stamp.value) return true;
    auto next = check.expected.begin();
    const auto is_next = [&](PyObject* referent) {
      if (next == check.expected.end()) return false;
      return (next++)->ptr() == referent;
    };
    return each_referent(check.kind, check.object, check.key, is_next) &&
           next == check.expected.end() && check.version != 0 &&
           version_of(check.kind, check.object) == check.version;
  });
}

int StateGuard::traverse(visitproc visit, void* arg) const {
  for (const Check& check : checks_) {
    Py_VISIT(check.object.ptr());
    Py_VISIT(check.key.ptr());
    for (const nb::object& referent : check.expected) Py_VISIT(referent.ptr());
  }
  return 0;
}

// Dropping an object may run Python code, so the checks must first leave the guard.
void StateGuard::clear() {
  stamps_.clear();
  const auto dropped = std::exchange(checks_, {});
}

void bind_state_guard(nb::module_& module) {
  static PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(traverse_slot<StateGuard>)},
      {Py_tp_clear, reinterpret_cast<void*>(clear_slot<StateGuard>)},
      {0, nullptr}};
  using nb::handle;
  nb::class_<StateGuard>(module, "StateGuard", nb::type_slots(slots))
      .def(nb::init<>())
      .def("add_entries",
           [](StateGuard& self, const nb::dict& x) { self.add(Kind::entries, x, {}); })
      .def("add_entry",
           [](StateGuard& self, const nb::dict& x, handle key) { self.add(Kind::entry, x, key); })
      .def("add_items", [](StateGuard& self, handle x,
                           const nb::type_object& base) { self.add(Kind::items, x, base); })
      .def("add_slot",
           [](StateGuard& self, handle x, handle slot) { self.add(Kind::slot, x, slot); })
      .def("add_attributes",
           [](StateGuard& self, const nb::type_object& x) { self.add(Kind::attributes, x, {}); })
      .def("holds", &StateGuard::holds);
}

}  // namespace canela::python
