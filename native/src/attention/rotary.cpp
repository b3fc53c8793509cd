// The rotary embedding. Both halves of a pair are read before either is written, so it may run in place.
#include "core/kernel.h"
#include "core/parallel.h"
#include "isa/convert.h"
#include "params/attention.h"

namespace tunery::TUNERY_ISA {
namespace {

// Rows are numbered by item, token and head, so that a token's angles are read once for all its heads.
template <DType T>
void rotate(const RotaryParams p, Addresses tensors, Range rows) {
  const Index half = p.width / 2 * size_of(T);
  Index head = rows.begin % p.heads, token = rows.begin / p.heads % p.tokens, item = rows.begin / p.heads / p.tokens;
  const auto offset = [&](const HeadStrides& by) { return item * by.batch + head * by.head + token * by.token; };
  for (Index row = rows.begin; row < rows.end; ++row) {
    const char* const src = tensors[0] + offset(p.src);
    const char *const cos = tensors[1] + offset(p.angles), *const sin = tensors[2] + offset(p.angles);
    char* const dst = tensors[3] + offset(p.dst);
    for_each_vector(p.width / 2, [&](Index at, auto lanes) TUNERY_INLINE_LAMBDA {
      const Index low = at * size_of(T), high = low + half;
      const Vec x = load<T>(src + low, lanes), y = load<T>(src + high, lanes);
      const Vec first = fma(x, load<T>(cos + low, lanes), -y * load<T>(sin + low, lanes));
      const Vec second = fma(y, load<T>(cos + high, lanes), x * load<T>(sin + high, lanes));
      store<T>(dst + low, first, lanes);
      store<T>(dst + high, second, lanes);
    });
    if (++head < p.heads) continue;
    head = 0;
    if (++token == p.tokens) token = 0, ++item;
  }
}

class Rotary : public Kernel {
 public:
  explicit Rotary(const RotaryParams& params) : p_(params) {}

  void run(Addresses tensors, const char*, char*) const override {
    const auto body = with_float_dtype(p_.type, [](auto tag) { return rotate<decltype(tag)::value>; });
    parallel(int(p_.threads),
             [&](int part) { body(p_, tensors, share(p_.batch * p_.tokens * p_.heads, p_.threads, part)); });
  }

 private:
  RotaryParams p_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const RotaryParams& params) { return std::make_unique<Rotary>(params); }

}  // namespace tunery::TUNERY_ISA
