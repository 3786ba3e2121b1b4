#include "golden/contents.hpp"

#include <fmt/format.h>

#include <sstream>

#include "support/reference.hpp"

namespace spmap::test {
namespace {

std::string hex_of(const Array& values) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  return fmt::format("{:02x}", fmt::join(first, first + values.size_bytes(), ""));
}

std::string sample_line(const Tensor& tensor, std::int64_t row) {
  const Tensor sample = take(tensor, Numbers{row});
  const Numbers indices = numbers_of(sample.indices);
  std::string line = fmt::format("  {}:", row);
  for (std::size_t i = 0; i < sample.values.size(); ++i) {
    line += tensor.layout == Layout::csr ? fmt::format(" {}=", indices[i]) : " ";
    line += hex_of(sample.values.slice(i, 1));
  }
  return line + "\n";
}

std::string name_lines(const char* label, const std::string& field,
                       const std::map<std::string, std::vector<std::string>>& names) {
  std::string lines;
  if (!names.contains(field)) return lines;
  for (const std::string& name : names.at(field))
    lines += fmt::format("  {} \"{}\"\n", label, name);
  return lines;
}

}  // namespace

Contents contents_of(const Dataset& data) {
  Contents contents{data.schema(), {}, data.has_sample_axis(), data.attributes()};
  for (const Field& field : data.fields()) {
    Tensor tensor = data.has_sample_axis() ? field.gather(range(0, data.size())) : field.load();
    if (!data.has_sample_axis()) {
      tensor = Tensor::csr({1, tensor.shape[0]}, Numbers{0, std::ssize(tensor.values)},
                           tensor.indices, tensor.values);
    }
    contents.batch.fields.emplace_back(field.name(), tensor);
    contents.column_names[field.name()] = field.column_names();
    contents.category_names[field.name()] = field.category_names();
    if (const Dataset entries = field.column_data(); !entries.fields().empty()) {
      contents.column_data[field.name()] = std::make_shared<const Contents>(contents_of(entries));
    }
  }
  return contents;
}

std::string listing_of(const Contents& contents) {
  std::string text =
      fmt::format("samples {}\nsample_axis {}\nattributes {}\n", contents.batch.samples(),
                  contents.has_sample_axis, contents.attributes);
  for (const FieldSchema& field : contents.schema) {
    text +=
        fmt::format("field \"{}\" {} {} [{}] {} index_base {}\n", field.name, name_of(field.kind),
                    name_of(field.dtype), fmt::join(field.sample_shape, ", "),
                    name_of(field.content), field.index_base.value_or(-1));
    if (!field.hints.empty()) text += "  hints " + field.hints + "\n";
    text += name_lines("column", field.name, contents.column_names);
    text += name_lines("category", field.name, contents.category_names);
    if (contents.column_data.contains(field.name)) {
      std::istringstream inner(listing_of(*contents.column_data.at(field.name)));
      for (std::string line; std::getline(inner, line);) text += "  | " + line + "\n";
    }
    for (std::int64_t row = 0; row < contents.batch.samples(); ++row) {
      text += sample_line(contents.batch[field.name], row);
    }
  }
  return text;
}

void write_contents(const std::filesystem::path& path, const Contents& contents,
                    WriteOptions options) {
  options.attributes = contents.attributes;
  if (!contents.has_sample_axis) {
    const Tensor& row = contents.batch["x"];
    save(path, Tensor::coo({row.shape[1]}, row.indices, row.values), options);
    return;
  }
  options.schema = contents.schema;
  for (const auto& [field, entries] : contents.column_data) {
    const WriteOptions inner{.schema = entries->schema, .category_names = entries->category_names};
    options.column_data.emplace(field, restore(serialize(entries->batch, inner)));
  }
  Writer writer(path, options);
  writer.extend(contents.batch);
  for (const auto& [field, names] : contents.column_names) writer.set_column_names(field, names);
  for (const auto& [field, names] : contents.category_names)
    writer.set_category_names(field, names);
  writer.finish();
}

}  // namespace spmap::test
