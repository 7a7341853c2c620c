#include "runtime/disk_copy.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

namespace canela::runtime {
namespace {

Tensor counting(std::int64_t count, std::int32_t first) {
  Tensor tensor = Tensor::empty(i32, {count});
  std::iota(tensor.data<std::int32_t>(), tensor.data<std::int32_t>() + count, first);
  return tensor;
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::memcmp(a.data(), b.data(), a.nbytes()) == 0;
}

TEST(DiskCopy, KeepsItsValuesWhenPagedOutAndWhenTheOriginalsChange) {
  const std::vector originals{counting(5000, 1), counting(3, 7), counting(1024, -9)};
  auto copies = copy_to_disk(originals).value_or(std::vector<Tensor>());
  if (copies.empty()) GTEST_SKIP() << "the temporary folder is not on a disk";
  for (const Tensor& original : originals) std::memset(original.data(), 0, original.nbytes());
  page_out(copies[1].data());
  EXPECT_TRUE(equal(copies[0], counting(5000, 1)));
  EXPECT_TRUE(equal(copies[1], counting(3, 7)));

  const Tensor last = copies[2];
  copies.clear();
  page_out(last.data());
  EXPECT_TRUE(equal(last, counting(1024, -9)));
}

TEST(DiskCopy, PagingOutLeavesOtherMemoryAlone) {
  const std::vector originals{counting(1 << 20, 1)};
  const auto copies = copy_to_disk(originals);
  page_out(originals[0].data());
  EXPECT_TRUE(equal(originals[0], counting(1 << 20, 1)));
}

}  // namespace
}  // namespace canela::runtime
