#pragma once

/// \file
/// The visibility of symbols.

#define SPMAP_API __attribute__((visibility("default")))
