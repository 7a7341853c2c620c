#include <gmock/gmock.h>

#include "ir/type.h"
#include "tests/ir/support.h"

namespace canela::ir {
namespace {

struct OwnHalf {
  std::uint16_t bits;
};

template <class T>
std::vector<DType> dtypes_that_give() {
  std::vector<DType> accepted;
  for (const DType dtype : {boolean, i8, i16, i32, i64, u8, f16, bf16, f32, f64}) {
    const Tensor tensor = make_literal(dtype, {2});
    try {
      EXPECT_EQ(tensor.data<T>(), tensor.data());
      accepted.push_back(dtype);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr(name_of(dtype)));
    }
  }
  return accepted;
}

TEST(Tensor, GivesItsElementsOnlyAsTheirOwnType) {
  using testing::ElementsAre;
  EXPECT_THAT(dtypes_that_give<bool>(), ElementsAre(boolean));
  EXPECT_THAT(dtypes_that_give<std::int8_t>(), ElementsAre(i8));
  EXPECT_THAT(dtypes_that_give<std::int16_t>(), ElementsAre(i16));
  EXPECT_THAT(dtypes_that_give<int>(), ElementsAre(i32));
  EXPECT_THAT(dtypes_that_give<long long>(), ElementsAre(i64));
  EXPECT_THAT(dtypes_that_give<const float>(), ElementsAre(f32));
  EXPECT_THAT(dtypes_that_give<double>(), ElementsAre(f64));
  EXPECT_THAT(dtypes_that_give<std::uint16_t>(), ElementsAre(f16, bf16));
  EXPECT_THAT(dtypes_that_give<OwnHalf>(), ElementsAre(f16, bf16));
  EXPECT_THAT(dtypes_that_give<std::uint32_t>(), ElementsAre());
}

TEST(Tensor, GivesRawMemoryWhateverItsDtype) {
  EXPECT_EQ(dtypes_that_give<char>().size(), 10);
  EXPECT_EQ(dtypes_that_give<std::uint8_t>().size(), 10);
  EXPECT_EQ(dtypes_that_give<const std::byte>().size(), 10);
}

TEST(Tensor, NamesBothTypesWhenItRefusesOne) {
  EXPECT_EQ(test::error_of([] { make_literal(i64, {1}).data<float>(); }),
            "Tensor::data<T>(): the elements are int64, but T is a 4-byte floating-point type");
}

}  // namespace
}  // namespace canela::ir
