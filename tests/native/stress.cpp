// Runs random programs on every instruction set against a byte-by-byte model, between unreadable
// pages; then the pool and the buffer cache from many threads. Built by tests/native/run.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <numeric>
#include <random>
#include <thread>

#include "core/buffers.h"
#include "core/program.h"

using namespace tilefill;

namespace {

struct Random : std::mt19937_64 {
  using std::mt19937_64::mt19937_64;
  Size below(Size n) { return (*this)() % n; }
  Size pick(std::initializer_list<Size> choices) { return choices.begin()[below(choices.size())]; }
};

// Random bytes that touch an unreadable page at one end or the other.
class Fenced {
 public:
  Fenced(Random& random, Extent extent) : bytes(extent.high - extent.low) {
    const Size page = sysconf(_SC_PAGESIZE), usable = (bytes / page + 1) * page;
    mapped_ = usable + 2 * page;
    map_ =
        static_cast<Byte*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(map_ + page, usable, PROT_READ | PROT_WRITE);
    begin = map_ + page + (random.below(2) ? usable - bytes : 0);
    first_element = begin - extent.low;
    uint64_t state = random();
    for (Size i = 0; i < bytes; ++i)
      begin[i] = Byte((state = state * 6364136223846793005 + 1) >> 56);
  }
  ~Fenced() { munmap(map_, mapped_); }

  Size bytes;
  Byte *begin, *first_element;

 private:
  Byte* map_;
  Size mapped_;
};

struct Case {
  std::vector<Loop> loops;
  std::vector<Size> counts;
  Size itemsize, constant_size = 0;
  std::optional<Conversion> conversion = {};
  std::vector<Size> ends = {};  // of each count's copies
};

Loop random_loop(Random& random, Size room, std::vector<Size>& counts) {
  const Size length = 1 + random.below(std::min(room, random.pick({3, 3, 9, 40, 300, 5000})));
  const Size growth = std::max<Size>(1, std::min(room / length, random.pick({2, 3, 4, 9, 70})));
  Loop loop{Map(random.pick({0, 0, 0, 0, 0, 1, 2, 3, 3, 4, 5, 6, 7})),
            length,
            length,
            0,
            1,
            1,
            0,
            0,
            0,
            0,
            0};
  if (loop.map == Map::Identity || (loop.map == Map::Counts && !counts.empty()))
    return loop.map = Map::Identity, loop;
  if (loop.map == Map::Repeat) {
    loop.size *= loop.copies = growth;
  } else if (loop.map == Map::Counts) {
    for (Size i = 0; i < length; ++i) counts.push_back(random.below(2 * growth) + (i == 0));
    loop.size = std::accumulate(counts.begin(), counts.end(), Size(0));
  } else {
    const Size widest = random.below(4) ? 3 : length * growth;
    loop.start = -random.below(widest);
    loop.size += random.below(widest) - loop.start;
  }
  if (random.below(5) == 0) {  // a window
    const Size skipped = random.below(loop.size);
    loop.step = random.pick({1, 1, 2, 3});
    loop.start += skipped;
    loop.size = 1 + random.below((loop.size - skipped - 1) / loop.step + 1);
  }
  return loop;
}

// Chance alone seldom makes both sides long enough for the vector transposition.
Case transposition(Random& random, Size source_unit, Size unit) {
  const Size rows = 1 + random.below(160), columns = 1 + random.below(160);
  return {{{Map::Identity, rows, rows, 0, 1, 1, columns * unit, source_unit, 0, 0, 0},
           {Map::Identity, columns, columns, 0, 1, 1, unit, rows * source_unit, 0, 0, 0}},
          {},
          unit};
}

// Nor does it often put enough short rows under one long loop for the byte shuffles.
Case pixels(Random& random) {
  Case c{{}, {}, random.pick({1, 1, 2, 4})};
  for (Size length : {1 + random.below(40), 20 + random.below(700), 1 + random.below(4)}) {
    const Size before = random.below(3), after = random.below(3);
    const Map map = random.below(2) ? Map::Identity : Map(random.pick({3, 3, 3, 4, 5, 7}));
    c.loops.push_back(map == Map::Identity ? Loop{map, length, length, 0, 1, 1, 0, 0, 0, 0, 0}
                                           : Loop{map, before + length + after, length, -before, 1,
                                                  1, 0, 0, 0, 0, 0});
  }
  return c;
}

// Nor pixels that are turned into planes or back, or that lose a channel or their order.
Case channels(Random& random, Size source_unit, Size unit) {
  const Size held = 2 + random.below(3), kept = held - (random.below(4) == 0),
             count = 1 + random.below(random.pick({40, 900}));
  Loop pixel{Map::Identity, count, count, 0, 1, 1, kept * unit, held * source_unit, 0, 0, 0};
  Loop channel{Map::Identity, kept, kept, 0, 1, 1, unit, source_unit, 0, 0, 0};
  const Size planar = random.below(3);  // 1 for the source, 2 for the output
  if (planar == 1) pixel.source_stride = source_unit, channel.source_stride = count * source_unit;
  if (planar == 2) pixel.out_stride = unit, channel.out_stride = count * unit;
  pixel.source_stride *= random.pick({1, 1, -1});
  channel.source_stride *= random.pick({1, -1});
  return {planar == 2 ? std::vector{channel, pixel} : std::vector{pixel, channel}, {}, unit};
}

// Nor a source in another axis order that is larger than a tile.
Case reordered(Random& random) {
  Case c{{}, {}, random.pick({1, 2, 3, 4, 8, 16})};
  Size bytes = c.itemsize;
  for (Size rank = 2 + random.below(3); rank-- > 0;) {
    const Size room = std::clamp<Size>(400'000 / bytes, 1, 900);
    Loop loop = random_loop(random, room, c.counts);
    if (loop.map == Map::Identity && random.below(2))
      loop.size = loop.length = room - random.below(room) / 2;
    loop.out_stride = bytes;
    bytes *= loop.size;
    c.loops.insert(c.loops.begin(), loop);
    if (loop.map == Map::Constant) c.constant_size = c.itemsize;
  }
  std::vector<size_t> order(c.loops.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  bytes = c.itemsize;
  for (size_t i : order) {
    c.loops[i].source_stride = bytes * random.pick({1, 1, 1, -1});
    bytes *= c.loops[i].length;
  }
  return c;
}

// Up to 8 axes, mostly short, that are permuted, flipped, cropped, stepped or broadcast.
Case permuted(Random& random, Size source_unit, Size unit) {
  Case c{{}, {}, unit};
  const Size rank = 2 + random.below(random.pick({2, 4, 7}));
  Size room = random.pick({4000, 40'000, 200'000}) / unit;
  std::vector<Size> sizes;
  for (Size i = 0; i < rank; room /= sizes[i++]) {
    const Size size = i + 1 == rank     ? room - random.below(room) / 2
                      : random.below(4) ? random.pick({2, 2, 3, 3, 4, 5, 7, 8, 14, 16})
                                        : 17 + random.below(120);
    sizes.push_back(std::clamp<Size>(size, 1, room));
  }
  std::shuffle(sizes.begin(), sizes.end(), random);
  Size bytes = unit;
  for (Size size : sizes) {
    c.loops.insert(c.loops.begin(), straight(size, bytes, 0));
    bytes *= size + (random.below(30) == 0);
  }
  std::vector<Loop*> order;
  for (Loop& loop : c.loops) order.push_back(&loop);
  std::shuffle(order.begin(), order.end(), random);
  bytes = source_unit;
  for (Loop* loop : order) {
    loop->source_stride = bytes * (random.below(5) ? 1 : random.pick({-1, -1, -1, 2, 0}));
    if (loop->source_stride)
      bytes = std::abs(loop->source_stride) * (loop->size + (random.below(12) == 0));
  }
  return c;
}

// Many small counts on small units, with a rare large one.
Case counted(Random& random) {
  const Size unit = random.pick({1, 1, 2, 4}), most = random.pick({2, 3, 5, 9, 17});
  const Size length = 100 + random.below(3000), rows = 1 + random.below(3);
  Case c{{}, {1}, unit};
  for (Size i = 1; i < length; ++i)
    c.counts.push_back(random.below(random.below(400) ? most : random.pick({40, 300})));
  const Size total = std::accumulate(c.counts.begin(), c.counts.end(), Size(0));
  c.loops = {straight(rows, total * unit, length * unit),
             {Map::Counts, total, length, 0, 1, 1, unit, unit}};
  return c;
}

Case any_loops(Random& random) {
  Case c;
  c.itemsize = random.below(2) ? random.pick({1, 1, 2, 4, 8})
                               : 1 + random.below(random.pick({16, 70, 6000}));
  const Size budget = random.pick({3000, 60'000, 300'000});
  Size bytes = c.itemsize;
  for (Size rank = 1 + random.below(4); rank-- > 0;) {
    c.loops.insert(c.loops.begin(),
                   random_loop(random, std::max<Size>(1, budget / bytes), c.counts));
    bytes *= c.loops[0].size;
  }
  return c;
}

// Gives one operand its strides: mostly in C order, each `steps` times the gapless one.
void lay_out(Random& random, std::vector<Loop>& loops, Size Loop::* stride, Size Loop::* length,
             Size unit, std::initializer_list<Size> steps) {
  std::vector<Loop*> inner_first;
  for (Loop& loop : loops) inner_first.insert(inner_first.begin(), &loop);
  if (random.below(5) == 0) std::shuffle(inner_first.begin(), inner_first.end(), random);
  for (Loop* loop : inner_first) {
    const Size gap = random.below(12) ? 0 : random.below(9);
    loop->*stride = (unit + gap) * random.pick(steps);
    if (loop->*stride) unit = std::abs(loop->*stride) * loop->*length;
  }
}

Case laid_out(Random& random, Case c, Size source_size) {
  lay_out(random, c.loops, &Loop::out_stride, &Loop::size, c.itemsize,
          {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, 2});
  lay_out(random, c.loops, &Loop::source_stride, &Loop::length, source_size,
          {1, 1, 1, 1, 1, 1, 0, 0, -1, 2});
  for (Loop& loop : c.loops) {
    if (loop.map != Map::Constant) continue;
    c.constant_size = c.conversion || random.below(2) ? c.itemsize : 1;
    if (random.below(4) == 0) (random.below(2) ? loop.before : loop.after) = c.constant_size;
  }
  if (c.constant_size && random.below(2)) {  // a colour, over some trailing loops
    lay_out(random, c.loops, &Loop::constant_stride, &Loop::size, c.constant_size,
            {1, 1, -1, -1, 2, -2, 0});
    const Size plain = random.below(2) ? c.loops.size() - 1 : random.below(c.loops.size());
    for (Size i = 0; i < plain; ++i) c.loops[i].constant_stride = 0;
  }
  return c;
}

// Random bits would seldom fit an integer, so floats become only floats.
Case converting(Random& random) {
  const bool computes = random.below(2);
  const Type source = random.below(3) ? Type(random.below(kTypes)) : Type::U8;
  const Type result = computes || source >= Type::F16 ? Type(int(Type::F16) + random.below(4))
                                                      : Type(random.below(kTypes));
  const Size source_size = kSizeOf[int(source)], size = kSizeOf[int(result)];
  const Size kind = random.below(8);
  const bool is_laid_out = kind < 5;
  Case c = kind < 3      ? permuted(random, source_size, size)
           : is_laid_out ? (kind == 3 ? channels : transposition)(random, source_size, size)
                         : (random.below(2) ? any_loops : pixels)(random);
  c.itemsize = size;
  c.conversion = {source, result, computes, computes && random.below(2), 0};
  Size& plane = c.conversion->factor_plane = kSizeOf[int(c.conversion->working())];
  for (size_t i = c.loops.size(); i-- > 0;) {
    Loop& loop = c.loops[i];
    if (loop.map == Map::Repeat || loop.map == Map::Counts) loop.map = Map::Wrap;
    if (!computes || loop.map != Map::Identity || random.below(2)) continue;
    loop.factor_stride = plane;
    plane *= loop.size;
  }
  return is_laid_out ? c : laid_out(random, c, source_size);
}

Case random_case(Random& random) {
  const Size kind = random.below(29), unit = random.pick({1, 1, 2, 4, 8});
  if (kind == 28) return counted(random);
  if (kind >= 20) {
    const Size any_unit = random.below(3) ? unit : 1 + random.below(16);
    return permuted(random, any_unit, any_unit);
  }
  if (kind == 0) return transposition(random, unit, unit);
  if (kind < 3) return channels(random, unit, unit);
  if (kind < 8) return converting(random);
  if (kind < 10) return reordered(random);
  const Case c = random.below(4) ? any_loops(random) : pixels(random);
  return laid_out(random, c, c.itemsize);
}

// With the portable kernels, which the Python tests compare with NumPy, and one step at a time.
void convert_one(const Conversion& c, Byte* out, const Byte* source, const Byte* factors) {
  const Kernels* const* portable = supported_kernels();
  while (portable[1]) ++portable;
  const Converters& table = *(*portable)->converters;
  Byte number[kShortestStrip * 8] = {}, made[kShortestStrip * 8];
  const auto apply = [&](ConvertRows kernel) {
    kernel({made, number, 1, kShortestStrip, 0, 0, 0, false, c.range(), factors, 0, c.factor_plane,
            false, c.divides});
    std::memcpy(number, made, 8);
  };
  const int from = int(c.source), working = int(c.working()), to = int(c.result);
  std::memcpy(number, source, kSizeOf[from]);
  if (c.computes) apply(table.cast[from][working]), apply(table.compute[working][working]);
  apply(table.cast[c.computes ? working : from][to]);
  std::memcpy(out, number, kSizeOf[to]);
}

// Negative in padding. Mirrors bounce, where the kernels compute.
Size model_index(const Case& c, const Loop& loop, Size position) {
  const Size n = loop.length;
  switch (loop.map) {
    case Map::Repeat: return position / loop.copies;
    case Map::Counts:
      return std::upper_bound(c.ends.begin(), c.ends.end(), position) - c.ends.begin();
    case Map::Constant: return position < 0 ? -1 : position >= n ? -2 : position;
    case Map::Edge: return std::clamp<Size>(position, 0, n - 1);
    case Map::Wrap: return (position % n + n) % n;
    default:
      while (n > 1 && (position < 0 || position >= n)) {
        const Size repeats_edge = loop.map == Map::Symmetric;
        position = position < 0 ? -position - repeats_edge : 2 * n - 2 + repeats_edge - position;
      }
      return n > 1 ? position : 0;
  }
}

void model(const Case& c, size_t level, Byte* out, const Byte* source, const Byte* constant,
           const Byte* factors, Size side) {
  if (level == c.loops.size()) {
    if (c.conversion && side < 0) return convert_one(*c.conversion, out, source, factors);
    for (Size i = 0; i < c.itemsize; ++i)
      out[i] = side < 0 ? source[i] : constant[side + i % c.constant_size];
    return;
  }
  const Loop& loop = c.loops[level];
  for (Size i = 0; i < loop.size; ++i) {
    const Size index = model_index(c, loop, loop.start + i * loop.step);
    model(c, level + 1, out + i * loop.out_stride,
          source + std::max<Size>(index, 0) * loop.source_stride,
          constant + i * loop.constant_stride, factors + i * loop.factor_stride,
          index == -1   ? loop.before
          : index == -2 ? loop.after
                        : side);
  }
}

std::atomic<int> passed{0}, failed{0};

void record(bool is_right, const char* what, Size seed) {
  ++(is_right ? passed : failed);
  if (!is_right)
    std::fprintf(stderr, "wrong bytes: %s, seed %lld\n", what, static_cast<long long>(seed));
}

void check_case(Random& random, Case c, Size seed) {
  std::partial_sum(c.counts.begin(), c.counts.end(), std::back_inserter(c.ends));
  const Offsets offsets{random.below(9) - 4, random.below(9) - 4, random.below(9) - 4};
  const Program program({c.loops, c.itemsize, c.constant_size, offsets}, c.conversion);
  const Counts counts(c.counts.data(), c.counts.size(), {*supported_kernels(), 2, 64, false});
  program.check_tables(&counts, nullptr);
  const Fenced source(random, program.source_extent), constant(random, program.constant_extent),
      out(random, program.out_extent);
  const Fenced factors(random, program.factor_extent);
  // No NaN, since either of two could win. This clears a high bit of every exponent.
  for (Size i = 3; i < factors.bytes; i += 4) factors.begin[i] &= 0xbf;
  const std::vector<Byte> before(out.begin, out.begin + out.bytes);
  std::vector<Byte> expected = before;
  model(c, 0, expected.data() + (offsets.out - program.out_extent.low),
        source.first_element + offsets.source, constant.first_element + offsets.constant,
        factors.first_element, -1);
  for (auto kernels = supported_kernels(); *kernels; ++kernels) {
    std::memcpy(out.begin, before.data(), out.bytes);
    const Schedule schedule{*kernels, int(random.pick({1, 1, 2, 4})), random.pick({64, 4096}),
                            random.below(3) == 0};
    const Program own({c.loops, c.itemsize, c.constant_size, offsets, (*kernels)->vector_bytes},
                      c.conversion);
    own.run({out.first_element, source.first_element, constant.first_element, &counts, nullptr,
             factors.first_element},
            schedule);
    record(std::memcmp(out.begin, expected.data(), out.bytes) == 0, (*kernels)->name, seed);
  }
}

void check_program(Size seed) {
  Random random(seed);
  check_case(random, random_case(random), seed);
}

// Bytes that are turned and widened, in rows that end in part of a square.
void check_narrow_tile(Size columns) {
  Random random(columns);
  const Size rows = 128, unit = 8;
  Case c{{straight(rows, columns * unit, 1), straight(columns, unit, rows)}, {}, unit};
  c.conversion = {Type::U8, Type::I64, false, false, 0};
  check_case(random, c, columns);
}

// A transposition whose rows, and perhaps its columns, share a few sets of the cache.
void check_crowded(Size seed) {
  Random random(seed);
  const Size unit = random.pick({1, 1, 2, 3, 4, 6, 8, 16});
  Case c = transposition(random, unit, unit);
  const auto round_up = [&](Size& pitch) {
    const Size multiple = random.pick({1024, 4096});
    pitch = parts_of(pitch, multiple) * multiple * random.pick({1, 1, -1});
  };
  round_up(c.loops[0].out_stride);
  if (random.below(2)) round_up(c.loops[1].source_stride);
  check_case(random, c, seed);
}

// Images of their own sizes, layouts and places, each in a slot.
void check_image_batch(Size seed) {
  Random random(seed);
  const bool converts = random.below(2);
  const Size unit = converts ? 1 : random.pick({1, 1, 2, 4}), size = converts ? 4 : unit;
  Size slot[] = {1 + random.below(4), 1 + random.below(70), 1 + random.below(70)};
  if (random.below(2)) std::swap(slot[0], slot[2]);
  const Size count = 1 + random.below(5), slot_bytes = slot[0] * slot[1] * slot[2] * size;
  const bool extends = random.below(2);
  const Map mode = extends ? Map(Size(Map::Edge) + random.below(4)) : Map::Ragged;
  std::vector<Loop> loops{{Map::Items, count, count, 0, 1, 1, slot_bytes}};
  for (Size axis = 0, bytes = slot_bytes; axis < 3; ++axis) {
    loops.push_back({mode, slot[axis], slot[axis], 0, 1, 1, bytes /= slot[axis]});
    loops.back().item_axis = axis;
  }
  std::optional<Conversion> conversion;
  if (converts) conversion = Conversion{Type::U8, Type::F32, false, false, 0};

  Items items{count, 3, unit, {}};
  std::list<Fenced> sources;
  const Fenced constant(random, {0, size});
  std::vector<Byte> expected(count * slot_bytes);
  for (Size item = 0; item < count; ++item) {
    Case own{{loops.begin() + 1, loops.end()}, {}, size, size, conversion};
    for (Loop& loop : own.loops) {
      loop.map = extends ? mode : Map::Constant, loop.item_axis = -1;
      if (loop.size > 4)
        loop.length -= random.below(loop.size / 2), loop.start = random.below(9) - 6;
    }
    std::vector<Loop*> order{&own.loops[0], &own.loops[1], &own.loops[2]};
    std::shuffle(order.begin(), order.end(), random);
    Extent extent{0, unit};
    for (Size i = 0, bytes = unit; i < 3; bytes *= order[i++]->length)
      extent.add_axis(order[i]->length, order[i]->source_stride = bytes * random.pick({1, 1, -1}));
    const Byte* source = sources.emplace_back(random, extent).first_element;
    items.table.push_back(reinterpret_cast<Size>(source));
    for (Size Loop::* field : {&Loop::length, &Loop::source_stride, &Loop::start}) {
      for (const Loop& loop : own.loops) items.table.push_back(loop.*field);
    }
    model(own, 0, &expected[item * slot_bytes], source, constant.first_element, nullptr, -1);
  }
  const Program program({loops, size, extends ? 0 : size, {}}, conversion);
  program.check_tables(nullptr, &items);
  for (auto kernels = supported_kernels(); *kernels; ++kernels) {
    const Fenced out(random, program.out_extent);
    const Schedule schedule{*kernels, int(random.pick({1, 1, 4})), 4096, random.below(3) == 0};
    program.run({out.first_element, nullptr, constant.first_element, nullptr, &items}, schedule);
    record(std::memcmp(out.begin, expected.data(), out.bytes) == 0, "images", seed);
  }
}

// Vectors in slots of their own, at any start, or packed into one.
void check_batch(Size seed) {
  Random random(seed);
  const bool is_packed = random.below(2), widens = random.below(2);
  const Size unit = widens ? 4 : random.pick({1, 2, 8, 12}), size = widens ? 8 : unit;
  const Size longest = random.pick({3, 40, 700}), slot = 1 + random.below(longest);
  Items items{1 + random.below(30), 1, unit, {}};
  std::list<Fenced> sources;
  const Fenced constant(random, {0, size});
  std::vector<Byte> expected;
  for (Size item = 0, total = 0; item < items.count; ++item) {
    const Size length = item && random.below(5) == 0 ? 0 : 1 + random.below(longest);
    const Size step = unit * random.pick({1, 1, 1, 2, -1, 0});
    const Size start = is_packed ? -total : random.below(2) * (random.below(2 * slot) - slot);
    Extent extent{0, unit};
    extent.add_axis(length, step);
    const Byte* source = sources.emplace_back(random, extent).first_element;
    items.table.insert(items.table.end(), {reinterpret_cast<Size>(source), length, step, start});
    total += length;
    for (Size i = is_packed ? 0 : start; i < (is_packed ? length : start + slot); ++i) {
      const bool is_inside = i >= 0 && i < length;
      const Byte* bytes = is_inside ? source + i * step : constant.first_element;
      expected.insert(expected.end(), bytes, bytes + (is_inside ? unit : size));
      if (is_inside && widens) expected.insert(expected.end(), 4, bytes[3] >> 7 ? 255 : 0);
    }
  }
  const Size count = items.count, total = expected.size() / size;
  std::vector<Loop> loops{{Map::Items, count, count, 0, 1, 1, slot * size, 0, 0, 0, 0},
                          {Map::Ragged, slot, longest, 0, 1, 1, size, 0, 0, 0, 0}};
  if (is_packed) loops = {{Map::Packed, total, count, 0, 1, 1, size, 0, 0, 0, 0}};
  loops.back().item_axis = 0;
  std::optional<Conversion> conversion;
  if (widens) conversion = Conversion{Type::I32, Type::I64, false, false, 0};
  const Program program({loops, size, size, {}}, conversion);
  program.check_tables(nullptr, &items);
  for (auto kernels = supported_kernels(); *kernels; ++kernels) {
    const Fenced out(random, program.out_extent);
    const Schedule schedule{*kernels, int(random.pick({1, 2, 4})), 64, random.below(3) == 0};
    program.run({out.first_element, nullptr, constant.first_element, nullptr, &items}, schedule);
    record(std::memcmp(out.begin, expected.data(), out.bytes) == 0, "batch", seed);
  }
}

void check_buffers(Size seed) {
  Random random(seed);
  const size_t bytes = 1 + random.below(1 << 20);
  auto* data = static_cast<Byte*>(random.below(4) ? buffers::allocate(bytes)
                                                  : buffers::allocate_zeroed(bytes));
  data[0] = data[bytes - 1] = Byte(seed);
  if (random.below(4) == 0) data = static_cast<Byte*>(buffers::reallocate(data, bytes + 5000));
  if (random.below(50) == 0) buffers::empty_cache();
  const buffers::Statistics now = buffers::statistics();
  record(data[0] == Byte(seed) && data[bytes - 1] == Byte(seed) && now.bytes <= now.limit,
         "buffers", seed);
  buffers::release(data);
}

}  // namespace

int main(int argc, char** argv) {
  const Size cases = argc > 1 ? std::atoll(argv[1]) : 1000;
  for (auto kernels = supported_kernels(); *kernels; ++kernels)
    std::printf("%s ", (*kernels)->name);
  std::printf("\n");
  buffers::set_cache_limit(4 << 20);
  for (Size seed = 0; seed < cases / 2; ++seed) check_program(seed);
  for (Size columns = 65; columns < 80; ++columns) check_narrow_tile(columns);
  for (Size seed = 0; seed < cases / 10; ++seed) check_batch(seed), check_image_batch(seed);
  for (Size seed = 0; seed < cases / 25; ++seed) check_crowded(seed);
  std::vector<std::thread> callers;
  for (Size caller = 0; caller < 4; ++caller) {
    callers.emplace_back([=] {
      for (Size seed = cases / 2 + caller; seed < cases; seed += 4)
        check_program(seed), check_buffers(seed);
    });
  }
  for (std::thread& caller : callers) caller.join();
  std::printf("%d passed, %d failed\n", passed.load(), failed.load());
  return failed != 0;
}
