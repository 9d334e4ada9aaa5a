#include <arm_neon.h>

#include <cfloat>

#include "convert/row_kernels.h"

namespace tilefill {
namespace {

struct NeonFloats {
  using Reals = float32x4_t;
  using CloseBytes = void;
  static constexpr Type kWorking = Type::F32;
  static constexpr Size kLanes = 4;
  static constexpr bool kStreams = false;  // see Neon::stream
  static constexpr bool kStoresTwo = false;
  static constexpr bool has(Type type) {
    return type <= Type::U32 || (type >= Type::F16 && type <= Type::F32);
  }

  template <Type S>
  static Reals load(const Byte* source) {
    if constexpr (kSize<S> == 4) {
      const uint8x16_t bytes = vld1q_u8(source);
      if constexpr (S == Type::I32) return vcvtq_f32_s32(vreinterpretq_s32_u8(bytes));
      if constexpr (S == Type::U32) return vcvtq_f32_u32(vreinterpretq_u32_u8(bytes));
      if constexpr (S == Type::F32) return vreinterpretq_f32_u8(bytes);
    } else {
      const uint16x4_t words = load_words<S>(source);
      if constexpr (S == Type::F16) return vcvt_f32_f16(vreinterpret_f16_u16(words));
      if constexpr (S == Type::BF16) return vreinterpretq_f32_u32(vshll_n_u16(words, 16));
      if constexpr (std::is_signed_v<Stored<S>>)
        return vcvtq_f32_s32(vmovl_s16(vreinterpret_s16_u16(words)));
      return vcvtq_f32_u32(vmovl_u16(words));
    }
  }

  template <Type D, bool>
  static void store(Byte* out, Reals reals) {
    if constexpr (D == Type::F32) vst1q_u8(out, vreinterpretq_u8_f32(reals));
    if constexpr (D == Type::F16) vst1_u8(out, vreinterpret_u8_f16(vcvt_f16_f32(reals)));
    if constexpr (D == Type::BF16) vst1_u8(out, vreinterpret_u8_u16(to_bfloats(reals)));
  }

  static void prefetch(const Byte*) {}
  static Reals splat(float real) { return vdupq_n_f32(real); }
  static Reals multiply(Reals a, Reals b) { return vmulq_f32(a, b); }
  static Reals subtract(Reals a, Reals b) { return vsubq_f32(a, b); }
  static Reals divide(Reals a, Reals b) { return vdivq_f32(a, b); }

 private:
  // Four elements of one or two bytes, each as 16 bits.
  template <Type S>
  static uint16x4_t load_words(const Byte* source) {
    if constexpr (kSize<S> == 2) return vreinterpret_u16_u8(vld1_u8(source));
    uint8x8_t bytes = vcreate_u8(load_number<uint32_t>(source));
    if constexpr (S == Type::Bool) bytes = vmin_u8(bytes, vdup_n_u8(1));
    if constexpr (S == Type::I8)
      return vreinterpret_u16_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(bytes))));
    return vget_low_u16(vmovl_u8(bytes));
  }

  static uint16x4_t to_bfloats(Reals reals) {
    const uint32x4_t bits = vreinterpretq_u32_f32(reals);
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint32x4_t rounded = vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7fff)), odd);
    const uint32x4_t nan = vbslq_u32(vdupq_n_u32(1u << 31), bits, vdupq_n_u32(0x7fc00000));
    const uint32x4_t is_finite = vcaleq_f32(reals, splat(FLT_MAX));
    if (vmaxvq_u32(vandq_u32(is_finite, vcageq_f32(reals, splat(kBeyondBfloat))))) flag_overflow();
    return vshrn_n_u32(vbslq_u32(vceqq_f32(reals, reals), rounded, nan), 16);
  }
};

}  // namespace

extern const Converters kNeonConverters = converters<NeonFloats>();

}  // namespace tilefill
