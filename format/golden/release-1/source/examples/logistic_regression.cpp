// Trains a logistic regression from shuffled sparse batches. A label above 0 is the positive class.
//
//   spmap convert agaricus.txt.train train.spmap
//   spmap convert agaricus.txt.test test.spmap --like train.spmap
//   logistic_regression train.spmap test.spmap

#include <cmath>
#include <cstdio>
#include <spmap/spmap.hpp>

namespace {

constexpr int kEpochs = 5;
constexpr float kLearningRate = 1.0F;

using Features = spmap::Csr<float>;

class Model {
 public:
  explicit Model(std::int64_t width) : weights_(width) {}

  float probability(const Features& x, std::size_t row) const {
    float score = bias_;
    for (auto entry = x.indptr()[row]; entry < x.indptr()[row + 1]; ++entry) {
      score += weights_[x.indices()[entry]] * x.values()[entry];
    }
    return 1 / (1 + std::exp(-score));
  }

  /// One step of gradient descent on the batch's mean loss.
  void learn(const Features& x, std::span<const float> labels) {
    std::vector<float> steps(labels.size());
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const float error = (labels[row] > 0 ? 1.0F : 0.0F) - probability(x, row);
      steps[row] = kLearningRate * error / static_cast<float>(labels.size());
    }
    for (std::size_t row = 0; row < labels.size(); ++row) {
      bias_ += steps[row];
      for (auto entry = x.indptr()[row]; entry < x.indptr()[row + 1]; ++entry) {
        weights_[x.indices()[entry]] += steps[row] * x.values()[entry];
      }
    }
  }

 private:
  std::vector<float> weights_;
  float bias_ = 0;
};

spmap::Loader batches(const spmap::Dataset& data, spmap::Shuffle shuffle) {
  const spmap::TensorFormat as_float{.dtype = spmap::DType::float32};
  return spmap::Loader(
      data, {.batch_size = 32, .shuffle = shuffle, .formats = {{"x", as_float}, {"y", as_float}}});
}

double accuracy(const Model& model, const spmap::Dataset& data) {
  double correct = 0;
  for (const spmap::Batch& batch : batches(data, spmap::Shuffle::none)) {
    const Features x(batch["x"]);
    const auto labels = batch["y"].values.as<float>();
    for (std::size_t row = 0; row < labels.size(); ++row) {
      correct += (model.probability(x, row) > 0.5F) == (labels[row] > 0) ? 1 : 0;
    }
  }
  return correct / static_cast<double>(data.size());
}

bool is_labelled_matrix(const spmap::Dataset& data) {
  return data.size() > 0 && data["x"].shape().size() == 2 && data["y"].shape().size() == 1;
}

int train_and_test(const spmap::Dataset& train, const spmap::Dataset& test) {
  if (!is_labelled_matrix(train) || !is_labelled_matrix(test) ||
      train["x"].shape()[1] != test["x"].shape()[1]) {
    std::fprintf(stderr,
                 "Both files need a matrix x of the same width, and one label y for each row. "
                 "Convert the test file with --like.\n");
    return 1;
  }
  Model model(train["x"].shape()[1]);
  spmap::Loader loader = batches(train, spmap::Shuffle::full);
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    for (const spmap::Batch& batch : loader) {
      model.learn(Features(batch["x"]), batch["y"].values.as<float>());
    }
    std::printf("epoch %d: test accuracy %.2f%%\n", epoch, 100 * accuracy(model, test));
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: logistic_regression TRAIN.spmap TEST.spmap\n");
    return 2;
  }
  try {
    return train_and_test(spmap::open(argv[1]), spmap::open(argv[2]));
  } catch (const spmap::Error& error) {
    std::fprintf(stderr, "logistic_regression: %s\n", error.what());
    return 1;
  }
}
