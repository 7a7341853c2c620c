#include "python/paddle/recorder.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>

#include "canela/error.h"
#include "python/paddle/paddle_api.h"
#include "python/paddle/recipe.h"

namespace canela::python {
namespace {

// A loop that runs longer than this is not unrolled. One over the segment's inputs, as an
// optimizer's is, may go on up to the second limit.
constexpr long kMaxVisits = 128;
constexpr long kMaxVisitsOfInputs = 2048;
constexpr int kMaxArgumentNesting = 8;
// A `tensors.Type` has the fields that `layout_of` gives, and then whether autograd tracks it.
constexpr Py_ssize_t kLayoutFields = 4;

// What the recorder needs of the plugin's Python. It is never freed, as `PaddleApi` is not.
struct Plugin {
  static const Plugin& get() {
    static const Plugin* plugin = nullptr;
    if (plugin == nullptr) plugin = new Plugin;
    return *plugin;
  }
  static nb::object find(const char* module, const char* name) {
    return nb::module_::import_(module).attr(name);
  }

  nb::object type = find("canela._paddle.tensors", "Type");
  nb::object entry = find("canela._paddle.segment", "Entry");
  nb::object detach = find("canela._paddle.internals", "detach");
  nb::object dtype = find("paddle", "dtype");
  nb::object device = interned("device");
  nb::object ends_segment = interned("ends_segment");
  nb::object is_plain = interned("is_plain");
  nb::object is_view = interned("is_view");
  nb::object recipe = interned("recipe");
  nb::object result_types = interned("result_types");
  nb::object stop_gradient = interned("stop_gradient");
  nb::object templates = interned("templates");
};

// `kind` is `tuple` or a NamedTuple.
nb::object tuple_from(PyObject* kind, std::span<const nb::object> items) {
  auto* type = reinterpret_cast<PyTypeObject*>(kind);
  const auto size = std::ssize(items);
  PyObject* tuple = type == &PyTuple_Type ? PyTuple_New(size) : type->tp_alloc(type, size);
  if (tuple == nullptr) throw nb::python_error();
  for (Py_ssize_t i = 0; i < size; ++i) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i].ptr()));
  return nb::steal(tuple);
}

nb::object tuple_from(std::span<const nb::object> items) {
  return tuple_from(reinterpret_cast<PyObject*>(&PyTuple_Type), items);
}

nb::object tracked_or_not(nb::handle layout, bool is_tracked) {
  nb::object fields[kLayoutFields + 1];
  for (Py_ssize_t i = 0; i < kLayoutFields; ++i) {
    fields[i] = nb::borrow(PyTuple_GET_ITEM(layout.ptr(), i));
  }
  fields[kLayoutFields] = nb::bool_(is_tracked);
  return tuple_from(Plugin::get().type.ptr(), fields);
}

bool is_tracked(nb::handle type) { return PyTuple_GET_ITEM(type.ptr(), kLayoutFields) == Py_True; }
nb::object id_of(nb::handle object) { return nb::steal(PyLong_FromVoidPtr(object.ptr())); }
bool has_flag(nb::handle object, nb::handle name) {
  return PyObject_IsTrue(nb::getattr(object, name).ptr()) == 1;
}

nb::handle looked_up(const nb::dict& table, nb::handle key) {
  PyObject* found = PyDict_GetItemWithError(table.ptr(), key.ptr());
  if (found == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return found;
}

}  // namespace

Recorder::Recorder(nb::dict steps, nb::dict sites, nb::object is_frozen)
    : steps_(std::move(steps)), sites_(std::move(sites)), is_frozen_(std::move(is_frozen)) {}

// Gives a key for `item`, and collects its tensors. Keys hold types and the bits of floats, since
// Python's equality would take 1 for True, 0 for -0, and no NaN for another.
nb::object Recorder::split(nb::handle item, std::vector<nb::object>& tensors, int depth) const {
  PyObject* object = item.ptr();
  if (PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || item.is_none()) {
    return nb::borrow(item);
  }
  if (PaddleApi::get().is_tensor(item)) {
    tensors.push_back(nb::borrow(item));
    return nb::ellipsis();
  }
  if (depth > kMaxArgumentNesting) throw Error("an op's arguments are nested too deeply");
  std::vector<nb::object> parts{nb::borrow(item.type())};
  if (PyTuple_Check(object) || PyList_Check(object)) {
    for (PyObject* each : std::span(PySequence_Fast_ITEMS(object), Py_SIZE(object))) {
      parts.push_back(split(each, tensors, depth + 1));
    }
  } else if (PySlice_Check(object)) {
    const auto* slice = reinterpret_cast<PySliceObject*>(object);
    for (PyObject* each : {slice->start, slice->stop, slice->step}) {
      parts.push_back(split(each, tensors, depth + 1));
    }
  } else if (PyDict_Check(object)) {
    for (const auto [name, each] : nb::borrow<nb::dict>(item)) {
      parts.insert(parts.end(), {nb::borrow(name), split(each, tensors, depth + 1)});
    }
  } else if (PyFloat_Check(object)) {
    parts.push_back(nb::int_(std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(object))));
  } else if (PyBool_Check(object) || item.type().is(Plugin::get().dtype)) {
    parts.push_back(nb::borrow(item));
  } else {
    parts.push_back(nb::repr(item));
  }
  return tuple_from(parts);
}

nb::handle Recorder::value_of(nb::handle tensor) const { return looked_up(values, id_of(tensor)); }

nb::object Recorder::type_of(nb::handle tensor, bool is_tracking) const {
  const PaddleApi& paddle = PaddleApi::get();
  const bool tracks = is_tracking && !paddle.stops_gradient(tensor) &&
                      (is_frozen_.is_none() || !nb::cast<bool>(is_frozen_(tensor)));
  if (const nb::handle value = value_of(tensor)) {
    const nb::object type = types[nb::cast<std::size_t>(value)];
    return is_tracked(type) == tracks ? type : tracked_or_not(type, tracks);
  }
  const nb::object layout = paddle.layout_of(tensor);
  return layout.is_none() ? layout : tracked_or_not(layout, tracks);
}

nb::object Recorder::type_of(nb::handle tensor) const {
  return type_of(tensor, PaddleApi::get().is_grad_enabled());
}

nb::object Recorder::types_of(const std::vector<nb::object>& tensors) const {
  const bool is_tracking = PaddleApi::get().is_grad_enabled();
  std::vector<nb::object> all;
  all.reserve(tensors.size());
  for (const nb::object& tensor : tensors) all.push_back(type_of(tensor, is_tracking));
  return tuple_from(all);
}

nb::tuple Recorder::describe(nb::handle args, nb::handle kwargs) const {
  std::vector<nb::object> tensors;
  const nb::object positional = split(args, tensors, 0);
  const nb::object key = nb::make_tuple(positional, split(kwargs, tensors, 0));
  return nb::make_tuple(key, tensors, types_of(tensors));
}

std::size_t Recorder::add_input(nb::handle tensor, nb::handle type) {
  const nb::int_ value(types.size());
  types.append(type);
  inputs[value] = tensor;
  values[id_of(tensor)] = value;
  return types.size() - 1;
}

void Recorder::note_view(nb::handle base, nb::handle view) const {
  const nb::object key = id_of(base);
  if (!sharers.contains(key)) {
    nb::list alone;
    alone.append(key);
    sharers[key] = alone;
  }
  auto group = nb::borrow<nb::list>(looked_up(sharers, key));
  group.append(id_of(view));
  sharers[id_of(view)] = group;
}

void Recorder::note_visit(nb::handle site) {
  const Plugin& plugin = Plugin::get();
  const nb::handle earlier = looked_up(visits_, site);
  const long visits = 1 + (earlier ? nb::cast<long>(earlier) : 0);
  visits_[site] = visits;
  if (visits > std::clamp<long>(inputs.size(), kMaxVisits, kMaxVisitsOfInputs))
    nb::setattr(site, plugin.ends_segment, nb::bool_(true));
  is_closed = has_flag(site, plugin.ends_segment);
}

nb::object Recorder::add(nb::handle step, std::vector<nb::object> tensors, nb::handle site) {
  const Plugin& plugin = Plugin::get();
  const PaddleApi& paddle = PaddleApi::get();
  std::vector<nb::object> operands;
  for (const nb::object& tensor : tensors) {
    if (!value_of(tensor)) {
      const nb::object layout = paddle.layout_of(tensor);
      if (!layout.is_none())
        add_input(tensor, tracked_or_not(layout, !paddle.stops_gradient(tensor)));
    }
    const nb::handle value = value_of(tensor);
    operands.push_back(value ? nb::borrow(value) : nb::none());
  }

  std::size_t value = types.size();
  const nb::object fields[] = {nb::borrow(step), tuple_from(operands), nb::int_(value)};
  entries.append(tuple_from(plugin.entry.ptr(), fields));
  sites.append(site);
  types.extend(nb::getattr(step, plugin.result_types));
  for (const nb::handle pattern : nb::getattr(step, plugin.templates)) {
    const nb::object& placeholder = tensors.emplace_back(plugin.detach(pattern));
    if (is_tracked(types[value])) nb::setattr(placeholder, plugin.stop_gradient, nb::bool_(false));
    const nb::object key = id_of(placeholder);
    placeholders[key] = placeholder;
    values[key] = value++;
  }
  if (has_flag(step, plugin.is_view)) note_view(tensors.front(), tensors.back());
  if (nb::object own = nb::getattr(step, plugin.device); !own.is_none()) device = std::move(own);
  note_visit(site);
  return assemble(nb::getattr(step, plugin.recipe), tensors);
}

nb::object Recorder::try_to_add(nb::handle leaf, nb::handle args, nb::handle kwargs,
                                std::size_t site_hash) {
  const Plugin& plugin = Plugin::get();
  if (!is_plain || is_closed || PaddleApi::get().casts_automatically()) return {};
  const nb::handle site = looked_up(sites_, nb::make_tuple(site_hash, leaf));
  if (!site || !has_flag(site, plugin.is_plain)) return {};

  std::vector<nb::object> tensors;
  const nb::object positional = split(args, tensors, 0);
  const nb::object key = nb::make_tuple(positional, split(kwargs, tensors, 0));
  const nb::object uses = types_of(tensors);
  const nb::handle step = looked_up(steps_, nb::make_tuple(leaf, key, uses, false));
  if (!step || nb::getattr(step, plugin.is_plain, nb::none()).ptr() != Py_True) return {};

  const nb::object wanted = nb::getattr(step, plugin.device);
  if (!wanted.is_none() && !device.is_none() && wanted.not_equal(device)) return {};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const nb::handle value = value_of(tensors[i]);
    // A write may have reached a new input, and a value may have become a leaf of autograd's.
    if (value ? is_tracked(uses[i]) && !is_tracked(types[nb::cast<std::size_t>(value)])
              : !written.empty()) {
      return {};
    }
  }
  return add(nb::borrow(step), std::move(tensors), site);
}

void bind_recorder(nb::module_& module) {
  nb::class_<Recorder>(module, "Recorder")
      .def(nb::init<nb::dict, nb::dict, nb::object>(), nb::arg(), nb::arg(), nb::arg().none())
      .def("describe", &Recorder::describe, nb::arg(), nb::arg().none())
      .def("type_of", nb::overload_cast<nb::handle>(&Recorder::type_of, nb::const_))
      .def("add_input", &Recorder::add_input)
      .def("add", &Recorder::add)
      .def_ro("entries", &Recorder::entries)
      .def_ro("sites", &Recorder::sites)
      .def_ro("types", &Recorder::types)
      .def_ro("inputs", &Recorder::inputs)
      .def_ro("values", &Recorder::values)
      .def_ro("placeholders", &Recorder::placeholders)
      .def_ro("written", &Recorder::written)
      .def_ro("sharers", &Recorder::sharers)
      .def_rw("device", &Recorder::device, nb::for_setter(nb::arg().none()))
      .def_rw("is_closed", &Recorder::is_closed)
      .def_rw("is_plain", &Recorder::is_plain)
      .def_rw("watches_shapes", &Recorder::watches_shapes);
}

}  // namespace canela::python
