#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "core/fail.hpp"
#include "spmap/dataset.hpp"

namespace spmap::python {

template <class Value>
struct Choice {
  std::string_view name;
  Value value;
};

/// The value that `name` stands for; otherwise an error that lists the choices for `argument`.
template <class Value>
Value choose(std::string_view argument, std::string_view name,
             std::initializer_list<Choice<Value>> choices) {
  for (const auto& choice : choices) {
    if (choice.name == name) return choice.value;
  }
  std::string known;
  for (const auto& choice : choices) {
    known += (known.empty() ? "" : ", ") + detail::in_quotes(choice.name);
  }
  detail::fail(ErrorCode::invalid_argument, "{} must be one of {}, not {}", argument, known,
               detail::in_quotes(name));
}

inline Io parse_io(std::string_view name) {
  return choose<Io>("io", name, {{"mmap", Io::mmap}, {"pread", Io::pread}});
}

}  // namespace spmap::python
