#include "python/dispatcher.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "python/errors.h"
#include "python/executable.h"
#include "python/paddle_api.h"
#include "python/threads.h"

namespace canela::python {
namespace {

constexpr int kMaxNesting = 32;
// Each distinct set of sizes has a key. Past this, the table starts again.
constexpr std::size_t kMaxKeys = 1024;
// Routes of one key differ in training mode and in which gradients are wanted.
constexpr std::size_t kMaxRoutesPerKey = 8;

using Key = std::pmr::vector<std::int64_t>;

struct KeyHash {
  std::size_t operator()(const Key& key) const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(std::int64_t)});
  }
};

/// Flattens arguments, in the order of `nested.leaves`, into tensors and a key for all the rest.
class Call {
  // Trips to the heap would be a tenth of a small call.
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};

 public:
  Call() {
    key.reserve(40);
    tensors.objects.reserve(8);
    tensors.arrays.reserve(8);
  }

  /// False if the call cannot have a key.
  bool add(PyObject* object, int depth = 0) {
    if (paddle_.is_tensor(object)) return add_tensor(object);
    if (depth > kMaxNesting) return false;
    key.push_back(std::bit_cast<std::int64_t>(Py_TYPE(object)));
    if (PyTuple_Check(object) || PyList_Check(object)) {
      const std::span items(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object));
      key.push_back(std::ssize(items));
      return std::ranges::all_of(items, [&](PyObject* item) { return add(item, depth + 1); });
    }
    if (PyDict_Check(object)) {
      // A subclass, such as OrderedDict, may have an order of its own.
      const nb::object items = nb::steal(PyMapping_Items(object));
      if (!items.is_valid()) throw nb::python_error();
      return add(items.ptr(), depth);
    }
    return add_leaf(object);
  }

  /// Whether just these tensors want gradients. Nothing stands for `no_grad`.
  bool wants(const std::optional<std::vector<bool>>& wanted) const {
    if (paddle_.is_grad_enabled() != wanted.has_value()) return false;
    const auto wants_one = [&](nb::handle tensor) { return !paddle_.stops_gradient(tensor); };
    return !wanted || std::ranges::equal(tensors.objects, *wanted, {}, wants_one);
  }

  Tensors select(std::span<const std::size_t> positions) {
    Tensors selected(&memory_);
    selected.objects.reserve(positions.size());
    selected.arrays.reserve(positions.size());
    for (const std::size_t i : positions) {
      selected.objects.push_back(tensors.objects[i]);
      selected.arrays.push_back(tensors.arrays[i]);
    }
    return selected;
  }

  /// A copy of it is on the heap.
  Key key{&memory_};
  Tensors tensors{&memory_};

 private:
  bool add_tensor(PyObject* tensor) {
    if (!tensors.add(tensor)) return false;
    const Strided& array = tensors.arrays.back();
    key.push_back(static_cast<std::int64_t>(array.dtype));
    key.push_back(array.is_on_gpu() ? array.device.index : -1);
    key.push_back(std::ssize(array.shape));
    key.insert(key.end(), array.shape.begin(), array.shape.end());
    return true;
  }

  bool add_leaf(PyObject* object) {
    if (PyFloat_CheckExact(object)) {
      key.push_back(std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(object)));
    } else if (PyLong_CheckExact(object)) {
      int overflow = 0;
      key.push_back(PyLong_AsLongLongAndOverflow(object, &overflow));
      return overflow == 0;
    } else if (PyUnicode_CheckExact(object)) {
      const Py_ssize_t length = PyUnicode_GET_LENGTH(object);
      key.push_back(length);
      for (Py_ssize_t i = 0; i < length; ++i) key.push_back(PyUnicode_READ_CHAR(object, i));
    } else {
      // The route keeps the object alive, so that no other can take its address.
      key.push_back(std::bit_cast<std::int64_t>(object));
    }
    return true;
  }

  const PaddleApi& paddle_ = PaddleApi::get();
};

/// Builds a nested result from a recipe of `nested.recipe_of`.
nb::object assemble(nb::handle recipe, const std::vector<nb::object>& outputs) {
  if (PyLong_Check(recipe.ptr())) return outputs.at(nb::cast<std::size_t>(recipe));
  const auto parts = nb::cast<nb::tuple>(recipe);
  if (parts.size() == 1) return parts[0];
  nb::list items;
  for (const nb::handle child : nb::cast<nb::tuple>(parts[1])) {
    items.append(assemble(child, outputs));
  }
  return parts[0](items);
}

/// A `route.Route`, unpacked. It owns `source`, and borrows all else from it.
struct Route {
  explicit Route(nb::object route) : source(std::move(route)) {
    for (const nb::handle item : source.attr("items")) {
      items.push_back({item[0].ptr(), item[1].ptr(), item[2].ptr()});
    }
    for (const nb::handle item : source.attr("lengths")) {
      lengths.emplace_back(item[0].ptr(), nb::cast<Py_ssize_t>(item[1]));
    }
    for (const nb::handle weight : source.attr("weights")) weights.push_back(weight.ptr());
    wanted = nb::cast<std::optional<std::vector<bool>>>(source.attr("wanted"));
    written = nb::cast<std::vector<std::size_t>>(source.attr("written"));
    recipe = source.attr("recipe");
    run = source.attr("run");
    in_paddle = nb::cast<bool>(source.attr("in_paddle"));
    if (const nb::object direct = source.attr("direct"); !direct.is_none()) {
      executable = nb::cast<Executable*>(direct[0]);
      operands = nb::cast<std::vector<std::size_t>>(direct[1]);
      results = nb::cast<std::vector<std::size_t>>(direct[2]);
    }
  }

  bool guards_hold() const {
    const auto is_same = [](const Item& item) {
      return PyDict_GetItem(item.dict, item.key) == item.value;
    };
    const auto has_length = [](const auto& entry) {
      return PyDict_Size(entry.first) == entry.second;
    };
    return std::ranges::all_of(items, is_same) && std::ranges::all_of(lengths, has_length);
  }

  bool add_weights(Call& call) const {
    return std::ranges::all_of(weights, [&](PyObject* weight) { return call.add(weight); });
  }

  struct Item {
    PyObject* dict;
    PyObject* key;
    PyObject* value;
  };

  nb::object source;
  std::vector<Item> items;
  std::vector<std::pair<PyObject*, Py_ssize_t>> lengths;
  std::vector<PyObject*> weights;
  /// The dtypes, places and sizes that the weights had.
  Key weight_types;
  std::optional<std::vector<bool>> wanted;
  std::vector<std::size_t> written;
  nb::handle recipe;
  nb::handle run;
  bool in_paddle;
  Executable* executable = nullptr;
  std::vector<std::size_t> operands;
  std::vector<std::size_t> results;
};

class Dispatcher {
 public:
  nb::object call(nb::handle self, PyObject* args, PyObject* kwargs) {
    Call call;
    const bool has_key = !PaddleApi::get().casts_automatically() && call.add(args) &&
                         (kwargs == nullptr || PyDict_Size(kwargs) == 0 || call.add(kwargs));
    if (has_key) {
      if (const std::shared_ptr<const Route> route = find(call)) {
        latest = route->source;
        if (route->in_paddle) return checked(PyObject_Call(route->run.ptr(), args, kwargs));
        if (const auto outputs = run(*route, call)) return assemble(route->recipe, *outputs);
      }
    }
    const nb::object keywords = kwargs == nullptr ? nb::dict() : nb::borrow(kwargs);
    const auto answer = nb::cast<nb::tuple>(self.attr("_miss")(nb::handle(args), keywords));
    if (has_key && !answer[1].is_none()) remember(call.key, answer[1]);
    return answer[0];
  }

  // Dropping a route may run Python code, so it must first leave the table.
  void forget() { const auto dropped = std::exchange(routes_, {}); }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(latest.ptr());
    for (const auto& [key, routes] : routes_) {
      for (const auto& route : routes) Py_VISIT(route->source.ptr());
    }
    return 0;
  }

  /// The route of the most recent call.
  nb::object latest = nb::none();

 private:
  static nb::object checked(PyObject* result) {
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }

  // On success, the route's weights have joined the call's tensors.
  std::shared_ptr<const Route> find(Call& call) const {
    const auto found = routes_.find(call.key);
    if (found == routes_.end()) return nullptr;
    const std::size_t key_size = call.key.size();
    const std::size_t count = call.tensors.objects.size();
    for (const auto& route : found->second) {
      if (!route->guards_hold()) continue;
      const bool matches =
          route->add_weights(call) &&
          std::ranges::equal(std::span(call.key).subspan(key_size), route->weight_types) &&
          call.wants(route->wanted) && !writes_overlap(call.tensors.arrays, route->written);
      call.key.resize(key_size);
      if (matches) return route;
      call.tensors.objects.resize(count);
      call.tensors.arrays.resize(count);
    }
    return nullptr;
  }

  // Nothing if the program has to be cut again, which is Python's job.
  static std::optional<std::vector<nb::object>> run(const Route& route, Call& call) {
    const Tensors& tensors = call.tensors;
    if (route.executable == nullptr) {
      try {
        return nb::cast<std::vector<nb::object>>(route.run(tensors.objects));
      } catch (const nb::python_error& error) {
        if (!error.matches(nb::module_::import_("canela._paddle.refusal").attr("Refusal"))) throw;
        return std::nullopt;
      }
    }
    std::vector<nb::object> computed;
    try {
      computed = route.executable->run_on_paddle(call.select(route.operands));
    } catch (const Unsupported&) {
      return std::nullopt;
    }
    std::vector<nb::object> outputs;
    outputs.reserve(route.results.size());
    const std::size_t count = tensors.objects.size();
    for (const std::size_t i : route.results) {
      outputs.push_back(i < count ? tensors.objects[i] : computed[i - count]);
    }
    return outputs;
  }

  void remember(const Key& key, nb::object source) {
    auto route = std::make_shared<Route>(std::move(source));
    Call weights;
    if (!route->add_weights(weights)) return;
    route->weight_types = weights.key;
    if (routes_.size() >= kMaxKeys) forget();
    auto& routes = routes_[key];
    routes.insert(routes.begin(), std::move(route));
    if (routes.size() > kMaxRoutesPerKey) {
      const auto dropped = std::move(routes.back());
      routes.pop_back();
    }
  }

  std::unordered_map<Key, std::vector<std::shared_ptr<const Route>>, KeyHash> routes_;
};

// A raw slot, because nanobind's own dispatch costs as much as the rest of a small call.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) noexcept {
  try {
    park_at_exit();
    if (!nb::inst_ready(self)) throw Error("the Dispatcher was not initialized");
    return nb::inst_ptr<Dispatcher>(self)->call(self, args, kwargs).release().ptr();
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

int traverse_slot(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Dispatcher>(self)->traverse(visit, arg) : 0;
}

int clear_slot(PyObject* self) {
  if (nb::inst_ready(self)) {
    nb::inst_ptr<Dispatcher>(self)->forget();
    nb::inst_ptr<Dispatcher>(self)->latest = nb::none();
  }
  return 0;
}

}  // namespace

void bind_dispatcher(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)},
                                {Py_tp_traverse, reinterpret_cast<void*>(traverse_slot)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear_slot)},
                                {0, nullptr}};
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots))
      .def(nb::init<>())
      .def("_forget", &Dispatcher::forget)
      .def_rw("_latest", &Dispatcher::latest);
  module.def("assemble", &assemble);
}

}  // namespace canela::python
