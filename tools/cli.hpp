#pragma once

#include <string>
#include <vector>

namespace spmap::cli {

/// Runs the `spmap` command on the process's standard streams, and returns its exit status: 0 if
/// all is well, 1 for bad data or I/O, 2 for bad usage. `arguments` leaves out the program's name.
///
/// It is a program's whole work, so call it from one thread at a time: it changes how signals are
/// handled until it returns. An interrupted conversion removes its files, and then raises the
/// signal again. Exceptions are reported and do not leave it.
int run(const std::vector<std::string>& arguments);

}  // namespace spmap::cli
