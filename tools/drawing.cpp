// Pictures of a sparse field: its entries are counted in the cells of a grid, which is drawn with
// characters for a terminal, or as SVG.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "inspect.hpp"
#include "spmap/scan.hpp"
#include "units.hpp"

namespace spmap::cli {
namespace {

/// `size` places dealt to `cells` cells: cell i has those from result[i] to result[i + 1].
std::vector<std::int64_t> cell_edges(std::int64_t size, int cells) {
  std::vector<std::int64_t> edges;
  for (int cell = 0; cell <= cells; ++cell) {
    edges.push_back(size / cells * cell + size % cells * cell / cells);
  }
  return edges;
}

/// Moves `cell` forward to the one that holds `place`.
void advance_cell(const std::vector<std::int64_t>& edges, std::int64_t place, std::size_t& cell) {
  if (place < edges[cell + 1]) return;
  cell = std::upper_bound(edges.begin() + 1, edges.end() - 1, place) - (edges.begin() + 1);
}

struct Glyphs {
  std::array<std::string_view, 6> shades;
  std::string_view across, down;
  std::array<std::string_view, 4> corners;
};

constexpr Glyphs kUnicodeGlyphs{{" ", "·", "░", "▒", "▓", "█"}, "─", "│", {"┌", "┐", "└", "┘"}};
constexpr Glyphs kAsciiGlyphs{{" ", ".", ":", "o", "#", "@"}, "-", "|", {"+", "+", "+", "+"}};
constexpr int kSpyShades = 5;

// In pixels.
constexpr int kPageWidth = 960;
constexpr int kTitleHeight = 44;
constexpr int kGridLeft = 120;
constexpr int kGridWidth = 720;
constexpr int kGridHeight = 480;
constexpr int kAboveGrid = 32;
constexpr int kBelowGrid = 64;
constexpr int kLegendLeft = kGridLeft + kGridWidth + 20;
constexpr int kSwatchSize = 16;

constexpr std::array<std::string_view, 8> kPlotShades{"#c9def2", "#a6c8e8", "#7fb0dc", "#5995cd",
                                                      "#3a79b9", "#225d9f", "#12437e", "#082a55"};
constexpr int kPlotShadeCount = kPlotShades.size();

std::string xml_text(std::string_view text) {
  const std::string safe = detail::escaped(text);
  std::string xml;
  for (std::size_t place = 0; place < safe.size(); ++place) {
    const std::string_view rest = std::string_view(safe).substr(place);
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {  // XML forbids them.
      xml += "\uFFFD";
      place += 2;
    } else if (std::string_view("<>&\"'").find(rest[0]) != std::string_view::npos) {
      xml += fmt::format("&#{};", static_cast<int>(rest[0]));
    } else {
      xml += rest[0];
    }
  }
  return xml;
}

std::string svg_label(double x, double y, std::string_view text, std::string_view style = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, style, xml_text(text));
}

/// Round numbers from 0 to below `size`, about `wanted` of them at most.
std::vector<std::int64_t> axis_ticks(std::int64_t size, int wanted) {
  std::int64_t step = 1;
  for (int turn = 0; size / step > wanted; ++turn) step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
  std::vector<std::int64_t> ticks;
  for (std::int64_t tick = 0; tick <= (size - 1) / step; ++tick) ticks.push_back(tick * step);
  return ticks;
}

/// One path for each shade, with a rectangle for each run of cells, in units of cells.
std::string svg_cells(const Pattern& pattern) {
  std::array<std::string, kPlotShadeCount + 1> paths;
  for (int row = 0; row < pattern.height; ++row) {
    for (int first = 0, last = 0; first < pattern.width; first = last) {
      const int shade = pattern.shade(row, first, kPlotShadeCount);
      while (last < pattern.width && pattern.shade(row, last, kPlotShadeCount) == shade) ++last;
      paths[shade] += fmt::format("M{} {}H{}v1H{}z", first, row, last, first);
    }
  }
  std::string svg;
  for (int shade = 1; shade <= kPlotShadeCount; ++shade) {
    if (paths[shade].empty()) continue;
    svg += fmt::format("<path fill='{}' d='{}'/>\n", kPlotShades[shade - 1], paths[shade]);
  }
  return svg;
}

std::string svg_axes(const Pattern& pattern, int height) {
  const auto middle_of = [](std::int64_t place, std::int64_t size, int pixels) {
    return (static_cast<double>(place) + 0.5) / static_cast<double>(size) * pixels;
  };
  std::string svg = fmt::format("<path fill='none' stroke='#666' d='M{0} 0h{1}v{2}H{0}z", kGridLeft,
                                kGridWidth, height);
  std::string labels;
  const int label_width = 8 * static_cast<int>(count_text(pattern.positions).size()) + 40;
  for (const std::int64_t tick : axis_ticks(pattern.positions, kGridWidth / label_width)) {
    const double x = kGridLeft + middle_of(tick, pattern.positions, kGridWidth);
    svg += fmt::format("M{:.1f} {}v5", x, height);
    labels += svg_label(x, height + 19, count_text(tick), "text-anchor='middle'");
  }
  for (const std::int64_t tick : axis_ticks(pattern.samples, std::max(1, height / 40))) {
    const double y = middle_of(tick, pattern.samples, height);
    svg += fmt::format("M{} {:.1f}h-5", kGridLeft, y);
    labels += svg_label(kGridLeft - 8, y + 4, count_text(tick), "text-anchor='end'");
  }
  const char* across = pattern.shape.size() > 2 ? "position in the sample (row-major)" : "column";
  labels += svg_label(kGridLeft + kGridWidth / 2.0, height + 40, across, "text-anchor='middle'");
  labels += svg_label(-height / 2.0, 24, "sample", "text-anchor='middle' transform='rotate(-90)'");
  return svg + "'/>\n" + labels;
}

std::string svg_legend(const Pattern& pattern) {
  std::string svg = svg_label(kLegendLeft, 10, "filled up to");
  for (int shade = kPlotShadeCount; shade >= 1; --shade) {
    const int y = 18 + (kPlotShadeCount - shade) * kSwatchSize;
    const double share = std::pow(static_cast<double>(shade) / kPlotShadeCount, 2);
    svg += fmt::format("<rect x='{}' y='{}' width='{size}' height='{size}' fill='{}'/>\n",
                       kLegendLeft, y, kPlotShades[shade - 1], fmt::arg("size", kSwatchSize));
    svg += svg_label(kLegendLeft + kSwatchSize + 6, y + 12,
                     percent_text(share * pattern.highest_density));
  }
  return svg;
}

/// Moves `top` to below the panel.
std::string svg_panel(const Pattern& pattern, int& top) {
  std::string svg = fmt::format("<g transform='translate(0 {})'>\n", top += kAboveGrid);
  svg += svg_label(kGridLeft, -10,
                   fmt::format("{} {}: {}", pattern.field, detail::shape_text(pattern.shape),
                               count_text(pattern.entries, "entry", "entries")),
                   "font-size='14'");
  if (pattern.entries != 0) {
    const int height = std::clamp(pattern.height * 30, 150, kGridHeight);
    svg +=
        fmt::format("<g shape-rendering='crispEdges' transform='translate({} 0) scale({} {})'>\n",
                    kGridLeft, static_cast<double>(kGridWidth) / pattern.width,
                    static_cast<double>(height) / pattern.height);
    svg += svg_cells(pattern) + "</g>\n" + svg_axes(pattern, height) + svg_legend(pattern);
    top += height + kBelowGrid;
  }
  return svg + "</g>\n";
}

}  // namespace

int Pattern::shade(int row, int column, int shades) const {
  const double density = densities[row * width + column];
  if (density == 0) return 0;
  return std::clamp(static_cast<int>(std::ceil(std::sqrt(density / highest_density) * shades)), 1,
                    shades);
}

Pattern pattern_of(const Dataset& data, const Field& field, int max_height, int max_width) {
  Pattern pattern;
  pattern.field = field.name();
  pattern.shape = field.shape();
  pattern.samples = data.size();
  pattern.positions = sample_size(field);
  pattern.entries = field.nnz();
  if (pattern.samples == 0 || pattern.positions == 0) return pattern;
  pattern.height = static_cast<int>(std::min<std::int64_t>(max_height, pattern.samples));
  pattern.width = static_cast<int>(std::min<std::int64_t>(max_width, pattern.positions));
  pattern.densities.resize(static_cast<std::size_t>(pattern.height) * pattern.width);

  const auto rows = cell_edges(pattern.samples, pattern.height);
  const auto columns = cell_edges(pattern.positions, pattern.width);
  std::size_t grid_row = 0;
  scan(data.select({field.name()}), [&](std::int64_t first, const Batch& batch) {
    const Tensor& part = batch.fields[0].second;
    const Array wide_indptr = cast(part.indptr, DType::int64);
    const Array wide_indices = cast(part.indices, DType::int64);
    const auto indptr = wide_indptr.as<std::int64_t>();
    const auto indices = wide_indices.as<std::int64_t>();
    for (std::int64_t sample = 0; sample < part.samples(); ++sample) {
      advance_cell(rows, first + sample, grid_row);
      std::size_t grid_column = 0;
      for (std::int64_t entry = indptr[sample]; entry < indptr[sample + 1]; ++entry) {
        advance_cell(columns, indices[entry], grid_column);
        pattern.densities[grid_row * pattern.width + grid_column] += 1;
      }
    }
  });

  for (int row = 0; row < pattern.height; ++row) {
    for (int column = 0; column < pattern.width; ++column) {
      double& density = pattern.densities[row * pattern.width + column];
      density /= static_cast<double>(rows[row + 1] - rows[row]) *
                 static_cast<double>(columns[column + 1] - columns[column]);
      pattern.highest_density = std::max(pattern.highest_density, density);
    }
  }
  return pattern;
}

std::string spy_text(const Pattern& pattern, bool unicode) {
  std::string text =
      fmt::format("{} {}\n", detail::escaped(pattern.field), detail::shape_text(pattern.shape));
  if (pattern.entries == 0) return text + "no entries\n";

  const Glyphs& glyphs = unicode ? kUnicodeGlyphs : kAsciiGlyphs;
  const std::string last_sample = count_text(pattern.samples - 1);
  const std::string margin(last_sample.size() + 1, ' ');
  std::string rule;
  for (int column = 0; column < pattern.width; ++column) rule += glyphs.across;

  text += fmt::format("{}{}{}{}\n", margin, glyphs.corners[0], rule, glyphs.corners[1]);
  for (int row = 0; row < pattern.height; ++row) {
    const std::string label = row == 0 ? "0" : row + 1 == pattern.height ? last_sample : "";
    text += fmt::format("{:>{}} {}", label, last_sample.size(), glyphs.down);
    for (int column = 0; column < pattern.width; ++column) {
      text += glyphs.shades[pattern.shade(row, column, kSpyShades)];
    }
    text += fmt::format("{}\n", glyphs.down);
  }
  text += fmt::format("{}{}{}{}\n", margin, glyphs.corners[2], rule, glyphs.corners[3]);
  text += fmt::format("{} 0 {:>{}}\n", margin, count_text(pattern.positions - 1),
                      std::max(pattern.width - 2, 1));

  text += margin + "filled up to:";
  for (int shade = 1; shade <= kSpyShades; ++shade) {
    const double share = static_cast<double>(shade * shade) / (kSpyShades * kSpyShades);
    text +=
        fmt::format("  {} {}", glyphs.shades[shade], percent_text(share * pattern.highest_density));
  }
  return text + '\n';
}

std::string plot_svg(std::string_view title, const std::vector<Pattern>& patterns) {
  std::string body = svg_label(kGridLeft, 32, title, "font-size='18' font-weight='bold'");
  int height = kTitleHeight;
  for (const Pattern& pattern : patterns) body += svg_panel(pattern, height);
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n"
      "<rect width='{0}' height='{1}' fill='#fff'/>\n{2}</svg>\n",
      kPageWidth, height, body);
}

}  // namespace spmap::cli
