// int8 without VNNI. vpmaddubsw takes three instructions where s16 takes four, and half the memory, but only suits
// weights with little excess; see gemm/excess.h. So the choice is made as they are packed, and is stored with them.
#include "params/byte_pairs.h"

#include "conv/panels.h"
#include "gemm/excess.h"

namespace tunery::TUNERY_ISA {
namespace {

class BytePairs : public Kernel {
 public:
  explicit BytePairs(const BytePairsParams& params)
      : conv_(params.narrow.convolution),
        steps_(conv_.taps() * ceil_div(conv_.in_channels, elements_per_word(Dot::u8s8))),
        room_(Excess::room(steps_, params.narrow.tile.vectors)),
        panels_(conv_, params.narrow.attributes, with_room(params.narrow).panels, Dot::u8s8,
                params.narrow.tile.vectors * kLanes),
        narrow_(make_kernel(with_room(params.narrow))),
        wide_(make_kernel(params.wide)) {}

  Index packed_bytes() const override {
    return kCacheLine + std::max(room_ + narrow_->packed_bytes(), wide_->packed_bytes());
  }
  Index scratch_bytes() const override { return std::max(narrow_->scratch_bytes(), wide_->scratch_bytes()); }
  Workload workload() const override { return narrow_->workload(); }

  // The first byte says whether the weights are narrow.
  void pack(Addresses tensors, char* packed) const override {
    narrow_->pack(tensors, packed + kCacheLine + room_);
    packed[0] = set_excess_aside(packed + kCacheLine + room_);
    if (packed[0]) return;
    std::memset(packed, 0, packed_bytes());
    wide_->pack(tensors, packed + kCacheLine);
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    packed[0] ? narrow_->run(tensors, packed + kCacheLine + room_, scratch)
              : wide_->run(tensors, packed + kCacheLine, scratch);
  }

 private:
  // The padding after each panel is the room before the next.
  DirectParams with_room(DirectParams params) const {
    params.panels.padding_lines += room_ / kCacheLine;
    return params;
  }

  // Returns whether there is little enough.
  bool set_excess_aside(char* packed) const {
    Index excess = 0, all = 0;
    for (Index index = 0; index < panels_.packed_bytes() / panels_.panel_bytes(); ++index) {
      const Index panel = index % panels_.count(),
                  vectors = ceil_div(panels_.columns({panel, panel + 1}).size(), kLanes);
      const Index count = Excess::set_aside(packed + index * panels_.panel_bytes(), steps_, vectors);
      if (count < 0) return false;
      excess += count, all += steps_ * vectors;
    }
    return excess <= Excess::worthwhile(all);
  }

  Convolution conv_;
  Index steps_, room_;
  Panels panels_;
  std::unique_ptr<Kernel> narrow_, wide_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const BytePairsParams& params) { return std::make_unique<BytePairs>(params); }

}  // namespace tunery::TUNERY_ISA
