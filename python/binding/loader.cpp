// The classes Loader, Pass and Position.

#include "loader.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <tuple>

#include "batches.hpp"
#include "core/structure.hpp"
#include "gil.hpp"
#include "module.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;

constexpr const char* kShuffleNames[] = {"none", "full", "blocks"};

Shuffle parse_shuffle(std::string_view name) {
  return choose<Shuffle>("shuffle", name,
                         {{kShuffleNames[0], Shuffle::none},
                          {kShuffleNames[1], Shuffle::full},
                          {kShuffleNames[2], Shuffle::blocks}});
}

/// From a tuple of layout, value type and axes.
TensorFormat parse_format(nb::handle parts) {
  TensorFormat format{.axes = nb::cast<std::vector<int>>(parts[2])};
  if (const auto layout = nb::cast<std::optional<std::string>>(parts[0])) {
    format.layout = choose<Layout>(
        "layout", *layout, {{"csr", Layout::csr}, {"coo", Layout::coo}, {"dense", Layout::dense}});
  }
  if (const auto dtype = nb::cast<std::optional<std::string>>(parts[1])) {
    format.dtype = parse_dtype(*dtype);
  }
  return format;
}

/// Null if it is None, or left out as in the pickles of earlier releases.
nb::object optional_item(const nb::dict& given, const char* key) {
  nb::object item = given.contains(key) ? nb::object(given[key]) : nb::none();
  return item.is_none() ? nb::object() : item;
}

template <class Value>
void read_if_given(const nb::dict& given, const char* key, Value& value) {
  if (const nb::object item = optional_item(given, key)) value = nb::cast<Value>(item);
}

void parse_sampler(const nb::dict& given, LoaderOptions& options) {
  if (const nb::object weights = optional_item(given, "weights")) {
    if (nb::isinstance<nb::str>(weights)) {
      options.weights = nb::cast<std::string>(weights);
    } else {
      // A copy, since a pass may outlive the Python loader, and ends without the GIL.
      options.weights = detail::copy_of(from_numpy(weights).values);
    }
  }
  read_if_given(given, "balance", options.balance);
  read_if_given(given, "within", options.within);
  read_if_given(given, "samples_per_epoch", options.samples_per_epoch);
}

/// The Python layer has checked the types and ranges.
LoaderOptions parse_loader_options(const nb::dict& given) {
  LoaderOptions options{.batch_size = nb::cast<std::int64_t>(given["batch_size"]),
                        .shuffle = parse_shuffle(nb::cast<std::string>(given["shuffle"])),
                        .seed = nb::cast<std::uint64_t>(given["seed"]),
                        .epoch = nb::cast<std::uint64_t>(given["epoch"]),
                        .start = nb::cast<std::int64_t>(given["start"]),
                        .drop_last = nb::cast<bool>(given["drop_last"]),
                        .rank = nb::cast<int>(given["rank"]),
                        .world_size = nb::cast<int>(given["world_size"]),
                        .sample_numbers = nb::cast<std::string>(given["sample_numbers"]),
                        .threads = nb::cast<int>(given["threads"]),
                        .queue_size = nb::cast<int>(given["queue_size"]),
                        .run_samples = nb::cast<std::int64_t>(given["run_samples"])};
  read_if_given(given, "window_runs", options.window_runs);
  read_if_given(given, "fields", options.fields);
  parse_sampler(given, options);
  for (const auto [name, parts] : nb::cast<nb::dict>(given["formats"])) {
    TensorFormat format = parse_format(parts);
    if (format.layout || format.dtype || !format.axes.empty()) {
      options.formats[nb::cast<std::string>(name)] = std::move(format);
    }
  }
  if (const nb::object pad = optional_item(given, "pad")) {
    for (const auto [name, length] : nb::cast<nb::dict>(pad)) {
      options.formats[nb::cast<std::string>(name)].pad = nb::cast<std::int64_t>(length);
    }
  }
  return options;
}

nb::dict state_to_dict(const LoaderState& state) {
  nb::dict saved;
  saved["seed"] = state.seed;
  saved["epoch"] = state.epoch;
  saved["start"] = state.start;
  saved["shuffle"] = kShuffleNames[static_cast<int>(state.shuffle)];
  saved["samples"] = state.samples;
  saved["world_size"] = state.world_size;
  saved["run_samples"] = state.run_samples;
  saved["window_runs"] = state.window_runs;
  saved["choice"] = state.choice;
  saved["content"] = state.content;
  if (state.sampler != 0) {
    saved["sampler"] = state.sampler;
    saved["batch_size"] = state.batch_size;
  }
  return saved;
}

LoaderState state_from_dict(const nb::dict& saved) {
  LoaderState state{.seed = nb::cast<std::uint64_t>(saved["seed"]),
                    .epoch = nb::cast<std::uint64_t>(saved["epoch"]),
                    .start = nb::cast<std::int64_t>(saved["start"]),
                    .shuffle = parse_shuffle(nb::str(saved["shuffle"]).c_str()),
                    .samples = nb::cast<std::int64_t>(saved["samples"]),
                    .world_size = nb::cast<int>(saved["world_size"]),
                    .run_samples = nb::cast<std::int64_t>(saved["run_samples"]),
                    .window_runs = nb::cast<std::int64_t>(saved["window_runs"])};
  read_if_given(saved, "choice", state.choice);
  read_if_given(saved, "content", state.content);
  read_if_given(saved, "sampler", state.sampler);
  read_if_given(saved, "batch_size", state.batch_size);
  return state;
}

BoundLoader make_loader(const Dataset& data, const LoaderOptions& options) {
  Schema schema = data.schema();
  if (!options.sample_numbers.empty()) schema.push_back({.name = options.sample_numbers});
  return {without_gil([&] { return std::make_shared<Loader>(data, options); }),
          BatchToDict(schema)};
}

class BoundPass {
 public:
  explicit BoundPass(BoundLoader& source)
      : pass_(without_gil([&] { return new Loader::Pass(source.loader->start_pass()); })),
        to_dict_(source.to_dict) {}

  nb::dict next() {
    if (busy_)
      detail::fail(ErrorCode::invalid_argument,
                   "another thread is taking a batch from this iterator");
    // Otherwise list(loader) would not answer Ctrl-C, since it runs no Python code.
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> clear(&busy_, [](bool* flag) { *flag = false; });
    Batch batch;
    if (!without_gil([&] { return pass_->next(batch); })) throw nb::stop_iteration();
    return to_dict_(std::move(batch));
  }

 private:
  /// Ending a pass waits for its threads, which may wait behind one that needs the store.
  struct EndWithoutGil {
    void operator()(Loader::Pass* pass) const {
      without_gil([pass] { delete pass; });
    }
  };

  std::unique_ptr<Loader::Pass, EndWithoutGil> pass_;
  BatchToDict to_dict_;
  bool busy_ = false;  // Guarded by the GIL.
};

/// A LoaderPosition::Pass: its number, epoch and start.
using PassTuple = std::tuple<std::uint64_t, std::uint64_t, std::int64_t>;

void init_position(SharedPosition* self, const nb::dict& first, std::string_view repeat) {
  using Repeat = LoaderPosition::Repeat;
  new (self) SharedPosition(LoaderPosition(
      state_from_dict(first),
      choose<Repeat>(
          "repeat", repeat,
          {{"none", Repeat::none}, {"resumed", Repeat::resumed}, {"all", Repeat::all}})));
}

/// A position begins with two states. Those from before the samplers end sooner.
LoaderPosition position_from_bytes(const nb::bytes& pickled) {
  constexpr std::size_t kOldStateBytes = offsetof(LoaderState, sampler);
  constexpr std::size_t kAddedBytes = sizeof(LoaderState) - kOldStateBytes;
  LoaderPosition position(LoaderState{});
  std::string bytes(pickled.c_str(), pickled.size());
  if (bytes.size() + 2 * kAddedBytes == sizeof position) {
    bytes.insert(2 * kOldStateBytes, kAddedBytes, '\0').insert(kOldStateBytes, kAddedBytes, '\0');
  }
  if (bytes.size() != sizeof position) {
    detail::fail(ErrorCode::invalid_argument, "the position is of another version of spmap");
  }
  std::memcpy(&position, bytes.data(), sizeof position);
  return position;
}

void bind_position(nb::module_& module) {
  using Self = const SharedPosition&;
  nb::class_<SharedPosition>(module, "Position", "Which epoch comes next.")
      .def("__init__", init_position)
      .def_prop_ro("next", [](Self self) { return state_to_dict(self.copy().next()); })
      .def("repeats", [](Self self, std::int64_t start) { return self.copy().repeats(start); })
      .def("begin",
           [](Self self) {
             const LoaderPosition::Pass pass = self.use(std::mem_fn(&LoaderPosition::begin));
             return PassTuple(pass.number, pass.epoch, pass.start);
           })
      .def("finish",
           [](Self self, const PassTuple& pass) {
             return self.use([&](LoaderPosition& position) {
               return position.finish({std::get<0>(pass), std::get<1>(pass), std::get<2>(pass)});
             });
           })
      .def("set_epoch",
           [](Self self, std::uint64_t epoch) {
             self.use([&](LoaderPosition& position) { position.set_epoch(epoch); });
           })
      .def("restore",
           [](Self self, const nb::dict& saved) {
             const LoaderState state = state_from_dict(saved);
             self.use([&](LoaderPosition& position) { position.restore(state); });
           })
      // The bytes are for other processes of one run. What is kept for longer is a state_dict().
      .def("__getstate__",
           [](Self self) {
             const LoaderPosition position = self.copy();
             return nb::bytes(&position, sizeof position);
           })
      .def("__setstate__", [](SharedPosition* self, const nb::bytes& bytes) {
        new (self) SharedPosition(position_from_bytes(bytes));
      });
}

}  // namespace

void bind_loader(nb::module_& module) {
  bind_position(module);
  nb::class_<BoundPass>(module, "Pass", "One pass of a Loader over its data.")
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__next__", &BoundPass::next);
  nb::class_<BoundLoader>(module, "Loader")
      .def("__init__",
           [](BoundLoader* self, const BoundDataset& dataset, const nb::kwargs& options) {
             new (self) BoundLoader(make_loader(dataset.data, parse_loader_options(options)));
           })
      .def("__len__", [](const BoundLoader& self) { return self.loader->size(); })
      .def("__iter__", [](BoundLoader& self) { return BoundPass(self); })
      .def("_set_epoch",
           [](BoundLoader& self, std::uint64_t epoch) { self.loader->set_epoch(epoch); })
      .def("_state", [](const BoundLoader& self) { return state_to_dict(self.loader->state()); })
      .def("_restore",
           [](BoundLoader& self, const nb::dict& saved) {
             const LoaderState state = state_from_dict(saved);
             without_gil([&] { self.loader->restore(state); });
           })
      .def("_steps_from", [](const BoundLoader& self,
                             std::int64_t start) { return self.loader->steps_from(start); })
      .def("_rows_at",
           [](const BoundLoader& self, std::uint64_t epoch, std::int64_t start, std::int64_t step) {
             return to_numpy(without_gil([&] { return self.loader->rows_at(epoch, start, step); }));
           })
      .def("_batch_at", [](const BoundLoader& self, std::uint64_t epoch, std::int64_t start,
                           std::int64_t step) {
        return self.to_dict(without_gil([&] { return self.loader->batch_at(epoch, start, step); }));
      });
}

}  // namespace spmap::python
